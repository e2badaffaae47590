import shutil

import numpy as np
import pytest
import tifffile

from host.editing import paint_over, shift
from lungseg.vessels.annotation import tasks
from lungseg.vessels.annotation.project import Project, default_folder, import_labels, prepare_project
from lungseg.vessels.classes import AIRWAY, ARTERY, BACKGROUND, UNKNOWN, VEIN, VESSEL
from lungseg.vessels.paint import PaintStore
from lungseg.vessels.stores.source import Source
from lungseg.vessels.stores.writing import write_source


@pytest.fixture
def project(tmp_path, vessels):
    tifffile.imwrite(tmp_path / "lung.tif", vessels[0])
    return prepare_project(str(tmp_path / "lung.tif"), tmp_path / "lung-vessels", voxel_um=(2.5, 2.5, 2.5))


@pytest.fixture
def panel(app, project):
    widget = app.open("HiPCTVessels")
    widget.logic.load(project.folder)
    widget.logic.show_first_view()
    widget.request_refresh()
    app.settle()
    return widget


@pytest.fixture
def suggested(app, panel, project, vessels):
    """The panel, with two made-up vessels suggested."""
    probability = np.zeros(vessels[1].shape, np.uint8)
    probability[5:35, 10:14, 10:14], probability[5:35, 50:54, 50:54] = 250, 150
    write_source(Source.of_array(probability), project.probability)
    panel.logic.load_region(panel.logic.region.box)
    panel.request_refresh()
    app.settle()
    return panel


def paint(app, panel, button, where):
    from host.pythonqt import unwrap

    mask = np.zeros(panel.logic.region.grid.shape, bool)
    mask[where] = True
    app.press(button)
    unwrap(panel.editor.widget).stroke(mask)


def test_strokes_reach_the_disk_by_themselves_and_undo_follows(app, panel, project, read):
    paint(app, panel, panel.ui.vesselButton, np.s_[5, 10:20, 10:20])
    paint(app, panel, panel.ui.backgroundButton, np.s_[5, 15:30, 10:20])
    app.wait(lambda: np.bincount(read(project.labels_path).ravel())[1:].tolist() == [50, 150], 20)
    assert "50 vessel and 150 background" in panel.ui.regionLabel.text
    panel.editor.widget.undo()
    app.wait(lambda: np.bincount(read(project.labels_path).ravel())[1:].tolist() == [100], 20)


def test_paint_stays_in_place_between_regions_and_the_brush_stays_in_hand(app, panel, project, read):
    panel.ui.sideBox.setCurrentIndex(0)
    app.press(panel.ui.pickButton)
    app.click("Red", panel.logic.image.grid.to_ras((20, 70, 70)))
    assert panel.logic.region.box == np.s_[0:40, 8:72, 8:72]
    paint(app, panel, panel.ui.backgroundButton, np.s_[3, 4, 5:9])
    panel.ui.xBox.value = panel.ui.yBox.value = 0
    app.press(panel.ui.goButton)
    assert np.argwhere(panel.logic.region.labels).tolist() == [[3, 12, x] for x in range(13, 17)]
    assert np.array_equal(np.argwhere(read(project.labels_path)), np.argwhere(panel.logic.region.labels))
    assert panel.editor.widget.activeEffect() == "Paint"
    assert panel.editor.widget.currentSegmentID() == panel.logic.region.segment_id(BACKGROUND)
    panel.editor.widget.undo()
    assert not panel.logic.save_paint()


def test_clicks_accept_and_reject_and_never_overwrite_paint(app, suggested, project, read):
    panel, to_ras = suggested, suggested.logic.region.grid.to_ras
    paint(app, panel, panel.ui.backgroundButton, np.s_[7, 10, 10])
    app.press(panel.ui.acceptButton)
    app.click("Red", to_ras((20, 11, 11)))
    app.click("Red", to_ras((20, 30, 30)))
    assert "Nothing is suggested" in panel.status.text
    assert panel.ui.acceptButton.checked
    panel.ui.wholeVesselBox.checked = False
    app.press(panel.ui.rejectButton)
    app.click("Red", to_ras((22, 51, 51)))
    labels = read(project.labels_path)
    assert labels[7, 10, 10] == BACKGROUND
    assert (labels == VESSEL).sum() == 30 * 16 - 1
    assert (labels[22, 50:54, 50:54] == BACKGROUND).all()
    assert (labels == BACKGROUND).sum() == 17
    assert not panel.logic.region.suggested[labels > 0].any()
    panel.editor.widget.undo()
    app.wait(lambda: not read(project.labels_path)[22, 50:54, 50:54].any(), 20)


