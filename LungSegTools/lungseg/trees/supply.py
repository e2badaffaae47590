"""What each branch of part of a tree supplies: how much lung, and where. Deep and shallow trees look alike here."""

from dataclasses import dataclass

import numpy as np

from lungseg.trees.tree import Tree
from lungseg.trees.vectors import unit

# A tip's course is taken over this much of its path, since its last few voxels wander.
COURSE_MM = 14.0
# Tips nearer to the hub than this are followed onwards, to where a deep tree's tips would be.
REACH_MM = 55.0


@dataclass(frozen=True)
class Supply:
    """The subtrees of `roots`. Arrays have one row for each branch of the whole tree."""

    tree: Tree
    roots: list[int]
    # The share of the lung beyond `roots` that each subtree supplies, and the same for tips alone.
    share: np.ndarray
    tip_share: np.ndarray
    # Where the main forks are, on average.
    hub_ras: np.ndarray
    # The place that each tip supplies.
    target_ras: np.ndarray

    @property
    def centre_ras(self) -> np.ndarray:
        """The middle of what each subtree supplies."""
        return (
            self.tree.summed(self.tip_share[:, None] * self.target_ras)
            / np.maximum(self.share, 1e-12)[:, None]
        )

    @property
    def bearings(self) -> np.ndarray:
        """The direction from the hub to each tip's target."""
        return unit(self.target_ras - self.hub_ras)

    @property
    def axis(self) -> np.ndarray:
        """The mean bearing; it is short when the tips spread widely."""
        return self.tip_share @ self.bearings


def course(tree: Tree, branch: int, over_mm: float = COURSE_MM) -> np.ndarray:
    """The direction in which a branch ends."""
    line = tree.branches[branch].points_ras
    far_enough = np.flatnonzero(np.linalg.norm(line - line[-1], axis=1) >= over_mm)
    return unit(line[-1] - line[far_enough[-1] if far_enough.size else 0])


def supply_of(
    tree: Tree, roots: list[int], usable: np.ndarray | None = None, reach_mm: float = REACH_MM
) -> Supply:
    """Weigh the branches beyond `roots`, leaving out those that are not `usable`."""
    count = len(tree.branches)
    usable = np.ones(count, bool) if usable is None else usable
    # Width says most about a stub, and the length of what follows about a deep branch.
    weight = tree.radii_mm**1.2 * (tree.summed(tree.lengths_mm * usable) + 8) ** 0.55
    share, tip_share = np.zeros(count), np.zeros(count)
    share[roots] = weight[roots] / weight[roots].sum()
    ends = np.array([branch.points_ras[-1] for branch in tree.branches])
    parting = np.zeros(count)
    for number in (n for root in roots for n in tree.subtree(root) if usable[n]):
        if children := [child for child in tree.branches[number].children if usable[child]]:
            share[children] = share[number] * weight[children] / weight[children].sum()
            parting[number] = share[number] ** 3 * (share[number] - share[children].max())
        else:
            tip_share[number] = share[number]
    starts = np.array([tree.branches[root].points_ras[0] for root in roots])
    # Separate stems part where they start. The small weight places the hub of an undivided stub.
    apart = 1 - share[roots].max() + 1e-6
    hub = (parting @ ends + apart * share[roots] @ starts) / (parting.sum() + apart)
    target = ends.copy()
    for tip in np.flatnonzero(tip_share):
        target[tip] += max(reach_mm - float(np.linalg.norm(ends[tip] - hub)), 0) * course(tree, int(tip))
    return Supply(tree, roots, share, tip_share, hub, target)
