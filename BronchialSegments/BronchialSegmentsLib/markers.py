"""Tubes and texts in the views, such as the representative, virtual and drawn branches."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from BronchialSegmentsLib.records import own_node
from lungseg.bronchi.case import Case
from lungseg.extension.nodes import remove_nodes
from lungseg.extension.state import State
from lungseg.imaging.anatomy import SEGMENTS, Colour

# A line of points, its radius in millimetres and its colour.
type Tube = tuple[np.ndarray, float, Colour]

_DASH_MM, _LINE_RADIUS_MM, _DRAWN_RADIUS_MM = 4.0, 0.7, 1.5
# A representative branch wears a white ring that stands out from its wall by this much.
_RING_MM, _WHITE = 1.1, (255, 255, 255)
_SURE, _DOUBTFUL, _TEXT_SCALE = (1.0, 1.0, 1.0), (1.0, 0.75, 0.1), 2.6


def focus_ras(case: Case, kind: str, label: int) -> np.ndarray | None:
    """Where to look for a lobe, segment or subsegment: on its bronchus, else in its territory."""
    if kind == "subsegments":
        stems = case.tree.stems(case.naming.subsegments == label)
    elif kind == "lobes":
        stems = case.tree.stems(case.naming.names.in_lobe(label))
    else:
        bronchus = case.naming.segments[label]
        stems = sorted(bronchus.stems, key=lambda n: not case.tree.holds(n, bronchus.representative or 0))
    if stems:
        return np.array(case.tree.branches[stems[0]].middle_ras)
    if kind == "segments" and label in case.naming.names.drawn:
        return case.naming.names.drawn[label][-1][0]
    if kind == "segments" and (lobe := SEGMENTS[label].lobe) in case.divisions:
        index = np.argwhere(case.divisions[lobe][kind][::4, ::4, ::4] == label)
        return case.scan.regions[lobe].mask.grid.to_ras(4 * index.mean(axis=0)) if len(index) else None
    return None


def _dashes(line_ras: np.ndarray) -> list[np.ndarray]:
    count = 2 * max(round(float(np.linalg.norm(line_ras[-1] - line_ras[0])) / _DASH_MM / 2), 1)
    return [np.array(pair) for pair in pairwise(np.linspace(line_ras[0], line_ras[-1], count))][::2]


def draw_branches(record: State, case: Case) -> None:
    """Representatives as rings, virtual branches as dashes and drawn bronchi as solid lines."""
    tubes: list[Tube] = []
    drawn_tubes: list[Tube] = []
    for label, bronchus in case.naming.segments.items():
        colour, drawn = SEGMENTS[label].colour, case.naming.names.drawn.get(label, [])
        drawn_tubes += [(line, _DRAWN_RADIUS_MM, colour) for line in drawn]
        if not drawn and label in case.virtual_branches:
            tubes += [(dash, _LINE_RADIUS_MM, colour) for dash in _dashes(case.virtual_branches[label])]
        if bronchus.representative is not None:
            branch = case.tree.branches[bronchus.representative]
            along = (branch.points_ras[-1] - branch.points_ras[0]) / max(branch.length_mm, 1e-3)
            tubes.append(
                (branch.middle_ras + np.outer([-0.6, 0.6], along), branch.radius_mm + _RING_MM, _WHITE)
            )
    if drawn_tubes:
        # In white, which shows on the segment's own colour.
        show_in_slices(own_node(record, "drawn", "vtkMRMLModelNode", "drawn bronchi"), drawn_tubes, _WHITE)
    else:
        remove_nodes(record.node("drawn"))
    node = own_node(record, "branches", "vtkMRMLModelNode", "representative and virtual branches")
    show_tubes(node, tubes + drawn_tubes)


def show_tubes(node: Any, tubes: Sequence[Tube]) -> None:
    """In 3D, each in its own colour."""
    node.SetSelectable(False)
    node.SetAndObservePolyData(_as_tubes(tubes))
    with slicer.util.NodeModify(display := node.GetDisplayNode()):
        display.SetActiveScalar("colour", vtk.vtkAssignAttribute.POINT_DATA)
        display.SetScalarRangeFlag(display.UseDirectMapping)
        display.SetScalarVisibility(True)


def show_in_slices(node: Any, tubes: Sequence[Tube], colour: Colour) -> None:
    """A slice view cannot take colours from a model's points, so this needs a node of its own."""
    node.SetAndObservePolyData(_as_tubes(tubes))
    with slicer.util.NodeModify(display := node.GetDisplayNode()):
        display.SetColor(*(channel / 255 for channel in colour))
        display.SetVisibility3D(False)
        display.SetVisibility2D(True)
        display.SetSliceIntersectionThickness(2)


def show_labels(node: Any, labels: Iterable[tuple[Iterable[float], str, bool]]) -> None:
    """Texts at points in 3D, also behind surfaces: each with its point and whether it is doubtful."""
    with slicer.util.NodeModify(display := node.GetDisplayNode()):
        display.SetColor(*_SURE)
        display.SetSelectedColor(*_DOUBTFUL)
        display.SetVisibility2D(False)
        display.SetGlyphScale(0.6)
        display.SetTextScale(_TEXT_SCALE)
        display.SetOccludedVisibility(True)
        display.SetOccludedOpacity(0.8)
    with slicer.util.NodeModify(node):
        node.SetLocked(True)
        node.RemoveAllControlPoints()
        for point, text, is_doubtful in labels:
            node.SetNthControlPointSelected(
                node.AddControlPoint([*map(float, point)], text.strip()), is_doubtful
            )


def _as_tubes(tubes: Sequence[Tube]) -> vtk.vtkPolyData:
    lines, points, cells = vtk.vtkPolyData(), vtk.vtkPoints(), vtk.vtkCellArray()
    for line, _, _ in tubes:
        cells.InsertNextCell(len(line), [points.InsertNextPoint(*point) for point in line])
    lines.SetPoints(points)
    lines.SetLines(cells)
    counts = [len(line) for line, _, _ in tubes]
    radii = np.repeat([radius_mm for _, radius_mm, _ in tubes], counts)
    colours = np.repeat(np.array([colour for *_, colour in tubes], np.uint8).reshape(-1, 3), counts, axis=0)
    for name, values in (("radius", radii), ("colour", colours)):
        array = numpy_support.numpy_to_vtk(values, deep=True)
        array.SetName(name)
        lines.GetPointData().AddArray(array)
    lines.GetPointData().SetActiveScalars("radius")
    tube = vtk.vtkTubeFilter()
    tube.SetInputData(lines)
    tube.SetVaryRadiusToVaryRadiusByAbsoluteScalar()
    tube.SetNumberOfSides(12)
    tube.CappingOn()
    tube.Update()
    return tube.GetOutput()
