"""Label maps in the formats of other software."""

import pkgutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lungseg import progress
from lungseg.bronchi.measures import LUNG_KINDS, parenchyma
from lungseg.errors import InputError
from lungseg.export.documents import NO_PLAN, export_document, plan_masks
from lungseg.export.folder import PLAN_FILE, REPORT_FILE, mask_kinds, read_masks, scan_warnings_in
from lungseg.export.format_table import DOCUMENTS, FORMATS
from lungseg.export.single_files import output_file, writing_into
from lungseg.export.source import Source, find_source
from lungseg.export.writers import Target
from lungseg.files import check_spares, check_writable
from lungseg.files.locking import opened_folder
from lungseg.imaging import anatomy
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case
    from lungseg.bronchi.planning.result import Plan

_PLAN_KINDS = "lesion", "resection"
_DEFAULT_KINDS = ("segments", "lobes", "lungs", "bronchi", "airways")


def choose_kinds(available: Sequence[str], kinds: Sequence[str] | None) -> list[str]:
    """The label maps to export: `kinds`, every one for "all", and by default the segments or next best."""
    wanted = [name.strip().lower() for text in kinds or () for name in text.split(",") if name.strip()]
    if "all" in wanted:
        return list(available)
    if missing := [kind for kind in wanted if kind not in available]:
        remedy = "make a plan first" if missing[0] in _PLAN_KINDS else f"choose from {', '.join(available)}"
        raise InputError(f"These results have no {missing[0]}; {remedy}.")
    return list(dict.fromkeys(wanted)) or [next(kind for kind in _DEFAULT_KINDS if kind in available)]


def export_folder(
    folder: Path | str,
    format: str,
    path: Path | str,
    *,
    kinds: Sequence[str] | None = None,
    only_parenchyma: bool = False,
    ct: Path | str | None = None,
    series: str | None = None,
    plan: str | None = None,
) -> list[Path]:
    """`export_masks` or `export_document` for a results folder.

    `plan` names one of its plans, in place of all. `ct` is needed only if the CT has moved.
    """
    with opened_folder(folder) as folder:
        if not (available := mask_kinds(folder)):
            raise InputError(f"{folder} holds no results; give the folder that `lungseg segments` wrote.")
        source = find_source(folder, ct, series)
        for warning in scan_warnings_in(folder):
            progress.note(f"Warning: {warning}")
        if format in DOCUMENTS:
            if only_parenchyma or kinds:
                raise InputError(
                    f"The {format} shows every structure; leave out --structures and --parenchyma."
                )
            return [_document(folder, format, Path(path), source, plan)]
        planned = _PLAN_KINDS if (folder / PLAN_FILE).is_file() else ()
        kinds = choose_kinds(list(dict.fromkeys([*available, *planned])), kinds)
        airways = [kind for kind in ("airways", "bronchi") if kind in available and only_parenchyma][:1]
        found = read_masks(
            folder, [kind for kind in dict.fromkeys([*kinds, *airways]) if kind not in planned]
        )
        if set(kinds) & set(planned):
            found |= plan_masks(*_case_and_plans(folder, plan, must=True))
    masks = {kind: found[kind] for kind in kinds}
    if ct is not None and not only_parenchyma and format in FORMATS and not FORMATS[format].needs_dicom:
        source.read()
    if only_parenchyma:
        lumen, scan = found[airways[0]] if airways else None, source.read()
        masks |= {kind: parenchyma(masks[kind], scan, lumen) for kind in LUNG_KINDS if kind in masks}
    return export_masks(masks, format, path, kinds=list(masks), source=source)


def _case_and_plans(folder: Path, name: str | None, *, must: bool) -> tuple["Case", list["Plan"]]:
    """The plans are made again, since the masks may have been painted."""
    from lungseg.bronchi.case_file import read_case
    from lungseg.export.plan_file import read_plans

    case = read_case(folder)
    plans = read_plans(folder, case)
    for notice in plans.notices:
        progress.note(f"Warning: {notice}")
    if must and not plans:
        raise InputError(NO_PLAN)
    return case, [plans.carrying_others(plan) for plan in plans if not name or plan is plans[name]]


def _document(folder: Path, format: str, path: Path, source: Source, name: str | None) -> Path:
    row = DOCUMENTS[format]
    if (file := output_file(path, row)) and file.resolve() == (folder / REPORT_FILE).resolve():
        raise InputError(f"{file.name} is the report of these results; name another file.")
    case, plans = _case_and_plans(folder, name, must=row.needs_plan or bool(name))
    ct = None
    try:
        ct = source.read() if row.needs_plan or source.is_given else None
    except InputError as error:
        if source.is_given or row.needs_dicom:
            raise
        progress.note(f"The plan is pictured without the CT. {error}")
    return export_document(case, plans, format, path, ct=ct, source=source)


def export_masks(
    masks: Mapping[str, Volume],
    format: str,
    path: Path | str,
    *,
    kinds: Sequence[str] | None = None,
    source: Source | None = None,
) -> list[Path]:
    """Write label maps to the file or folder `path`, and list the files. DICOM needs the CT's `source`."""
    if format not in FORMATS:
        raise InputError(f"There is no format {format}; choose from {', '.join(FORMATS | DOCUMENTS)}.")
    path, row = Path(path), FORMATS[format]
    ending, series = row.endings[0], None
    masks = {
        kind: masks[kind]
        for kind in choose_kinds([k for k in masks if k in anatomy.TABLES], kinds)
        if masks[kind].array.any()
    }
    if not masks:
        raise InputError("These structures are empty; choose others to export.")
    is_file = output_file(path, row) is not None
    if is_file and len(masks) > 1 and not row.holds_all_kinds:
        raise InputError(f"One {format} file holds one kind of structure; name a folder for several.")
    if row.needs_dicom:
        series = (source or Source(None)).dicom_series_sparing(path)

    folder = path.parent if is_file else path
    check_writable(folder)
    outdated: set[str] = set()
    # pydicom warns of every source value that bends the standard, and quotes it.
    with (
        writing_into(folder, removing=outdated) as staging,
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        target = Target(staging, ending, path.name if is_file else None, series, outdated)
        pkgutil.resolve_name(row.writer)(masks, target)
        written = sorted(folder / file.name for file in staging.iterdir())
        for file in written:
            check_spares(file, source.path if source else None, "the CT")
    return written
