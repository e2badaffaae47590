"""Which cases are of one patient, and which patients are kept for testing."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from lungseg import progress
from lungseg.active.locations import source_from_json
from lungseg.active.readings import settle
from lungseg.active.records import NewCase
from lungseg.active.study import Study
from lungseg.errors import InputError
from lungseg.imaging.io import is_volume_file

# What anonymisers write for everybody.
_NOBODY = re.compile(r"(anon[a-z]*|unknown|none|null|n/?a|removed|patient ?id|patient|id|x+|0+|[\W_]+)?")
# One person may have been given a few codes by mistake; an ID under more is an anonymiser's.
_MAX_CODES = 3
# Hospital numbers are few enough to try them all, so each try is made slow.
_HASH_ROUNDS = 20_000


def dicom_identity(path: Path, salt: bytes) -> str | None:
    """A salted hash of the PatientID in a DICOM file or folder. The ID itself goes nowhere."""
    if is_volume_file(path) or not path.exists():
        return None
    from lungseg.imaging.dicom.slices import read_header, text_of

    below = (Path(parent, name) for parent, _, names in os.walk(path) for name in sorted(names))
    for file in below if path.is_dir() else [path]:
        if (header := read_header(file)) is not None and "Rows" in header:
            given = text_of(header, "PatientID").strip().casefold()
            return None if _NOBODY.fullmatch(given) else _hashed(given, salt)
    return None


@cache
def _hashed(text: str, salt: bytes) -> str:
    return "dicom:" + hashlib.pbkdf2_hmac("sha256", text.encode(), salt, _HASH_ROUNDS)[:12].hex()


def aliases_of(cases: Sequence[NewCase], salt: bytes) -> list[list[str]]:
    """For each case, all that stands for its patient: its `patient_key`, its image and its DICOM identity."""
    scans = [case.scan or case.source.image if _may_be_dicom(case) else None for case in cases]
    identity = {scan: dicom_identity(scan, salt) if scan else None for scan in dict.fromkeys(scans)}
    codes: dict[str | None, set[str]] = defaultdict(set)
    for case, scan in zip(cases, scans, strict=True):
        codes[identity[scan]] |= {case.patient.casefold()} - {""}
    if common := {found for found, names in codes.items() if found and len(names) > _MAX_CODES}:
        progress.note("Many patients of the table share one DICOM PatientID, so that ID is not used.")
    return [
        [case.patient_key, str(case.source.image), *{identity[scan] or ""} - common - {""}]
        for case, scan in zip(cases, scans, strict=True)
    ]


def _may_be_dicom(case: NewCase) -> bool:
    return case.source.kind.is_classified or case.scan is not None


def _joined(aliases: Iterable[Sequence[str]]) -> DisjointSet:
    people = DisjointSet()
    for names in aliases:
        for name in names:
            people.add(name)
            people.merge(names[0], name)
    return people


def patients_of(cases: Sequence[NewCase]) -> list[str]:
    """A key for each case's patient, outside any study: the `patient_key` of their first case."""
    aliases = aliases_of(cases, b"")
    people, keys = _joined(aliases), dict[str, str]()
    return [keys.setdefault(people[names[0]], names[0]) for names in aliases]


def salt_of(study: Study) -> bytes:
    return study.database.run("SELECT value FROM salt")[0][0]


def place_patients(
    study: Study, cases: Sequence[NewCase], aliases: Sequence[Sequence[str]]
) -> list[tuple[str, bool]]:
    """For each case, its patient's key and whether they are a test patient. Call it within a transaction.

    New patients are dealt out evenly, label by label and in an order that their names and the seed fix. A table
    that names its own test cases gets no others. A known patient keeps their side, but one who proves to be on
    both goes to training, since a model may have seen them.
    """
    run = study.database.run
    sides = {key: bool(test) for key, test in run("SELECT key, is_test FROM patients")}
    people = _joined([*aliases, *map(tuple, run("SELECT * FROM aliases")), *([key] for key in sides)])
    known: dict[str, list[str]] = defaultdict(list)
    for key in sides:
        known[people[key]].append(key)
    key_of = {person: _merge(study, keys, sides) for person, keys in known.items()}
    keys = [key_of.setdefault(people[names[0]], names[0]) for names in aliases]
    new: dict[str, bool] = {}
    labels: dict[str, str] = {}
    for case, key in zip(cases, keys, strict=True):
        if key in sides and case.is_test not in (None, sides[key]):
            side = "test" if sides[key] else "train"
            raise InputError(f"The patient of case {case.name} is already in {side}; give the same split.")
        if key not in sides:
            labels[key] = max(labels.get(key, ""), case.label or "")
            if case.is_test is not None and new.setdefault(key, case.is_test) != case.is_test:
                raise InputError(f"The patient of case {case.name} is in both train and test; choose one.")
    settings = study.settings
    share = 0.0 if any(new.values()) else settings.test_share

    def turn(key: str) -> tuple[str, bytes]:
        return labels[key], hashlib.sha256(f"{settings.seed}:{key}".encode()).digest()

    for count, key in enumerate(sorted(labels.keys() - new.keys(), key=turn), len(sides)):
        new[key] = int((count + 1) * share + 1e-9) > int(count * share + 1e-9)
    study.database.run_many("INSERT INTO patients VALUES (?, ?)", list(new.items()))
    study.database.run_many(
        "REPLACE INTO aliases VALUES (?, ?)",
        [(name, key) for names, key in zip(aliases, keys, strict=True) for name in names],
    )
    sides |= new
    return [(key, sides[key]) for key in keys]


def _merge(study: Study, keys: Sequence[str], sides: dict[str, bool]) -> str:
    """Make known patients one, and return their key."""
    kept, run = min(keys, key=sides.__getitem__), study.database.run
    for other in (key for key in keys if key != kept):
        moved = (
            [] if sides[kept] else run("SELECT id, name FROM cases WHERE patient_key = ? AND is_test", other)
        )
        run(
            "UPDATE cases SET patient_key = ?, is_test = is_test AND ? WHERE patient_key = ?",
            kept,
            sides[kept],
            other,
        )
        run("UPDATE aliases SET patient_key = ? WHERE patient_key = ?", kept, other)
        run("REPLACE INTO aliases VALUES (?, ?)", other, kept)
        run("DELETE FROM patients WHERE key = ?", other)
        for case_id, name in moved:
            progress.note(f"{name} is no longer a test case: its patient also has cases for training.")
            settle(study.database, study.settings, case_id)
    return kept


def link_earlier_cases(study: Study) -> None:
    """Look up the patients of cases whose image has not been seen since they were added or moved."""
    rows = study.database.run(
        """SELECT id, name, patient, patient_key, json
        FROM unlinked JOIN cases ON id = unlinked.case_id JOIN sources ON sources.case_id = id"""
    )
    listed = ((row, source_from_json(row["json"], study.folder)) for row in rows)
    if present := [
        (row, NewCase(row["name"], source, row["patient"])) for row, source in listed if source.image.exists()
    ]:
        cases = [case for _, case in present]
        found = aliases_of(cases, salt_of(study))
        aliases = [[row["patient_key"], *names] for (row, _), names in zip(present, found, strict=True)]
        with study.database.transaction():
            place_patients(study, cases, aliases)
            study.database.run_many(
                "DELETE FROM unlinked WHERE case_id = ?", [(r["id"],) for r, _ in present]
            )
