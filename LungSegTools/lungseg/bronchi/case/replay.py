"""What each correction does to the names of a tree."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from lungseg.bronchi.case.border_moves import BorderMove, check_lung, lobe_changes
from lungseg.bronchi.case.scan import Scan
from lungseg.bronchi.corrections import (
    Correction,
    Draw,
    MoveFissure,
    Point,
    Remove,
    Rename,
    RenameSubsegment,
    Represent,
    Swap,
    VesselCorrection,
    names_for,
)
from lungseg.bronchi.names import Names
from lungseg.bronchi.names.lobar import lobes_of_branches, with_central_names
from lungseg.bronchi.names.paper_rule import dividing_stem
from lungseg.bronchi.names.segmental import Doubt, name_segmental_bronchi, representative
from lungseg.errors import InputError
from lungseg.imaging.anatomy import BRONCHI, LOBAR_OFFSET, SEGMENTS, TRACHEA, segments_of
from lungseg.trees.supply import supply_of
from lungseg.trees.tree import Tree

# A click lands on a bronchus's wall, and a re-run moves a centreline by a voxel or two.
MAX_MISS_MM = 6.0
# An anchor for removal that misses by more may mean that the false branch is gone, and hit a true one.
MAX_REMOVAL_MISS_MM = 3.0
MAX_LINE_MM = 600.0


@dataclass(frozen=True)
class Replay:
    """What `corrections` make of the `automatic` names, and a sentence for each one that did not fit."""

    automatic: Names
    corrections: tuple[Correction, ...]
    names: Names
    skipped: tuple[str, ...]
    moves: tuple[BorderMove, ...] = ()


def replayed(scan: Scan, start: Replay, corrections: tuple[Correction, ...]) -> Replay:
    """Go on from `start` through the rest of `corrections`."""
    names, skipped = deepcopy(start.names), list(start.skipped)
    moves = list(start.moves)
    for number in range(len(start.corrections), len(corrections)):
        try:
            if isinstance(correction := corrections[number], MoveFissure):
                check_lung(correction, scan.lobes)
            moves += apply_correction(scan.tree, names, correction)
        except InputError as error:
            skipped.append(f"Correction {number + 1} is kept but does not fit this tree. {error}")
    return Replay(start.automatic, corrections, names, tuple(skipped), tuple(moves))


def branch_at(tree: Tree, point_ras: Point, max_miss_mm: float = MAX_MISS_MM) -> int:
    """The branch that a point is on or beside."""
    branch, distance_mm = tree.nearest(point_ras)
    if not distance_mm <= tree.branches[branch].radius_mm + max_miss_mm:
        raise InputError(
            f"That point is {distance_mm:.0f} mm from the nearest bronchus; choose a point on a branch."
        )
    return branch


def apply_correction(tree: Tree, names: Names, correction: Correction) -> list[BorderMove]:
    """Change `names` in place, and say how the lobes must follow.

    A correction that does not fit raises `InputError` and changes nothing.
    """
    if isinstance(correction, MoveFissure):
        return [correction]
    if isinstance(correction, VesselCorrection):
        return []
    allowed = names_for(type(correction))
    if any(vars(correction).get(key, next(iter(allowed))) not in allowed for key in ("label", "other")):
        raise InputError("That name cannot be given by this kind of correction; choose a segment.")
    before = names.labels.copy()
    match correction:
        case Represent(label, point):
            _represent(tree, names, label, _within_lung(tree, names, point, label))
        case Rename(label, point) if label in SEGMENTS:
            _rename(tree, names, label, _within_lung(tree, names, point, label))
        case Rename(label, point):
            _move_to_lobe(tree, names, label - LOBAR_OFFSET, _within_lung(tree, names, point, label))
        case RenameSubsegment(label, point):
            branch = _within_lung(tree, names, point, label // 10)
            if names.labels[branch] != label // 10:
                _rename(tree, names, label // 10, branch)
            names.subsegments.update(dict.fromkeys(tree.subtree(branch), label))
        case Swap(label, other, point):
            if point is None or names.labels[branch_at(tree, point)] != other:
                _swap(names, label, other)
        case Remove(point):
            branch = branch_at(tree, point, MAX_REMOVAL_MISS_MM)
            if branch == 0 or tree.lengths_mm[tree.span(branch)].sum() > 0.6 * tree.lengths_mm.sum():
                raise InputError(
                    "That would remove most of the tree; choose a point on the false branch itself."
                )
            names.labels[tree.span(branch)] = 0
        case Draw(label, points):
            line = np.array(points, float).reshape(-1, 3)
            if not 1 <= np.linalg.norm(np.diff(line, axis=0), axis=1).sum() <= MAX_LINE_MM:
                raise InputError(
                    f"A drawn bronchus must be 1 to {MAX_LINE_MM:.0f} mm long; place two or more points along it."
                )
            names.drawn.setdefault(label, []).append(line)
    _settle(tree, names, before)
    return [*lobe_changes(lobes_of_branches(before), lobes_of_branches(names.labels))]


def _within_lung(tree: Tree, names: Names, point_ras: Point, label: int) -> int:
    branch = branch_at(tree, point_ras)
    present = next(int(names.labels[n]) for n in [branch, *tree.ancestors(branch)] if names.labels[n])
    if present == TRACHEA and tree.lengths_mm[tree.span(branch)].sum() > 0.5 * tree.lengths_mm.sum():
        raise InputError("That point is on the trachea; choose a point on the bronchus that is to be named.")
    if BRONCHI[present].side not in (0, BRONCHI[label].side):
        raise InputError(
            f"That branch is in the other lung, so it cannot be {BRONCHI[label].key}; choose a name of its own side."
        )
    return branch


def _give(tree: Tree, names: Names, label: int, stem: int) -> np.ndarray:
    """Label a subtree, and bring it back if it was removed. Returns the branches that were labelled."""
    given = np.zeros(len(names.labels), bool)
    given[tree.span(stem)] = names.labels[tree.span(stem)] > 0 if names.labels[stem] else True
    given[[n for n in tree.ancestors(stem) if not names.labels[n]]] = True
    names.labels[given] = label
    return given


def _rename(tree: Tree, names: Names, label: int, branch: int) -> None:
    names.pinned.update(np.flatnonzero(_give(tree, names, label, branch)).tolist())
    names.corrected.add(label)


def _represent(tree: Tree, names: Names, label: int, branch: int) -> None:
    def crosses(other: int) -> bool:
        return tree.holds(branch, other) or tree.holds(other, branch)

    lobe, old_lobe = SEGMENTS[label].lobe, BRONCHI[int(names.labels[branch]) or TRACHEA].lobe
    names.representatives = {k: v for k, v in names.representatives.items() if k != label and not crosses(v)}
    if old_lobe != lobe:
        stem = dividing_stem(
            tree,
            names.in_lobe(old_lobe) if old_lobe else np.zeros(len(names.labels), bool),
            branch,
            list(names.representatives.values()),
        )
        _give(tree, names, LOBAR_OFFSET + lobe, stem)
    # The whole bronchus that was clicked may change its name, whatever it was told before.
    clicked_label = names.labels[branch]
    names.pinned -= {n for n in names.pinned if crosses(n) or names.labels[n] == label}
    names.representatives[label] = branch
    names.corrected.add(label)
    for touched in {lobe, old_lobe} - {0}:
        _name_again(tree, names, touched, keep=touched == lobe and clicked_label == label)


def _move_to_lobe(tree: Tree, names: Names, lobe: int, branch: int) -> None:
    old_lobes = {BRONCHI[label].lobe for label in names.labels[tree.span(branch)].tolist() if label}
    _give(tree, names, LOBAR_OFFSET + lobe, branch)
    names.pinned -= set(tree.subtree(branch))
    names.representatives = {k: v for k, v in names.representatives.items() if not tree.holds(branch, v)}
    names.labels = with_central_names(tree, names.labels)
    for touched in {lobe, *old_lobes} - {0}:
        _name_again(tree, names, touched, keep=False)


def _name_again(tree: Tree, names: Names, lobe: int, *, keep: bool) -> None:
    """The best names for a lobe that honour what a person has said; with `keep`, all its representatives."""
    member = names.in_lobe(lobe)
    if not member.any():
        return
    labels = segments_of(lobe)
    required = {
        k: v
        for k, v in names.representatives.items()
        if k in labels and member[v] and (keep or k in names.corrected)
    }
    named = name_segmental_bronchi(
        tree, lobe, member, names.rotation, names.extents.get(lobe), required, names.resected, names.priors
    )
    member[list(names.pinned)] = False
    names.labels[member] = named.labels[member]
    for label in labels:
        names.representatives.pop(label, None)
        names.doubts.pop(label, None)
    names.representatives.update(named.representatives | required)
    names.doubts.update(named.doubts)


def _swap(names: Names, label: int, other: int) -> None:
    if SEGMENTS[label].side != SEGMENTS[other].side:
        raise InputError("Those segments are in different lungs; choose two of the same side.")
    exchange = {label: other, other: label}
    names.pinned.update(np.flatnonzero(np.isin(names.labels, list(exchange))).tolist())
    names.labels = np.array([exchange.get(n, n) for n in names.labels.tolist()])
    names.representatives = {exchange.get(k, k): v for k, v in names.representatives.items()}
    names.drawn = {exchange.get(k, k): v for k, v in names.drawn.items()}
    names.corrected.update(exchange)


def _settle(tree: Tree, names: Names, before: np.ndarray) -> None:
    """Restore what must always hold: a stem is named after what it supplies, and holds its representative."""
    labels = names.labels
    for branch in reversed(tree.branches):
        beyond = {int(labels[child]) for child in branch.children} - {0}
        if labels[branch.id] in SEGMENTS and beyond and labels[branch.id] not in beyond and len(beyond) > 1:
            labels[branch.id] = LOBAR_OFFSET + SEGMENTS[int(labels[branch.id])].lobe
        elif (
            len(beyond) == 1
            and beyond <= set(SEGMENTS)
            and len(branch.children) > 1
            and BRONCHI[int(labels[branch.id]) or TRACHEA].lobe
            and labels[list(branch.children)].all()
        ):
            labels[branch.id] = beyond.pop()
    names.labels = labels = with_central_names(tree, labels)
    changed = labels != before
    names.subsegments = {n: label for n, label in names.subsegments.items() if labels[n] == label // 10}
    for label in SEGMENTS:
        member = labels == label
        if not member.any():
            names.representatives.pop(label, None)
        elif label not in names.representatives or not member[names.representatives[label]]:
            supply = supply_of(tree, tree.stems(member), member)
            names.representatives[label] = representative(
                supply, max(supply.roots, key=lambda n: supply.share[n])
            )
    # An alternative that would undo a person's choice is no longer on offer.
    for label, doubt in list(names.doubts.items()):
        offered = before.copy()
        for stem, name in doubt.renamings:
            offered[tree.span(stem)] = np.where(before[tree.span(stem)], name, 0)
        asked = np.isin(offered, list(SEGMENTS)) & (offered != before)
        # Its renamings come one at a time, so it stays on offer while each change is one that it asks for.
        is_followed = (
            changed[asked].any() and (labels == offered)[changed & np.isin(labels, list(SEGMENTS))].all()
        )
        if is_followed and (labels == offered)[asked].all():
            # The other reading has been chosen, which answers the question for every name that it concerns.
            names.corrected |= {label, *(name for _, name in doubt.renamings)} & set(labels.tolist())
            names.doubts[label] = Doubt(doubt.confidence)
        elif not is_followed and any(
            changed[tree.span(stem)].any() and names.pinned & set(tree.subtree(stem))
            for stem, _ in doubt.renamings
        ):
            names.doubts[label] = Doubt(doubt.confidence)
