"""What the module runs in a child process."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from BronchialSegmentsLib.snapshot import take_snapshot
from lungseg import progress
from lungseg.arteries_veins.supplied import read_vessel_mask, with_own_vessels
from lungseg.bronchi.case import Case, Settings, build_case
from lungseg.bronchi.case.own_vessels import SUPPLIED
from lungseg.bronchi.case_file import read_case
from lungseg.bronchi.corrections import from_json
from lungseg.bronchi.vasculature.found import FoundVessels
from lungseg.errors import InputError
from lungseg.imaging.boxes import place_on
from lungseg.imaging.ct import as_hounsfield
from lungseg.imaging.masks import MaskFile, read_airways, read_lobes
from lungseg.imaging.relabel import labels_in
from lungseg.imaging.volume import Volume
from LungSegToolsLib.resected import contradicts
from LungSegToolsLib.tasks import dicom_source, doubted_lobes, export_masks

_SLOW_TO_MAKE = ("naming", "assembly", "vessels", "volumes_ml", "virtual_branches")


def _delivered(case: Case) -> dict[str, Any]:
    """Of what the case has cached, the full-size maps are quicker to make than to send, and the rest is not."""
    snapshot, sent = take_snapshot(case), replace(case)
    vars(sent).update({name: getattr(case, name) for name in _SLOW_TO_MAKE})
    return {"snapshot": snapshot, "case": sent}


def find_segments(
    ct: Volume | None,
    airways: MaskFile | None,
    lobes: MaskFile | None,
    models: dict[str, str],
    origin: dict[str, Any],
    corrections: list[Any],
    settings: dict[str, Any],
    resected: list[int] | None,
    arteries: MaskFile | None,
    veins: MaskFile | None,
    vessels: FoundVessels | None,
) -> dict[str, Any]:
    """`origin` has the models and warnings of the masks that are given. A missing mask is found in `ct`.

    So are lobes that were found earlier, under another statement of what is resected. `vessels` are kept.
    """
    given: dict[str, Any] = {
        "airways": airways and read_airways(airways),
        "lobes": lobes and read_lobes(lobes),
    }
    lobes_are_new = "lobes_made_with" in origin and contradicts(
        resected, origin["lobes_made_with"], labels_in(given["lobes"].array).tolist()
    )
    if lobes_are_new:
        given["lobes"], origin["warnings"] = None, []
        del origin["models"]["lobes"]
    choices: dict[str, Any] = {"corrections": from_json(corrections), "settings": Settings(**settings)}
    own: dict[str, Any] = {"arteries": arteries, "veins": veins}
    own = {kind: mask and read_vessel_mask(mask, kind) for kind, mask in own.items()}
    if ct is None:
        case = build_case(resected=resected or (), **given, **choices)
    else:
        from lungseg.chest.pipeline import Models, segment_case

        ct = as_hounsfield(ct, name="The selected volume")
        if vessels is None:
            choices, own = choices | own, {}
        else:
            choices |= {"vessels": False} | dict.fromkeys(own)
        case = segment_case(ct, models=Models(**models), resected=resected, **given, **choices)
    if vessels is not None:
        if not place_on(vessels.mask.grid, case.grid):
            raise InputError(
                "This case's vessels are on another grid than these masks; select masks of them too."
            )
        case = replace(case.with_vessels(replace(vessels)), models={**case.models, "vessels": SUPPLIED})
    if any(own.values()):
        case = with_own_vessels(case, own["arteries"], own["veins"], ct)
    # A case finds the doubts about its lobes itself, and drops each once it is answered.
    inherited = (line for line in origin["warnings"] if not doubted_lobes([line]))
    warnings = tuple(dict.fromkeys([*case.scan_warnings, *inherited]))
    case = replace(case, models={**case.models, **origin["models"]}, scan_warnings=warnings)
    return _delivered(case) | {"lobes_are_new": lobes_are_new}


def restated(case: Case, resected: Iterable[int]) -> dict[str, Any]:
    return _delivered(case.with_resected(resected))


def open_results(folder: Path) -> dict[str, Any]:
    from lungseg.export.plan_file import read_plans
    from lungseg.export.source import OtherCT, open_ct

    progress.report("Opening the case")
    case = read_case(folder)
    found = _delivered(case)
    try:
        plans = read_plans(folder, case)
        found |= {"plans": plans.to_json(), "notices": plans.notices}
    except InputError as error:
        found |= {"plans": {}, "notices": [f"The resection plan could not be opened. {error}"]}
    try:
        return found | {"ct": open_ct(folder)}
    except InputError as error:
        reason = "has been replaced by another scan" if isinstance(error, OtherCT) else "was not found"
        return found | {"ct": None, "without_ct": reason}


def export_results(
    case: Case, folder: Path, ct: Volume | None, plans: Mapping[str, Any] | None, **details: Any
) -> None:
    """Empty `plans` say that the last was deleted. With None the folder's own stay."""
    from lungseg.bronchi.planning import Plans
    from lungseg.export.kept_plans import write_plans
    from lungseg.export.results import write_results

    ct, made = ct and as_hounsfield(ct), Plans.from_json(plans or {}, case)
    write_results(case, folder, ct=ct, plan=made.latest, **details)
    if plans == {}:
        write_plans(made, case, folder, ct=ct)


def export_as(
    format: str, case: Case, plans: Mapping[str, Any] | None, folder: Path, ct: Volume | None, **origin: Any
) -> None:
    """A document, or the case's masks with the lesions and resections of its plans."""
    from lungseg.bronchi.planning import Plans
    from lungseg.export.documents import export_document, plan_masks
    from lungseg.export.format_table import DOCUMENTS

    made = Plans.from_json(plans or {}, case)
    for notice in Plans(lapsed=made.lapsed).notices:
        progress.note(notice)
    if format in DOCUMENTS:
        source = dicom_source(ct, **origin) if DOCUMENTS[format].needs_dicom else None
        export_document(case, made, format, folder, ct=ct and as_hounsfield(ct), source=source)
    else:
        masks = {kind: mask for kind, mask in case.masks().items() if kind != "lungs"}
        export_masks(masks | plan_masks(case, made), format, folder, ct, **origin)
