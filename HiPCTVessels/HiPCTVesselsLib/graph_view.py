"""The measured graph in the scene, as tubes that are coloured by one of its measures."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from lungseg.extension.nodes import add_node, remove_nodes
from lungseg.extension.unsaved_nodes import unsaved
from lungseg.imaging.volume import LPS_TO_RAS

# By the name of the array in graph.vtp.
COLOURINGS = {
    "radius_um": "Radius",
    "strahler": "Strahler order",
    "generation": "Generation",
    "flattening": "Flattening",
}
# From the least value to the greatest.
RAMP = ((40, 90, 255), (0, 215, 215), (255, 230, 0), (255, 40, 40))
_SIDES = 8
# Tubes narrower than their vessels leave the forks of a dense network in sight.
_WIDTH_SHARE = 0.6


class GraphView:
    def __init__(self, file: Path, to_ras: np.ndarray) -> None:
        """`to_ras` leads from the file's millimetres, once they are RAS, to the scene's."""
        reader, moved, tubes = (
            vtk.vtkXMLPolyDataReader(),
            vtk.vtkTransformPolyDataFilter(),
            vtk.vtkTubeFilter(),
        )
        reader.SetFileName(str(file))
        reader.Update()
        self.to_ras, transform = to_ras, vtk.vtkTransform()
        transform.SetMatrix((to_ras @ LPS_TO_RAS).ravel())
        moved.SetTransform(transform)
        moved.SetInputData(lines := reader.GetOutput())
        if lines.GetNumberOfPoints():
            radii = lines.GetPointData().GetArray("radius_mm")
            numpy_support.vtk_to_numpy(radii)[:] *= _WIDTH_SHARE * np.cbrt(abs(np.linalg.det(to_ras)))
            lines.GetPointData().SetActiveScalars("radius_mm")
        tubes.SetInputConnection(moved.GetOutputPort())
        tubes.SetVaryRadiusToVaryRadiusByAbsoluteScalar()
        tubes.SetNumberOfSides(_SIDES)
        tubes.CappingOn()
        tubes.Update()
        self.node = add_node("vtkMRMLModelNode", "Vessel graph")
        self.node.SetAndObservePolyData(tubes.GetOutput())
        self.node.CreateDefaultDisplayNodes()
        self.node.GetDisplayNode().SetVisibility2D(True)
        unsaved(self.node)
        self._colours = _ramp()

    @property
    def in_scene(self) -> bool:
        return self.node.GetScene() is not None

    def colour_by(self, name: str) -> tuple[float, float] | None:
        """Returns the values that the two ends of the ramp stand for."""
        values = self.in_scene and self.node.GetPolyData().GetPointData().GetArray(name)
        if not values:
            return None
        low, high = values.GetRange()
        display = self.node.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetAndObserveColorNodeID(self._colours.GetID())
            display.SetActiveScalar(name, vtk.vtkAssignAttribute.POINT_DATA)
            display.SetScalarRangeFlag(display.UseManualScalarRange)
            display.SetScalarRange(low, max(high, low + 1e-6))
            display.SetScalarVisibility(True)
        return low, high

    def remove(self) -> None:
        remove_nodes(self.node, self._colours)


def _ramp() -> Any:
    node = add_node("vtkMRMLColorTableNode", "Vessel graph colours")
    node.SetSaveWithScene(False)
    node.SetHideFromEditors(True)
    node.SetTypeToUser()
    node.SetNumberOfColors(count := 64)
    steps = np.linspace(0, len(RAMP) - 1, count)
    with slicer.util.NodeModify(node):
        for number, colour in enumerate(
            zip(*(np.interp(steps, range(len(RAMP)), part) for part in np.transpose(RAMP)), strict=True)
        ):
            node.SetColor(number, *(value / 255 for value in colour), 1.0)
    return node
