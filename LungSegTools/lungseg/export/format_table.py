"""The one table of export formats. The command line and the panels read it, so it imports nothing heavy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """`writer` names a function of the label maps by kind and an `export.writers.Target`."""

    name: str
    title: str
    # A path with one of these names a file, and any other a folder. Files in a folder get the first.
    endings: tuple[str, ...]
    writer: str
    # It refers to the slices of the CT's DICOM series, and carries their patient data.
    needs_dicom: bool = False
    # One file holds every kind of structure.
    holds_all_kinds: bool = False
    # It shows a plan, on the CT.
    needs_plan: bool = False


_WRITERS = "lungseg.export.writers"
FORMATS = {
    row.name: row
    for row in (
        Format("dicom-seg", "DICOM SEG", (".dcm",), f"{_WRITERS}:dicom_seg", needs_dicom=True),
        Format(
            "rtstruct",
            "DICOM RTSTRUCT",
            (".dcm",),
            f"{_WRITERS}:rtstruct",
            needs_dicom=True,
            holds_all_kinds=True,
        ),
        Format("nifti", "NIfTI", (".nii.gz", ".nii"), f"{_WRITERS}:nifti"),
        Format("stl", "STL surfaces", (".stl",), f"{_WRITERS}:stl"),
    )
}
# These show a case with its plans, in one file. Their writers take an `export.documents.Content` and a path.
_DOCUMENTS = "lungseg.export.documents"
DOCUMENTS = {
    row.name: row
    for row in (
        Format("viewer", "3D viewer (HTML)", (".html", ".htm"), f"{_DOCUMENTS}:viewer"),
        Format("sheet", "Theatre sheet (PDF)", (".pdf",), f"{_DOCUMENTS}:sheet", needs_plan=True),
        Format(
            "dicom-pdf",
            "Theatre sheet for the PACS (DICOM)",
            (".dcm",),
            f"{_DOCUMENTS}:dicom_pdf",
            needs_dicom=True,
            needs_plan=True,
        ),
    )
}
# What a panel offers: the folder that `lungseg segments` writes, and each format.
RESULTS = "results"
TITLES = {RESULTS: "Report, tables and masks"} | {name: row.title for name, row in FORMATS.items()}


def file_patterns(name: str) -> list[str]:
    """Glob patterns for what an export under a name in `TITLES` or `DOCUMENTS` leaves in a folder."""
    from lungseg.imaging.anatomy import TABLES

    if name == RESULTS:
        return ["report.html", "case.json"]
    if name in DOCUMENTS:
        return [name + DOCUMENTS[name].endings[0]]
    row = FORMATS[name]
    stems = [name] if row.holds_all_kinds else [stem for kind in TABLES for stem in (kind, f"{kind}_*")]
    return [stem + row.endings[0] for stem in stems]
