"""Arteries and veins that the user brings or edits."""

import numpy as np

from extension.segments_panel import empty_panel, found_panel, outdated, paint, run  # noqa: F401
from journeys import patient
from lungseg.chest.pipeline import Chest
from lungseg.imaging.anatomy import ARTERY

VARIANT = "Vessel variants, to confirm on the CT: none really."


def test_own_masks_are_named_and_outlive_their_nodes(app, panel, phantom):
    import slicer

    from lungseg.extension.nodes import add_volume, remove_nodes

    masks = [
        add_volume(phantom.vessel_mask(kind), kind, "vtkMRMLLabelMapVolumeNode")
        for kind in ("arteries", "veins")
    ]
    app.choose(panel.ui.arteriesSelector, masks[0])
    app.choose(panel.ui.veinsSelector, masks[1])
    assert "arteries and veins changed" in outdated(panel)
    run(app, panel, panel.ui.findButton)
    case, truth = panel.logic.session.case, patient.case_with_vessels()
    assert np.array_equal(case.vessels.labels, truth.vessels.labels)
    app.reach(panel.ui.vesselTree)
    mirror, point = panel.logic.record.node("shown_arteries"), patient.on_vessel(case, ARTERY, 9)
    paint(mirror, "arteries_8", case.vessel_masks["arteries"].array == 9, panel.logic.record.node("ct"))
    app.open("BronchialSegments")
    assert "your edit was taken off" in panel.status.text
    assert slicer.util.getNode("*edited by hand")
    remove_nodes(*masks)
    run(app, panel, panel.ui.findButton)
    assert panel.logic.session.case.vessel_masks["arteries"].at(point) == 9


def test_lungsegtools_shows_vessels_and_hands_on_only_edited_ones(app, empty, phantom, monkeypatch):
    from lungseg.extension.nodes import add_volume

    trees = patient.case_with_vessels().vessel_masks
    found = Chest(phantom.lungs, phantom.lobes, phantom.airways, {}, [VARIANT], {}, *trees.values())
    monkeypatch.setattr("lungseg.chest.pipeline.segment_chest", lambda *_, **__: found)
    chest, ct = app.open("LungSegTools"), add_volume(phantom.ct, "Chest")
    app.run(chest.ui.segmentButton, False)
    assert chest.status.warnings == [VARIANT]
    for view, visible in {"vessels": {"arteries", "veins"}, "veins": {"veins"}}.items():
        app.choose(chest.ui.shownBox, view)
        assert {kind for kind, node in chest.logic.results.items() if node.GetDisplayVisibility()} == {
            "airways",
            *visible,
        }
    paint(chest.logic.results["veins"], "veins_8", trees["veins"].array == 9, ct)
    app.press(chest.ui.segmentsButton)
    app.finish(empty)
    assert (empty.logic.state.node("arteries"), empty.logic.state.node("veins")) == (
        None,
        chest.logic.results["veins"],
    )
    assert VARIANT not in empty.status.warnings
