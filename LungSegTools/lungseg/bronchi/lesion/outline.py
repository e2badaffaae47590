"""The outline of a lesion from one click."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import ConvexHull

from lungseg.bronchi.lesion.density import with_density
from lungseg.bronchi.lesion.rays import IN_LUNG, IN_TISSUE, LUNG_HU, MASS_RADIUS_MM, NoLesion, Star, find_star
from lungseg.bronchi.lesion.sampling import AIR_HU, box_around, directions, values_at, without_cavities
from lungseg.bronchi.lesion.shape import Lesion
from lungseg.imaging.morphology import depth_mm, distance_mm, largest_part
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume

_VOXELS_ACROSS, _FINEST_MM = 48, 0.35
_PAST_ENDS_MM = 0.7  # the surface bulges between the ends of the rays
# What is thinner than this share of the lesion, and than a segmental vessel, is a vessel that joins it.
_VESSEL_SHARE, _VESSEL_RADIUS_MM = 0.5, 3.0
_GROW_MM = 0.27  # radiologists draw just outside the last voxel of a nodule
_SMALLEST_MM, _LARGEST_MM = 3.0, 100.0
_CLICK_ERROR_MM = 2.5
# Flat chest wall has lung in half of all directions, and the heart and the diaphragm in up to three quarters.
_WALL_SHARE, _DOME_SHARE = 0.56, 0.8
# Thickness to length: of the cap that the rays cut from a dome, of a vessel, and of what may be one.
_DOME_SHAPE, _VESSEL_SHAPE, _DOUBTFUL_SHAPE = 0.41, 0.33, 0.39
_VESSEL_BULK, _THICKEST_VESSEL_MM, _FREE_SHARE = 0.4, 12.0, 0.93
# A lung mask leaves much of a mass out, and takes in only a skin of the chest wall.
_LUNG_SHARE = 0.3
_LIKE_WALL = "what lies there cannot be told from the chest wall, the mediastinum or the diaphragm"
_ON_VESSEL = "what lies there runs on like a vessel"


def outline_lesion(
    ct: Volume, point_ras: ArrayLike, *, lungs: Volume | None = None, insist: bool = False
) -> Lesion:
    """The solid, part-solid or ground-glass lesion at a point, on the voxels of `ct`, which may be a crop.

    Raises `NoLesion` for a point in lung, on a vessel or outside the lung. With `insist`, what only has the
    shape of a vessel or of the chest wall is outlined all the same, with a doubt. So is a mass that
    merges with the chest wall if it lies in `lungs`, a mask of them.
    """
    point = np.asarray(point_ras, float)
    ct = without_cavities(ct, point)
    star = find_star(ct, point)
    body, thickness_mm = _body(star)
    mask = _on_voxels(body, ct.grid)
    nothing = NoLesion(IN_LUNG if star.free_share > _DOME_SHARE or ct.at(point) < LUNG_HU else IN_TISSUE)
    if not mask.array.any():
        raise nothing
    lesion = Lesion.from_mask(mask)
    off_mm = np.linalg.norm(body.grid.to_ras(np.argwhere(body.array)) - point, axis=1).min()
    if off_mm > _CLICK_ERROR_MM or lesion.diameter_mm < _SMALLEST_MM or star.radius_mm < _SMALLEST_MM / 3:
        raise nothing
    shape = thickness_mm / lesion.diameter_mm
    is_attached = star.free_share < _DOME_SHARE and star.radius_mm > MASS_RADIUS_MM
    is_wall = star.free_share < _WALL_SHARE or (is_attached and shape < _DOME_SHAPE)
    runs_on = shape < _DOUBTFUL_SHAPE and _bulk_kept(star) > _VESSEL_BULK
    is_in_lung = lungs is not None and lungs.at(lesion.voxels_ras).astype(bool).mean() > _LUNG_SHARE
    if not insist and (lesion.diameter_mm > _LARGEST_MM or (is_wall and not (is_attached and is_in_lung))):
        raise NoLesion(_LIKE_WALL if is_attached else IN_TISSUE, may_insist=True)
    # Only a vessel in the hilum is this thick, and it does not lie free in the lung.
    is_too_thick = thickness_mm > _THICKEST_VESSEL_MM and star.free_share > _FREE_SHARE
    if not insist and runs_on and shape < _VESSEL_SHAPE and not is_too_thick:
        raise NoLesion(_ON_VESSEL, may_insist=True)
    doubts = []
    if is_attached or is_wall:
        doubts.append(
            "The lesion merges with the chest wall, the mediastinum or collapsed lung, where its outline is a guess."
        )
    elif runs_on:
        doubts.append("The outline may be that of a vessel, or take one in; check it on the CT.")
    if lesion.axial_mm[0] < 2 * (slice_mm := float(ct.grid.spacing_mm.max())):
        doubts.append(f"Slices {slice_mm:.2g} mm apart are too thick to measure so small a lesion well.")
    return with_density(replace(lesion, doubts=tuple(doubts)), ct)


def _body(star: Star) -> tuple[Volume, float]:
    """What is dense within the ends of the rays, without the vessels that join it; and its thickness."""
    ends = star.ends_ras
    low, high = ends.min(axis=0) - 2.5, ends.max(axis=0) + 2.5
    step_mm = max(_FINEST_MM, float(np.prod(high - low)) ** (1 / 3) / _VOXELS_ACROSS)
    grid = Grid.upright(low, high, step_mm)
    dense = resample(star.image, grid, linear=True, outside=AIR_HU).array >= star.edge_hu
    dense = ndimage.binary_fill_holes(dense)
    dense[dense] = within_hull(grid.to_ras(np.argwhere(dense)), ends, _PAST_ENDS_MM)
    depth = depth_mm(dense, step_mm)
    vessel_mm = min(_VESSEL_SHARE * float(depth.max()), _VESSEL_RADIUS_MM)
    # Reaching a little further than the core was worn down keeps lobulations and the roots of spicules.
    near_core = distance_mm(largest_part(depth > vessel_mm), step_mm) <= 1.2 * vessel_mm + 0.4
    return Volume(dense & near_core, grid), 2 * float(depth.max())


def within_hull(points_ras: np.ndarray, corners_ras: np.ndarray, margin_mm: float) -> np.ndarray:
    """Which points lie within the convex hull of the corners, or a margin around it."""
    planes = ConvexHull(corners_ras, qhull_options="QJ").equations.astype(np.float32)
    points, inside = points_ras.astype(np.float32), np.arange(len(points_ras))
    for some in np.array_split(planes, -(-len(planes) // 32)):
        inside = inside[
            (some[:, :3] @ points[inside].T + some[:, 3:]).max(axis=0, initial=-np.inf) <= margin_mm
        ]
    return np.isin(np.arange(len(points)), inside)


def _on_voxels(body: Volume, grid: Grid) -> Volume:
    step_mm = float(body.grid.spacing_mm[0])
    signed_mm = distance_mm(body.array, step_mm) - depth_mm(body.array, step_mm)
    signed_mm -= np.sign(signed_mm) * step_mm / 2
    points = body.grid.to_ras(np.array(list(np.ndindex(2, 2, 2))) * body.grid.shape)
    found = resample(
        body.like(signed_mm), grid.crop(box_around(grid, points, 0)), linear=True, outside=np.inf
    )
    return found.like(largest_part(found.array <= _GROW_MM))


def _bulk_kept(star: Star) -> float:
    """How much of its bulk the structure keeps in two opposite directions: 1 for a vessel, 0 for a nodule."""
    radius_mm = max(float(np.percentile(star.lengths_mm[star.ended], 25)), 1.0)
    away_mm = 3 * radius_mm + 1
    grid = Grid.upright(
        star.centre_ras - away_mm - radius_mm, star.centre_ras + away_mm + radius_mm, radius_mm / 3
    )
    hu = resample(star.image, grid, linear=True, outside=star.lung_hu).array
    bulk = Volume(ndimage.gaussian_filter(hu.clip(None, min(star.level_hu, 0)) - star.lung_hu, 2), grid)
    paths = star.centre_ras + np.linspace(0, away_mm, 7)[:, None, None] * directions()
    along = values_at(bulk, paths)
    kept = along.min(axis=0) / along[0]
    is_opposite = directions() @ directions().T < -0.4
    return float((np.minimum.outer(kept, kept) * is_opposite).max())
