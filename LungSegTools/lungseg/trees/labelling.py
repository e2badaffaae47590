"""Names for the subtrees of a large tree, from votes at each branch."""

import numpy as np

from lungseg.trees.tree import Tree


def best_labels(
    tree: Tree, gains: np.ndarray, is_joined: np.ndarray, stem_cost: float, change_cost: float
) -> np.ndarray:
    """The column of `gains` (branch, name) for each branch that gains most in all. Column 0 is a common stem.

    A named subtree costs `stem_cost` where it leaves a common stem, and `change_cost` where it leaves another
    name. A branch that is not joined to its parent starts afresh.
    """
    names = gains.shape[1]
    costs = np.full((names, names), change_cost, float)
    costs[0], costs[:, 0] = stem_cost, np.inf
    np.fill_diagonal(costs, 0)
    totals, rows = gains.copy(), np.arange(names)
    for level in reversed(tree.levels[1:]):
        level = level[is_joined[level]]
        best = totals[level, 1:].max(axis=1, keepdims=True)
        np.add.at(
            totals,
            tree.parents[level],
            np.maximum(totals[level], best - np.where(rows, change_cost, stem_cost)),
        )
    labels = np.zeros(len(gains), int)
    for level in tree.levels[1:]:
        labels[level] = (totals[level] - costs[labels[tree.parents[level]] * is_joined[level]]).argmax(axis=1)
    return labels