def test_threshold_all_in_view_and_uncertainty(app, suggested, project, read):
    panel = suggested
    panel.ui.thresholdSlider.value = 0.7
    app.press(panel.ui.acceptAllButton)
    app.press(panel.ui.completeButton)
    labels = read(project.labels_path)
    assert np.flatnonzero(labels.any(axis=(1, 2))).tolist() == [20]
    assert np.bincount(labels[20].ravel()).tolist() == [0, 16, 72 * 72 - 16]
    app.click("Red", panel.logic.region.grid.to_ras((25, 0, 0)))
    plain = app.view("Red").picture().astype(int)
    panel.ui.uncertaintyBox.checked = True
    app.settle()
    tinted = app.view("Red").picture().astype(int)
    assert (plain[..., 0] - plain[..., 1]).max() < 60 < (tinted[..., 0] - tinted[..., 1]).max()


def test_closing_deleting_and_reloading_lose_no_paint(app, panel, project, read, tmp_path):
    import slicer

    paint(app, panel, panel.ui.vesselButton, np.s_[5, 10:12, 10:12])
    panel.logic.save_paint()
    region = panel.logic.region
    region.paint_node.GetSegmentation().RemoveSegment(region.segment_id(VESSEL))
    app.wait(lambda: panel.logic.region is not region, 20)
    slicer.mrmlScene.RemoveNode(panel.logic.region.paint_node)
    app.settle()
    assert panel.logic.region.labels.sum() == 4
    app.save_scene(tmp_path / "scene.mrb")
    paint(app, panel, panel.ui.vesselButton, np.s_[9, 10:12, 10:12])
    app.close_scene()
    assert panel.logic.project is None
    assert read(project.labels_path).sum() == 8
    app.open_scene(tmp_path / "scene.mrb")
    assert panel.logic.region.labels.sum() == 8
    assert len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == 2
    app.press(panel.ui.interpolateButton)
    assert read(project.labels_path).sum() == 20


def test_keys_choose_the_brush_undo_and_put_every_tool_down(app, suggested, project, read):
    panel, editor = suggested, suggested.editor.widget
    for key, tool in (("3", "Erase"), ("2", "Paint"), ("A", None), ("1", "Paint"), ("Escape", None)):
        app.type(key)
        assert (editor.activeEffect(), panel.picker.active) == (tool, key == "A")
    app.type("A")
    app.click("Red", panel.logic.region.grid.to_ras((20, 11, 11)))
    assert read(project.labels_path).any()
    app.type("Ctrl+Z")
    app.wait(lambda: not read(project.labels_path).any(), 20)
    app.type("Escape")
    assert not panel.ui.acceptButton.checked


@pytest.mark.parametrize("harden", [False, True])
@pytest.mark.parametrize("role", ["image_node", "paint_node"])
def test_a_region_that_was_moved_is_put_back_with_its_paint(app, panel, project, read, role, harden):
    paint(app, panel, panel.ui.vesselButton, np.s_[5, 10:12, 10:12])
    app.open("Transforms")
    region, saved = panel.logic.region, read(project.labels_path)
    shift(getattr(region, role), mm=0.01, harden=harden)
    app.open("HiPCTVessels")
    assert panel.logic.region is not region
    assert np.array_equal(read(project.labels_path), saved)
    assert panel.logic.region.labels.sum() == 4


@pytest.mark.parametrize(("first", "second"), [(VESSEL, BACKGROUND), (BACKGROUND, VESSEL)])
def test_the_later_of_two_overlapping_strokes_is_saved(panel, project, read, first, second):
    region = panel.logic.region
    stroke = np.zeros(region.grid.shape, bool)
    stroke[5, 10:12, 10:12] = True
    region.paint_node.GetSegmentation().GetSegment(region.segment_id(first)).SetName("renamed")
    region.paint_node.GetDisplayNode().SetSegmentVisibility(region.segment_id(first), False)
    for label in (first, second):
        paint_over(region.paint_node, region.segment_id(label), stroke, region.image_node)
        panel.logic.save_paint()
    paint_over(region.paint_node, region.segment_id(first), np.roll(stroke, 5, axis=0), region.image_node)
    panel.logic.save_paint()
    assert (read(project.labels_path)[stroke] == second).all()


