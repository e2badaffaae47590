"""The likeliest way from a root to each bead: a vessel runs on smoothly, outwards, and grows thinner."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from lungseg.trees.beads import Beads
from lungseg.trees.vectors import unit

# Costs are in units of log odds. A tube bends this far (radians) from bead to bead at no cost, and a thin side
# branch leaves at up to the second angle.
FREE_BEND, FREE_FORK = 0.3, 0.8
BEND_COST, WIDENING_COST, NECK_COST, INWARD_COST, STEP_COST = 12.0, 25.0, 35.0, 3.0, 0.02
# Noise and motion break a thin vessel over up to this length.
LONGEST_GAP_MM, GAP_COST = 7.0, 2.0
# The share of its cost that a step passes on to the next, over so many steps, and what a start at a tip costs.
MEMORY, MEMORY_STEPS, TIP_COST = 0.7, 12, 4.0
# The share of the cost of the best way to a bead that is forgiven to all ways there.
RELIEF = 0.9


@dataclass(frozen=True)
class Links:
    """`ends` (n, 2) are the beads of each link, and `joints` (m, 2) the links through which blood may go on."""

    ends: np.ndarray
    joints: np.ndarray
    joint_costs: np.ndarray
    # For each bead, the link that most likely leads to it; -1 for a bead on its own.
    feeding: np.ndarray


@dataclass(frozen=True, eq=False)
class Flow:
    """Ways are made of steps between beads, so two that cross in one bead each go on in their own direction.

    `outward` is the unit vector away from the root at each bead, or zero where any direction will do.
    """

    beads: Beads
    outward: np.ndarray

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The bead that each step leaves, the bead that it reaches, and its cost."""
        points, radii = self.beads.points_ras, self.beads.radii_mm
        gaps = self._gaps()
        pairs = np.concatenate([self.beads.pairs, gaps])
        narrowing = np.log(radii[self.beads.pairs].min(axis=1) / self.beads.necks_mm)
        own = np.append(NECK_COST * (narrowing - 0.15).clip(0) ** 2, np.full(len(gaps), GAP_COST))
        start, end = np.concatenate([pairs, pairs[:, ::-1]]).T
        inward = -(unit(points[end] - points[start]) * self.outward[start]).sum(axis=1)
        widening = (np.log(radii[end] / radii[start]) - 0.1).clip(0)
        costs = np.tile(own, 2) + WIDENING_COST * widening**2 + INWARD_COST * (inward + 0.1).clip(0) ** 2
        return start, end, costs + STEP_COST

    def _gaps(self) -> np.ndarray:
        """Loose ends, each with the beads that it points at."""
        beads, count = self.beads, len(self.beads.radii_mm)
        ends = np.flatnonzero(np.bincount(beads.pairs.ravel(), minlength=count) == 1)
        distances, near = KDTree(beads.points_ras).query(
            beads.points_ras[ends], k=list(range(2, 8)), distance_upper_bound=LONGEST_GAP_MM
        )
        pairs = np.column_stack([np.repeat(ends, 6), near.ravel()])[np.isfinite(distances).ravel()]
        step = unit(beads.points_ras[pairs[:, 1]] - beads.points_ras[pairs[:, 0]])
        keys = np.sort(pairs[np.abs((step * beads.axes[pairs[:, 0]]).sum(axis=1)) > 0.8], axis=1) @ [count, 1]
        return np.column_stack(np.divmod(np.setdiff1d(keys, beads.pairs @ [count, 1]), count))

    @cached_property
    def _turns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each step, a step that can follow it, and what that one then costs."""
        start, end, costs = self._steps
        points, radii, every = self.beads.points_ras, self.beads.radii_mm, np.arange(len(start))
        arrives, leaves = (
            sparse.csr_matrix((np.ones(len(start)), (every, beads)), (len(start), len(radii)))
            for beads in (end, start)
        )
        first, second = (arrives @ leaves.T).nonzero()
        onward = start[first] != end[second]
        first, second = first[onward], second[onward]
        direction = unit(points[end] - points[start])
        angle = np.arccos((direction[first] * direction[second]).sum(axis=1).clip(-1, 1))
        thinner = np.log(radii[start[second]] / radii[end[second]])
        free = np.interp(thinner, [0, 0.5], [FREE_BEND, FREE_FORK])
        turns = costs[second] + BEND_COST * (angle - free).clip(0) ** 2
        return first, second, turns

    @cached_property
    def links(self) -> Links:
        start, end, costs = self._steps
        first, second, turns = self._turns
        # What led up to a step counts less and less, and every way back from a tip begins badly.
        recent = np.zeros(len(start))
        for _ in range(MEMORY_STEPS):
            offers, recent = turns + MEMORY * recent[first], costs + TIP_COST
            np.minimum.at(recent, second, offers)
        # Every bead has a way to it, so what tells against a way is mostly what it costs more than the best.
        best = np.full(len(self.beads.radii_mm), np.inf)
        np.minimum.at(best, end, recent)
        count = len(start) // 2
        feeding = np.full(len(best), -1)
        is_best = recent == best[end]
        feeding[end[is_best]] = np.flatnonzero(is_best) % count
        return Links(
            np.column_stack([start, end])[:count],
            np.column_stack([first, second]) % count,
            offers - RELIEF * best[end[second]],
            feeding,
        )

    def parents(self, root_costs: np.ndarray, tolls: np.ndarray) -> np.ndarray:
        """The bead before each bead on its best way, or -1.

        A way may begin at any bead, for its entry in `root_costs`, and pays `tolls` at each bead after that.
        """
        (start, end, costs), (first, second, _) = self._steps, self._turns
        count, opening = len(start), np.flatnonzero(np.isfinite(root_costs[start]))
        onward = np.append(second, opening)
        prices = np.append(self.links.joint_costs.clip(0, 60), costs[opening] + root_costs[start[opening]])
        graph = sparse.csr_array(
            (
                prices + tolls[end[onward]] + STEP_COST,
                (np.append(first, np.full(len(opening), count)), onward),
            ),
            (count + 1, count + 1),
        )
        totals = dijkstra(graph, indices=count)
        order = np.argsort(totals[:count], kind="stable")
        beads, places = np.unique(end[order], return_index=True)
        is_better = totals[order[places]] < root_costs[beads]
        parents = np.full(len(root_costs), -1)
        parents[beads[is_better]] = start[order[places][is_better]]
        return parents
