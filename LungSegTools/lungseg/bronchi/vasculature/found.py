"""The vessels as they were found or brought, which corrections never change."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from lungseg.imaging.anatomy import VESSEL_KINDS
from lungseg.imaging.volume import Grid, Volume
from lungseg.trees.tree import Tree

# Voxels within one cell of this size go to the same branch, so fine scans cost no more than coarse ones.
CELL_MM = 1.4
# Centrelines are searched in classes of radius, so that a wide vessel keeps its wall where a thin one leaves it.
RADIUS_CLASSES_MM = (1.8, 4.0)


@dataclass(frozen=True, eq=False)
class FoundVessels:
    """`mask` (1 artery, 2 vein) is a box of the case's grid. Arrays have an entry for each branch of `tree`."""

    mask: Volume
    tree: Tree
    kinds: np.ndarray
    # The chance that the kind is right.
    certainty: np.ndarray
    # The labels that a person painted; 0 for none.
    painted: np.ndarray
    # Earlier work on these vessels, which the next correction mostly needs again.
    memo: dict[Any, Any] = field(default_factory=dict, init=False)

    @cached_property
    def voxels(self) -> tuple[np.ndarray, np.ndarray]:
        """The index (n, 3) of each voxel of the mask, and its branch."""
        grid = self.mask.grid
        flat = np.flatnonzero(self.mask.array)
        index, kinds = np.column_stack(np.unravel_index(flat, grid.shape)), self.mask.array.ravel()[flat]
        cells = np.ravel_multi_index(
            tuple((index * (grid.spacing_mm / CELL_MM).clip(0, 1)).astype(int).T), grid.shape
        )
        _, first, cell = np.unique(2 * cells + kinds, return_index=True, return_inverse=True)
        points, branches = self.tree.samples
        radii = self.tree.radii_mm[branches]
        owners, nearest_mm = np.zeros(len(first), int), np.full(len(first), np.inf)
        classes = np.searchsorted(RADIUS_CLASSES_MM, radii)
        for kind in VESSEL_KINDS:
            asking = np.flatnonzero(kinds[first] == kind)
            at = grid.to_ras(index[first[asking]])
            for size in np.unique(classes[self.kinds[branches] == kind]):
                among = np.flatnonzero((self.kinds[branches] == kind) & (classes == size))
                # A voxel that is far from every centreline still needs an owner, from the thinnest class.
                reach_mm = np.inf if np.isinf(nearest_mm[asking]).any() else 1.5 * radii[among].max() + 3
                distances, near = KDTree(points[among]).query(at, distance_upper_bound=reach_mm, workers=-1)
                near = among[near.clip(0, len(among) - 1)]
                closer = distances - radii[near] < nearest_mm[asking]
                nearest_mm[asking[closer]], owners[asking[closer]] = (
                    (distances - radii[near])[closer],
                    branches[near[closer]],
                )
        return index.astype(np.int16), owners[cell]

    def painted_on(self, grid: Grid, values: np.ndarray) -> Volume:
        """Each voxel with the value of its branch, on the grid that the mask is a box of."""
        index, owners = self.voxels
        if (key := ("flat", grid.shape)) not in self.memo:
            corner = np.rint(grid.to_index(self.mask.grid.to_ras([0, 0, 0]))).astype(int)
            self.memo[key] = np.ravel_multi_index(tuple((index + corner).T), grid.shape)
        array = np.zeros(grid.shape, np.uint8)
        array.ravel()[self.memo[key]] = values.astype(np.uint8)[owners]
        return Volume(array, grid)
