"""What lies at a point: a nodule, with a middle that does not depend on where it was clicked, or something else."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lungseg.active.measures import EDGE_LEVELS
from lungseg.active.outline import axial_plane, find_outline, smoothed
from lungseg.bronchi.lesion import Lesion, NoLesion, outline_lesion
from lungseg.bronchi.lesion.rays import find_star
from lungseg.bronchi.lesion.sampling import box_around
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

# Twice the largest nodule. What is outlined as longer is a mass, or the heart or a hilum.
MAX_DIAMETER_MM = 60.0
_CLICK_ERROR_MM = 2.0
_STRAYED = "The outline seems to take in something beside the nodule, so its size is unsure."
_CAVITY_REACH_MM = 25.0
# Even a thin wall is denser than the first, and the cavity is given the second.
_WALL_HU, _CAVITY_HU = -650, -100


@dataclass(frozen=True)
class Nodule:
    """`refusal` says why this is no nodule, and is empty if it is one. `lesion` is whatever could be outlined."""

    centre_ras: np.ndarray
    lesion: Lesion | None = None
    refusal: str = ""

    @property
    def description(self) -> str:
        if self.refusal or self.lesion is None:
            return self.refusal or "It could not be outlined."
        return " ".join([f"Outlined as {self.lesion.description}.", *self.lesion.doubts])


def find_nodule(ct: Volume, point_ras: np.ndarray, *, is_vouched_for: bool = False) -> Nodule:
    """One that `is_vouched_for`, as by a person's mask, is never refused."""
    lesion: Lesion | None
    try:
        lesion, reason = outline_lesion(ct, point_ras), ""
    except NoLesion as error:
        ct = _with_cavity_filled(ct, point_ras)
        lesion, is_nodule = _second_look(ct, point_ras)
        reason = "" if is_nodule else error.reason
    if lesion and lesion.diameter_mm > MAX_DIAMETER_MM:
        lesion, reason = (
            None,
            f"what lies there is over {MAX_DIAMETER_MM:g} mm across, a mass or the mediastinum",
        )
    refusal = f"No nodule at this point: {reason}." if reason and not is_vouched_for else ""
    if lesion is None:
        return Nodule(point_ras, None, refusal)
    if _has_strayed(ct, point_ras, middle_ras := _middle(ct, lesion)):
        return Nodule(point_ras, replace(lesion, doubts=(*lesion.doubts, _STRAYED)), refusal)
    return Nodule(middle_ras, lesion, refusal)


def _has_strayed(ct: Volume, point_ras: np.ndarray, middle_ras: np.ndarray) -> bool:
    """Whether the outline has taken in a neighbour, so that its middle is not that of what the click's slice shows."""
    right, anterior, superior = middle_ras - point_ras
    if np.linalg.norm([right, anterior, superior]) <= _CLICK_ERROR_MM:
        return False
    seen = find_outline(smoothed(axial_plane(ct, point_ras)), EDGE_LEVELS[1])
    radius_mm = np.sqrt(np.mean(seen.radii_mm**2))
    aside_mm = np.linalg.norm(seen.centre_mm - [anterior, right])
    return bool(aside_mm > radius_mm / 2 + _CLICK_ERROR_MM or abs(superior) > radius_mm + _CLICK_ERROR_MM)


def _middle(ct: Volume, lesion: Lesion) -> np.ndarray:
    """The rays' own middle moves smoothly, where that of the mask steps from voxel to voxel."""
    centre_ras = lesion.voxels_ras.mean(axis=0)
    with suppress(NoLesion):
        return find_star(ct, centre_ras).centre_ras
    return centre_ras


def _second_look(ct: Volume, point_ras: np.ndarray) -> tuple[Lesion | None, bool]:
    """From its edge a nodule can look like a vessel, so it is judged again from its middle."""
    lesion = None
    with suppress(NoLesion):
        lesion = outline_lesion(ct, point_ras, insist=True)
        return outline_lesion(ct, _middle(ct, lesion)), True
    return lesion, False


def _with_cavity_filled(ct: Volume, point_ras: np.ndarray) -> Volume:
    """Air at the point that a wall encloses in its axial slice counts as solid. A bronchus then looks like a vessel."""
    box = box_around(ct.grid, point_ras[None], _CAVITY_REACH_MM)
    if not (near := ct.crop(box)).array.size or ct.at(point_ras) > _WALL_HU:
        return ct
    upwards = int(np.abs(ct.grid.index_to_ras[2, :3] / ct.grid.spacing_mm).argmax())
    in_plane = np.expand_dims(ndimage.generate_binary_structure(2, 1), upwards)
    wall = near.array > _WALL_HU
    air = ndimage.binary_fill_holes(wall, in_plane) & ~wall
    parts = near.like(ndimage.label(air)[0])
    if not (own := int(parts.at(point_ras))):
        return ct
    wider = ct.crop(box_around(ct.grid, point_ras[None], MAX_DIAMETER_MM))
    is_cavity = resample(near.like(parts.array == own), wider.grid).array
    return wider.like(np.where(is_cavity, _CAVITY_HU, wider.array))
