"""Removing a case, bringing it back, and putting right what was entered for it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lungseg import progress
from lungseg.active.database import now
from lungseg.active.inputs import missing
from lungseg.active.locations import source_to_json
from lungseg.active.patients import aliases_of, link_earlier_cases, place_patients, salt_of
from lungseg.active.readings import settle
from lungseg.active.records import Case, NewCase, Source
from lungseg.active.schema import UNRANKED
from lungseg.active.settings import Kind
from lungseg.active.study import Study
from lungseg.errors import InputError

# A point that moves further than this may be on another nodule.
_SAME_NODULE_MM = 5.0


def remove_cases(study: Study, names: Sequence[str], *, reason: str = "") -> None:
    """Take all of these cases out of the study, or none. Their labels stay on record, and their names are free."""
    with study.database.transaction():
        for case in [study.case(name) for name in names]:
            # No name has a line break.
            study.database.run(
                "UPDATE cases SET removed = ?, key = ? WHERE id = ?",
                *(" ".join(reason.split()), f"{case.name.casefold()}\n{case.id}", case.id),
            )
            study.database.run("DELETE FROM claims WHERE case_id = ?", case.id)


def restore_case(study: Study, name: str) -> Case:
    """Bring back the latest case of that name that was removed, with its labels."""
    key = name.strip().casefold()
    with study.database.transaction():
        found = study.database.run("SELECT max(id) FROM cases WHERE key = ? || char(10) || id", key)[0][0]
        if found is None:
            raise InputError(f"No case '{name}' has been removed; see `lungseg active queue --show removed`.")
        _check_free(study, name)
        study.database.run("UPDATE cases SET removed = NULL, key = ? WHERE id = ?", key, found)
    return study.case(name)


def edit_case(
    study: Study,
    name: str,
    *,
    new_name: str | None = None,
    patient: str | None = None,
    image: Path | str | None = None,
    point_ras: Sequence[float] | None = None,
    kind: Kind | None = None,
) -> Case:
    """Change what is given. Labels are withdrawn if the case now shows something else than their readers saw."""
    link_earlier_cases(study)
    case = study.case(name)
    before = source = study.source(case)
    if image is not None or point_ras is not None or kind is not None:
        if not case.kind.is_classified:
            raise InputError(
                f"Only the name and patient of a {case.kind} can be edited; remove it and add it again."
            )
        source = replace(source, kind=kind or source.kind, image=Path(image or source.image).absolute())
        if not source.image.exists():
            raise InputError(missing(source.image))
        if point_ras is not None:
            if not all(map(math.isfinite, point_ras)):
                raise InputError("Give the nodule's point as three numbers, in RAS millimetres.")
            source = replace(source, point_ras=tuple(map(float, point_ras)))
    code = case.patient if patient is None else patient.strip()
    with study.database.transaction():
        if source != before:
            _change_source(study, case, before, source)
        if code != case.patient or source.image != before.image:
            _change_patient(study, case, NewCase(case.name, source, code), before)
        if new_name is not None:
            if not (name := " ".join(new_name.split())):
                raise InputError("A case needs a name; give one.")
            if name.casefold() != case.name.casefold():
                _check_free(study, name)
            study.database.run(
                "UPDATE cases SET name = ?, key = ? WHERE id = ?", name, name.casefold(), case.id
            )
    return study.case(name)


def _check_free(study: Study, name: str) -> None:
    if study.database.run("SELECT 1 FROM cases WHERE key = ?", name.strip().casefold()):
        raise InputError(f"The study already has a case '{name}'; rename or remove that one first.")


def _change_source(study: Study, case: Case, before: Source, source: Source) -> None:
    run = study.database.run
    run("UPDATE sources SET json = ? WHERE case_id = ?", source_to_json(source, study.folder), case.id)
    run("DELETE FROM scores WHERE case_id = ?", case.id)
    run(
        "UPDATE cases SET kind = ?, problem = NULL, remark = NULL, rank = ? WHERE id = ?",
        source.kind,
        UNRANKED,
        case.id,
    )
    points = before.point_ras, source.point_ras
    is_near = points[0] == points[1] or (
        points[0] and points[1] and math.dist(points[0], points[1]) <= _SAME_NODULE_MM
    )
    is_same = is_near and (before.kind, before.image) == (source.kind, source.image)
    # Nobody has seen a case that could not be read, so its label came from elsewhere.
    if not (is_same or case.problem) and run("SELECT readings FROM cases WHERE id = ?", case.id)[0][0]:
        run("UPDATE labels SET undone_at = ? WHERE case_id = ? AND undone_at IS NULL", now(), case.id)
        run("UPDATE labels SET blind = 0 WHERE case_id = ?", case.id)
        settle(study.database, study.settings, case.id)
        progress.note(
            f"{case.name} now shows something else, so its labels are withdrawn; the history has them."
        )


def _change_patient(study: Study, case: Case, edited: NewCase, before: Source) -> None:
    run = study.database.run
    (old_key,) = run("SELECT patient_key FROM cases WHERE id = ?", case.id)[0]
    others = [
        m
        for kind in study.kinds()
        for m in study.members(kind)
        if m.patient_key == old_key and m.id != case.id
    ]
    (aliases,) = aliases_of([edited], salt_of(study))
    # What tied this case to the wrong patient must not tie the two patients together.
    if not any(other.source.image == before.image for other in others):
        run("DELETE FROM aliases WHERE alias = ?", str(before.image))
    if not others:
        run("DELETE FROM aliases WHERE patient_key = ? AND alias != patient_key", old_key)
    marks = ", ".join("?" * len(aliases))
    is_new = not run(f"SELECT 1 FROM aliases WHERE alias IN ({marks})", *aliases)
    # Under a new code it keeps its side.
    wanted = case.is_test if is_new else None
    ((key, is_test),) = place_patients(study, [replace(edited, is_test=wanted)], [aliases])
    is_test = is_test and case.kind.is_classified
    run(
        "UPDATE cases SET patient = ?, patient_key = ?, is_test = ? WHERE id = ?",
        edited.patient,
        key,
        is_test,
        case.id,
    )
    if is_test != case.is_test:
        settle(study.database, study.settings, case.id)
        progress.note(f"{case.name} moves to {'testing' if is_test else 'training'}, where its patient is.")
