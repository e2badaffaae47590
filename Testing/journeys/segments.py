"""BronchialSegments, from results that the command line has written."""

import json
from itertools import combinations

import numpy as np

from journeys import patient
from lungseg.imaging.anatomy import LESION_COLOUR, LOBES, SEGMENTS
from lungseg.imaging.fissure_table import LEFT_OBLIQUE

_TOOLS = "next alternative reviewed choose rename swap draw remove territory undo redo reset bordersEdit"


def _open_case(app, folder):
    panel = app.open("BronchialSegments")
    app.run(panel.ui.openButton, patient.results_folder(folder / "results"))
    return panel


def _shown(panel, role, kind):
    from lungseg.extension.segmentations import read_segmentation

    return read_segmentation(panel.logic.record.node(role), kind, panel.logic.session.case.grid)


def _select(app, label):
    app.select_row(app.panel.ui.segmentTree, app.panel.review.list.items["segments", label])


def _check_tools_and_list_in_sight(app):
    ui = app.panel.ui
    assert [name for name in _TOOLS.split() if not app.in_sight(getattr(ui, f"{name}Button"))] == []
    tree = ui.segmentTree
    assert app.in_sight(tree)
    assert tree.verticalScrollBar().maximum == 0, "The last rows need scrolling"
    for (kind, _), item in app.panel.review.list.items.items():
        for column in range(tree.columnCount if kind == "segments" else 0):
            room_px = tree.columnWidth(column) - (2 * tree.indentation + 20) * (column == 0)
            assert tree.fontMetrics().horizontalAdvance(item.text(column)) < room_px, item.text(column)


def _check_names_apart(app):
    import slicer

    from BronchialSegmentsLib.name_labels import to_pixels

    names = slicer.util.arrayFromMarkupsControlPoints(app.panel.logic.record.node("names"))
    apart = [abs(a - b) for a, b in combinations(to_pixels(app.view("3D"), names), 2)]
    assert len(names) == 18
    assert not [gap for gap in apart if gap[0] < 25 and gap[1] < 10], "Names cover each other in 3D"


def correct_the_names(app, folder):
    panel = _open_case(app, folder)
    before = panel.logic.session.case
    _check_tools_and_list_in_sight(app)
    _check_names_apart(app)

    _select(app, 1)
    app.press(panel.ui.swapButton)
    app.click("Red", patient.on_bronchus(panel, 2))
    assert panel.logic.session.case.naming.segments[1].stems == before.naming.segments[2].stems
    app.type("Ctrl+Z")
    assert panel.logic.session.case.volumes_ml == before.volumes_ml
    app.type("Ctrl+Y")

    _select(app, 17)
    app.type("C")
    app.seen("3D")
    app.click("3D", point := patient.on_bronchus(panel, 18))  # no other bronchus lies in front of it
    assert panel.logic.session.case.bronchi.at(point) == 17

    start = patient.deepest(before.segments, 4)
    end = start + np.array([12, 0, 0])
    _select(app, 4)
    app.type("D")
    for point in (start, end):
        app.click("Red", point)
    app.click("Red", end, "Right")
    assert np.allclose(panel.logic.session.case.corrections[-1].points_ras, [start, end], atol=1.5)
    with_line = app.seen("Red")
    panel.logic.record.node("drawn").SetDisplayVisibility(False)
    assert (with_line != app.seen("Red")).any(axis=2).sum() > 20, "The drawn bronchus is not in the slice"
    app.type("M")
    corrected = panel.logic.session.case

    app.save_scene(folder / "scène.mrb")
    app.open_scene(folder / "scène.mrb")
    assert np.array_equal(panel.logic.session.case.segments.array, corrected.segments.array)
    assert (panel.status.warnings, panel.status.text) == (corrected.warnings, "")
    assert app.in_sight(panel.ui.undoButton)
    assert panel.ui.undoButton.enabled
    app.reach(panel.ui.measuresTable)
    assert patient.table(panel.ui.measuresTable)["RS1"] == round(corrected.volumes_ml[1])
    app.run(panel.ui.exportButton, patient.new_folder(folder / "out"))
    exported = patient.rows(folder / "out" / "volumes.csv", "segment")
    assert float(exported["RS1"]["volume_ml"]) == round(corrected.volumes_ml[1], 2)
    assert (exported["RS1"]["reviewed"], exported["RS4"]["reviewed"]) == ("no", "yes")


def move_a_fissure_and_state_an_operation(app, folder):
    panel = _open_case(app, folder)
    ui, before = panel.ui, panel.logic.session.case
    app.select_row(ui.fissureTree, panel.lobes.fissures.items[LEFT_OBLIQUE])
    assert all(map(app.in_sight, (ui.fissureTree, ui.fissureButton, ui.lobesUndoButton, ui.lobeTree)))
    assert app.share_in("3D", LOBES[4].colour) + app.share_in("Yellow", LOBES[4].colour) > 0
    on_it = np.array(app.view("Red").mrmlSliceNode().GetSliceToRAS().MultiplyPoint((0, 0, 0, 1))[:3])
    assert set(before.lobes.at(on_it + np.array([[0, 6, 6], [0, -6, -6]]))) == {4, 5}
    app.type("U")
    app.click("3D", on_it)  # which has no depth
    points = on_it + np.array([[0, -10, -10], [8, -10, -10]])
    for view, point in zip(("Yellow", "Red"), points, strict=True):
        app.click(view, point)
    app.click("Red", points[1], "Right")
    app.finish(panel)
    (moved,) = panel.logic.session.case.corrections
    assert np.allclose(moved.points_ras, points, atol=1.5)
    assert "LUL +" in panel.status.text
    assert panel.lobes.fissures.items[LEFT_OBLIQUE].text(2) == "placed by 2 clicks"
    gained = on_it + np.array([0, -6, -6])
    assert _shown(panel, "shown_lobes", "lobes").at(gained) == 4
    assert SEGMENTS[int(_shown(panel, "segments", "segments").at(gained))].lobe == 4

    app.fill(ui.resectedEdit, "ls6")
    assert "earlier operation changed" in panel.status.warnings[0]
    app.run(ui.findButton)
    assert panel.review.list.items["segments", 15].text(2) == "resected"
    assert not (_shown(panel, "segments", "segments").array == 15).any()
    app.reach(ui.fissureButton)
    app.save_scene(folder / "scene.mrb")
    app.open_scene(folder / "scene.mrb")
    assert (ui.resectedEdit.text, panel.logic.session.case.resected) == ("ls6", {15})
    app.run(ui.lobesUndoButton)
    assert np.array_equal(_shown(panel, "shown_lobes", "lobes").array, before.lobes.array)


