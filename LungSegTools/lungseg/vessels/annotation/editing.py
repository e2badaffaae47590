"""Edits of one region's labels. None of them changes a voxel that is painted already."""

import numpy as np
from scipy import ndimage

from lungseg.errors import InputError
from lungseg.imaging import boxes
from lungseg.imaging.morphology import components, depth_mm
from lungseg.imaging.volume import bounding_box
from lungseg.vessels.classes import CLASSES, UNKNOWN

# How far a click may miss a thin vessel, in voxels.
_CLICK_REACH = 3
MAX_GAP = 20
# How far a vessel may move sideways from one slice to the next, in voxels.
_MAX_SLOPE = 1.5


def filled(labels: np.ndarray, where: np.ndarray, label: int | np.ndarray) -> np.ndarray:
    return np.where(where & (labels == UNKNOWN), np.asarray(label, np.uint8), labels)


def piece_at(mask: np.ndarray, index: np.ndarray) -> np.ndarray:
    """The connected part of a mask, or of one class of it, that a click at `index` means."""
    at = np.clip(np.rint(index).astype(int), 0, np.array(mask.shape) - 1)
    near = boxes.widened(boxes.box_between(at, at + 1), _CLICK_REACH, mask.shape)
    candidates = np.argwhere(mask[near]) + boxes.start_of(near)
    distances = np.linalg.norm(candidates - index, axis=1)
    if not (distances <= _CLICK_REACH).any():
        raise InputError("Nothing is suggested there; click on a suggested vessel.")
    pieces = components(mask)
    return pieces == pieces[tuple(candidates[distances.argmin()])]


def interpolated(labels: np.ndarray) -> np.ndarray:
    """Join each vessel that is painted on a single slice to the nearest sections of its class on either side.

    The shape is blended along the line between the two sections, which therefore need not overlap.
    """
    joined = labels
    for label in CLASSES:
        if (vessel := labels == label).any():
            joined = filled(joined, _between_sections(vessel), label)
    if np.array_equal(joined, labels):
        raise InputError(f"Nothing to join; paint the same vessel on two slices, at most {MAX_GAP} apart.")
    return joined


def _between_sections(vessel: np.ndarray) -> np.ndarray:
    pieces, added = components(vessel), np.zeros(vessel.shape, bool)
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        if 1 not in (size := boxes.shape_of(box)):
            continue
        axis = size.index(1)
        planes, result, at = np.moveaxis(pieces, axis, 0), np.moveaxis(added, axis, 0), box[axis].start
        section = planes[at] == number
        distance = depth_mm(~section, 1)
        for direction in (-1, 1):
            for gap in range(2, MAX_GAP + 1):
                if not 0 <= (other := at + direction * gap) < len(planes):
                    break
                if (partner := _partner(planes[other] > 0, distance, gap)) is not None:
                    for step, shape in enumerate(_between(section, partner, gap), 1):
                        result[at + direction * step] |= shape
                    break
    return added


def _partner(plane: np.ndarray, distance: np.ndarray, gap: int) -> np.ndarray | None:
    """The section on `plane` that is nearest, if it is near enough to be the same vessel."""
    if not plane.any():
        return None
    nearest = np.where(plane, distance, np.inf).argmin()
    if distance.flat[nearest] > min(_MAX_SLOPE * gap, MAX_GAP / 2):
        return None
    sections = components(plane, 8)
    return sections == sections.flat[nearest]


def _between(first: np.ndarray, last: np.ndarray, gap: int) -> list[np.ndarray]:
    box = bounding_box((first | last)[None], 2)[1:]
    depths = [depth_mm(each[box], 1) - depth_mm(~each[box], 1) for each in (first, last)]
    move = np.subtract(ndimage.center_of_mass(last[box]), ndimage.center_of_mass(first[box]))
    shapes = []
    for share in np.arange(1, gap) / gap:
        forward, back = (
            ndimage.shift(depth, move * part, order=1, mode="constant", cval=-MAX_GAP)
            for depth, part in zip(depths, (share, share - 1), strict=True)
        )
        shapes.append(np.zeros(first.shape, bool))
        shapes[-1][box] = (1 - share) * forward + share * back > 0
    return shapes
