"""3D surfaces of segments, made a few at a time from the event loop so that the application stays usable."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import qt
import slicer
import vtk

from lungseg.extension import nodes
from lungseg.imaging.segmentation_file import LABEL_TAG
from lungseg.imaging.volume import Volume

SURFACE = "Closed surface"
# Surface nets with their own smoothing: several times faster than Slicer's default method.
_PARAMETERS = {"Conversion method": "1", "SurfaceNets smoothing": "1", "Smoothing factor": "0.5"}
# The slice views are drawn before the first surface, and input is handled between two turns.
_FIRST_PAUSE_MS, _PAUSE_MS = 300, 10
# Drawing the views can take longer than making a surface, so several are made in one turn.
_TURN_S = 0.25
# By kind, voxels this far apart still give the shape, with far fewer triangles to draw.
_DETAIL_MM = {
    **dict.fromkeys(
        ("lungs", "lobes", "segments", "subsegments", "segments20", "territory", "resection"), 2.0
    ),
    **dict.fromkeys(("arteries", "veins"), 1.3),
}

_queue: dict[tuple[Any, str], None] = {}


@cache
def _timer() -> Any:
    timer = qt.QTimer()
    timer.setSingleShot(True)
    timer.connect("timeout()", _update_next)
    return timer


def pending() -> bool:
    return bool(_queue)


@contextmanager
def kept(node: Any) -> Iterator[None]:
    """Slicer drops all of a node's surfaces when any voxel changes; this puts them back."""
    segmentation = node.GetSegmentation()
    segments = map(segmentation.GetSegment, segmentation.GetSegmentIDs())
    before = [(segment, segment.GetRepresentation(SURFACE)) for segment in segments]
    # A 3D view that saw only some of them back would compute all the others at once.
    with slicer.util.NodeModify(node):
        yield
        for segment, surface in before:
            if surface is not None:
                segment.AddRepresentation(SURFACE, surface)


def update_later(node: Any, segment_ids: Iterable[str]) -> None:
    segmentation = node.GetSegmentation()
    for name, value in _PARAMETERS.items():
        segmentation.SetConversionParameter(name, value)
    with slicer.util.NodeModify(node):
        for segment_id in segment_ids:
            segment = segmentation.GetSegment(segment_id)
            if segment.GetRepresentation(SURFACE) is None:
                segment.AddRepresentation(SURFACE, vtk.vtkPolyData())
            _queue[node, segment_id] = None
    _timer().start(_FIRST_PAUSE_MS)


def update_now() -> None:
    """For scripts: make every surface that is still to come."""
    while _queue:
        _update(*_queue.popitem()[0])


def _update_next() -> None:
    if not _queue:
        return
    deadline = time.monotonic() + _TURN_S
    try:
        with slicer.util.RenderBlocker():
            while _queue and time.monotonic() < deadline:
                del _queue[key := next(iter(_queue))]
                _update(*key)
    finally:
        _timer().start(_PAUSE_MS)


def _cropped_mask(layer: Volume, label: int, detail_mm: float) -> Volume:
    """Slicer's rule would work through the whole layer for every segment."""
    steps = np.maximum(detail_mm // layer.grid.spacing_mm, 1).astype(int)
    layer = layer.crop(tuple(slice(None, None, step) for step in steps))
    levels = [k for k, plane in enumerate(layer.array) if (plane == label).any()] or [0]
    slab = layer.crop((slice(levels[0], levels[-1] + 1), slice(None), slice(None)))
    return slab.like((slab.array == label).view(np.uint8)).trimmed()


def _with_normals(surface: Any) -> Any:
    normals = vtk.vtkTriangleMeshPointNormals()
    normals.SetInputData(surface)
    normals.Update()
    return normals.GetOutput()


def _update(node: Any, segment_id: str) -> None:
    segmentation = node.GetSegmentation()
    segment = segmentation.GetSegment(segment_id) if node.GetScene() else None
    if segment is None or segment.GetRepresentation(SURFACE) is None:
        return
    image = segment.GetRepresentation(segmentation.GetSourceRepresentationName())
    surface = vtk.vtkPolyData()
    if not image.IsEmpty():
        segment.GetTag(LABEL_TAG, tag := vtk.reference(""))
        kind = tag.get().partition(":")[0]
        own = _cropped_mask(nodes.image_voxels(image), segment.GetLabelValue(), _DETAIL_MM.get(kind, 0))
        if own.array.size:
            rule = slicer.vtkBinaryLabelmapToClosedSurfaceConversionRule()
            for name in _PARAMETERS:
                rule.SetConversionParameter(name, segmentation.GetConversionParameter(name))
            rule.CreateClosedSurface(nodes.to_image(own), surface, [1])
            if kind == "airways":  # seen from within, its facets would show
                surface = _with_normals(surface)
    segment.AddRepresentation(SURFACE, surface)
    node.GetDisplayNode().Modified()
    # A view draws only between the depths that it has last been fitted to, which may leave out the new surface.
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera.ResetClippingRange()
