"""Segmentation nodes to and from label volumes. Segments are known by a tag, whatever users call them."""

from collections.abc import Callable, Collection, Mapping
from itertools import product
from typing import Any

import numpy as np
import slicer
import vtk

from lungseg.errors import InputError
from lungseg.extension import layers, nodes, surfaces
from lungseg.extension.layers import LABELMAP
from lungseg.imaging import boxes
from lungseg.imaging.anatomy import TABLES, Colour, Structure
from lungseg.imaging.segmentation_file import LABEL_TAG, terminology_entry
from lungseg.imaging.volume import Box, Grid, Volume, bounding_box

_GEOMETRY = "Reference image geometry"
# The attribute of an unsaved node whose voxels can be made again.
DISPOSABLE = "lungseg.disposable"

# What a label looks like: an entry of the anatomy tables, or just a name and a colour.
Look = Structure | tuple[str, Colour]


def tag_of(segment: Any, name: str) -> str:
    value = vtk.reference("")
    segment.GetTag(name, value)
    return value.get()


def tagged_segments(node: Any, kind: str) -> dict[str, int]:
    """The label of each segment that stands for one of `kind`, by segment ID."""
    segmentation, found = node.GetSegmentation(), {}
    for segment_id in segmentation.GetSegmentIDs():
        tagged_kind, _, label = tag_of(segmentation.GetSegment(segment_id), LABEL_TAG).partition(":")
        if tagged_kind == kind:
            found[segment_id] = int(label)
    return found


def segment_id(node: Any, kind: str, label: int) -> str | None:
    return next((found for found, value in tagged_segments(node, kind).items() if value == label), None)


def reference_grid(node: Any) -> Grid | None:
    """The grid that a segmentation was made on, without its parent transforms."""
    geometry, image = node.GetSegmentation().GetConversionParameter(_GEOMETRY), slicer.vtkOrientedImageData()
    is_known = geometry and slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, image, False)
    return nodes.image_grid(image) if is_known and not image.IsEmpty() else None


def grid_of(node: Any) -> Grid:
    """A grid that holds every segment: the one that the segmentation was made on, enlarged if need be."""
    everything = dict.fromkeys(node.GetSegmentation().GetSegmentIDs(), 1)
    grids = [layer.grid for layer, _ in layers.layers_of(node, everything)]
    if (made_on := reference_grid(node)) and (made_on := nodes.grid_in_world(made_on, node)):
        grids.insert(0, made_on)
    if not grids:
        return Grid((1, 1, 1), np.eye(4))
    corners = [grid.to_ras(list(product(*[(0, n - 1) for n in grid.shape]))) for grid in grids]
    index = np.rint(grids[0].to_index(np.concatenate(corners))).astype(int)
    matrix = grids[0].index_to_ras.copy()
    matrix[:3, 3] = grids[0].to_ras(index.min(axis=0))
    return Grid(tuple((np.ptp(index, axis=0) + 1).tolist()), matrix)


def filled_box(node: Any, grid: Grid) -> Box:
    """A box of `grid` outside which the node has no voxels."""
    everything = dict.fromkeys(node.GetSegmentation().GetSegmentIDs(), 1)
    places = [boxes.place_on(layer.grid, grid) for layer, _ in layers.layers_of(node, everything)]
    return boxes.around(*(boxes.clipped(place or boxes.whole(grid.shape), grid.shape) for place in places))


def read_segments(
    node: Any,
    labels: Mapping[str, int],
    grid: Grid | None = None,
    *,
    earlier: Callable[[], np.ndarray] | None = None,
) -> Volume:
    """A uint8 volume with each given segment (by ID) as its label, hidden or not.

    Where two labels overlap, the one that was painted over the `earlier` labels wins. Without those, nothing
    says which is meant, and `InputError` is raised.
    """
    grid = grid or grid_of(node)
    result = np.zeros(grid.shape, np.uint8)
    for number, (layer, meaning) in enumerate(layers.layers_of(node, labels)):
        values, box = layers.values_on(layer, grid)
        lookup = np.zeros(max(int(values.max(initial=0)), *meaning) + 1, np.uint8)
        lookup[list(meaning)] = list(meaning.values())
        if not number and np.array_equal(lookup, np.arange(len(lookup))) and values.dtype == np.uint8:
            result[box] = values
            continue
        before = earlier()[box] if number and earlier else None
        # Plane by plane, since indexing widens every value to eight bytes.
        for k, (plane, target) in enumerate(zip(values, result[box], strict=False)):
            if not plane.any():
                continue
            mapped = lookup.take(plane.astype(np.intp), mode="clip")
            if number and (clash := (mapped > 0) & (target > 0) & (mapped != target)).any():
                if before is None:
                    raise _overlap_error(node, labels, {mapped[clash][0], target[clash][0]})
                mapped[clash & (mapped == before[k])] = 0
            np.copyto(target, mapped, where=mapped > 0)
    return Volume(result, grid)


