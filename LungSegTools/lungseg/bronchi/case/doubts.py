"""Which lobes a reader should not trust, from the CT's fissures and from the result itself."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from lungseg.bronchi.case.border_moves import BorderMove
from lungseg.bronchi.case.scan import Scan
from lungseg.bronchi.corrections import MoveFissure
from lungseg.bronchi.names.lobar import lobes_of_branches
from lungseg.bronchi.vasculature.tracing import hila_of
from lungseg.imaging.anatomy import LOBES, RML, lobes_of
from lungseg.imaging.fissure_table import FISSURES
from lungseg.imaging.volume import Volume
from lungseg.trees.tree import Tree

# No name in such a lobe counts as surer than this, until a person has corrected or reviewed it.
DOUBTED_LOBE_CONFIDENCE = 0.5
# A border that lies on a fissure for less than this share is mostly inferred.
MIN_SEEN_SHARE = 0.4
# A fissure this large, away from every border, may be the one that a poorly seen border has missed.
STRAY_MM2, WELL_SEEN_SHARE = 1500.0, 0.75
# Of 38 real lungs, no lobe takes less of its lung than this.
MIN_SHARE_OF_LUNG, MIN_MIDDLE_SHARE = 0.15, 0.04
# A lobe's bronchi may stray into its neighbours for this share of their length.
MAX_ASTRAY_SHARE = 0.2
# Farther than this from the hilum, false contacts lead under 4% of the vessels across a good border.
HILUM_MM, MAX_CROSSING_SHARE = 35.0, 0.06
# Some lobes, and the reason to doubt them.
type LobeDoubt = tuple[list[int], str]


@dataclass(frozen=True)
class FissureEvidence:
    """The share of a border on which the CT shows a fissure, and the area of fissure beside it that is no border."""

    seen_share: float
    stray_mm2: float


def border_doubts(
    evidence: Mapping[int, FissureEvidence], volumes_ml: Mapping[int, float]
) -> Iterator[LobeDoubt]:
    """`volumes_ml` has the lobes that are present."""
    for label, seen in evidence.items():
        fissure = FISSURES[label]
        parted = [lobe for lobe in fissure.lobes if lobe in volumes_ml]
        if not (set(parted) & set(fissure.above) and set(parted) & set(fissure.below)):
            continue
        shown = f"the {fissure.name} is found on only {seen.seen_share:.0%} of the border"
        if seen.stray_mm2 > STRAY_MM2 and seen.seen_share < WELL_SEEN_SHARE:
            yield parted, f"{shown}, and something like a fissure lies elsewhere"
        elif seen.seen_share < MIN_SEEN_SHARE:
            yield parted, f"{shown}; the rest is inferred"


def size_doubts(volumes_ml: Mapping[int, float]) -> Iterator[LobeDoubt]:
    for lobe, volume_ml in volumes_ml.items():
        share = volume_ml / sum(volumes_ml.get(other, 0) for other in lobes_of(LOBES[lobe].side))
        if share < (MIN_MIDDLE_SHARE if lobe == RML else MIN_SHARE_OF_LUNG):
            yield [lobe], f"it is only {share:.0%} of its lung"


def bronchus_doubts(lobes: Volume, tree: Tree, labels: np.ndarray) -> Iterator[LobeDoubt]:
    points, owner = tree.samples
    named, lies_in = lobes_of_branches(labels)[owner], lobes.at(points)
    for lobe in set(LOBES) & set(lies_in.tolist()):
        own = lies_in[(named == lobe) & (lies_in > 0)]
        if own.size and (astray := (own != lobe).mean()) > MAX_ASTRAY_SHARE:
            yield [lobe], f"{astray:.0%} of its bronchi lie in another lobe"


def vessel_doubts(
    lobes: Volume, vessels: Tree, hila_ras: np.ndarray, fissures: Iterable[int]
) -> Iterator[LobeDoubt]:
    """Beyond the hilum, no vessel crosses a fissure."""
    points, branches = vessels.samples
    counts = np.zeros((len(vessels.branches), len(LOBES) + 1))
    np.add.at(counts, (branches, lobes.at(points)), 1)
    beyond, starts = vessels.summed(counts), np.array([branch.points_ras[0] for branch in vessels.branches])
    is_far = (np.linalg.norm(starts[:, None] - hila_ras, axis=2).min(axis=1) > HILUM_MM) & (
        vessels.parents > 0
    )
    begins_in = lobes.at(starts) * is_far
    for fissure in map(FISSURES.__getitem__, fissures):
        sides = (fissure.above, fissure.below), (fissure.below, fissure.above)
        crossed = sum(beyond[vessels.stems(np.isin(begins_in, own))][:, other].sum() for own, other in sides)
        if (share := crossed / max(beyond[0, fissure.lobes].sum(), 1)) > MAX_CROSSING_SHARE:
            parted = [lobe for lobe in fissure.lobes if beyond[0, lobe]]
            yield parted, f"{share:.0%} of the vessels beside the {fissure.name} come from across it"


def scan_doubts(
    scan: Scan,
    labels: np.ndarray,
    evidence: Mapping[int, FissureEvidence],
    moves: Iterable[BorderMove],
    painted: Iterable[int],
    vessels: Tree | None = None,
) -> Iterator[LobeDoubt]:
    """All of those. A fissure that a person has placed, or whose lobes they have all `painted`, is not in doubt."""
    if scan.lobes is None:
        return
    placed = {move.fissure for move in moves if isinstance(move, MoveFissure)}
    unpainted = scan.regions.keys() - painted
    unanswered = {
        n: seen for n, seen in evidence.items() if n not in placed and unpainted & {*FISSURES[n].lobes}
    }
    yield from border_doubts(unanswered, scan.lobes_ml)
    if vessels is not None:
        yield from vessel_doubts(scan.lobes, vessels, hila_of(scan.tree, labels), unanswered)
    yield from size_doubts(scan.lobes_ml)
    yield from bronchus_doubts(scan.lobes, scan.tree, labels)


def doubts_in_words(doubts: Iterable[LobeDoubt]) -> list[str]:
    return [f"Check {', '.join(LOBES[lobe].key for lobe in lobes)}: {why}." for lobes, why in doubts]
