"""BronchialSegments in scenes that users have moved, edited, closed or merged."""

from pathlib import Path

import numpy as np
import pytest

from extension.segments_panel import empty_panel, found_panel, on_bronchus, outdated, run, shown, use  # noqa: F401
from host.editing import paint_over, shift
from lungseg.bronchi.case_file import read_case
from lungseg.bronchi.corrections import Draw, Rename, Swap
from lungseg.export.results import write_results


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        (("ct", "airways", "lobes", "bronchi", "segments"), "CT has been moved"),
        (("airways",), "airways have been moved"),
        (("bronchi",), "under a transform"),
    ],
)
def test_no_correction_lands_on_a_tree_that_has_moved(app, panel, roles, message):
    panel.logic.session.correct(Swap(4, 5))
    moved = [panel.logic.record.node(role) for role in roles]
    shift(*moved)
    use(app, panel, "W", ("segments", 1), on_bronchus(panel, 2))
    assert message in panel.status.text
    if "airways" in roles:
        app.press(panel.ui.findButton)
        assert message in panel.status.text
    for node in moved:
        node.SetAndObserveTransformNodeID(None)
    use(app, panel, "W", ("segments", 1), on_bronchus(panel, 2))
    assert len(panel.logic.session.case.corrections) == 2
    assert not outdated(panel)


def test_a_scene_keeps_a_lobe_that_a_correction_moved_and_can_undo_it(app, panel, tmp_path):
    before = panel.logic.session.case
    panel.logic.session.correct(
        Rename(112, before.tree.branches[before.naming.segments[3].stems[0]].middle_ras)
    )
    moved = panel.logic.session.case
    assert not np.array_equal(moved.lobes.array, before.lobes.array)
    app.save_scene(tmp_path / "scene.mrb")
    app.open_scene(tmp_path / "scene.mrb")
    session = panel.logic.session
    assert np.array_equal(session.case.segments.array, moved.segments.array)
    session.undo()
    assert np.array_equal(session.case.segments.array, before.segments.array)


def test_a_ct_that_is_moved_during_the_job_is_noticed(app, panel, phantom_case, monkeypatch):
    monkeypatch.setattr("lungseg.chest.pipeline.segment_case", lambda *_, **__: phantom_case)
    panel.logic.find_segments()
    shift(panel.logic.state.node("ct"))
    app.finish(panel)
    assert "CT has been moved" in outdated(panel)


@pytest.mark.parametrize(("painted", "covered"), [(1, 2), (2, 1)])
def test_paint_that_overlaps_a_segment_wins_in_any_order(panel, phantom_case, painted, covered):
    segments, record = phantom_case.segments.array, panel.logic.record
    stroke = (segments == covered) & (np.arange(len(segments)) % 2 == 0)[:, None, None]
    for _ in range(2):
        paint_over(record.node("segments"), f"segments_{painted}", stroke, record.node("ct"))
        assert np.array_equal(panel.logic.session.case.segments.array, np.where(stroke, painted, segments))


def test_paint_that_overlaps_a_lobe_is_noticed(panel, phantom):
    record = panel.logic.record
    slab = (phantom.lobes.array == 2) & (np.roll(phantom.lobes.array, -4, axis=0) == 1)
    paint_over(record.node("lobes"), "lobes_1", slab, record.node("ct"))
    assert "The lobes changed" in panel.logic.outdated()


def test_renamed_reordered_and_hidden_segments_are_corrected_and_saved(app, panel, tmp_path):
    for kind in ("segments", "bronchi"):
        node = panel.logic.record.node(kind)
        node.GetSegmentation().GetSegment(f"{kind}_1").SetName("LS10")
        node.GetSegmentation().SetSegmentIndex(f"{kind}_2", 9)
        node.GetDisplayNode().SetSegmentVisibility(f"{kind}_2", False)
    warnings = panel.logic.session.warnings
    app.save_scene(tmp_path / "scene.mrb")
    app.open_scene(tmp_path / "scene.mrb")
    assert panel.logic.session.warnings == warnings
    use(app, panel, "W", ("segments", 1), on_bronchus(panel, 2))
    for kind in ("segments", "bronchi"):
        assert np.array_equal(shown(panel, kind).array, panel.logic.session.case.masks()[kind].array)
    assert "by hand" not in panel.status.text


def test_undo_while_drawing_takes_back_a_point_and_no_correction(app, panel, phantom_case):
    import slicer

    panel.logic.session.correct(Swap(1, 2))
    start, tip = on_bronchus(panel, 4), phantom_case.virtual_branches[4][-1]
    displays = len(slicer.util.getNodesByClass("vtkMRMLMarkupsDisplayNode"))
    use(app, panel, "D", ("segments", 4), start, on_bronchus(panel, 12))
    app.type("Ctrl+Z")
    app.click("Red", (start + tip) / 2)
    app.click("Red", tip, "Right")
    swap, line = panel.logic.session.case.corrections
    assert (type(swap), type(line)) == (Swap, Draw)
    assert np.allclose(line.points_ras, [start, (start + tip) / 2], atol=1.5)
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsDisplayNode")) == displays
    app.type("Ctrl+Z")
    assert panel.status.text.startswith("Undone")


