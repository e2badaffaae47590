"""Each bronchus has one artery beside it, and the other wide vessels around it are mostly veins."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lungseg.imaging.anatomy import TRACHEA
from lungseg.trees.beads import Beads
from lungseg.trees.tree import Tree
from lungseg.trees.vectors import unit

# A bronchus is cut across this often, and the vessels within this distance in each cut are compared.
CUT_MM, REACH_MM = 3.0, 20.0
# The wall of the bronchus lies between its lumen and its artery.
WALL_MM = 1.5
LEAST_FIT = 0.3


def pairing(beads: Beads, airway: Tree, bronchi: np.ndarray) -> np.ndarray:
    """For each bead, from 1 (artery) to -1 (vein), and 0 on average. `bronchi` are the labels of the airway."""
    count = len(beads.radii_mm)
    branches = [b for b in airway.branches if 0 < bronchi[b.id] < TRACHEA and len(b.points_ras) > 3]
    if not branches:
        return np.zeros(count)
    points = np.concatenate([b.points_ras for b in branches])
    axes = np.concatenate(
        [ndimage.gaussian_filter1d(np.gradient(b.points_ras, axis=0), 2, 0) for b in branches]
    )
    lumens = np.concatenate([np.full(len(b.points_ras), b.radius_mm) for b in branches])
    pairs = KDTree(points).sparse_distance_matrix(KDTree(beads.points_ras), REACH_MM, output_type="ndarray")
    cut, bead = pairs["i"], pairs["j"]
    along = ((beads.points_ras[bead] - points[cut]) * unit(axes)[cut]).sum(axis=1)
    is_across = np.abs(along) < np.maximum(beads.radii_mm[bead], 2.5)
    cut, bead, aside = (
        cut[is_across],
        bead[is_across],
        np.sqrt((pairs["v"] ** 2 - along**2).clip(0))[is_across],
    )
    radii = beads.radii_mm[bead]
    gap = (aside - radii - lumens[cut] - WALL_MM).clip(0)
    parallel = (beads.axes[bead] * unit(axes)[cut]).sum(axis=1)
    fit = np.exp(-(gap**2) / 8) * parallel**4 * (radii / (lumens[cut] + 0.2)).clip(0, 1) ** 3
    best_fit, best_radius = np.full((2, len(points)), 1e-9)
    np.maximum.at(best_fit, cut, fit)
    np.maximum.at(best_radius, cut, radii * (fit == best_fit[cut]))
    rivalry = (1 - fit / best_fit[cut]) * (radii / best_radius[cut]).clip(0, 1.1) ** 6
    weight = (np.linalg.norm(axes, axis=1) / CUT_MM * (best_fit > LEAST_FIT))[cut]
    beside = np.bincount(bead, weight * fit**3 / np.bincount(cut, fit**2).clip(1e-9)[cut], count)
    rival = np.bincount(bead, weight * rivalry / np.bincount(cut, rivalry).clip(0.5)[cut], count)
    # A trace of evidence would still decide a side branch that has no other.
    beside, rival = (beside - 0.05).clip(0, 1), (rival * (1 - 4 * beside) - 0.1).clip(0, 1)
    return beside - rival * min(beside.sum() / max(rival.sum(), 1e-9), 2)
