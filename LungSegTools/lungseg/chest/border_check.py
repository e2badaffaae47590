"""How well the borders of any lobe mask lie on the fissures that the CT shows."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lungseg.bronchi.case.doubts import FissureEvidence
from lungseg.imaging import morphology
from lungseg.imaging.anatomy import lobes_of
from lungseg.imaging.fissure_borders import borders_in
from lungseg.imaging.fissure_table import FISSURES
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

# A fissure is found where the network gives it this probability within a voxel or two.
FOUND, SURE = 0.2, 0.5
# A fissure this far from every border is not one of them, and one this near the pleura may be its rim.
STRAY_MM, PLEURA_MM = 8.0, 4.0
# The network draws a fissure about this thick.
THICKNESS_MM = 3.0
_EVERY_OTHER = np.s_[::2, ::2, ::2]


def seen_fissures(probability: Volume) -> Volume:
    """A coarse mask of where a border would lie on a fissure."""
    return probability.like(ndimage.maximum_filter(probability.array, 3) > FOUND).crop(_EVERY_OTHER)


def fissure_evidence(lobes: Volume, probability: Volume) -> dict[int, FissureEvidence]:
    """For each fissure whose lobes are there."""
    seen = seen_fissures(probability)
    grid, sure = seen.grid, probability.array[_EVERY_OTHER] > SURE
    labels = resample(lobes, grid).array
    borders = borders_in(labels)
    stray_mm2 = dict.fromkeys(borders, 0.0)
    for side in {FISSURES[label].side for label in borders}:
        own = {
            label: np.argwhere(border) for label, border in borders.items() if FISSURES[label].side == side
        }
        deep = morphology.depth_mm(np.isin(labels, lobes_of(side)), grid.spacing_mm) > PLEURA_MM
        distances, nearest = KDTree(grid.to_ras(np.concatenate([*own.values()]))).query(
            grid.to_ras(np.argwhere(sure & deep))
        )
        beside = np.repeat([*own], [len(points) for points in own.values()])[nearest[distances > STRAY_MM]]
        stray_mm2 |= {
            label: np.count_nonzero(beside == label) * 1000 * grid.voxel_ml / THICKNESS_MM for label in own
        }
    return {
        label: FissureEvidence(round(float(seen.array[border].mean()), 2), float(round(stray_mm2[label])))
        for label, border in borders.items()
    }
