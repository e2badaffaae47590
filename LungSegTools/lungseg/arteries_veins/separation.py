"""Artery or vein, decided for whole subtrees: what is seen at each place is pooled along the vessels."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from lungseg.trees.beads import Beads
from lungseg.trees.flow import Flow

# Against one unit of evidence: how firmly a smooth joint in a vessel of 1 mm radius holds its two sides together,
# and the doubt that every link adds.
FIRMNESS, DOUBT = 12.0, 0.002
# Among so many beads of these radii around any place, about half are artery.
NEIGHBOURS, SMALL_MM = 120, (0.9, 3.0)


def pooled(flow: Flow, evidence: np.ndarray) -> np.ndarray:
    """For each bead, from 1 (artery) to -1 (vein): the balance of the `evidence` that a walk from it meets first.

    The walk keeps to smooth joints, so it goes straight on where two vessels cross or touch.
    """
    links = flow.links
    count, is_linked = len(links.ends), links.feeding >= 0
    if not count:
        return np.tanh(evidence)
    radii_mm = flow.beads.radii_mm[links.ends].min(axis=1)[links.joints].min(axis=1)
    ties = sparse.csr_array(
        (FIRMNESS * radii_mm * np.exp(-links.joint_costs), tuple(links.joints.T)), (count, count)
    )
    balance, weight = (
        np.bincount(links.feeding[is_linked], values[is_linked], count)
        for values in (evidence, np.abs(evidence))
    )
    found = spsolve((laplacian(ties + ties.T) + sparse.diags_array(weight + DOUBT)).tocsc(), balance)
    return np.where(is_linked, found[links.feeding], np.tanh(evidence))


def balanced(beads: Beads, values: np.ndarray) -> np.ndarray:
    """`values` less their mean nearby. Small arteries and veins alternate, so no region is all of one kind."""
    small = np.flatnonzero((beads.radii_mm > SMALL_MM[0]) & (beads.radii_mm < SMALL_MM[1]))
    if len(small) < 4 * NEIGHBOURS:
        return values
    some = small[::8]
    means = values[
        small[KDTree(beads.points_ras[small]).query(beads.points_ras[some], k=NEIGHBOURS)[1]]
    ].mean(axis=1)
    nearby = means[KDTree(beads.points_ras[some]).query(beads.points_ras)[1]]
    return values - nearby * (SMALL_MM[1] + 0.5 - beads.radii_mm).clip(0, 0.9)
