"""The segments in which a lesion lies."""

import numpy as np
from scipy.spatial import KDTree

from lungseg.bronchi.lesion.shape import Lesion, surface_points
from lungseg.errors import InputError
from lungseg.imaging.volume import Volume

# Lung masks often leave a solid tumour out, so a lesion need only come this near to one.
_NEAR_LUNG_MM = 5.0
_SAMPLE_POINTS = 20_000


def locate(lesion: Lesion, parts: Volume) -> dict[int, float]:
    """The share of the lesion in each part, the largest first. What the lung mask left out goes to the
    nearest part."""
    points = lesion.voxels_ras[:: -(-len(lesion.voxels_ras) // _SAMPLE_POINTS)]
    labels = parts.at(points)
    if (outside := labels == 0).any():
        index = parts.grid.to_index(points)
        reach = 2 * _NEAR_LUNG_MM / parts.grid.spacing_mm
        low, high = (
            np.maximum(end, 0).astype(int) for end in (index.min(0) - reach, index.max(0) + reach + 2)
        )
        surface, owners = surface_points(parts.crop(tuple(map(slice, low, high))))
        distances_mm, nearest = KDTree(surface).query(points[outside])
        if outside.all() and distances_mm.min() > _NEAR_LUNG_MM:
            raise InputError(
                "The lesion lies outside the lungs; check that it was marked on this CT, and that a point "
                "is in RAS coordinates (for DICOM's LPS, change the sign of the first two)."
            )
        labels[outside] = owners[nearest]
    found, counts = np.unique(labels, return_counts=True)
    return {int(found[n]): float(counts[n] / counts.sum()) for n in np.argsort(-counts, kind="stable")}
