"""Light, smooth surfaces for looking at. Exact ones are in `export.stl`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage.measure import marching_cubes

from lungseg.imaging.resample import upright
from lungseg.imaging.volume import Volume
from lungseg.trees.lines import distances_along, points_along
from lungseg.trees.vectors import unit

_RING_SPACING_MM = 3.0


@dataclass(frozen=True, eq=False)
class Surface:
    """`points_ras` (n, 3), and `faces` (m, 3) whose corners run anticlockwise as seen from outside."""

    points_ras: np.ndarray
    faces: np.ndarray

    @cached_property
    def face_normals(self) -> np.ndarray:
        """Smoothed over each face's neighbours."""
        a, b, c = self.points_ras[self.faces.T]
        own, corners = np.cross(b - a, c - a), self.faces.ravel()
        sums = [np.bincount(corners, own[:, axis].repeat(3), len(self.points_ras)) for axis in range(3)]
        return unit(unit(np.column_stack(sums))[self.faces].sum(axis=1))


EMPTY = Surface(np.zeros((0, 3)), np.zeros((0, 3), int))


def joined(surfaces: Sequence[Surface]) -> Surface:
    surfaces = [EMPTY, *surfaces]
    starts = np.cumsum([0, *(len(surface.points_ras) for surface in surfaces)])
    return Surface(
        np.concatenate([surface.points_ras for surface in surfaces]),
        np.concatenate([surface.faces + start for surface, start in zip(surfaces, starts, strict=False)]),
    )


def smooth_surface(mask: Volume, step_mm: float, blur_mm: float = 0) -> Surface:
    """With a corner every `step_mm`. What is thinner than about twice that, or than twice the blur, is lost."""
    if not (mask := mask.trimmed()).array.size:
        return EMPTY
    coarse = upright(mask, step_mm)
    field = ndimage.gaussian_filter(
        np.pad(coarse.array > 0, 3).astype(np.float32), max(0.9, blur_mm / step_mm), truncate=2.5
    )
    # A little under a half makes up for what blurring takes from a round shape.
    if field.max() <= 0.46:
        return EMPTY
    points, faces, _, _ = marching_cubes(field, 0.46)
    return Surface(coarse.grid.to_ras(points - 3), faces)


def tube(
    line_ras: np.ndarray, radius_mm: float, sides: int = 6, spacing_mm: float = _RING_SPACING_MM
) -> Surface:
    """Closed at both ends."""
    length_mm = distances_along(line_ras)[-1]
    centres = points_along(line_ras, np.linspace(0, length_mm, 2 + int(length_mm / spacing_mm)))
    along = unit(np.gradient(centres, axis=0))
    across = unit(np.cross(along, np.eye(3)[np.abs(along).max(axis=0).argmin()]))
    angles = 2 * np.pi * np.arange(sides)[:, None, None] / sides
    rings = (np.cos(angles) * across + np.sin(angles) * np.cross(along, across)).swapaxes(0, 1)
    tips = centres[[0, -1]] + 0.3 * min(radius_mm, length_mm) * along[[0, -1]] * [[-1], [1]]
    points = np.concatenate([(centres[:, None] + radius_mm * rings).reshape(-1, 3), tips])
    here = np.arange(len(centres) * sides).reshape(-1, sides)
    beside, first, last = np.roll(here, -1, axis=1), np.full(sides, here.size), np.full(sides, here.size + 1)
    corners = [
        (here[:-1], beside[:-1], beside[1:]),
        (here[:-1], beside[1:], here[1:]),
        (first, beside[0], here[0]),
        (last, here[-1], beside[-1]),
    ]
    return Surface(points, np.concatenate([np.stack(three, axis=-1).reshape(-1, 3) for three in corners]))


def disc(centre_ras: ArrayLike, normal_ras: ArrayLike, radius_mm: float) -> Surface:
    """A millimetre thick."""
    return tube(np.asarray(centre_ras) + np.outer([-0.5, 0.5], normal_ras), radius_mm, sides=24)
