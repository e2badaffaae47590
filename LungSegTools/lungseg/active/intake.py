"""Creating a study, and adding cases and labels to it."""

import json
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from lungseg import progress
from lungseg.active.annotator import Annotator
from lungseg.active.case_table import label_in, number, read_rows
from lungseg.active.database import FILE_NAME, Database, now
from lungseg.active.inputs import cut_around, in_hounsfield, missing
from lungseg.active.locations import source_to_json
from lungseg.active.nodules import find_nodule
from lungseg.active.patients import aliases_of, dicom_identity, link_earlier_cases, place_patients, salt_of
from lungseg.active.records import Case, NewCase, Source
from lungseg.active.schema import IMPORTED, UNRANKED
from lungseg.active.settings import CANNOT_TELL, MAX_CLASSES, Kind, Settings, evident_positive
from lungseg.active.study import Study
from lungseg.errors import InputError
from lungseg.files import atomic_path
from lungseg.imaging.io import write_volume
from lungseg.imaging.volume import Volume

# A table that has only one class of such a pair means both.
_PAIRS = (("benign", "malignant"), ("0", "1"), ("negative", "positive"), ("no", "yes"), ("false", "true"))
# Among this many labels, one that occurs once is more likely a remark than a class.
_STRAY_AMONG = 20


class NoNoduleError(InputError):
    def __init__(self, refusal: str) -> None:
        super().__init__(
            f"{refusal.removesuffix('.')}; give the middle of the nodule, or add it with --anyway."
        )
        self.refusal = refusal


def infer_classes(cases: Iterable[NewCase]) -> tuple[str, ...]:
    """The classes that a table's labels stand for; benign and malignant if it has none."""
    found = Counter(str(case.label) for case in cases if case.label not in (None, CANNOT_TELL))
    for pair in _PAIRS:
        if set(found) <= set(pair):
            return pair
    if not 2 <= len(found) <= MAX_CLASSES:
        raise InputError(f"The table has {len(found)} different labels; name the 2 to {MAX_CLASSES} classes.")
    for label in sorted(found, key=found.__getitem__):
        others = [other for other in found if other != label and not any(map(str.isdigit, other))]
        if similar := get_close_matches(label, others, 1, 0.85):
            raise InputError(
                f"The label '{label}' looks like a slip for '{similar[0]}'; correct it, or name the classes."
            )
        if len(found) > 2 and found[label] == 1 and found.total() >= _STRAY_AMONG:
            raise InputError(f"Only one case has the label '{label}'; correct it, or name the classes.")
    positive = evident_positive(tuple(found))
    return tuple(sorted(found, key=lambda label: (label == positive, label)))


def settings_for(cases: Sequence[NewCase], classes: str = "", **choices: Any) -> Settings:
    """Settings with the comma-separated `classes`, or else those that the cases' labels stand for."""
    names = tuple(classes.split(",")) if classes.strip() else infer_classes(cases)
    return Settings(names, **choices)


def characteristics_of(name: str, columns: Mapping[str, str], settings: Settings) -> list[float]:
    return [number(columns, column, f"Case {name}") for column in settings.characteristics]


def check_cases(cases: Sequence[NewCase], settings: Settings) -> None:
    """Refuse labels and characteristics that do not fit the settings, and splits that divide a patient."""
    splits: dict[str, bool] = {}
    names: set[str] = set()
    for case in cases:
        if case.name.casefold() in names:
            raise InputError(f"Two cases are called '{case.name}'; give each its own name.")
        names.add(case.name.casefold())
        if case.label not in (None, CANNOT_TELL, *settings.classes):
            raise InputError(
                f"Case {case.name} has the label '{case.label}'; use {' or '.join(settings.classes)}."
            )
        if case.is_test is not None and splits.setdefault(case.patient_key, case.is_test) != case.is_test:
            raise InputError(f"The patient of case {case.name} is in both train and test; choose one.")
        characteristics_of(case.name, case.columns, settings)


def check_characteristics(cases: Sequence[NewCase], settings: Settings) -> None:
    for column in settings.characteristics:
        if cases and not any(column in case.columns for case in cases):
            raise InputError(
                f"The model learns from the column '{column}', which no case has; add it to the table."
            )


def create_study(folder: Path | str, cases: Sequence[NewCase], settings: Settings) -> Study:
    """A new study with these cases, or with none yet. It appears whole or not at all."""
    folder = Path(folder)
    if (folder / FILE_NAME).exists():
        raise InputError(f"{folder} already holds a study; add cases to it, or choose another folder.")
    check_cases(cases, settings)
    check_characteristics(cases, settings)
    with (
        atomic_path(folder / FILE_NAME) as staged,
        Study(folder, Database(staged, settings=settings)) as study,
    ):
        add_cases(study, cases)
    return Study(folder)


