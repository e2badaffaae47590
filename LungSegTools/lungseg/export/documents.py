"""Exports that show a whole case with its plans: the viewer, the theatre sheet, and the masks of a plan."""

import pkgutil
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lungseg.errors import InputError
from lungseg.export.format_table import DOCUMENTS
from lungseg.export.single_files import output_file, writing_into
from lungseg.export.source import Source
from lungseg.files import check_spares, check_writable
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case
    from lungseg.bronchi.planning.result import Plan
    from lungseg.imaging.dicom.series import Series

NO_PLAN = "These results have no plan; make one first with lungseg plan."


@dataclass(frozen=True)
class Content:
    """What a document's writer is given."""

    case: "Case"
    plans: Sequence["Plan"]
    ct: Volume | None
    series: "Series | None"


def export_document(
    case: "Case",
    plans: Iterable["Plan"],
    format: str,
    path: Path | str,
    *,
    ct: Volume | None = None,
    source: Source | None = None,
) -> Path:
    """Write a format in `DOCUMENTS` to the file or folder `path`. DICOM needs the CT's `source`."""
    row, path, plans = DOCUMENTS[format], Path(path), list(plans)
    if row.needs_plan and not plans:
        raise InputError(NO_PLAN)
    file = output_file(path, row) or path / f"{row.name}{row.endings[0]}"
    series = (source or Source(None)).dicom_series_sparing(file) if row.needs_dicom else None
    check_spares(file, source.path if source else None, "the CT")
    check_writable(file.parent)
    # pydicom warns of every source value that bends the standard, and quotes it.
    with writing_into(file.parent) as staging, warnings.catch_warnings(action="ignore", category=UserWarning):
        pkgutil.resolve_name(row.writer)(Content(case, plans, ct, series), staging / file.name)
    return file


def plan_masks(case: "Case", plans: Iterable["Plan"]) -> dict[str, Volume]:
    """The "lesion" and the "resection" of all these plans together, on the CT's grid, for `export_masks`."""
    masks: dict[str, Volume] = {}
    for plan in plans:
        lesion = resample(plan.lesion.mask, case.grid).array
        # A lung mask often leaves the tumour out, and the specimen does not.
        for kind, own in (
            ("lesion", lesion),
            ("resection", resample(plan.removed(), case.grid).array | lesion),
        ):
            masks.setdefault(kind, Volume(np.zeros(case.grid.shape, np.uint8), case.grid)).array[own] = 1
    return masks


def viewer(content: Content, path: Path) -> None:
    from lungseg.export.theatre.viewer import write_viewer

    write_viewer(content.case, content.plans, path)


def sheet(content: Content, path: Path, patient: str = "") -> None:
    from lungseg.export.theatre.sheet import write_sheet

    write_sheet(content.case, content.plans, path, ct=content.ct, patient=patient)


def dicom_pdf(content: Content, path: Path) -> None:
    from lungseg.export.dicom.pdf import patient_line, write_dicom_pdf

    assert content.series is not None
    sheet(content, path, patient_line(content.series))
    write_dicom_pdf(path.read_bytes(), content.series, path)
