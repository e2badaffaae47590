"""LungSegTools, with the phantom's own masks in place of the pipeline's."""

import csv
import shutil

import numpy as np
import pytest

from host import pip
from host.editing import paint_over, shift
from lungseg.chest.stage_table import STAGES
from lungseg.networks import registry


@pytest.fixture
def panel(app, quick_jobs, phantom, monkeypatch, tmp_path):
    from lungseg.chest.pipeline import Chest
    from lungseg.extension.nodes import add_volume

    def segment_chest(ct, *, models, **_):
        return Chest(phantom.lungs, phantom.lobes, phantom.airways, {"lobes": models.lobes}, ["A warning."])

    monkeypatch.setattr("lungseg.chest.pipeline.segment_chest", segment_chest)
    monkeypatch.setattr("lungseg.networks.weights.fetch", lambda model: model.path.touch())
    monkeypatch.setenv("LUNGSEG_MODELS", str(tmp_path))
    widget = app.open("LungSegTools")
    assert not widget.ui.segmentButton.enabled
    add_volume(phantom.ct, "Chest")
    return widget


def press(app, panel, button, *answers):
    app.answers += answers
    app.press(button)
    app.finish(panel)


def table(panel):
    cells = panel.ui.measuresTable
    return {cells.item(row, 0).text(): float(cells.item(row, 1).text()) for row in range(cells.rowCount)}


def test_the_first_run_offers_packages_and_weights(app, panel):
    pip.ABSENT.add("scikit-image")
    press(app, panel, panel.ui.segmentButton)
    assert "scikit-image" in app.questions[0]
    assert all(registry.choose(stage) != registry.BUILTIN for stage in STAGES)
    segment = panel.logic.results["lobes"].GetSegmentation().GetSegment("lobes_4")
    assert segment.GetName() == "LUL left upper lobe"
    assert "Upper lobe of lung~SCT^7771000^Left" in segment.GetTerminology()
    assert panel.status.warnings == ["A warning."]
    assert app.in_sight(panel.status.warnings_box.label)


def test_declined_weights_are_not_offered_again_and_earlier_results_stay(app, panel):
    press(app, panel, panel.ui.segmentButton, False)
    earlier = panel.logic.results["lobes"]
    press(app, panel, panel.ui.segmentButton)
    assert len(app.questions) == 1
    assert not any(model.installed for model in registry.MODELS.values())
    assert panel.logic.results["lobes"] is not earlier
    assert earlier.GetScene()
    assert not earlier.GetDisplayVisibility()


def test_table_and_export_follow_edits(app, panel, phantom, tmp_path):
    import slicer

    press(app, panel, panel.ui.segmentButton, False)
    app.press(panel.ui.editButton)
    assert app.selected == "SegmentEditor"
    lobes = slicer.mrmlScene.GetSingletonNode(
        "SegmentEditor", "vtkMRMLSegmentEditorNode"
    ).GetSegmentationNode()
    half = (phantom.lobes.array == 2) & (np.arange(len(phantom.ct.array)) % 2 == 0)[:, None, None]
    slicer.util.updateSegmentBinaryLabelmapFromArray(half.astype(np.uint8), lobes, "lobes_2", panel.logic.ct)
    lobes.GetSegmentation().GetSegment("lobes_2").SetName("renamed")
    lobes.GetDisplayNode().SetSegmentVisibility("lobes_2", False)
    app.open("LungSegTools")
    volume_ml = half.sum() * phantom.ct.grid.voxel_ml
    assert table(panel)["RML"] == round(volume_ml)
    press(app, panel, panel.ui.exportButton, tmp_path / "out")
    with (tmp_path / "out" / "volumes.csv").open(encoding="utf-8-sig") as file:
        rows = {row["structure"]: float(row["volume_ml"]) for row in csv.DictReader(file)}
    assert rows["RML"] == pytest.approx(volume_ml, abs=0.01)
    assert rows["Right lung"] == pytest.approx(rows["RUL"] + rows["RML"] + rows["RLL"], abs=0.02)
    assert panel.ui.reportButton.enabled


def edit(panel, kind, label, mask):
    import slicer

    node = panel.logic.results[kind]
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        mask.astype(np.uint8), node, f"{kind}_{label}", panel.logic.ct
    )


