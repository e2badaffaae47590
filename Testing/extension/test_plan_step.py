"""Lesions, their plans and their routes in BronchialSegments."""

import json

import numpy as np
import pytest

from extension.segments_panel import empty_panel, found_panel, on_bronchus, paint, run  # noqa: F401
from lungseg.bronchi.corrections import Swap
from lungseg.export.plan_file import read_plans


@pytest.fixture
def centre(phantom):
    return phantom.nodule.grid.to_ras(np.argwhere(phantom.nodule.array).mean(axis=0))


def mark(app, panel, button, point):
    app.press(button)
    app.click("Red", point)
    app.finish(panel)
    return panel.logic.session.planner.plan


def test_a_click_on_nothing_says_so_and_a_second_click_can_be_undone(app, panel, phantom, centre):
    assert mark(app, panel, panel.ui.lesionButton, (0, -20, 0) * np.sign(centre) + centre * [0, 1, 1]) is None
    assert "No lesion was found" in panel.status.text
    first = mark(app, panel, panel.ui.lesionButton, centre).lesion
    assert first.volume_ml == pytest.approx(phantom.nodule.array.sum() * phantom.ct.grid.voxel_ml, rel=0.3)
    rim = first.voxels_ras[first.voxels_ras[:, 0].argmax()]
    assert mark(app, panel, panel.ui.outlineButton, (rim + centre) / 2).lesion.volume_ml < first.volume_ml
    app.type("Ctrl+Z")
    assert panel.logic.session.planner.plan.lesion.volume_ml == first.volume_ml


def test_each_lesion_keeps_its_choices_in_scenes_and_folders(app, panel, centre, tmp_path):
    ui, folder = panel.ui, tmp_path / "out"
    mark(app, panel, ui.lesionButton, centre)
    app.fill(ui.removeEdit, "RUL")
    mark(app, panel, ui.ballButton, panel.logic.session.case.virtual_branches[15].mean(axis=0))
    app.fill(ui.diameterBox, 9)
    app.fill(ui.fev1Box, 2.5)
    app.save_scene(tmp_path / "scene.mrb")
    app.open_scene(tmp_path / "scene.mrb")
    planner = panel.logic.session.planner
    assert (planner.names, planner.plan.lesion.diameter_mm, ui.removeEdit.text) == (
        ["Lesion 1", "Lesion 2"],
        9,
        "",
    )
    app.choose(ui.lesionBox, "Lesion 1")
    assert (planner.plan.chosen.name, planner.plan.fev1, ui.removeEdit.text) == ("RUL", 2.5, "RUL")
    run(app, panel, ui.exportButton, folder)

    app.close_scene()
    run(app, panel, ui.openButton, folder)
    planner = panel.logic.session.planner
    assert (planner.names, planner.plan.chosen.name, ui.fev1Box.value) == (
        ["Lesion 1", "Lesion 2"],
        "RUL",
        2.5,
    )
    assert panel.logic.record["is_saved"]
    for left in (["Lesion 2"], []):
        app.press(ui.lesionDeleteButton)
        run(app, panel, ui.exportButton, folder)
        assert [plan.name for plan in read_plans(folder, panel.logic.session.case)] == left


def test_no_plan_is_shown_or_exported_for_other_segments_or_choices(app, panel, centre, tmp_path):
    session, ui = panel.logic.session, panel.ui
    before = mark(app, panel, ui.lesionButton, centre).chosen
    session.correct(Swap(2, 1))
    assert session.planner.plan is session.record.node("plan_resection") is None
    app.settle()
    assert session.planner.plan.chosen.labels == tuple(sorted({1: 2, 2: 1}.get(n, n) for n in before.labels))
    assert f"no longer {before.name}" in panel.status.text
    assert f"no longer {before.name}" in ui.planLabel.text
    app.fill(ui.removeEdit, "RS99")
    assert (session.planner.plan, "RS99" in ui.planLabel.text) == (None, True)
    app.answers.append(tmp_path)
    app.press(ui.exportButton)
    assert "Lesion 1 has no plan" in panel.status.text
    assert not (tmp_path / "plan.json").exists()


def test_a_plan_follows_the_users_own_mask(app, panel, phantom, tmp_path):
    from scipy import ndimage

    from lungseg.extension.segmentations import add_segmentation

    node = add_segmentation(phantom.nodule, "nodule", "x", {1: ("a", (9, 9, 9))}, show_3d=False)
    app.choose(panel.ui.lesionSelector, node)
    assert panel.logic.session.planner.plan.lesion.texture == "solid"
    app.open("Data")
    paint(node, "x_1", larger := ndimage.binary_dilation(phantom.nodule.array), panel.logic.record.node("ct"))
    panel.logic.export(tmp_path)
    panel.logic.wait()
    written = json.loads((tmp_path / "plan.json").read_text())
    assert written["lesion"]["volume_ml"] == pytest.approx(larger.sum() * phantom.ct.grid.voxel_ml)
    assert written["others"] == []


def test_what_goes_into_theatre(app, panel, centre, tmp_path):
    from lungseg.imaging.io import read_volume

    ui = panel.ui
    app.choose(ui.formatBox, "sheet")
    app.answers.append(tmp_path)
    app.press(ui.exportButton)
    assert "outline a lesion" in panel.status.text
    plan = mark(app, panel, ui.lesionButton, centre)
    app.choose(ui.formatBox, "viewer")
    run(app, panel, ui.exportButton, tmp_path)
    app.press(ui.reportButton)
    assert app.opened[-1].endswith("viewer.html")
    assert plan.chosen.operation in (tmp_path / "viewer.html").read_text(encoding="utf-8")
    app.choose(ui.formatBox, "nifti")
    run(app, panel, ui.exportButton, tmp_path)
    assert [read_volume(tmp_path / f"{kind}.nii.gz").at(centre) for kind in ("lesion", "resection")] == [1, 1]
