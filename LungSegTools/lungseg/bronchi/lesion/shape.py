"""A lesion, and its distances from the parts of a lung."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import pdist

from lungseg.errors import InputError
from lungseg.imaging.morphology import components, distance_mm
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume, bounding_box

Point = tuple[float, float, float]
USUAL_MARGIN_MM = 20.0
LARGEST_DIAMETER_MM = 200.0  # a larger mask is a lung or a body, not a lesion
_BALL_VOXELS = 48  # across a ball, which keeps its surface within 1% of the diameter
_SOLID_SHARE, _PART_SOLID_SHARE = 0.8, 0.1
_SURFACE_POINTS = 40_000  # more than this adds time and no accuracy


@dataclass(frozen=True)
class Gap:
    """The shortest line from a lesion's surface to a part of the lung."""

    length_mm: float
    line_ras: tuple[Point, Point]


@dataclass(frozen=True)
class Lesion:
    """A mask on a small grid of its own. With several `parts`, the diameter is that of the longest."""

    mask: Volume
    diameter_mm: float
    parts: int = 1
    # The share of its volume that is solid, and the diameter of the largest solid part; None without the CT.
    solid_share: float | None = None
    solid_mm: float | None = None
    # Sentences on what makes an automatic outline less sure.
    doubts: tuple[str, ...] = ()

    @classmethod
    def from_mask(cls, mask: Volume) -> "Lesion":
        """Every non-zero voxel of `mask`, on any grid."""
        mask = mask.like(mask.array != 0).trimmed()
        if not mask.array.size:
            raise InputError("The lesion mask is empty; paint the lesion, or give its centre and diameter.")
        too_large = InputError(
            f"The lesion mask is more than {LARGEST_DIAMETER_MM:g} mm across; mark the lesion alone."
        )
        if np.count_nonzero(mask.array) * mask.grid.voxel_ml > np.pi / 6000 * LARGEST_DIAMETER_MM**3:
            raise too_large
        parts = mask.like(components(mask.array))
        points, owners = surface_points(parts)
        order = np.argsort(owners, kind="stable")
        pieces = np.split(points[order], np.flatnonzero(np.diff(owners[order])) + 1)
        diameter_mm = max(map(longest_mm, pieces))
        if diameter_mm > LARGEST_DIAMETER_MM:
            raise too_large
        return cls(mask, diameter_mm, len(pieces))

    @classmethod
    def ball(cls, centre_ras: ArrayLike, diameter_mm: float) -> "Lesion":
        if not 1 <= diameter_mm <= LARGEST_DIAMETER_MM:
            raise InputError(f"Give the lesion's diameter in millimetres, from 1 to {LARGEST_DIAMETER_MM:g}.")
        centre, radius = np.asarray(centre_ras, float), diameter_mm / 2
        if not np.isfinite(centre).all():
            raise InputError("Give the lesion's centre as three numbers, in RAS millimetres.")
        grid = Grid.upright(centre - radius, centre + radius, diameter_mm / _BALL_VOXELS)
        points = grid.to_ras(np.moveaxis(np.indices(grid.shape), 0, -1))
        return cls(Volume(np.linalg.norm(points - centre, axis=-1) < radius, grid), float(diameter_mm))

    @property
    def default_margin_mm(self) -> float:
        return min(USUAL_MARGIN_MM, float(max(round(self.diameter_mm), 1)))

    @property
    def volume_ml(self) -> float:
        return len(self.voxels_ras) * self.mask.grid.voxel_ml

    @cached_property
    def axial_mm(self) -> tuple[float, float]:
        """The longest diameter in any axial plane, and the width at right angles to it."""
        steps_ras = np.abs(self.mask.grid.index_to_ras[:3, :3])
        planes = np.rint((self.voxels_ras[:, 2] - self.voxels_ras[0, 2]) / steps_ras[2].max())
        pixel_mm, best = float(steps_ras[:2].max(axis=1).mean()), (0.0, 0.0)
        for plane in np.unique(planes):
            points = self.voxels_ras[planes == plane, :2]
            if len(points) > 3:
                points = points[ConvexHull(points, qhull_options="QJ").vertices]
            chords = (points[:, None] - points).reshape(-1, 2)
            x, y = chords[np.hypot(*chords.T).argmax()]
            length_mm = float(np.hypot(x, y))
            best = max(best, (length_mm, float(np.ptp(points @ (-y, x))) / max(length_mm, 1e-9)))
        return best[0] + pixel_mm, best[1] + pixel_mm

    @property
    def texture(self) -> str:
        """ "solid", "part-solid" or "ground-glass"; empty if the CT has not been measured."""
        if self.solid_share is None:
            return ""
        if self.solid_share >= _SOLID_SHARE:
            return "solid"
        return "part-solid" if self.solid_share >= _PART_SOLID_SHARE else "ground-glass"

    @property
    def description(self) -> str:
        """Its size and density in one line."""
        long_mm, short_mm = self.axial_mm
        text = (
            f"{self.diameter_mm:.0f} mm at its longest, {long_mm:.0f} \N{MULTIPLICATION SIGN} {short_mm:.0f} mm "
            f"axially, {self.volume_ml:.2f} mL"
        )
        if self.solid_share is None:
            return text
        core = f", over {self.solid_mm:.0f} mm" if self.texture == "part-solid" else ""
        return f"{text}; {self.texture} ({self.solid_share:.0%} solid{core})"

    @cached_property
    def centre_ras(self) -> np.ndarray:
        """The lesion's voxel nearest to its centre of mass."""
        points = self.voxels_ras
        return points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]

    @cached_property
    def voxels_ras(self) -> np.ndarray:
        return self.mask.grid.to_ras(np.argwhere(self.mask.array))

    @cached_property
    def _surface(self) -> KDTree:
        points = surface_points(self.mask)[0]
        return KDTree(points[:: -(-len(points) // _SURFACE_POINTS)])

    def distances_mm(self, points_ras: np.ndarray) -> np.ndarray:
        """How far each point (n, 3) is from the lesion's surface; 0 within it."""
        return np.where(self.mask.at(points_ras), 0.0, self._surface.query(points_ras)[0])

    def nearest_ras(self, point_ras: np.ndarray) -> np.ndarray:
        """The nearest point of the surface."""
        return self._surface.data[self._surface.query(point_ras)[1]]

    def overlaps(self, other: "Lesion") -> bool:
        return bool(self.mask.at(other.voxels_ras).any() or other.mask.at(self.voxels_ras).any())

    def gaps(self, labels: Volume, wanted: Iterable[int]) -> dict[int, Gap]:
        """The shortest line from the lesion's surface to the surface of each `wanted` label."""
        wanted = sorted(wanted)
        box = bounding_box((labels.array >= wanted[0]) & (labels.array <= wanted[-1]))
        points, owners = surface_points(labels.crop(box))
        low, high = self._surface.mins, self._surface.maxes
        at_least = np.linalg.norm(points - np.clip(points, low, high), axis=1)
        gaps = {}
        for label in wanted:
            own = np.flatnonzero(owners == label)
            # Only points nearer to the lesion's box than a first guess is to the lesion can beat it.
            guess_mm = self._surface.query(points[own[at_least[own].argmin()]])[0] + 1e-6
            near = points[own[at_least[own] <= guess_mm]]
            lengths, nearest = self._surface.query(near, distance_upper_bound=guess_mm)
            best = lengths.argmin()
            line = tuple(self._surface.data[nearest[best]].tolist()), tuple(near[best].tolist())
            gaps[label] = Gap(float(lengths[best]), line)
        return gaps

    def with_margin(self, margin_mm: float) -> Volume:
        """The lesion and everything within `margin_mm` of it, for display."""
        low, high = self.mask.grid.bounds_ras()
        step_mm = max(0.5, float((high - low).max() + 2 * margin_mm) / 160)
        reach_mm = margin_mm + self.mask.grid.spacing_mm.max() + step_mm
        fine = resample(self.mask, Grid.upright(low - reach_mm, high + reach_mm, step_mm))
        return fine.like(distance_mm(fine.array, step_mm) <= margin_mm)


def longest_mm(points_ras: np.ndarray) -> float:
    """The greatest distance between any two points of a surface."""
    return float(pdist(points_ras[ConvexHull(points_ras).vertices]).max())


def surface_points(labels: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The centre of each voxel face on a label's surface, in RAS, and that label.

    Faces rather than voxel centres make a distance run from surface to surface at any slice thickness.
    """
    padded = np.pad(labels.array, 1)
    values = padded.ravel()
    indices, owners = [], []
    for axis, stride in enumerate((padded[0].size, padded.shape[2], 1)):
        before = np.flatnonzero(values[:-stride] != values[stride:])
        for side in (values[before], values[before + stride]):
            index = np.unravel_index(before.compress(side > 0), padded.shape)
            indices.append(index + (np.eye(3)[axis, :, None] / 2 - 1))
            owners.append(side.compress(side > 0))
    return labels.grid.to_ras(np.concatenate(indices, axis=1).T), np.concatenate(owners)
