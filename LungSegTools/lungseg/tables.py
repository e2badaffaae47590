"""Writing CSV tables, and reading tables as spreadsheets save them."""

import csv
import io
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from lungseg.errors import InputError
from lungseg.files import atomic_path, check_writable

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# A title, or a spreadsheet's "sep=" line, may come before the header.
_HEADER_WITHIN_ROWS = 20
# About a million cases.
MAX_TABLE_MB = 200

# Each row's number and cells.
type _Rows = Iterator[tuple[int, list[str]]]


def _as_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def write_table(path: Path | str, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a UTF-8 CSV file atomically. Missing values are blank, and text stays text in a spreadsheet."""
    with atomic_path(path) as staged, staged.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_cell, columns))
        writer.writerows([_as_cell(row.get(column)) for column in columns] for row in rows)


def check_table_output(path: Path) -> None:
    """Refuse a path for a table before the work is done. The ending also keeps other files from being replaced."""
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"The table cannot be written to {path.name}; name a file ending in .csv.")
    check_writable(path.parent)


def _plain_names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def split_table(
    path: Path, required: Sequence[str], names: Callable[[list[str]], list[str]] = _plain_names
) -> tuple[list[str], str, list[tuple[int, list[str]]]]:
    """The header, the delimiter, and each later row with its line number.

    The header is the first row whose `names` include the `required` ones. Of a workbook, which has no delimiter,
    the first sheet with such a row is read.
    """
    if path.stat().st_size > MAX_TABLE_MB * 1e6:
        raise _too_large(path)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path.name} cannot be read; save it as .xlsx or as 'CSV UTF-8'.")
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    try:
        for delimiter, rows in _sheets(path) if is_workbook else _splits(path):
            for _, cells in islice(rows, _HEADER_WITHIN_ROWS):
                if set(required) <= set(header := names(cells)):
                    return header, delimiter, [(line, [*map(_from_cell, cells)]) for line, cells in rows]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path.name} is not a UTF-8 table ({error}); save it as 'CSV UTF-8'.") from error
    remedy = "add one" if is_workbook else "add one, in 'CSV UTF-8'"
    raise InputError(f"{path.name} has no header with the columns {' and '.join(required)}; {remedy}.")


def _too_large(path: Path) -> InputError:
    return InputError(f"{path.name} is larger than {MAX_TABLE_MB} MB; give a table of fewer cases.")


def _splits(path: Path) -> Iterator[tuple[str, _Rows]]:
    text = path.read_text(encoding="utf-8-sig")
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        yield delimiter, ((reader.line_num, cells) for cells in reader)


def _sheets(path: Path) -> list[tuple[str, _Rows]]:
    """The visible sheets, with each formula's saved value."""
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_TABLE_MB * 1e6:
                raise _too_large(path)
            sheets: list[tuple[str, _Rows]] = []
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                # Some programs state a wrong size.
                sheet.reset_dimensions()
                rows = [[_as_shown(cell) for cell in row] for row in sheet.iter_rows()]
                sheets += [("", enumerate(rows, 1))] * (sheet.sheet_state == "visible")
            return sheets
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(
            f"{path.name} is damaged, or has a password; save it again as .xlsx or as 'CSV UTF-8'."
        ) from error


def _as_shown(cell: Any) -> str:
    """A code such as 0042 is a number that its format pads."""
    if isinstance(cell.value, int) and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


def read_table(path: Path, required: Sequence[str]) -> list[dict[str, str]]:
    """The rows that are not empty, by lower-case column name."""
    header, _, records = split_table(path, required)
    rows = ([cell.strip() for cell in cells] for _, cells in records)
    return [dict(zip_longest(header, cells, fillvalue="")) for cells in rows if any(cells)]
