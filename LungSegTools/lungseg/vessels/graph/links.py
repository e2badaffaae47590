"""Branches as a network that can be changed."""

from collections.abc import Callable, Iterable
from itertools import count

import networkx as nx

from lungseg.vessels.graph.branch import Branch


class Links:
    """Each branch is an edge of `network`, under a key that no other has."""

    def __init__(self, branches: Iterable[Branch]) -> None:
        self.network = nx.MultiGraph()
        self.branches: dict[int, Branch] = {}
        self._keys = count()
        for branch in branches:
            self.add(branch)

    def add(self, branch: Branch) -> None:
        self.branches[key := next(self._keys)] = branch
        self.network.add_edge(branch.start, branch.end, key)

    def take(self, key: int) -> Branch:
        branch = self.branches.pop(key)
        self.network.remove_edge(branch.start, branch.end, key)
        return branch

    def keys_at(self, node: int) -> list[int]:
        return [key for keys in self.network[node].values() for key in keys]

    def degree(self, node: int) -> int:
        return self.network.degree[node]

    def remove(self, key: int) -> None:
        """What is left of a fork becomes one branch."""
        branch = self.take(key)
        self.dissolve(branch.start)
        self.dissolve(branch.end)

    def dissolve(self, node: int) -> None:
        """Join the branches at a node that has just two."""
        if self.degree(node) == 2 and len(keys := self.keys_at(node)) == 2:
            first, second = (self.take(key).leaving(node) for key in keys)
            self.add(first.reversed().followed_by(second))

    def merge_forks(self, reach_um: Callable[[Branch], float]) -> None:
        """Make one fork of those that a branch shorter than its reach joins.

        A merged fork spans no more than that reach, or a trunk with many side branches would shrink to a point.
        """
        spans: dict[int, float] = {}
        while True:
            waiting = [key for key, b in self.branches.items() if b.length_um < reach_um(b)]
            before = len(self.branches)
            for key in sorted(waiting, key=lambda key: self.branches[key].length_um):
                branch = self.branches.get(key)
                if (
                    not branch
                    or branch.start == branch.end
                    or min(map(self.degree, (branch.start, branch.end))) < 3
                ):
                    continue
                span = branch.length_um + spans.get(branch.start, 0) + spans.get(branch.end, 0)
                if span < reach_um(branch):
                    spans[branch.start] = span
                    middle = self.take(key).at(branch.length_um / 2)
                    for node in (branch.start, branch.end):
                        for other in self.keys_at(node):
                            self.add(self.take(other).with_node_moved(node, branch.start, middle))
            if len(self.branches) == before:
                return
