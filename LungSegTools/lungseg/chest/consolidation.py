"""Airless lung against the chest wall, which no threshold can tell from the wall itself."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

from lungseg.chest.thorax import SURVEY_MM
from lungseg.imaging import morphology
from lungseg.imaging.anatomy import RIGHT

BONE_HU = 200
FAT_HU = -60
# Ribs dent a healthy lung by less than this.
MIN_DEPTH_MM = 4.0
# Muscle and pleura between the lung and the inner face of a rib.
WALL_MM = 3.0
RIB_REACH_MM = 13.0
BULGING_MM = 10.0


def costal_consolidation(lung: np.ndarray, hu: np.ndarray, side: int) -> np.ndarray:
    """The dents in one lung's costal surface, which in health is convex. Arrays are upright, 2 mm.

    The heart, the spine and the diaphragm dent the lung too, but from the inside or from below.
    """
    try:
        hull = _convex_hull(lung)
    except QhullError:
        return np.zeros_like(lung)
    depth, nearest = ndimage.distance_transform_edt(np.pad(hull, 1), SURVEY_MM, return_indices=True)
    dent = hull & ~lung
    at = np.argwhere(dent)
    mouth = nearest[(slice(None), *(at + 1).T)].T - 1
    outward = (mouth - at) / np.linalg.norm(mouth - at, axis=1, keepdims=True)
    up, forward, lateral = outward[:, 0], outward[:, 1], outward[:, 2] * (1 if side == RIGHT else -1)
    costal = (up > -0.45) & (lateral > np.where(forward > 0, 0.45, -0.3))
    # A dent that the lung's own thin edge separates from the wall is the dome of the diaphragm.
    for share in (0.25, 0.5, 0.75, 0.9):
        costal &= ~lung[
            tuple(np.rint(at + share * (mouth - at)).astype(int).clip(0, np.array(lung.shape) - 1).T)
        ]
    candidate = np.zeros_like(lung)
    candidate[tuple(at[costal].T)] = True
    bone = morphology.dilated(hu > BONE_HU, WALL_MM, SURVEY_MM)
    candidate &= ~bone
    if not candidate.any():
        return candidate
    body = morphology.opened(candidate, 2.5, SURVEY_MM)
    found = morphology.connected_to(body, body & (depth[1:-1, 1:-1, 1:-1] > MIN_DEPTH_MM + SURVEY_MM), 6)
    found = _roofed_and_floored(found, lung)
    if not found.any():
        return found
    # The hull is a chord across the dent; the pleura bulges beyond it, as far as the ribs.
    near = morphology.distance_mm(found, SURVEY_MM)
    from_hull = morphology.distance_mm(hull, SURVEY_MM)
    facing_lung = from_hull < ndimage.minimum_filter(np.where(bone, from_hull, np.inf), 3)
    rib_face = morphology.grown(bone) & ~bone & facing_lung & (near < RIB_REACH_MM)
    bulge = _convex_hull(hull | rib_face) & ~hull & ~bone & (near < RIB_REACH_MM) & (hu > FAT_HU)
    # A chord over a shallow dent has little beyond it, and what lies behind a rib is chest wall.
    deep = found & (depth[1:-1, 1:-1, 1:-1] > BULGING_MM)
    bulge &= morphology.connected_to(bulge | found, deep, 6) & (
        from_hull < morphology.continued(from_hull, bone)
    )
    found |= morphology.opened(bulge | found, 2.5, SURVEY_MM)
    return (
        morphology.closed(lung | found, 12.0, SURVEY_MM) & (near < 2 * RIB_REACH_MM) & ~lung & (hu < BONE_HU)
    )


def _convex_hull(mask: np.ndarray) -> np.ndarray:
    """Fills each row between the hull's facets, which is far faster than testing every voxel."""
    rows = np.argwhere(mask.any(axis=2))
    first, last = mask.argmax(axis=2), mask.shape[2] - 1 - mask[..., ::-1].argmax(axis=2)
    ends = np.concatenate([np.column_stack([rows, end[tuple(rows.T)]]) for end in (first, last)])
    facets = ConvexHull(ends).equations.astype(np.float32)
    facets[np.abs(facets[:, 2]) < 1e-6, 2] = 1e-6
    plane = np.indices(mask.shape[:2], np.float32).reshape(2, -1).T
    crossing = (1e-3 - plane @ facets[:, :2].T - facets[:, 3]) / facets[:, 2]
    low, high = crossing[:, facets[:, 2] < 0].max(axis=1), crossing[:, facets[:, 2] > 0].min(axis=1)
    x = np.arange(mask.shape[2])
    return ((x >= low[:, None]) & (x <= high[:, None])).reshape(mask.shape)


def _roofed_and_floored(found: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """Keeps the dents that are not simply under the lung's lower edge, where the liver and spleen are."""
    parts = morphology.components(found, 6)
    lung_below = np.logical_or.accumulate(ndimage.maximum_filter(lung, (1, 9, 9)), axis=0)
    share = np.bincount(parts[found], lung_below[found], 1) / np.maximum(
        np.bincount(parts[found], minlength=1), 1
    )
    return (share > 0.6)[parts]
