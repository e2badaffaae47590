"""From the fronts of a wave to rough branches, without the spurs and small loops that an uneven wall leaves."""

import networkx as nx
import numpy as np

from lungseg.vessels.graph.branch import Branch
from lungseg.vessels.graph.links import Links
from lungseg.vessels.measures.cells import Cells, adjacency
from lungseg.vessels.measures.fronts import Fronts, Wave

# The columns of a rough branch's values.
SPREAD, VOXELS = 0, 1
_STEP_VOXELS = 2
# A side branch must run on for so many of its own spreads, or of its parent's, beyond a step.
_OWN_SPREADS, _PARENT_SPREADS = 1.0, 0.35
# A wave that starts on the side of a vessel leaves a stub until it has crossed it, which is no end to start from.
_START_SPREADS = 2.0
# A shorter way round than this, in spreads and in steps, encloses a hole in a wall and not an island of tissue.
_LOOP_SPREADS, _LOOP_STEPS = 3.5, 2


def sketch(cells: Cells, voxel_um: np.ndarray) -> Links:
    """The wave runs twice, the second time from the widest free end, so that it goes down the tree and not up."""
    step_um = _STEP_VOXELS * float(np.cbrt(voxel_um.prod()))
    wave = Wave(cells, step_um)
    seeds = np.unique(wave.pieces, return_index=True)[1]
    links = _simplified(fronts := wave.from_cells(seeds), step_um, _START_SPREADS)
    for branch in sorted(links.branches.values(), key=_bulk):
        for node in (branch.start, branch.end):
            if links.degree(node) == 1:
                seeds[wave.pieces[fronts.cells[node]]] = fronts.cells[node]
    links = _simplified(wave.from_cells(seeds), step_um, _OWN_SPREADS)
    links.merge_forks(lambda branch: max(step_um, branch.values[:, SPREAD].min() / 2))
    return links


def _bulk(branch: Branch) -> float:
    return float(branch.values[:, VOXELS].mean())


def _simplified(fronts: Fronts, step_um: float, own_spreads: float) -> Links:
    values = np.column_stack([fronts.spreads_um, fronts.voxels])
    links = Links(Branch(path[0], path[-1], fronts.centres_um[path], values[path]) for path in _paths(fronts))
    count = -1
    while count != (count := len(links.branches)):
        for key in sorted(
            links.branches, key=lambda key: (len(links.branches[key].values), _bulk(links.branches[key]))
        ):
            if key in links.branches and (
                _is_spur(links, key, step_um, own_spreads) or _is_on_small_loop(links, key, step_um)
            ):
                links.remove(key)
    return links


def _paths(fronts: Fronts) -> list[list[int]]:
    """The runs of fronts between ends and forks. A ring starts and ends at one of its fronts."""
    matrix = adjacency(np.concatenate([fronts.pairs, fronts.pairs[::-1]], axis=1), len(fronts.voxels))
    starts, others, degrees = matrix.indptr.tolist(), matrix.indices.tolist(), np.diff(matrix.indptr)
    through, visited, paths = (degrees == 2).tolist(), [False] * len(degrees), []
    for node in np.argsort(degrees == 2, kind="stable").tolist():
        if visited[node]:
            continue
        visited[node], through[node] = True, False
        for other in others[starts[node] : starts[node + 1]]:
            if visited[other]:
                continue
            path = [node, other]
            while through[last := path[-1]]:
                visited[last] = True
                path.append(others[starts[last]] + others[starts[last] + 1] - path[-2])
            paths.append(path)
    return paths


def _is_spur(links: Links, key: int, step_um: float, own_spreads: float) -> bool:
    branch = links.branches[key]
    tip, fork = sorted((branch.start, branch.end), key=links.degree)
    if links.degree(tip) != 1 or links.degree(fork) < 3:
        return False
    spreads, voxels = (branch.values if branch.start == fork else branch.values[::-1]).T
    own = spreads[1:] @ voxels[1:] / voxels[1:].sum()
    return (len(spreads) - 2) * step_um <= max(own_spreads * own, _PARENT_SPREADS * spreads[0])


def _is_on_small_loop(links: Links, key: int, step_um: float) -> bool:
    branch = links.branches[key]
    left = _LOOP_SPREADS * branch.values[:, SPREAD].max() / step_um + _LOOP_STEPS - (len(branch.values) - 1)
    if left < 0 or min(links.degree(branch.start), links.degree(branch.end)) < 3:
        return False

    def steps(_from: int, _to: int, keys: dict[int, object]) -> int | None:
        return min((len(links.branches[other].values) - 1 for other in keys if other != key), default=None)

    return branch.end in nx.single_source_dijkstra_path_length(links.network, branch.start, left, steps)
