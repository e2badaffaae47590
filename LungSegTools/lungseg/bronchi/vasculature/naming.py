"""Names for the vessels: an artery's from the bronchus that it joins, and a vein's from the segments that it drains."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

from lungseg.bronchi.names.overview import Naming
from lungseg.bronchi.names.shape_prior import usual_places
from lungseg.bronchi.vasculature.edits import Edits
from lungseg.bronchi.vasculature.found import FoundVessels
from lungseg.bronchi.vasculature.named import BORDER_VEINS
from lungseg.imaging.anatomy import ARTERY, CENTRAL, LOBAR_OFFSET, LOBES, SEGMENTS, VEIN, segments_of
from lungseg.imaging.region import Region
from lungseg.trees.labelling import best_labels
from lungseg.trees.vectors import unit

COLUMNS = len(SEGMENTS) + 1
LOBE_OF = np.array([0, *(segment.lobe for segment in SEGMENTS.values())])
# A centreline point casts one vote where it runs along a bronchus, and fewer over this distance from it.
BESIDE_MM = 5.0
# Far from any bronchus it casts this much, half for the nearest one and half for the segment that usually lies there.
FAR_VOTE = 0.12
# In votes: what a named subtree costs, and what a change of name within one does.
COSTS = {ARTERY: (1.5, 6.0), VEIN: (12.0, 30.0)}
# Every segment has an artery, so the votes of one that gets less than this count once more, up to so many times.
LEAST_ARTERY_MM, TRIES = 10.0, 4
# The share of its votes that a branch keeps as a common stem.
STEM_SHARE = 0.4
# A stem has a segment's name only if this share of all beyond it has, so that dividing it takes little else.
OWN_SHARE = 0.7
# Nothing wider than this is segmental.
WIDEST_MM = 6.5
# A vein drains the lung this far around it, and parts two segments if the second has this share of that.
AROUND_MM, PARTING_SHARE = 5.0, 0.25
_AROUND = unit(np.array([step for step in np.ndindex(3, 3, 3) if sum(step) % 2 == 0]) - 1.0)


def artery_votes(found: FoundVessels, naming: Naming, regions: Mapping[int, Region]) -> np.ndarray:
    """For each branch as it was found, its votes for each segment if it is an artery."""
    votes = np.zeros((len(found.kinds), COLUMNS))
    for lobe, region in regions.items():
        labels = [label for label in segments_of(lobe) if naming.segments[label].status != "absent"]
        points, branches = naming.tree.samples
        lines = [
            np.concatenate([points[naming.labels[branches] == label], *naming.names.drawn.get(label, [])])
            for label in labels
        ]
        key = region, labels, [line.tobytes() for line in lines]
        if found.memo.get(lobe, [None])[0] != key:
            found.memo[lobe] = key, _votes_in(found, region, labels, lines)
        votes[:, labels] = found.memo[lobe][1]
    return votes


def _votes_in(
    found: FoundVessels, region: Region, labels: list[int], bronchi: list[np.ndarray]
) -> np.ndarray:
    points, branches = found.tree.samples
    inside = region.mask.at(points)
    points, branches = points[inside], branches[inside]
    radii = found.tree.radii_mm[branches]
    usual = np.column_stack([region.lattice.like(p).at(points) for p in usual_places(region, labels)])
    is_seen = np.array([len(line) > 0 for line in bronchi])
    cast = FAR_VOTE / 2 * usual * np.where(is_seen, 1, 4)
    if is_seen.any():
        distances = np.column_stack(
            [KDTree(line).query(points)[0] if len(line) else np.full(len(points), np.inf) for line in bronchi]
        )
        nearest = distances.min(axis=1)
        shares = np.exp((nearest[:, None] - distances) / (1.5 + 0.15 * nearest[:, None]))
        weight = np.exp(-(nearest - radii - 3).clip(0) / BESIDE_MM) + FAR_VOTE / 2
        cast += shares * (weight / shares.sum(axis=1))[:, None]
    votes = np.zeros((len(found.kinds), len(labels)))
    np.add.at(votes, branches, cast * radii.clip(0, 2)[:, None])
    return votes


def vein_votes(
    edits: Edits, regions: Mapping[int, Region], segments: Mapping[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each branch its votes, and how much of each segment lies around it. `segments` fill each region's box."""
    tree = edits.tree
    is_vein = edits.kinds[tree.samples[1]] == VEIN
    points, branches = (values[is_vein] for values in tree.samples)
    votes, around = np.zeros((2, len(edits.kinds), COLUMNS))
    owner = np.minimum.outer(np.arange(COLUMNS), np.arange(COLUMNS))
    for (first, second), (label, _) in BORDER_VEINS.items():
        owner[first, second] = owner[second, first] = label
    for lobe, region in regions.items():
        inside = region.mask.at(points)
        radii = tree.radii_mm[branches[inside]]
        seen = region.mask.like(segments[lobe]).at(
            points[inside, None] + (radii + AROUND_MM)[:, None, None] * _AROUND
        )
        shares = (seen[..., None] == np.arange(COLUMNS)).mean(axis=1)
        shares[:, 0] = 0
        second, first = np.argsort(shares, axis=1, kind="stable")[:, -2:].T
        is_between = shares[np.arange(len(shares)), second] >= PARTING_SHARE * shares.sum(axis=1).clip(1e-6)
        chosen = np.where(is_between, owner[first, second], first)
        np.add.at(votes, (branches[inside], chosen), radii.clip(0, 2.5) ** 2 * (LOBE_OF[chosen] == lobe))
        np.add.at(around, branches[inside], shares)
    return votes, around


