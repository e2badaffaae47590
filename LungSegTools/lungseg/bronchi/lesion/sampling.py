"""The CT around a point, as the outline sees it."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lungseg.imaging.boxes import box_between, clipped
from lungseg.imaging.morphology import components, grown
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Box, Grid, Volume

# Padding and metal would otherwise pull an edge their way.
AIR_HU, BONE_HU = -1000, 400
_CAVITY_REACH_MM, _CAVITY_NEAR_MM, _CAVITY_STEP_MM, _SMALLEST_CAVITY_ML = 75.0, 20.0, 1.5, 0.1
_WALL_HU = -400


@cache
def directions(count: int = 300) -> np.ndarray:
    """Unit vectors spread evenly over a sphere."""
    height = 1 - (2 * np.arange(count) + 1) / count
    turn = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    ring = np.sqrt(1 - height**2)
    return np.column_stack([ring * np.cos(turn), ring * np.sin(turn), height])


def box_around(grid: Grid, points_ras: ArrayLike, margin_mm: float) -> Box:
    """The voxels of `grid` that hold these points (n, 3) and a margin."""
    index, reach = grid.to_index(points_ras), margin_mm / grid.spacing_mm
    return clipped(box_between(np.floor(index.min(0) - reach), index.max(0) + reach + 2), grid.shape)


def surroundings(ct: Volume, points_ras: ArrayLike, margin_mm: float, blur_mm: float) -> Volume:
    """The CT around some points, blurred."""
    near = ct.crop(box_around(ct.grid, points_ras, margin_mm))
    hu = near.array.clip(AIR_HU, BONE_HU).astype(np.float32)
    return near.like(ndimage.gaussian_filter(hu, blur_mm / ct.grid.spacing_mm, mode="nearest", truncate=2.5))


def without_cavities(ct: Volume, point_ras: np.ndarray) -> Volume:
    """`ct`, or a part of it with soft tissue in place of the air that tissue encloses near a point."""
    near = ct.crop(box_around(ct.grid, point_ras[None], _CAVITY_REACH_MM))
    steps = np.rint(_CAVITY_STEP_MM / ct.grid.spacing_mm).clip(1).astype(int).tolist()
    coarse = near.crop(tuple(slice(None, None, step) for step in steps))
    if not coarse.array.size:
        return ct
    pockets = components(coarse.array < _WALL_HU)
    sizes_ml = np.bincount(pockets.ravel()) * coarse.grid.voxel_ml
    for axis in range(3):
        sizes_ml[pockets.take([0, -1], axis)] = 0
    sizes_ml[0] = 0
    close = np.unique(pockets[box_around(coarse.grid, point_ras[None], _CAVITY_NEAR_MM)])
    if not (cavities := close[sizes_ml[close] >= _SMALLEST_CAVITY_ML]).size:
        return ct
    inside = resample(coarse.like(grown(np.isin(pockets, cavities))), near.grid).array
    return near.like(np.where(inside, near.array.clip(0, None), near.array))


def values_at(volume: Volume, points_ras: np.ndarray) -> np.ndarray:
    """Interpolated values at points (..., 3); NaN outside the volume."""
    index = volume.grid.to_index(points_ras)
    values = ndimage.map_coordinates(volume.array, np.moveaxis(index, -1, 0), order=1, mode="nearest")
    values[((index < -0.5) | (index > np.array(volume.grid.shape) - 0.5)).any(axis=-1)] = np.nan
    return values
