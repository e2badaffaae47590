"""The names of a tree's branches as they stand, and how they are first given."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from lungseg.bronchi.names.lobar import lobes_of_branches, name_lobar_bronchi
from lungseg.bronchi.names.paper_rule import follow_representatives, paper_representatives
from lungseg.bronchi.names.priors import Priors
from lungseg.bronchi.names.segmental import Doubt, LobeNames, name_segmental_bronchi
from lungseg.bronchi.names.shape_prior import lobe_extent
from lungseg.imaging.anatomy import LOBES, SEGMENTS, segments_of
from lungseg.imaging.resample import upright
from lungseg.imaging.volume import Volume
from lungseg.trees.tree import Tree

EXTENT_MM = 4.0


@dataclass
class Names:
    """What corrections act on. `labels` has one bronchus label a branch, or 0 for a removed one."""

    labels: np.ndarray
    rotation: np.ndarray
    representatives: dict[int, int] = field(default_factory=dict)
    doubts: dict[int, Doubt] = field(default_factory=dict)
    # The centre and spread of each lobe, where lobes are known.
    extents: dict[int, np.ndarray] = field(default_factory=dict)
    # The segments that an operation took out.
    resected: frozenset[int] = frozenset()
    # Set by corrections: the segments that a person has named, the branches whose label must
    # stay, drawn bronchi by segment, and subsegment labels by branch.
    corrected: set[int] = field(default_factory=set)
    pinned: set[int] = field(default_factory=set)
    drawn: dict[int, list[np.ndarray]] = field(default_factory=dict)
    subsegments: dict[int, int] = field(default_factory=dict)
    # The costs by which the names were given, and by which a correction names the rest again.
    priors: Priors = field(default_factory=Priors)

    def in_lobe(self, lobe: int) -> np.ndarray:
        """Which branches belong to `lobe`."""
        return lobes_of_branches(self.labels) == lobe

    def changed_lobes(self, other: "Names") -> set[int]:
        """The lobes in which a name or a drawn bronchus differs."""
        differs = self.labels != other.labels
        differs[[n for n, _ in self.subsegments.items() ^ other.subsegments.items()]] = True
        changed = {
            *lobes_of_branches(self.labels[differs]).tolist(),
            *lobes_of_branches(other.labels[differs]).tolist(),
        }
        for label in self.drawn.keys() | other.drawn.keys():
            if [line.tolist() for line in self.drawn.get(label, [])] != [
                line.tolist() for line in other.drawn.get(label, [])
            ]:
                changed.add(SEGMENTS[label].lobe)
        return changed - {0}


def whole_lobes(segments: Collection[int]) -> set[int]:
    """The lobes of which every segment is among these."""
    return {lobe for lobe in LOBES if set(segments_of(lobe)) <= set(segments)}


def name_tree(
    tree: Tree,
    lobes: Volume | None = None,
    *,
    method: str = "global",
    resected: Collection[int] = (),
    priors: Priors | None = None,
) -> Names:
    """Name every branch, by the best assignment for each lobe ("global") or the published rule ("paper").

    Without `priors`, those in use on this computer count.
    """
    priors = priors or Priors.in_use()
    lobar = name_lobar_bronchi(tree, lobes, whole_lobes(resected))
    names = Names(lobar.labels.copy(), lobar.rotation, resected=frozenset(resected), priors=priors)
    coarse = None if lobes is None else upright(lobes, EXTENT_MM)
    for lobe in LOBES:
        if coarse is not None and (inside := np.argwhere(coarse.array == lobe)).size:
            names.extents[lobe] = lobe_extent(coarse.grid.to_ras(inside))
        member = names.in_lobe(lobe)
        if member.any():
            named = name_segmental_bronchi(
                tree, lobe, member, lobar.rotation, names.extents.get(lobe), None, resected, priors
            )
            if method == "paper" and not set(resected) & set(segments_of(lobe)):
                named = _by_paper_rule(tree, lobe, member, named)
            names.labels[member] = named.labels[member]
            names.representatives.update(named.representatives)
            names.doubts.update(named.doubts)
    return names


def _by_paper_rule(tree: Tree, lobe: int, member: np.ndarray, best: LobeNames) -> LobeNames:
    """The rule gives no confidence of its own, so each name is judged against the best assignment."""
    representatives = paper_representatives(tree, lobe, member)
    labels = follow_representatives(tree, lobe, member, representatives)
    renamings = tuple(
        (stem, label) for label in best.representatives for stem in tree.stems(best.labels == label)
    )
    doubts = {}
    for label in representatives:
        either, both = (labels == label) | (best.labels == label), (labels == label) & (best.labels == label)
        agreement = tree.lengths_mm[both].sum() / tree.lengths_mm[either].sum()
        rivals = np.where(labels == label, best.labels, labels)[either & ~both]
        rivals = rivals[np.isin(rivals, list(SEGMENTS))]
        confidence = round(float(agreement * best.doubts.get(label, Doubt(0.5)).confidence), 3)
        doubts[label] = (
            Doubt(confidence, int(np.bincount(rivals).argmax()), renamings)
            if rivals.size
            else Doubt(confidence)
        )
    return LobeNames(labels, representatives, doubts)
