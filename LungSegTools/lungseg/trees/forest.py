"""Many separate trees as one `Tree`, whose root has no length and only holds them together."""

from collections.abc import Sequence

import numpy as np

from lungseg.trees.tree import Tree

ROOT = np.zeros((2, 3))


def children_of(parents: Sequence[int]) -> list[list[int]]:
    """For each node, and last for the parent -1."""
    children: list[list[int]] = [[] for _ in range(len(parents) + 1)]
    for node, parent in enumerate(parents):
        children[parent].append(node)
    return children


def forest_of(
    points_ras: np.ndarray, radii_mm: np.ndarray, parents: np.ndarray, used: np.ndarray
) -> tuple[Tree, np.ndarray]:
    """The branches of the `used` nodes, and each node's branch. A lone node at a fork is a bump, and has branch 0."""
    counts = np.bincount(parents[used & (parents >= 0)], minlength=len(parents))
    is_bump = (counts == 0) & (parents >= 0) & (counts[parents] > 1)
    children = [[n for n in nodes if used[n] and not is_bump[n]] for nodes in children_of(parents.tolist())]
    above, lines, widths, branches = [-1], [ROOT], [0.0], np.zeros(len(parents), int)
    points, radii = points_ras.round(1), radii_mm.tolist()
    pending = [(0, node) for node in children[-1]]
    while pending:
        parent, node = pending.pop()
        run = [node]
        while len(children[run[-1]]) == 1:
            run.append(children[run[-1]][0])
        branches[run] = len(above)
        pending += [(len(above), child) for child in children[run[-1]]]
        above.append(parent)
        lines.append(points[[parents[node] if parent else node, *run]])
        widths.append(round(sorted(radii[n] for n in run)[(len(run) - 1) // 2], 2))
    return Tree.from_parents(above, lines, widths), branches


def regrafted(tree: Tree, branch: int, parent: int) -> tuple[Tree, np.ndarray]:
    """`tree` with a subtree moved to another parent, and the old id of each new branch."""
    parents = tree.parents.copy()
    parents[branch] = parent
    children, order, pending = children_of(parents.tolist()), [], [0]
    while pending:
        order.append(pending.pop())
        pending += reversed(children[order[-1]])
    new_id = np.append(np.argsort(order), [-1])
    lines = [tree.branches[n].points_ras for n in order]
    return Tree.from_parents(new_id[parents[order]].tolist(), lines, tree.radii_mm[order].tolist()), np.array(
        order
    )
