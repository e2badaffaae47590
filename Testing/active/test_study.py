import csv
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from lungseg.active.annotator import Annotator
from lungseg.active.case_table import read_cases
from lungseg.active.example import make_nodule
from lungseg.active.exports import export_study
from lungseg.active.intake import add_cases, add_point, create_study
from lungseg.active.records import Listing, Status
from lungseg.active.settings import Settings
from lungseg.active.study import Study
from lungseg.errors import InputError


def test_annotators_working_at_once_never_share_a_case(study):
    def work(name):
        with Study(study.folder) as own:
            annotator, done = Annotator(own, name), []
            while case := annotator.next_case():
                annotator.label(case.name, "benign")
                done.append(case.name)
            return done

    queued = [case.name for case in study.cases()]
    with ThreadPoolExecutor(3) as pool:
        shares = list(pool.map(work, ["a", "b", "c"]))
    assert sorted(name for share in shares for name in share) == sorted(queued)
    assert "The queue is empty" in Annotator(study, "a").why_no_case()


def test_a_claim_holds_until_it_expires_and_a_late_label_is_kept(study, monkeypatch):
    first, second = Annotator(study, "first"), Annotator(study, "second")
    case = first.next_case()
    assert Annotator(study, " FIRST ").next_case().name == case.name
    with pytest.raises(InputError, match="is working on"):
        second.claim(case.name)
    later = time.time() + 31 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert second.next_case().name == case.name
    second.label(case.name, "benign")
    assert first.label(case.name, "Malignant").labelled_by == "second"
    assert study.case(case.name).status == Status.DISPUTED
    assert first.undo().label == "benign"


def test_a_skipped_case_goes_to_the_others(study):
    first, second = Annotator(study, "first"), Annotator(study, "second")
    case = first.next_case()
    first.skip(case.name)
    assert first.next_case().name != case.name
    assert study.cases(annotator="first")[0].status == Status.SKIPPED
    assert second.next_case().name == case.name


def test_revising_and_undoing_keep_the_whole_history(study, tmp_path):
    annotator = Annotator(study, "=reader")
    name = annotator.next_case().name
    annotator.label(name, "benign")
    annotator.label(name, "malignant", saw_guess=True)
    assert annotator.undo().label == "benign"
    export_study(study, tmp_path / "out")

    def rows(file):
        table = csv.DictReader((tmp_path / "out" / file).read_text(encoding="utf-8-sig").splitlines())
        return [
            (r["label"], r["annotator"], r["saw_guess"], bool(r.get("undone_at")))
            for r in table
            if r["case"] == name
        ]

    assert rows("labels.csv") == [("benign", "'=reader", "0", False)]
    assert rows("label-history.csv")[1] == ("malignant", "'=reader", "1", True)
    assert annotator.undo().label is None
    assert annotator.next_case().name == name
    with pytest.raises(InputError, match="no label to undo"):
        annotator.undo()


def test_no_acknowledged_label_is_lost_when_the_writer_is_killed(study):
    script = """
import itertools, sys
from lungseg.active.annotator import Annotator
from lungseg.active.study import Study
annotator = Annotator(Study(sys.argv[1]), "killed")
for case in itertools.cycle(annotator.study.cases()):
    annotator.label(case.name, "benign")
    print(case.name, flush=True)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script, study.folder], stdout=subprocess.PIPE, text=True
    ) as writer:
        acknowledged = [writer.stdout.readline().strip() for _ in range(10)]
        writer.kill()
        acknowledged += writer.stdout.read().split()
    assert {study.case(name).labelled_by for name in acknowledged} == {"killed"}
    assert study.database.run("PRAGMA integrity_check")[0][0] == "ok"


def test_test_patients_are_a_fifth_of_each_label_and_never_change_side(study, example):
    tests = study.cases(Listing.TEST)
    assert sorted(case.label or "" for case in tests) == [""] * 8 + ["benign"] * 2 + ["malignant"] * 2
    assert not {case.name for case in tests} & {case.name for case in study.cases()}
    again = [
        replace(c, name=f"{c.name}b", patient=c.patient.lower()) for c in read_cases(example / "cases.csv")
    ]
    add_cases(study, again)
    assert all(study.case(case.name).is_test == study.case(case.name[:-1]).is_test for case in again)
    with pytest.raises(InputError, match="already has a case"):
        add_cases(study, [replace(again[0], name="new"), again[1]])
    assert study.counts().cases == 120


def test_a_table_can_name_its_own_test_cases(example, tmp_path):
    cases = [replace(c, is_test=i == 7 or None) for i, c in enumerate(read_cases(example / "cases.csv"))]
    with create_study(tmp_path, cases, Settings()) as study:
        assert [case.name for case in study.cases(Listing.TEST)] == [cases[7].name]


def test_a_study_can_move_alone_or_with_its_images(example, tmp_path):
    shutil.copytree(example, tmp_path / "project/data")
    with create_study(
        tmp_path / "project/study", read_cases(tmp_path / "project/data/cases.csv"), Settings()
    ) as made:
        clicked = add_point(made, make_nodule(8), (0, 0, 0), patient="P 900")

    def images_are_found(folder):
        with Study(folder) as moved:
            return [moved.source(moved.case(name)).image.exists() for name in ("nodule-002", clicked.name)]

    assert images_are_found((tmp_path / "project").rename(tmp_path / "moved") / "study") == [True, True]
    (tmp_path / "moved").rename(tmp_path / "project")
    alone = (tmp_path / "project/study").rename(tmp_path / "alone")
    assert images_are_found(alone) == [True, True]
    (tmp_path / "project/data").rename(tmp_path / "elsewhere")
    assert images_are_found(alone) == [False, True]
    with Study(alone) as moved:
        assert moved.relink(tmp_path / "project/data", tmp_path / "elsewhere") == 60
    assert images_are_found(alone) == [True, True]


def test_a_newer_or_damaged_study_is_refused_plainly(study, tmp_path):
    study.database.run("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer"):
        Study(study.folder)
    (tmp_path / "study.sqlite").write_text("not a database " * 20)
    with pytest.raises(InputError, match="restore"):
        Study(tmp_path)
