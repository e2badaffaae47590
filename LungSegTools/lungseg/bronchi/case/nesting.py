"""Making a label map fill the coarser one that it divides, after either has been painted."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

from lungseg.bronchi.lesion.shape import surface_points
from lungseg.bronchi.segments.lobe_division import UNDIVIDED_HALVES
from lungseg.imaging.anatomy import LOBES, SEGMENTS, SEGMENTS_20, SUBSEGMENTS
from lungseg.imaging.relabel import labels_in, relabelled
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

_JOINT_SEGMENT = {19: 11, 21: 11, 20: 16, 22: 16}
# For each kind of label map, the coarser label that each of its labels is a part of.
WHOLE_OF: dict[str, Mapping[int, int]] = {
    "lobes": {label: lobe.side for label, lobe in LOBES.items()},
    "segments": {label: segment.lobe for label, segment in SEGMENTS.items()},
    "subsegments": {label: label // 10 for label in SUBSEGMENTS},
    "segments20": {label: _JOINT_SEGMENT.get(label, label) for label in SEGMENTS_20},
}
# The label of a segment that a finer map does not divide.
_UNDIVIDED: dict[str, Mapping[int, int]] = {
    "subsegments": {label: 10 * label for label in SEGMENTS},
    "segments20": {label: UNDIVIDED_HALVES.get(label, label) for label in SEGMENTS},
}
# The kinds that divide a lobe, the coarsest first.
DIVISION_KINDS = ("segments", *_UNDIVIDED)


def nested(parts: Volume, kind: str, wholes: np.ndarray) -> np.ndarray:
    """`parts` cut and grown to fill `wholes`. A voxel with no fitting label takes the nearest of its whole."""
    fits = relabelled(np.ascontiguousarray(parts.array), WHOLE_OF[kind]) == wholes
    result = (parts.array * (fits & (wholes > 0))).astype(np.uint8, copy=False)
    for whole in labels_in(wholes[~fits]).tolist():
        inside = wholes == whole
        gaps, seeds = np.nonzero(inside & ~fits), parts.like(result * inside).trimmed()
        if seeds.array.size:
            points, labels = surface_points(seeds)
            result[gaps] = labels[KDTree(points).query(parts.grid.to_ras(np.column_stack(gaps)))[1]]
        else:
            result[gaps] = _UNDIVIDED.get(kind, {}).get(whole, 0)
    return result


def repainted(
    maps: Mapping[str, np.ndarray], masks: Mapping[str, Volume], lobe: int, inside: Volume
) -> dict[str, np.ndarray]:
    """The label maps of a lobe, whose voxels are `inside`, with the borders that are painted in `masks`."""
    maps = dict(maps)
    for kind in (kind for kind in DIVISION_KINDS if kind in maps):
        given = resample(masks[kind], inside.grid) if kind in masks else inside.like(maps[kind])
        wholes = inside.array * np.uint8(lobe) if kind == "segments" else maps["segments"]
        if (filled := nested(given, kind, wholes)).any():
            maps[kind] = filled
    return maps
