"""The graph as trees: which way each branch runs, its generation and Strahler order, and the angles at forks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np

from lungseg.vessels.graph.branch import Branch, renumbered, unit
from lungseg.vessels.graph.links import Links

# A branch's direction at a fork is taken over so many of its radii.
_DIRECTION_RADII = 6


@dataclass(frozen=True, eq=False)
class Graph:
    """Branches run away from their roots, parents first. Points are (x, y, z), and nodes are numbered from 0.

    The arrays have an entry for each branch. A root's `parent` is -1. The narrowest branch of each loop is left out
    of the trees, and has a `strahler` order of 0.
    """

    branches: list[Branch]
    tree: np.ndarray
    parent: np.ndarray
    generation: np.ndarray
    strahler: np.ndarray

    @classmethod
    def of(cls, branches: Sequence[Branch], roots: Sequence[int] = ()) -> "Graph":
        """Each tree starts at the last of the `roots` that it holds, or else at its widest free end."""
        links = Links(branches)
        widest_first = sorted(links.branches, key=lambda key: -links.branches[key].radius_um)
        joined, in_tree = nx.utils.UnionFind(), set()
        for key in widest_first:
            if joined[start := links.branches[key].start] != joined[end := links.branches[key].end]:
                joined.union(start, end)
                in_tree.add(key)
        nodes = [
            node for key in widest_first for node in (links.branches[key].start, links.branches[key].end)
        ]
        tips = sorted(
            (node for node in nodes if links.degree(node) == 1), key=lambda node: -_width_at(links, node)
        )
        starts: dict[int, int] = {}
        for node in [*reversed(roots), *tips, *nodes]:
            starts.setdefault(joined[node], node)
        ordered: list[Branch] = []
        rows, taken = [], set()
        for tree, piece in enumerate(dict.fromkeys(joined[node] for node in nodes)):
            waiting = [(starts[piece], -1, 0)]
            for node, parent, generation in waiting:
                keys = [key for key in links.keys_at(node) if key not in taken]
                taken.update(keys)
                # Where only a loop leaves it, a branch goes on in the same generation.
                generation += parent >= 0 and len(in_tree.intersection(keys)) > 1
                for key in sorted(keys, key=lambda key: -links.branches[key].radius_um):
                    ordered.append(links.branches[key].leaving(node))
                    rows.append((tree, parent, generation, key in in_tree))
                    if key in in_tree:
                        waiting.append((ordered[-1].end, len(ordered) - 1, generation))
        trees, parents, generations, kept = np.array(rows, int).reshape(-1, 4).T
        return cls(renumbered(ordered), trees, parents, generations, _strahler(parents, kept))

    @cached_property
    def nodes_um(self) -> np.ndarray:
        points = np.zeros((len(self.degrees), 3))
        points[self.ends] = np.array([branch.points_um[[0, -1]] for branch in self.branches]).reshape(
            -1, 2, 3
        )
        return points

    @cached_property
    def ends(self) -> np.ndarray:
        return np.array([(branch.start, branch.end) for branch in self.branches], int).reshape(-1, 2)

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.bincount(self.ends.ravel())

    @cached_property
    def children(self) -> list[list[int]]:
        """Of each branch, within its tree, the widest first."""
        found: list[list[int]] = [[] for _ in self.branches]
        for child in np.flatnonzero((self.parent >= 0) & (self.strahler > 0)).tolist():
            found[self.parent[child]].append(child)
        return found

    @cached_property
    def directions(self) -> np.ndarray:
        """Which way each branch runs at its start and at its end, as (branch, 2, 3)."""
        found = np.zeros((len(self.branches), 2, 3))
        for own, branch in zip(found, self.branches, strict=True):
            span = _DIRECTION_RADII * branch.radius_um
            own[:] = np.diff(branch.at((0, span, branch.length_um - span, branch.length_um)), axis=0)[::2]
        return unit(found)

    @cached_property
    def angles_deg(self) -> np.ndarray:
        """How far each branch turns from the direction of its parent; NaN for a root."""
        return np.where(
            self.parent >= 0, angle_deg(self.directions[self.parent, 1], self.directions[:, 0]), np.nan
        )


def angle_deg(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos((first * second).sum(axis=-1).clip(-1, 1)))


def _width_at(links: Links, tip: int) -> float:
    """The branch's radius, and to choose between the two ends of one branch, a little of that at the tip."""
    branch = links.branches[links.keys_at(tip)[0]].leaving(tip)
    return branch.radius_um + 0.01 * branch.values[0, 0]


def _strahler(parents: np.ndarray, in_tree: np.ndarray) -> np.ndarray:
    orders, highest, sharing = ([0] * (len(parents) + 1) for _ in range(3))
    for branch in np.flatnonzero(in_tree)[::-1].tolist():
        orders[branch] = order = max(highest[branch] + (sharing[branch] > 1), 1)
        if order > highest[parent := parents[branch]]:
            highest[parent], sharing[parent] = order, 0
        sharing[parent] += order == highest[parent]
    return np.array(orders[:-1], int)
