"""A mask of tubes as strings of touching balls. Tubes that run side by side or cross keep a string each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from lungseg.imaging import morphology
from lungseg.imaging.volume import Volume

# Beads are at least this many voxels apart, so that the step from one to the next has a direction.
LEAST_STEP = 2.9
# A voxel on a tube's axis has deeper neighbours only along that axis.
MOST_DEEPER_NEIGHBOURS = 4
# Smoothing takes about this many voxels from the depth on the axis of a round tube.
SMOOTHED_AWAY = 0.4


@dataclass(frozen=True, eq=False)
class Beads:
    """`pairs` (n, 2) are the beads that touch, and `necks_mm` the radius of the widest passage between each two."""

    points_ras: np.ndarray
    radii_mm: np.ndarray
    pairs: np.ndarray
    necks_mm: np.ndarray
    # The flat index of each voxel of the mask, and its bead.
    voxels: np.ndarray
    owners: np.ndarray

    def mean(self, values: np.ndarray) -> np.ndarray:
        """For each bead, the mean of an array on the mask's grid over its voxels."""
        return np.bincount(self.owners, values.ravel()[self.voxels]) / np.bincount(self.owners)

    @cached_property
    def axes(self) -> np.ndarray:
        """The direction of the tube at each bead, either way along it."""
        first, second = self.pairs.T
        step = self.points_ras[second] - self.points_ras[first]
        weighted = step * (self.necks_mm**2 / np.linalg.norm(step, axis=1).clip(0.1))[:, None]
        moments = np.zeros((len(self.radii_mm), 3, 3))
        for end in (first, second):
            np.add.at(moments, end, weighted[:, :, None] * weighted[:, None])
        return np.linalg.eigh(moments)[1][:, :, -1]


def beads_of(labels: Volume, walls: np.ndarray | None = None) -> Beads:
    """The beads of the non-zero voxels of a grid of cubic voxels, which leave its outer layer empty.

    `walls` are voxels of the mask at which two tubes are known to meet.
    """
    mask, voxel_mm = labels.array > 0, labels.grid.spacing_mm[0]
    voxels = np.flatnonzero(mask)
    number = np.zeros(mask.size, np.int32)
    number[voxels] = np.arange(1, voxels.size + 1)
    strides = np.array([mask.shape[1] * mask.shape[2], mask.shape[2], 1])
    offsets = np.array(list(np.ndindex(3, 3, 3))) - 1
    around = np.array([number[voxels + step] for step in offsets @ strides])
    raw = np.pad(
        morphology.depth_mm(mask if walls is None else mask & ~walls, 1.0).ravel()[voxels], (1, 0)
    ).astype(float)
    kernel = np.exp(-(offsets**2).sum(axis=1) / 1.4)
    # The faint ramp settles ties, which are the rule in tubes a few voxels wide.
    depth = np.pad((kernel / kernel.sum()) @ raw[around] + np.arange(voxels.size) * 1e-13, (1, 0))
    is_axis = (depth[around] > depth[1:]).sum(axis=0) <= MOST_DEEPER_NEIGHBOURS
    depth = depth[1:].clip(0.05)
    index = np.column_stack(np.unravel_index(voxels, mask.shape))
    rows, columns = np.nonzero(around[14:])[::-1]
    lengths, columns = np.linalg.norm(offsets[14:], axis=1)[columns], around[14:][columns, rows] - 1
    graph = sparse.csr_matrix((lengths / (depth[rows] * depth[columns]), (rows, columns)), (voxels.size,) * 2)
    centres = _spaced(index, depth, np.flatnonzero(is_axis))
    sources = dijkstra(graph, directed=False, indices=centres, min_only=True, return_predecessors=True)[2]
    reached = sources >= 0
    owners = np.searchsorted(centres, sources)
    weight = depth**3 * reached
    middles = np.column_stack([np.bincount(owners, weight * along) for along in index.T])
    crosses = (owners[rows] != owners[columns]) & reached[rows]
    rows, columns = rows[crosses], columns[crosses]
    keys, pair = np.unique(
        np.sort([owners[rows], owners[columns]], axis=0).T @ [len(centres), 1], return_inverse=True
    )
    necks = np.zeros(len(keys))
    np.maximum.at(necks, pair, np.minimum(depth[rows], depth[columns]))
    return Beads(
        labels.grid.to_ras(middles / np.bincount(owners, weight)[:, None]),
        voxel_mm * (depth[centres] + SMOOTHED_AWAY),
        np.column_stack(np.divmod(keys, len(centres))),
        voxel_mm * (necks + SMOOTHED_AWAY),
        voxels[reached],
        owners[reached],
    )


def _spaced(index: np.ndarray, depth: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The deepest candidates that lie outside each other's balls, in ascending order."""
    finder, free = KDTree(index[candidates]), np.ones(len(candidates), bool)
    reach = np.maximum(depth[candidates] + 1.2, LEAST_STEP)
    chosen = []
    for n in np.argsort(-depth[candidates], kind="stable").tolist():
        if free[n]:
            chosen.append(n)
            free[finder.query_ball_point(finder.data[n], reach[n], return_sorted=False)] = False
    return np.sort(candidates[chosen])
