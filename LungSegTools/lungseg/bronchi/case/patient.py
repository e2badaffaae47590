"""A case: one patient's named bronchi and segments, and the corrections that led to them."""

import re
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lungseg.bronchi.case.border_moves import BorderMove, check_fits, moved, unpainted
from lungseg.bronchi.case.doubts import (
    DOUBTED_LOBE_CONFIDENCE,
    FissureEvidence,
    LobeDoubt,
    scan_doubts,
)
from lungseg.bronchi.case.findings import findings
from lungseg.bronchi.case.nesting import DIVISION_KINDS, repainted
from lungseg.bronchi.case.replay import Replay, apply_correction, branch_at, replayed
from lungseg.bronchi.case.scan import Scan
from lungseg.bronchi.corrections import Correction, MoveFissure, Point, Swap, VesselCorrection
from lungseg.bronchi.names import Names, name_tree
from lungseg.bronchi.names.branch_labels import whole_lobes
from lungseg.bronchi.names.overview import Naming
from lungseg.bronchi.segments.feeds import feed_of
from lungseg.bronchi.segments.lobe_division import divide_lobe, segment_feeds
from lungseg.bronchi.segments.territories import divide_part, virtual_branch
from lungseg.bronchi.settings import Settings
from lungseg.bronchi.vasculature import Vasculature
from lungseg.bronchi.vasculature.assembly import Assembly
from lungseg.bronchi.vasculature.edits import NO_VESSELS, applied, edited
from lungseg.bronchi.vasculature.findings import vessel_findings
from lungseg.bronchi.vasculature.found import FoundVessels
from lungseg.errors import InputError
from lungseg.imaging.anatomy import LOBES, SEGMENTS, VESSEL_KINDS, segments_of
from lungseg.imaging.fissure_table import FISSURES
from lungseg.imaging.relabel import labels_in
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume
from lungseg.trees.tree import Tree

# The label maps that a case makes itself.
OWN_KINDS = ("lungs", "lobes", "airways", "bronchi", *DIVISION_KINDS)
PAINTED_REMARK = "Borders were edited by hand in "


