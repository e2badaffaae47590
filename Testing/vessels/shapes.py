"""Masks of vessels whose length, radii and branches are known."""

import numpy as np
from scipy import ndimage
from scipy.special import ellipe

from lungseg.vessels.phantom import draw_tube


def tube(
    seed, radius, length, *, ratio=1, wall=None, rough=0, pinhole=False, bent=0, voxel=(1, 1, 1), axes=None
):
    """A straight tube with flat ends at any angle. Its section has the area of a circle of `radius`."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0] if axes is None else np.array(axes)
    major, minor = radius * ratio**0.5, radius / ratio**0.5
    half = np.ceil((abs(axes.T) @ (length / 2, major, minor + bent) + 3 + 2 * rough) / voxel).astype(int)
    grid = [
        (index - rng.random()) * size
        for index, size in zip(np.ogrid[tuple(slice(-n, n + 1) for n in half)], voxel, strict=True)
    ]
    along, wide, narrow = (
        sum((step * index).astype(np.float32) for step, index in zip(axis, grid, strict=True))
        for axis in axes
    )
    narrow = narrow - bent * (wide / major) ** 2
    depth = (1 - np.hypot(wide / major, narrow / minor)) * minor
    if rough:
        noise = ndimage.gaussian_filter(rng.standard_normal(depth.shape, np.float32), 1.2)
        depth += rough * noise / noise.std()
    mask = (depth > 0) & (abs(along) < length / 2)
    if wall:
        mask &= np.hypot(wide / (major - wall), narrow / (minor - wall)) > 1
    return mask & (np.hypot(wide - radius / 3, narrow) > 0.9) if pinhole else mask


def perimeter_radius(radius, ratio):
    return 2 * radius * ratio**0.5 * ellipe(1 - ratio**-2) / np.pi


def tree(seed, radius=7.0, generations=3, *, wall=None, voxel=(1, 1, 1)):
    """A tree by Murray's law with forks of 80 degrees, and (start, end, radius, generation) of each branch."""
    rng, branches = np.random.default_rng(seed), []

    def grow(start, axes, radius, generation):
        heading, side, normal = axes
        branches.append((start, end := start + heading * radius * rng.uniform(6, 8), radius, generation))
        for sign in (1, -1) if generation < generations - 1 else ():
            new = np.cos(np.radians(40)) * heading + sign * np.sin(np.radians(40)) * side
            grow(end, (new, normal, np.cross(new, normal)), radius / 2 ** (1 / 3), generation + 1)

    grow(np.zeros(3), np.linalg.qr(rng.normal(size=(3, 3)))[0], radius, 0)
    points = np.array([point for branch in branches for point in branch[:2]])
    low = points.min(axis=0) - radius - 2 * max(voxel)
    branches = [(start - low, end - low, *rest) for start, end, *rest in branches]
    mask, lumen = np.zeros((2, *((points.max(axis=0) - low + radius) / voxel + 3).astype(int)), bool)
    for start, end, own, _ in branches:
        draw_tube(mask, (start, end), own, voxel)
        if wall:
            draw_tube(lumen, (start, end), own - wall, voxel)
    return mask & ~lumen, branches