def test_a_view_that_is_not_on_the_screen_is_not_filled(app, panel, project, read):
    app.view("Red").node.SetMappedInLayout(False)
    app.press(panel.ui.completeButton)
    app.view("Red").node.SetMappedInLayout(True)
    assert "not on the screen" in panel.status.text
    assert not read(project.labels_path).any()


@pytest.mark.parametrize("how", ["cancel", "kill", "close"])
def test_an_interrupted_job_loses_no_paint(app, panel, project, read, tmp_path, how):
    paint(app, panel, panel.ui.vesselButton, np.s_[5, 10:12, 10:12])
    project.model.touch()
    project.prediction.mkdir()
    panel.request_refresh()
    ui = panel.ui
    for button in (ui.trainButton, ui.predictButton, ui.measureButton, ui.openButton, ui.importButton):
        app.answers[:] = [tmp_path / "lung.tif"]
        app.press(button)
        assert ui.regionSection.enabled == (button is not ui.importButton)
        app.interrupt(panel, how)
        assert panel.status.is_error == (how == "kill")
        if how == "close":
            break
    assert read(project.labels_path).sum() == 4


@pytest.mark.parametrize("closed", [False, True])
def test_paint_that_cannot_be_saved_keeps_its_region_open(app, panel, project, read, monkeypatch, closed):
    from lungseg.vessels.stores.chunked import Store

    def full(*_):
        raise OSError(28, "No space left on device")

    paint(app, panel, panel.ui.vesselButton, np.s_[5, 10:12, 10:12])
    with monkeypatch.context() as patch:
        patch.setattr(Store, "write", full)
        app.press(panel.ui.pickButton)
        assert "No space left" in panel.status.text
        if closed:
            app.close_scene()
    app.press(panel.ui.pickButton)
    assert read(project.labels_path).sum() == 4


def test_a_project_moves_with_its_folder_and_refuses_another_volume(project, tmp_path, vessels):
    moved = Project.load(shutil.move(project.folder, tmp_path / "moved"))
    assert moved.open_image().geometry.voxel_um == (2.5, 2.5, 2.5)
    tifffile.imwrite(tmp_path / "other.tif", vessels[0][:, ::-1])
    with pytest.raises(Exception, match="another volume"):
        prepare_project(str(tmp_path / "other.tif"), moved.folder)


def test_a_region_from_the_queue_is_suggested_and_comes_back_done(
    app, tmp_path, vessels, model_file, read, dice
):
    tifffile.imwrite(tmp_path / "lung.tif", vessels[0])
    panel, done = app.open("HiPCTVessels"), []
    labels, box = tmp_path / "study/lung.ome.zarr", ((8, 40), (0, 64), (8, 72))
    panel.open_region(tmp_path / "lung.tif", labels, model_file, box, lambda: done.append(read(labels).sum()))
    app.wait(lambda: panel.logic.suggester.overlays or panel.logic.suggester.error or panel.status.is_error)
    assert dice(panel.logic.region.suggested, vessels[1][8:40, 0:64, 8:72]) > 0.75
    paint(app, panel, panel.ui.vesselButton, np.s_[0, 0, :3])
    app.press(panel.ui.doneButton)
    assert done == [3]
    assert read(labels)[8, 0, 8:11].all()


def test_two_slices_of_paint_teach_the_others(project, vessels, dice):
    from lungseg.vessels.annotation.suggesting import suggestions

    truth, box = vessels[1], project.open_image().box
    labels = np.zeros(truth.shape, np.uint8)
    labels[[14, 26]] = np.where(truth[[14, 26]], VESSEL, BACKGROUND)
    PaintStore.open(project.labels_path, project.open_image()).write(box, labels)
    probability, _ = next(suggestions(project, box))
    unpainted = labels == UNKNOWN
    assert dice((probability > 127)[unpainted], truth[unpainted]) > 0.6


