"""BronchialSegments, starting from the phantom's own lobes and airways."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from extension.segments_panel import empty_panel, found_panel, on_bronchus, outdated, paint, run, shown, use  # noqa: F401
from lungseg.bronchi.case_file import read_case
from lungseg.bronchi.corrections import Draw, Remove, Rename, RenameSubsegment, Represent, Swap
from lungseg.export.results import write_results
from lungseg.imaging.io import write_volume
from lungseg.imaging.resample import upright


def test_selecting_a_row_centres_the_slices_and_shows_its_territory(app, panel):
    panel.review.list.select(("segments", 13))
    point = on_bronchus(panel, 13)
    assert app.view("Red").node.GetSliceToRAS().GetElement(2, 3) == pytest.approx(point[2])
    display = panel.logic.record.node("segments").GetDisplayNode()
    assert [n for n in range(1, 19) if display.GetSegmentVisibility3D(f"segments_{n}")] == [13]


def test_a_click_in_3d_reaches_the_bronchus_through_its_segment(app, panel):
    from lungseg.extension import surfaces

    surfaces.update_now()
    point = on_bronchus(panel, 18)  # no other bronchus lies in front of it
    use(app, panel, "C", ("segments", 18), point, view="3D")
    assert np.linalg.norm(np.subtract(panel.logic.session.case.corrections[0].point_ras, point)) < 5
    app.press(panel.ui.undoButton)
    use(app, panel, "C", ("segments", 17), point, view="3D")
    case = panel.logic.session.case
    assert [type(correction) for correction in case.corrections] == [Represent]
    assert shown(panel, "bronchi").at(point) == 17
    assert np.array_equal(shown(panel).array, case.segments.array)
    assert panel.review.list.items["segments", 17].text(1) == f"{case.volumes_ml[17]:.0f}"
    assert not panel.ui.chooseButton.checked


def test_rename_remove_draw_and_reset(app, panel, phantom_case):
    b4, b5, b9 = (on_bronchus(panel, label) for label in (4, 5, 9))
    use(app, panel, "N", ("segments", 8), b9)
    assert shown(panel, "bronchi").at(b9) == 8
    use(app, panel, "X", ("segments", 4), b4)
    assert shown(panel, "bronchi").at(b4) == 0
    assert panel.review.list.items["segments", 4].text(2) == "no bronchus"
    tip = phantom_case.virtual_branches[4][-1]
    use(app, panel, "D", ("segments", 4), b4, (b4 + tip) / 2)
    app.click("Red", b5, "Right")
    assert panel.review.list.items["segments", 4].text(2) == "drawn"
    assert [type(c) for c in panel.logic.session.case.corrections] == [Rename, Remove, Draw]
    app.press(panel.ui.resetButton)
    assert [type(c) for c in panel.logic.session.case.corrections] == [Rename]
    for kind in ("bronchi", "segments"):
        assert np.array_equal(shown(panel, kind).array, panel.logic.session.case.masks()[kind].array)
    assert shown(panel, "bronchi").at(b4) == 4
    app.press(panel.ui.undoButton)
    assert len(panel.logic.session.case.corrections) == 3


def test_stray_clicks_change_nothing(app, panel):
    use(app, panel, "C", ("segments", 1), (130, 100, -100))
    assert "mm from the nearest bronchus" in panel.status.text
    use(app, panel, "N", ("segments", 1), on_bronchus(panel, 12))
    assert "other lung" in panel.status.text
    for leave in (lambda: app.type("Escape"), lambda: app.open("Data")):
        use(app, panel, "X", ("segments", 1))
        assert panel.ui.removeButton.checked
        leave()
        app.click("Red", on_bronchus(panel, 1))
    assert panel.logic.session.case.corrections == ()


def test_doubtful_names_come_first_and_the_runner_up_is_one_key_away(app, empty, phantom_case, tmp_path):
    from lungseg.bronchi.names.segmental import Doubt

    stems = {label: phantom_case.naming.segments[label].stems[0] for label in (8, 9)}
    doubts = dict.fromkeys(range(1, 19), Doubt(0.99)) | {3: Doubt(0.6)}
    doubts[9] = Doubt(0.4, 8, ((stems[9], 8), (stems[8], 9)))
    write_results(replace(phantom_case, automatic=replace(phantom_case.automatic, doubts=doubts)), tmp_path)
    run(app, empty, empty.ui.openButton, tmp_path)
    assert "CT of this case was not found" in empty.status.text
    assert empty.ui.nextButton.text == "Next uncertain (2)"
    app.type("J")
    assert empty.review.list.selection == ("segments", 9)
    assert empty.ui.alternativeButton.text == "It is RB8"
    app.type("A")
    assert empty.logic.session.case.naming.labels[stems[9]] == 8
    app.type("J")
    assert empty.review.list.selection == ("segments", 3)
    app.type("M")
    assert empty.ui.nextButton.text == "None uncertain"


def test_other_methods_keep_corrections_and_subsegments_can_be_corrected(app, panel):
    panel.logic.session.correct(Swap(4, 5))
    panel.logic.session.set_reviewed(1, True)
    panel.ui.subsegmentsBox.checked = panel.ui.splitLeftBox.checked = True
    app.settle()
    assert "methods changed" in outdated(panel)
    run(app, panel, panel.ui.findButton)
    case = panel.logic.session.case
    assert (len(case.corrections), case.reviewed, panel.switch.box.count) == (1, {1}, 5)
    assert np.array_equal(shown(panel, "segments20").array, case.masks()["segments20"].array)
    tip = case.tree.branches[int(np.flatnonzero(case.naming.labels == 3)[-1])].middle_ras
    label = 31 if case.naming.subsegments[case.tree.nearest(tip)[0]] != 31 else 32
    use(app, panel, "N", ("subsegments", label), tip)
    assert isinstance(panel.logic.session.case.corrections[-1], RenameSubsegment)
    after = panel.logic.session.case
    assert after.naming.subsegments[case.tree.nearest(tip)[0]] == label
    assert np.array_equal(shown(panel, "subsegments").array, after.masks()["subsegments"].array)


def test_the_territory_of_a_branch(app, panel):
    use(app, panel, "Y", ("segments", 1), on_bronchus(panel, 6))
    assert panel.status.text == f"This branch supplies {panel.logic.session.case.volumes_ml[6]:.0f} mL."
    assert panel.switch.box.currentData == "territory"


def test_painted_borders_are_exported_and_never_lost(app, panel, phantom_case, tmp_path):
    import slicer

    segments, record = phantom_case.segments.array, panel.logic.record
    moved = (segments == 1) & (np.arange(len(segments)) % 2 == 0)[:, None, None]
    paint(record.node("segments"), "segments_2", moved, record.node("ct"))
    record.node("segments").GetSegmentation().GetSegment("segments_2").SetName("mine")
    app.save_scene(tmp_path / "scene.mrb")
    app.open_scene(tmp_path / "scene.mrb")
    panel.logic.session.correct(Swap(13, 14))
    run(app, panel, panel.ui.exportButton, tmp_path / "out")
    exported = read_case(tmp_path / "out")
    assert (exported.segments.array[moved] == 2).all()
    assert "Borders were edited by hand in RUL." in exported.warnings

    use(app, panel, "W", ("segments", 1), on_bronchus(panel, 3))
    assert "edited by hand" in panel.status.text
    kept = slicer.util.getNode("*edited by hand")
    assert slicer.util.arrayFromSegmentBinaryLabelmap(kept, "segments_2", record.node("ct"))[moved].all()


def test_a_scene_keeps_its_borders_when_a_later_release_would_draw_others(app, panel, tmp_path, monkeypatch):
    from lungseg.bronchi.case import patient as case

    saved, divide = panel.logic.session.case, case.divide_lobe
    app.save_scene(tmp_path / "scene.mrb")
    monkeypatch.setattr(
        case, "divide_lobe", lambda *given: divide(*given[:3], replace(given[3], boundaries="paper"))
    )
    assert not np.array_equal(saved.divided().segments.array, saved.segments.array)
    app.open_scene(tmp_path / "scene.mrb")
    assert np.array_equal(panel.logic.session.case.segments.array, saved.segments.array)
    assert panel.logic.session.warnings == saved.warnings


def test_edited_lobes_must_be_applied_before_export(app, panel, phantom, tmp_path):
    record = panel.logic.record
    panel.logic.session.correct(Swap(13, 14))
    slab = (phantom.lobes.array == 1) & (np.roll(phantom.lobes.array, 4, axis=0) == 2)
    app.press(panel.ui.lobesEditButton)
    assert record.node("lobes").GetDisplayVisibility()
    paint(record.node("lobes"), "lobes_2", slab, record.node("ct"))
    app.open("BronchialSegments")
    app.answers.append(tmp_path)
    app.press(panel.ui.exportButton)
    assert "The lobes changed" in panel.status.text
    assert record.node("bronchi").GetDisplayVisibility()
    run(app, panel, panel.ui.findButton)
    assert np.isin(shown(panel).array[slab], [4, 5]).all()
    assert len(panel.logic.session.case.corrections) == 1
    assert not outdated(panel)


def test_a_second_patient_leaves_the_first_alone(app, panel, phantom):
    from lungseg.extension.nodes import add_volume

    first, segments = panel.logic.state.node("ct"), panel.logic.record.node("segments")
    panel.logic.session.correct(Swap(1, 2))
    panel.ui.fev1Box.value = 2.5
    panel.ui.ctSelector.setCurrentNode(add_volume(phantom.ct, "Other"))
    app.settle()
    assert panel.ui.airwaysSelector.currentNode() is None
    assert (panel.ui.findButton.text, panel.ui.fev1Box.value) == ("Find segments", 0)
    assert not segments.GetDisplayVisibility()
    panel.ui.ctSelector.setCurrentNode(first)
    app.settle()
    assert (len(panel.logic.session.case.corrections), panel.ui.fev1Box.value) == (1, 2.5)
    assert segments.GetDisplayVisibility()


def test_foreign_masks_on_other_grids(app, empty, phantom, phantom_case):
    from lungseg.extension.nodes import add_volume
    from lungseg.extension.segmentations import add_segmentation

    left_first = upright(phantom.lobes.like(np.uint8([0, 3, 4, 5, 1, 2])[phantom.lobes.array]), 3.0)
    lobes = add_volume(left_first, "lungmask", "vtkMRMLLabelMapVolumeNode")
    airways = add_segmentation(phantom.airways, "mine", "other", {1: ("Segment_1", (9, 9, 9))}, show_3d=False)
    airways.GetDisplayNode().SetSegmentVisibility("other_1", False)
    app.settle()
    assert not empty.ui.findButton.enabled
    empty.ui.airwaysSelector.setCurrentNode(lobes)
    app.press(empty.ui.findButton)
    app.finish(empty)
    assert "far more than airways do" in empty.status.text
    empty.ui.airwaysSelector.setCurrentNode(airways)
    run(app, empty, empty.ui.findButton)
    use(app, empty, "W", ("segments", 1), on_bronchus(empty, 2))
    assert (len(empty.logic.session.case.corrections), empty.logic.session.case.segments) == (1, None)
    app.press(empty.ui.undoButton)
    empty.ui.lobesSelector.setCurrentNode(lobes)
    run(app, empty, empty.ui.findButton)
    inside = phantom_case.segments.array > 0
    assert (shown(empty).array == phantom_case.segments.array)[inside].mean() > 0.85


def test_measures_and_other_formats(app, panel, tmp_path):
    app.reach(panel.ui.measuresTable)
    assert panel.ui.measuresTable.rowCount == 2 + 5 + 18 + 1
    assert -1000 < float(panel.ui.measuresTable.item(7, 4).text()) < -600
    before = panel.ui.measuresTable.item(7, 1).text()
    panel.logic.session.correct(Swap(1, 3))
    app.settle()
    assert (
        before != panel.ui.measuresTable.item(7, 1).text() == f"{panel.logic.session.case.volumes_ml[1]:.0f}"
    )
    panel.ui.formatBox.setCurrentIndex(panel.ui.formatBox.findData("nifti"))
    run(app, panel, panel.ui.exportButton, tmp_path)
    written = (tmp_path / "segments.nii.gz").stat().st_mtime_ns
    run(app, panel, panel.ui.exportButton, tmp_path, False)
    assert "earlier export" in app.questions[-1]
    assert (tmp_path / "segments.nii.gz").stat().st_mtime_ns == written
    panel.ui.formatBox.setCurrentIndex(panel.ui.formatBox.findData("rtstruct"))
    app.answers.append(tmp_path)
    app.press(panel.ui.exportButton)
    app.finish(panel)
    assert "DICOM module" in panel.status.text


def test_corrections_go_to_the_command_line_and_back(app, panel, phantom, lungseg, tmp_path):
    panel.logic.session.correct(Swap(1, 2))
    run(app, panel, panel.ui.saveCorrectionsButton, tmp_path / "mine.json")
    corrected = shown(panel).array
    for kind in ("airways", "lobes"):
        write_volume(getattr(phantom, kind), tmp_path / f"{kind}.nrrd")
    arguments = "--lobes", tmp_path / "lobes.nrrd", "--corrections", tmp_path / "mine.json"
    assert lungseg("bronchi", tmp_path / "airways.nrrd", "-o", tmp_path / "out", *arguments).code == 0
    assert np.array_equal(read_case(tmp_path / "out").segments.array, corrected)
    app.press(panel.ui.undoButton)
    run(app, panel, panel.ui.loadCorrectionsButton, tmp_path / "out" / "case.json")
    assert np.array_equal(shown(panel).array, corrected)


def test_a_ct_that_was_replaced_is_not_called_lost(app, empty, phantom, phantom_case, tmp_path):
    write_volume(phantom.ct, tmp_path / "ct.nrrd")
    write_results(phantom_case, tmp_path / "case", ct=phantom.ct, source=tmp_path / "ct.nrrd")
    write_volume(phantom.ct.like(np.roll(phantom.ct.array, 20, axis=2)), tmp_path / "ct.nrrd")
    run(app, empty, empty.ui.openButton, tmp_path / "case")
    assert "replaced by another scan" in empty.status.text
    assert empty.logic.record.node("ct") is None


def test_borders_that_were_painted_in_a_folder_are_kept_when_a_correction_replaces_them(
    app, empty, phantom_case, tmp_path
):
    import slicer

    from lungseg.extension.segmentations import read_segmentation

    segments = phantom_case.segments.array
    moved = (segments == 1) & (np.arange(len(segments)) % 2 == 0)[:, None, None]
    painted = phantom_case.segments.like(np.where(moved, 2, segments).astype(np.uint8))
    write_results(phantom_case.with_borders({"segments": painted}, [1]), tmp_path)
    run(app, empty, empty.ui.openButton, tmp_path)
    use(app, empty, "W", ("segments", 1), on_bronchus(empty, 3))
    kept = read_segmentation(slicer.util.getNode("*edited by hand"), "segments", painted.grid)
    assert np.array_equal(kept.array, painted.array)


def test_erased_segments_are_filled_again_and_the_edit_is_kept(app, panel, phantom_case):
    import slicer

    record, segments = panel.logic.record, phantom_case.segments.array
    half = (segments == 1) & (np.arange(len(segments)) % 2 == 0)[:, None, None]
    app.open("Data")
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        half.astype(np.uint8), record.node("segments"), "segments_1", record.node("ct")
    )
    app.open("BronchialSegments")
    assert "taken off" in panel.status.text
    assert np.array_equal(shown(panel).array, segments)
    kept = slicer.util.arrayFromSegmentBinaryLabelmap(
        slicer.util.getNode("*edited by hand"), "segments_1", record.node("ct")
    )
    assert np.array_equal(kept > 0, half)


def test_renaming_the_ct_keeps_the_masks_that_were_chosen(app, empty, phantom):
    from lungseg.extension.nodes import add_volume, remove_nodes

    ct, other = add_volume(phantom.ct, "Chest"), add_volume(phantom.ct, "Other")
    app.choose(empty.ui.ctSelector, ct)
    app.choose(
        empty.ui.lobesSelector, lobes := add_volume(phantom.lobes, "mine", "vtkMRMLLabelMapVolumeNode")
    )
    ct.SetName("Renamed")
    empty.ui.ctSelector.currentNodeChanged(ct)  # as Slicer's selector does for a new name
    remove_nodes(other)
    app.settle()
    assert empty.logic.state.node("lobes") is lobes


def test_a_review_list_leaves_no_nodes_behind(app, empty, phantom, phantom_case, tmp_path):
    import slicer

    write_volume(phantom.ct, tmp_path / "ct.nrrd")
    for name in "ab":
        write_results(phantom_case, tmp_path / "cases" / name, ct=phantom.ct, source=tmp_path / "ct.nrrd")
    (tmp_path / "review.csv").write_text("case,folder,reason\nb,cases/b,Check RB1.\na,cases/a,\n")
    run(app, empty, empty.ui.openButton, tmp_path)
    assert (empty.ui.caseBox.currentText, empty.status.text) == ("1 of 2: b", "Check RB1.")
    count = len(slicer.util.getNodesByClass("vtkMRMLDisplayableNode"))
    run(app, empty, empty.ui.saveNextButton)
    assert empty.ui.caseBox.currentText == "2 of 2: a"
    assert len(slicer.util.getNodesByClass("vtkMRMLDisplayableNode")) == count


def test_deleted_nodes_and_a_closed_scene_leave_a_usable_panel(app, panel):
    import slicer

    for role in ("segments", "names", "airways"):
        slicer.mrmlScene.RemoveNode(panel.logic.record.node(role))
    use(app, panel, "W", ("segments", 1), on_bronchus(panel, 2))
    assert panel.ui.airwaysSelector.currentNode() is None
    assert np.array_equal(shown(panel).array, panel.logic.session.case.segments.array)
    slicer.mrmlScene.RemoveNode(panel.logic.record.node("ct"))
    assert len(panel.logic.session.case.corrections) == 1
    app.type("C")
    app.close_scene()
    assert not panel.picker.active
    assert panel.steps.current == panel.ui.findStep
    assert panel.ui.hintLabel.visible


def test_the_self_test(app, empty, phantom, monkeypatch):
    import slicer

    monkeypatch.setattr("lungseg.chest.phantom.make_phantom", lambda **_: phantom)
    slicer.selfTests["BronchialSegments"]()
    assert slicer.util.getNode("Phantom segments").GetSegmentation().GetNumberOfSegments() == 18


@pytest.mark.parametrize("guide", ["lungsegtools", "bronchialsegments"])
def test_the_guides_console_examples(app, quick_jobs, phantom, phantom_case, monkeypatch, tmp_path, guide):
    import slicer

    from lungseg.chest.pipeline import Chest
    from lungseg.extension.nodes import add_volume

    chest = Chest(phantom.lungs, phantom.lobes, phantom.airways, {}, [])
    monkeypatch.setattr("lungseg.chest.pipeline.segment_chest", lambda *_, **__: chest)
    monkeypatch.setattr("lungseg.chest.pipeline.segment_case", lambda *_, **__: phantom_case)
    add_volume(phantom.ct, "CTChest")
    for name in ("LungSegTools", "BronchialSegments"):
        app.load(name)
    text = (Path(__file__).parents[2] / "docs" / f"{guide}.md").read_text(encoding="utf-8")
    example = text.split("```python")[1].split("```")[0].replace("C:/results", tmp_path.as_posix())
    exec(example, {"slicer": slicer, "getNode": slicer.util.getNode})
    assert (tmp_path / "report.html").is_file()
