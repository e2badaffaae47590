"""A study as tables. People's labels and the model's predictions never share a file."""

import importlib.util
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from lungseg.active.agreement import Agreement, Workload, agreements, workloads
from lungseg.active.plots import performance_png
from lungseg.active.records import Case, Performance, Round
from lungseg.active.settings import Settings
from lungseg.active.study import Study
from lungseg.active.summaries import verdict
from lungseg.files import staged_folder
from lungseg.tables import write_table

_LABEL_COLUMNS = (
    "case",
    "patient",
    "kind",
    "split",
    "label",
    "annotator",
    "labelled_at",
    "saw_guess",
    "comment",
)
_HISTORY_COLUMNS = ("undone_at", "seconds", "blind", "adjudication", "removed")
_ROUND_COLUMNS = (
    "number",
    "kind",
    "labels",
    "pseudo_labels",
    "threshold",
    "from_scratch",
    "seconds",
    "model",
)
_TEST_COLUMNS = [field.name for field in fields(Performance) if field.name not in ("roc", "rarest")]
_GAIN_COLUMNS = ("since_labels", "auc", "low", "high")


def prediction_columns(settings: Settings) -> list[str]:
    return ["case", *(f"p_{name}" for name in settings.classes), "entropy", "reason"]


def score_cells(settings: Settings, probabilities: Sequence[float], entropy: float) -> dict[str, float]:
    values = (round(value, 6) for value in (*probabilities, entropy))
    return dict(zip(prediction_columns(settings)[1:-1], values, strict=True))


def export_study(study: Study, folder: Path | str) -> list[str]:
    """Write the labels, their history, the predictions, the rounds and the readers' figures. Returns the names.

    curves.png comes with them once there are test figures, where matplotlib is installed.
    """
    with study.database.snapshot():
        settings, cases, rounds = study.settings, study.all_cases(), study.rounds()
        history = [
            dict(row)
            for row in study.database.run(
                """SELECT name AS "case", patient, kind, CASE WHEN is_test THEN 'test' ELSE 'train' END AS split,
                    labels.*, removed IS NOT NULL AS removed
                FROM labels JOIN cases ON cases.id = case_id ORDER BY labels.id"""
            )
        ]
        pairs = [asdict(found) | {"readers": " and ".join(found.readers)} for found in agreements(study)]
        readers = [asdict(work) for work in workloads(study)]
    predictions = [
        {"case": case.name, **score_cells(settings, list(case.probabilities.values()), case.entropy)}
        if case.probabilities and case.entropy is not None
        else {"case": case.name, "reason": case.remark}
        for case in cases
        if case.probabilities or (case.remark and case.kind.is_classified)
    ]
    disputes = [{"case": case.name} | asdict(reading) for case in cases for reading in case.dispute]
    figures = [_round_cells(done) for done in rounds]
    with staged_folder(folder) as staging:
        write_table(staging / "labels.csv", (*_LABEL_COLUMNS, "basis"), _settled(cases, history))
        write_table(staging / "label-history.csv", (*_LABEL_COLUMNS, *_HISTORY_COLUMNS), history)
        write_table(staging / "disputed.csv", ("case", "annotator", "label", "comment"), disputes)
        write_table(staging / "agreement.csv", [field.name for field in fields(Agreement)], pairs)
        write_table(staging / "readers.csv", [field.name for field in fields(Workload)], readers)
        write_table(staging / "predictions.csv", prediction_columns(settings), predictions)
        write_table(staging / "rounds.csv", list(_round_cells(None)), figures)
        if any(done.performance for done in rounds) and importlib.util.find_spec("matplotlib"):
            (staging / "curves.png").write_bytes(performance_png(rounds))
        return sorted(file.name for file in staging.iterdir())


def _settled(cases: Sequence[Case], history: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """For each case with a label, the row that decided it, and on what that rests."""
    standing = defaultdict(list)
    for row in history:
        if row["undone_at"] is None:
            standing[row["case_id"]].append(row)
    labelled = {case.id: case for case in cases if case.label}
    for case_id, rows in standing.items():
        if case := labelled.get(case_id):
            last = max(rows, key=lambda row: (row["adjudication"], row["id"]))
            readers = len({row["annotator"].casefold() for row in rows})
            if last["adjudication"] or case.dispute:
                yield last | {"basis": "disputed" if case.dispute else "adjudicated"}
            else:
                basis = "agreed" if readers > 1 else "one reading"
                yield last | {"annotator": case.labelled_by, "basis": basis}


def _round_cells(done: Round | None) -> dict[str, Any]:
    performance, gain = done and done.performance, done and done.gain
    return (
        {column: getattr(done, column, None) for column in _ROUND_COLUMNS}
        | {f"test_{column}": getattr(performance, column, None) for column in _TEST_COLUMNS}
        | {f"gain_{column}": getattr(gain, column, None) for column in _GAIN_COLUMNS}
        | {"more_labels": verdict(done) if done and performance else None}
    )
