"""HiPCTVessels, from a folder of slices to the measures of its vessels."""

import numpy as np

from journeys import patient
from lungseg.vessels.classes import BACKGROUND, VESSEL

_RED = (230, 50, 50)


def _dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def _stored(location):
    from lungseg.vessels.stores.opening import open_source

    source = open_source(location)
    return source.read(source.box)


def from_slices_to_measures(app, folder):
    import tifffile

    from lungseg.vessels.measures import saved
    from lungseg.vessels.phantom import make_vessels

    image, truth = make_vessels((40, 72, 72))
    stack = patient.new_folder(folder / "stack")
    for z, plane in enumerate(image):
        tifffile.imwrite(stack / f"img{z}.tif", plane)
    annotated = np.zeros(truth.shape, np.uint8)
    annotated[2::6] = np.where(truth[2::6], VESSEL, BACKGROUND)
    tifffile.imwrite(folder / "labels.tif", annotated)
    app.load_volume(patient.ct_file(folder))  # the editor must not take this one up

    panel = app.open("HiPCTVessels")
    ui, logic = panel.ui, panel.logic
    app.fill(ui.imageEdit, f'"{stack}"')
    app.fill(ui.voxelEdit, "2,5")
    app.run(ui.openButton)
    assert all(map(app.in_sight, (ui.pickButton, ui.vesselButton, ui.suggestButton, ui.completeButton)))

    to_ras, labels = logic.image.grid.to_ras, logic.project.labels_path
    app.press(ui.vesselButton)
    app.fill(ui.brushBox, 4)
    app.stroke("Red", to_ras((5, 20, 20)), to_ras((5, 20, 40)))
    app.wait(lambda: (_stored(labels)[5, 20, 20:41] == VESSEL).all(), 20)
    app.type("2")
    app.stroke("Red", to_ras((5, 50, 20)), to_ras((5, 50, 40)))
    app.wait(lambda: (_stored(labels)[5, 50, 20:41] == BACKGROUND).all(), 20)
    assert np.flatnonzero(_stored(labels).any(axis=(1, 2))).tolist() == [5]
    app.press(ui.show3dButton)
    assert app.share_in("3D", _RED) > 0.001, "The 3D view does not show the paint"
    app.type("3")
    app.stroke("Red", to_ras((5, 20, 30)))
    app.wait(lambda: not _stored(labels)[5, 20, 30], 20)
    for _ in range(3):
        app.type("Ctrl+Z")
    app.wait(lambda: not _stored(labels).any(), 20)
    app.press(ui.show3dButton)

    app.choose(ui.sideBox, 64)
    app.press(ui.pickButton)
    app.click("Red", to_ras((20, 70, 70)))
    assert logic.region.box == np.s_[0:40, 8:72, 8:72]
    app.run(ui.importButton, folder / "labels.tif", False)
    app.press(ui.suggestButton)
    app.wait(lambda: logic.suggester.error or logic.suggester.overlays >= 1)
    assert not logic.suggester.error
    unannotated = annotated == 0
    assert _dice(logic.region.suggested, (truth & unannotated)[logic.region.box]) > 0.6

    app.fill(ui.minutesBox, 0.15)
    app.run(ui.trainButton)
    app.run(ui.predictButton)
    # Only away from the paint, to which the result keeps by design.
    assert _dice(_stored(logic.project.prediction)[5::6] > 0, truth[5::6]) > 0.6
    assert app.share_in("3D", _RED) > 0.02, "The 3D view does not show the vessels"

    app.save_scene(folder / "scene.mrb")
    app.open_scene(folder / "scene.mrb")
    assert logic.region.box == np.s_[0:40, 8:72, 8:72]
    app.press(ui.wholeBoxBox)
    app.run(ui.measureButton)
    summary = logic.results.summaries["vessel"]
    assert np.isclose(summary["volume_fraction"], (_stored(logic.project.prediction) > 0).mean())
    assert "Median radius" in ui.measuresLabel.text
    assert all(map(app.in_sight, (ui.measureButton, ui.colourBox, ui.cutButton, ui.showFolderButton)))
    app.choose(ui.colourBox, "strahler")
    assert app.share_in("3D", (40, 90, 255)) > 0.002, "The 3D view does not show the first order in blue"

    longest = max(saved.load(logic.project.measures).graph.branches, key=lambda branch: branch.length_um)
    app.press(ui.cutButton)
    app.click("Red", to_ras(longest.at(longest.length_um / 2)[::-1] / 2.5))
    app.finish(panel)
    left_mm = logic.results.summaries["vessel"]["length_mm"]
    assert np.isclose(summary["length_mm"] - left_mm, longest.length_um / 1000)
