"""The variants of the pulmonary vessels that change an operation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from lungseg.bronchi.names.overview import Naming
from lungseg.bronchi.vasculature.named import Variant, Vasculature
from lungseg.imaging.anatomy import (
    ARTERIES,
    ARTERY,
    INTERMEDIUS,
    LLL,
    LOBAR_OFFSET,
    LUL,
    RLL,
    RML,
    RUL,
    SEGMENTS,
    VEIN,
    segments_of,
)

RS1, RS2, RS6, LS3, LS4, LS5, LS6 = 1, 2, 6, 12, 13, 14, 15
# A stem counts if it has this share of its segments' vessel, this radius and this confidence.
LEAST_SHARE, LEAST_RADIUS_MM, LEAST_CONFIDENCE = 0.2, 1.3, 0.5
# Veins that join for less than this share an opening, not a trunk.
TRUNK_MM = 10.0
APART_MM = 6.0


@dataclass(frozen=True)
class _Reader:
    vessels: Vasculature
    kind: int

    def shares(self, labels: Iterable[int]) -> np.ndarray:
        """For each branch, the share of these segments' vessel that lies beyond it."""
        tree = self.vessels.tree
        beyond = tree.summed(
            tree.lengths_mm * (self.vessels.kinds == self.kind) * np.isin(self.vessels.labels, list(labels))
        )
        return np.append([0.0], beyond[1:]) / max(beyond[0], 1e-6)

    def stems(self, labels: list[int]) -> list[int]:
        """The sizeable stems of these segments that leave a common stem."""
        vessels, shares = self.vessels, self.shares(labels)
        return [
            stem
            for stem in vessels.stems(self.kind, labels)
            if shares[stem] >= LEAST_SHARE
            and vessels.tree.radii_mm[stem] >= LEAST_RADIUS_MM
            and vessels.confidence[stem] > LEAST_CONFIDENCE
            and vessels.labels[vessels.tree.parents[stem]] > len(SEGMENTS)
        ]

    def take_off(self, stem: int, lobe: int) -> int | None:
        """The branch by which `stem` leaves the way to a lower lobe's base; None if the two are not joined."""
        shares, parents = self.shares(segments_of(lobe)[1:]), self.vessels.tree.parents
        way = [stem, *self.vessels.tree.ancestors(stem)][:-1]
        return next((branch for branch in way if shares[parents[branch]] > 0.5), None)

    def variant(self, text: str, branch: int, *lobes: int) -> Variant:
        return Variant(text, lobes, self.vessels.tree.branches[branch].middle_ras)


def variants_of(vessels: Vasculature, bronchi: Naming) -> tuple[Variant, ...]:
    found = [*_of_arteries(_Reader(vessels, ARTERY)), *_of_veins(_Reader(vessels, VEIN), bronchi)]
    return tuple({variant.text: variant for variant in found}.values())


def _of_arteries(arteries: _Reader) -> Iterator[Variant]:
    for stem in arteries.stems([RS2]):
        if (trunk := arteries.take_off(stem, RLL)) is not None:
            origin = (
                "a recurrent RA2, from the anterior trunk"
                if arteries.shares([RS1])[trunk] > 0.3
                else "an ascending RA2, from the interlobar artery"
            )
            yield arteries.variant(origin, stem, RUL)
    for label in (RS6, LS6):
        lobe, tree = SEGMENTS[label].lobe, arteries.vessels.tree
        trunks = sorted(
            {n for stem in arteries.stems([label]) if (n := arteries.take_off(stem, lobe)) is not None}
        )
        # Two that leave at one place are a single artery that divides at once.
        starts = [tree.branches[n].points_ras[0] for n in trunks]
        if len(trunks) > 1 and np.linalg.norm(starts[0] - starts[-1]) > APART_MM:
            yield arteries.variant(f"a double {ARTERIES[label].key}", trunks[-1], lobe)
    for stem in arteries.stems([LS4, LS5]):
        if (trunk := arteries.take_off(stem, LLL)) is not None:
            # The usual lingular artery is the last to leave for the upper lobe, long after that of S3.
            anterior = arteries.shares([LS3])
            if anterior[arteries.vessels.tree.parents[trunk]] > 0.6:
                yield arteries.variant("a mediastinal lingular artery", stem, LUL)


def _of_veins(veins: _Reader, bronchi: Naming) -> Iterator[Variant]:
    vessels, tree = veins.vessels, veins.vessels.tree
    upper, middle, lower, left_upper, left_lower = (
        veins.shares(segments_of(n)) for n in (RUL, RML, RLL, LUL, LLL)
    )
    if (is_shared := (middle > 0.5) & (lower > 0.4) & (upper < 0.2)).any() and upper.any():
        yield veins.variant(
            "a middle lobe vein that drains to the inferior vein",
            int(np.flatnonzero(is_shared)[-1]),
            RML,
            RLL,
        )
    is_shared = (left_upper > 0.5) & (left_lower > 0.5) & (upper + lower < 0.2)
    if tree.lengths_mm[is_shared].sum() > TRUNK_MM:
        yield veins.variant("a common trunk of the left veins", int(np.flatnonzero(is_shared)[0]), LUL, LLL)
    is_intermedius = bronchi.labels[bronchi.tree.samples[1]] == INTERMEDIUS
    points, branches = tree.samples
    is_upper = (vessels.kinds == VEIN) & np.isin(vessels.labels, [RS2, LOBAR_OFFSET + RUL])
    among = (is_upper & (tree.radii_mm >= LEAST_RADIUS_MM))[branches]
    right, front, up = (points[among, None] - bronchi.tree.samples[0][is_intermedius]).T
    is_behind = ((np.abs(up) < 2) & (np.abs(right) < 5) & (front < -4) & (front > -16)).any(axis=0)
    if is_behind.any():
        yield veins.variant(
            "an RV2 behind the bronchus intermedius", int(branches[among][is_behind][0]), RUL, RLL
        )
