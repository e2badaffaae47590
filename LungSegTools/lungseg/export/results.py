"""Writing a results folder, all at once or not at all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lungseg.bronchi.case import Case
from lungseg.bronchi.case_file import is_saved_in, write_case
from lungseg.bronchi.measures import measure
from lungseg.bronchi.planning.result import Plan
from lungseg.export.folder import (
    MEASURES_FILE,
    REPORT_FILE,
    VOLUMES_FILE,
    Earlier,
    earlier_results,
    edited_masks,
    readable_source,
    replacing_results,
    set_aside,
)
from lungseg.export.plan_file import among_kept, planned_again, write_plan_files
from lungseg.export.report import render_report, with_plan
from lungseg.export.source import Source, describe_source
from lungseg.export.volume_tables import write_measures, write_segment_volumes
from lungseg.files import staged_folder
from lungseg.files.checksums import not_as_written, read_checksums, write_checksums
from lungseg.files.locking import opened_folder
from lungseg.imaging.masks import write_labels
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.imaging.dicom.series import Series


def write_results(
    case: Case,
    folder: Path | str,
    *,
    ct: Volume | None = None,
    source: Path | str | None = None,
    series: "str | Series | None" = None,
    plan: Plan | None = None,
    replace_other: bool = False,
) -> None:
    """The case, its tables and its report. `source` and `series` say where `ct` was read from.

    Without a `plan`, the folder's own is made again on this case. The results of another scan are refused,
    or with `replace_other` set aside.
    """
    if ct is not None and not set(ct.warnings) <= set(case.scan_warnings):
        case = replace(case, scan_warnings=tuple(dict.fromkeys([*ct.warnings, *case.scan_warnings])))
    with opened_folder(folder, create=True) as folder:
        earlier = earlier_results(folder, ct, case, replace_other=replace_other)
        origin = _origin(folder, earlier, ct, source, series)
        if earlier is Earlier.SAME_SCAN:
            plan = planned_again(folder, case) if plan is None else among_kept(plan, folder, case)
        loses_density = ct is None and bool(origin and origin.probes)
        with replacing_results(folder, earlier, origin, is_poorer=loses_density) as staging:
            write_case(case, staging)
            masks = case.masks()
            measures = measure(masks, ct, case=case)
            if case.segments is not None:
                write_segment_volumes(staging / VOLUMES_FILE, measures, case)
                write_measures(staging / MEASURES_FILE, measures)
            if plan is not None:
                write_plan_files(plan, case, staging)
            page = render_report(
                masks,
                measures,
                ct=ct,
                case=case,
                plan=plan,
                acquisition=origin.acquisition if origin else "",
                models=case.models,
                warnings=case.warnings,
            )
            (staging / REPORT_FILE).write_text(page, encoding="utf-8")


def write_chest_results(
    masks: Mapping[str, Volume],
    folder: Path | str,
    *,
    ct: Volume | None = None,
    source: Path | str | None = None,
    series: "str | Series | None" = None,
    models: Mapping[str, str] | None = None,
    warnings: Sequence[str] = (),
) -> None:
    """Any of "lungs", "lobes" and "airways" in `masks`, with their volume table and report."""
    carried = (line for volume in (ct, *masks.values()) if volume is not None for line in volume.warnings)
    warnings = list(dict.fromkeys([*carried, *warnings]))
    with opened_folder(folder, create=True) as folder:
        earlier = earlier_results(folder, ct)
        origin = _origin(folder, earlier, ct, source, series)
        with replacing_results(folder, earlier, origin, is_poorer=False) as staging:
            for kind, labels in masks.items():
                write_labels(labels, staging / f"{kind}.seg.nrrd", kind)
            measures = measure(masks, ct)
            write_measures(staging / VOLUMES_FILE, measures)
            acquisition = origin.acquisition if origin else ""
            page = render_report(
                masks, measures, ct=ct, acquisition=acquisition, models=models or {}, warnings=warnings
            )
            (staging / REPORT_FILE).write_text(page, encoding="utf-8")


def write_plan(plan: Plan, case: Case, folder: Path | str, *, ct: Volume | None = None) -> None:
    """Add `plan` to the results in `folder`, in place of any for its lesion. Those of another case are rewritten."""
    with opened_folder(folder, create=True) as folder:
        report = folder / REPORT_FILE
        if not report.is_file() or edited_masks(folder, surely=True) or not is_saved_in(case, folder):
            write_results(case, folder, ct=ct, plan=plan)
            return
        earlier_results(folder, ct, case)
        plan = among_kept(plan, folder, case)
        with staged_folder(folder) as staging:
            write_plan_files(plan, case, staging)
            page = with_plan(report.read_text(encoding="utf-8"), plan, ct)
            (staging / REPORT_FILE).write_text(page, encoding="utf-8")
            set_aside(folder, not_as_written(folder, [file.name for file in staging.iterdir()]))
            write_checksums(staging, read_checksums(folder))


def _origin(
    folder: Path, earlier: Earlier, ct: Volume | None, path: Path | str | None, series: "str | Series | None"
) -> Source | None:
    """What to record of the CT. What is not given stays as the folder has it."""
    known = readable_source(folder) if earlier is Earlier.SAME_SCAN else None
    if known and known.probes and (ct is None or path is None or not Path(path).exists()):
        return known
    if ct is not None:
        found = describe_source(ct, path, series)
        # A copy of the folder shares its key, and must go on finding its own CT.
        return replace(found, key=known.key) if known and known.path == found.path else found
    if path is not None:
        return Source(Path(path).resolve(), series if isinstance(series, str | None) else series.name)
    return known
