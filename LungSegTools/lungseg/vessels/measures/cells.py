"""A mask as a graph of small cells that touch, which is gathered block by block.

Cells are two voxels a side at the wall, and up to eight inside a wide vessel. They lie on a lattice that is fixed
to the volume, so the graph is the same however the volume is split.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from lungseg.imaging import boxes
from lungseg.imaging.volume import Box

MARGIN = 8
_FORWARD = np.array(list(product((-1, 0, 1), repeat=3)))[14:]
# Along an axis whose voxels are longer than this many times the shortest side, the smallest cell is one voxel.
_LONG_SIDE = 1.6


@dataclass(frozen=True, eq=False)
class Cells:
    """`keys` are the flat indices of their first voxels. `pairs` (2, pair) are keys, and rows once joined."""

    keys: np.ndarray
    centres_um: np.ndarray
    voxels: np.ndarray
    pairs: np.ndarray

    @classmethod
    def of_block(
        cls, mask: np.ndarray, seen: Box, core: Box, shape: Sequence[int], voxel_um: np.ndarray
    ) -> "Cells":
        """The cells of `core`, from the `mask` of a box that is `MARGIN` wider."""
        padded = np.pad(mask, 1)
        flat = np.flatnonzero(padded)
        index = np.array(np.unravel_index(flat, padded.shape), np.int32) - 1
        smallest = np.where(voxel_um > _LONG_SIDE * voxel_um.min(), 0, 1).astype(np.int32)[:, None]
        corner = index >> smallest << smallest
        for shift in (smallest + 1, smallest + 2):
            larger = np.ravel_multi_index(index >> shift, (mask.shape >> shift[:, 0]) + 1)
            corner = np.where(
                np.bincount(larger)[larger] == 1 << shift.sum(), index >> shift << shift, corner
            )
        first = boxes.start_of(seen)[:, None]
        keys, cell = np.unique(np.ravel_multi_index(corner + first, shape), return_inverse=True)
        numbers = np.zeros(padded.size, np.int32)
        numbers[flat] = cell + 1
        index = index + first
        own = ((index >= boxes.start_of(core)[:, None]) & (index < boxes.stop_of(core)[:, None])).all(axis=0)
        flat, cell, index = flat[own], cell[own].astype(np.int32), index[:, own]
        touching = []
        for step in _FORWARD @ padded.strides:
            other = numbers[flat + step] - 1
            differs = (other >= 0) & (other != cell)
            touching.append(np.stack([cell[differs], other[differs]]))
        voxels = np.bincount(cell, minlength=len(keys))
        sums = np.column_stack([np.bincount(cell, axis, len(keys)) for axis in index])
        kept = voxels > 0
        pairs = distinct_pairs(np.concatenate(touching, axis=1), len(keys))
        return cls(keys[kept], sums[kept] / voxels[kept, None] * voxel_um, voxels[kept], keys[pairs])

    @classmethod
    def joined(cls, blocks: Sequence["Cells"]) -> "Cells":
        keys = np.concatenate([block.keys for block in blocks])
        order = keys.argsort()
        keys = keys[order]
        pairs = np.concatenate([keys.searchsorted(block.pairs).astype(np.int32) for block in blocks], axis=1)
        return cls(
            keys,
            np.concatenate([block.centres_um for block in blocks])[order],
            np.concatenate([block.voxels for block in blocks])[order],
            distinct_pairs(pairs, len(keys)),
        )


def adjacency(pairs: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))


def distinct_pairs(pairs: np.ndarray, count: int) -> np.ndarray:
    """Each pair of numbers below `count` once, sorted, with the lower first."""
    return np.array(adjacency(np.array([np.minimum(*pairs), np.maximum(*pairs)]), count).nonzero())
