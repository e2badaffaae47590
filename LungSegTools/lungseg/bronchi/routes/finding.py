"""Which airways lead nearest to a lesion, and the forks on the way."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from lungseg.bronchi.lesion import Lesion
from lungseg.bronchi.named_trees import NamedTree, named_trees
from lungseg.bronchi.names.lobar import lobes_of_branches
from lungseg.bronchi.names.overview import DOUBTFUL
from lungseg.bronchi.planning.location import locate
from lungseg.bronchi.routes.route import Camera, Fork, Opening, Route, cameras_along
from lungseg.errors import InputError
from lungseg.imaging.anatomy import BRONCHI, LOBAR_OFFSET, LOBES, SEGMENTS, SUBSEGMENTS, TRACHEA
from lungseg.trees.lines import distances_along, points_along
from lungseg.trees.supply import course
from lungseg.trees.vectors import unit

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

USUAL_SCOPE_MM = 4.0  # a thin bronchoscope
_MOST_ROUTES = 3
# An airway mask stops about this short of a lesion that its bronchus enters.
_TOUCHING_MM, _BESIDE_MM = 3.0, 5.0
_TURN_MM = 8.0  # a turn is measured over this much on each side of a fork
# In millimetres of gap: for each millimetre that is inferred, for a tool that must leave the airway at a right
# angle, and for an airway in another lobe, since a needle must not cross a fissure.
_INFERRED_COST, _SIDEWAYS_COST, _FISSURE_COST = 0.25, 8.0, 60.0
_WORSE_BY = 20.0
_DISTINCT_MM = 12.0  # routes that part nearer to their end than this are the same
# A bronchus and its artery run within this distance of each other, and roughly in parallel.
_COMPANION_MM, _COMPANION_COSINE = 6.0, 0.6
_ARTERIES_TRIED, _FEEDING_MM, _SHORTEST_INFERRED_MM = 12, 15.0, 5.0


@dataclass(frozen=True)
class _End:
    """A place at which to leave the visible airway, as an index into the tree's samples."""

    sample: int
    cost: float
    inferred_ras: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    along: str = ""


def find_routes(case: "Case", lesion: Lesion, *, scope_mm: float = USUAL_SCOPE_MM) -> list[Route]:
    """Up to three routes to `lesion`, the best first, for a bronchoscope with this outer diameter."""
    if not 1 <= scope_mm <= 10:
        raise InputError("Give the bronchoscope's outer diameter in millimetres, from 1 to 10.")
    finder = _Finder(case, lesion, scope_mm)
    ends = sorted([*finder.airway_ends(), *finder.artery_ends()], key=lambda end: end.cost)
    routes: list[Route] = []
    for end in ends:
        if len(routes) == _MOST_ROUTES or end.cost > ends[0].cost + _WORSE_BY:
            break
        line = finder.line_to(end.sample)
        if all(_is_distinct(line, other.airway_ras) for other in routes):
            routes.append(finder.route(end))
    return routes


def _is_distinct(line: np.ndarray, other: np.ndarray) -> bool:
    """Whether each goes on for some way after they part."""
    count = min(len(line), len(other))
    shared = int(np.cumprod((line[:count] == other[:count]).all(axis=1)).sum())
    lengths_mm = [distances_along(one[max(shared - 1, 0) :])[-1] for one in (line, other)]
    return min(lengths_mm) > 0 and max(lengths_mm) >= _DISTINCT_MM


