"""The main job and its stages, as functions of a CT in Hounsfield units. Results are on the CT's grid.

Each result carries the CT's warnings and its own in `warnings`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from lungseg.arteries_veins.supplied import with_own_vessels
from lungseg.bronchi.case import Case, Settings, build_case
from lungseg.bronchi.case.doubts import FissureEvidence, border_doubts, doubts_in_words, size_doubts
from lungseg.bronchi.case.scan import lungs_of
from lungseg.bronchi.corrections import Correction
from lungseg.bronchi.measures import label_volumes_ml
from lungseg.bronchi.names.branch_labels import whole_lobes
from lungseg.bronchi.names.lobar import lung_roots
from lungseg.bronchi.operated import has_lost_upper_lobe, segments_named
from lungseg.chest.stages import Models, Stages
from lungseg.errors import InputError
from lungseg.imaging.anatomy import LOBES, LUNGS, RUL
from lungseg.imaging.relabel import labels_in
from lungseg.imaging.resample import reoriented
from lungseg.imaging.volume import Volume

__all__ = [
    "Chest",
    "Models",
    "segment_airways",
    "segment_case",
    "segment_chest",
    "segment_lobes",
    "segment_lungs",
]

# Lobes and segments that an operation took out, such as "RUL,LS6" or "none". None leaves it to the airway to show.
type Resected = Iterable[str | int] | str | None
# Segmental bronchi are 3 to 5 mm wide: thicker slices than the first lose some, and than the second, all.
THICK_SLICE_MM, MAX_SLICE_MM = 2.6, 5.1
# A lung that meets the edge of the scan over this area goes on beyond it.
CUT_OFF_MM2 = 500.0
# Over this area it is cut through its middle, and not at its base.
HALVED_MM2 = 5000.0
# The edge of a round field of view is found less exactly.
NARROW_FIELD_MM2 = 2000.0


@dataclass(frozen=True)
class Chest:
    """Lungs, lobes and airways, the model behind each, and what a reader should know."""

    lungs: Volume
    lobes: Volume
    airways: Volume
    models: dict[str, str]
    warnings: list[str]
    fissures: dict[int, FissureEvidence] = field(default_factory=dict)
    # Named as in a case; None unless they were asked for.
    arteries: Volume | None = None
    veins: Volume | None = None


def segment_lungs(ct: Volume, *, model: str = "auto", device: str = "auto") -> Volume:
    """1 right, 2 left."""
    stages = Stages(ct, Models(lungs=model, device=device))
    return replace(stages.lungs, warnings=tuple(_scan_warnings(stages, stages.lungs)))


def segment_lobes(ct: Volume, *, model: str = "auto", device: str = "auto") -> Volume:
    """1 RUL, 2 RML, 3 RLL, 4 LUL, 5 LLL. With `model` "builtin", the stages before it are built-in too."""
    before = "builtin" if model == "builtin" else "auto"
    stages = Stages(ct, Models(before, model, before, device))
    return replace(stages.lobes, warnings=(*_warnings(stages), *_doubts(stages)))


def segment_airways(ct: Volume, *, model: str = "auto", device: str = "auto") -> Volume:
    """The airway lumen, in one piece. The built-in lungs say where to look."""
    stages = Stages(ct, Models(lungs="builtin", airways=model, device=device))
    _require_tree(stages)
    return replace(stages.airways, warnings=tuple(_scan_warnings(stages, stages.lungs)))


def segment_chest(
    ct: Volume,
    *,
    models: Models | None = None,
    lobes: Volume | None = None,
    airways: Volume | None = None,
    resected: Resected = None,
    vessels: bool = False,
) -> Chest:
    """Lungs, lobes and airways. A mask given as `lobes` or `airways`, on any grid, replaces its stage."""
    stages = Stages(
        ct, models or Models(), lobes, airways, None if resected is None else segments_named(resected)
    )
    found = lungs_of(stages.lobes), stages.lobes, stages.airways
    warnings, masks = [*_warnings(stages), *_doubts(stages)], {}
    if vessels:
        try:
            case = _case_of(stages, vessels=True)
            masks, warnings = case.vessel_masks, [*warnings, *case.vessel_warnings]
        except InputError as error:
            warnings.append(
                f"There are no arteries and veins, since those are named after the bronchi. {error}"
            )
    return Chest(
        *found,
        _models_used(stages),
        warnings,
        stages.fissure_evidence,
        masks.get("arteries"),
        masks.get("veins"),
    )


def segment_case(
    ct: Volume,
    *,
    models: Models | None = None,
    lobes: Volume | None = None,
    airways: Volume | None = None,
    corrections: Iterable[Correction] = (),
    settings: Settings | None = None,
    warnings: Iterable[str] = (),
    resected: Resected = None,
    vessels: bool = True,
    arteries: Volume | None = None,
    veins: Volume | None = None,
) -> Case:
    """The whole job: from a CT to named bronchi, arteries and veins, and the 18 segments.

    A mask given as `lobes`, `airways`, `arteries` or `veins` replaces its stage. `warnings` join the case's own.
    """
    if airways is None and (slice_mm := ct.grid.spacing_mm.max()) > MAX_SLICE_MM:
        raise InputError(
            f"Slices {slice_mm:.3g} mm apart are too coarse to show segmental bronchi; give a series of "
            "2.5 mm or finer, or segment only the lungs or lobes of this one."
        )
    stages = Stages(
        ct, models or Models(), lobes, airways, None if resected is None else segments_named(resected)
    )
    case = _case_of(stages, corrections, settings, warnings, vessels=vessels and None in (arteries, veins))
    return case if arteries is None and veins is None else with_own_vessels(case, arteries, veins, ct)


def _case_of(
    stages: Stages,
    corrections: Iterable[Correction] = (),
    settings: Settings | None = None,
    warnings: Iterable[str] = (),
    *,
    vessels: bool,
) -> Case:
    _require_tree(stages)
    _require_carina(stages)
    case = build_case(
        stages.airways,
        stages.lobes,
        corrections=corrections,
        settings=settings,
        models=_models_used(stages),
        warnings=dict.fromkeys([*warnings, *_warnings(stages)]),
        tree=stages.tree,
        resected=stages.resected or (),
        fissures=stages.fissure_evidence,
        vessels=stages.vessels if vessels else None,
    )
    lacking = ["No arteries or veins were found."] if vessels and case.found_vessels is None else []
    return replace(
        case,
        seen_fissures=stages.seen_fissures,
        models={**case.models, **_models_used(stages)},
        scan_warnings=(*case.scan_warnings, *lacking),
    )


def _require_tree(stages: Stages) -> None:
    if stages.tree is None:
        raise InputError(
            "No airway was found in this scan; give a CT that includes the trachea, or an airway mask."
        )


def _require_carina(stages: Stages) -> None:
    """Without it neither the two lungs' trees nor the lobes can be told reliably."""
    assert stages.tree is not None
    if len(lung_roots(stages.tree)) == len(LUNGS):
        return
    lungs = reoriented(stages.lungs)
    for plane, limit_mm2, place in (
        (-1, CUT_OFF_MM2, "ends below"),
        (0, HALVED_MM2, "ends above or barely reaches"),
    ):
        counts = [np.count_nonzero(lungs.array[plane] == side) for side in LUNGS]
        if min(counts) * lungs.grid.spacing_mm[1:].prod() > limit_mm2:
            raise InputError(
                f"This scan {place} the carina, so its bronchi cannot be named; give a CT of the whole chest."
            )


