"""Lesions from clicks, and from nodes that the user has painted or brought."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import slicer

from BronchialSegmentsLib.inputs import fingerprint
from BronchialSegmentsLib.records import own_node
from lungseg.bronchi.corrections import Point
from lungseg.errors import InputError
from lungseg.extension import nodes, segmentations
from lungseg.extension.state import State
from lungseg.imaging.volume import Grid, Volume

if TYPE_CHECKING:
    from lungseg.bronchi.lesion import Lesion

# Work that needs no scene.
type Finding = Callable[[], "Lesion"]


def _ct(record: State) -> Callable[[], Volume | None]:
    from lungseg.imaging.ct import as_hounsfield

    ct = record.node("ct") and nodes.read_volume(record.node("ct"), copy=False)
    return lambda: ct and as_hounsfield(ct)


def clicked(
    record: State, point_ras: Point, earlier: "Lesion | None" = None, *, insist: bool = False
) -> Finding:
    """The lesion at a point, or an `earlier` one as a click there corrects it."""
    from lungseg.bronchi.lesion import correct_outline, outline_lesion

    read_ct = _ct(record)

    def find() -> "Lesion":
        if (ct := read_ct()) is None:
            raise InputError("An outline needs the CT; paint the lesion, or mark it as a ball.")
        return (
            correct_outline(ct, earlier, point_ras)
            if earlier
            else outline_lesion(ct, point_ras, insist=insist)
        )

    return find


def print_of(record: State) -> list[Any]:
    """Changes whenever the lesion in the record's selected node does; empty without one."""
    node = record.node("lesion")
    if node is None:
        return []
    if node.IsA("vtkMRMLMarkupsNode"):
        found = [*slicer.util.arrayFromMarkupsControlPoints(node, world=True).ravel(), record["diameter_mm"]]
    else:
        found = fingerprint(node)
    return [record["lesion_segment"], *(round(float(value), 2) for value in found)]


def in_node(record: State) -> Finding:
    """The lesion in the record's selected node."""
    from lungseg.bronchi.lesion import Lesion, with_density

    node, read_ct = record.node("lesion"), _ct(record)
    if node.IsA("vtkMRMLMarkupsNode"):
        if node.GetNumberOfDefinedControlPoints() != 1:
            raise InputError("The lesion must be one point; click its centre, or select a mask of it.")
        ball = Lesion.ball(node.GetNthControlPointPositionWorld(0), record["diameter_mm"])
        return lambda: ball
    if node.IsA("vtkMRMLVolumeNode"):
        mask = nodes.read_volume(node)
    else:
        ids, chosen = node.GetSegmentation().GetSegmentIDs(), record["lesion_segment"]
        if chosen not in ids and len(ids) != 1:
            raise InputError("That segmentation does not have exactly one segment; choose the lesion's.")
        grid = segmentations.grid_of(node)
        mask = segmentations.read_segments(
            node, {chosen if chosen in ids else ids[0]: 1}, grid.crop(segmentations.filled_box(node, grid))
        )

    def find() -> "Lesion":
        lesion, ct = Lesion.from_mask(mask), read_ct()
        return with_density(lesion, ct) if ct else lesion

    return find


def point_node(record: State, point_ras: Point) -> Any:
    node = own_node(record, "lesion_point", "vtkMRMLMarkupsFiducialNode", "lesion centre")
    node.SetLocked(True)
    node.RemoveAllControlPoints()
    node.AddControlPointWorld(list(point_ras), "Lesion")
    return node


def paint_node(record: State, lesion: "Lesion", grid: Grid) -> Any:
    """A segmentation of `lesion` that can be painted anywhere on `grid`."""
    from lungseg.imaging.resample import resample

    node = own_node(record, "lesion_paint", "vtkMRMLSegmentationNode", "lesion")
    segmentations.write_segmentation(resample(lesion.mask, grid), node, "lesion")
    return node
