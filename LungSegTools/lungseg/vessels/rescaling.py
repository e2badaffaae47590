"""Changing the voxel size, so that any region comes out the same as it would in the whole volume."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.vessels.stores.source import Source


def scaled_shape(shape: Sequence[int], step: ArrayLike) -> tuple[int, ...]:
    """The shape with voxels `step` times as large."""
    return tuple((np.array(shape) / np.asarray(step, float)).round().clip(1).astype(int).tolist())


def rescale(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """`array` as float32 on another number of voxels: interpolated if more, and averaged if fewer."""
    return read_rescaled(lambda box: array[..., *box], array.shape[-3:], tuple(shape), boxes.whole(shape))


def rescaled(source: Source, shape: tuple[int, ...]) -> Source:
    """`source` as `rescale` would give it, computed as it is read. Its geometry is not adjusted."""
    if shape == source.shape:
        return source
    read = partial(read_rescaled, source.read, source.shape, shape)
    return replace(source, shape=shape, dtype=np.dtype(np.float32), read=read, levels=())


def read_rescaled(
    read: Callable[[Box], np.ndarray], old: Sequence[int], new: Sequence[int], box: Box
) -> np.ndarray:
    """`box` of a volume of the `new` shape, from one of the `old`. Channels may come before z, y and x."""
    if tuple(old) == tuple(new):
        return read(box).astype(np.float32, copy=False)
    ranges, weights = zip(*map(_weights, old, new, box), strict=True)
    array = read(ranges).astype(np.float32)
    for matrix in weights:
        array = np.tensordot(array, matrix, (-3, 1))  # takes the first of three axes and puts it last
    return array


def _weights(old: int, new: int, part: slice) -> tuple[slice, np.ndarray]:
    """A triangle filter along one axis, and the old voxels under it."""
    step = old / new
    reach = max(step, 1)
    centres = (np.arange(part.start, part.stop) + 0.5) * step - 0.5
    first, last = max(int(np.floor(centres[0] - reach)) + 1, 0), min(int(np.ceil(centres[-1] + reach)), old)
    matrix = np.maximum(1 - abs(np.arange(first, last) - centres[:, None]) / reach, 0)
    return slice(first, last), (matrix / matrix.sum(axis=1, keepdims=True)).astype(np.float32)