def test_classes_are_painted_and_accepted_apart(app, panel, project, read):
    app.choose(panel.ui.classBox, VEIN)
    paint(app, panel, panel.ui.vesselButton, np.s_[5, 10:12, 10:12])
    overlay = np.zeros((2, *panel.logic.region.grid.shape), np.uint8)
    overlay[0, 5:35, 30:34, 30:38], overlay[1, ..., :34], overlay[1, ..., 34:] = 250, ARTERY, AIRWAY
    panel.logic.region.suggest(0.5, overlay)
    panel.request_refresh()
    app.settle()
    app.press(panel.ui.acceptAllButton)
    assert np.bincount(read(project.labels_path).ravel())[1:].tolist() == [0, 0, 16, 4, 16]
    app.settle()
    assert "16 artery, 4 vein, 16 airway" in panel.ui.regionLabel.text


def test_two_models_are_overlaid(app, panel, project, model_file, monkeypatch):
    masks = np.zeros((2, *panel.logic.region.grid.shape), bool)
    masks[0, :, 10:40, 10:40] = masks[1, :, 10:40, 20:50] = True
    project.models.mkdir()
    for name in ("segpl", "mismatch"):
        shutil.copy(model_file, project.models / f"{name}.safetensors")
    found = tasks.compare(project, panel.logic.models(), np.s_[0:20, 0:40, 0:40], threshold=0.5, device="cpu")
    assert found.any()
    assert np.array_equal(*found)
    monkeypatch.setattr(panel.logic, "start_job", lambda task, done, **_: done(masks))
    panel.request_refresh()
    app.settle()
    app.press(panel.ui.compareButton)
    assert "0.667" in panel.ui.compareLabel.text
    picture = app.view("Red").picture().astype(int)
    assert (picture[..., 0] - picture[..., 1]).min() < -60 < 60 < (picture[..., 0] - picture[..., 1]).max()
    app.press(panel.ui.compareButton)
    assert panel.logic.region.paint_node.GetDisplayNode().GetVisibility2D()


def test_measures_wait_for_a_voxel_size(app, quick_jobs, tmp_path, vessels):
    tifffile.imwrite(tmp_path / "lung.tif", vessels[0])
    panel = app.open("HiPCTVessels")
    app.fill(panel.ui.imageEdit, tmp_path / "lung.tif")
    app.run(panel.ui.openButton)
    assert "no voxel size" in panel.status.warnings[0]
    panel.logic.project.prediction.mkdir()
    panel.request_refresh()
    app.press(panel.ui.measureButton)
    assert (panel.logic.busy, panel.status.is_error) == (False, True)
    assert "voxel size" in panel.status.text


def test_suggesting_training_and_segmenting_run_on_the_chosen_device(app, panel, project, model_file):
    shutil.copy(model_file, project.model)
    app.choose(panel.computing.device_box, "mps")
    app.press(panel.ui.suggestButton)
    app.wait(lambda: not panel.logic.suggester.running)
    assert "'mps' is not available" in panel.ui.suggestLabel.text
    for button in (panel.ui.trainButton, panel.ui.predictButton):
        app.press(button)
        app.finish(panel)
        assert "'mps' is not available" in panel.status.text


def test_imported_labels_fill_only_what_is_unpainted(project, vessels, tmp_path, read):
    mask, paint = np.zeros(vessels[1].shape, np.uint8), np.zeros(vessels[1].shape, np.uint8)
    mask[4, :2, :2], paint[4, 0, 0] = 255, BACKGROUND
    tifffile.imwrite(tmp_path / "mask.tif", mask)
    PaintStore.open(project.labels_path, project.open_image()).write(project.open_image().box, paint)
    import_labels(project, str(tmp_path / "mask.tif"), complete=False)
    assert np.bincount(read(project.labels_path).ravel())[1:].tolist() == [3, 1]
    import_labels(project, str(tmp_path / "mask.tif"), complete=True)
    assert np.bincount(read(project.labels_path).ravel())[1:].tolist() == [3, 72 * 72 - 3]


@pytest.mark.parametrize(
    "name", ["2.45um_lung", "2.45um_lung.nii.gz", "2.45um_lung.ome.zarr", "2.45um_lung.TIFF"]
)
def test_the_project_is_named_after_the_volume(tmp_path, name):
    assert default_folder(str(tmp_path / name)) == tmp_path / "2.45um_lung-vessels"
