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
from lungseg.trees.lines import evenly_along
from lungseg.trees.vectors import unit

_RING_SPACING_MM = 4.0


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


def tubes(lines_ras: Sequence[np.ndarray], radii_mm: ArrayLike, sides: int = 6) -> tuple[Surface, np.ndarray]:
    """A closed tube along each line, and for each point of the surface the number of its line."""
    if not lines_ras:
        return EMPTY, np.zeros(0, int)
    centres, owners = evenly_along(lines_ras, _RING_SPACING_MM)
    counts, rings = np.bincount(owners), np.arange(len(owners))
    lasts = np.cumsum(counts) - 1
    firsts = lasts - counts + 1
    along = unit(
        centres[np.minimum(rings + 1, lasts[owners])] - centres[np.maximum(rings - 1, firsts[owners])]
    )
    across = unit(
        np.cross(along, np.eye(3)[np.maximum.reduceat(np.abs(along), firsts).argmin(axis=1)[owners]])
    )
    angles = 2 * np.pi * np.arange(sides)[:, None] / sides
    outwards = np.cos(angles) * across[:, None] + np.sin(angles) * np.cross(along, across)[:, None]
    radii = np.broadcast_to(radii_mm, len(counts))
    bulge_mm = 0.3 * np.minimum(radii, np.linalg.norm(centres[lasts] - centres[firsts], axis=1))[:, None]
    points = [
        (centres[:, None] + radii[owners, None, None] * outwards).reshape(-1, 3),
        centres[firsts] - bulge_mm * along[firsts],
        centres[lasts] + bulge_mm * along[lasts],
    ]
    here = np.arange(len(rings) * sides).reshape(-1, sides)
    beside, inner = np.roll(here, -1, axis=1), np.delete(rings, lasts)
    tips = here.size + np.arange(len(counts)).repeat(sides).reshape(-1, sides)
    corners = [
        (here[inner], beside[inner], beside[inner + 1]),
        (here[inner], beside[inner + 1], here[inner + 1]),
        (tips, beside[firsts], here[firsts]),
        (tips + len(counts), here[lasts], beside[lasts]),
    ]
    faces = np.concatenate([np.stack(three, axis=-1).reshape(-1, 3) for three in corners])
    return Surface(np.concatenate(points), faces), np.r_[owners.repeat(sides), owners[firsts], owners[lasts]]


def disc(centre_ras: ArrayLike, normal_ras: ArrayLike, radius_mm: float) -> Surface:
    """A millimetre thick."""
    return tubes([np.asarray(centre_ras) + np.outer([-0.5, 0.5], normal_ras)], radius_mm, sides=24)[0]
