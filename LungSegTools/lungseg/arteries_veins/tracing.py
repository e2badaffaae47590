import numpy as np
from scipy.spatial import KDTree

from lungseg.imaging import morphology
from lungseg.imaging.anatomy import ARTERY, BRONCHI, LUNGS, VEIN
from lungseg.trees.beads import Beads
from lungseg.trees.flow import Flow
from lungseg.trees.tree import Tree
from lungseg.trees.vectors import unit


def hila_of(tree: Tree, bronchi: np.ndarray) -> np.ndarray:
    """For each lung that has segmental bronchi, the middle of where they begin."""
    sides = np.array([BRONCHI[label].side if 0 < label < 100 else 0 for label in bronchi.tolist()])
    starts = [[tree.branches[n].points_ras[0] for n in tree.stems(sides == side)] for side in LUNGS]
    return np.array(
        [np.mean(points, axis=0) for points in starts if points] or [tree.branches[0].points_ras[-1]]
    )


def walls_between(kinds: np.ndarray) -> np.ndarray:
    """Where an artery touches a vein."""
    return morphology.grown(kinds == ARTERY) & (kinds == VEIN)


# Within this of a hilum vessels wind about the bronchi, and beyond it they run outwards.
WINDING_MM = 25.0


def flow_from(beads: Beads, hila_ras: np.ndarray) -> Flow:
    distances, nearest = KDTree(hila_ras).query(beads.points_ras)
    strength = (distances / WINDING_MM - 0.6).clip(0, 1)
    return Flow(beads, unit(beads.points_ras - hila_ras[nearest]) * strength[:, None])