def _overlap_error(node: Any, labels: Mapping[str, int], clashing: set[int]) -> InputError:
    segment = node.GetSegmentation().GetSegment
    names = " and ".join(f'"{segment(found).GetName()}"' for found in labels if labels[found] in clashing)
    return InputError(
        f"The segments {names} overlap; in the Segment Editor, subtract one from the other with Logical operators."
    )


def read_segmentation(
    node: Any, kind: str, grid: Grid | None = None, *, earlier: Callable[[], np.ndarray] | None = None
) -> Volume:
    """The segments tagged as `kind`, with their label values, on `grid` or the segmentation's own."""
    return read_segments(node, tagged_segments(node, kind), grid, earlier=earlier)


def stamp(node: Any) -> tuple[Any, ...]:
    """Something cheap that changes whenever the voxels of a volume or segmentation node may have."""
    parent = node.GetParentTransformNode()
    moved = parent and parent.GetTransformToWorldMTime()
    if node.IsA("vtkMRMLVolumeNode"):
        return (
            moved,
            node.GetOrigin(),
            node.GetSpacing(),
            node.GetImageData() and node.GetImageData().GetMTime(),
        )
    segmentation = node.GetSegmentation()
    source = segmentation.GetSourceRepresentationName()
    images = (segmentation.GetSegmentRepresentation(found, source) for found in segmentation.GetSegmentIDs())
    return moved, *(image and image.GetMTime() for image in images)


def _new_segment(kind: str, label: int, look: Look) -> Any:
    segment = slicer.vtkSegment()
    name, colour = (look.title, look.colour) if isinstance(look, Structure) else look
    segment.SetName(name)
    segment.SetColor([channel / 255 for channel in colour])
    segment.SetNameAutoGenerated(False)
    segment.SetColorAutoGenerated(False)
    segment.SetTag(LABEL_TAG, f"{kind}:{label}")
    if isinstance(look, Structure):
        segment.SetTag(segment.GetTerminologyEntryTagName(), terminology_entry(look))
    return segment


def overwrite(target: np.ndarray, source: np.ndarray) -> set[int]:
    """Make `target` equal to `source`, and return the labels that gained or lost a voxel."""
    changed = np.zeros(256, bool)
    for old, new in zip(np.atleast_2d(target), np.atleast_2d(source), strict=True):
        differs = old != new
        if differs.any():
            changed[old[differs]] = changed[new[differs]] = True
            old[...] = new
    return set(np.flatnonzero(changed).tolist()) - {0}


def _only_layer(node: Any, kind: str, labels: Collection[int]) -> Any:
    """The image of a node that is laid out as `write_segmentation` left it, or None."""
    segmentation, segments = node.GetSegmentation(), tagged_segments(node, kind)
    if (
        sorted(segments.values()) != sorted(labels)
        or len(segments) != segmentation.GetNumberOfSegments()
        or node.GetParentTransformNode()
        or segmentation.GetSourceRepresentationName() != LABELMAP
        or segmentation.GetNumberOfLayers() != 1
        or any(segmentation.GetSegment(found).GetLabelValue() != label for found, label in segments.items())
    ):
        return None
    return segmentation.GetNthSegment(0).GetRepresentation(LABELMAP)


def change_in_place(
    node: Any,
    kind: str,
    labels: Collection[int],
    grid: Grid,
    box: Box,
    change: Callable[[np.ndarray, Box], set[int]],
) -> bool:
    """Let `change` write into the node's voxels and name the labels that it changed.

    It gets the voxels and the box of `grid` that they cover, which holds `box`. Does nothing, and returns
    False, if the node is no longer laid out as `write_segmentation` left it.
    """
    image = _only_layer(node, kind, labels)
    held = image and layers.box_of(image, grid)
    if not held:
        return False
    voxels, box = nodes.image_voxels(image).array, boxes.around(held, box)
    if box != held:
        larger = np.zeros(grid.crop(box).shape, np.uint8)
        larger[boxes.relative(held, box)] = voxels
        voxels = larger
    if changed := change(voxels, box):
        with surfaces.kept(node):
            if box != held:
                layers.lay_out(image, grid, box)[...] = voxels
            image.GetPointData().GetScalars().Modified()
            image.Modified()
        node.GetDisplayNode().Modified()  # the views do not watch the voxels
        if node.GetSegmentation().ContainsRepresentation(surfaces.SURFACE):
            surfaces.update_later(node, [s for s, n in tagged_segments(node, kind).items() if n in changed])
    return True


