"""The tables of branches and of forks, by column. Branches and nodes are numbered from 1."""

import numpy as np

from lungseg.vessels.graph.branch import Section
from lungseg.vessels.graph.ordering import angle_deg
from lungseg.vessels.measures.morphometry import Morphometry, is_sure, tortuosity

Columns = dict[str, np.ndarray]


def branch_columns(measured: Morphometry) -> Columns:
    graph, branches = measured.graph, measured.graph.branches
    means = np.array([branch.means for branch in branches]).reshape(-1, len(Section))
    middles = np.array([branch.at(branch.length_um / 2) for branch in branches]).reshape(-1, 3)
    return {
        "branch": np.arange(len(branches)) + 1,
        "length_um": np.array([branch.length_um for branch in branches]),
        "radius_um": means[:, Section.PERIMETER_RADIUS],
        "tortuosity": np.array([tortuosity(branch) for branch in branches]),
        "free_ends": (graph.degrees[graph.ends] == 1).sum(axis=1),
        **dict(zip(("x_um", "y_um", "z_um"), middles.T, strict=True)),
        "class": np.array([measured.names[branch.label] for branch in branches], str),
        "radius_perimeter_um": means[:, Section.PERIMETER_RADIUS],
        "radius_area_um": means[:, Section.AREA_RADIUS],
        "radius_inscribed_um": means[:, Section.INSCRIBED_RADIUS],
        "flattening": means[:, Section.FLATTENING],
        "unsure": np.array([not is_sure(branch) for branch in branches], int),
        "tree": graph.tree + 1,
        "start_node": graph.ends[:, 0] + 1,
        "end_node": graph.ends[:, 1] + 1,
        "parent": graph.parent + 1,
        "generation": graph.generation,
        "strahler_order": graph.strahler,
        "branching_angle_deg": graph.angles_deg,
    }


def fork_columns(measured: Morphometry) -> Columns:
    """Each fork of the trees. Murray's law has the cube of the parent's radius equal the sum of the children's."""
    graph = measured.graph
    parents = np.flatnonzero([len(children) > 1 for children in graph.children])
    children = [graph.children[parent] for parent in parents]
    radii = np.array([branch.radius_um for branch in graph.branches])
    cubes = np.array([(radii[each] ** 3).sum() for each in children])
    widest = graph.directions[np.array([each[:2] for each in children], int).reshape(-1, 2), 0]
    return {
        "node": graph.ends[parents, 1] + 1,
        **dict(zip(("x_um", "y_um", "z_um"), graph.nodes_um[graph.ends[parents, 1]].T, strict=True)),
        "class": np.array([measured.names[graph.branches[parent].label] for parent in parents], str),
        "parent": parents + 1,
        "children": np.array([len(each) for each in children], int),
        "angle_deg": angle_deg(widest[:, 0], widest[:, 1]),
        "parent_radius_cubed_um3": radii[parents] ** 3,
        "children_radii_cubed_um3": cubes,
        "murray_ratio": cubes / radii[parents] ** 3,
    }


def radius_columns(measured: Morphometry, bins: int = 30) -> Columns:
    """The length of each class in bins of radius, which all classes share."""
    branches = measured.graph.branches
    radii = np.concatenate([[], *(branch.values[:, Section.PERIMETER_RADIUS] for branch in branches)])
    lengths_mm = np.concatenate([[], *(branch.shares_um / 1000 for branch in branches)])
    labels = np.concatenate([[], *([branch.label] * len(branch.values) for branch in branches)])
    edges, count = np.histogram_bin_edges(radii, bins), len(measured.names)
    return {
        "radius_from_um": np.tile(edges[:-1], count),
        "radius_to_um": np.tile(edges[1:], count),
        "length_mm": np.concatenate(
            [np.histogram(radii, edges, weights=lengths_mm * (labels == n))[0] for n in measured.names]
        ),
        "class": np.repeat(list(measured.names.values()), bins),
    }
