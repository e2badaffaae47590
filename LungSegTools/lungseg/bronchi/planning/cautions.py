"""What a surgeon should know before trusting a plan, and which doubts would change it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from lungseg.bronchi.lesion.shape import Gap
from lungseg.bronchi.named_trees import ARTERY, BRONCHUS, MASK_KINDS, named_trees
from lungseg.bronchi.names.overview import DOUBTFUL
from lungseg.bronchi.planning.cuts import TWIG_MM, Removal
from lungseg.bronchi.planning.resection_names import segment_of
from lungseg.bronchi.planning.result import Plan, Resection
from lungseg.imaging import anatomy
from lungseg.imaging.anatomy import BRONCHI, LOBES, SEGMENTS
from lungseg.imaging.fissure_table import FISSURES

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

# The surface distance between automatic and radiologists' segments that the method's paper reports.
BORDER_ERROR_MM = 6.0
TRIAL_DIAMETER_MM = 20.0
_COMPLETE_FISSURE = 0.9
_CLEAR_STUMP_MM = 10.0


def lesion_cautions(plan: Plan, safe: Resection) -> Iterator[str]:
    """`safe` is the operation that would survive an error in the borders."""
    chosen, lesion = plan.chosen, plan.lesion
    yield from lesion.doubts
    if "pneumonectomy" in chosen.operation:
        yield "This takes the whole lung. Check the lobes and the outline, and weigh a sleeve or an en-bloc resection."
    if lesion.parts > 1:
        yield f"The lesion mask has {lesion.parts} separate parts, and the plan covers them all."
    if plan.is_wedge:
        if plan.wedge and plan.wedge.objection:
            yield f"A wedge is not advised: {plan.wedge.objection}."
    elif chosen.margin_mm == 0:
        yield "The cut passes through the lesion."
    elif not plan.meets_target(chosen):
        yield "This resection does not give the margin that was asked for."
    elif chosen.margin_mm is not None and chosen.margin_mm < plan.target_mm + BORDER_ERROR_MM:
        yield (
            f"A border between segments is commonly {BORDER_ERROR_MM:g} mm off, which would change the plan to "
            f"{safe.name}; check the intersegmental vein on the CT."
        )
    if round(lesion.diameter_mm) > TRIAL_DIAMETER_MM and chosen.margin_mm is not None:
        yield f"Trials of sublobar resection for cancer enrolled tumours of up to {TRIAL_DIAMETER_MM:g} mm."


def fissure_cautions(plan: Plan, case: "Case", beyond: Mapping[int, Gap]) -> Iterator[str]:
    """`beyond` has the parts of other lobes that stay."""
    table = anatomy.TABLES[plan.kind]
    for lobe in LOBES.values():
        own = [(gap.length_mm, label) for label, gap in beyond.items() if table[label].lobe == lobe.label]
        if own and (nearest := min(own))[0] < max(plan.target_mm, 1):
            place = f"the {lobe.name} ({table[nearest[1]].key})"
            if nearest[0] < 1:
                yield f"The lesion reaches {place}, which stays; check whether it crosses the fissure."
            else:
                yield f"If the fissure to {place} is incomplete, the margin there is {int(nearest[0])} mm."
    lobes = {table[label].lobe for label in plan.chosen.labels}
    seen = [
        f"{evidence.seen_share:.0%} of the {FISSURES[label].name}"
        for label, evidence in case.fissures.items()
        if evidence.seen_share < _COMPLETE_FISSURE and lobes & set(FISSURES[label].lobes)
    ]
    if seen:
        yield f"Expect an incomplete fissure: the CT shows only {' and '.join(seen)}."


def cut_cautions(plan: Plan, case: "Case", removal: Removal) -> Iterator[str]:
    """What could make the list of cuts wrong, or a cut on it dangerous."""
    for cut in plan.cuts:
        if cut.also_serves:
            yield f"{cut.title} also serves {', '.join(cut.also_serves)}, which stays; trace it before dividing."
    shared: dict[tuple[str, ...], list[str]] = {}
    for cut in plan.cuts:
        if cut.stem_serves:
            shared.setdefault(cut.stem_serves, []).append(cut.title)
    for kept, titles in shared.items():
        yield f"The stem before {', '.join(titles)} also serves {', '.join(kept)}: divide beyond the fork."
    if close := [cut.title for cut in plan.cuts if cut.lesion_mm < _CLEAR_STUMP_MM]:
        yield (
            f"The lesion is within {_CLEAR_STUMP_MM:g} mm of the cut on {', '.join(close)}; a larger or a sleeve "
            "resection may be needed."
        )
    for vein in plan.kept_veins:
        if vein.lesion_mm < plan.target_mm:
            yield f"{vein.title} passes {int(vein.lesion_mm)} mm from the lesion, so the margin may need it."
    if doubtful := [c.number for c in (*plan.cuts, *plan.kept_veins) if c.is_doubtful and c.kind != BRONCHUS]:
        yield f"Trace {', '.join(doubtful)} on the CT: a wrong name there would change what is divided."
    lobes = {SEGMENTS[segment].lobe for segment in removal.touched}
    unlisted = []
    for named in named_trees(case):
        plural = MASK_KINDS[named.kind]
        rest = set(plan.divided[named.kind]) - {cut.branch for cut in plan.cuts if cut.kind == named.kind}
        if count := sum(named.subtree_mm[stem] >= 2 * TWIG_MM for stem in rest):
            unlisted.append(f"{count} {plural if count > 1 else named.kind}")
        lacking = [
            SEGMENTS[n].key
            for n in sorted(removal.touched | removal.staying)
            if SEGMENTS[n].lobe in lobes and named.lengths_mm[named.labels == n].sum() < TWIG_MM
        ]
        if not any(cut.kind == named.kind for cut in plan.cuts):
            yield f"No {named.kind} to divide was found; find the {plural} on the CT."
        elif lacking and named.kind == ARTERY:
            yield f"No artery was found for {', '.join(lacking)}, so the list may lack one, or a stem on it feed it."
    if unlisted:
        yield f"Not listed, as small or not traced to the hilum: {' and '.join(unlisted)}."
    if case.vessels is None:
        yield "This case has no arteries or veins, so only bronchi are listed; segment its CT again to get them."
    else:
        yield from (f"Variant: {v.text.rstrip('.')}." for v in case.vessels.variants if lobes & set(v.lobes))
    keys = [BRONCHI[n].key for n in SEGMENTS if SEGMENTS[n].lobe in lobes]
    for variant in case.naming.variants:
        if set(keys) & set(variant.split()) or ("tracheal" in variant and anatomy.RUL in lobes):
            yield f"Variant: {variant}."


def name_cautions(plan: Plan, case: "Case", removal: Removal, cut: Mapping[int, Gap]) -> Iterator[str]:
    """The doubtful names and borders that this plan rests on. Within a lobe that goes whole, none matters."""
    reach_mm = max(plan.target_mm, plan.chosen.margin_mm or 0)
    near = {segment_of(n, plan.kind) for n, gap in cut.items() if gap.length_mm <= reach_mm} | removal.touched
    lobes = {SEGMENTS[segment].lobe for segment in removal.touched}
    for group, why in case.doubts:
        if doubted := [LOBES[lobe].key for lobe in group if lobe in lobes]:
            yield f"The outline of {', '.join(doubted)} is in doubt, and the plan with it: {why}."
    for segment, bronchus in case.naming.segments.items():
        named, other = SEGMENTS[segment], bronchus.runner_up
        if named.lobe not in lobes - removal.lobes:
            continue
        crosses = other in SEGMENTS and (other in removal.touched) != (segment in removal.touched)
        if bronchus.status == "estimated" and segment in near:
            yield f"No bronchus was found for {named.key}, so its borders are those of an average lung."
        elif (
            bronchus.status == "found" and bronchus.confidence < DOUBTFUL and named.lobe not in case.reviewed
        ):
            name = f"{BRONCHI[segment].key} may be misnamed (confidence {bronchus.confidence:.0%})"
            if other and crosses:
                yield f"{name}; if it is {BRONCHI[other].key}, wholly or in part, the plan changes."
            elif other is None and segment in near:
                yield f"{name}, which could change the plan."
    if plan.kind == "subsegments":
        table = anatomy.TABLES[plan.kind]
        if whole := [table[n].key for n in plan.chosen.labels if n % 10 == 0]:
            yield f"The airway tree does not show the subsegments of {', '.join(whole)}."
    if unreviewed := sorted(lobes - case.reviewed):
        yield f"The bronchus names of the {' and '.join(LOBES[n].name for n in unreviewed)} have not been reviewed."
