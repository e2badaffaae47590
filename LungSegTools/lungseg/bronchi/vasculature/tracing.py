"""From masks of arteries and veins to their centreline trees."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from lungseg.bronchi.vasculature.found import FoundVessels
from lungseg.errors import InputError
from lungseg.imaging import morphology
from lungseg.imaging.anatomy import ARTERY, SEGMENTS, VEIN, VESSEL_KINDS
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume
from lungseg.trees.beads import Beads, beads_of
from lungseg.trees.flow import Flow
from lungseg.trees.forest import forest_of
from lungseg.trees.tree import Tree
from lungseg.trees.vectors import unit

# Within this of a hilum vessels wind about the bronchi, and beyond it they run outwards.
WINDING_MM = 25.0
# A vessel may pass through so many beads of the other kind, as where the two cross, at this cost for each.
MOST_CROSSED, CROSSING_COST = 3, 15.0
# What it costs a piece to have no way to the heart.
LOOSE_COST = 150.0
# Both trees and the left atrium hold up to 0.7 L, and the smallest pair of lungs twice this.
MOST_ML = 1200


def hila_of(airway: Tree, bronchi: np.ndarray) -> np.ndarray:
    """For each lung that has segmental bronchi, the middle of where they begin."""
    sides = np.array([SEGMENTS[label].side if label in SEGMENTS else 0 for label in bronchi.tolist()])
    starts = [[airway.branches[n].points_ras[0] for n in airway.stems(sides == s)] for s in set(sides) - {0}]
    return np.array([np.mean(points, axis=0) for points in starts] or [airway.branches[0].points_ras[-1]])


def walls_between(kinds: np.ndarray) -> np.ndarray:
    """Where an artery touches a vein."""
    return morphology.grown(kinds == ARTERY) & (kinds == VEIN)


def flow_from(beads: Beads, hila_ras: np.ndarray) -> Flow:
    distances, nearest = KDTree(hila_ras).query(beads.points_ras)
    strength = (distances / WINDING_MM - 0.6).clip(0, 1)
    return Flow(beads, unit(beads.points_ras - hila_ras[nearest]) * strength[:, None])


def parents_of(flow: Flow, kinds: np.ndarray, ostia: np.ndarray) -> np.ndarray:
    """The bead of its own kind before each bead, or -1. `ostia` are the beads at which veins leave the atrium."""
    beads, count = flow.beads, len(kinds)
    alike = beads.pairs[kinds[beads.pairs[:, 0]] == kinds[beads.pairs[:, 1]]]
    pieces = connected_components(
        sparse.csr_array((np.ones(len(alike)), tuple(alike.T)), (count, count)), False
    )[1]
    # A piece begins where it is wide and near the heart.
    heart = np.average(beads.points_ras, 0, beads.radii_mm**4)
    fitness = np.log(beads.radii_mm) - np.linalg.norm(beads.points_ras - heart, axis=1) / 50
    if (is_artery := kinds == ARTERY).any():
        trunk = np.flatnonzero(is_artery & (beads.radii_mm >= 0.7 * beads.radii_mm[is_artery].max()))
        fitness[trunk[beads.points_ras[trunk, 1].argmax()]] = np.inf
    order = np.argsort(-fitness, kind="stable")
    firsts = order[np.unique(pieces[order], return_index=True)[1]]
    root_costs = np.full(count, np.inf)
    root_costs[firsts] = LOOSE_COST * (3 / beads.radii_mm[firsts]).clip(0, 1) ** 3
    root_costs[firsts[np.isin(pieces[firsts], pieces[ostia])]] = np.inf
    root_costs[ostia] = 0
    parents = np.full(count, -1)
    for kind in VESSEL_KINDS:
        is_own = kinds == kind
        before = np.append(flow.parents(np.where(is_own, root_costs, np.inf), CROSSING_COST * ~is_own), [-1])
        above, is_end = before[:-1], np.append(is_own, [True])
        for _ in range(MOST_CROSSED):
            above = np.where(is_end[above], above, before[above])
        parents[is_own] = np.where(is_end[above], above, -1)[is_own]
    return parents


def traced(
    mask: Volume, beads: Beads, parents: np.ndarray, kinds: np.ndarray, certainty: np.ndarray
) -> FoundVessels:
    """`mask` is on the case's grid. The arrays have an entry for each bead, and those of kind 0 are left out."""
    tree, branches = forest_of(beads.points_ras, beads.radii_mm, parents, kinds > 0)
    counts = np.bincount(branches, minlength=len(tree.branches)).clip(1)
    kinds, certainty = (np.bincount(branches, values, len(counts)) / counts for values in (kinds, certainty))
    kinds[0] = certainty[0] = 0
    mask = mask.trimmed()
    return FoundVessels(
        mask.like(mask.array.copy()),
        tree,
        np.rint(kinds).astype(int),
        certainty.round(2),
        np.zeros(len(counts), int),
    )


def vessels_in(mask: Volume, hila_ras: np.ndarray) -> FoundVessels:
    """The trees of a mask (1 artery, 2 vein), whose every voxel keeps its kind."""
    if not 0 < (volume_ml := np.count_nonzero(mask.array) * mask.grid.voxel_ml) < MOST_ML:
        raise InputError(
            f"The vessel masks cover {volume_ml:.0f} mL of this scan; give masks of its pulmonary vessels alone."
        )
    low, high = mask.trimmed().grid.bounds_ras()
    margin_mm = 2 + mask.grid.spacing_mm.max()
    even = resample(mask, Grid.upright(low - margin_mm, high + margin_mm, 1.0))
    beads = beads_of(even, walls_between(even.array))
    kinds = np.where(beads.mean(even.array == ARTERY) > 0.5, ARTERY, VEIN)
    parents = parents_of(flow_from(beads, hila_ras), kinds, np.zeros(0, int))
    return traced(mask, beads, parents, kinds, np.ones(len(kinds)))
