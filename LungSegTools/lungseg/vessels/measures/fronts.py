"""A wave that runs through the mask from one end. Each connected piece of its front is a point of a centreline.

A front spans the whole section, whether that is round, flat, hollow or holed, so all of these give one line.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from lungseg.vessels.measures.cells import Cells, adjacency, distinct_pairs


@dataclass(frozen=True, eq=False)
class Fronts:
    """`spreads_um` is the root mean square distance from the centre. `cells` names one cell of each front.

    `pairs` (2, pair) are fronts that follow each other.
    """

    centres_um: np.ndarray
    spreads_um: np.ndarray
    voxels: np.ndarray
    cells: np.ndarray
    pairs: np.ndarray


class Wave:
    """`pieces` numbers the connected piece of each cell."""

    def __init__(self, cells: Cells, step_um: float) -> None:
        self._cells, self._step_um = cells, step_um
        first, second = cells.pairs
        lengths = np.sqrt(sum((axis[first] - axis[second]) ** 2 for axis in cells.centres_um.T))
        self._lengths = sparse.csr_array((lengths, (first, second)), (len(cells.keys),) * 2)
        self.pieces = connected_components(self._lengths, directed=False)[1]

    def from_cells(self, seeds: np.ndarray) -> Fronts:
        """The fronts at every step from the `seeds`, of which each piece has one."""
        cells = self._cells
        low, high = self._steps_within(seeds)
        spans = high - low + 1
        # A cell appears once for each step at which the front passes through it.
        offsets = (np.cumsum(spans) - spans - low).astype(np.int32)
        cell = np.repeat(np.arange(len(spans), dtype=np.int32), spans)
        pairs = cells.pairs
        links: list[np.ndarray] = []
        step, last = np.maximum(*low[pairs]), np.minimum(*high[pairs])
        while not links or len(step):
            links.append(offsets[pairs] + step)
            more = step < last
            pairs, step, last = pairs[:, more], step[more] + 1, last[more]
        count, front = connected_components(
            adjacency(np.concatenate(links, axis=1), len(cell)), directed=False
        )
        weights = (cells.voxels / spans)[cell]
        voxels = np.bincount(front, weights)
        centres = np.column_stack([np.bincount(front, weights * axis[cell]) for axis in cells.centres_um.T])
        centres /= voxels[:, None]
        squares = sum(
            (axis[cell] - own[front]) ** 2 for axis, own in zip(cells.centres_um.T, centres.T, strict=True)
        )
        members = np.empty(count, int)
        members[front] = cell
        goes_on = np.flatnonzero(cell[1:] == cell[:-1])
        following = distinct_pairs(np.array([front[goes_on], front[goes_on + 1]]), count)
        return Fronts(
            centres, np.sqrt(np.bincount(front, weights * squares) / voxels), voxels, members, following
        )

    def _steps_within(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and last step at which the front is in each cell. Cells that touch share at least one."""
        steps = dijkstra(self._lengths, directed=False, indices=seeds, min_only=True) / self._step_um
        (first, second), sides = self._cells.pairs, np.cbrt(self._cells.voxels)
        border = (steps[first] * sides[second] + steps[second] * sides[first]) / (
            sides[first] + sides[second]
        )
        low, high, border = steps.astype(np.int32), steps.astype(np.int32), border.astype(np.int32)
        for cells in (first, second):
            np.minimum.at(low, cells, border)
            np.maximum.at(high, cells, border)
        return low, high
