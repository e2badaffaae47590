import csv
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from lungseg.active.agreement import agreement_of, agreements, workloads
from lungseg.active.annotator import Annotator
from lungseg.active.exports import export_study
from lungseg.active.metrics import gain, performance, wilson
from lungseg.active.records import Listing, Round, Status
from lungseg.active.rounds import run_round
from lungseg.active.settings import Kind, Settings, double_reading
from lungseg.active.study import Study
from lungseg.active.summaries import describe_performance, verdict
from lungseg.errors import InputError


@pytest.fixture
def readers(study):
    return [Annotator(study, name) for name in ("first", "second", "lead")]


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_a_second_readers_label_never_replaces_the_first(lungseg, study, tmp_path):
    def label(command, answer, reader, *more):
        return lungseg("active", command, study.folder, name, answer, "--annotator", reader, *more).out

    name = study.cases()[0].name
    assert "disagree" not in label("label", "benign", "first")
    assert "disagree" in label("label", "malignant", "second", "--comment", "=spiculated")
    assert (study.case(name).label, study.counts().disputed) == (None, 1)
    assert "benign (first)" in lungseg("active", "queue", study.folder, "--show", "disputed").out
    export_study(study, tmp_path)
    assert name not in [row["case"] for row in table(tmp_path / "labels.csv")]
    assert [row["comment"] for row in table(tmp_path / "disputed.csv")] == ["", "'=spiculated"]
    label("adjudicate", "malignant", "lead")
    assert "disagree with the adjudication" in label("label", "benign", "third")
    export_study(study, tmp_path)
    (row,) = (row for row in table(tmp_path / "labels.csv") if row["case"] == name)
    assert (row["label"], row["annotator"], row["basis"]) == ("malignant", "lead", "adjudicated")
    assert Annotator(study, "lead").undo().status == Status.DISPUTED


def test_a_case_goes_to_a_second_reader_who_is_told_nothing_of_the_first(lungseg, study, readers):
    first, second, _ = readers
    study.change(readers=2)
    skipped = first.next_case()
    first.skip(skipped.name)
    name = first.next_case().name
    first.label(name, "malignant")
    assert (study.case(name).label, study.counts().partly_read, study.counts().labelled) == (None, 1, 16)
    assert name not in first.upcoming(60)
    listed = lungseg("active", "queue", study.folder, "--annotator", "second").out
    assert ("malignant" in listed, "first" in listed) == (False, False)
    assert second.next_case().name == name
    second.label(name, "malignant")
    assert (study.case(name).label, study.case(name).labelled_by) == ("malignant", "first and second")


@pytest.mark.parametrize(("which", "queued", "tests"), [("all", 32, 8), ("test", 0, 8), ("25%", 8, 2)])
def test_the_lead_chooses_which_cases_are_read_twice(study, readers, which, queued, tests):
    with study.database.transaction():
        for listing in (Listing.QUEUE, Listing.TEST):
            while case := readers[0].next_case(listing):
                readers[0].label(case.name, "benign")
    study.change(readers=2, **double_reading(which))
    waiting = [len(readers[1].upcoming(60, listing)) for listing in (Listing.QUEUE, Listing.TEST)]
    assert waiting == pytest.approx([queued, tests], abs=3 * (which == "25%"))
    study.change(readers=1)
    assert study.counts().queued == 0
    with pytest.raises(InputError, match="all, test, 20%"):
        double_reading("20")


def test_cannot_tell_asks_another_opinion_and_is_no_class(study, readers):
    first, second, lead = readers
    name = first.next_case().name
    first.label(name, "Can't tell", comment="motion")
    assert "cannot tell (first: motion)" in lead.next_case(Listing.DISPUTED).status_text
    second.label(name, "cannot tell")
    assert (study.case(name).label, study.counts().disputed) == ("cannot tell", 0)
    (member,) = (member for member in study.members(Kind.NODULE) if member.name == name)
    assert (member.label, member.is_unsettled) == (None, True)


def test_a_label_that_comes_into_dispute_is_unlearnt(study, readers, answers):
    name = readers[0].next_case().name
    readers[0].label(name, answers[name])
    (before,) = run_round(study)
    readers[1].label(name, "benign" if answers[name] == "malignant" else "malignant")
    (after,) = run_round(study)
    assert (after.labels, after.cases, after.from_scratch) == (before.labels - 1, before.cases - 1, True)
    assert not study.has_unlearnt(Kind.NODULE)


