import shutil

import numpy as np
import pytest

from lungseg.active.annotator import Annotator
from lungseg.active.case_table import read_cases
from lungseg.active.example import make_nodule
from lungseg.active.intake import create_study
from lungseg.active.records import Round
from lungseg.active.settings import Kind, Settings
from lungseg.active.study import Ranking


def open_panel(app, folder):
    panel = app.open("ActiveLabeling")
    app.answers.append(folder)
    app.press(panel.ui.openButton)
    return panel


def all_text(panel):
    table = panel.ui.caseTable
    cells = [table.item(r, c).text() for r in range(table.rowCount) for c in range(table.columnCount)]
    return " ".join([panel.ui.caseLabel.text, panel.ui.factsLabel.text, panel.status.text, *cells])


def test_a_round_runs_on_the_chosen_device(app, study):
    panel = open_panel(app, study.folder)
    app.choose(panel.computing.device_box, "mps")
    app.press(panel.ui.retrainButton)
    app.finish(panel)
    assert "'mps' is not available" in panel.status.text


def test_the_guess_is_hidden_until_asked_for_or_answered(app, study):
    ids = [case.id for case in study.cases()]
    guesses = {"entropy": dict.fromkeys(ids, 0.9), "probabilities": dict.fromkeys(ids, (0.3, 0.7))}
    study.record(Ranking(Round(1, Kind.NODULE, 16, study.last_label()), ids, ids, **guesses))
    panel = open_panel(app, study.folder)
    app.type("N")
    assert "guess" not in all_text(panel)
    app.type("1")
    assert "model's guess" in panel.status.text
    assert "guess" not in panel.ui.factsLabel.text
    app.type("M")
    assert panel.logic.case.guess in panel.ui.factsLabel.text
    app.type("2")
    given = study.database.run("SELECT label, saw_guess FROM labels ORDER BY id")[-2:]
    assert [tuple(row) for row in given] == [("benign", 0), ("malignant", 1)]


def test_skip_back_undo_and_reopen(app, study):
    first, second, third = (case.name for case in study.cases(limit=3))
    panel = open_panel(app, study.folder)
    for key, expected in [
        ("N", first),
        ("K", second),
        ("1", third),
        ("Backspace", second),
        ("Backspace", first),
    ]:
        app.type(key)
        assert panel.ui.caseLabel.text == expected
    app.type("Ctrl+Z")
    assert (panel.logic.case.name, panel.logic.case.label) == (second, None)
    app.type("2")
    panel.ui.listingBox.setCurrentIndex(panel.ui.listingBox.findData("finished"))
    app.settle()
    panel.ui.caseTable.cellDoubleClicked(0, 0)
    app.type("1")
    assert "It replaces your malignant" in panel.status.text
    assert study.case(second).label == "benign"


def test_a_case_is_shown_centred_and_windowed_and_never_labelled_unseen(app, study, monkeypatch):
    import slicer

    from lungseg.extension import nodes, views

    monkeypatch.undo()
    panel = open_panel(app, study.folder)
    app.type("N")
    assert " mm axially" in panel.ui.detailsLabel.text
    picture = app.view("Red").picture()
    assert picture[200, 200].min() > 200 > 100 > picture[200, 270].max()
    views.show_volume(nodes.add_volume(make_nodule(20), "another"))
    app.type("1")
    assert (panel.status.is_error, panel.logic.case.label) == (True, None)
    assert panel.logic.viewer.is_in_view
    app.close_scene()
    app.type("1")
    assert study.counts().labelled == 16
    app.type("N")
    assert slicer.util.getNode(panel.logic.case.name)


def test_a_colleagues_case_and_a_lost_image_are_passed_over(app, example, tmp_path):
    data = shutil.copytree(example, tmp_path / "data")
    cases = [case for case in read_cases(data / "cases.csv") if not case.label][:3]
    with create_study(tmp_path / "study", cases, Settings()) as study:
        Annotator(study, "colleague").next_case()
        cases[1].source.image.unlink()
        panel = open_panel(app, study.folder)
        app.type("N")
        assert f"{cases[1].name} is set aside" in panel.status.text
        assert panel.logic.case.name == cases[2].name
        app.type("1")
        assert "that others hold" in panel.status.text
        assert panel.logic.case is None


