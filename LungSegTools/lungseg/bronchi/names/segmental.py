"""Names for the segmental bronchi of a lobe: the best assignment for the lobe as a whole."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from lungseg.bronchi.names.expected import mirror
from lungseg.bronchi.names.matching import aligned, angles, costs_of
from lungseg.bronchi.names.priors import Priors
from lungseg.bronchi.names.shape_prior import place_probabilities
from lungseg.imaging.anatomy import LOBAR_OFFSET, LOBES, lobes_of, segments_of
from lungseg.trees.assignment import Costs, Stem, best_assignment
from lungseg.trees.supply import Supply, supply_of
from lungseg.trees.tree import Tree

# The costs count overlapping evidence more than once, so their differences are scaled down to odds.
TEMPERATURE = 1.5
# Only a person makes a name certain.
MAX_CONFIDENCE = 0.99
MOVED_SHARE = 0.2
# In a lobe with less centreline than this for each segment, a missing bronchus is less of a surprise.
WELL_TRACED_MM = 50.0
# Position in the lobe overlaps with bearing as evidence, and never counts more than this probability does.
PLACE_WEIGHT, PLACE_FLOOR = 0.6, 0.02


@dataclass(frozen=True)
class Doubt:
    """How sure a name is, and the next best reading as (branch, label) renamings in order."""

    confidence: float
    runner_up: int | None = None
    renamings: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class LobeNames:
    """Labels for the branches of one lobe (0 elsewhere), and each named segment's representative and doubt."""

    labels: np.ndarray
    representatives: dict[int, int]
    doubts: dict[int, Doubt]


def name_segmental_bronchi(
    tree: Tree,
    lobe: int,
    member: np.ndarray,
    rotation: np.ndarray,
    extent: np.ndarray | None = None,
    required: Mapping[int, int] | None = None,
    resected: Collection[int] = (),
    priors: Priors = Priors(),
) -> LobeNames:
    """Name the `member` branches of `lobe`.

    With the lobe's `extent`, position in the lobe counts too. Each label in `required` must hold the
    branch given for it. No branch gets the name of a `resected` segment.
    """
    prior = priors.of(lobe)
    pattern = prior.pattern.without(set(resected) - set(required or ()))
    names = [name.label for name in pattern.names]
    if not names:
        return LobeNames(np.where(member, LOBAR_OFFSET + lobe, 0), {}, {})
    has_moved = any(set(segments_of(other)) <= set(resected) for other in lobes_of(LOBES[lobe].side))
    traced = float(np.clip(tree.lengths_mm[member].sum() / (WELL_TRACED_MM * len(names)), 0.55, 1))
    pattern = replace(
        pattern, names=tuple(replace(name, missing_cost=traced * name.missing_cost) for name in pattern.names)
    )
    supply = supply_of(tree, tree.stems(member), member)
    out_of_place = (
        0.0
        if extent is None
        else -np.log(place_probabilities(supply.target_ras, extent, names, prior.planes).T + PLACE_FLOOR)
    )
    frame = aligned(supply, pattern, rotation * mirror(LOBES[lobe].side), has_moved=has_moved)
    costs = costs_of(supply, pattern, frame, tip_costs=PLACE_WEIGHT * out_of_place)
    for label, branch in (required or {}).items():
        _require(tree, costs, names.index(label), branch)

    def labelled(stems: list[Stem]) -> np.ndarray:
        labels = np.where(member, LOBAR_OFFSET + lobe, 0)
        present = {name for stem in stems if stem.is_main for name in stem.names}
        for stem in stems:
            name = stem.names[0]
            if not stem.is_main and name not in present and present:
                name = min(present, key=lambda n: costs.accessory[stem.branch, n])
            if len(stem.names) == 1:
                labels[tree.span(stem.branch)] = names[name]
        return labels * member

    cost, stems = best_assignment(tree, costs)
    labels = labelled(stems)
    representatives, doubts = {}, {}
    for stem in stems:
        if stem.is_main and len(stem.names) == 1:
            label = names[stem.names[0]]
            representatives[label] = representative(supply, stem.branch)
            readings = (
                best_assignment(tree, _without(costs, stem.names[0], banned))
                for banned in _rival_bans(tree, stem.branch, representatives[label])
            )
            rivals = [
                _doubt(supply, labels, label, other - cost, labelled(found)) for other, found in readings
            ]
            doubts[label] = min(rivals, key=lambda doubt: doubt.confidence)
    return LobeNames(labels, representatives, doubts)


def representative(supply: Supply, stem: int) -> int:
    """The tip that runs most nearly down the middle of what `stem` supplies."""
    tree = supply.tree
    tips = [n for n in tree.subtree(stem) if supply.tip_share[n]]
    start = tree.branches[stem].points_ras[0]
    off_axis = angles(supply.target_ras[tips] - start, supply.centre_ras[[stem]] - start)[:, 0]
    return tips[int((off_axis - 0.1 * np.log(supply.tip_share[tips])).argmin())]


def _require(tree: Tree, costs: Costs, name: int, branch: int) -> None:
    line = [branch, *tree.ancestors(branch)]
    allowed = costs.main[line, 1 << name]
    costs.main[:, np.arange(costs.main.shape[1]) >> name & 1 == 1] = np.inf
    costs.main[line] = costs.accessory[line] = np.inf
    costs.main[line, 1 << name] = allowed
    costs.common[line[1:]] = np.minimum(costs.common[line[1:]], 10)
    costs.common[branch] = np.inf


def _rival_bans(tree: Tree, stem: int, tip: int) -> list[list[int]]:
    """Two ways to force another reading: the name leaves its representative, or covers much more or less."""
    lengths = tree.summed(tree.lengths_mm)
    related = np.array([*tree.ancestors(stem), *tree.subtree(stem)])
    return [
        [tip, *tree.ancestors(tip)],
        related[np.abs(np.log(lengths[related] / lengths[stem])) < 0.25].tolist(),
    ]


def _without(costs: Costs, name: int, branches: list[int]) -> Costs:
    """The same costs, but none of `branches` may be a stem of `name`."""
    main, accessory = costs.main.copy(), costs.accessory.copy()
    main[np.ix_(branches, np.arange(main.shape[1]) >> name & 1 == 1)] = np.inf
    accessory[branches, name] = np.inf
    return replace(costs, main=main, accessory=accessory)


def _doubt(supply: Supply, labels: np.ndarray, label: int, margin: float, other: np.ndarray) -> Doubt:
    """What another reading, `margin` worse, says against `label`; nothing unless it moves much of the segment."""
    tree = supply.tree
    rivals = np.where(labels == label, other, labels)
    changed = (labels != other) & ((labels == label) | (other == label)) & (rivals < LOBAR_OFFSET)
    if (
        not np.isfinite(margin)
        or supply.tip_share[changed].sum() < MOVED_SHARE * supply.tip_share[labels == label].sum()
    ):
        return Doubt(MAX_CONFIDENCE)
    confidence = min(round(float(1 / (1 + np.exp(-margin / TEMPERATURE))), 3), MAX_CONFIDENCE)
    runner_up = int(np.bincount(rivals[changed], supply.tip_share[changed]).argmax())
    renamings = [
        (stem, int(name))
        for name in np.unique(other[(other > 0) & (other < LOBAR_OFFSET)])
        for stem in tree.stems(other == name)
        if (labels[tree.span(stem)] != other[tree.span(stem)]).any()
    ]
    return Doubt(confidence, runner_up, tuple(renamings))