def write_segmentation(
    volume: Volume, node: Any, kind: str, looks: Mapping[int, Look] | None = None, *, show_3d: bool = True
) -> None:
    """Replace the node's content with one segment for each label of `looks` (by default, the kind's table).

    Names, colours and visibility that the user has set stay. Only changed segments get new 3D surfaces,
    and those follow from the event loop.
    """
    looks = TABLES[kind] if looks is None else looks
    array, grid, box = volume.array, volume.grid, boxes.around(bounding_box(volume.array))
    if change_in_place(
        node,
        kind,
        looks,
        grid,
        box,
        lambda voxels, held: overwrite(voxels, array[held].astype(np.uint8, copy=False)),
    ):
        return
    node.SetAndObserveTransformNodeID(None)
    node.CreateDefaultDisplayNodes()
    image = slicer.vtkOrientedImageData()
    layers.lay_out(image, grid, box)[...] = array[box]
    _rebuild(node, image, grid, kind, looks)
    if show_3d:
        show_in_3d(node)


def _rebuild(node: Any, image: Any, grid: Grid, kind: str, looks: Mapping[int, Look]) -> None:
    segmentation, display = node.GetSegmentation(), node.GetDisplayNode()
    segments = {label: _new_segment(kind, label, look) for label, look in looks.items()}
    hidden = set()
    for found, label in tagged_segments(node, kind).items():
        if label in segments:
            segments[label].DeepCopyMetadata(segmentation.GetSegment(found))
            hidden |= set() if display.GetSegmentVisibility(found) else {label}
    with slicer.util.NodeModify(display):
        layers.discard_voxels(node)
        segmentation.RemoveAllSegments()
        segmentation.SetSourceRepresentationName(LABELMAP)
        geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(
            slicer.util.vtkMatrixFromArray(grid.ijk_to_ras),
            [end for n in grid.shape[::-1] for end in (0, n - 1)],
        )
        segmentation.SetConversionParameter(_GEOMETRY, geometry)
        for label, segment in segments.items():
            segment.SetLabelValue(label)
            segment.AddRepresentation(LABELMAP, image)
            segmentation.AddSegment(segment, f"{kind}_{label}")
            display.SetSegmentVisibility(f"{kind}_{label}", label not in hidden)


def add_segmentation(
    volume: Volume, name: str, kind: str, looks: Mapping[int, Look] | None = None, *, show_3d: bool = True
) -> Any:
    node = nodes.add_node("vtkMRMLSegmentationNode", name)
    write_segmentation(volume, node, kind, looks, show_3d=show_3d)
    return node


def save_cropped(node: Any) -> None:
    """Otherwise Slicer pads the layer to the whole scan for each segment that it saves."""
    node.AddDefaultStorageNode()
    node.GetStorageNode().CropToMinimumExtentOn()


def hidden_copy(node: Any) -> Any:
    """For edits that are about to be overwritten."""
    copy = nodes.add_node("vtkMRMLSegmentationNode", f"{node.GetName()} edited by hand")
    copy.GetSegmentation().DeepCopy(node.GetSegmentation())
    copy.SetAndObserveTransformNodeID(node.GetTransformNodeID())
    copy.CreateDefaultDisplayNodes()
    copy.SetDisplayVisibility(False)
    return copy


def show_in_3d(node: Any) -> None:
    """Give a node surfaces, unless it has them."""
    segmentation = node.GetSegmentation()
    if not segmentation.ContainsRepresentation(surfaces.SURFACE):
        surfaces.update_later(node, segmentation.GetSegmentIDs())


def discard_own_voxels(*_: Any) -> None:
    """Lets a scene that is being closed drop this extension's segmentations at once."""
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if not (node.GetSaveWithScene() or node.GetAttribute(DISPOSABLE)):
            continue  # it mirrors a file, to which it may yet be written
        segmentation = node.GetSegmentation()
        if any(tag_of(segmentation.GetSegment(found), LABEL_TAG) for found in segmentation.GetSegmentIDs()):
            layers.discard_voxels(node)
