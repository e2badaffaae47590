"""Reading a list of cases from a table or a folder, as people save them."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unicodedata import normalize

from lungseg.active.database import FILE_NAME
from lungseg.active.image_kinds import kinds_shown
from lungseg.active.records import NewCase, Source
from lungseg.active.settings import Kind, class_name, column_name
from lungseg.errors import InputError
from lungseg.imaging.io import READ_ENDINGS
from lungseg.tables import split_table

_ALIASES = {
    "case": ("case_id", "caseid", "id"),
    "image": ("image_path", "image_file", "path", "file"),
    "patient": ("patient_id", "patientid", "patient_code", "subject", "subject_id", "participant", "pid"),
    "mask": ("mask_path", "mask_file"),
}
_BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "?"})
_POINT_COLUMNS = {("r_mm", "a_mm", "s_mm"): (1, 1, 1), ("l_mm", "p_mm", "s_mm"): (-1, -1, 1)}
_SPLITS = {"test": True, "train": False, "training": False, "": None}
_KNOWN = frozenset({"case", "image", "patient", "label", "mask", "kind", "split"})
# Says that a table has no labels, whatever its columns look like.
NO_LABELS = "none"
_LABEL_LIKE = re.compile(
    r"(.*_)?(labels?|class|classes|diagnos[ei]s?|dx|malignan\w+|cancer|truth|outcome|target|category|histology"
    r"|pathology)(_.*)?"
)
_CLASS_WORDS = frozenset({"benign", "malignant", "negative", "positive", "cancer", "normal", "abnormal"})


@dataclass(frozen=True)
class TableRow:
    """The cells of a row by column name, without the blank ones, and where the row is for messages."""

    place: str
    cells: Mapping[str, str]


def read_cases(
    path: Path | str, *, kind: Kind | None = None, label_column: str | None = None
) -> list[NewCase]:
    """The cases in a table, or a folder of image files and DICOM folders.

    `kind` is for rows with none. Without it, a whole CT that has no point or mask is a scan, and any other image
    a nodule. `label_column` is the table's name for its labels.
    """
    path = Path(path).absolute()
    if path.is_dir():
        cases = [NewCase(name, Source(kind or Kind.NODULE, image)) for name, image in _images_in(path)]
        stated = [False] * len(cases)
    else:
        rows = read_rows(path, ("case", "image"), label_column=label_column)
        cases = [_case(row, path.parent, kind or Kind.NODULE) for row in rows]
        stated = ["kind" in row.cells for row in rows]
    if not cases:
        raise InputError(
            f"{path} holds no NIfTI, NRRD or MetaImage files and no DICOM folders; give one that does."
        )
    sources = {n: case.source for n, case in enumerate(cases) if not (kind or stated[n])}
    unplaced = {n: source.image for n, source in sources.items() if not (source.point_ras or source.mask)}
    for n, shown in zip(unplaced, kinds_shown(list(unplaced.values())), strict=True):
        if shown != Kind.NODULE:
            cases[n] = replace(cases[n], source=replace(sources[n], kind=shown))
    return cases


def unused_columns(cases: Sequence[NewCase], learnt: Sequence[str] = ()) -> list[str]:
    """The columns that are only stored."""
    used = {*learnt, *(column for columns in _POINT_COLUMNS for column in columns)}
    return [
        column for column in dict.fromkeys(c for case in cases for c in case.columns) if column not in used
    ]


def likely_label_column(cases: Sequence[NewCase], learnt: Sequence[str] = ()) -> str | None:
    """In a table without labels, the column that seems by its name or its values to hold them."""
    if any(case.label for case in cases):
        return None
    for column in unused_columns(cases, learnt):
        values = {class_name(case.columns.get(column, "")) for case in cases} - _BLANKS
        if values and (_LABEL_LIKE.fullmatch(column) or values <= _CLASS_WORDS):
            return column
    return None


def read_rows(path: Path, required: Sequence[str], *, label_column: str | None = None) -> list[TableRow]:
    """The rows of a table whose header has the `required` columns. Each row must name its own case."""
    labels = column_name(label_column or "label")
    needs_labels = "label" in required or labels not in ("label", NO_LABELS)
    wanted = [*(column for column in required if column != "label"), *[labels] * needs_labels]
    header, delimiter, records = split_table(path, wanted, partial(_column_names, kept=labels))
    if labels != "label":
        header = [{"label": "unused_label", labels: "label"}.get(column, column) for column in header]
    if twice := next((column for column in header if column and header.count(column) > 1), None):
        raise InputError(f"{path.name} has two columns called '{twice}'; rename or delete one.")
    rows = [_row(header, cells, delimiter, f"{path.name}, line {line}") for line, cells in records]
    rows = [row for row in rows if row.cells]
    seen: dict[str, str] = {}
    for row in rows:
        if not (name := row.cells.get("case")):
            raise InputError(f"{row.place} has no case name; give it one or delete the row.")
        if (first := seen.setdefault(name.casefold(), row.place)) != row.place:
            raise InputError(f"The case '{name}' is in {first} and in {row.place}; give each its own name.")
    if not rows:
        raise InputError(f"{path.name} has a header but no cases; add a row for each case.")
    return rows


def number(cells: Mapping[str, str], column: str, place: str) -> float:
    """A cell as a number, with a decimal point or comma; NaN if it is blank."""
    text = cells.get(column, "")
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise InputError(
            f"{place}: the comma in '{text}' ({column}) may mark thousands; write it with a point."
        )
    try:
        value = (
            math.nan if text.casefold() in _BLANKS else float(text.replace(",", ".").replace("\u2212", "-"))
        )
    except ValueError:
        value = math.inf
    if math.isinf(value):
        raise InputError(
            f"{place}: '{text}' in the column {column} is not a number; correct it or leave it blank."
        )
    return value


def label_in(cells: Mapping[str, str]) -> str | None:
    label = class_name(normalize("NFKC", cells.get("label", "")))
    return None if label in _BLANKS else label


def _column_names(cells: list[str], kept: str) -> list[str]:
    header = [column_name(cell) for cell in cells]
    for column, aliases in _ALIASES.items():
        if column not in header and (alias := next((a for a in aliases if a in header and a != kept), None)):
            header[header.index(alias)] = column
    return header


def _row(header: Sequence[str], cells: Sequence[str], delimiter: str, place: str) -> TableRow:
    cells = [cell.strip() for cell in cells]
    if any(cells[len(header) :]):
        raise InputError(
            f"{place} has more cells than the header; put quotes around values with a separator."
        )
    filled = {column: cell for column, cell in zip(header, cells, strict=False) if column and cell}
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    for column in filled.keys() - _KNOWN if delimiter == ";" else ():
        filled[column] = re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", filled[column])
    return TableRow(place, filled)


def _case(row: TableRow, folder: Path, kind: Kind) -> NewCase:
    cells = row.cells

    def path_in(column: str) -> Path | None:
        # Windows's "Copy as path" adds the quotes.
        text = cells.get(column, "").strip('"').replace("\\", "/")
        return None if text.casefold() in _BLANKS else folder / text

    if not (image := path_in("image")):
        raise InputError(f"{row.place} has no image; give its path or delete the row.")
    if (named := cells.get("kind", kind).casefold()) not in (Kind.NODULE, Kind.SCAN):
        raise InputError(f"{row.place}: the kind '{named}' is not known in tables; use nodule or scan.")
    if (split := cells.get("split", "").casefold()) not in _SPLITS:
        raise InputError(
            f"{row.place}: the split '{split}' is not known; use train or test, or leave it blank."
        )
    patient = normalize("NFC", cells.get("patient", ""))
    return NewCase(
        name=cells["case"],
        source=Source(Kind(named), image, path_in("mask"), _point(row)),
        patient="" if patient.casefold() in _BLANKS else patient,
        label=label_in(cells),
        is_test=_SPLITS[split],
        columns={column: cell for column, cell in cells.items() if column not in _KNOWN},
    )


def _point(row: TableRow) -> tuple[float, ...] | None:
    for columns, signs in _POINT_COLUMNS.items():
        if columns[0] in row.cells or columns[1] in row.cells:
            point = tuple(s * number(row.cells, c, row.place) for c, s in zip(columns, signs, strict=True))
            if not any(map(math.isnan, point)):
                return point
            if not all(map(math.isnan, point)):
                raise InputError(f"{row.place} has only part of a point; give {', '.join(columns)}.")
    return None


def _images_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each image file, and each subfolder as a DICOM series. Segmentations and hidden files are left."""
    if any(path.suffix.lower() == ".dcm" for path in folder.iterdir()):
        raise InputError(
            f"{folder.name} is itself a folder of DICOM files; give the folder that has a subfolder for each scan."
        )
    for path in sorted(folder.iterdir()):
        lower = path.name.lower()
        if lower.startswith((".", "__")) or lower.endswith(".seg.nrrd") or (path / FILE_NAME).exists():
            continue
        if path.is_dir():
            yield path.name, path
        elif ending := next((e for e in READ_ENDINGS if lower.endswith(e)), None):
            yield path.name[: -len(ending)], path
