"""The options and the output that the commands of a study share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lungseg import progress
from lungseg.active.records import Case, Listing, NewCase
from lungseg.active.settings import (
    LIDC_CHARACTERISTICS,
    MAX_READERS,
    Kind,
    Network,
    double_reading,
)
from lungseg.active.summaries import describe_counts
from lungseg.errors import InputError

if TYPE_CHECKING:
    from lungseg.active.study import Study


class TableKind(StrEnum):
    NODULE = Kind.NODULE.value
    SCAN = Kind.SCAN.value


class TaughtPart(StrEnum):
    LOBES = "lobes"
    NAMES = "names"


StudyFolder = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's folder.")]
CASES_HELP = "A CSV or Excel table (case, image; optional patient, label, mask) or a folder of images."
Cases = Annotated[Path, typer.Argument(metavar="CASES", help=CASES_HELP)]
CaseName = Annotated[str, typer.Argument(metavar="CASE")]
Output = Annotated[Path, typer.Option("--output", "-o")]
KindOption = Annotated[
    TableKind | None, typer.Option(help="What the images show; else whole CTs are scans, and crops nodules.")
]
Name = Annotated[str | None, typer.Option("--annotator", help="Who is labelling; your login by default.")]
Classes = Annotated[str, typer.Option(help="Comma-separated; else from the labels.")]
Positive = Annotated[str, typer.Option(metavar="CLASS", help="Of two classes, the finding.")]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The table's column of labels, or none; label by default.")
]
Readers = Annotated[int | None, typer.Option(min=1, max=MAX_READERS, help="Blind readings of a case.")]
DoubleRead = Annotated[
    str | None, typer.Option(metavar="WHICH", help="The cases that get them: all, test, 20% or test,20%.")
]
Comment = Annotated[str, typer.Option(help="A remark to keep with the label.")]
NetworkOption = Annotated[Network, typer.Option(help="cnn and resnet34 are the paper's.")]
Characteristics = Annotated[
    bool, typer.Option("--characteristics", help="Also learn from LIDC's eight reader characteristics.")
]
Columns = Annotated[list[str] | None, typer.Option("--column", help="Also learn from this numeric column.")]
BatchSize = Annotated[int, typer.Option(min=1, help="Cases to label between rounds.")]
Seed = Annotated[int, typer.Option(min=0)]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a dask scheduler to share the work.")]
Minutes = Annotated[float | None, typer.Option(min=0.01, help="Stop each training after this long.")]


def open_study(folder: Path) -> "Study":
    from lungseg.active.study import Study

    return Study(folder)


def learnt_columns(characteristics: bool, columns: list[str] | None) -> tuple[str, ...]:
    return (*(LIDC_CHARACTERISTICS if characteristics else ()), *(columns or ()))


def reading_plan(readers: int | None, which: str | None, now: int = 1) -> dict[str, Any]:
    if which is None:
        return {} if readers is None else {"readers": readers}
    return {"readers": readers or max(now, 2), **double_reading(which)}


def read_listed(
    cases: Path, kind: TableKind | None, label_column: str | None, learnt: tuple[str, ...]
) -> list[NewCase]:
    """Cases to learn from. Labels under another name must not be lost without a word."""
    from lungseg.active.case_table import likely_label_column, read_cases, unused_columns

    listed = read_cases(cases, kind=Kind(kind) if kind else None, label_column=label_column)
    if label_column is None and (column := likely_label_column(listed, learnt)):
        raise InputError(
            f"{cases.name} has no labels under 'label', but its column '{column}' seems to hold some; add "
            f"--label-column {column} to use them, or --label-column none."
        )
    if unused := unused_columns(listed, learnt):
        print(f"Columns that are kept but not used: {', '.join(unused)}.")
    if not kind and (scans := sum(case.source.kind == Kind.SCAN for case in listed)):
        print(
            f"Whole scans, which are labelled as a whole: {scans:,}. For a nodule in one, use add-point; "
            "to review their lobes and names, use `lungseg batch` and add-cohort."
        )
    return listed


def print_state(study: "Study") -> None:
    for case in study.cases(Listing.SET_ASIDE, limit=20):
        progress.note(f"{case.name} is set aside: {case.problem}")
    print(describe_counts(study.counts()))


def print_cases(cases: list[Case], *, guess: bool = False) -> None:
    width = max(len("case"), *(len(case.name) for case in cases))
    score = "doubt" if all(case.kind == Kind.CHEST for case in cases) else "entropy"
    print(f"{'case':{width}}  kind    {score:>7}  status")
    for case in cases:
        entropy = "-" if case.entropy is None else f"{case.entropy:.3f}"
        extra = f"  [{case.guess}]" if guess and case.guess else ""
        extra += f"  {case.remark}" if case.remark else ""
        print(f"{case.name:{width}}  {case.kind:6}  {entropy:>7}  {case.status_text}{extra}")
