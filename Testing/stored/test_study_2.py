"""A study as version 2 wrote it, and taught naming costs with their record of adoption as version 1 did.

Its images are those in version-1. Never write them again: a change that fails here needs a migration.
"""

import csv
import shutil
from pathlib import Path

import pytest

from lungseg.active.records import Listing
from lungseg.active.study import Study
from lungseg.bronchi.names.priors import LobePrior, Priors

STORED = Path(__file__).parent


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_a_study_keeps_its_readings_disputes_and_model(lungseg, tmp_path):
    study = shutil.copytree(STORED / "study-2/study", tmp_path / "study")
    shutil.copytree(STORED / "version-1/study/images", study / "images")
    assert lungseg("active", "export", study, "-o", tmp_path).code == 0
    for table in (STORED / "study-2/study-export").iterdir():
        for new, old in zip(rows(tmp_path / table.name), rows(table), strict=True):
            assert old.items() <= new.items()
    with Study(study) as opened:
        assert [case.status_text for case in opened.cases(Listing.REMOVED)] == ["removed: duplicate"]
    (tmp_path / "cases.csv").write_text("case,image,age\nn1,study/images/n1.nrrd,50")
    assert lungseg("active", "predict", study, tmp_path / "cases.csv", "-o", tmp_path / "p.csv").code == 0
    new, old = (float(rows(tmp_path / name)[0]["p_malignant"]) for name in ("p.csv", "predictions.csv"))
    assert new == pytest.approx(old, abs=0.02)


def test_adopted_naming_costs_stay_in_use(monkeypatch):
    monkeypatch.setenv("LUNGSEG_MODELS", str(STORED / "study-2/models"))
    priors = Priors.in_use()
    assert priors.of(2).pattern.names[0].heading == (0.22, 0.88, -0.42)
    assert (priors.of(2).planes[4], priors.of(1)) == ((-0.73, 0.71, 0.03, 0.17), LobePrior.built_in(1))
