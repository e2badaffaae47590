"""Clicks in slice and 3D views, through Slicer's own placing of markups."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from lungseg.extension.nodes import remove_nodes

Point = tuple[float, float, float]


class ClickPicker:
    """Waits for one click, or for several that end with a right click, and then hands the mouse back.

    In a 3D view the point lies on the nearest surface whose node is selectable.
    """

    def __init__(self, on_end: Callable[[], None] = lambda: None) -> None:
        """`on_end` is called whenever the waiting ends, with or without points."""
        self._on_end = on_end
        self._node: Any = None
        self._on_points: Callable[[list[Point]], object] = lambda _: None
        self._takes_several = False
        self._observer, self._was_persistent = 0, 0
        # Slicer is still using the markup while it announces the end of placing.
        self._later = qt.QTimer()
        self._later.setSingleShot(True)
        self._later.connect("timeout()", self._on_mode_changed)

    @property
    def active(self) -> bool:
        return self._node is not None

    @property
    def collects(self) -> bool:
        """Whether it is waiting for a curve or for several points."""
        return self.active and self._takes_several

    def start(
        self,
        on_points: Callable[[list[Point]], object],
        *,
        curve: bool = False,
        several: bool = False,
        slices_only: bool = False,
    ) -> None:
        """`on_points` gets the clicked positions in world RAS millimetres."""
        self._release()
        self._on_points, self._takes_several = on_points, curve or several
        kind = "vtkMRMLMarkupsCurveNode" if curve else "vtkMRMLMarkupsFiducialNode"
        node = self._node = slicer.mrmlScene.AddNewNodeByClass(kind, "Click")
        node.SetSaveWithScene(False)
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetSaveWithScene(False)
        display.SetPointLabelsVisibility(False)
        display.SetPropertiesLabelVisibility(False)
        display.SetGlyphScale(1.5)
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode") if slices_only else ():
            display.AddViewNodeID(view.GetID())
        if curve:
            node.SetCurveTypeToLinear()
            display.SetSliceProjection(True)
        application = slicer.app.applicationLogic()
        selection, interaction = application.GetSelectionNode(), application.GetInteractionNode()
        selection.SetReferenceActivePlaceNodeClassName(kind)
        selection.SetActivePlaceNodeID(node.GetID())
        self._was_persistent = interaction.GetPlaceModePersistence()
        interaction.SetPlaceModePersistence(int(several))
        interaction.SetCurrentInteractionMode(interaction.Place)
        self._observer = interaction.AddObserver(
            interaction.InteractionModeChangedEvent, lambda *_: self._later.start(0)
        )

    def finish(self) -> None:
        """Stop, and use the points placed so far."""
        with slicer.util.RenderBlocker():
            points = self._release()
        try:
            if points:
                self._on_points(points)
        finally:
            self._on_end()

    def take_back_point(self) -> bool:
        """Remove the latest point; returns whether there was one."""
        placed = self._placed(self._node) if self.active else []
        if placed:
            self._node.RemoveNthControlPoint(placed[-1])
        return bool(placed)

    def cancel(self) -> None:
        if self.active:
            self._release()
            self._on_end()

    def _on_mode_changed(self) -> None:
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        if self.active and interaction.GetCurrentInteractionMode() != interaction.Place:
            self.finish()

    def _release(self) -> list[Point]:
        node, self._node = self._node, None
        if node is None:
            return []
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        interaction.RemoveObserver(self._observer)
        interaction.SetCurrentInteractionMode(interaction.ViewTransform)
        interaction.SetPlaceModePersistence(self._was_persistent)
        if node.GetScene() is None:
            return []
        points = [tuple(node.GetNthControlPointPositionWorld(n)) for n in self._placed(node)]
        remove_nodes(node)
        return points

    @staticmethod
    def _placed(node: Any) -> list[int]:
        """Without the point that follows the mouse."""
        numbers = range(node.GetNumberOfControlPoints())
        return [n for n in numbers if node.GetNthControlPointPositionStatus(n) == node.PositionDefined]
