"""Local contrast: a voxel's grey value against the mean and the spread around it, on its own slice.

Brightness drifts across a sample and from slice to slice, and a faint vessel in a quiet place is still a vessel.
"""

import numpy as np
from scipy import ndimage

from lungseg.imaging.volume import Box

# Both are kept for squares of this side, in voxels, and are blurred over so many squares.
CELL = 8
_BLUR_CELLS, _REACH_CELLS = 2.0, 4
REACH = CELL * (_REACH_CELLS + 1)
# As a share of the volume's spread, so that padding and empty medium are not amplified without limit.
_LEAST_SPREAD = 0.1


def surroundings(grey: np.ndarray) -> np.ndarray:
    """The mean and the inverse spread of normalised grey values, as (2, z, cell, cell)."""
    rows, columns = (_pooling(n) for n in grey.shape[1:])
    mean, square = (
        ndimage.gaussian_filter(rows @ (power @ columns.T), _BLUR_CELLS, radius=_REACH_CELLS, axes=(1, 2))
        for power in (grey, grey * grey)
    )
    return np.stack([mean, 1 / np.sqrt(np.maximum(square - mean * mean, 0) + _LEAST_SPREAD**2)])


def local_contrast(grey: np.ndarray, around: np.ndarray, box: Box) -> np.ndarray:
    """For the `grey` values in `box` of the array whose `surroundings` are `around`."""
    (y, rows), (x, columns) = map(_interpolating, box[1:], around.shape[2:])
    mean, gain = rows @ (around[:, box[0], y, x] @ columns.T)
    return np.multiply(np.subtract(grey, mean, out=mean), gain, out=mean)


def _pooling(length: int) -> np.ndarray:
    members = np.arange(length) // CELL == np.arange(-(-length // CELL))[:, None]
    return (members / members.sum(axis=1, keepdims=True)).astype(np.float32)


def _interpolating(part: slice, cells: int) -> tuple[slice, np.ndarray]:
    at = ((np.arange(part.start, part.stop, dtype=np.float32) + 0.5) / CELL - 0.5).clip(0, cells - 1)
    used = slice(int(at[0]), min(int(at[-1]) + 2, cells))
    return used, np.maximum(1 - abs(np.arange(used.start, used.stop, dtype=np.float32) - at[:, None]), 0)