def test_lung_that_is_added_in_a_reopened_scene_joins_the_nearest_lobe_of_its_side(
    app, panel, phantom, tmp_path
):
    from scipy import ndimage

    from LungSegToolsLib.results import read_results

    press(app, panel, panel.ui.segmentButton, False)
    app.save_scene(tmp_path / "scene.mrb")
    app.open("Data")
    app.open_scene(tmp_path / "scene.mrb")
    lungs, lobes = phantom.lungs.array, phantom.lobes.array
    larger = ndimage.binary_dilation(lungs == 2) & (lungs != 1)
    edit(panel, "lungs", 2, larger)
    app.open("LungSegTools")
    now = read_results(panel.logic.ct)
    assert np.array_equal(np.isin(now["lobes"].array, [4, 5]), larger)
    assert np.array_equal(now["lobes"].array[lobes > 0], lobes[lobes > 0])
    only_beside_upper = larger & (lobes == 0) & ~ndimage.binary_dilation(lobes == 5)
    assert (now["lobes"].array[only_beside_upper] == 4).all()


def test_when_both_were_edited_the_lobes_count_and_the_lungs_are_kept(app, panel, phantom):
    import slicer

    press(app, panel, panel.ui.segmentButton, False)
    before, even = table(panel), (np.arange(len(phantom.ct.array)) % 2 == 0)[:, None, None]
    app.open("Data")
    edit(panel, "lungs", 2, (phantom.lungs.array == 2) & even)
    edit(panel, "lobes", 2, (phantom.lobes.array == 2) & even)
    app.open("LungSegTools")
    assert "both edited" in panel.status.text
    assert table(panel)["Left lung"] == before["Left lung"]
    assert table(panel)["Right lung"] < before["Right lung"]
    kept = slicer.util.arrayFromSegmentBinaryLabelmap(
        slicer.util.getNode("*edited by hand"), "lungs_2", panel.logic.ct
    )
    assert np.array_equal(kept > 0, (phantom.lungs.array == 2) & even)


def test_a_ct_that_moves_away_from_its_masks_is_noticed(app, panel):
    press(app, panel, panel.ui.segmentButton, False)
    panel.logic.ct.SetOrigin(0, 0, 0)
    app.open("LungSegTools")
    assert "has been moved" in panel.status.text
    assert table(panel) == {}


def test_an_image_that_is_no_ct(app, panel, phantom):
    from lungseg.extension.nodes import add_volume

    press(app, panel, panel.ui.segmentButton, False)
    first_lobes = panel.logic.results["lobes"]
    panel.ui.ctSelector.setCurrentNode(add_volume(phantom.lobes, "mask"))
    assert not first_lobes.GetDisplayVisibility()
    press(app, panel, panel.ui.segmentButton)
    assert "The selected volume" in panel.status.text
    assert panel.ui.segmentButton.enabled
    assert not panel.logic.results


def test_the_self_test(app, panel, phantom, monkeypatch):
    import slicer

    monkeypatch.setattr("lungseg.chest.phantom.make_phantom", lambda **_: phantom)
    slicer.selfTests["LungSegTools"]()
    assert panel.logic.ct.GetName() == "Phantom"


def test_a_ct_under_a_transform_is_measured_with_its_masks(app, panel):
    press(app, panel, panel.ui.segmentButton, False)
    before = table(panel)
    shift(panel.logic.ct, mm=40)
    app.open("LungSegTools")
    assert "has been moved" in panel.status.text
    shift(*panel.logic.results.values(), mm=40)
    app.open("LungSegTools")
    assert (table(panel), panel.status.text) == (before, "")


def test_a_ct_that_is_moved_during_the_job_is_noticed(app, panel):
    app.settle()
    panel.logic.segment()
    shift(panel.logic.ct)
    app.finish(panel)
    assert "has been moved" in panel.status.text


def test_overlapping_lobes_are_named(app, panel, phantom):
    press(app, panel, panel.ui.segmentButton, False)
    paint_over(panel.logic.results["lobes"], "lobes_1", phantom.lobes.array == 2, panel.logic.ct)
    app.open("LungSegTools")
    assert '"RUL right upper lobe" and "RML right middle lobe" overlap' in panel.status.text
    assert table(panel) == {}


