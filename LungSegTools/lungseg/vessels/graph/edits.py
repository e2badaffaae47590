"""Corrections of a graph. Each is kept as the places that it touched, so it still holds after measuring again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from lungseg import progress
from lungseg.errors import InputError
from lungseg.vessels.graph.branch import Branch, Section, interpolated
from lungseg.vessels.graph.links import Links
from lungseg.vessels.graph.ordering import Graph

Point = tuple[float, ...]
# How far outside a vessel, in voxels, a click may land, and a stored edit may lie.
_CLICK_VOXELS, _STORED_VOXELS = 10, 2


class Action(StrEnum):
    ROOT = "root"
    CUT = "cut"
    JOIN = "join"


@dataclass(frozen=True)
class Edit:
    """ROOT starts a tree at a node, CUT takes a branch away, and JOIN links a free end to a second place."""

    action: Action
    points_um: tuple[Point, ...]

    def snapped(self, graph: Graph, voxel_um: float) -> "Edit":
        """With its points on the centrelines that they mean. Refuses an edit that cannot be made."""
        links = Links(graph.branches)
        points = _places(self, links, _CLICK_VOXELS * voxel_um)
        edit = replace(self, points_um=tuple(tuple(point.tolist()) for point in points))
        _change(edit, links, voxel_um)
        return edit


def edited(branches: Sequence[Branch], edits: Sequence[Edit], voxel_um: float) -> Graph:
    links, roots = Links(branches), []
    for edit in sorted(edits, key=lambda edit: edit.action == Action.ROOT):
        try:
            roots += _change(edit, links, voxel_um)
        except InputError:
            progress.note(
                f"The {edit.action} at {_text(edit.points_um[0])} no longer fits the vessels, and is skipped."
            )
    return Graph.of(list(links.branches.values()), roots)


def _text(point_um: Sequence[float]) -> str:
    return f"{', '.join(f'{value:.0f}' for value in point_um)} um"


def _nearest(links: Links, point_um: Sequence[float] | np.ndarray, slack_um: float) -> tuple[int, float]:
    """The branch whose wall is nearest, and how far along it the point lies."""
    keys, branches = list(links.branches), links.branches.values()
    if keys:
        owners = np.repeat(np.arange(len(keys)), [len(branch.points_um) - 1 for branch in branches])
        starts = np.concatenate([branch.points_um[:-1] for branch in branches])
        steps = np.concatenate([branch.points_um[1:] for branch in branches]) - starts
        shares = (((point_um - starts) * steps).sum(axis=1) / (steps * steps).sum(axis=1).clip(1e-12)).clip(
            0, 1
        )
        distances = np.linalg.norm(starts + shares[:, None] * steps - point_um, axis=1)
        radii = np.array([branch.radius_um for branch in branches])[owners]
        # Within several vessels, as at a fork, the nearest centreline decides.
        best = np.lexsort((distances, (distances - radii).clip(0)))[0]
        if distances[best] <= radii[best] + slack_um:
            along = links.branches[keys[owners[best]]].along_um[best - owners.searchsorted(owners[best]) :]
            return keys[owners[best]], float(along[0] + shares[best] * (along[1] - along[0]))
    raise InputError(f"No vessel lies at {_text(list(point_um))}; give a point on a branch.")


def _places(edit: Edit, links: Links, slack_um: float) -> list[np.ndarray]:
    """The middle of a branch to cut, the node of a root, or the free end to join and what it joins."""
    found = [
        (links.branches[key], at)
        for key, at in (_nearest(links, point, slack_um) for point in edit.points_um)
    ]
    if edit.action == Action.CUT:
        return [found[0][0].at(found[0][0].length_um / 2)]
    if edit.action == Action.ROOT:
        return [found[0][0].points_um[-(2 * found[0][1] > found[0][0].length_um)]]
    tips = [_tip_near(links, branch, at, slack_um) for branch, at in found]
    if all(tip is None for tip in tips):
        raise InputError("Neither place is at the free end of a branch; join a free end to another vessel.")
    places = [branch.at(at) if tip is None else tip for tip, (branch, at) in zip(tips, found, strict=True)]
    return places[::-1] if tips[0] is None else places


def _tip_near(links: Links, branch: Branch, along_um: float, slack_um: float) -> np.ndarray | None:
    ends = [(along_um, branch.start, 0), (branch.length_um - along_um, branch.end, -1)]
    near = [
        side
        for away, node, side in sorted(ends)
        if links.degree(node) == 1 and away <= branch.radius_um + slack_um
    ]
    return branch.points_um[near[0]] if near else None


def _change(edit: Edit, links: Links, voxel_um: float) -> list[int]:
    """Make the edit, and return the node if it sets a root."""
    slack_um = _STORED_VOXELS * voxel_um
    places = _places(edit, links, slack_um)
    found = [_nearest(links, place, slack_um) for place in places]
    if edit.action == Action.CUT:
        links.remove(found[0][0])
        return []
    if edit.action == Action.ROOT:
        return [_node_at(links, *found[0])[0]]
    labels = {links.branches[key].label for key, _ in found}
    if len(labels) > 1 or np.allclose(*places):
        raise InputError("Only two different places on vessels of one class can be joined; choose others.")
    (start, first), (end, last) = (_node_at(links, *each) for each in found)
    values = np.array([first, last if links.degree(end) == 1 else first])
    values[:, Section.SURE] = 0
    points = [links.branches[links.keys_at(node)[0]].leaving(node).points_um[0] for node in (start, end)]
    links.add(Branch(start, end, np.array(points), values, labels.pop()))
    links.dissolve(start)
    links.dissolve(end)
    return []


def _node_at(links: Links, key: int, along_um: float) -> tuple[int, np.ndarray]:
    """The node within a radius of that place, or a new one that splits the branch, and the values there."""
    branch = links.branches[key]
    values = interpolated(branch.values, branch.along_um, along_um)
    if min(along_um, branch.length_um - along_um) <= branch.radius_um:
        return (branch.end if 2 * along_um > branch.length_um else branch.start), values
    node, row = max(links.network) + 1, int(branch.along_um.searchsorted(along_um))
    points = np.insert(branch.points_um, row, branch.at(along_um), axis=0)
    rows = np.insert(links.take(key).values, row, values, axis=0)
    links.add(replace(branch, end=node, points_um=points[: row + 1], values=rows[: row + 1]))
    links.add(replace(branch, start=node, points_um=points[row:], values=rows[row:]))
    return node, values


def parse_edit(action: Action, text: str, graph: Graph) -> Edit:
    """From the numbers of branches.csv (a branch to cut, a root node, two nodes to join) or points X,Y,Z in um."""
    count = 2 if action == Action.JOIN else 1
    parts = text.replace(":", ",").split(",")
    try:
        if len(parts) == 3 * count and np.isfinite(points := np.array(parts, float).reshape(count, 3)).all():
            return Edit(action, tuple(map(tuple, points.tolist())))
        places = (
            [b.at(b.length_um / 2) for b in graph.branches] if action == Action.CUT else list(graph.nodes_um)
        )
        if len(parts) == count and min(map(int, parts)) >= 1:
            return Edit(action, tuple(tuple(places[int(part) - 1].tolist()) for part in parts))
    except (ValueError, IndexError):
        pass
    wanted = {
        Action.ROOT: "a node of branches.csv, or X,Y,Z",
        Action.CUT: "a branch of branches.csv, or X,Y,Z",
        Action.JOIN: "two nodes of branches.csv as A,B, or X,Y,Z:X,Y,Z",
    }
    raise InputError(f"'{text}' is no place for a {action}; give {wanted[action]} in micrometres.")
