import csv

import numpy as np
import pytest

from lungseg.active.example import make_nodule
from lungseg.active.intake import add_point
from lungseg.active.nodules import find_nodule
from lungseg.active.rounds import run_round
from lungseg.imaging.io import write_volume

ORIGIN = np.zeros(3)


def painted(shape, hu):
    ct = make_nodule(0)
    places = np.moveaxis(ct.grid.to_ras(np.moveaxis(np.indices(ct.grid.shape), 0, -1)), -1, 0)
    return ct.like(np.where(shape(*places), hu, ct.array).astype(np.int16))


@pytest.mark.parametrize("seed", range(3))
def test_the_middle_does_not_depend_on_the_click(seed):
    random = np.random.default_rng(seed)
    ct, direction = make_nodule(random.uniform(6, 20), spiculation=0.4, seed=seed), random.normal(size=3)
    found = find_nodule(ct, 2 * direction / np.linalg.norm(direction))
    assert (found.refusal, found.centre_ras) == (
        "",
        pytest.approx(find_nodule(ct, ORIGIN).centre_ras, abs=0.1),
    )


@pytest.mark.parametrize(
    ("shape", "hu", "reason"),
    [
        (lambda r, a, s: np.hypot(r, s) < 2.5, 40, "vessel"),
        (lambda r, a, s: r < 12, 200, "outside the lung"),
        (lambda r, a, s: r > 99, 0, "air"),
        (lambda r, a, s: abs(np.sqrt(r**2 + a**2 + s**2) - 7) < 2, 0, ""),
    ],
)
def test_only_a_nodule_is_taken_and_a_hollow_one_too(shape, hu, reason):
    ct = painted(shape, hu)
    refusal = find_nodule(ct, ORIGIN).refusal
    assert (reason in refusal, bool(refusal)) == (True, bool(reason))


def test_a_point_that_is_no_nodule_gets_a_reason_and_no_score(lungseg, study, tmp_path):
    ct = make_nodule(8)
    write_volume(ct, tmp_path / "ct.nrrd")
    refused = lungseg(
        "active", "add-point", study.folder, tmp_path / "ct.nrrd", "--ras", 14, 0, 0, "--patient", "X"
    )
    assert (refused.code, "No nodule" in refused.err, study.counts().cases) == (2, True, 60)
    add_point(study, ct, (14, 0, 0), patient=study.cases()[0].patient, name="air", anyway=True)
    run_round(study)
    last = study.cases()[-1]
    assert (last.name, last.entropy, last.guess, "No nodule" in last.remark) == ("air", None, None, True)
    (tmp_path / "cases.csv").write_text("case,image,r_mm,a_mm,s_mm\nin,ct.nrrd,1,1,0\nout,ct.nrrd,14,0,0\n")
    assert (
        lungseg("active", "predict", study.folder, tmp_path / "cases.csv", "-o", tmp_path / "p.csv").code == 0
    )
    rows = csv.DictReader((tmp_path / "p.csv").read_text().splitlines())
    assert [(bool(row["p_malignant"]), bool(row["reason"])) for row in rows] == [(True, False), (False, True)]
