"""Files as version 1 of each format wrote them, from the phantom and generated nodules.

Never write them again: a change that fails here needs a migration. A new version gets a folder of its own.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from lungseg.bronchi import corrections
from lungseg.bronchi.case_file import case_to_json, read_case
from lungseg.cohort.review import read_review_list
from lungseg.export.source import read_source
from lungseg.imaging.io import read_volume


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("version-1"), tmp_path / "stored")


@pytest.fixture
def results(stored):
    return stored / "cohort" / "cases" / "chest"


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def assert_holds(new, old):
    """Whatever was stored is still there. Later versions may add keys."""
    if isinstance(old, dict):
        for key in old.keys() - {"format_version", "lungseg_version"}:
            assert_holds(new[key], old[key])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == (pytest.approx(old, abs=0.011) if isinstance(old, float) else old)


def test_a_case_opens_whole(results):
    case, data = read_case(results), json.loads((results / "case.json").read_bytes())
    assert_holds(json.loads(json.dumps(case_to_json(case))), data)
    for kind in data["masks"]:
        assert np.array_equal(case.masks()[kind].array, read_volume(results / f"{kind}.seg.nrrd").array)
    undone = case.with_corrections([])
    assert undone.naming.labels.tolist() == data["automatic"]["labels"]
    assert (undone.bronchi.array.ravel()[data["removed_voxels"]] == 18).sum() > 0


def test_every_kind_of_correction_is_read(stored, results):
    read = corrections.read_corrections(stored / "corrections.json")
    kinds = ["Swap", "Represent", "Rename", "Remove", "Draw", "RenameSubsegment"]
    assert [type(correction).__name__ for correction in read] == kinds
    assert read == corrections.read_corrections(results / "case.json")


def test_the_source_recognises_its_ct(stored, results):
    source, ct = read_source(results), read_volume(stored / "scans" / "chest.nrrd")
    assert source.path == Path("/scans/chest.nrrd")
    assert np.array_equal(source.moved_to(stored / "scans" / "chest.nrrd").read().array, ct.array)
    assert not source.is_same(ct.like(ct.array[::-1]))


def test_the_same_request_gives_the_stored_plan(lungseg, results):
    old = json.loads((results / "plan.json").read_bytes())
    point = ",".join(str(round(x)) for x in old["lesion"]["centre_ras"])
    options = ["--diameter", 12, "--fev1", 2.4, "--dlco", 80, "--blocked", "LS10"]
    (results / "plan.json").unlink()
    assert lungseg("plan", results, "--point", point, *options).code == 0
    new = json.loads((results / "plan.json").read_bytes())
    assert new.keys() >= old.keys()
    # A margin's ends may be any of several equally near points, and warnings may be reworded.
    for option in (old["chosen"], *old["options"]):
        del option["line_ras"]
    assert_holds(new, old | {"warnings": new["warnings"]})


def test_a_cohort_resumes_with_nothing_to_do(lungseg, stored, results):
    assert [item.folder for item in read_review_list(stored / "cohort")] == [results]
    outcome = lungseg("batch", stored / "scans", "-o", stored / "cohort", "--subsegments")
    assert "1 are already done" in outcome.err
    (row,) = rows(stored / "cohort" / "cohort.csv")
    assert (row["corrections"], row["reviewed_lobes"]) == ("6", "2")
    assert row["RS3_volume_ml"] == rows(results / "volumes.csv")[2]["volume_ml"]


def test_a_study_keeps_its_labels_and_its_model_and_goes_on(lungseg, stored, tmp_path):
    study, expected = stored / "study", stored / "study-export"
    assert lungseg("active", "export", study, "-o", tmp_path / "export").code == 0
    for table in expected.iterdir():
        assert_holds(rows(tmp_path / "export" / table.name), rows(table))
    queue = lungseg("active", "queue", study, "--annotator", "second").out.splitlines()[1:]
    assert [line.split()[0] for line in queue] == ["n15", "n14", "n12", "n16"]
    assert "skipped" in queue[0].lower()

    lines = [f"n{n},study/images/n{n}.nrrd,{49 + n}" for n in range(1, 17)]
    (stored / "cases.csv").write_text("\n".join(["case,image,age", *lines]))
    assert lungseg("active", "predict", study, stored / "cases.csv", "-o", tmp_path / "p.csv").code == 0
    for new, old in zip(rows(tmp_path / "p.csv"), rows(expected / "predictions.csv"), strict=True):
        assert float(new["p_malignant"]) == pytest.approx(float(old["p_malignant"]), abs=0.02)
    assert lungseg("active", "round", study).code == 0
    assert lungseg("active", "export", study, "-o", tmp_path / "export").code == 0
    assert [row["from_scratch"] for row in rows(tmp_path / "export" / "rounds.csv")] == ["True", "False"]
