"""A first look at what lies under a click: rays from it, each of which ends where lung begins.

A ray that runs on into the chest wall or along a vessel has no end, so the ends surround the lesion alone.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lungseg.bronchi.lesion.sampling import directions, surroundings, values_at
from lungseg.errors import InputError
from lungseg.imaging.volume import Volume

# Nearly every lesion is found within the first reach, at a tenth of the cost.
_REACHES_MM = 28.0, 75.0
_STEPS_MM = np.concatenate([np.arange(0, 12, 0.3), np.arange(12, _REACHES_MM[-1], 0.7)])
_SHARP_MM, _SOFT_MM = 0.4, 0.9  # blur: ground glass needs more to stand out from noise
LUNG_HU, _FAT_HU, _RIB_HU = -500, -30, 200
_LEAST_FAT_HU, _WALL_MM = -160, 5.0
_LEAST_CONTRAST_HU, _SOLID_CONTRAST_HU, _HALO_HU = 70, 400, 110
# Radiologists draw the edge this far from the lung's value to the lesion's, by the contrast between them.
_EDGE_CONTRAST_HU, _EDGE_SHARE = (200, 700), (0.41, 0.38)
_LONGEST_RAY = 2.2  # times the median; a longer one has left the lesion
_FEWEST_ENDS = 20
MASS_RADIUS_MM = 9.0
_REMEDY = "click in the middle of the lesion"


class NoLesion(InputError):
    """There is nothing to outline at a point. `reason` says what is there; with `may_insist`, only by its shape."""

    def __init__(self, reason: str, may_insist: bool = False) -> None:
        super().__init__(f"No lesion was found at that point: {reason}; {_REMEDY}.")
        self.reason, self.may_insist = reason, may_insist

    def __reduce__(self) -> tuple[type, tuple[str, bool]]:
        return NoLesion, (self.reason, self.may_insist)


IN_LUNG = "it lies in air or in lung of ordinary density"
IN_TISSUE = "it lies in the chest wall, the mediastinum or other tissue outside the lung"


@dataclass(frozen=True)
class Star:
    """Rays from `centre_ras` through a lesion of `level_hu` that lies in lung of `lung_hu`."""

    image: Volume
    centre_ras: np.ndarray
    level_hu: float
    lung_hu: float

    @property
    def contrast_hu(self) -> float:
        """Calcium and contrast medium count as soft tissue."""
        return min(self.level_hu, 0) - self.lung_hu

    @property
    def edge_hu(self) -> float:
        return (
            self.lung_hu
            + float(np.interp(self.contrast_hu, _EDGE_CONTRAST_HU, _EDGE_SHARE)) * self.contrast_hu
        )

    @cached_property
    def _profiles(self) -> np.ndarray:
        return values_at(self.image, self.centre_ras + directions()[:, None] * _STEPS_MM[:, None])

    @cached_property
    def _stops(self) -> np.ndarray:
        return _first(~(self._profiles >= self.edge_hu))

    @cached_property
    def lengths_mm(self) -> np.ndarray:
        return _STEPS_MM[self._stops]

    @cached_property
    def _last_hu(self) -> np.ndarray:
        return self._profiles[np.arange(len(self._stops)), self._stops]

    @cached_property
    def _reach_lung(self) -> np.ndarray:
        """Air at the end of a long ray through fat or a rib lies beyond the skin, or in the other lung."""
        ends_in_air = self._last_hu < self.edge_hu
        if not _FAT_HU < self.level_hu < _RIB_HU:
            return ends_in_air
        is_other = ((self._profiles < _FAT_HU) & (self._profiles > _LEAST_FAT_HU)) | (
            self._profiles > _RIB_HU
        )
        other_mm = (is_other & (self.lengths_mm[:, None] - 3 > _STEPS_MM)) @ np.gradient(_STEPS_MM)
        return ends_in_air & ((other_mm < _WALL_MM) | (self.lengths_mm < 2 * MASS_RADIUS_MM))

    @cached_property
    def radius_mm(self) -> float:
        return float(np.median(self.lengths_mm[self._reach_lung])) if self._reach_lung.any() else np.inf

    @cached_property
    def ended(self) -> np.ndarray:
        """Which rays end on the lesion's own surface."""
        return self._reach_lung & (self.lengths_mm <= _LONGEST_RAY * self.radius_mm + 1)

    @property
    def is_found(self) -> bool:
        return bool(self.ended.sum() >= _FEWEST_ENDS)

    @property
    def free_share(self) -> float:
        """The share of directions in which lung borders the lesion, of those that the image shows."""
        unseen = np.isnan(self._last_hu) & (self.lengths_mm < _LONGEST_RAY * self.radius_mm)
        return float(self.ended.sum() / max((~unseen).sum(), 1))

    @property
    def ends_ras(self) -> np.ndarray:
        """Points on the surface. A mass against the chest wall also ends at the fat and the ribs behind it."""
        lengths_mm, known = self.lengths_mm, self.ended
        if self.radius_mm > MASS_RADIUS_MM and _FAT_HU < self.level_hu < _RIB_HU:
            behind_mm = _STEPS_MM[_first(~((self._profiles > _FAT_HU) & (self._profiles < _RIB_HU)))]
            lengths_mm = np.where(known, lengths_mm, behind_mm - 1)
            known = known | (behind_mm < 1.2 * self.radius_mm)
        return self.centre_ras + directions()[known] * lengths_mm[known, None]

    def beyond(self, low_mm: float, high_mm: float) -> np.ndarray:
        """The values at this distance outside the surface."""
        past_mm = _STEPS_MM - self.lengths_mm[:, None]
        values = self._profiles[(past_mm >= low_mm) & (past_mm <= high_mm) & self.ended[:, None]]
        return values[np.isfinite(values)]

    def refined(self) -> "Star":
        """The same from nearer to the middle, with the values that these rays have seen."""
        if not self.is_found:
            return self
        lengths_mm = self.lengths_mm[self.ended]
        shift = np.average(directions()[self.ended] * lengths_mm[:, None], axis=0, weights=lengths_mm**2)
        centre = self.centre_ras + 0.75 * shift
        if not values_at(self.image, centre[None])[0] >= self.edge_hu:
            centre = self.centre_ras
        along = _STEPS_MM / lengths_mm[:, None]
        inner = self._profiles[self.ended][(along >= 0.2) & (along <= 0.6)]
        outer = self.beyond(3, 12)
        outer = outer[outer < max(LUNG_HU, self.edge_hu)]
        return Star(
            self.image,
            centre,
            float(np.percentile(inner, 60)) if inner.size else self.level_hu,
            float(np.median(outer)) if outer.size else self.lung_hu,
        )


