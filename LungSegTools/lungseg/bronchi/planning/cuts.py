"""What a resection divides, and which veins it must keep."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lungseg.bronchi.lesion.shape import Lesion, Point
from lungseg.bronchi.named_trees import ARTERY, BRONCHUS, VEIN, NamedTree, midline_mm, named_trees
from lungseg.bronchi.names.overview import DOUBTFUL
from lungseg.bronchi.planning.resection_names import segment_of
from lungseg.imaging import anatomy
from lungseg.imaging.anatomy import LLL, LOBAR_OFFSET, LOBES, LUL, RLL, RML, RUL, SEGMENTS
from lungseg.imaging.volume import Volume
from lungseg.trees.lines import points_along
from lungseg.trees.vectors import unit

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

CUT_COLUMNS = ("No.", "Structure", "Place", "Diameter", "Free length", "Name is")
# A shorter subtree is a twig, or an error of the mask.
TWIG_MM = 12.0
# A stem goes whole if no more of it than this is named after lung that stays.
_STRAY_SHARE = 0.1
# What is thinner is sealed with the staple line, and is not dissected.
_THINNEST_MM = {BRONCHUS: 0.0, ARTERY: 2.0, VEIN: 2.5}
# The share of the resection's vessels that makes a stem worth listing: anywhere, and at the hilum, where even a small
# artery must be found before it tears.
_LARGE_SHARE, _HILAR_SHARE = 0.15, {BRONCHUS: 0.0, ARTERY: 0.0, VEIN: 0.05}
_UNLIKELY = 0.5
_LONGEST_STUMP_MM = 5.0
# The lobes that one main vein drains.
_MAIN_VEINS = ({RUL, RML}, {RLL}, {LUL}, {LLL})


@dataclass(frozen=True)
class Cut:
    """A place on a bronchus, artery or vein: where it is divided, or where a vein to keep begins."""

    kind: str
    name: str
    branch: int
    place: str
    point_ras: Point
    direction_ras: Point  # along it, away from the hilum
    diameter_mm: float  # of the lumen
    free_length_mm: (
        float | None
    )  # from the wall of its parent to its first fork; None if its origin is not seen
    confidence: float
    lesion_mm: float  # from the lesion: to the cut, or to the nearest part of a vein to keep
    # Segments that stay, which it also serves, and which the stem just before it serves.
    also_serves: tuple[str, ...] = ()
    stem_serves: tuple[str, ...] = ()
    number: str = ""  # by which pictures and lists refer to it

    @property
    def is_doubtful(self) -> bool:
        return self.confidence < DOUBTFUL

    @property
    def title(self) -> str:
        return f"{self.name} ({self.number})"

    @property
    def mark(self) -> str:
        """Its label in a picture."""
        return (
            f"{self.number} {self.name if self.kind not in self.name else self.kind}{'?' * self.is_doubtful}"
        )

    def cells(self) -> tuple[str, ...]:
        """A row under CUT_COLUMNS."""
        free = "not seen" if self.free_length_mm is None else f"{self.free_length_mm:.0f} mm"
        sure = "doubtful" if self.is_doubtful else "likely"
        sure += f", {self.confidence:.0%}" * (self.confidence < 0.995)
        name = self.name if self.kind in self.name else f"{self.name} {self.kind}"
        return self.number, name, self.place, f"{self.diameter_mm:.1f} mm", free, sure


@dataclass(frozen=True)
class Removal:
    """The parts of a label map of `kind` that go, and the lobes that go whole."""

    parts: Volume
    kind: str
    labels: Collection[int]
    present: Collection[int]
    lobes: set[int]

    @cached_property
    def touched(self) -> set[int]:
        """The segments of which any part goes."""
        return {segment_of(label, self.kind) for label in self.labels}

    @cached_property
    def staying(self) -> set[int]:
        """The segments of which any part stays."""
        return {segment_of(label, self.kind) for label in self.present if label not in self.labels}

    def takes_lung(self, side: int) -> bool:
        return all(SEGMENTS[segment].side != side for segment in self.staying)


def find_cuts(
    case: "Case", removal: Removal, lesion: Lesion
) -> tuple[tuple[Cut, ...], tuple[Cut, ...], dict[str, tuple[int, ...]]]:
    """What to divide, the veins on the border to keep, and by kind the first branch of all that goes."""
    divided = {}
    cuts: list[Cut] = []
    kept: list[Cut] = []
    for named in named_trees(case):
        division = _Division(named, removal, lesion, midline_mm(case))
        cuts += sorted(division.cuts(), key=lambda cut: -cut.diameter_mm)
        divided[named.kind] = tuple(division.stems)
        kept += division.border_veins()
    return (
        tuple(replace(cut, number=str(n)) for n, cut in enumerate(cuts, 1)),
        tuple(replace(vein, number=f"K{n}") for n, vein in enumerate(kept, 1)),
        divided,
    )


@dataclass(frozen=True)
class _Division:
    """One tree, divided for one resection."""

    named: NamedTree
    removal: Removal
    lesion: Lesion
    midline_mm: float

    @cached_property
    def is_border(self) -> np.ndarray:
        """The veins between a segment that goes and one that stays."""
        named, gone = self.named, list(self.removal.touched - self.removal.staying)
        lobes = np.array([SEGMENTS[n].lobe if n in SEGMENTS else 0 for n in range(256)])
        # A vein beside a fissure belongs to its own lobe.
        is_between = (named.labels > 0) & (named.parted > 0) & (lobes[named.labels] == lobes[named.parted])
        return is_between & (np.isin(named.labels, gone) != np.isin(named.parted, gone))

    @cached_property
    def goes(self) -> np.ndarray:
        """The segmental branches that serve only lung that goes."""
        named, removal = self.named, self.removal
        goes = np.isin(named.labels, list(removal.touched)) & ~self.is_border
        # Within a segment that partly stays, a branch goes with the subsegment that it ends in.
        shared = np.flatnonzero(goes & np.isin(named.labels, list(removal.staying)))
        ends = np.array([named.tree.branches[n].points_ras[-1] for n in shared]).reshape(-1, 3)
        goes[shared] = np.isin(removal.parts.at(ends), list(removal.labels))
        return goes

    @cached_property
    def gone_mm(self) -> np.ndarray:
        return self.named.tree.summed(self.named.lengths_mm * self.goes)

    @cached_property
    def kept_mm(self) -> np.ndarray:
        stays = np.isin(self.named.labels, list(SEGMENTS)) & ~self.goes
        return self.named.tree.summed(self.named.lengths_mm * stays)

    @cached_property
    def stems(self) -> list[int]:
        """The first branch of each subtree that goes whole."""
        named, found = self.named, []
        border_mm = named.tree.summed(named.lengths_mm * self.is_border)
        waiting = list(named.roots)
        while waiting:
            if (gone_mm := self.gone_mm[branch := waiting.pop()]) > 1e-6:
                is_all_gone = self.kept_mm[branch] <= _STRAY_SHARE * gone_mm and border_mm[branch] < 1e-6
                if is_all_gone and self._may_divide(branch):
                    found.append(branch)
                else:
                    waiting += named.children(branch)
        return found

    def cuts(self) -> Iterator[Cut]:
        """The stems that a surgeon dissects: those at the hilum, and any other that serves much of the resection."""
        named, stems = self.named, self.stems
        served_mm = np.array([named.served_mm(stem) for stem in stems]).reshape(-1, 256)
        chiefs = {stems[served_mm[:, n].argmax()] for n in self.removal.touched if served_mm[:, n].any()}
        for stem in stems:
            share = self.gone_mm[stem] / self.gone_mm[stems].sum()
            is_hilar = stem not in named.roots and self._is_whole_segment(stem)
            if named.kind == BRONCHUS and is_hilar:
                yield self._cut(stem)
            elif self.gone_mm[stem] >= TWIG_MM and (
                stem in chiefs or share >= _LARGE_SHARE or (is_hilar and share >= _HILAR_SHARE[named.kind])
            ):
                cut = self._cut(stem)
                if stem in chiefs or cut.diameter_mm >= _THINNEST_MM[named.kind]:
                    yield cut

    def _is_whole_segment(self, branch: int) -> bool:
        labels = self.named.labels
        return bool(labels[self.named.tree.branches[branch].parent] not in SEGMENTS)

    def _may_divide(self, branch: int) -> bool:
        """A central stem may look as if it served the resection alone, because its other branches were not found."""
        named, removal = self.named, self.removal
        label = int(named.labels[branch])
        if label in SEGMENTS:
            return True
        beyond = set(named.segments_beyond(branch, 0)) & removal.touched
        lobes = {SEGMENTS[segment].lobe for segment in beyond}
        if label - LOBAR_OFFSET in LOBES:
            lobe = label - LOBAR_OFFSET
            is_first = named.labels[named.tree.branches[branch].parent] != label
            return lobe in removal.lobes or (len(beyond) > 1 and (named.kind != BRONCHUS or not is_first))
        if named.kind == VEIN:
            return any(lobes <= drained <= removal.lobes for drained in _MAIN_VEINS)
        if named.kind == BRONCHUS and label == anatomy.INTERMEDIUS:
            return {RML, RLL} <= removal.lobes
        is_trunk = branch in named.roots or (named.kind == BRONCHUS and label == anatomy.TRACHEA)
        return not is_trunk and all(removal.takes_lung(LOBES[lobe].side) for lobe in lobes)

    def _cut(self, branch: int) -> Cut:
        named, removal = self.named, self.removal
        label, parent = int(named.labels[branch]), named.tree.branches[branch].parent
        beyond = named.segments_beyond(branch, TWIG_MM)
        gone = named.chiefly_served(branch, removal.touched)
        lobes = {SEGMENTS[n].lobe for n in gone}
        is_lobar = len(lobes) == 1 and all(
            n in gone for n in removal.touched | removal.staying if SEGMENTS[n].lobe in lobes
        )
        is_off_trachea = named.kind == BRONCHUS and named.labels[parent] == anatomy.TRACHEA
        if is_off_trachea and removal.takes_lung(SEGMENTS[gone[0]].side):
            # A blocked main bronchus has too few branches to be named as one.
            name = f"{self._side_word} main bronchus"
        elif named.kind == BRONCHUS and label not in SEGMENTS and lobes <= removal.lobes:
            name = named.table[label].name
        elif named.kind == ARTERY and label == anatomy.CENTRAL:
            name = f"{self._side_word} main pulmonary artery"
        elif named.kind == VEIN and label == anatomy.CENTRAL and lobes <= removal.lobes:
            name = f"{self._side_word} {'inferior' if lobes & {RLL, LLL} else 'superior'} pulmonary vein"
        elif is_lobar:
            name = named.table[LOBAR_OFFSET + min(lobes)].name
        else:
            name = named.key(branch) if gone == [label] else named.joint_name(gone)
        # A vein's letter is not its subsegment's: V6b is a border vein, and is kept.
        if len(gone) == 1 and gone[0] in removal.staying and named.kind != VEIN:
            ends = [b.points_ras[-1] for b in named.tree.branches[named.tree.span(branch)]]
            inside = [n for n in np.unique(removal.parts.at(ends)).tolist() if n in removal.labels]
            name += "+".join("abc"[n % 10 - 1] for n in inside if n % 10 and n // 10 == gone[0])
        span = named.tree.span(branch)
        weights = (named.lengths_mm * self.goes)[span]
        # Which lobe a bronchus serves does not hang on the names of its segments.
        is_sure = named.kind == BRONCHUS and label not in SEGMENTS and lobes <= removal.lobes
        confidence = named.confidence[branch]
        if not is_sure:
            confidence = min(confidence, np.average(named.confidence[span], weights=weights))
        # A piece without an origin, or one that leaves another lobe's stem, is more often misread than not.
        origin = None if branch in named.roots else named.table[int(named.labels[parent])]
        if label != anatomy.CENTRAL and (origin is None or origin.lobe not in {0, *lobes}):
            confidence = min(confidence, _UNLIKELY)
        return replace(
            self._place(branch, name, float(confidence)),
            also_serves=tuple(SEGMENTS[n].key for n in beyond if n not in removal.touched),
            stem_serves=tuple(SEGMENTS[n].key for n in self._stem_serves(branch)),
        )

    def _stem_serves(self, branch: int) -> list[int]:
        """What stays beyond the stem before a cut, if that stem could be taken for the one to divide."""
        named, parent = self.named, self.named.tree.branches[branch].parent
        if branch in named.roots or (named.kind == VEIN and named.labels[parent] in SEGMENTS):
            return []
        label = named.labels[parent]
        if named.kind == BRONCHUS and label in (anatomy.RIGHT_MAIN, anatomy.LEFT_MAIN):
            return []
        is_lobar_bronchus = (
            named.kind == BRONCHUS and named.labels[named.tree.branches[parent].parent] != label
        )
        is_common_stem = label in SEGMENTS or (label - LOBAR_OFFSET in LOBES and not is_lobar_bronchus)
        if not is_common_stem and self.gone_mm[parent] <= self.kept_mm[parent]:
            return []
        return [n for n in named.segments_beyond(parent, TWIG_MM) if n in self.removal.staying]

    @property
    def _side_word(self) -> str:
        return "right" if SEGMENTS[min(self.removal.touched)].side == anatomy.RIGHT else "left"

    def _place(self, branch: int, name: str, confidence: float) -> Cut:
        named, branches = self.named, self.named.tree.branches
        chain = [branch]
        while len(main := [n for n in named.children(chain[-1]) if named.subtree_mm[n] >= TWIG_MM]) == 1:
            chain += main
        # A stem that forks at once takes its course from its largest branch.
        onward = chain.copy()
        while len(onward) < len(chain) + 3 and (children := named.children(onward[-1])):
            onward.append(max(children, key=named.subtree_mm.__getitem__))
        line = np.concatenate([branches[n].points_ras for n in onward])
        lengths_mm = named.lengths_mm[chain]
        is_seen = branch not in named.roots
        parent = branches[branch].parent
        wall_mm = branches[parent].radius_mm if is_seen else 0.0
        free_mm = max(float(lengths_mm.sum()) - wall_mm, 0.0)
        at_mm = wall_mm + min(free_mm / 2, _LONGEST_STUMP_MM)
        at_mm = min(at_mm, float(lengths_mm.sum()))
        before, point, after = points_along(line, [at_mm - 4, at_mm, at_mm + 4])
        there = chain[min(int(np.searchsorted(np.cumsum(lengths_mm), at_mm)), len(chain) - 1)]
        direction = unit(after - before)
        side = 1 if point[0] > self.midline_mm else -1
        origin = f"off {self._stem_name(parent)}" if is_seen else "origin not traced"
        if not is_seen and named.kind == VEIN and named.labels[branch] == anatomy.CENTRAL:
            origin = "near the left atrium"
        return Cut(
            kind=named.kind,
            name=name,
            branch=branch,
            place=f"{origin}, runs {_course(direction * (side, 1, 1))}",
            point_ras=tuple(point.tolist()),
            direction_ras=tuple(direction.tolist()),
            diameter_mm=2 * branches[there].radius_mm,
            free_length_mm=free_mm if is_seen else None,
            confidence=confidence,
            lesion_mm=float(self.lesion.distances_mm(point[None])[0]),
        )

    def _stem_name(self, branch: int) -> str:
        named = self.named
        label, beyond = int(named.labels[branch]), named.chiefly_served(branch, SEGMENTS)
        if label in SEGMENTS:
            return named.key(branch)
        if named.kind != BRONCHUS and label == anatomy.CENTRAL:
            return f"the main {named.kind}"
        lobes = {SEGMENTS[n].lobe for n in beyond}
        is_first = named.labels[named.tree.branches[branch].parent] != label
        if len(lobes) == 1 and len(beyond) > 1 and not (named.kind == BRONCHUS and is_first):
            return f"the {named.joint_name(beyond)} stem"
        return f"the {named.table[label].name.lower()}"

    def border_veins(self) -> Iterator[Cut]:
        """For each border, its longest vein."""
        named, longest = self.named, {}
        length_mm = named.tree.summed(named.lengths_mm * self.is_border)
        for stem in sorted(named.tree.stems(self.is_border), key=length_mm.__getitem__):
            if length_mm[stem] >= TWIG_MM:
                longest[tuple(sorted((int(named.labels[stem]), int(named.parted[stem]))))] = stem
        for pair, stem in sorted(longest.items()):
            own = [n for n in named.tree.subtree(stem) if self.is_border[n]]
            points = named.samples[0][np.isin(named.samples[1], own)]
            vein = self._place(stem, named.key(stem), float(named.confidence[stem]))
            yield replace(
                vein,
                place=f"between {' and '.join(SEGMENTS[n].key for n in pair)}",
                lesion_mm=float(self.lesion.distances_mm(points).min()),
            )


def _course(direction: np.ndarray) -> str:
    """In words, for a direction whose first axis is lateral."""
    words = ("medially", "laterally"), ("back", "forward"), ("down", "up")
    axes = [axis for axis in np.argsort(-np.abs(direction))[:2].tolist() if abs(direction[axis]) > 0.45]
    return " and ".join(words[axis][int(direction[axis] > 0)] for axis in axes) or "outwards"
