"""Moving the naming costs towards trees whose names a person has reviewed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from lungseg.bronchi.names.branch_labels import Names
from lungseg.bronchi.names.expected import Name, mirror
from lungseg.bronchi.names.matching import aligned
from lungseg.bronchi.names.priors import LobePrior, Priors
from lungseg.bronchi.names.segmental import name_segmental_bronchi
from lungseg.bronchi.names.shape_prior import lobe_coordinates
from lungseg.imaging.anatomy import LOBES, segments_of
from lungseg.trees.supply import Supply, supply_of
from lungseg.trees.tree import Tree
from lungseg.trees.vectors import unit

# As how many reviewed patients the built-in costs may count. The most that explains the reviews is taken.
PRIOR_WEIGHTS = (10.0, 3.0, 1.0, 0.3)
# A weaker prior must name this much more of a lobe's centreline rightly.
WORTHWHILE_SHARE = 0.01
# How far the log odds of a segment's place may stray from the built-in ones that count as one patient.
PLANE_SPREAD = 3.0


@dataclass(frozen=True)
class ReviewedTree:
    tree: Tree
    names: Names

    def misnamed_mm(self, lobe: int, priors: Priors) -> tuple[float, float]:
        """The length of a lobe's segmental bronchi that `priors` name otherwise, and their whole length."""
        names, lengths_mm = self.names, self.tree.lengths_mm
        if not (counted := np.isin(names.labels, segments_of(lobe))).any():
            return 0.0, 0.0
        found = name_segmental_bronchi(
            self.tree,
            lobe,
            names.in_lobe(lobe),
            names.rotation,
            names.extents.get(lobe),
            None,
            names.resected,
            priors,
        )
        return float(lengths_mm[counted & (found.labels != names.labels)].sum()), float(
            lengths_mm[counted].sum()
        )

    def error(self, priors: Priors) -> float:
        """The share of all segmental centreline that `priors` misname, given each branch's lobe."""
        wrong_mm, whole_mm = np.sum([self.misnamed_mm(lobe, priors) for lobe in LOBES], axis=0)
        return float(wrong_mm / max(whole_mm, 1e-9))


@dataclass(frozen=True)
class _Seen:
    """One lobe of one patient. `frame` takes (lateral, anterior, superior) to RAS."""

    supply: Supply
    labels: np.ndarray
    frame: np.ndarray
    extent: np.ndarray | None


def learn_priors(trees: Sequence[ReviewedTree]) -> Priors:
    """A lobe keeps its built-in costs unless other ones name these trees better."""
    taught = {}
    for lobe in LOBES:
        # After an operation the bronchi have moved, and say nothing about the usual ones.
        whole = [reviewed for reviewed in trees if not reviewed.names.resected]
        seen = [found for reviewed in whole if (found := _seen(reviewed, lobe))]
        if not seen or (least := _error(whole, lobe, Priors())) < WORTHWHILE_SHARE:
            continue
        for weight in PRIOR_WEIGHTS:
            prior = _fitted(lobe, seen, weight)
            if (error := _error(whole, lobe, Priors({lobe: prior}))) < least - WORTHWHILE_SHARE:
                least, taught[lobe] = error, prior
    return Priors(taught)


def _error(trees: Sequence[ReviewedTree], lobe: int, priors: Priors) -> float:
    """Each patient counts the same, however deep their tree."""
    lengths_mm = [reviewed.misnamed_mm(lobe, priors) for reviewed in trees]
    return float(np.mean([wrong / whole for wrong, whole in lengths_mm if whole]))


def _seen(reviewed: ReviewedTree, lobe: int) -> _Seen | None:
    tree, names = reviewed.tree, reviewed.names
    if len(set(segments_of(lobe)) & set(names.labels.tolist())) < 2:
        return None
    member = names.in_lobe(lobe)
    supply = supply_of(tree, tree.stems(member), member)
    frame = aligned(supply, LobePrior.built_in(lobe).pattern, names.rotation * mirror(LOBES[lobe].side))
    return _Seen(supply, names.labels * member, frame, names.extents.get(lobe))


