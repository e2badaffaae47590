"""Slicer's Segment Editor, out of sight, with the panel's own few controls in place of its many.

Its keys stay off. They take Esc from the panel, and I would limit painting to a hidden range of grey values.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import slicer

# By the name of Slicer's effect.
TOOLS = {"Paint": "Brush", "Draw": "Outline", "Level tracing": "Trace a grey level"}
_ERASER = "Erase"
_UNDO_STATES = 20
_TAG = "HiPCTVessels"


class Editor:
    def __init__(self, parent: Any) -> None:
        widget = self.widget = slicer.qMRMLSegmentEditorWidget(parent)
        widget.hide()
        self._put_down = ("", "")
        # It logs an error for whatever it is told before it has a parameter node.
        self.settings()
        widget.setMRMLScene(slicer.mrmlScene)
        # Its selectors would take up any other node when one of the region's is removed.
        for selector in slicer.util.findChildren(widget, className="qMRMLNodeComboBox"):
            selector.blockSignals(True)
        widget.setAutoShowSourceVolumeNode(False)
        widget.setMaximumNumberOfUndoStates(_UNDO_STATES)

    def settings(self) -> Any:
        """A parameter node of its own leaves the Segment Editor module's choices alone."""
        node = slicer.mrmlScene.GetSingletonNode(_TAG, "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(_TAG)
            node.SetSaveWithScene(False)
            node = slicer.mrmlScene.AddNode(node)
        # A default from the user's start-up file could not be changed in this panel.
        node.SetOverwriteMode(node.OverwriteAllSegments)
        self.widget.setMRMLSegmentEditorNode(node)
        return node

    def edit(self, segmentation: Any, volume: Any) -> None:
        """Point the editor at these nodes, or at None, and keep the tool and the segment in hand."""
        node = self.settings()
        if node.GetSegmentationNode() is not segmentation or node.GetSourceVolumeNode() is not volume:
            self.drop_tool()
            # Both at once: with a segmentation alone, the editor looks for a volume and may take any.
            with slicer.util.NodeModify(node):
                node.SetAndObserveSegmentationNode(segmentation)
                node.SetAndObserveSourceVolumeNode(volume)
            if segmentation is not None:
                self._take_up(self._put_down)

    def release(self) -> None:
        """Call before the nodes are removed."""
        if self.settings().GetSegmentationNode() is not None:
            self._put_down = self.in_hand()
            self.edit(None, None)

    def in_hand(self) -> tuple[str, str]:
        """The effect's name and the segment's ID."""
        node = self.settings()
        return node.GetActiveEffectName() or "", node.GetSelectedSegmentID() or ""

    def _take_up(self, tool: tuple[str, str]) -> None:
        effect, segment = tool
        if segment:
            self.widget.setCurrentSegmentID(segment)
        self.widget.setActiveEffectByName(effect)

    @contextmanager
    def one_step(self) -> Iterator[None]:
        """What is changed within can be undone like a stroke."""
        tool = self.in_hand()
        self.widget.saveStateForUndo()
        yield
        self._take_up(tool)

    def take(self, tool: str, segment_id: str) -> None:
        self._take_up((tool, segment_id))

    def take_eraser(self) -> None:
        """It takes away paint of every kind."""
        self.settings().SetAttribute(f"{_ERASER}.EraseAllSegments", "1")
        self.widget.setActiveEffectByName(_ERASER)

    @property
    def is_erasing(self) -> bool:
        return self.in_hand()[0] == _ERASER

    @property
    def brush(self) -> tuple[int, bool]:
        """Its size as a percentage of the view, and whether it is a sphere."""
        node = self.settings()
        return round(float(node.GetAttribute("BrushRelativeDiameter") or 3)), node.GetAttribute(
            "BrushSphere"
        ) == "1"

    def set_brush(self, percent: int, is_sphere: bool) -> None:
        node = self.settings()
        with slicer.util.NodeModify(node):
            node.SetAttribute("BrushRelativeDiameter", str(percent))
            node.SetAttribute("BrushSphere", str(int(is_sphere)))

    def drop_tool(self) -> None:
        self.widget.setActiveEffectByName("")

    def undo(self) -> None:
        self.widget.undo()

    def redo(self) -> None:
        self.widget.redo()
