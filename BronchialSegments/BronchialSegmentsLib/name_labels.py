"""The names of the bronchi in the 3D view, each on its own bronchus and clear of the others."""

from typing import Any

import numpy as np
import slicer

from BronchialSegmentsLib.markers import focus_ras, show_labels
from BronchialSegmentsLib.records import own_node
from lungseg.bronchi.case import Case
from lungseg.export.review_state import is_doubtful
from lungseg.extension import views
from lungseg.extension.state import State
from lungseg.imaging.anatomy import BRONCHI, SEGMENTS

# The room that a letter takes, in pixels. Slicer writes a name upwards and to the right of its point.
_LETTER_PX = np.array([10, 15])
_MOST_PLACES, _PASSES = 120, 3


def _places(case: Case, label: int) -> np.ndarray:
    """Where a name may stand, the far end of its bronchus first."""
    points, branches = case.tree.samples
    own = points[case.naming.labels[branches] == label]
    lines = [*case.naming.names.drawn.get(label, []), case.virtual_branches.get(label, np.empty((0, 3)))]
    found = np.concatenate([own, *(np.linspace(line[0], line[-1], 20) for line in lines if len(line))])
    if not len(found):
        point = focus_ras(case, "segments", label)
        return np.empty((0, 3)) if point is None else point[None]
    found = found[np.argsort(-np.linalg.norm(found - found[0], axis=1))]
    return found[:: len(found) // _MOST_PLACES + 1]


def to_pixels(view: Any, points_ras: np.ndarray) -> np.ndarray:
    """Where a 3D view shows these points, in pixels of text."""
    size_px = np.maximum(view.renderWindow().GetSize(), 1) / view.devicePixelRatioF()
    camera = view.cameraNode().GetCamera()
    matrix = camera.GetCompositeProjectionTransformMatrix(size_px[0] / size_px[1], -1, 1)
    seen = np.column_stack([points_ras, np.ones(len(points_ras))]) @ slicer.util.arrayFromVTKMatrix(matrix).T
    return (seen[:, :2] / seen[:, 3:] + 1) / 2 * size_px


def spread(corners: list[np.ndarray], sizes: np.ndarray, limit: np.ndarray) -> list[int]:
    """For each rectangle, which of its possible corners lets it cover least of the others and of the outside."""
    chosen = [0] * len(corners)
    for _ in range(_PASSES):
        for n, own in enumerate(corners):
            others = np.delete([found[k] for found, k in zip(corners, chosen, strict=True)], n, axis=0)
            ends = np.minimum(own[:, None] + sizes[n], others + np.delete(sizes, n, axis=0))
            covered = (ends - np.maximum(own[:, None], others)).clip(0).prod(axis=2).sum(axis=1)
            outside = (np.maximum(-own, own + sizes[n] - limit).clip(0, sizes[n]) * sizes[n, ::-1]).sum(
                axis=1
            )
            chosen[n] = int((covered + outside).argmin())
    return chosen


def draw_names(record: State, case: Case) -> None:
    """Call it again when the camera has moved."""
    node = own_node(record, "names", "vtkMRMLMarkupsFiducialNode", "bronchus names")
    places = {label: found for label in SEGMENTS if len(found := _places(case, label))}
    texts = [BRONCHI[label].key + "?" * is_doubtful(case, label) for label in places]
    chosen = [0] * len(places)
    for view in views.three_d_views()[: bool(places)]:
        chosen = spread(
            [to_pixels(view, found) for found in places.values()],
            np.array([[len(text) + 0.5, 1] for text in texts]) * _LETTER_PX,
            np.divide(view.renderWindow().GetSize(), view.devicePixelRatioF()),
        )
    placed = zip(places.values(), chosen, texts, strict=True)
    show_labels(node, [(found[number], text, "?" in text) for found, number, text in placed])
