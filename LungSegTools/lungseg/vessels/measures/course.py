"""The course of one branch while it is being centred."""

from dataclasses import dataclass, field

import numpy as np

from lungseg.vessels.graph.branch import Branch, distances_along, interpolated, unit
from lungseg.vessels.measures.bricks import Bricks
from lungseg.vessels.measures.ends import End
from lungseg.vessels.measures.sections import SECTION
from lungseg.vessels.measures.sketch import SPREAD

# The extent of a disc over its spread.
EXTENT_SPREADS = 1.4
# Sections lie this many extents apart, and at least so many voxels.
_SPACING_EXTENTS, _SPACING_VOXELS = 0.6, 3.0
# A section this much larger than those near it takes in another vessel; one this much smaller lies in a cap.
_MERGED, _CAPPED = 1.15, 0.85
# Away from the ends, a section that differs from its neighbours by this factor is replaced by them.
_OUTLIER = 1.4
_NEAR_SECTIONS = 10
# Over a shorter stretch than this, a bend cannot be told from the steps of the voxels.
_BEND_VOXELS = 12
# A fork disturbs the sections within so many extents.
_FORK_EXTENTS = 5


@dataclass(eq=False)
class Course:
    """`ends_um` are its two nodes, `free` says which of them are tips, and `sections` lie at `centres_um`."""

    nodes: tuple[int, int]
    free: tuple[bool, bool]
    ends_um: np.ndarray
    centres_um: np.ndarray
    extent_um: float
    reach_um: float
    voxel_um: np.ndarray
    sections: np.ndarray = field(default_factory=lambda: np.zeros(0, SECTION))
    headings: np.ndarray = field(default_factory=lambda: np.zeros((2, 3)))
    settled: bool = False

    @classmethod
    def of(cls, rough: Branch, free: tuple[bool, bool], mask: Bricks) -> "Course":
        spreads = np.sort(rough.values[1:-1, SPREAD] if len(rough.values) > 2 else rough.values[:, SPREAD])
        extent = max(EXTENT_SPREADS * spreads[len(spreads) // 2], mask.voxel_um.min())
        reach = 2.2 * spreads[3 * len(spreads) // 4] + 2 * mask.voxel_um.max()
        ends = rough.points_um[[0, -1]]
        return cls((rough.start, rough.end), free, ends, rough.points_um[1:-1], extent, reach, mask.voxel_um)

    def planes(self) -> tuple[np.ndarray, np.ndarray]:
        """Where to cut next, and across which directions."""
        points = np.concatenate([self.ends_um[:1], self.centres_um, self.ends_um[1:]])
        along = distances_along(points)
        spacing = max(_SPACING_EXTENTS * self.extent_um, _SPACING_VOXELS * self.voxel_um.min())
        count = max(round(along[-1] / spacing), 3)
        places = (np.arange(count) + 0.5) * along[-1] / count
        span = max(self.extent_um, spacing, 1.5 * self.voxel_um.max())
        before, here, after = interpolated(
            points, along, np.add.outer((-span, 0, span), places).ravel()
        ).reshape(3, -1, 3)
        return here, unit(after - before)

    def follow(self, sections: np.ndarray, centres_um: np.ndarray, normals: np.ndarray) -> None:
        """Take up the `sections` that were found on its `planes`."""
        kept, rows = self._clean(sections, distances_along(centres_um))
        # Where no section is clean, the line stays where it was.
        unclear = np.ones(len(sections), bool)
        unclear[rows] = False
        sections["whole"], sections["centre_um"][unclear] = ~unclear, centres_um[unclear]
        self.sections, self.centres_um, clean = sections[kept], sections["centre_um"][kept], sections[rows]
        if not len(rows):
            # The window may have been too small.
            self.settled, self.reach_um = self.reach_um > 4 * self.extent_um, 1.4 * self.reach_um
            return
        extents = np.sort(clean["extent_um"])
        self.extent_um = max(extents[len(extents) // 2], self.voxel_um.min())
        self.reach_um = (1.35 if 2 * len(rows) > len(self.sections) else 2) * extents[
            -1
        ] + 2 * self.voxel_um.max()
        moved = np.abs(clean["centre_um"] - centres_um[rows]).max()
        self.settled = moved < 0.05 * self.extent_um + self.voxel_um.max()
        self.headings = self._headings() if len(self.centres_um) > 1 else normals[rows[0]] * [[-1], [1]]
        for side in (0, 1):
            if self.free[side]:
                last, heading = self.centres_um[-side], self.headings[side]
                self.ends_um[side] = last + max((self.ends_um[side] - last) @ heading, 0) * heading

    def _headings(self) -> np.ndarray:
        """Outwards at each end. A chord lags behind a bend, by half as much if it is half as long."""
        along = distances_along(self.centres_um)
        span = min(max(3 * self.extent_um, 4 * self.voxel_um.max()), along[-1])
        inner = interpolated(self.centres_um, along, (span, along[-1] - span, span / 2, along[-1] - span / 2))
        far, near = unit(self.centres_um[[0, -1]] - inner.reshape(2, 2, 3))
        return unit(2 * near - far) if span > _BEND_VOXELS * self.voxel_um.max() else far

    def _clean(self, sections: np.ndarray, along_um: np.ndarray) -> tuple[slice, np.ndarray]:
        """The sections that no end disturbs, and the rows of those that show this vessel alone and whole."""
        rows, areas, clipped = np.flatnonzero(sections["whole"]), sections["area_um2"], sections["clipped"]
        # Caps go first, or their small sections would make the true ones look merged.
        for side in sorted((0, 1), key=lambda side: not self.free[side]):
            if len(rows) < 2:
                break
            inwards = rows[::-1] if side else rows
            from_end = abs(along_um[inwards] - along_um[-side]) / self.extent_um
            if self.free[side]:
                # Against the next section and not the usual one, since a vessel may taper.
                following = np.append(inwards[1:], inwards[-1])
                spoilt = areas[inwards] < _CAPPED * areas[following]
                spoilt &= from_end * self.extent_um < 1.5 * sections["extent_um"][following]
                spoilt |= clipped[inwards] & (from_end < 3) & ~clipped[rows].all()
            else:
                near = np.sort(areas[inwards[:_NEAR_SECTIONS]])
                spoilt = (areas[inwards] > _MERGED * near[len(near) // 4]) & (from_end < _FORK_EXTENTS)
            rows = np.sort(inwards[spoilt.argmin() :])
        if len(rows) > 4:
            windows = (np.arange(len(rows)) - 2).clip(0, len(rows) - 5)[:, None] + np.arange(5)
            ratios = areas[rows] / np.sort(areas[rows][windows])[:, 2]
            rows = rows[(ratios < _OUTLIER) & (ratios > 1 / _OUTLIER)]
        if not len(rows):
            return slice(None), rows
        zones = [
            (2 if free else _FORK_EXTENTS) * self.extent_um + 2 * self.voxel_um.max() for free in self.free
        ]
        first = min(rows[0], along_um.searchsorted(zones[0]))
        return slice(first, max(rows[-1] + 1, along_um.searchsorted(along_um[-1] - zones[1]))), rows

    def end(self, side: int) -> End:
        near = self.sections[self.sections["whole"]][:: 1 - 2 * side][:2]
        area = (
            min(near["area_um2"].max(), near["area_um2"][0] / _CAPPED)
            if len(near)
            else np.pi * self.extent_um**2
        )
        extent = max(near["extent_um"].max(), self.voxel_um.min()) if len(near) else self.extent_um
        last = self.centres_um[-side] if len(self.centres_um) else self.ends_um[side]
        return End(self.ends_um[side].copy(), last, self.headings[side], area, extent, self.reach_um)

    def move_end(self, side: int, point_um: np.ndarray) -> None:
        """Sections that then lie beyond the end are no longer this branch's."""
        self.ends_um[side] = point_um
        if len(self.sections) > 1:
            within = (point_um - self.centres_um[:: 1 - 2 * side]) @ self.headings[
                side
            ] > self.voxel_um.min() / 2
            if beyond := int(within.argmax()) if within.any() else len(within) - 1:
                self.sections = self.sections[:-beyond] if side else self.sections[beyond:]
                self.centres_um = self.sections["centre_um"]

    def rough(self) -> Branch:
        """The branch as a sketch would have it, with the long and the short semi-axis of each section after that."""
        points = np.concatenate([self.ends_um[:1], self.centres_um, self.ends_um[1:]])
        sections, clean = self.sections, self.sections["whole"]
        extents = np.where(clean, sections["extent_um"], self.extent_um).clip(self.voxel_um.min() / 2)
        short = np.where(clean, sections["area_um2"] / np.pi / extents, extents)
        values = np.column_stack([extents / EXTENT_SPREADS, sections["long_axis"] * extents[:, None], short])
        return Branch(*self.nodes, points, values[[0, *range(len(values)), -1]])

    def measured(self) -> Branch:
        """Sections that are not clean take their neighbours' radii or, if none is, those of the least."""
        sections = self.sections
        rows = np.flatnonzero(sections["whole"])
        if not len(rows):
            rows = np.where(sections["area_um2"] > 0, sections["area_um2"], np.inf).argmin(keepdims=True)
        known = sections[rows]
        radii = [
            known["perimeter_um"] / (2 * np.pi),
            np.sqrt(known["area_um2"] / np.pi),
            known["inscribed_um"],
        ]
        # A vessel that no plane met is thinner than a voxel.
        values = np.column_stack([*np.maximum(radii, self.voxel_um.min() / 2), known["flattening"]])
        values = interpolated(values, rows, np.arange(len(sections)))
        values = np.column_stack([values, sections["whole"] & ~sections["clipped"]])
        points = np.concatenate([self.ends_um[:1], self.centres_um, self.ends_um[1:]])
        # One pass of a Gaussian would cut the bends short; what it took is smoothed likewise and put back.
        along = distances_along(points)
        smooth = _blurred(points, along, self.voxel_um.max())
        points = smooth + _blurred(points - smooth, along, self.voxel_um.max())
        return Branch(*self.nodes, points, values[[0, *range(len(values)), -1]])


def _blurred(points: np.ndarray, along_um: np.ndarray, voxel_um: float) -> np.ndarray:
    """Over a voxel or two along the line, whose steps would otherwise add to its length. Its ends stay."""
    places = along_um + voxel_um * np.array([[-2], [-1], [0], [1], [2]]) * np.minimum(
        np.minimum(along_um, along_um[-1] - along_um) / (2 * voxel_um), 1
    )
    return interpolated(points, along_um, places.ravel()).reshape(5, -1, 3).mean(axis=0)
