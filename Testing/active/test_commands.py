import csv

import pytest

from lungseg.active import simulation


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_rounds_with_two_annotators(lungseg, example, answers, tmp_path):
    study = tmp_path / "study"
    assert "60 cases: 16 labelled" in lungseg("active", "init", study, example / "cases.csv").out
    for _ in range(2):
        assert "AUC" in lungseg("active", "round", study).out
        taken = {
            n: lungseg("active", "next", study, "--annotator", n).out.split("\t")[0] for n in ("one", "two")
        }
        listing = lungseg("active", "queue", study).out
        assert ("with two" in listing, "guess" in listing) == (True, False)
        for name, case in taken.items():
            assert (
                f"by {name}"
                in lungseg("active", "label", study, case, answers[case], "--annotator", name).out
            )
    assert "model's guess" in lungseg("active", "queue", study, "--guess").out
    assert lungseg("active", "status", study).out.count("Round") == 2
    lungseg("active", "export", study, "-o", tmp_path / "out")
    assert len(table(tmp_path / "out/labels.csv")) == 20 + 4
    assert [row["labels"] for row in table(tmp_path / "out/rounds.csv")] == ["16", "18"]

    assert lungseg("active", "predict", study, example / "images", "-o", tmp_path / "p.csv").code == 0
    predicted = table(tmp_path / "p.csv")
    assert list(predicted[0]) == ["case", "p_benign", "p_malignant", "entropy", "reason"]
    risks = [float(row["p_malignant"]) for row in predicted]
    assert risks == pytest.approx(
        [float(r["p_malignant"]) for r in table(tmp_path / "out/predictions.csv")], abs=1e-5
    )
    right = [
        (risk > 0.5) == (answers[row["case"]] == "malignant")
        for risk, row in zip(risks, predicted, strict=True)
    ]
    assert sum(right) >= 45


def test_a_table_of_labels_is_taken_whole_or_not_at_all(lungseg, study, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("case;label\nnodule-002;benign\nnodule-003;maybe\n")
    assert lungseg("active", "label", study.folder, "--table", labels).code == 2
    assert study.case("nodule-002").label is None
    labels.write_text("case;label\nnodule-002;benign\nnodule-003;\n")
    assert "Saved 1 labels" in lungseg("active", "label", study.folder, "--table", labels).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["init", "STUDY", "CASES"], "already holds a study"),
        (["round", "nowhere"], "holds no study"),
        (["label", "STUDY", "nodule-999", "benign"], "no case 'nodule-999'"),
        (["label", "STUDY", "nodule-002", "bening"], "benign or malignant"),
        (["label", "STUDY", "nodule-002"], "a case and its label"),
        (["predict", "STUDY", "CASES", "-o", "p.csv"], "no model"),
        (["predict", "STUDY", "CASES", "-o", "CASES"], "would replace"),
        (["simulate", "CASES", "-o", "out", "--policy", "best"], "not a policy"),
    ],
)
def test_a_mistake_exits_2_with_one_sentence(lungseg, study, example, arguments, message):
    places = {"STUDY": study.folder, "CASES": example / "cases.csv"}
    outcome = lungseg("active", *(places.get(argument, argument) for argument in arguments))
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


def test_a_simulation_spends_labels_as_each_arm_should(lungseg, example, tmp_path):
    options = ["--seeds", 2, "--folds", 1, "--rounds", 2, "--start", 0.25, "--batch-size", 5]
    assert lungseg("active", "simulate", example / "answers.csv", "-o", tmp_path, *options).code == 0
    summary = {row["arm"]: row for row in table(tmp_path / "summary.csv")}
    spent = {arm: float(row["labels"]) for arm, row in summary.items()}
    assert spent == {
        "full": 48,
        "diverse": 22,
        "entropy": 22,
        "average": 22,
        "random": 22,
        "semi-supervised": 12,
    }
    assert all(
        float(row["auc_low"]) <= float(row["auc"]) <= float(row["auc_high"]) for row in summary.values()
    )
    assert len(table(tmp_path / "learning-curves.csv")) == 1 + 5 * 3
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_stopped_simulation_goes_on_to_the_same_result(lungseg, example, tmp_path, monkeypatch):
    options = ["--seeds", 1, "--folds", 2, "--rounds", 0, "--start", 0.5, "--policy", "entropy"]
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    arguments = ["active", "simulate", example / "answers.csv", "-o", tmp_path, *options]
    replay, outcomes = simulation._replay, {}

    def stopping(run, **rest):
        assert run not in outcomes
        if run == (0, 1) and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise KeyboardInterrupt
        return outcomes.setdefault(run, replay(run, **rest))

    monkeypatch.setattr(simulation, "_replay", stopping)
    assert lungseg(*arguments).code == 130
    resumed = lungseg(*arguments)
    assert "1 of 2 runs done" in resumed.err
    assert not (tmp_path / "unfinished").exists()
    monkeypatch.setattr(simulation, "_replay", lambda run, **_: outcomes[run])
    assert lungseg(*arguments).out == resumed.out
