import shutil
from dataclasses import replace

import numpy as np
import pytest

from lungseg.active import teaching
from lungseg.active.annotator import Annotator
from lungseg.active.chests import add_cohort, update_ranking
from lungseg.active.intake import create_study
from lungseg.active.settings import Settings
from lungseg.active.trials import Trial
from lungseg.bronchi.case import build_case
from lungseg.bronchi.case.doubts import FissureEvidence
from lungseg.bronchi.case_file import read_case, write_case
from lungseg.bronchi.corrections import Swap
from lungseg.bronchi.names import name_tree
from lungseg.bronchi.names.priors import Priors
from lungseg.chest.phantom import make_phantom
from lungseg.errors import InputError
from lungseg.networks import taught


@pytest.fixture(autouse=True)
def _own_models(tmp_path, monkeypatch):
    monkeypatch.setenv("LUNGSEG_MODELS", str(tmp_path / "models"))


@pytest.fixture(scope="module")
def chest():
    phantom = make_phantom(spacing_mm=3.0, generations=1)
    return build_case(phantom.airways, phantom.lobes)


@pytest.fixture
def empty(tmp_path):
    with create_study(tmp_path / "study", [], Settings()) as study:
        yield study


def reviewed(case):
    return replace(case, reviewed=frozenset(range(1, 6)), reviewers={1: "reader"})


def test_chests_are_ranked_by_doubt_and_a_review_made_elsewhere_counts(empty, chest, tmp_path):
    for name, seen in (("clear", 0.95), ("hidden", 0.2), ("seen", 0.6)):
        write_case(replace(chest, fissures={1: FissureEvidence(seen, 0)}), tmp_path / "cohort/cases" / name)
    assert [add_cohort(empty, tmp_path / "cohort") for _ in range(2)] == [3, 0]
    update_ranking(empty)
    assert [case.name for case in empty.cases()] == ["hidden", "seen", "clear"]
    assert "right oblique" in empty.case("hidden").remark
    write_case(reviewed(chest), tmp_path / "cohort/cases/hidden")
    shutil.rmtree(tmp_path / "cohort/cases/clear")
    update_ranking(empty)
    assert (empty.case("hidden").status_text, empty.counts().set_aside) == ("done, by reader", 1)
    with pytest.raises(InputError, match="8 patients"):
        teaching.teach(empty)


def test_a_correction_that_recurs_is_taught_and_can_be_taken_back(lungseg, empty, chest, tmp_path):
    corrected = reviewed(chest.corrected(Swap(4, 5)))
    write_case(corrected, tmp_path / "cohort/0")
    for number in range(1, 8):
        shutil.copytree(tmp_path / "cohort/0", tmp_path / f"cohort/{number}")
    lungseg("active", "add-cohort", empty.folder, tmp_path / "cohort")
    training, held_out = teaching.split_reviewed(empty)
    assert [m.name for m in held_out] == ["1", "4", "7"] and len(training) == 5  # noqa: PT018
    said = lungseg("active", "teach", empty.folder).out
    assert ("Names: adopted" in said, "Lobes: not changed" in said) == (True, True)
    assert Priors.in_use().lobes.keys() == {2}
    np.testing.assert_array_equal(name_tree(chest.tree, chest.lobes).labels, corrected.naming.labels)
    assert "No taught model" in lungseg("active", "go-back", "names").out
    np.testing.assert_array_equal(name_tree(chest.tree, chest.lobes).labels, chest.naming.labels)
    assert lungseg("active", "go-back", "names").code == 2


@pytest.mark.parametrize(
    ("after", "is_better"),
    [([0.02, 0.03, 0.05], True), ([0.049] * 3, False), ([0.0, 0.053, 0.053], False), ([0.0, 0.0], False)],
)
def test_a_model_must_be_clearly_better_on_most_of_enough_cases(after, is_better):
    assert Trial("lobes", 7, [0.05] * len(after), after).is_better == is_better


def test_fine_tuning_starts_from_the_built_in_lobes_and_each_adoption_can_be_undone(chest, tmp_path):
    from lungseg.chest.learning.lobe_examples import examples_of
    from lungseg.chest.learning.lobes import fine_tune_lobes
    from lungseg.chest.lobes import builtin_lobe_fields, lobes_from_fields
    from lungseg.networks.training import Budget

    unseen = chest.lobes.like(np.zeros(chest.grid.shape, np.float32))
    model, other = tmp_path / "lobes.safetensors", tmp_path / "other.safetensors"
    fine_tune_lobes(examples_of(chest.lobes, chest.tree, unseen), model, Budget(1), patients=1)
    other.write_bytes(b"later")
    first = taught.adopt("lobes", model)
    assert taught.adopt("lobes", other) == taught.in_use("lobes") != first
    assert taught.go_back("lobes") == first.name
    fields = builtin_lobe_fields(None, chest.lungs, chest.tree, weights=taught.in_use("lobes"))
    assert teaching.lobe_error(lobes_from_fields(fields, chest.lungs), chest.lobes) < 0.1


def test_a_chest_opens_in_bronchial_segments_and_comes_back_corrected(app, empty, chest, tmp_path):
    for name in ("a", "b"):
        write_case(chest, tmp_path / "cohort" / name)
    add_cohort(empty, tmp_path / "cohort")
    segments, panel = app.open("BronchialSegments"), app.open("ActiveLabeling")
    panel.open(empty.folder)
    app.type("N")
    app.finish(segments)
    assert (app.selected, app.in_sight(panel.logic.chests.done_button)) == ("BronchialSegments", True)
    segments.logic.session.correct(Swap(4, 5))
    app.press(panel.logic.chests.done_button)
    app.finish(segments)
    assert (app.selected, empty.case("a").label) == ("ActiveLabeling", "done")
    saved = read_case(tmp_path / "cohort/a")
    assert (len(saved.corrections), len(saved.reviewed)) == (1, 5)
    assert Annotator(empty, "other").upcoming(5) == ["b"]
