"""Where each segment usually lies within its lobe."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import softmax

from lungseg.bronchi.names.expected import mirror
from lungseg.imaging.anatomy import SEGMENTS
from lungseg.imaging.region import Region

# For each segment, its log odds within the lobe as a plane over `lobe_coordinates`: (lateral,
# anterior, superior, constant). benchmarks/chest_borders.py fits them to the deep real trees.
PLANES = {
    1: (-1.14, 0.2, 1.44, 0.08),
    2: (0.7, -2.21, -0.62, -0.08),
    3: (0.44, 2.01, -0.81, 0.0),
    4: (0.73, -0.71, -0.03, -0.17),
    5: (-0.73, 0.71, 0.03, 0.17),
    6: (-1.09, -1.51, 3.03, -0.97),
    7: (-1.38, 2.02, -0.48, -1.38),
    8: (1.67, 1.45, 0.63, 0.27),
    9: (1.76, 0.01, -1.25, 0.71),
    10: (-0.97, -1.97, -1.93, 1.37),
    11: (-1.09, -1.2, 3.21, 0.88),
    12: (0.2, 0.61, 1.37, 1.8),
    13: (0.55, 0.66, -1.26, -0.51),
    14: (0.34, -0.07, -3.32, -2.17),
    15: (-1.14, -1.24, 3.26, -1.62),
    16: (0.97, 1.78, 0.1, 0.0),
    17: (1.23, 0.38, -1.16, 0.95),
    18: (-1.06, -0.92, -2.2, 0.67),
}


def lobe_extent(inside_ras: np.ndarray) -> np.ndarray:
    """The centre and the standard deviations of points that fill a lobe, shape (2, 3)."""
    return np.array([inside_ras.mean(axis=0), np.maximum(inside_ras.std(axis=0), 1)], float)


def lobe_coordinates(points_ras: np.ndarray, extent: np.ndarray, side: int) -> np.ndarray:
    """Points as (lateral, anterior, superior) standard deviations from the lobe's centre."""
    return (points_ras - extent[0].astype(np.float32)) * (mirror(side) / extent[1]).astype(np.float32)


def place_probabilities(
    points_ras: np.ndarray,
    extent: np.ndarray,
    labels: list[int],
    by_label: Mapping[int, Sequence[float]] = PLANES,
) -> np.ndarray:
    """The probability of each of these segments of one lobe at points (..., 3), shape (segment, ...)."""
    planes = np.array([by_label[label] for label in labels], np.float32)
    log_odds = np.tensordot(
        planes[:, :3], lobe_coordinates(points_ras, extent, SEGMENTS[labels[0]].side), (1, -1)
    )
    return softmax((log_odds.T + planes[:, 3]).T, axis=0)


def usual_places(lobe: Region, labels: list[int]) -> np.ndarray:
    """The same on a lobe's lattice, shape (segment, z, y, x)."""
    return place_probabilities(lobe.points_ras, lobe_extent(lobe.inside_ras), labels)
