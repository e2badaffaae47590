"""Correcting an outline with another click."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from skimage.segmentation import watershed

from lungseg.bronchi.lesion.density import with_density
from lungseg.bronchi.lesion.outline import outline_lesion, within_hull
from lungseg.bronchi.lesion.rays import LUNG_HU, NoLesion
from lungseg.bronchi.lesion.sampling import directions, surroundings, values_at
from lungseg.bronchi.lesion.shape import Lesion, surface_points
from lungseg.errors import InputError
from lungseg.imaging.morphology import connected_to, depth_mm
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume
from lungseg.trees.vectors import unit

_FURTHEST_MM = 40.0
_BLUR_MM = 0.9
_CLICK_RADIUS_MM = 1.5


def correct_outline(ct: Volume, lesion: Lesion, point_ras: ArrayLike) -> Lesion:
    """`lesion` with the part at a point added if the point lies outside it, and cut off if it lies inside."""
    point = np.asarray(point_ras, float)
    if not np.linalg.norm(lesion.voxels_ras - point, axis=1).min() <= _FURTHEST_MM:
        raise InputError(
            f"That point is more than {_FURTHEST_MM:g} mm from the outline; click nearer, or start a new lesion."
        )
    is_inside = lesion.mask.at(point[None])[0]
    mask = _without(lesion, point) if is_inside else _with(ct, lesion, point)
    return with_density(replace(Lesion.from_mask(mask), doubts=lesion.doubts), ct)


def _without(lesion: Lesion, point_ras: np.ndarray) -> Volume:
    """Cut at the neck between the click and the lesion's core, or else straight across at the click."""
    mask, grid = lesion.mask.array, lesion.mask.grid
    depth = depth_mm(np.pad(mask, 1), grid.spacing_mm)[1:-1, 1:-1, 1:-1]
    core_ras = grid.to_ras(np.argwhere(depth >= 0.9 * depth.max())).mean(axis=0)
    voxels = lesion.voxels_ras
    markers = np.zeros(mask.shape, np.uint8)
    nearest = [np.linalg.norm(voxels - place, axis=1).argmin() for place in (core_ras, point_ras)]
    core_ras, point_ras = voxels[nearest]
    if np.linalg.norm(point_ras - core_ras) < _CLICK_RADIUS_MM:
        raise InputError("That point is the middle of the outline; click on the part that is not lesion.")
    markers[tuple(np.argwhere(mask)[nearest].T)] = 1, 2
    kept = watershed(-depth, markers, mask=mask) == 1
    kept[mask] &= (voxels - point_ras) @ unit(point_ras - core_ras) < -1e-3
    return lesion.mask.like(connected_to(kept, markers == 1))


def _with(ct: Volume, lesion: Lesion, point_ras: np.ndarray) -> Volume:
    """Add what a first click there would outline, and the tissue that joins it to the lesion."""
    added, parts = point_ras + _CLICK_RADIUS_MM * directions(30), [lesion.mask]
    with suppress(NoLesion):
        parts.append(outline_lesion(ct, point_ras).mask)
    corners = np.concatenate([added, *(surface_points(part)[0] for part in parts)])
    near = surroundings(ct, corners, 5, _BLUR_MM)
    if np.isnan(clicked_hu := values_at(near, point_ras[None])[0]):
        raise InputError("That point lies outside the scan; click on the part that the outline has missed.")
    lung = near.array[near.array < LUNG_HU]
    lung_hu = float(np.percentile(lung, 30)) if lung.size else LUNG_HU
    known = np.any([resample(part, near.grid).array for part in parts], axis=0)
    joining = (near.array >= (lung_hu + min(clicked_hu, 0)) / 2) & ~known
    joining[joining] = within_hull(near.grid.to_ras(np.argwhere(joining)), corners, 0)
    clicked = np.zeros_like(known)
    clicked[tuple(np.rint(near.grid.to_index(point_ras)).astype(int))] = True
    return near.like(known | connected_to(joining | clicked, clicked, 6))
