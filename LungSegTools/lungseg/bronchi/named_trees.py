"""The bronchi, arteries and veins of a case in one form, for what treats all three alike."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lungseg.imaging import anatomy
from lungseg.trees.lines import evenly_along
from lungseg.trees.tree import Tree

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

BRONCHUS, ARTERY, VEIN = "bronchus", "artery", "vein"
_NAMING_SHARE = 0.25
MASK_KINDS = {BRONCHUS: "bronchi", ARTERY: "arteries", VEIN: "veins"}


@dataclass(frozen=True, eq=False)
class NamedTree:
    """Arrays have an entry for each branch of `tree`. A branch of another kind, or a removed one, has label 0."""

    kind: str
    tree: Tree
    labels: np.ndarray
    parted: np.ndarray
    confidence: np.ndarray
    key: Callable[[int], str]  # a branch's short name

    @property
    def table(self) -> dict[int, anatomy.Structure]:
        return anatomy.TABLES[MASK_KINDS[self.kind]]

    @cached_property
    def lengths_mm(self) -> np.ndarray:
        return self.tree.lengths_mm * (self.labels > 0)

    @cached_property
    def subtree_mm(self) -> np.ndarray:
        return self.tree.summed(self.lengths_mm)

    @cached_property
    def roots(self) -> list[int]:
        return self.tree.stems(self.labels > 0)

    @cached_property
    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """A point for each millimetre of the branches of this kind, in order, and the branch of each."""
        own = np.flatnonzero(self.labels)
        if not own.size:
            return np.zeros((0, 3)), own
        points, numbers = evenly_along([self.tree.branches[n].points_ras for n in own], 1.0)
        return points, own[numbers]

    def children(self, branch: int) -> list[int]:
        return [child for child in self.tree.branches[branch].children if self.labels[child]]

    def served_mm(self, branch: int) -> np.ndarray:
        """For each label, its length in the subtree."""
        span = self.tree.span(branch)
        return np.bincount(self.labels[span], self.lengths_mm[span], minlength=256)

    def segments_beyond(self, branch: int, least_mm: float) -> list[int]:
        """The segments that have at least this much of the subtree."""
        lengths_mm = self.served_mm(branch)
        return [label for label in anatomy.SEGMENTS if lengths_mm[label] >= max(least_mm, 1e-6)]

    def chiefly_served(self, branch: int, among: Collection[int]) -> list[int]:
        """The segments that a stem is named after: those that it largely serves, or else the one it serves most."""
        own_mm, whole_mm = self.served_mm(branch), self.served_mm(0)
        served = [label for label in sorted(among) if own_mm[label]]
        largely = [label for label in served if own_mm[label] >= _NAMING_SHARE * whole_mm[label]]
        return largely or sorted(served, key=own_mm.__getitem__)[-1:]

    def joint_name(self, segments: list[int]) -> str:
        """Such as RB9+10."""
        first, *rest = (self.table[label].key for label in segments)
        return "+".join([first, *(key[2:] if key[0] == first[0] else key for key in rest)])


def midline_mm(case: "Case") -> float:
    """The R coordinate of the carina."""
    points, owners = case.tree.samples
    trachea = points[case.naming.labels[owners] == anatomy.TRACHEA]
    return float(trachea[trachea[:, 2].argmin(), 0] if len(trachea) else points[0, 0])


def named_trees(case: "Case") -> list[NamedTree]:
    """The bronchi, and the arteries and veins if the case has them."""
    labels, trust = case.naming.labels, np.ones(256)
    for label, bronchus in case.naming.segments.items():
        trust[label] = 1.0 if anatomy.SEGMENTS[label].lobe in case.reviewed else bronchus.confidence
    found = [
        NamedTree(
            BRONCHUS, case.tree, labels, 0 * labels, trust[labels], lambda n: anatomy.BRONCHI[labels[n]].key
        )
    ]
    if (vessels := case.vessels) is not None:
        for kind, number in ((ARTERY, anatomy.ARTERY), (VEIN, anatomy.VEIN)):
            own = vessels.labels * (vessels.kinds == number)
            found.append(NamedTree(kind, vessels.tree, own, vessels.parted, vessels.confidence, vessels.name))
    return found
