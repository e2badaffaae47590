"""plan.json and resection.seg.nrrd, and making the saved plans again on other segments."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lungseg import progress
from lungseg.bronchi.case import Case
from lungseg.bronchi.case.packing import mask_to_json
from lungseg.bronchi.case_file import DAMAGE
from lungseg.bronchi.lesion import Lesion
from lungseg.bronchi.planning.kept import FORMAT_VERSION, Plans, lesions_in
from lungseg.bronchi.planning.result import Plan
from lungseg.errors import InputError
from lungseg.export.folder import PLAN_FILE, RESECTION_FILE
from lungseg.files import read_json, write_json
from lungseg.files.locking import opened_folder
from lungseg.imaging import anatomy
from lungseg.imaging.masks import write_labels
from lungseg.imaging.resample import resample


def write_plan_files(plan: Plan, case: Case, staging: Path) -> None:
    """Write `plan` and the others that it carries."""
    data = Plans((plan,)).to_json() | {"others": plan.others or ()}
    write_json(staging / PLAN_FILE, FORMAT_VERSION, data | {"scan_warnings": case.scan_warnings}, indent=1)
    removed = plan.removed()
    labels = removed.like(resample(plan.parts, removed.grid).array * removed.array)
    write_labels(resample(labels, case.grid), staging / RESECTION_FILE, plan.kind)


def read_plans(folder: Path | str, case: Case) -> Plans:
    """The plans in a results folder, made again on `case`. Their `notices` say what that changed."""
    return _read(folder, lambda data: Plans.from_json(data, case))


def read_lesions(folder: Path | str) -> list[tuple[str, Lesion, dict[str, Any]]]:
    """The name, the lesion and the options of each plan in a results folder, without planning."""
    return _read(folder, lesions_in)


def _read[Result](folder: Path | str, parse: Callable[[Mapping[str, Any]], Result]) -> Result:
    with opened_folder(folder) as folder:
        if not (folder / PLAN_FILE).is_file():
            return parse({})
        try:
            data = read_json(folder / PLAN_FILE, FORMAT_VERSION)
            return parse(data if "request" in data else _from_version_1(data))
        except DAMAGE as error:
            raise InputError(f"{PLAN_FILE} is damaged; plan again.") from error


def planned_again(folder: Path, case: Case) -> Plan | None:
    """The latest plan in `folder`, carrying the others, all made again on `case`; None if none can be."""
    return readable_plans(folder, case).latest


def among_kept(plan: Plan, folder: Path, case: Case) -> Plan:
    """`plan` carrying the folder's plans for other lesions, unless it says itself which others there are."""
    if plan.others is not None:
        return plan
    return readable_plans(folder, case).with_plan(plan).latest or plan


def readable_plans(folder: Path, case: Case) -> Plans:
    """`read_plans`, with a warning in place of any error and for each notice."""
    try:
        plans = read_plans(folder, case)
    except InputError as error:
        progress.note(f"Warning: the resection plan could not be made again. {error}")
        return Plans()
    for notice in plans.notices:
        progress.note(f"Warning: {notice}")
    return plans


def _from_version_1(data: Mapping[str, Any]) -> dict[str, Any]:
    """It kept neither the lesion's shape nor who chose the segments, so it must be a ball, and they stay."""
    lesion = Lesion.ball(data["lesion"]["centre_ras"], data["lesion"]["diameter_mm"])
    if not math.isclose(lesion.volume_ml, data["lesion"]["volume_ml"], rel_tol=0.005):
        raise InputError("It did not keep the shape of its lesion; run lungseg plan again.")
    table = anatomy.TABLES[data["kind"]]
    holding = {part.lobe for part in table.values() if part.key in data["lesion"]["lies_in"]}
    request = {
        "margin_mm": data["target_margin_mm"],
        "subsegments": data["kind"] == "subsegments",
        "remove": [data["chosen"]["name"]],
        "blocked": [data["blocked"]],
        "across_fissures": any(table[n].lobe not in holding for o in data["options"] for n in o["labels"]),
        **{name: data[name] and data[name]["before"] for name in ("fev1", "dlco")},
    }
    return {
        **data,
        "lesion": data["lesion"] | {"mask": mask_to_json(lesion.mask), "parts": 1},
        "request": request,
    }