def test_test_cases_are_labelled_one_after_another_from_their_list(app, study):
    panel = open_panel(app, study.folder)
    panel.ui.listingBox.setCurrentIndex(panel.ui.listingBox.findData("test"))
    app.settle()
    panel.ui.caseTable.cellDoubleClicked(0, 0)
    for _ in range(8):
        app.type("1")
    assert (study.counts().test_labelled, study.counts().labelled) == (12, 16)
    assert "this one is from the queue" in panel.status.text


def test_two_readers_disagree_and_only_the_list_of_disputes_adjudicates(app, study):
    panel = open_panel(app, study.folder)
    ui = panel.ui
    app.choose(ui.doubleBox, "all")
    name = study.cases()[0].name
    Annotator(study, "colleague").label(name, "malignant")
    app.type("N")
    assert (ui.caseLabel.text, "malignant" in all_text(panel) + ui.detailsLabel.text) == (name, False)
    assert all(map(app.in_sight, (ui.unsureButton, ui.nextButton, ui.caseTable)))
    ui.commentEdit.text = "motion"
    app.type("0")
    assert "disagree" in panel.status.text
    app.type("Backspace")
    app.type("1")
    assert study.case(name).label is None
    app.choose(ui.listingBox, "disputed")
    ui.caseTable.cellDoubleClicked(0, 0)
    app.type("2")
    assert study.case(name).status_text.endswith("(adjudicated)")
    app.reach(ui.exportButton)
    assert "1 of them 'cannot tell'" in ui.readersLabel.text
    app.choose(ui.listingBox, "finished")
    ui.caseTable.selectRow(0)
    app.press(ui.removeButton)
    assert study.counts().removed == 1


def test_a_click_in_a_transformed_scan_adds_that_nodule(app, tmp_path):
    import slicer

    from lungseg.active.inputs import read_image
    from lungseg.extension import nodes

    panel = app.open("ActiveLabeling")
    app.answers.append(tmp_path / "study")
    app.press(panel.ui.createEmptyButton)
    scan, shift = nodes.add_volume(make_nodule(8), "scan"), np.eye(4)
    shift[:3, 3] = 50, -20, 100
    transform = nodes.add_node("vtkMRMLLinearTransformNode", "shift")
    slicer.util.updateTransformMatrixFromArray(transform, shift)
    scan.SetAndObserveTransformNodeID(transform.GetID())
    panel.ui.scanSelector.setCurrentNode(scan)
    panel.ui.patientEdit.text = "P7"
    app.press(panel.ui.addPointButton)
    app.click("Red", shift[:3, 3])
    assert panel.status.text == "Added P7-1 to the queue."
    app.answers.append(False)
    app.press(panel.ui.addPointButton)
    app.click("Red", shift[:3, 3] + [14, 0, 0])
    assert ("No nodule" in panel.status.text, panel.logic.study.counts().cases) == (True, 1)
    source = panel.logic.study.source(panel.logic.study.case("P7-1"))
    assert source.point_ras == pytest.approx(shift[:3, 3], abs=0.5)
    assert read_image(source.image).at(source.point_ras) > -100


def test_a_scene_remembers_its_study_but_holds_no_case(app, study, example, tmp_path):
    import slicer

    panel = open_panel(app, study.folder)
    app.type("N")
    app.save_scene(tmp_path / "scene.mrb")
    create_study(tmp_path / "other", [], Settings()).close()
    panel.open(tmp_path / "other")
    assert study.cases()[0].claimed_by is None
    app.open_scene(tmp_path / "scene.mrb")
    assert panel.logic.study.folder == study.folder
    assert not slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")


def test_a_round_outlives_the_scene_and_starts_again_after_it_was_stopped(app, measured_study):
    study = measured_study
    panel = open_panel(app, study.folder)
    app.type("N")
    for how, rounds in (("cancel", 0), ("kill", 0), ("close", 1)):
        app.press(panel.ui.retrainButton)
        app.interrupt(panel, how)
        assert len(study.rounds()) == rounds


def test_an_empty_queue_says_so_to_every_key(app, tmp_path):
    create_study(tmp_path / "study", [], Settings()).close()
    panel = open_panel(app, tmp_path / "study")
    for key in ("N", "1", "K", "Backspace", "M", "W"):
        app.type(key)
        assert "The queue is empty" in panel.status.text
    app.type("Ctrl+Z")
    assert "no label to undo" in panel.status.text


def test_the_self_test(app):
    import slicer

    app.load("ActiveLabeling")
    slicer.selfTests["ActiveLabeling"]()
    assert not slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