def test_the_results_show_again_after_a_visit_to_the_segments(app, panel, phantom_case, monkeypatch):
    monkeypatch.setattr("lungseg.chest.pipeline.segment_case", lambda *_, **__: phantom_case)
    press(app, panel, panel.ui.segmentButton, False)
    app.press(panel.ui.segmentsButton)
    other = app.open("BronchialSegments")
    app.finish(other)
    lobes, bronchi = panel.logic.results["lobes"], other.logic.record.node("bronchi")
    for module in ("BronchialSegments", "LungSegTools", "BronchialSegments"):
        app.open(module)
        assert lobes.GetDisplayVisibility() == (module == "LungSegTools") != bronchi.GetDisplayVisibility()


def test_a_ct_that_arrives_before_its_voxels_fills_the_views(app, quick_jobs, phantom):
    import slicer

    from LungSegToolsLib.results import show_ct

    app.open("LungSegTools")
    show_ct(slicer.util.addVolumeFromArray(phantom.ct.array, phantom.ct.grid.ijk_to_ras))
    assert (app.view("Red").picture() > 0).mean() > 0.3


@pytest.mark.parametrize("how", ["cancel", "kill", "close"])
def test_an_interrupted_segmentation_adds_nothing(app, panel, quick_jobs, how):
    import slicer

    quick_jobs()
    app.answers.append(False)
    app.press(panel.ui.segmentButton)
    app.interrupt(panel, how)
    assert panel.status.is_error == (how == "kill")
    assert panel.ui.segmentButton.enabled == (how != "close")
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_every_format_of_a_series_that_slicer_loaded(app, quick_jobs, shared_data, tmp_path):
    import pydicom
    import vtk

    from host.dicom import load_dicom
    from lungseg.extension.nodes import read_volume
    from LungSegToolsLib.results import add_results

    files = sorted((shared_data / "ct" / "lidc-0006-dicom").iterdir())
    files = sorted(files, key=lambda file: pydicom.dcmread(file, stop_before_pixels=True).InstanceNumber)
    (tmp_path / "ct").mkdir()
    for file in files[40:80]:
        shutil.copy(file, tmp_path / "ct")
    series = pydicom.dcmread(files[40], stop_before_pixels=True).SeriesInstanceUID
    panel = app.open("LungSegTools")
    ct = load_dicom(tmp_path / "ct")
    volume = read_volume(ct)
    lobes = volume.like(np.zeros(volume.grid.shape, np.uint8))
    lobes.array[10:14, 200:220, 150:170] = 1
    centre_lps = volume.grid.to_ras(np.argwhere(lobes.array).mean(axis=0)) * [-1, -1, 1]
    add_results(ct, {"lobes": lobes}, models={}, visible=False)

    def export(format, folder):
        panel.ui.formatBox.setCurrentIndex(panel.ui.formatBox.findData(format))
        press(app, panel, panel.ui.exportButton, tmp_path / folder)
        return tmp_path / folder

    segmentation = pydicom.dcmread(export("dicom-seg", "Doe") / "lobes.dcm")
    assert segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID == series
    (outlines,) = pydicom.dcmread(export("rtstruct", "Doe") / "rtstruct.dcm").ROIContourSequence
    points = np.concatenate([contour.ContourData for contour in outlines.ContourSequence]).reshape(-1, 3)
    assert np.allclose((points.min(axis=0) + points.max(axis=0)) / 2, centre_lps, atol=0.2)
    mesh = vtk.vtkSTLReader(file_name=str(next(export("stl", "Doe").glob("*.stl")))).update().output
    assert np.allclose(mesh.GetCenter(), centre_lps, atol=0.5)
    export("stl", "Doe")
    assert "earlier export" in app.questions[-1]
    assert "Doe" not in app.questions[-1]  # Slicer logs it

    ct.SetOrigin(np.add(ct.GetOrigin(), 30))
    add_results(ct, {"lobes": lobes}, models={}, visible=False)
    export("dicom-seg", "moved")
    assert "no longer matches its DICOM files" in panel.status.text
