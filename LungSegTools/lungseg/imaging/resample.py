"""Moving values from one grid to another.

SimpleITK and SciPy load only when there is work for them, since they take longer than a whole export.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lungseg.imaging.volume import Grid, Volume


def resample(volume: Volume, grid: Grid, *, linear: bool = False, outside: float = 0) -> Volume:
    """`volume` on `grid`, keeping its type: nearest neighbour for labels, `linear` for intensities."""
    if volume.grid.matches(grid):
        return Volume(volume.array, grid)
    if volume.array.size == 0:
        return Volume(np.full(grid.shape, outside, volume.array.dtype), grid)
    # Working between index spaces lets sheared grids (gantry tilt) through unchanged.
    ijk_to_ijk = np.linalg.inv(volume.grid.ijk_to_ras) @ grid.ijk_to_ras
    # Rounding takes out the noise of a file's header, so that how a scan is stored changes no result.
    ijk_to_ijk = np.column_stack([ijk_to_ijk[:, :3].round(8), ijk_to_ijk[:, 3].round(3)])
    if np.array_equal(ijk_to_ijk[:3], np.column_stack([np.eye(3), start := np.rint(ijk_to_ijk[:3, 3])])):
        return Volume(_window(volume.array, start[::-1].astype(int), grid.shape, outside), grid)
    import SimpleITK as sitk

    is_mask = volume.array.dtype == bool
    # The nudge settles ties between two voxels in patient space, whichever way the axes are stored.
    nudge = 0 if linear else np.linalg.solve(volume.grid.ijk_to_ras[:3, :3], np.full(3, 2e-3))
    transform = sitk.AffineTransform(
        ijk_to_ijk[:3, :3].ravel().tolist(), (ijk_to_ijk[:3, 3] + nudge).tolist()
    )
    image = sitk.Resample(
        sitk.GetImageFromArray(volume.array.view(np.uint8) if is_mask else volume.array),
        grid.shape[::-1],
        transform,
        sitk.sitkLinear if linear else sitk.sitkNearestNeighbor,
        defaultPixelValue=float(outside),
    )
    array = sitk.GetArrayFromImage(image)
    return Volume(array.view(bool) if is_mask else array, grid)


def _window(array: np.ndarray, start: np.ndarray, shape: tuple[int, ...], outside: float) -> np.ndarray:
    """Cropping and padding, which is all that it takes where the voxels coincide."""
    window = np.full(shape, outside, array.dtype) if outside else np.zeros(shape, array.dtype)
    low, high = np.clip(start, 0, array.shape), np.clip(start + shape, 0, array.shape)
    if (high > low).all():
        window[tuple(map(slice, low - start, high - start))] = array[tuple(map(slice, low, high))]
    return window


def resample_smoothly(mask: Volume, grid: Grid, blur_voxels: int = 1) -> np.ndarray:
    """A mask on `grid` with an interpolated outline, and so without the steps of its own voxels."""
    from scipy import ndimage

    result = np.zeros(grid.shape, bool)
    mask = mask.trimmed(blur_voxels * mask.grid.spacing_mm.max())
    if mask.array.size:
        corners = grid.to_index(mask.grid.to_ras(np.array(list(np.ndindex(2, 2, 2))) * mask.grid.shape))
        low, high = (
            (corners.min(axis=0) - 2).clip(0).astype(int),
            (corners.max(axis=0) + 2).clip(0).astype(int),
        )
        box = tuple(map(slice, low.tolist(), high.tolist()))
        if result[box].size:
            level = ndimage.uniform_filter(mask.array * np.uint8(255), blur_voxels)
            result[box] = resample(mask.like(level), grid.crop(box), linear=True).array >= 128
    return result


def upright(volume: Volume, spacing_mm: ArrayLike, *, linear: bool = False, outside: float = 0) -> Volume:
    """`volume` on a grid whose array axes run superior, anterior, right."""
    grid = Grid.upright(*volume.grid.bounds_ras(), spacing_mm)
    return resample(volume, grid, linear=linear, outside=outside)


def reoriented(volume: Volume) -> Volume:
    """The same voxels, flipped and transposed so that the axes run nearest to superior, anterior, right."""
    cosines = volume.grid.index_to_ras[2::-1, :3] / volume.grid.spacing_mm
    order = max(
        ([0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]),
        key=lambda axes: np.abs(cosines[[0, 1, 2], axes]).sum(),
    )
    array = volume.array.transpose(order)
    turned = Volume(array, Grid(array.shape, volume.grid.index_to_ras[:, [*order, 3]]))
    return turned.crop(tuple(slice(None, None, 1 if c > 0 else -1) for c in cosines[[0, 1, 2], order]))


def pooled(mask: Volume, factors: ArrayLike) -> Volume:
    """A mask on blocks of `factors` voxels, set where any voxel is, so that thin parts stay connected."""
    steps = np.asarray(factors).tolist()
    grid = mask.grid.crop(tuple(slice(None, None, step) for step in steps))
    array = np.zeros(grid.shape, bool)
    for offset in np.ndindex(*steps):
        part = mask.array[tuple(slice(start, None, step) for start, step in zip(offset, steps, strict=True))]
        array[tuple(slice(n) for n in part.shape)] |= part.astype(bool, copy=False)
    matrix = grid.index_to_ras.copy()
    matrix[:3, 3] = mask.grid.to_ras((np.array(steps) - 1) / 2)
    return Volume(array, Grid(grid.shape, matrix))


def winners(scores: np.ndarray, grid: Grid, region: Volume, labels: Sequence[int]) -> np.ndarray:
    """For each voxel of `region`, the label of the channel of `scores` (channel, *grid.shape) that is highest there.

    Scores are interpolated, so borders are smooth, but only near a border, so the cost is that of
    nearest-neighbour resampling. Voxels outside `region` are 0.
    """
    from scipy import ndimage

    best = np.full(grid.shape, labels[0], np.uint8)
    highest = scores[0].copy()
    for channel in range(1, len(scores)):
        best[scores[channel] > highest] = labels[channel]
        np.maximum(highest, scores[channel], out=highest)
    undecided = np.zeros(grid.shape, bool)
    for axis in range(3):
        lines, marks = np.moveaxis(best, axis, 0), np.moveaxis(undecided, axis, 0)
        differs = lines[1:] != lines[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    best[undecided] = 255
    result = resample(Volume(best, grid), region.grid, outside=255).array
    result *= region.array.view(np.uint8)
    flat = np.flatnonzero(result == 255)
    at = grid.to_index(region.grid.to_ras(np.column_stack(np.unravel_index(flat, result.shape)))).T
    interpolated = [ndimage.map_coordinates(channel, at, order=1, mode="nearest") for channel in scores]
    result.ravel()[flat] = np.array(labels)[np.argmax(interpolated, axis=0)]
    return result
