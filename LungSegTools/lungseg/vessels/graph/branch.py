"""A branch: the stretch of a vessel between two forks or free ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike


class Section(IntEnum):
    """The columns of a measured branch's `values`. SURE is 1 where a whole section was seen, and else 0."""

    PERIMETER_RADIUS = 0
    AREA_RADIUS = 1
    INSCRIBED_RADIUS = 2
    FLATTENING = 3
    SURE = 4


@dataclass(frozen=True, eq=False)
class Branch:
    """A polyline from node `start` to node `end`, both included, with a row of `values` for each point.

    `label` is its value in the mask.
    """

    start: int
    end: int
    points_um: np.ndarray
    values: np.ndarray
    label: int = 1

    @cached_property
    def along_um(self) -> np.ndarray:
        return distances_along(self.points_um)

    @cached_property
    def length_um(self) -> float:
        return float(self.along_um[-1])

    @cached_property
    def shares_um(self) -> np.ndarray:
        """The length that each point stands for."""
        return np.diff((self.along_um[1:] + self.along_um[:-1]) / 2, prepend=0, append=self.length_um)

    @cached_property
    def means(self) -> np.ndarray:
        """Of each column of `values`, weighted by length."""
        return self.shares_um @ self.values / self.length_um if self.length_um else self.values.mean(axis=0)

    @property
    def radius_um(self) -> float:
        return float(self.means[Section.PERIMETER_RADIUS])

    def at(self, along_um: ArrayLike) -> np.ndarray:
        return interpolated(self.points_um, self.along_um, along_um)

    def reversed(self) -> "Branch":
        return Branch(self.end, self.start, self.points_um[::-1], self.values[::-1], self.label)

    def leaving(self, node: int) -> "Branch":
        """The branch as it runs from one of its nodes."""
        return self if self.start == node else self.reversed()

    def followed_by(self, other: "Branch") -> "Branch":
        return replace(
            self,
            end=other.end,
            points_um=np.concatenate([self.points_um, other.points_um[1:]]),
            values=np.concatenate([self.values, other.values[1:]]),
        )

    def with_node_moved(self, node: int, new: int, point_um: np.ndarray) -> "Branch":
        ends, points = [self.start, self.end], self.points_um.copy()
        for side in (0, -1):
            if ends[side] == node:
                ends[side], points[side] = new, point_um
        return Branch(ends[0], ends[1], points, self.values, self.label)


def distances_along(points: np.ndarray) -> np.ndarray:
    steps = points[1:] - points[:-1]
    return np.concatenate([[0], np.sqrt((steps * steps).sum(axis=1)).cumsum()])


def interpolated(rows: np.ndarray, places: np.ndarray, wanted: ArrayLike) -> np.ndarray:
    """Between `rows` that lie at rising `places`; beyond them, the first or the last."""
    return np.array([np.interp(np.asarray(wanted), places, column) for column in rows.T]).T


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-12)


def renumbered(branches: Sequence[Branch], first: int = 0) -> list[Branch]:
    """With nodes numbered without gaps, in the order in which they appear."""
    numbers: dict[int, int] = {}

    def number(node: int) -> int:
        return numbers.setdefault(node, first + len(numbers))

    return [replace(branch, start=number(branch.start), end=number(branch.end)) for branch in branches]
