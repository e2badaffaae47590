"""What each correction does to the vessels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lungseg.bronchi.corrections import (
    Correction,
    Point,
    RemoveVessel,
    RenameVessel,
    SetVesselKind,
    SplitVessel,
    VesselCorrection,
)
from lungseg.bronchi.vasculature.found import FoundVessels
from lungseg.errors import InputError
from lungseg.imaging.anatomy import ARTERY, SEGMENTS, VEIN, VESSEL_KINDS
from lungseg.imaging.volume import Volume
from lungseg.trees.forest import regrafted
from lungseg.trees.tree import Tree

# A click lands on a vessel's wall, and another vessel is seldom farther off than this.
MAX_MISS_MM = 3.0
# A subtree that is cut off joins a vessel whose wall is this near to its start.
JOINING_MM = 6.0
# No single click changes more than this share of all vessels: a whole lung's arteries are a quarter.
LARGEST_SHARE = 0.17
# From this chance on, a vessel counts as surely of its kind.
SURE = 0.7
NO_VESSELS = "This case has no vessels to correct; segment its CT, or give masks of the arteries and veins."


@dataclass(frozen=True, eq=False)
class Edits:
    """The vessels after `corrections`. `origins` has the id that each branch of `tree` had when it was found."""

    tree: Tree
    origins: np.ndarray
    kinds: np.ndarray
    certainty: np.ndarray
    # The label that a person gave, or 0.
    pinned: np.ndarray
    corrections: tuple[Correction, ...] = ()
    skipped: tuple[str, ...] = ()

    @cached_property
    def present_ids(self) -> np.ndarray:
        """For each branch as it was found, its id in `tree`."""
        return np.argsort(self.origins)

    @property
    def is_sure(self) -> np.ndarray:
        """Whether each branch is surely of its kind."""
        return (self.certainty >= SURE) | (self.pinned > 0)

    @property
    def is_joined(self) -> np.ndarray:
        """Whether each branch has a parent of its own kind."""
        return (self.kinds == self.kinds[self.tree.parents]) & (self.kinds > 0)


def edited(found: FoundVessels, corrections: tuple[Correction, ...], lobes: Volume | None) -> Edits:
    """Each vessel correction in turn. One that does not fit is kept, and gets a sentence."""
    edits = found.memo.get(Edits)
    if edits is None or corrections[: len(edits.corrections)] != edits.corrections:
        edits = Edits(found.tree, np.arange(len(found.kinds)), found.kinds, found.certainty, found.painted)
    skipped = list(edits.skipped)
    for number in range(len(edits.corrections), len(corrections)):
        if isinstance(correction := corrections[number], VesselCorrection):
            try:
                edits = applied(edits, correction, lobes)
            except InputError as error:
                skipped.append(f"Correction {number + 1} is kept but does not fit these vessels. {error}")
    found.memo[Edits] = replace(edits, corrections=corrections, skipped=tuple(skipped))
    return found.memo[Edits]


def applied(edits: Edits, correction: VesselCorrection, lobes: Volume | None) -> Edits:
    """Raises `InputError` if the correction does not fit."""
    tree, branch = edits.tree, _branch_at(edits, correction.point_ras, isinstance(correction, SetVesselKind))
    kind = int(edits.kinds[branch])
    if tree.lengths_mm[tree.span(branch)].sum() > LARGEST_SHARE * tree.lengths_mm.sum() > 200:
        raise InputError("That is one of the main vessels; choose a point on the branch that is wrong.")
    beyond = np.zeros(len(edits.kinds), bool)
    beyond[tree.span(branch)] = edits.kinds[tree.span(branch)] == kind
    match correction:
        case RemoveVessel():
            return replace(edits, kinds=edits.kinds * ~beyond)
        case RenameVessel(label):
            _check_name(label, tree.samples[0][beyond[tree.samples[1]]], lobes)
            return replace(edits, pinned=np.where(beyond, label, edits.pinned))
        case SetVesselKind(new_kind) if new_kind not in VESSEL_KINDS:
            raise InputError("A vessel is an artery or a vein; choose one of the two.")
        case SetVesselKind(new_kind):
            parent = _neighbour(edits, branch, edits.kinds == new_kind) if new_kind != kind else None
        case SplitVessel():
            others = edits.kinds > 0
            others[tree.span(max(tree.parents[branch], 1) if tree.parents[branch] else branch)] = False
            others[tree.ancestors(branch)] = False
            parent = _neighbour(edits, branch, others)
            new_kind = int(edits.kinds[parent]) or ARTERY + VEIN - kind
    edits = replace(
        edits,
        kinds=np.where(beyond, new_kind, edits.kinds),
        certainty=np.where(beyond, 1.0, edits.certainty),
        pinned=edits.pinned * ~(beyond & (new_kind != kind)),
    )
    if parent is None:
        return edits
    tree, order = regrafted(tree, branch, parent)
    return Edits(
        tree, *(values[order] for values in (edits.origins, edits.kinds, edits.certainty, edits.pinned))
    )


def _branch_at(edits: Edits, point_ras: Point, even_removed: bool) -> int:
    points, branches = edits.tree.samples
    gaps = np.linalg.norm(points - point_ras, axis=1) - edits.tree.radii_mm[branches]
    gaps[(branches == 0) | (edits.kinds[branches] == 0) & (not even_removed)] = np.inf
    # Centreline points are a bead apart, so a click on the wall can be half of that farther from both.
    branch = int(branches[gaps.argmin()])
    if not gaps.min() <= MAX_MISS_MM + 0.3 * edits.tree.radii_mm[branch]:
        raise InputError("There is no vessel at that point; choose a point on one.")
    return branch


def _neighbour(edits: Edits, branch: int, allowed: np.ndarray) -> int:
    """The allowed branch that the start of `branch` touches and that is wide enough to feed it, or else the root."""
    tree = edits.tree
    allowed = allowed & (tree.radii_mm > 0.7 * tree.radii_mm[branch])
    allowed[tree.span(branch)] = False
    points, branches = tree.samples
    gaps = np.linalg.norm(points - tree.branches[branch].points_ras[1], axis=1) - tree.radii_mm[branches]
    gaps[~allowed[branches]] = np.inf
    return int(branches[gaps.argmin()]) if gaps.min() < JOINING_MM else 0


def _check_name(label: int, points_ras: np.ndarray, lobes: Volume | None) -> None:
    if label not in SEGMENTS:
        raise InputError("A vessel is named after a segment; choose one of the 18.")
    if lobes is not None and (inside := lobes.at(points_ras)).any():
        lobe = int(np.bincount(inside[inside > 0]).argmax())
        if not any(s.lobe == lobe and s.side == SEGMENTS[label].side for s in SEGMENTS.values()):
            raise InputError("That vessel is in the other lung; choose a name of its own side.")
