"""Which segments must go to take a lesion out with a margin, and what the patient keeps."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from lungseg.bronchi.lesion.shape import Gap, Lesion, surface_points
from lungseg.bronchi.measures import label_volumes_ml
from lungseg.bronchi.names.overview import DOUBTFUL
from lungseg.bronchi.planning.resection_names import labels_named, resection_name, segment_count, segment_of
from lungseg.bronchi.planning.result import Plan, Resection
from lungseg.errors import InputError
from lungseg.imaging import anatomy
from lungseg.imaging.volume import Volume, bounding_box

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

LARGEST_MARGIN_MM = 100.0
# Lung masks often leave a solid tumour out, so a lesion need only come this near to one.
_NEAR_LUNG_MM = 5.0
# Less of a lesion than this across a fissure is within the error of the fissure and of the outline.
_CROSSING_SHARE, _CROSSING_ML = 0.05, 0.5
# The surface distance between automatic and radiologists' segments that the method's paper reports.
BORDER_ERROR_MM = 6.0
_SAMPLE_POINTS = 20_000
_TRIAL_DIAMETER_MM = 20.0


def plan_resection(
    case: "Case",
    lesion: Lesion,
    *,
    margin_mm: float | None = None,
    subsegments: bool = False,
    remove: Collection[str] = (),
    blocked: Collection[str] = (),
    across_fissures: bool = False,
    fev1: float | None = None,
    dlco: float | None = None,
) -> Plan:
    """The smallest set of segments, or of `subsegments`, whose cut edge stays `margin_mm` from `lesion`.

    `remove` replaces that set with the surgeon's own, and `blocked` names segments that do not ventilate;
    both take names such as RS1, RS2a or RUL. A fissure is no cut edge unless `across_fissures` is set.
    `fev1` and `dlco` are the values before surgery, in any unit.
    """
    margin_mm = lesion.default_margin_mm if margin_mm is None else margin_mm
    if not 0 <= margin_mm <= LARGEST_MARGIN_MM:
        raise InputError(f"Give the margin in millimetres, from 0 to {LARGEST_MARGIN_MM:g}.")
    if any(value is not None and not 0 < value < np.inf for value in (fev1, dlco)):
        raise InputError("Give FEV1 and DLCO as positive numbers, in litres or as a percentage of predicted.")
    kind = "subsegments" if subsegments or _names_subsegments([*remove, *blocked]) else "segments"
    parts = _parts(case, kind, lesion, every_lobe=across_fissures or _names_subsegments(blocked))
    table, all_ml = anatomy.TABLES[kind], label_volumes_ml(parts)
    volumes_ml = {label: float(all_ml[label]) for label in table if all_ml[label]}

    location = _locate(lesion, parts)
    lobe_shares = {n: sum(s for k, s in location.items() if table[k].lobe == n) for n in anatomy.LOBES}
    enough = min(_CROSSING_SHARE, _CROSSING_ML / lesion.volume_ml)
    lobes = {lobe for lobe, share in lobe_shares.items() if share >= enough}
    sides = {anatomy.LOBES[lobe].side for lobe in lobes}
    gaps = lesion.gaps(parts, [label for label in volumes_ml if table[label].side in sides])
    gaps |= {label: replace(gaps[label], length_mm=0.0) for label in location if label in gaps}
    # Only lung that is continuous with the lesion's has to be cut; elsewhere the pleura bounds it.
    cut = {label: gap for label, gap in gaps.items() if across_fissures or table[label].lobe in lobes}

    scale = _Scale(kind, volumes_ml, cut, labels_named(blocked, kind, volumes_ml))
    nearest_first = sorted(cut, key=lambda label: (cut[label].length_mm, label))
    holding = sum(cut[label].length_mm == 0 for label in cut)
    options = [scale.resection(nearest_first[:count]) for count in range(max(holding, 1), len(cut) + 1)]
    smallest = next(o for o in options if o.margin_mm is None or o.margin_mm >= margin_mm)
    chosen = scale.resection(labels_named(remove, kind, volumes_ml)) if remove else smallest
    if not set(chosen.labels) & location.keys():
        raise InputError(f"The lesion is not in {chosen.name}; remove at least {options[0].name}.")
    # Beside it: what would fall short, what would survive an error in the borders, and the standard.
    safe = next(o for o in options if o.margin_mm is None or o.margin_mm >= margin_mm + BORDER_ERROR_MM)
    lobectomy = scale.resection(label for label in volumes_ml if table[label].lobe in lobes)
    shown = {o.labels: o for o in (*options[: options.index(smallest) + 1], safe, lobectomy, chosen)}
    plan = Plan(
        lesion=lesion,
        kind=kind,
        parts=parts,
        location=location,
        target_mm=margin_mm,
        chosen=chosen,
        options=tuple(sorted(shown.values(), key=lambda option: option.removed_ml)),
        blocked=resection_name(scale.blocked, kind, volumes_ml),
        fev1=fev1,
        dlco=dlco,
        request={
            "margin_mm": margin_mm,
            "subsegments": subsegments,
            "remove": list(remove),
            "blocked": list(blocked),
            "across_fissures": across_fissures,
            "fev1": fev1,
            "dlco": dlco,
        },
    )
    beyond = {label: gap for label, gap in gaps.items() if label not in cut and label not in chosen.labels}
    warnings = [*_lesion_warnings(plan), *_fissure_warnings(plan, beyond), *_case_warnings(plan, case, cut)]
    return replace(plan, warnings=tuple(warnings))


def _names_subsegments(names: Iterable[str]) -> bool:
    return any(re.search(r"\d\s*[abc]", name, re.IGNORECASE) for name in names)


def _parts(case: "Case", kind: str, lesion: Lesion, *, every_lobe: bool) -> Volume:
    """The label map to plan on. Subsegments that the case lacks are drawn only where they can matter."""
    if case.segments is None:
        raise InputError("This case has no segments; make it from a CT, or give lobes with the airway mask.")
    if kind == "segments" or case.settings.subsegments:
        return (case.segments if kind == "segments" else case.masks()[kind]).trimmed()
    box = bounding_box(case.segments.array)
    segments = case.segments.crop(box)
    lobes = anatomy.LOBES if every_lobe else {anatomy.SEGMENTS[n].lobe for n in _locate(lesion, segments)}
    finer = replace(case, settings=replace(case.settings, subsegments=True), divisions={}).divided(lobes)
    found = finer.masks()[kind].array[box]
    return segments.like(np.where(found, found, 10 * segments.array))


def _locate(lesion: Lesion, parts: Volume) -> dict[int, float]:
    """The share of the lesion in each part, the largest first. What the lung mask left out goes to the
    nearest part."""
    points = lesion.voxels_ras[:: -(-len(lesion.voxels_ras) // _SAMPLE_POINTS)]
    labels = parts.at(points)
    if (outside := labels == 0).any():
        index = parts.grid.to_index(points)
        reach = 2 * _NEAR_LUNG_MM / parts.grid.spacing_mm
        low, high = (
            np.maximum(end, 0).astype(int) for end in (index.min(0) - reach, index.max(0) + reach + 2)
        )
        surface, owners = surface_points(parts.crop(tuple(map(slice, low, high))))
        distances_mm, nearest = KDTree(surface).query(points[outside])
        if outside.all() and distances_mm.min() > _NEAR_LUNG_MM:
            raise InputError(
                "The lesion lies outside the lungs; check that it was marked on this CT, and that a point "
                "is in RAS coordinates (for DICOM's LPS, change the sign of the first two)."
            )
        labels[outside] = owners[nearest]
    found, counts = np.unique(labels, return_counts=True)
    return {int(found[n]): float(counts[n] / counts.sum()) for n in np.argsort(-counts, kind="stable")}


@dataclass(frozen=True)
class _Scale:
    """Weighs any set of parts: its margin, and the lung that it leaves."""

    kind: str
    volumes_ml: Mapping[int, float]
    cut: Mapping[int, Gap]
    blocked: set[int]

    def resection(self, labels: Iterable[int]) -> Resection:
        removed = set(labels)
        kept = [gap for label, gap in self.cut.items() if label not in removed]
        nearest = min(kept, key=lambda gap: gap.length_mm, default=None)
        working = self.volumes_ml.keys() - self.blocked
        if not working:
            raise InputError("Every segment is named as blocked; name only those that do not ventilate.")
        return Resection(
            name=resection_name(removed, self.kind, self.volumes_ml),
            labels=tuple(sorted(removed)),
            margin_mm=nearest.length_mm if nearest else None,
            line_ras=nearest.line_ras if nearest and nearest.length_mm else None,
            removed_ml=self._ml(removed),
            left_ml=self._ml(self.volumes_ml.keys() - removed),
            left_by_volume=self._ml(working - removed) / self._ml(working),
            segments_removed=segment_count(working & removed, self.kind, self.volumes_ml),
            segments_before=segment_count(working, self.kind, self.volumes_ml),
        )

    def _ml(self, labels: Iterable[int]) -> float:
        return sum(self.volumes_ml[label] for label in labels)


def _lesion_warnings(plan: Plan) -> Iterable[str]:
    if plan.lesion.parts > 1:
        yield f"The lesion mask has {plan.lesion.parts} separate parts, and the plan covers them all."
    if plan.chosen.margin_mm == 0:
        yield "The cut passes through the lesion."
    elif not plan.meets_target(plan.chosen):
        yield "This resection does not give the margin that was asked for."
    elif plan.chosen.margin_mm is not None and plan.chosen.margin_mm < plan.target_mm + BORDER_ERROR_MM:
        yield (
            f"The margin exceeds the target by less than the {BORDER_ERROR_MM:g} mm by which a border "
            "between segments is commonly off; check the intersegmental vein on the CT."
        )
    if round(plan.lesion.diameter_mm) > _TRIAL_DIAMETER_MM and plan.chosen.margin_mm is not None:
        yield f"Trials of segmentectomy for cancer enrolled tumours of up to {_TRIAL_DIAMETER_MM:g} mm."


def _fissure_warnings(plan: Plan, beyond: Mapping[int, Gap]) -> Iterable[str]:
    table = anatomy.TABLES[plan.kind]
    for lobe in anatomy.LOBES.values():
        own = [(gap.length_mm, label) for label, gap in beyond.items() if table[label].lobe == lobe.label]
        if own and (nearest := min(own))[0] < max(plan.target_mm, 1):
            place = f"the {lobe.name} ({table[nearest[1]].key})"
            if nearest[0] < 1:
                yield f"The lesion reaches {place}, which stays; check whether it crosses the fissure."
            else:
                yield f"If the fissure to {place} is incomplete, the margin there is {int(nearest[0])} mm."


def _case_warnings(plan: Plan, case: "Case", cut: Mapping[int, Gap]) -> Iterable[str]:
    """Doubts about the names and borders that this plan rests on."""
    table = anatomy.TABLES[plan.kind]
    reach_mm = max(plan.target_mm, plan.chosen.margin_mm or 0)
    near = {label for label, gap in cut.items() if gap.length_mm <= reach_mm} | set(plan.chosen.labels)
    for segment in sorted({segment_of(label, plan.kind) for label in near}):
        bronchus, named = case.naming.segments[segment], anatomy.SEGMENTS[segment]
        if bronchus.status == "estimated":
            yield f"No bronchus was found for {named.key}, so its borders are those of an average lung."
        elif bronchus.confidence < DOUBTFUL and named.lobe not in case.reviewed:
            yield f"The bronchus of {named.key} may be misnamed (confidence {bronchus.confidence:.0%})."
    if plan.kind == "subsegments" and (whole := [table[n].key for n in plan.chosen.labels if n % 10 == 0]):
        yield f"The airway tree does not show the subsegments of {', '.join(whole)}."
    if unreviewed := sorted({table[label].lobe for label in plan.chosen.labels} - case.reviewed):
        names = " and ".join(anatomy.LOBES[lobe].name for lobe in unreviewed)
        yield f"The bronchus names of the {names} have not been reviewed."