def plan_and_paint_borders(app, folder):
    panel, nodule = _open_case(app, folder), patient.phantom().nodule
    ui, before = panel.ui, panel.logic.session.case
    app.press(panel.status.next_button)
    assert app.in_sight(ui.lesionButton)
    app.press(ui.lesionButton)
    app.click("Green", centre := nodule.grid.to_ras(np.argwhere(nodule.array).mean(axis=0)))
    app.fill(ui.fev1Box, 80)
    planner = panel.logic.session.planner
    outlined = planner.plan
    assert 2 in outlined.chosen.labels
    assert all(words in ui.planLabel.text for words in ("ppo FEV1", "Divide", outlined.chosen.operation))
    assert app.in_sight(ui.planArea)
    assert app.share_in("Green", LESION_COLOUR) > 0
    app.press(ui.lesionPaintButton)
    app.take_tool("Paint", "lesion_1")
    app.stroke("Red", centre, centre + np.array([12, 0, 0]))
    app.open("BronchialSegments")
    assert planner.plan.lesion.volume_ml > outlined.lesion.volume_ml
    app.press(ui.lesionUndoButton)
    assert planner.plan.lesion.volume_ml == outlined.lesion.volume_ml

    app.press(panel.status.next_button)
    assert all(map(app.in_sight, (ui.routeBox, ui.flyButton, ui.routeArea)))
    assert "RB2" in ui.routeLabel.text
    assert app.share_in("3D", (24, 224, 112)) > 0, "The 3D view does not show the route"
    app.press(ui.flyButton)
    app.wait(lambda: ui.flySlider.value > 1)
    app.press(ui.flyButton)
    camera = app.view("3D").cameraNode()
    assert np.allclose(camera.GetPosition(), panel.routes.route.fly_through.position_ras[ui.flySlider.value])
    assert app.share_in("3D", (235, 150, 135)) > 0.5, "The 3D view does not show the airway from within"

    app.press(ui.bordersEditButton)
    assert camera.GetViewAngle() == 30
    assert app.share_in("3D", SEGMENTS[1].colour) > 0.02, "The 3D view does not show the segments"
    inside, outside = (patient.deepest(before.segments, label) for label in (3, 9))
    app.take_tool("Paint", "segments_1")
    for point in (inside, outside):
        app.stroke("Red", point)
    app.open("BronchialSegments")
    assert "the rest of your edit was taken off" in panel.status.text
    case = panel.logic.session.case
    assert (case.segments.at(inside), case.segments.at(outside)) == (1, 9)
    assert np.array_equal(_shown(panel, "segments", "segments").array, case.segments.array)
    assert "Borders were edited by hand in RUL." in panel.status.warnings
    assert app.in_sight(panel.status.warnings_box.area)

    _select(app, 2)
    app.type("W")
    app.click("Red", patient.on_bronchus(panel, 3))
    assert "Edits made by hand were replaced" in panel.status.text
    assert app.in_sight(panel.status.message_box.label)
    app.run(ui.exportButton, patient.new_folder(folder / "out"))
    assert (
        "RS3" in json.loads((folder / "out" / "plan.json").read_text(encoding="utf-8"))["lesion"]["lies_in"]
    )


def go_through_a_review_list(app, folder):
    from lungseg.bronchi.case_file import read_case

    for name in "ab":
        patient.results_folder(folder / "batch" / "cases" / name)
    (folder / "batch" / "review.csv").write_text("case,folder,reason\nb,cases/b,Check RB1.\na,cases/a,\n")
    panel = app.open("BronchialSegments")
    app.run(panel.ui.openButton, folder / "batch")
    assert (panel.ui.caseBox.currentText, panel.status.text) == ("1 of 2: b", "Check RB1.")
    _check_tools_and_list_in_sight(app)
    _select(app, 1)
    app.type("W")
    app.click("Red", patient.on_bronchus(panel, 2))
    app.type("M")
    assert app.in_sight(panel.ui.saveNextButton)
    app.run(panel.ui.saveNextButton)
    saved = read_case(folder / "batch" / "cases" / "b")
    assert (len(saved.corrections), saved.reviewed) == (1, {1})
    assert (panel.ui.caseBox.currentText, panel.logic.session.case.corrections) == ("2 of 2: a", ())
    assert app.in_sight(panel.ui.undoButton)
    display = panel.logic.record.node("bronchi").GetDisplayNode()
    assert all(display.GetSegmentVisibility(f"bronchi_{label}") for label in SEGMENTS)