def labels_from(
    edits: Edits, kind: int, votes: np.ndarray, present: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """A label for each branch of this kind, and the share of the votes of its subtree that the label has."""
    tree, is_own = edits.tree, edits.kinds == kind
    votes = votes * is_own[:, None]
    gains = np.full(votes.shape, -1e6)
    gains[:, present] = votes[:, present] - 50 * (tree.radii_mm > WIDEST_MM)[:, None]
    is_pinned = is_own & (edits.pinned > 0)
    gains[is_pinned, edits.pinned[is_pinned]] = 1e4
    # A tip is in some segment, unless it is outside the lungs.
    is_tip = np.bincount(tree.parents[edits.is_joined], minlength=len(votes)) == 0
    gains[:, 0] = np.where(is_tip & votes.any(axis=1), -1e3, STEM_SHARE * votes.sum(axis=1))
    if kind == VEIN:
        gains[(tree.parents == 0) & (tree.radii_mm > 4) & ~is_pinned, 1:] -= 50
    for _ in range(TRIES if kind == ARTERY else 1):
        labels = best_labels(tree, gains, edits.is_joined & is_own, *COSTS[kind]) * is_own
        lengths_mm = np.bincount(labels, tree.lengths_mm, COLUMNS)
        if not (lacking := [label for label in present if lengths_mm[label] < LEAST_ARTERY_MM]):
            break
        gains[:, lacking] += votes[:, lacking]
    named_mm = tree.summed((labels[:, None] == np.arange(COLUMNS)) * (tree.lengths_mm * is_own)[:, None])
    is_mixed = (named_mm[np.arange(len(labels)), labels] < OWN_SHARE * named_mm.sum(axis=1)) & ~is_pinned
    for level in tree.levels[1:]:
        labels[level] *= ~(is_mixed[level] & (labels[tree.parents[level]] == 0))
    beyond = tree.summed(votes)
    support = beyond[np.arange(len(labels)), labels] / beyond.sum(axis=1).clip(1e-6)
    for level in tree.levels[1:]:
        follows = level[labels[level] == labels[tree.parents[level]]]
        support[follows] = np.maximum(support[follows], support[tree.parents[follows]])
    by_lobe = tree.summed((LOBE_OF[labels][:, None] == np.array(list(LOBES))) * tree.lengths_mm[:, None])
    is_lobar = by_lobe.max(axis=1) > 0.93 * by_lobe.sum(axis=1) + 1e-3
    # The stem of a lower lobe's vein is one of the four main veins.
    is_lobar &= (tree.parents > 0) & (kind == ARTERY or tree.radii_mm < 5) | (tree.radii_mm < 4)
    stems = np.where(is_lobar, LOBAR_OFFSET + 1 + by_lobe.argmax(axis=1), CENTRAL)
    return np.where(labels, labels, stems) * is_own, np.where(is_pinned | (labels == 0), 1, support)


def parted_by(edits: Edits, labels: np.ndarray, around: np.ndarray) -> np.ndarray:
    """For each vein between its own segment and another, that other one. A branch is judged with its neighbours."""
    tree, rows = edits.tree, np.arange(len(labels))
    is_named = (edits.kinds == VEIN) & (labels < COLUMNS) & (tree.radii_mm >= 1.1)
    own, follows = labels * is_named, np.flatnonzero(is_named & (labels == labels[tree.parents]))
    pooled = 2 * around
    pooled[follows] += around[tree.parents[follows]]
    np.add.at(pooled, tree.parents[follows], around[follows])
    shares = pooled / pooled.sum(axis=1, keepdims=True).clip(1e-6)
    is_at_own = shares[rows, own] >= PARTING_SHARE
    shares[rows, own] = 0
    shares *= LOBE_OF[own][:, None] == LOBE_OF
    return shares.argmax(axis=1) * (is_named & is_at_own & (shares.max(axis=1) >= PARTING_SHARE))
