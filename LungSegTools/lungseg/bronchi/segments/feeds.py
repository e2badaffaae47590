"""The bronchi that feed each part of a lobe or segment, in the form that dividing it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lungseg.trees.supply import course, supply_of
from lungseg.trees.tree import Tree
from lungseg.trees.vectors import unit

STUB_MM = 15


@dataclass(frozen=True)
class Feed:
    """The centreline `points_ras` of one territory, starting from the dividing node `origin_ras`.

    `tips_ras` (n, 3) are its ends, `courses` their directions, and `tip_shares` sum to 1.
    """

    label: int
    points_ras: np.ndarray
    origin_ras: np.ndarray
    tips_ras: np.ndarray
    courses: np.ndarray
    tip_shares: np.ndarray
    # Whether it is only drawn or estimated lines, with no branch of the tree.
    is_line: bool

    @property
    def principal_direction(self) -> np.ndarray:
        """The normalised sum of the vectors from the dividing node to the centreline, as published."""
        return unit((self.points_ras - self.origin_ras).sum(axis=0))


@dataclass(frozen=True)
class Guides:
    """Centreline points within a lobe: of each segment's arteries, and of the veins that borders may lie on."""

    arteries_ras: Mapping[int, np.ndarray]
    veins_ras: np.ndarray


def feed_of(label: int, tree: Tree, member: np.ndarray, lines: Sequence[np.ndarray] = ()) -> Feed:
    """The feed made of the `member` branches and any drawn `lines`; there must be at least one of either."""
    points, tips, courses, shares = [], [], [], []
    origin = lines[0][0] if lines else np.zeros(3)
    if member.any():
        supply = supply_of(tree, tree.stems(member), member)
        origin = tree.branches[max(supply.roots, key=lambda n: supply.share[n])].points_ras[0]
        points.append(tree.samples[0][member[tree.samples[1]]])
        for tip in np.flatnonzero(supply.tip_share):
            tips.append(tree.branches[tip].points_ras[-1])
            courses.append(course(tree, int(tip)))
            shares.append(supply.tip_share[tip])
    for line in lines:
        dense = np.concatenate([np.linspace(a, b, int(np.linalg.norm(b - a)) + 2) for a, b in pairwise(line)])
        points.append(dense)
        # A line has no side branches, so it counts as a stub near its start as well as a tip at its end.
        for end in (min(STUB_MM, len(dense) - 1), len(dense) - 1):
            tips.append(dense[end])
            courses.append(unit(dense[min(end + STUB_MM, len(dense) - 1)] - dense[max(end - STUB_MM, 0)]))
            shares.append(0.3)
    return Feed(
        label,
        np.concatenate(points),
        origin,
        np.array(tips),
        np.array(courses),
        np.array(shares) / sum(shares),
        not member.any(),
    )
