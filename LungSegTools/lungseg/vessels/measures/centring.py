"""From rough branches to measured ones: each point moves to the centre of its section, and each node into line."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from lungseg import progress
from lungseg.vessels.graph.branch import Branch, Section, unit
from lungseg.vessels.graph.links import Links
from lungseg.vessels.measures.bricks import Bricks
from lungseg.vessels.measures.course import EXTENT_SPREADS, Course
from lungseg.vessels.measures.ends import fork_between, tips_of
from lungseg.vessels.measures.sections import cut
from lungseg.vessels.measures.sketch import SPREAD

# Most branches have settled after one.
_ROUNDS = 5
# A side branch must reach beyond its parent's wall: so many times as far, and so many voxels more.
_SPUR_EXTENTS, _SPUR_VOXELS = 1.25, 3.5
_SPECK_VOXELS = 4


def centred(rough: Links, mask: Bricks) -> list[Branch]:
    """Without the pieces that are no longer than they are wide, which are specks and not vessels."""
    first = _courses(rough, mask)
    _cut(first, mask, outlines=False)
    _place_forks(first, rough)
    links = Links(course.rough() for course in first)
    _prune(links, mask)
    courses = _courses(links, mask)
    for done in range(_ROUNDS):
        progress.report("Measuring sections", done / _ROUNDS)
        if moving := [course for course in courses if not course.settled]:
            _cut(moving, mask, outlines=True)
            _place_forks(courses, links, {node for course in moving for node in course.nodes})
    ends = [(course, side) for course in courses for side in (0, 1) if course.free[side]]
    for (course, side), tip in zip(
        ends, tips_of([course.end(side) for course, side in ends], mask), strict=True
    ):
        course.move_end(side, tip)
    links = Links(course.measured() for course in courses)
    links.merge_forks(lambda branch: branch.means[Section.AREA_RADIUS] + mask.voxel_um.min())
    return [
        _flat(branch, mask) if 1 in mask.shape else branch
        for branch in links.branches.values()
        if max(links.degree(branch.start), links.degree(branch.end)) > 1
        or branch.length_um > branch.means[Section.AREA_RADIUS] + _SPECK_VOXELS * mask.voxel_um.min()
    ]


def _courses(links: Links, mask: Bricks) -> list[Course]:
    return [
        Course.of(b, (links.degree(b.start) == 1, links.degree(b.end) == 1), mask)
        for b in links.branches.values()
    ]


def _prune(links: Links, mask: Bricks) -> None:
    """Take away the side branches that hardly leave the vessel that they come from."""

    def wall_at(key: int, node: int, heading: np.ndarray) -> float:
        near = links.branches[key].leaving(node).values[:4]
        return float(
            np.hypot(near[:, 1:4] @ heading, near[:, 4]).clip(max=EXTENT_SPREADS * near[:, SPREAD]).mean()
        )

    count = -1
    while count != (count := len(links.branches)):
        for key in sorted(links.branches, key=lambda key: links.branches[key].length_um):
            if branch := links.branches.get(key):
                tip, fork = sorted((branch.start, branch.end), key=links.degree)
                if links.degree(tip) == 1 and links.degree(fork) > 2:
                    heading = unit(branch.points_um[-1] - branch.points_um[0])
                    wall = max(wall_at(other, fork, heading) for other in links.keys_at(fork) if other != key)
                    if branch.length_um < _SPUR_EXTENTS * wall + _SPUR_VOXELS * mask.voxel_um.prod() ** (
                        1 / 3
                    ):
                        links.remove(key)


def _cut(courses: Sequence[Course], mask: Bricks, *, outlines: bool) -> None:
    if not courses:
        return
    centres, normals = zip(*(course.planes() for course in courses), strict=True)
    counts = [len(each) for each in centres]
    reaches = np.repeat([course.reach_um for course in courses], counts)
    sections = cut(mask, np.concatenate(centres), np.concatenate(normals), reaches, outlines=outlines)
    for course, *own in zip(
        courses, np.split(sections, np.cumsum(counts)[:-1]), centres, normals, strict=True
    ):
        course.follow(*own)


def _place_forks(courses: Sequence[Course], rough: Links, nodes: Collection[int] | None = None) -> None:
    forks = defaultdict(list)
    for course in courses:
        for side, node in enumerate(course.nodes):
            if (nodes is None or node in nodes) and not course.free[side]:
                forks[node].append((course, side))
    for node, arms in forks.items():
        was = rough.branches[rough.keys_at(node)[0]].leaving(node).points_um[0]
        point = fork_between([course.end(side) for course, side in arms], was)
        for course, side in arms:
            course.move_end(side, point)


def _flat(branch: Branch, mask: Bricks) -> Branch:
    """A single slice shows only a vessel's width, half of which then stands for every radius."""
    values = np.zeros_like(branch.values)
    radii = np.pi * branch.values[:, [Section.AREA_RADIUS]] ** 2 / mask.voxel_um[mask.shape.index(1)] / 2
    values[:, : Section.FLATTENING] = radii
    return replace(branch, values=values)
