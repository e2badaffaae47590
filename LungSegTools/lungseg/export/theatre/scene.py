"""A case and its plans as surfaces, for the viewer and the sheet alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from lungseg.bronchi.named_trees import ARTERY, BRONCHUS, MASK_KINDS, VEIN, NamedTree, midline_mm
from lungseg.bronchi.planning.cuts import Cut
from lungseg.bronchi.planning.result import Plan
from lungseg.export.theatre.meshes import Surface, disc, joined, smooth_surface, tubes
from lungseg.imaging import anatomy
from lungseg.imaging.resample import resample, upright
from lungseg.imaging.volume import Grid, Volume

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

TREE_COLOURS = {BRONCHUS: (238, 226, 190), ARTERY: anatomy.ARTERY_COLOUR, VEIN: anatomy.VEIN_COLOUR}
CUT_COLOUR, KEEP_COLOUR = (255, 60, 220), (70, 220, 70)
LUNG_STEP_MM, _TREE_STEP_MM = 3.5, 1.4
# Thinner branches are drawn as tubes along their centrelines, since thick slices break up their masks.
_TUBE_RADIUS_MM = 2.2
_MOST_TUBES = 6000


@dataclass(frozen=True, eq=False)
class DrawnTree:
    """`branches` has the branch of each point of `surface`."""

    named: NamedTree
    surface: Surface
    branches: np.ndarray

    def gone(self, plan: Plan) -> np.ndarray:
        """Which points leave with the specimen."""
        points, tree = self.surface.points_ras, self.named.tree
        if plan.is_wedge:
            return plan.removed().at(points)
        goes = np.zeros(len(tree.branches), bool)
        for root in plan.divided.get(self.named.kind, ()):
            goes[tree.span(root)] = True
        gone = goes[self.branches]
        for cut in (cut for cut in plan.cuts if cut.kind == self.named.kind):
            offsets, span = points - cut.point_ras, tree.span(cut.branch)
            stump_mm = (
                np.linalg.norm(tree.branches[cut.branch].points_ras[0] - cut.point_ras) + cut.diameter_mm
            )
            is_stump = (offsets @ cut.direction_ras < 0) & (np.linalg.norm(offsets, axis=1) < stump_mm)
            gone &= ~(is_stump & (self.branches >= span.start) & (self.branches < span.stop))
        return gone


@dataclass(frozen=True, eq=False)
class Scene:
    case: "Case"

    def drawn(self, named: NamedTree) -> DrawnTree:
        return _drawn(named, self.case.masks()[MASK_KINDS[named.kind]])

    @cached_property
    def coarse_segments(self) -> Volume | None:
        return self.case.segments and upright(self.case.segments.trimmed(), LUNG_STEP_MM)

    @cached_property
    def segments(self) -> dict[int, Surface]:
        if (coarse := self.coarse_segments) is None:
            return {}
        found = {n: smooth_surface(coarse.like(coarse.array == n), LUNG_STEP_MM) for n in anatomy.SEGMENTS}
        return {label: surface for label, surface in found.items() if len(surface.faces)}

    def sides(self, drawn: DrawnTree) -> np.ndarray:
        """The side of each point: by its name, else by its place, and 0 for what lies in the middle."""
        named = np.array([getattr(drawn.named.table.get(n), "side", 0) for n in range(256)])
        sides, right_mm = (
            named[drawn.named.labels[drawn.branches]],
            drawn.surface.points_ras[:, 0] - midline_mm(self.case),
        )
        if drawn.named.kind == BRONCHUS:
            return sides
        return np.where(sides, sides, np.where(right_mm > 0, anatomy.RIGHT, anatomy.LEFT))

    def divided_segments(self, plan: Plan) -> dict[int, tuple[Surface, Surface]]:
        """For each segment that the plan takes from, the part that goes and the part that stays."""
        assert self.coarse_segments is not None
        coarse = self.coarse_segments
        removed, parts = resample(plan.removed(), coarse.grid).array, {}
        for label in set(np.unique(coarse.array[removed]).tolist()) & self.segments.keys():
            own = coarse.array == label
            # Slivers come only from resampling.
            if plan.is_wedge or plan.kind == "subsegments" or label in plan.chosen.labels:
                is_whole = plan.kind == "segments" and not plan.is_wedge
                goes, stays = (own, own & False) if is_whole else (own & removed, own & ~removed)
                parts[label] = (
                    self.segments[label] if is_whole else smooth_surface(coarse.like(goes), LUNG_STEP_MM),
                    smooth_surface(coarse.like(stays), LUNG_STEP_MM),
                )
        return parts


def lesion_surface(plan: Plan) -> Surface:
    return smooth_surface(
        plan.lesion.mask, plan.lesion.diameter_mm / 36, plan.lesion.mask.grid.spacing_mm.min() / 2
    )


def cut_surface(cut: Cut) -> Surface:
    return disc(cut.point_ras, cut.direction_ras, 0.6 * cut.diameter_mm + 1.5)


def _drawn(named: NamedTree, mask: Volume) -> DrawnTree:
    tree = named.tree
    own = [branch for branch in tree.branches if named.labels[branch.id] and branch.length_mm > 0]
    thin = [branch for branch in own if branch.radius_mm < _TUBE_RADIUS_MM]
    thin = sorted(thin, key=lambda branch: -named.subtree_mm[branch.id])[:_MOST_TUBES]
    twigs, numbers = tubes([b.points_ras for b in thin], [max(b.radius_mm, 0.5) for b in thin])
    surfaces, owners = [twigs], [np.array([branch.id for branch in thin], int)[numbers]]
    if thick := [branch for branch in own if branch.radius_mm >= _TUBE_RADIUS_MM]:
        line = np.concatenate([branch.points_ras for branch in thick])
        reach_mm = 2 * max(branch.radius_mm for branch in thick) + 5
        grid = Grid.upright(line.min(axis=0) - reach_mm, line.max(axis=0) + reach_mm, _TREE_STEP_MM)
        solid = smooth_surface(resample(mask.trimmed(), grid), _TREE_STEP_MM)
        # A point belongs to the nearest wall, which need not be that of the nearest centreline.
        points, branches = named.samples
        radii_mm = np.array([branch.radius_mm for branch in tree.branches])
        is_thick = radii_mm[branches] >= _TUBE_RADIUS_MM
        found = [
            (apart_mm - radii_mm[branches[among][nearest]], branches[among][nearest])
            for among in (np.ones_like(is_thick), is_thick)
            for apart_mm, nearest in [KDTree(points[among]).query(solid.points_ras)]
        ]
        surfaces.append(solid)
        owners.append(np.where(found[0][0] < found[1][0], found[0][1], found[1][1]))
    return DrawnTree(named, joined(surfaces), np.concatenate(owners))