def _models_used(stages: Stages) -> dict[str, str]:
    """Supplied lobes stand for the lungs too."""
    return {"lungs": stages.used["lobes"]} | stages.used


def _warnings(stages: Stages) -> list[str]:
    lobes = stages.lobes
    warnings = _scan_warnings(stages, lobes)
    if stages.tree is None:
        warnings.append("No airway was found, so the lobes rest on lung shape and fissures alone.")
    present = labels_in(lobes.array).tolist()
    unexplained = set(LOBES) - set(present) - whole_lobes(stages.resected or ())
    if RUL in unexplained and stages.tree and has_lost_upper_lobe(stages.tree, present):
        unexplained.remove(RUL)
        warnings.append(
            "The right upper lobe has neither a bronchus nor a fissure of its own, so it has been removed or has "
            "collapsed. If it is there, state that nothing is resected (--resected none)."
        )
    if missing := [LOBES[label].name for label in sorted(unexplained)]:
        warnings.append(f"Not found: {', '.join(missing)}.")
    return warnings


def _doubts(stages: Stages) -> list[str]:
    """A case finds these itself, and drops each once it is answered."""
    found_ml = label_volumes_ml(stages.lobes)
    volumes_ml = {lobe: float(found_ml[lobe]) for lobe in LOBES if found_ml[lobe]}
    return doubts_in_words([*border_doubts(stages.fissure_evidence, volumes_ml), *size_doubts(volumes_ml)])


def _scan_warnings(stages: Stages, labels: Volume) -> list[str]:
    """What limits any result from this scan, given its lungs or lobes."""
    found = [*stages.ct.warnings, *stages.warnings]
    spacing = labels.grid.spacing_mm
    if spacing.max() > THICK_SLICE_MM:
        found.append(
            f"Slices are {spacing.max():.3g} mm apart, so fissures and small bronchi are poorly seen."
        )
    edge_mm2 = max(
        np.count_nonzero(labels.array.take(end, axis)) * spacing.prod() / spacing[axis]
        for axis in range(3)
        for end in (0, -1)
    )
    if edge_mm2 > CUT_OFF_MM2 or stages.cut_mm2 > NARROW_FIELD_MM2:
        found.append(
            "The lungs run past the edge of the scan, so volumes cover only the part that was scanned."
        )
    return found