def test_another_tool_drops_a_half_drawn_line(app, panel):
    use(app, panel, "D", ("segments", 4), on_bronchus(panel, 4), on_bronchus(panel, 5))
    app.press(panel.ui.ballButton)
    app.click("Red", on_bronchus(panel, 2))
    assert panel.logic.session.case.corrections == ()
    assert panel.logic.record.node("lesion")


def test_giving_a_bronchus_to_another_lobe_says_that_its_lung_follows(app, panel):
    point = on_bronchus(panel, 3)
    use(app, panel, "N", ("lobes", 2), point)
    assert "The lobes of this case follow: RUL -" in panel.status.text
    assert np.array_equal(shown(panel, "segments").array, panel.logic.session.case.segments.array)
    use(app, panel, "N", ("lobes", 1), point)
    assert panel.status.text.startswith("Corrected")
    assert "follow: RUL +" in panel.status.text


@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_an_interrupted_job_leaves_the_case_as_it_was(app, panel, quick_jobs, how, tmp_path):
    panel.logic.session.correct(Swap(1, 2))
    case = panel.logic.session.case
    run(app, panel, panel.ui.exportButton, tmp_path / "earlier")
    quick_jobs()
    for button, *answers in (
        (panel.ui.findButton,),
        (panel.ui.exportButton, tmp_path / "out"),
        (panel.ui.openButton, tmp_path / "earlier"),
    ):
        app.answers += answers
        app.press(button)
        app.interrupt(panel, how)
        assert ("Cancelled" if how == "cancel" else "stopped without a result") in panel.status.text
        assert panel.logic.session.case is case


def test_closing_the_scene_does_not_stop_a_case_from_being_saved(
    app, empty, phantom_case, quick_jobs, tmp_path
):
    import slicer

    for name in "ab":
        write_results(phantom_case, tmp_path / "cases" / name)
    (tmp_path / "cases/a/plan.json").touch()
    (tmp_path / "review.csv").write_text("case,folder,reason\na,cases/a,\nb,cases/b,\n")
    run(app, empty, empty.ui.openButton, tmp_path)
    assert "plan could not be opened" in empty.status.text
    empty.logic.session.correct(Swap(1, 2))
    quick_jobs()
    app.press(empty.ui.saveNextButton)
    app.interrupt(empty, "close")
    assert len(read_case(tmp_path / "cases/a").corrections) == 1
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_a_scene_that_is_added_to_another_keeps_both_cases(app, panel, tmp_path):
    import slicer

    first = panel.logic.state.node("ct")
    app.reach(panel.ui.fissureTree)  # whose view has a node that is not saved
    app.save_scene(tmp_path / "scene.mrb")
    panel.logic.session.correct(Swap(1, 2))
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), False)
    app.settle()
    (second,) = set(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) - {first}
    mirrors = set()
    for ct, corrections in ((second, 0), (first, 1), (second, 0)):
        panel.ui.ctSelector.setCurrentNode(ct)
        app.reach(panel.ui.fissureTree)
        case = panel.logic.session.case
        assert (len(case.corrections), outdated(panel)) == (corrections, "")
        assert np.array_equal(shown(panel).array, case.segments.array)
        assert not any("by hand" in line for line in panel.logic.session.warnings)
        mirrors.add(panel.logic.record.node("shown_lobes"))
    assert len(mirrors - {None}) == 2


def test_a_scene_of_format_version_1_opens_whole(app, empty):
    app.open_scene(Path(__file__).parent / "stored" / "version-1.mrb")
    case = empty.logic.session.case
    assert ([type(correction) for correction in case.corrections], case.reviewed) == ([Swap], {4})
    assert (outdated(empty), empty.ui.fev1Box.value) == ("", 2.5)
    assert not any("edit" in line for line in empty.logic.session.warnings)
    assert np.array_equal(shown(empty).array, case.segments.array)
    app.press(empty.ui.undoButton)
    assert not np.array_equal(shown(empty).array, case.segments.array)
    assert np.array_equal(shown(empty).array, empty.logic.session.case.segments.array)


def test_a_scene_of_version_2_keeps_its_one_lesion_and_its_choices(app, empty):
    import slicer

    app.open_scene(Path(__file__).parent / "stored" / "version-2.mrb")
    plan = empty.logic.session.planner.plan
    assert (plan.name, plan.chosen.name, plan.lesion.diameter_mm, plan.fev1) == ("Lesion 1", "RML", 12, 2.5)
    assert len(slicer.util.getNodes("*plan: resection*")) == 1


def test_a_scene_of_version_3_opens_whole(app, empty):
    app.open_scene(Path(__file__).parent / "stored" / "version-3.mrb")
    case, planner = empty.logic.session.case, empty.logic.session.planner
    assert [type(correction).__name__ for correction in case.corrections] == ["MoveFissure", "RenameVessel"]
    assert (case.resected, empty.ui.resectedEdit.text, empty.logic.outdated()) == ({15}, "LS6", "")
    assert case.vessel_masks["arteries"].at(case.corrections[1].point_ras) == 8
    assert (planner.names, planner.plan.chosen.name, planner.plan.fev1) == (
        ["Lesion 1", "Lesion 2"],
        "RML",
        2.5,
    )
    assert np.array_equal(shown(empty).array, case.segments.array)
