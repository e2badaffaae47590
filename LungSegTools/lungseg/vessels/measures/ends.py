"""Where a branch ends: at the meeting of the axes at a fork, or where its section gives out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lungseg.vessels.measures.bricks import Bricks
from lungseg.vessels.measures.sections import cut

# Axes that run alongside each other meet nowhere in particular, so a fork also leans to where it was.
_INERTIA = 0.01
# Two vessels that leave at 30 degrees to each other part this many radii after their axes do.
_FURTHEST_RADII = 4
_HALVINGS = 7
# A round cap narrows to these shares of the area at one and two times 0.45 of its depth.
_NARROWING, _CLOSING = 0.8, 0.2
_CAP_GAP = 0.45
# Voxels fray a flat cut over about this many of them, and a slight slant spreads it too. It counts as a cap in
# full, or not at all, at these shares of a cap's gap.
_FRAYED_VOXELS, _LIKE_A_CAP = 1.1, (0.5, 0.8)


class End(NamedTuple):
    """A branch's present end, its last clean section, and the way it heads there, which is zero if unknown."""

    point_um: np.ndarray
    last_um: np.ndarray
    heading: np.ndarray
    area_um2: float
    extent_um: float
    reach_um: float


def fork_between(arms: Sequence[End], now: np.ndarray) -> np.ndarray:
    """The point that is nearest to the axes of the arms, the wider ones above all, and not far from `now`."""
    widest = max(arm.extent_um for arm in arms)
    matrix, pull = _INERTIA * widest * np.eye(3), np.zeros(3)
    for arm in arms:
        if arm.heading.any():
            across = arm.extent_um * (np.eye(3) - np.outer(arm.heading, arm.heading))
            matrix, pull = matrix + across, pull + across @ (arm.last_um - now)
    move = np.linalg.solve(matrix, pull)
    furthest = _FURTHEST_RADII * np.sqrt(sorted(arm.area_um2 for arm in arms)[-2] / np.pi)
    return now + move * min(1, furthest / max(float(np.linalg.norm(move)), 1e-9))


def tips_of(ends: Sequence[End], mask: Bricks) -> np.ndarray:
    """An axis ends at a face of the volume, at a flat cut, or at the centre of a round cap."""
    if not ends:
        return np.empty((0, 3))
    point, last, heading, area, extent, reach = map(np.array, zip(*ends, strict=True))
    back = -extent
    ahead = np.maximum(((point - last) * heading).sum(axis=1), 0) + 2.5 * extent + 2 * mask.voxel_um.max()

    def share_at(distance: np.ndarray) -> np.ndarray:
        found = cut(mask, centres := last + distance[:, None] * heading, heading, reach, outlines=False)
        is_same = np.linalg.norm(found["centre_um"] - centres, axis=1) < extent + mask.voxel_um.max()
        return found["area_um2"] * is_same / area

    def falls_to(share: float) -> np.ndarray:
        low, high = back, ahead
        for _ in range(_HALVINGS):
            goes_on = share_at(middle := (low + high) / 2) > share
            low, high = np.where(goes_on, middle, low), np.where(goes_on, high, middle)
        return (low + high) / 2

    narrowing, closing = falls_to(_NARROWING), falls_to(_CLOSING)
    gap = closing - narrowing
    fraying = _FRAYED_VOXELS * np.linalg.norm(heading * mask.voxel_um, axis=1)
    roundness = np.interp(gap / np.maximum(_CAP_GAP * np.sqrt(area / np.pi), fraying), _LIKE_A_CAP, (0, 1))
    distance = closing - np.minimum((0.5 + 1.5 * roundness) * gap, 0.9 * extent)
    faces = np.where(heading > 0, np.array(mask.shape) - 0.5, -0.5) * mask.voxel_um
    leaving = np.divide(faces - last, heading, out=np.full_like(last, np.inf), where=heading != 0).min(axis=1)
    # A vessel that leaves at a slant loses its section slowly, as a cap does.
    distance = np.where(leaving < closing + mask.voxel_um.min(), leaving, distance)
    return np.where(heading.any(axis=1, keepdims=True), last + distance[:, None] * heading, point)