def test_agreement_counts_only_what_was_read_blind_and_time_runs_from_taking_a_case(
    study, readers, monkeypatch
):
    first, second, _ = readers
    clock = [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    names = first.upcoming(4)
    for name, labels in zip(names, ("bb", "mm", "bm", "mm"), strict=True):
        for reader, label, seconds in zip((first, second), labels, (10, 30), strict=True):
            reader.claim(name)
            clock[0] += seconds
            reader.claim(name)
            reader.label(name, {"b": "benign", "m": "malignant"}[label], saw_others=name == names[3])
    second.undo(names[2])
    Annotator(study, "SECOND").label(names[2], "benign")
    assert study.case(names[2]).label == "benign"
    (found,) = agreements(study)
    assert (found.cases, found.kappa) == (3, pytest.approx(0.4))
    assert [(work.cases, work.median_seconds) for work in workloads(study)] == [(4, 10), (4, 30)]


def test_kappa_is_cohens_for_two_readers_and_fleisss_for_more():
    def kappa(*counted):
        answers = [dict(zip("abc", labels, strict=False)) for labels, count in counted for _ in range(count)]
        return agreement_of(answers, [*map(str, range(len(answers)))], tuple(answers[0]))

    # Agreement 0.7, by chance 0.5; the large-sample standard error is 0.127.
    two = kappa(("yy", 20), ("yn", 5), ("ny", 10), ("nn", 15))
    assert (two.kappa, two.kappa_low, two.kappa_high) == pytest.approx((0.4, 0.15, 0.65), abs=0.04)
    # Agreement 2/3, by chance 1/2.
    assert kappa(("yyy", 1), ("nnn", 1), ("yyn", 1), ("nny", 1)).kappa == pytest.approx(1 / 3, abs=1e-3)
    assert kappa(("yy", 2), ("nn", 2)).kappa_low < 0.1
    assert kappa(("yy", 9)).kappa is None


def test_sensitivity_is_that_of_the_stated_class_whatever_the_order():
    labels, guesses = np.repeat([0, 1], 10), np.repeat([0, 1, 1], [6, 4, 10])

    def said(settings):
        found = performance(np.eye(2)[guesses], labels, [*map(str, range(20))], settings)
        return describe_performance(found, settings)

    assert wilson(0.6, 10) == pytest.approx((0.313, 0.832), abs=1e-3)
    for settings in (
        Settings(("malignant", "benign")),
        Settings(("malignant", "cyst"), positive="Malignant"),
    ):
        assert "sensitivity 0.60" in said(settings)
        assert "specificity 1.00 (0.72 to 1.00) for malignant" in said(settings)
    assert "1.00 (0.72 to 1.00) for solid and 0.60" in said(Settings(("hazy", "solid")))


@pytest.mark.parametrize(
    ("count", "noise", "expected"),
    [(300, 3.0, "helping"), (300, 0.1, "stopped helping"), (12, 0.0, "unknown")],
)
def test_the_results_say_when_labels_have_stopped_helping(count, noise, expected):
    random, labels, patients = np.random.default_rng(0), np.arange(count) % 2, [*map(str, range(count))]
    now = 2 * labels + random.normal(size=count)
    now, earlier = (np.c_[-score, score] for score in (now, now + noise * random.normal(size=count)))
    figures = {
        "performance": performance(now, labels, patients),
        "gain": gain(now, earlier, labels, patients, 40),
    }
    assert verdict(Round(9, Kind.NODULE, 60, 0, **figures)) == expected


def test_a_label_that_replaced_another_readers_in_version_1_stays_and_awaits_adjudication(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "stored/version-1/study/study.sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "study.sqlite")) as old, old:
        old.execute("INSERT INTO labels VALUES (NULL, 11, 'malignant', 'second', '2027-01-05', 0, NULL)")
        old.execute("UPDATE cases SET label = 'malignant', labelled_by = 'second' WHERE id = 11")
    with Study(tmp_path) as study:
        assert [(case.id, case.label) for case in study.cases(Listing.DISPUTED)] == [(11, "malignant")]
        assert [member.id for member in study.members(Kind.NODULE) if member.is_unsettled] == [11]