def _first(is_out: np.ndarray) -> np.ndarray:
    """The first step of each ray that is out, or else its last."""
    is_out[:, 0], is_out[:, -1] = False, True
    return is_out.argmax(axis=1)


def find_star(ct: Volume, point_ras: np.ndarray) -> Star:
    """Raises `NoLesion` where nothing stands out from lung."""
    index = ct.grid.to_index(point_ras)
    if not ((index > -0.51) & (index < np.array(ct.grid.shape) - 0.49)).all():
        raise NoLesion("it lies outside the scan (for DICOM's LPS, change the sign of the first two numbers)")
    near_mm, far_mm = _REACHES_MM
    star = _star_within(ct, point_ras, near_mm)
    if star is None or _LONGEST_RAY * star.radius_mm + 8 > near_mm or star.ended.mean() < 0.6:
        star = _star_within(ct, point_ras, far_mm)
    if star is None:
        raise NoLesion(IN_TISSUE)
    if star.contrast_hu < _LEAST_CONTRAST_HU:
        raise NoLesion(IN_LUNG)
    return star


def _star_within(ct: Volume, point_ras: np.ndarray, reach_mm: float) -> Star | None:
    soft = surroundings(ct, point_ras[None], reach_mm, _SOFT_MM)
    around = values_at(soft, point_ras + directions()[:, None] * _STEPS_MM[reach_mm > _STEPS_MM, None])
    if (lung := around[around < LUNG_HU]).size < 100:
        return None
    lung_hu = float(np.percentile(lung, 40))
    # A click on the very edge moves inside.
    close = (point_ras + directions(30)[:, None] * np.array([[0], [0.7], [1.4]])).reshape(-1, 3)
    contrasts = np.nan_to_num(values_at(soft, close) - lung_hu)
    start = 0 if contrasts[0] >= 0.7 * contrasts.max() else contrasts.argmax()
    if contrasts[start] < _LEAST_CONTRAST_HU:
        raise NoLesion(IN_LUNG)
    star = Star(soft, close[start], lung_hu + float(contrasts[start]), lung_hu).refined().refined()
    if not star.is_found:
        return None
    if star.radius_mm < MASS_RADIUS_MM and (star.contrast_hu > _SOLID_CONTRAST_HU or star.radius_mm < 3):
        star = replace(star, image=surroundings(ct, point_ras[None], reach_mm, _SHARP_MM)).refined()
    star = _with_halo(star.refined(), soft)
    return star if star.is_found else None


def _with_halo(star: Star, soft: Volume) -> Star:
    """A click on the solid part of a part-solid lesion takes in the ground glass around it."""
    halo, far = star.beyond(1.5, 3), star.beyond(6, 20)
    far = far[far < LUNG_HU]
    # Around a mass it is collapsed lung, and along the chest wall the blur of the pleura.
    if not halo.size or not far.size or star.radius_mm > 1.5 * MASS_RADIUS_MM or star.free_share < 0.7:
        return star
    halo_hu, lung_hu = float(np.median(halo)), float(np.percentile(far, 40))
    if halo_hu - lung_hu < _HALO_HU:
        return star
    level_hu = halo_hu + _HALO_HU / 2
    return replace(Star(soft, star.centre_ras, level_hu, lung_hu).refined(), level_hu=level_hu)
