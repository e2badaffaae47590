"""Takes the guides' pictures in desktop Slicer.

    CT=scan.nii.gz RESULTS=folder LESION=R,A,S OUT=docs/images Slicer --no-splash --disable-settings
        --python-script benchmarks/slicer_pictures.py
        --additional-module-paths LungSegTools BronchialSegments HiPCTVessels ActiveLabeling

RESULTS is what `lungseg segments` wrote for a scan with a lesion. PICTURES=segments picks a part. The HiP-CT vessels
and the nodules to label are generated.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "Testing"))

from journeys import patient
from journeys.run_in_slicer import main, start, tell
from lungseg.imaging.fissure_table import RIGHT_HORIZONTAL


def save(app: Any, name: str) -> None:
    for view in ("3D", "Red", "Green", "Yellow"):
        app.seen(view)
    slicer.util.mainWindow().grab().save(str(Path(os.environ["OUT"], f"slicer-{name}.jpg")), "JPG", 85)


def chest(app: Any, _: Path) -> None:
    app.load_volume(Path(os.environ["CT"]))
    first = app.open("LungSegTools")
    app.run(first.ui.segmentButton, False)
    save(app, "chest")


def segments(app: Any, _: Path) -> None:
    panel = app.open("BronchialSegments")
    ui = panel.ui
    app.run(ui.openButton, Path(os.environ["RESULTS"]))
    app.select_row(ui.fissureTree, panel.lobes.fissures.items[RIGHT_HORIZONTAL])
    save(app, "lobes")
    app.select_row(ui.segmentTree, panel.review.list.items["segments", 2])
    app.type("J")
    save(app, "segments")
    app.select_row(ui.vesselTree, panel.vessels.list.items["segments", 1])
    save(app, "arteries")
    app.press(ui.lesionButton)
    app.click("Red", np.array(os.environ["LESION"].split(","), float))
    app.finish(panel)
    app.fill(ui.fev1Box, 2.4)
    save(app, "plan")
    app.reach(ui.routeBox)
    save(app, "route")
    ui.routeLabel.linkActivated("2")
    save(app, "scope")


def vessels(app: Any, folder: Path) -> None:
    from lungseg.vessels.phantom import write_sample

    write_sample(folder / "lung")
    panel = app.open("HiPCTVessels")
    app.fill(panel.ui.imageEdit, folder / "lung" / "image.tif")
    app.run(panel.ui.openButton)
    app.run(panel.ui.importButton, folder / "lung" / "labels.tif", False)
    app.press(panel.ui.suggestButton)
    app.wait(lambda: panel.logic.suggester.overlays >= 2)
    app.click("Red", middle := panel.logic.image.grid.to_ras((35, 64, 64)))
    app.press(panel.ui.acceptAllButton)
    app.press(panel.ui.show3dButton)
    app.click("Red", middle + np.array([0, 0, 0.005]))
    save(app, "vessels")


def labelling(app: Any, folder: Path) -> None:
    from lungseg.active.example import write_example

    panel = app.open("ActiveLabeling")
    app.fill(panel.ui.annotatorEdit, "reader-1")
    app.run(
        panel.ui.createFromTableButton,
        write_example(folder / "nodules"),
        patient.new_folder(folder / "study"),
    )
    for key in "N2":
        app.type(key)
    save(app, "labelling")


def take_pictures(folder: Path) -> bool:
    app = start()
    for part in (chest, segments, vessels, labelling):
        if part.__name__ in os.environ.get("PICTURES", part.__name__):
            part(app, folder)
            app.start_afresh()
    tell("\n".join(app.errors))
    return bool(app.errors)


qt.QTimer.singleShot(0, lambda: main(take_pictures))
