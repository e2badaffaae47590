"""Arteries and veins as users see them: the kind and the name of each branch, and how sure those are."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lungseg.bronchi.corrections import Point
from lungseg.imaging.anatomy import TABLES, VEIN, VESSEL_KINDS
from lungseg.trees.tree import Tree

# For two segments, the one that the vein between them is named after, and its letter if there is just one.
BORDER_VEINS = {
    (1, 2): (2, "a"),
    (1, 3): (1, "b"),
    (2, 3): (2, "c"),
    (4, 5): (4, "b"),
    (6, 8): (6, "b"),
    (6, 9): (6, "b"),
    (6, 10): (6, "c"),
    (8, 9): (8, "b"),
    (9, 10): (9, "b"),
    (11, 12): (11, ""),
    (12, 13): (12, ""),
    (13, 14): (13, "b"),
    (15, 16): (15, "b"),
    (15, 17): (15, "b"),
    (15, 18): (15, "c"),
    (16, 17): (16, "b"),
    (17, 18): (17, "b"),
}


@dataclass(frozen=True)
class Variant:
    """A departure from the usual vessels that changes an operation on `lobes`, and where to look."""

    text: str
    lobes: tuple[int, ...]
    point_ras: Point


@dataclass(frozen=True, eq=False)
class Vasculature:
    """Each array has an entry for each branch of `tree`, whose root only holds the separate trees together."""

    tree: Tree
    # `ARTERY` or `VEIN`; 0 for the root and for what a person removed.
    kinds: np.ndarray
    # As in `anatomy.ARTERIES` and `anatomy.VEINS`.
    labels: np.ndarray
    # For a vein between two segments, the segment that it is not named after; else 0.
    parted: np.ndarray
    # From 0 to 1, for the kind and the name together.
    confidence: np.ndarray
    variants: tuple[Variant, ...] = ()

    def name(self, branch: int) -> str:
        """Such as "RA6" or "RV2c"; empty for a removed branch."""
        kind, label, other = (int(values[branch]) for values in (self.kinds, self.labels, self.parted))
        if not kind:
            return ""
        owner, letter = BORDER_VEINS.get((min(label, other), max(label, other)), (0, ""))
        return TABLES[VESSEL_KINDS[kind]][label].key + (letter if kind == VEIN and owner == label else "")

    def stems(self, kind: int, labels: Iterable[int]) -> list[int]:
        """The first branch of each subtree of this kind that has one of `labels`."""
        return self.tree.stems((self.kinds == kind) & np.isin(self.labels, list(labels)))