def _fitted(lobe: int, seen: Sequence[_Seen], weight: float) -> LobePrior:
    usual = LobePrior.built_in(lobe)
    pattern, whole = usual.pattern, sum(name.share for name in usual.pattern.names)
    names = tuple(_fitted_name(name, whole, seen, weight) for name in pattern.names)
    counts = Counter(stem for one in seen for stem in _common_stems(one, segments_of(lobe)))
    stems = {}
    for stem in dict.fromkeys([*pattern.common_stems, *counts]):
        odds = np.exp(-pattern.common_stems.get(stem, pattern.other_stem_cost))
        # The commonest stems cost nothing, and are found in about every other patient.
        odds = (weight * odds + 2 * counts[stem]) / (weight + len(seen))
        stems[stem] = round(float(np.clip(-np.log(odds), 0, pattern.other_stem_cost + 1)), 2) + 0.0
    return LobePrior(replace(pattern, names=names, common_stems=stems), _fitted_planes(lobe, seen, weight))


def _fitted_name(name: Name, whole_share: float, seen: Sequence[_Seen], weight: float) -> Name:
    headings, shares = [weight * unit(np.array(name.heading))], [weight * np.log(name.share)]
    for one in seen:
        supply, tree = one.supply, one.supply.tree
        if stems := [stem for stem in tree.stems(one.labels == name.label) if supply.share[stem]]:
            main = max(stems, key=supply.share.__getitem__)
            headings.append(unit(supply.centre_ras[main] - tree.starts_ras[main]) @ one.frame)
            shares.append(np.log(whole_share * supply.share[stems].sum()))
    x, y, z = unit(np.sum(headings, axis=0)).round(3).tolist()
    share = float(np.exp(sum(shares) / (weight + len(shares) - 1)))
    return replace(name, heading=(x, y, z), share=round(share, 2))


def _common_stems(one: _Seen, labels: Sequence[int]) -> set[tuple[int, ...]]:
    """The groups of names whose main bronchi leave from a stem of their own."""
    tree, share = one.supply.tree, one.supply.share
    mains = {
        label: max(stems, key=share.__getitem__)
        for label in labels
        if (stems := tree.stems(one.labels == label))
    }
    groups = {
        tuple(label for label, main in mains.items() if tree.holds(branch, main))
        for main in mains.values()
        for branch in tree.ancestors(main)
    }
    return {group for group in groups if 1 < len(group) < len(mains)}


def _fitted_planes(lobe: int, seen: Sequence[_Seen], weight: float) -> dict[int, tuple[float, ...]]:
    """A logistic regression of each tip's name on its place, drawn towards the built-in planes."""
    labels = segments_of(lobe)
    usual = np.array([LobePrior.built_in(lobe).planes[label] for label in labels])
    places, truths = [np.zeros((0, 4))], [np.zeros((0, len(labels)))]
    for one in seen:
        if one.extent is not None:
            tips = np.flatnonzero(one.supply.tip_share * np.isin(one.labels, labels))
            place = lobe_coordinates(one.supply.target_ras[tips], one.extent, LOBES[lobe].side)
            places.append(np.c_[place, np.ones(len(tips))])
            truths.append(len(labels) * one.supply.tip_share[tips, None] * (one.labels[tips, None] == labels))
    place, truth = np.vstack(places), np.vstack(truths)

    def cost_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        moved = values.reshape(usual.shape)
        logs = special.log_softmax(place @ (usual + moved).T, axis=1)
        error, pull = np.exp(logs) * truth.sum(axis=1, keepdims=True) - truth, weight / PLANE_SPREAD**2
        return pull * values @ values / 2 - (truth * logs).sum(), (error.T @ place + pull * moved).ravel()

    moved = optimize.minimize(cost_and_gradient, np.zeros(usual.size), jac=True, method="L-BFGS-B").x
    return dict(zip(labels, map(tuple, (usual + moved.reshape(usual.shape)).round(2).tolist()), strict=True))