def add_cases(study: Study, cases: Sequence[NewCase]) -> None:
    """Add all of the cases or none. One whose image is missing is added, but set aside."""
    check_cases(cases, study.settings)
    link_earlier_cases(study)
    database, added_at, aliases = study.database, now(), aliases_of(cases, salt_of(study))
    sources = [(source_to_json(c.source, study.folder), json.dumps(dict(c.columns))) for c in cases]
    problems = [None if c.source.image.exists() else missing(c.source.image) for c in cases]
    with database.transaction():
        taken = {row[0] for row in database.run("SELECT key FROM cases")}
        if clash := next((case.name for case in cases if case.name.casefold() in taken), None):
            raise InputError(f"The study already has a case '{clash}'; rename it or leave it out.")
        places = place_patients(study, cases, aliases)
        first = database.run("SELECT coalesce(max(id), 0) + 1 FROM cases")[0][0]
        rows = []
        for case_id, (case, problem, (key, is_test)) in enumerate(
            zip(cases, problems, places, strict=True), first
        ):
            identity = case_id, case.name, case.name.casefold(), case.source.kind
            patient = case.patient, key, is_test and case.source.kind.is_classified
            label = case.label, case.label and IMPORTED, case.label is not None
            rows.append((*identity, *patient, added_at, problem, *label, UNRANKED))
        database.run_many(
            f"""INSERT INTO cases (id, name, key, kind, patient, patient_key, is_test, added_at, problem,
            label, labelled_by, readings, rank) VALUES ({", ".join("?" * 13)})""",
            rows,
        )
        database.run_many(
            "INSERT INTO sources VALUES (?, ?, ?)", [(i, *s) for i, s in enumerate(sources, first)]
        )
        database.run("INSERT INTO unlinked SELECT id FROM cases WHERE id >= ? AND problem IS NOT NULL", first)
        database.run(
            """INSERT INTO labels (case_id, label, annotator, labelled_at, saw_guess)
            SELECT id, label, labelled_by, added_at, 0 FROM cases WHERE id >= ? AND label IS NOT NULL""",
            first,
        )
    _note_patients(cases, aliases, [key for key, _ in places])


def _note_patients(cases: Sequence[NewCase], aliases: Sequence[Sequence[str]], keys: Sequence[str]) -> None:
    codes: dict[str, set[str]] = {}
    for case, key in zip(cases, keys, strict=True):
        codes.setdefault(key, set()).add(case.patient.casefold())
    if joined := [" and ".join(sorted(names - {""})) for names in codes.values() if len(names - {""}) > 1]:
        progress.note(
            f"These share an image or a DICOM PatientID, and count as one patient: {'; '.join(joined[:5])}."
        )
    unknown = sum(
        case.source.kind.is_classified and len(set(names)) == 1
        for case, names in zip(cases, aliases, strict=True)
    )
    if unknown > 1:
        progress.note(
            f"Nothing says whose {unknown:,} of the cases are, so each of their images counts as a patient. "
            "If someone has several, give a table with a patient column."
        )


def add_point(
    study: Study,
    ct: Volume,
    point_ras: Sequence[float],
    *,
    patient: str = "",
    name: str = "",
    scan: Path | None = None,
    anyway: bool = False,
) -> Case:
    """Add the nodule at a point. The study keeps its own cut of the scan, so the scan need not be a file.

    If it is, `scan` is its path, and a DICOM PatientID there joins this case to the patient's others. Raises
    `NoNoduleError` for a point that is no nodule, unless it is to be added `anyway`; it then gets no score.
    """
    identity = scan and dicom_identity(scan, salt_of(study))
    if not (patient := patient.strip() or (f"P-{identity[-8:]}" if identity else "")):
        raise InputError(
            "Name the patient, so that their nodules are never split between training and testing."
        )
    cut = cut_around(in_hounsfield(ct), point_ras)
    if (refusal := find_nodule(cut, np.array(point_ras, float)).refusal) and not anyway:
        raise NoNoduleError(refusal)
    for warning in cut.warnings:
        progress.note(warning)
    taken = {row[0] for row in study.database.run("SELECT key FROM cases")}
    names = (f"{patient}-{count}" for count in range(1, len(taken) + 2))
    name = name.strip() or next(free for free in names if free.casefold() not in taken)
    path = study.folder / "cases" / f"{uuid.uuid4().hex}.nrrd"
    write_volume(cut, path)
    source = Source(Kind.NODULE, path, None, tuple(map(float, point_ras)))
    try:
        add_cases(study, [NewCase(name, source, patient, scan=scan)])
    except InputError:
        path.unlink()
        raise
    study.database.run("UPDATE cases SET remark = ? WHERE key = ?", refusal or None, name.casefold())
    return study.case(name)


def import_labels(annotator: Annotator, table: Path | str, *, label_column: str | None = None) -> list[Case]:
    """Give all of the labels in a table with the columns case, label and perhaps comment, or none of them.

    Returns their cases as they now are.
    """
    rows = read_rows(Path(table), ("case", "label"), label_column=label_column)
    given = [(row.cells, label) for row in rows if (label := label_in(row.cells)) is not None]
    with annotator.study.database.transaction():
        for cells, label in given:
            annotator.label(cells["case"], label, comment=cells.get("comment", ""))
        return [annotator.study.case(cells["case"]) for cells, _ in given]
