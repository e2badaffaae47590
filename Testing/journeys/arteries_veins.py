"""Arteries and veins in BronchialSegments, from their colours to the list of what to divide."""

import numpy as np

from journeys import patient
from lungseg.imaging.anatomy import ARTERY, ARTERY_COLOUR, SEGMENTS, VEIN, VEIN_COLOUR

_TOOLS = "artery vein vesselName vesselSplit vesselRemove vesselAsk vesselsUndo"


def correct_arteries_and_veins(app, folder):
    from lungseg.bronchi.case_file import write_case
    from lungseg.extension.segmentations import read_segmentation

    write_case(patient.case_with_vessels(), folder / "results")
    panel = app.open("BronchialSegments")
    ui = panel.ui
    app.run(ui.openButton, folder / "results")
    app.press(panel.status.next_button)
    assert all(app.in_sight(getattr(ui, f"{name}Button")) for name in _TOOLS.split())
    assert min(app.share_in("3D", colour) for colour in (ARTERY_COLOUR, VEIN_COLOUR)) > 0.002
    app.choose(panel.switch.box, "arteries")
    assert app.share_in("3D", VEIN_COLOUR) < 0.0005 < app.share_in("3D", SEGMENTS[1].colour)
    app.choose(panel.switch.box, "vessels")

    point = patient.on_vessel(panel.logic.session.case, ARTERY, 9)

    def use(button):
        app.press(button)
        app.click("Red", point)
        app.finish(panel)
        return shown()

    def shown():
        nodes = {kind: panel.logic.record.node(f"shown_{kind}") for kind in ("arteries", "veins")}
        return [read_segmentation(node, kind).at(point) for kind, node in nodes.items()]

    assert use(ui.vesselAskButton) == [9, 0]
    assert "This is RA9" in panel.status.text
    app.select_row(ui.vesselTree, panel.vessels.list.items["segments", 8])
    assert use(ui.vesselNameButton) == [8, 0]
    assert use(ui.veinButton)[0] == 0
    assert "This is RV" in panel.status.text
    assert use(ui.vesselRemoveButton) == [0, 0]
    app.save_scene(folder / "scene.mrb")
    app.open_scene(folder / "scene.mrb")
    app.reach(ui.vesselTree)
    for _ in range(3):
        app.type("Ctrl+Z")
        app.finish(panel)
    assert shown() == [9, 0]
    use(ui.vesselSplitButton)
    assert [type(one).__name__ for one in panel.logic.session.case.corrections] == ["SplitVessel"]
    app.run(ui.vesselsUndoButton)

    app.press(ui.ballButton)
    app.click("Red", patient.on_vessel(panel.logic.session.case, VEIN, 4) + np.array([0, 0, 4]))
    assert {"artery", "bronchus"} <= {cut.kind for cut in panel.logic.session.planner.plan.cuts}
    assert app.share_in("3D", ARTERY_COLOUR) > 0
    app.choose(ui.columnsBox, "vessels")
    row = next(n for n in range(ui.measuresTable.rowCount) if ui.measuresTable.item(n, 0).text() == "RS9")
    shown_columns = [n for n in range(ui.measuresTable.columnCount) if not ui.measuresTable.isColumnHidden(n)]
    assert "Arteries" in ui.measuresTable.horizontalHeaderItem(shown_columns[2]).text()
    assert float(ui.measuresTable.item(row, shown_columns[2]).text()) > 0
