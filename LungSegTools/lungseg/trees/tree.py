"""The centreline tree of an airway or a vessel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

LONGEST_STEM_MM = 25.0


@dataclass(frozen=True, eq=False)
class Branch:
    """The tube between two forks. `points_ras` (n, 3) runs outwards, starting at its parent's last point."""

    id: int
    parent: int
    children: tuple[int, ...]
    points_ras: np.ndarray
    radius_mm: float
    generation: int

    @cached_property
    def length_mm(self) -> float:
        return float(np.linalg.norm(np.diff(self.points_ras, axis=0), axis=1).sum())

    @property
    def middle_ras(self) -> tuple[float, float, float]:
        """A point that is on this branch and no other, for anchoring a correction."""
        last = len(self.points_ras) - 1
        x, y, z = self.points_ras[[last // 2, (last + 1) // 2]].mean(axis=0).tolist()
        return x, y, z


@dataclass(frozen=True, eq=False)
class Tree:
    """Branches in depth-first order from the root, so a branch's id is its index and follows its parent's."""

    branches: tuple[Branch, ...]

    @classmethod
    def from_parents(
        cls, parents: Sequence[int], points_ras: Sequence[np.ndarray], radii_mm: Sequence[float]
    ) -> "Tree":
        """From branches in depth-first order; the root's parent is -1."""
        children: list[list[int]] = [[] for _ in parents]
        generations = [0] * len(parents)
        for number, parent in enumerate(parents):
            if parent >= 0:
                children[parent].append(number)
                generations[number] = generations[parent] + 1
        return cls(
            tuple(
                Branch(n, parents[n], tuple(children[n]), points_ras[n], radii_mm[n], generations[n])
                for n in range(len(parents))
            )
        )

    @property
    def length_mm(self) -> float:
        """The length of all branches but the root, such as the trachea."""
        return sum(branch.length_mm for branch in self.branches[1:])

    @property
    def generations(self) -> int:
        """The deepest generation; the root is 0."""
        return max(branch.generation for branch in self.branches)

    @cached_property
    def _subtree_ends(self) -> list[int]:
        ends = [0] * len(self.branches)
        for branch in reversed(self.branches):
            ends[branch.id] = ends[branch.children[-1]] if branch.children else branch.id + 1
        return ends

    def span(self, branch: int) -> slice:
        """The ids of `branch` and all beyond it, as a slice for arrays with one entry a branch."""
        return slice(branch, self._subtree_ends[branch])

    def subtree(self, branch: int) -> list[int]:
        """`branch` and all beyond it."""
        return list(range(branch, self._subtree_ends[branch]))

    def holds(self, stem: int, branch: int) -> bool:
        """Whether `branch` is `stem` or lies beyond it."""
        return stem <= branch < self._subtree_ends[stem]

    def ancestors(self, branch: int) -> list[int]:
        """From the parent of `branch` back to the root."""
        found = []
        while (branch := self.branches[branch].parent) >= 0:
            found.append(branch)
        return found

    def stems(self, member: np.ndarray) -> list[int]:
        """The member branches whose parent is not a member."""
        is_member = member.astype(bool)
        return np.flatnonzero(is_member & ~(is_member[self.parents] & (self.parents >= 0))).tolist()

    def summed(self, values: np.ndarray) -> np.ndarray:
        """For each branch, the sum of `values` (one row a branch) over its subtree."""
        running = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
        return running[self._subtree_ends] - running[:-1]

    @cached_property
    def lengths_mm(self) -> np.ndarray:
        lines = [branch.points_ras for branch in self.branches]
        counts = np.array([len(line) for line in lines])
        run = np.append([0.0], np.linalg.norm(np.diff(np.concatenate(lines), axis=0), axis=1).cumsum())
        return run[counts.cumsum() - 1] - run[counts.cumsum() - counts]

    @cached_property
    def radii_mm(self) -> np.ndarray:
        return np.array([branch.radius_mm for branch in self.branches])

    @cached_property
    def parents(self) -> np.ndarray:
        return np.array([branch.parent for branch in self.branches])

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """The branches of each generation."""
        generations = np.array([branch.generation for branch in self.branches])
        return [np.flatnonzero(generations == n) for n in range(generations.max() + 1)]

    @cached_property
    def starts_ras(self) -> np.ndarray:
        """Where each branch starts. A long stem has run past forks that are not in the mask, so it starts late."""
        starts = []
        for branch in self.branches:
            near = np.linalg.norm(branch.points_ras - branch.points_ras[-1], axis=1) < LONGEST_STEM_MM
            starts.append(branch.points_ras[near.argmax() if branch.children else 0])
        return np.array(starts)

    @cached_property
    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """Every centreline point once, and the branch that it belongs to."""
        points = [branch.points_ras[1:] for branch in self.branches]
        return np.concatenate(points), np.repeat(np.arange(len(points)), [len(p) for p in points])

    @cached_property
    def _index(self) -> KDTree:
        return KDTree(self.samples[0])

    def nearest(self, point_ras: ArrayLike) -> tuple[int, float]:
        """The branch whose wall is nearest to a point, and the distance from its centreline."""
        points = np.asarray(point_ras, float)[None]
        branch = int(self.owners(points)[0])
        return branch, float(np.linalg.norm(self.branches[branch].points_ras - points, axis=1).min())

    def owners(self, points_ras: np.ndarray) -> np.ndarray:
        """The branch of each point (n, 3). A wide branch keeps its wall where a small one leaves it."""
        distances, nearest = self._index.query(points_ras, k=[1], workers=-1)
        owner = self.samples[1][nearest[:, 0]]
        radii = self.radii_mm
        for number in np.flatnonzero(
            np.bincount(owner[distances[:, 0] > radii[owner]], minlength=len(radii))
        ):
            branch = self.branches[number]
            if branch.parent < 0 or radii[branch.parent] < 1.3 * branch.radius_mm:
                continue
            outside = np.flatnonzero((owner == number) & (distances[:, 0] > branch.radius_mm))
            from_fork = np.linalg.norm(points_ras[outside] - branch.points_ras[0], axis=1)
            owner[outside[from_fork - radii[branch.parent] < distances[outside, 0] - branch.radius_mm]] = (
                branch.parent
            )
        return owner
