"""Slicer's Segment Editor, cut down to the two segments of a region.

Its own keys stay off. They take Esc from the panel, and I would limit painting to a hidden range of grey values.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import qt
import slicer

_EFFECTS = ["Paint", "Draw", "Erase", "Level tracing", "Scissors"]
_UNDO_STATES = 20
_TAG = "HiPCTVessels"


class Editor:
    def __init__(self, area: Any) -> None:
        widget = self.widget = slicer.qMRMLSegmentEditorWidget()
        layout = qt.QVBoxLayout(area)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(widget)
        widget.setMaximumNumberOfUndoStates(_UNDO_STATES)
        widget.setEffectNameOrder(_EFFECTS)
        widget.unorderedEffectsVisible = False
        widget.setSegmentationNodeSelectorVisible(False)
        widget.setSourceVolumeNodeSelectorVisible(False)
        widget.setSpecifyGeometryButtonVisible(False)
        widget.setAddRemoveSegmentButtonsVisible(False)
        widget.setSwitchToSegmentationsButtonVisible(False)
        widget.setMaskingSectionVisible(False)
        widget.setAutoShowSourceVolumeNode(False)
        self._put_down = ("", "")
        self._attach()
        widget.setMRMLScene(slicer.mrmlScene)

    def _attach(self) -> Any:
        """A parameter node of its own leaves the Segment Editor module's choices alone."""
        node = slicer.mrmlScene.GetSingletonNode(_TAG, "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(_TAG)
            node.SetSaveWithScene(False)
            node = slicer.mrmlScene.AddNode(node)
        # The masking section is hidden, so a default from the user's start-up file could not be changed here.
        node.SetOverwriteMode(node.OverwriteAllSegments)
        self.widget.setMRMLSegmentEditorNode(node)
        return node

    def edit(self, segmentation: Any, volume: Any) -> None:
        """Point the editor at these nodes, or at None, and keep the tool and the segment in hand.

        Call it at each refresh, since the editor picks any segmentation when its own is removed.
        """
        node = self._attach()
        if node.GetSegmentationNode() is not segmentation or node.GetSourceVolumeNode() is not volume:
            self.widget.setSegmentationNode(segmentation)
            self.widget.setSourceVolumeNode(volume)
            if segmentation is not None:
                self._take_up(self._put_down)

    def release(self) -> None:
        """Call before the nodes are removed."""
        if self._attach().GetSegmentationNode() is not None:
            self._put_down = self._in_hand()
            self.edit(None, None)

    def _in_hand(self) -> tuple[str, str]:
        node = self._attach()
        return node.GetActiveEffectName() or "", node.GetSelectedSegmentID() or ""

    def _take_up(self, tool: tuple[str, str]) -> None:
        effect, segment = tool
        if segment:
            self.widget.setCurrentSegmentID(segment)
        self.widget.setActiveEffectByName(effect)

    @contextmanager
    def one_step(self) -> Iterator[None]:
        """What is changed within can be undone like a stroke."""
        tool = self._in_hand()
        self.widget.saveStateForUndo()
        yield
        self._take_up(tool)

    def take_brush(self, segment_id: str) -> None:
        """Keep the tool in hand, unless that is none or the eraser."""
        self.widget.setCurrentSegmentID(segment_id)
        if self._in_hand()[0] in ("", "Erase"):
            self.widget.setActiveEffectByName("Paint")

    def take_eraser(self) -> None:
        self.widget.setActiveEffectByName("Erase")

    def drop_tool(self) -> None:
        self.widget.setActiveEffectByName("")

    def undo(self) -> None:
        self.widget.undo()

    def redo(self) -> None:
        self.widget.redo()