class _Finder:
    def __init__(self, case: "Case", lesion: Lesion, scope_mm: float) -> None:
        self.case, self.lesion, self.scope_mm, self.tree = case, lesion, scope_mm, case.tree
        self.bronchi, *vessels = named_trees(case)
        self.arteries: NamedTree | None = vessels[0] if vessels else None
        self.points, self.owners = case.tree.samples
        self.radii_mm = np.array([branch.radius_mm for branch in case.tree.branches])
        self.gaps_mm = (lesion.distances_mm(self.points) - self.radii_mm[self.owners]).clip(0)
        lobes = lobes_of_branches(self.bronchi.labels)
        self.is_astray = (lobes > 0) & ~np.isin(lobes, list(self._lobes()))

    def _lobes(self) -> set[int]:
        """Those that hold the lesion; all for one in or beside a central airway, outside the lungs."""
        try:
            return (
                {SEGMENTS[n].lobe for n in locate(self.lesion, self.case.segments)}
                if self.case.segments
                else {*LOBES}
            )
        except InputError:
            if self.gaps_mm.min() > _FEEDING_MM:
                raise
            return {*LOBES}

    @cached_property
    def carina(self) -> int:
        """The last branch of the trachea."""
        branch, labels = 0, self.bronchi.labels
        while onward := [n for n in self.bronchi.children(branch) if labels[n] == TRACHEA]:
            if self.bronchi.subtree_mm[branch := max(onward, key=self.bronchi.subtree_mm.__getitem__)] < (
                self.bronchi.subtree_mm[0] / 2
            ):
                return self.tree.branches[branch].parent
        return branch

    def line_to(self, sample: int) -> np.ndarray:
        branch = int(self.owners[sample])
        earlier = [self.points[self.owners == n] for n in reversed(self.tree.ancestors(branch))]
        return np.concatenate([*earlier, self.points[np.searchsorted(self.owners, branch) : sample + 1]])

    def _aim(self, sample: int) -> float:
        """The cosine between the airway and the direction of the lesion's middle."""
        line = self.line_to(sample)[::-1]
        heading = unit(line[0] - points_along(line, _TURN_MM))
        return float(heading @ unit(self.lesion.centre_ras - line[0]))

    def airway_ends(self) -> Iterator[_End]:
        """The nearest point of each branch that comes near."""
        usable = (self.bronchi.labels[self.owners] > 0) & (self.owners >= self.carina)
        usable &= (self.owners > self.carina) | (self.gaps_mm < _BESIDE_MM)
        costs = np.where(usable, self.gaps_mm + _FISSURE_COST * self.is_astray[self.owners], np.inf)
        if not usable.any():
            raise InputError("This case has no bronchi to follow; segment it again, or give an airway mask.")
        for branch in np.unique(self.owners[costs <= costs.min() + _WORSE_BY + _SIDEWAYS_COST]):
            own = np.flatnonzero(self.owners == branch)
            sample = int(own[costs[own].argmin()])
            # An airway that has just left its parent is no nearer than the parent was.
            if sample != own[0] or len(own) == 1 or self.gaps_mm[sample] > self.gaps_mm[own].min():
                yield _End(sample, float(costs[sample]) + _SIDEWAYS_COST * (1 - self._aim(sample)))

    def artery_ends(self) -> Iterator[_End]:
        """From each artery that feeds the lesion, back to where it runs beside a visible bronchus."""
        if (arteries := self.arteries) is None:
            return
        points, owners = arteries.samples
        low, high = self.lesion.mask.grid.bounds_ras()
        is_near = ((points > low - _FEEDING_MM) & (points < high + _FEEDING_MM)).all(axis=1)
        near = np.flatnonzero(is_near & np.isin(arteries.labels[owners], list(SEGMENTS)))
        airway = np.flatnonzero(
            np.isin(self.bronchi.labels, list(SEGMENTS))[self.owners] & ~self.is_astray[self.owners]
        )
        if not near.size or not airway.size:
            return
        gaps_mm, index = self.lesion.distances_mm(points[near]), KDTree(self.points[airway])
        order = np.argsort(gaps_mm, kind="stable")
        firsts = order[np.sort(np.unique(owners[near[order]], return_index=True)[1])]
        for first in firsts[gaps_mm[firsts] <= _FEEDING_MM][:_ARTERIES_TRIED]:
            sample = near[first]
            branch = int(owners[sample])
            upstream = [n for n in arteries.tree.ancestors(branch) if arteries.labels[n] in SEGMENTS]
            own = points[np.searchsorted(owners, branch) : sample + 1]
            back = np.concatenate([own[::-1], *(points[owners == n][::-1] for n in upstream)])
            along_mm = distances_along(back)
            headings = unit(points_along(back, along_mm - 3) - points_along(back, along_mm + 3))
            apart_mm, nearest = index.query(back)
            for at in np.flatnonzero(apart_mm <= _COMPANION_MM):
                beside = int(airway[nearest[at]])
                if headings[at] @ course(self.tree, int(self.owners[beside])) < _COMPANION_COSINE:
                    continue
                if (
                    along_mm[at] >= _SHORTEST_INFERRED_MM
                    and gaps_mm[first] < self.gaps_mm[beside] - _BESIDE_MM
                ):
                    cost = _BESIDE_MM + float(gaps_mm[first] + _INFERRED_COST * along_mm[at])
                    yield _End(
                        beside, cost, np.vstack([self.points[beside], back[at::-1]]), arteries.key(branch)
                    )
                break

    def name(self, branch: int) -> str:
        """Beyond the last anatomical name, the branches of each fork are numbered, the widest first: RB1a.2.1."""
        parent, own = self.tree.branches[branch].parent, self._anatomical_name(branch)
        if parent < 0 or self.bronchi.labels[branch] not in SEGMENTS or self._anatomical_name(parent) != own:
            return own
        siblings = sorted(self.bronchi.children(parent), key=lambda n: -self.radii_mm[n])
        namesakes = [n for n in siblings if self._anatomical_name(n) == own]
        return self.name(parent) + f".{namesakes.index(branch) + 1}" * (len(namesakes) > 1)

    def _anatomical_name(self, branch: int) -> str:
        label, parent = int(self.bronchi.labels[branch]), self.tree.branches[branch].parent
        if finer := int(self.case.naming.subsegments[branch]):
            return SUBSEGMENTS[finer].key.replace("S", "B")
        if label - LOBAR_OFFSET not in LOBES or self.bronchi.labels[parent] != label:
            return BRONCHI[label].key
        beyond = self.bronchi.segments_beyond(branch, 0)
        if not beyond or beyond == self.bronchi.segments_beyond(parent, 0):
            return self._anatomical_name(parent)
        return self.bronchi.joint_name(beyond)

    def route(self, end: _End) -> Route:
        tree, last = self.tree, int(self.owners[end.sample])
        path, line = [*reversed(tree.ancestors(last)), last], self.line_to(end.sample)
        along_mm, cameras = distances_along(line), cameras_along(line)
        counts = np.cumsum([len(tree.branches[n].points_ras) - 1 for n in path])
        ends_mm = dict(zip(path, along_mm[np.minimum(counts, len(line)) - 1].tolist(), strict=True))
        carina_mm = ends_mm.get(self.carina, along_mm[-1])
        forks: list[Fork] = []
        for within, taken in pairwise(path):
            others = [n for n in self.bronchi.children(within) if n != taken]
            if others and ends_mm[within] >= carina_mm:
                at_mm = ends_mm[within]
                before, point, after = points_along(line, [at_mm - _TURN_MM, at_mm, at_mm + _TURN_MM])
                turn = np.degrees(np.arccos(np.clip(unit(point - before) @ unit(after - point), -1, 1)))
                openings = tuple(self._opening(n) for n in (taken, *others))
                camera = _camera_before(cameras, at_mm, self.radii_mm[within], openings)
                forks.append(
                    Fork(
                        len(forks) + 1,
                        self.name(within),
                        point,
                        at_mm - carina_mm,
                        openings,
                        float(turn),
                        camera,
                    )
                )
        narrowest = min(path, key=self.radii_mm.__getitem__)
        tight = next((n for n in path if 2 * self.radii_mm[n] < self.scope_mm), None)
        tip = end.inferred_ras[-1] if len(end.inferred_ras) else line[-1]
        airway_gap_mm = float(self.gaps_mm[end.sample])
        sign = "beside" if airway_gap_mm <= _BESIDE_MM else "none"
        if self.lesion.mask.at(line[-1]) or (airway_gap_mm <= _TOUCHING_MM and self._aim(end.sample) > 0.7):
            sign = "into"
        return Route(
            name=self.name(last),
            airway_ras=line,
            inferred_ras=end.inferred_ras,
            inferred_along=end.along,
            target_ras=self.lesion.nearest_ras(tip),
            forks=tuple(forks),
            length_mm=float(along_mm[-1] - carina_mm),
            sign=sign,
            airway_gap_mm=airway_gap_mm,
            gap_mm=float(self.lesion.distances_mm(tip[None])[0]) if end.along else airway_gap_mm,
            narrowest_mm=2 * float(self.radii_mm[narrowest]),
            narrowest_in=self.name(narrowest),
            scope_mm=self.scope_mm,
            scope_stop=None
            if tight is None
            else (self.name(tight), max(ends_mm.get(tree.branches[tight].parent, 0.0) - carina_mm, 0.0)),
            warnings=tuple(self._warnings(last, airway_gap_mm)),
        )

    def _opening(self, branch: int) -> Opening:
        own = self.tree.branches[branch]
        depth_mm = 1.2 * self.radii_mm[own.parent] + own.radius_mm
        return Opening(self.name(branch), points_along(own.points_ras, depth_mm), 2 * own.radius_mm)

    def _warnings(self, last: int, airway_gap_mm: float) -> Iterator[str]:
        if self.is_astray[last]:
            yield "This route ends in another lobe than the lesion's, so a tool would cross a fissure."
        if (confidence := self.bronchi.confidence[last]) < DOUBTFUL:
            yield f"{self.bronchi.key(last)} may be misnamed (confidence {confidence:.0%}); go by the views."
        if self.arteries is None and airway_gap_mm > _BESIDE_MM:
            yield "This case has no arteries, so nothing is inferred beyond the visible airway."


def _camera_before(
    cameras: Camera, fork_mm: float, radius_mm: float, openings: tuple[Opening, ...]
) -> Camera:
    """From far enough back to see every opening, and aimed between them."""
    step = int(np.clip(round(fork_mm - 0.8 * radius_mm - 1), 0, len(cameras.up) - 1))
    position, up = cameras.position_ras[step], cameras.up[step]
    forward = unit(unit(np.array([opening.point_ras for opening in openings]) - position).sum(axis=0))
    return Camera(position, forward, unit(up - forward * (up @ forward)))
