"""Artery or vein, decided for whole subtrees: what is seen at each place is pooled along the vessels."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, laplacian, maximum_flow
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree
from scipy.special import expit

from lungseg.trees.beads import Beads
from lungseg.trees.flow import Flow

# Against one unit of evidence: how firmly a smooth joint in a vessel of 1 mm radius holds its two sides together,
# and the doubt that every link adds.
FIRMNESS, DOUBT = 12.0, 0.002
# Among so many beads of these radii around any place, about half are artery.
NEIGHBOURS, SMALL_MM = 120, (0.9, 3.0)
# The evidence in one unit of the network's log odds, for a vessel of 1 mm radius, in a bronchus beside a vessel,
# and in the pooled evidence when the kinds are decided.
NETWORK, PAIRING, POOLED = 0.5, 2.0, 0.5
# Under these log odds the network only leans, and the way from the hilum says more.
LEANING = 1.2
# The log odds of being right that the pooled evidence gives, and each unit of the network's own.
WITNESSES = 2.0, 0.8
# The cut is found in whole numbers.
_STEPS = 100


def separated(flow: Flow, odds: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each bead 1 (artery) or -1 (vein), and the chance of that, from the network's `odds` and `other` evidence."""
    beads = flow.beads
    seen = _balanced(beads, odds)
    evidence = NETWORK * seen**3 / (seen**2 + LEANING**2) * beads.radii_mm**2 + other
    leanings = _balanced(beads, pooled(flow, evidence))
    signs = np.where(_is_artery(flow, evidence + POOLED * leanings * beads.radii_mm), 1, -1)
    return signs, expit(signs * (WITNESSES[0] * leanings + WITNESSES[1] * seen))


def pooled(flow: Flow, evidence: np.ndarray) -> np.ndarray:
    """For each bead, from 1 (artery) to -1 (vein): the balance of the `evidence` that a walk from it meets first.

    The walk keeps to smooth joints, so it goes straight on where two vessels cross or touch.
    """
    feeding, ties = flow.links.feeding, _ties(flow)
    if not ties.nnz:
        return np.tanh(evidence)
    weights = sparse.diags_array(_by_link(flow, np.abs(evidence)) + DOUBT)
    found = spsolve((laplacian(ties) + weights).tocsc(), _by_link(flow, evidence))
    return np.where(feeding >= 0, found[feeding], np.tanh(evidence))


def _is_artery(flow: Flow, evidence: np.ndarray) -> np.ndarray:
    """For each bead. The cheapest cut puts each change of kind at a poor joint, and never in the run of a vessel."""
    feeding, ties, own = flow.links.feeding, _ties(flow), _by_link(flow, evidence)
    if not (count := len(own)):
        return evidence > 0
    ends = sparse.csr_array(np.array([own, -own]).clip(0))
    graph = sparse.block_array(
        [
            [ties, None, ends[[1]].T],
            [ends[[0]], sparse.csr_array((1, 1)), None],
            [None, None, sparse.csr_array((1, 1))],
        ]
    )
    graph = (_STEPS * graph).tocsr().astype(np.int32)
    left = graph - maximum_flow(graph, count, count + 1).flow
    side = np.zeros(count + 2, bool)
    side[breadth_first_order(left > 0, count, return_predecessors=False)] = True
    return np.where(feeding >= 0, side[feeding], evidence > 0)


def _ties(flow: Flow) -> sparse.csr_array:
    """How firmly each two links hold together."""
    links = flow.links
    radii_mm = flow.beads.radii_mm[links.ends].min(axis=1)[links.joints].min(axis=1)
    firmness = FIRMNESS * radii_mm * np.exp(-links.joint_costs)
    ties = sparse.csr_array((firmness, tuple(links.joints.T)), (len(links.ends),) * 2)
    return ties + ties.T


def _by_link(flow: Flow, values: np.ndarray) -> np.ndarray:
    return np.bincount(flow.links.feeding + 1, values, len(flow.links.ends) + 1)[1:]


def _balanced(beads: Beads, values: np.ndarray) -> np.ndarray:
    """`values` less their mean nearby. Small arteries and veins alternate, so no region is all of one kind."""
    small = np.flatnonzero((beads.radii_mm > SMALL_MM[0]) & (beads.radii_mm < SMALL_MM[1]))
    if len(small) < 4 * NEIGHBOURS:
        return values
    some = beads.points_ras[small[::8]]
    means = values[small[KDTree(beads.points_ras[small]).query(some, k=NEIGHBOURS)[1]]].mean(axis=1)
    nearby = means[KDTree(some).query(beads.points_ras)[1]]
    return values - nearby * (SMALL_MM[1] + 0.5 - beads.radii_mm).clip(0, 0.9)