@dataclass(frozen=True, eq=False, kw_only=True)
class Case:
    """Never changed in place: each correction gives a new case that shares what it did not touch."""

    scan: Scan
    # The names before any correction.
    automatic: Names
    settings: Settings = field(default_factory=Settings)
    corrections: tuple[Correction, ...] = ()
    # For each lobe, its label maps by kind, within the lobe's box.
    divisions: Mapping[int, Mapping[str, np.ndarray]] = field(default_factory=dict)
    models: Mapping[str, str] = field(default_factory=dict)
    scan_warnings: tuple[str, ...] = ()
    reviewed: frozenset[int] = frozenset()
    # Other label maps by kind, such as "lesion", which no correction changes.
    carried: Mapping[str, Volume] = field(default_factory=dict)
    # By lobe, who reviewed it, who corrected its outline, and who painted borders within it: a name that the
    # user gave, or else "".
    reviewers: Mapping[int, str] = field(default_factory=dict)
    corrected_lobes: Mapping[int, str] = field(default_factory=dict)
    painted_lobes: Mapping[int, str] = field(default_factory=dict)
    # The volume of each lobe before any outline was corrected, by which the same lobe mask is known again.
    uncorrected_ml: Mapping[int, float] = field(default_factory=dict)
    # How well each border between lobes lay on a fissure in the CT, before any correction.
    fissures: Mapping[int, FissureEvidence] = field(default_factory=dict)
    # A coarse mask of where the CT shows a fissure.
    seen_fissures: Volume | None = None
    # Where corrections have moved those borders, the lobe that each voxel had before.
    displaced: Volume | None = None
    # The arteries and veins before any correction; None if they were not looked for.
    found_vessels: FoundVessels | None = None
    # Earlier work on a start of `corrections`, which spares applying them all again.
    replay: Replay | None = None

    @property
    def grid(self) -> Grid:
        return self.scan.airways.grid

    @property
    def tree(self) -> Tree:
        return self.scan.tree

    @property
    def airways(self) -> Volume:
        return self.scan.airways

    @property
    def lungs(self) -> Volume | None:
        return self.scan.lungs

    @property
    def lobes(self) -> Volume | None:
        return self.scan.lobes

    @cached_property
    def bronchi(self) -> Volume:
        return self.scan.painted(self.naming.labels)

    @cached_property
    def segments(self) -> Volume | None:
        return self._assembled("segments") if self.divisions else None

    @cached_property
    def vessels(self) -> Vasculature | None:
        segments = {n: maps["segments"] for n, maps in self.divisions.items()}
        return self.assembly.named(segments) if self.assembly else None

    @cached_property
    def assembly(self) -> Assembly | None:
        """The vessels with their corrections, as far as they are known before the segments are."""
        if (found := self.found_vessels) is None:
            return None
        return Assembly(found, edited(found, self.corrections, self.lobes), self.naming, self.scan.regions)

    @cached_property
    def vessel_masks(self) -> dict[str, Volume]:
        if self.assembly is None or (vessels := self.vessels) is None:
            return {}
        now = self.assembly.edits.present_ids
        return {
            name: self.assembly.found.painted_on(self.grid, (vessels.labels * (vessels.kinds == kind))[now])
            for kind, name in VESSEL_KINDS.items()
        }

    @cached_property
    def naming(self) -> Naming:
        naming = Naming(
            self.tree, self._replayed.names, set(LOBES if self.lobes is None else self.scan.regions)
        )
        for label in self.resected:
            naming.segments[label] = replace(naming.segments[label], status="absent")
        for lobe in {lobe for lobes, _ in self.doubts for lobe in lobes}:
            for label in segments_of(lobe):
                if (bronchus := naming.segments[label]).status == "found":
                    confidence = min(bronchus.confidence, DOUBTED_LOBE_CONFIDENCE)
                    naming.segments[label] = replace(bronchus, confidence=confidence)
        return naming

    @property
    def resected(self) -> frozenset[int]:
        """The labels of segments that an operation took out."""
        return self.automatic.resected

    @property
    def moves(self) -> tuple[BorderMove, ...]:
        """What the corrections do to the borders between lobes."""
        return self._replayed.moves

    @cached_property
    def doubts(self) -> list[LobeDoubt]:
        """Groups of lobes whose outline is in doubt and that nobody has reviewed, each with the reason."""
        labels = self._replayed.names.labels
        vessels = self.found_vessels.tree if self.found_vessels else None
        found = scan_doubts(self.scan, labels, self.fissures, self.moves, self.corrected_lobes, vessels)
        return [(left, why) for lobes, why in found if (left := sorted(set(lobes) - self.reviewed))]

    @property
    def warnings(self) -> list[str]:
        """What a reader should know before trusting this case."""
        painted = ", ".join(LOBES[lobe].key for lobe in sorted(self.painted_lobes))
        by_hand = [f"{PAINTED_REMARK}{painted}."] if painted else []
        return [
            *self.scan_warnings,
            *by_hand,
            *self._replayed.skipped,
            *findings(self.naming, self.volumes_ml, self.doubts, self.resected),
            *self.vessel_warnings,
        ]

    @cached_property
    def vessel_warnings(self) -> list[str]:
        if self.assembly is None or self.vessels is None:
            unused = any(isinstance(correction, VesselCorrection) for correction in self.corrections)
            return ["The corrections of vessels are kept, but this case has no vessels."] if unused else []
        edits = self.assembly.edits
        return [*edits.skipped, *vessel_findings(self.vessels, edits.is_sure, self.naming, self.reviewed)]

    @cached_property
    def volumes_ml(self) -> dict[int, float]:
        """The volume of each of the 18 segments; empty without lobes."""
        volumes = dict.fromkeys(SEGMENTS, 0.0) if self.divisions else {}
        for lobe, maps in self.divisions.items():
            for label in segments_of(lobe):
                volumes[label] = int(np.count_nonzero(maps["segments"] == label)) * self.grid.voxel_ml
        return volumes

    @cached_property
    def virtual_branches(self) -> dict[int, np.ndarray]:
        """For each segment, the line that a person drew, else the one along which its bronchus is continued."""
        lines: dict[int, np.ndarray] = {}
        for lobe, region in self.scan.regions.items() if self.settings.virtual_branch else ():
            lines |= {
                f.label: virtual_branch(region, f)[[0, -1]] for f in segment_feeds(self.naming, lobe, region)
            }
        return lines | {label: drawn[-1] for label, drawn in self.naming.names.drawn.items()}

    def masks(self) -> dict[str, Volume]:
        """Every label map that the case has, by its kind."""
        found = {"lungs": self.lungs, "lobes": self.lobes, "bronchi": self.bronchi, "segments": self.segments}
        return (
            {kind: mask for kind, mask in found.items() if mask is not None}
            | self._finer
            | self.vessel_masks
            | dict(self.carried)
        )

    def corrected(self, correction: Correction) -> "Case":
        """This case with one more correction. Raises `InputError` if it does not fit the tree."""
        if isinstance(correction, Swap) and correction.point_ras is None:
            correction = self._anchored(correction)
        corrections = (*self.corrections, correction)
        names = deepcopy(self.naming.names)
        if isinstance(correction, MoveFissure):
            check_fits(correction, self.lobes, list(self.scan.regions))
        if isinstance(correction, VesselCorrection):
            if self.assembly is None:
                raise InputError(NO_VESSELS)
            applied(self.assembly.edits, correction, self.lobes)
        moves = (*self.moves, *apply_correction(self.tree, names, correction))
        return self._changed_to(
            replace(
                self,
                corrections=corrections,
                replay=Replay(self.automatic, corrections, names, self._replayed.skipped, moves),
            )
        )

    def with_corrections(self, corrections: Iterable[Correction]) -> "Case":
        """This case with another list of corrections. Only lobes whose names change are divided again."""
        return self._changed_to(replace(self, corrections=tuple(corrections), replay=self._replayed))

    def without_corrections(self, lobe: int) -> "Case":
        """This case without the corrections that touch `lobe`."""
        names, kept = deepcopy(self.automatic), []
        for correction in self.corrections:
            before = deepcopy(names)
            try:
                apply_correction(self.tree, names, correction)
            except InputError:
                kept.append(correction)
                continue
            named = {SEGMENTS[n].lobe for n in names.corrected - before.corrected}
            if isinstance(correction, MoveFissure):
                named = set(FISSURES[correction.fissure].lobes)
            if isinstance(correction, VesselCorrection) and self.lobes is not None:
                named = {int(self.lobes.at(correction.point_ras))}
            if lobe not in named | before.changed_lobes(names):
                kept.append(correction)
        return self.with_corrections(kept)

    def with_review(self, lobe: int, reviewed: bool, *, by: str = "") -> "Case":
        """This case with the names of `lobe` marked as reviewed, or not. A later change to them clears the mark."""
        marks = self.reviewed | {lobe} if reviewed else self.reviewed - {lobe}
        return replace(self, reviewed=marks, reviewers={**self.reviewers, lobe: by})

    def with_lobes(self, lobes: Volume, *, by: str = "") -> "Case":
        """This case with corrected lobes (1 to 5, on any grid), which the lungs and segments follow.

        Names, corrections, reviews and painted borders stay. Only lobes whose voxels differ are divided again.
        """
        lobes = resample(lobes, self.grid)
        if not (labels := set(labels_in(lobes.array).tolist())) or not labels <= LOBES.keys():
            raise InputError(
                "These are not lobes of this scan; give a mask of it with the lobes numbered 1 to 5."
            )
        scan = self.scan.with_lobes(lobes.like(lobes.array.astype(np.uint8, copy=False)))
        changed = scan.changed_lobes(self.scan)
        if not changed:
            return self
        case = replace(
            self,
            scan=scan,
            divisions={lobe: maps for lobe, maps in self.divisions.items() if lobe not in changed},
            corrected_lobes={**self.corrected_lobes, **dict.fromkeys(changed, by)},
            displaced=self.displaced and self.lobes and unpainted(self.displaced, self.lobes, lobes),
            uncorrected_ml=self.uncorrected_ml or lobe_volumes_ml(self.volumes_ml),
            replay=self._replayed,
        ).divided(changed)
        for lobe in changed & self.painted_lobes.keys():
            case = case.with_borders(self.masks(), [lobe], by=self.painted_lobes[lobe])
        return case

    def with_borders(self, masks: Mapping[str, Volume], lobes: Iterable[int], *, by: str = "") -> "Case":
        """This case with the borders within `lobes` as they are painted in `masks`, the segments or finer maps.

        Paint cannot leave its lobe, and what was erased goes to the nearest part.
        """
        divisions, painted = dict(self.divisions), dict(self.painted_lobes)
        for lobe in self.divisions.keys() & lobes:
            divisions[lobe] = repainted(self.divisions[lobe], masks, lobe, self.scan.regions[lobe].mask)
            painted[lobe] = by or painted.get(lobe, "")
        return replace(self, divisions=divisions, painted_lobes=painted, replay=self._replayed)

    def with_resected(self, labels: Iterable[int]) -> "Case":
        """This case with these segments, and no others, known to have been taken out. They get no voxels."""
        resected = frozenset(labels)
        check_resected(resected, self.scan)
        automatic = name_tree(
            self.tree,
            self.lobes,
            method=self.settings.naming,
            resected=resected,
            priors=self.automatic.priors,
        )
        return self._changed_to(replace(self, automatic=automatic))

    def with_vessels(self, found: FoundVessels | None) -> "Case":
        """This case with other vessels, or with none, and with the borders that follow from that."""
        return self._changed_to(replace(self, found_vessels=found, replay=self._replayed))

    def with_mask(self, kind: str, mask: Volume | None) -> "Case":
        """This case carrying a label map (up to 255, on any grid) of a kind that it does not make, or without it."""
        if kind in OWN_KINDS or not re.fullmatch("[a-z][a-z0-9]*", kind):
            raise InputError(f"A case cannot carry a mask named '{kind}'; use a name such as lesion.")
        carried = {name: other for name, other in self.carried.items() if name != kind}
        if mask is not None:
            carried[kind] = Volume(resample(mask, self.grid).array.astype(np.uint8, copy=False), self.grid)
        return replace(self, carried=carried, replay=self._replayed)

    def divided(self, lobes: Collection[int] = LOBES) -> "Case":
        """This case with the segments of `lobes` computed afresh from its names."""
        regions = self.scan.regions
        fresh = {
            n: divide_lobe(
                self.naming, n, regions[n], self.settings, self.assembly.guides(n) if self.assembly else None
            )
            for n in regions
            if n in lobes
        }
        painted = {lobe: by for lobe, by in self.painted_lobes.items() if lobe not in lobes}
        return replace(
            self, divisions={**self.divisions, **fresh}, painted_lobes=painted, replay=self._replayed
        )

    def changed_lobes(self, other: "Case") -> set[int]:
        """The lobes whose names or outline differ from those of `other`."""
        if (
            other.tree is not self.tree
            or other.airways is not self.airways
            or other.settings != self.settings
            or other.found_vessels is not self.found_vessels
        ):
            return set(LOBES)
        return (
            self.naming.names.changed_lobes(other.naming.names)
            | self.scan.changed_lobes(other.scan)
            | {SEGMENTS[label].lobe for label in self.resected ^ other.resected}
            | self._lobes_with_other_vessels(other)
        )

    def territory(self, point_ras: Point) -> Volume:
        """The lung that the branch at a point supplies, as a mask on the case's grid."""
        if not self.divisions:
            raise InputError("A territory needs lobes; give a lobe mask or a CT.")
        labels = self.naming.labels
        beyond = np.zeros(len(labels), bool)
        beyond[self.tree.span(branch_at(self.tree, point_ras))] = True
        result = np.zeros(self.grid.shape, bool)
        for label in set(labels[beyond].tolist()) & set(SEGMENTS):
            if lobe := self.scan.regions.get(SEGMENTS[label].lobe):
                inside = self.divisions[SEGMENTS[label].lobe]["segments"] == label
                sides = enumerate(((labels == label) & beyond, (labels == label) & ~beyond), 1)
                feeds = [feed_of(n, self.tree, member) for n, member in sides if member.any()]
                result[lobe.box] |= divide_part(lobe, inside, feeds, self.settings) == 1
        return Volume(result, self.grid)

    @cached_property
    def _replayed(self) -> Replay:
        start = self.replay
        if (
            start is None
            or start.automatic is not self.automatic
            or start.corrections != self.corrections[: len(start.corrections)]
        ):
            start = Replay(self.automatic, (), self.automatic, ())
        return replayed(self.scan, start, self.corrections)

    def _lobes_with_other_vessels(self, other: "Case") -> set[int]:
        """Only a vessel's own correction counts: one of a bronchus may rename a twig across the fissure."""
        if self.assembly is None or other.assembly is None:
            return set()
        lobes = self.scan.regions.keys() & other.scan.regions.keys()
        return {lobe for lobe in lobes if self.assembly.state_of(lobe) != other.assembly.state_of(lobe)}

    def _changed_to(self, case: "Case") -> "Case":
        case = case.following(self.moves)
        changed = case.changed_lobes(self)
        return replace(case, reviewed=self.reviewed - changed, replay=case._replayed).divided(changed)

    def following(self, done: tuple[BorderMove, ...]) -> "Case":
        """This case with its lobes where its corrections put them, given the moves that they show now."""
        if self.lobes is None or self.moves == done:
            return self
        lobes, displaced = moved(self.lobes, self.displaced, self.tree, done, self.moves)
        scan = self.scan.with_lobes(lobes)
        divisions = {lobe: maps for lobe, maps in self.divisions.items() if lobe in scan.regions}
        return replace(self, scan=scan, displaced=displaced, divisions=divisions, replay=self._replayed)

    @cached_property
    def _finer(self) -> dict[str, Volume]:
        kinds = next(iter(self.divisions.values()), {})
        return {kind: self._assembled(kind) for kind in kinds if kind != "segments"}

    def _assembled(self, kind: str) -> Volume:
        array = np.zeros(self.grid.shape, np.uint8)
        for lobe, maps in self.divisions.items():
            array[self.scan.regions[lobe].box] |= maps[kind]
        return Volume(array, self.grid)

    def _anchored(self, swap: Swap) -> Swap:
        for label, other in ((swap.label, swap.other), (swap.other, swap.label)):
            if label in self.naming.segments and (stems := self.naming.segments[label].stems):
                stem = max(stems, key=lambda n: self.tree.lengths_mm[self.tree.span(n)].sum())
                return Swap(label, other, self.tree.branches[stem].middle_ras, by=swap.by)
        return swap


def lobe_volumes_ml(segments_ml: Mapping[int, float]) -> dict[int, float]:
    """The volume of each lobe, from those of the segments."""
    return {lobe: sum(segments_ml.get(label, 0.0) for label in segments_of(lobe)) for lobe in LOBES}


def check_resected(labels: frozenset[int], scan: Scan) -> None:
    if not labels <= SEGMENTS.keys():
        raise InputError("Only segments can be marked as resected; give their labels, 1 to 18.")
    if there := sorted(whole_lobes(labels) & scan.regions.keys()):
        raise InputError(
            f"The {LOBES[there[0]].name} is in the lobe mask, so not all of it is resected; correct the lobes."
        )
