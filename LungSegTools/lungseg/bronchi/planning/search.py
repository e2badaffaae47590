"""Which segments must go to take a lesion out with a margin, and what the patient keeps."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from lungseg.bronchi.lesion.shape import Gap, Lesion
from lungseg.bronchi.measures import label_volumes_ml
from lungseg.bronchi.planning.cautions import (
    BORDER_ERROR_MM,
    cut_cautions,
    fissure_cautions,
    lesion_cautions,
    name_cautions,
)
from lungseg.bronchi.planning.cuts import Removal, find_cuts
from lungseg.bronchi.planning.location import locate
from lungseg.bronchi.planning.operations import operation_name, usual_operation, whole_lobes_of
from lungseg.bronchi.planning.resection_names import labels_named, resection_name, segment_count
from lungseg.bronchi.planning.result import WEDGE, Plan, Resection
from lungseg.bronchi.planning.wedge import Wedge, plan_wedge
from lungseg.errors import InputError
from lungseg.imaging import anatomy
from lungseg.imaging.boxes import around, relative
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

LARGEST_MARGIN_MM = 100.0
# Less of a lesion than this across a fissure is within the error of the fissure and of the outline.
_CROSSING_SHARE, _CROSSING_ML = 0.05, 3.0
# No trial supports less than a lobectomy for a larger cancer.
_LOBECTOMY_MM = 30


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
    """The smallest usual operation on segments, or on `subsegments`, whose cut edge stays `margin_mm` from `lesion`.

    `remove` replaces it with the surgeon's own, and `blocked` names segments that do not ventilate;
    both take names such as RS1, RS2a or RUL, and `remove` also "wedge".
    A fissure is no cut edge unless `across_fissures` is set.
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

    location = locate(lesion, parts)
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
    needs = [nearest_first[:count] for count in range(max(holding, 1), len(cut) + 1)]
    options = [scale.resection(usual_operation(needed, kind, volumes_ml)) for needed in needs]
    enough_at = next(n for n, o in enumerate(options) if o.margin_mm is None or o.margin_mm >= margin_mm)
    # Beside the choice: what would fall short, what would survive an error in the borders, and the standard.
    safe = next(o for o in options if o.margin_mm is None or o.margin_mm >= margin_mm + BORDER_ERROR_MM)
    lobectomy = scale.resection(label for label in volumes_ml if table[label].lobe in lobes)
    main_lobe = max(lobe_shares, key=lobe_shares.__getitem__)
    wedge = plan_wedge(case, lesion, main_lobe, margin_mm)
    if wedge and len(lobes) > 1:
        wedge = replace(wedge, objection="the lesion lies in more than one lobe")

    chosen, reason = options[enough_at], ""
    needed = [label for label in nearest_first if cut[label].length_mm < margin_mm] or needs[0]
    if [name.strip().casefold() for name in remove] == [WEDGE.casefold()]:
        if wedge is None:
            raise InputError("The lesion lies too far from the pleura for a wedge; choose segments instead.")
        chosen = scale.wedge(wedge, main_lobe, margin_mm, is_blocked=next(iter(location)) in scale.blocked)
    elif remove:
        chosen = scale.resection(labels_named(remove, kind, volumes_ml))
        if not set(chosen.labels) & location.keys():
            raise InputError(f"The lesion is not in {chosen.name}; remove at least {options[0].name}.")
        if astray := [label for label in chosen.labels if table[label].side not in sides]:
            other = resection_name(astray, kind, volumes_ml)
            raise InputError(f"{other} is in the other lung than the lesion; check the side.")
    else:
        labels = set(chosen.labels)
        whole = {label for label in volumes_ml if table[label].lobe == main_lobe}
        if round(lesion.diameter_mm) > _LOBECTOMY_MM and not whole <= labels:
            labels, reason = labels | whole, f"the lesion is larger than {_LOBECTOMY_MM} mm"
        elif set(needed) != labels:
            reason = f"removing {resection_name(needed, kind, volumes_ml)} alone is not usual"
        # The margin alone does not cost a second lobe.
        for lobe in whole_lobes_of(labels, kind, volumes_ml) - {main_lobe}:
            own = {label for label in labels if table[label].lobe == lobe}
            reached = own & location.keys() or {next(label for label in nearest_first if label in own)}
            labels = labels - own | usual_operation(reached, kind, volumes_ml)
        chosen = scale.resection(labels)
    shown = {o.labels: o for o in (*options[: enough_at + 1], safe, lobectomy, chosen)}
    whole_lobes = whole_lobes_of(chosen.labels, kind, volumes_ml)
    removal = Removal(parts, kind, chosen.labels, volumes_ml.keys(), whole_lobes)
    cuts, kept_veins, divided = find_cuts(case, removal, lesion) if chosen.labels else ((), (), {})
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
        wedge=wedge,
        cuts=cuts,
        kept_veins=kept_veins,
        divided=divided,
        reason=reason,
    )
    beyond = {label: gap for label, gap in gaps.items() if label not in cut and label not in chosen.labels}
    warnings = [*lesion_cautions(plan, safe), *fissure_cautions(plan, case, beyond)]
    if chosen.labels:
        warnings += [*name_cautions(plan, case, removal, cut), *cut_cautions(plan, case, removal)]
    return replace(plan, warnings=tuple(warnings))


def _names_subsegments(names: Iterable[str]) -> bool:
    return any(re.search(r"\d\s*[abc]", name, re.IGNORECASE) for name in names)


def _parts(case: "Case", kind: str, lesion: Lesion, *, every_lobe: bool) -> Volume:
    """The label map to plan on. Subsegments that the case lacks are drawn only where they can matter."""
    if case.segments is None:
        raise InputError("This case has no segments; make it from a CT, or give lobes with the airway mask.")
    if kind == "segments" or case.settings.subsegments:
        return (case.segments if kind == "segments" else case.masks()[kind]).trimmed()
    box = around(*(region.box for region in case.scan.regions.values()))
    segments = case.segments.crop(box)
    lobes = anatomy.LOBES if every_lobe else {anatomy.SEGMENTS[n].lobe for n in locate(lesion, segments)}
    finer = replace(case, settings=replace(case.settings, subsegments=True), divisions={}).divided(lobes)
    # Not by `masks`, which would name the veins, and so need every lobe.
    found = 10 * segments.array
    for lobe, maps in finer.divisions.items():
        np.copyto(found[relative(finer.scan.regions[lobe].box, box)], maps[kind], where=maps[kind] > 0)
    return segments.like(found)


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
            operation=operation_name(removed, self.kind, self.volumes_ml) if removed else "",
        )

    def wedge(self, wedge: Wedge, lobe: int, margin_mm: float, *, is_blocked: bool) -> Resection:
        """It is drawn to give the margin, and costs no whole segment."""
        nothing, lost_ml = self.resection([]), wedge.volume_ml
        return replace(
            nothing,
            name=WEDGE,
            margin_mm=margin_mm,
            line_ras=None,
            removed_ml=lost_ml,
            left_ml=nothing.left_ml - lost_ml,
            left_by_volume=1
            - (0 if is_blocked else lost_ml) / self._ml(self.volumes_ml.keys() - self.blocked),
            operation=f"{anatomy.LOBES[lobe].name.capitalize()} wedge resection",
        )

    def _ml(self, labels: Iterable[int]) -> float:
        return sum(self.volumes_ml[label] for label in labels)
