"""cohort.csv: a row for each case, read from the case's own folder so that it follows corrections."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lungseg.bronchi.case_file import CASE_FILE, FORMAT_VERSION
from lungseg.bronchi.names.overview import DOUBTFUL
from lungseg.errors import InputError
from lungseg.export.folder import MEASURES_FILE, VOLUMES_FILE
from lungseg.export.rerun import take_in_edits
from lungseg.export.review_state import trust
from lungseg.export.volume_tables import FIGURES, LUNG_FIGURES
from lungseg.files import read_json
from lungseg.files.locking import opened_folder
from lungseg.imaging import anatomy
from lungseg.tables import read_table, write_table

TABLE_FILE = "cohort.csv"
_CASE_COLUMNS = ("case", "status", "message", "reviewed_lobes", "corrections", "doubtful", "warnings")


@dataclass(frozen=True)
class Summary:
    """One case. `status` is done, failed or waiting, and `trusts` rates each segment from 0 to 1."""

    name: str
    status: str
    message: str = ""
    reviewed_lobes: int = 0
    corrections: int = 0
    trusts: dict[str, float] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def doubtful(self) -> list[str]:
        return [segment for segment, value in self.trusts.items() if value < DOUBTFUL]


def summarise(folder: Path) -> Summary:
    """The case in a results folder; a failed one if its files can no longer be read."""
    with opened_folder(folder):
        return _summary(folder)


def _summary(folder: Path) -> Summary:
    try:
        take_in_edits(folder)
        case = read_json(folder / CASE_FILE, FORMAT_VERSION)
        segments = [
            row | {"status": row["status"].lower(), "reviewed": row["reviewed"].lower()}
            for row in read_table(folder / VOLUMES_FILE, ["segment", "status"])
        ]
        return Summary(
            folder.name,
            "done",
            reviewed_lobes=len({row["lobe"] for row in segments if row["reviewed"] == "yes"}),
            corrections=len(case["corrections"]),
            trusts={
                row["segment"]: trust(row["status"], _number(row["confidence"]), row["reviewed"] == "yes")
                for row in segments
            },
            warnings=case["warnings"],
            figures={
                _column(row["structure"], figure): _number(row[figure])
                for row in read_table(folder / MEASURES_FILE, ["structure", *LUNG_FIGURES])
                for figure in FIGURES
                if row["structure"] and row.get(figure)
            },
        )
    except (OSError, ValueError, LookupError, TypeError, InputError):
        return Summary(
            folder.name, "failed", "Its results are damaged; save the case again, or delete its folder."
        )


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))


def _column(structure: str, figure: str) -> str:
    """Without spaces or plus signs, which statistics programs rewrite."""
    return f"{structure}_{figure}".replace(" ", "_").replace("+", "_")


def write_cohort_table(folder: Path, summaries: Sequence[Summary]) -> None:
    found = {column for summary in summaries for column in summary.figures}
    keys = dict.fromkeys(
        s.key for kind, table in anatomy.TABLES.items() if kind != "bronchi" for s in table.values()
    )
    columns = [column for figure in FIGURES for key in keys if (column := _column(key, figure)) in found]
    rows = []
    for summary in summaries:
        row: dict[str, object] = {"case": summary.name, "status": summary.status, "message": summary.message}
        if summary.status == "done":
            row |= {
                "reviewed_lobes": summary.reviewed_lobes,
                "corrections": summary.corrections,
                "doubtful": " ".join(summary.doubtful),
                "warnings": " ".join(summary.warnings),
            }
        rows.append(row | summary.figures)
    write_table(folder / TABLE_FILE, [*_CASE_COLUMNS, *columns], rows)
