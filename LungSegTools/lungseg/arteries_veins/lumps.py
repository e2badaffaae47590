"""Nodules, scars and collapsed lung, which look like vessel from near by but fill more room than a vessel does."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lungseg.imaging.volume import Volume
from lungseg.trees.beads import Beads

CUBE_MM = 11.0
# By the distance from the hilum in millimetres, the most of a cube of that size that vessels fill.
FULLEST = (42, 60, 90), (1.01, 0.5, 0.33)


def is_lump(beads: Beads, mask: Volume, lung: np.ndarray, hila_ras: np.ndarray) -> np.ndarray:
    """For each bead of `mask`. Only the `lung` has lumps."""
    side = round(CUBE_MM / mask.grid.spacing_mm[0])
    filled = beads.mean(ndimage.uniform_filter((mask.array & lung) * np.uint8(255), side)) / 255
    fullness = filled / np.interp(KDTree(hila_ras).query(beads.points_ras)[0], *FULLEST)
    is_core = fullness > 1
    touches = np.zeros(len(filled), bool)
    touches[beads.pairs[is_core[beads.pairs].any(axis=1)]] = True
    return is_core | touches & (fullness > 0.6)
