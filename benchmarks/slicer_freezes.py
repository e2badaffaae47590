"""How long each action stops desktop Slicer from answering, from a CT to a reopened scene.

    CT=scan.nii.gz Slicer --no-splash --disable-settings --python-script benchmarks/slicer_freezes.py
        --additional-module-paths LungSegTools BronchialSegments

With SLICES=600 the scan is first resampled to 512 x 512 x 600. A timer ticks every 10 ms, and an action's freeze
is the longest gap between two ticks until its job has ended and its surfaces are drawn. The gap is given by the
clock, and in processor time of the interface's thread, which other programs on the machine do not lengthen.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import qt

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "Testing"))

from journeys.run_in_slicer import main, start, tell
from lungseg.imaging.anatomy import ARTERY


class Stopwatch:
    def __init__(self, app: Any) -> None:
        self._app, self._timer = app, qt.QTimer()
        self._ticks: list[tuple[float, float]] = []
        self._timer.connect("timeout()", self._tick)
        self._timer.start(10)

    def _tick(self) -> None:
        self._ticks.append((time.perf_counter(), time.thread_time()))

    def time(self, name: str, action: Callable[..., object], *arguments: Any) -> None:
        from lungseg.extension import surfaces

        app, self._ticks = self._app, []
        self._tick()
        action(*arguments)
        app.wait(lambda: not (surfaces.pending() or (app.panel and app.panel.logic.busy)), 3600)
        self._tick()
        clock, processor = np.diff(self._ticks, axis=0).max(axis=0)
        tell(f"| {name} | {clock:.1f} | {processor:.1f} | {self._ticks[-1][0] - self._ticks[0][0]:.1f} |")
        assert not (app.panel and app.panel.status.is_error), app.panel.status.text


def load(path: Path, slices: int) -> Any:
    from lungseg.extension.nodes import add_volume
    from lungseg.imaging.ct import read_ct
    from lungseg.imaging.resample import resample
    from lungseg.imaging.volume import Grid

    ct = read_ct(path)
    if slices:
        shape = np.array([slices, 512, 512])
        ct = resample(
            ct,
            Grid(tuple(shape.tolist()), ct.grid.index_to_ras @ np.diag([*(ct.grid.shape / shape), 1])),
            linear=True,
        )
    tell(f"{ct.grid.shape[::-1]} voxels\n| Action | Freeze, s | In processor time, s | All of it, s |")
    return add_volume(ct, "Chest")


def measure(folder: Path) -> bool:
    from journeys import patient

    app = start()
    load(Path(os.environ["CT"]), int(os.environ.get("SLICES", 0)))
    timed = Stopwatch(app).time
    first = app.open("LungSegTools")
    timed("Segment", app.run, first.ui.segmentButton, False)
    app.press(first.ui.editButton)
    app.take_tool("Erase", "lobes_3")
    lobe = first.logic.results["lobes"].GetSegmentation().GetSegment("lobes_3")
    app.stroke("Red", lobe.GetRepresentation("Closed surface").GetCenter())
    timed("Come back from editing a lobe", app.open, "LungSegTools")
    timed("Export lungs and lobes", app.run, first.ui.exportButton, patient.new_folder(folder / "chest"))
    timed("Go on to the segments", app.press, first.ui.segmentsButton)
    panel = app.panel
    for lobe, (one, other) in {"RUL": (1, 3), "RLL": (8, 10), "LLL": (15, 18)}.items():
        app.select_row(panel.ui.segmentTree, panel.review.list.items["segments", one])
        app.type("W")
        timed(f"Swap two names in the {lobe}", app.click, "Red", patient.on_bronchus(panel, other))
    timed("Undo", app.type, "Ctrl+Z")
    timed("Show the lobes", app.select_row, panel.ui.fissureTree, panel.lobes.fissures.items[3])
    app.type("U")
    off_fissure = np.array(app.view("Red").mrmlSliceNode().GetSliceToRAS().MultiplyPoint((0, 0, 8, 1))[:3])
    app.click("Red", off_fissure)
    timed("Move a fissure", app.click, "Red", off_fissure, "Right")
    timed("Show the vessels", app.reach, panel.ui.vesselTree)
    app.press(panel.ui.veinButton)
    timed("Make an artery a vein", app.click, "Red", patient.on_vessel(panel.logic.session.case, ARTERY, 9))
    app.press(panel.ui.ballButton)
    lesion_ras = panel.logic.session.case.virtual_branches[1][-1] - [0, 0, 15]
    timed("Plan", app.click, "Red", lesion_ras)
    timed("Find routes", app.reach, panel.ui.routeBox)
    timed("Measure", app.reach, panel.ui.measuresTable)
    app.press(panel.ui.bordersEditButton)
    app.take_tool("Paint", "segments_2")
    app.stroke("Red", lesion_ras)
    timed("Come back from painting a border", app.open, "BronchialSegments")
    timed("Export the segments", app.run, panel.ui.exportButton, patient.new_folder(folder / "segments"))
    timed("Save the scene", app.save_scene, folder / "scene.mrb")
    timed("Close the scene", app.close_scene)
    timed("Reopen the scene", app.open_scene, folder / "scene.mrb")
    app.close_scene()
    timed("Open the exported results", app.run, panel.ui.openButton, folder / "segments")
    tell("\n".join(app.errors))
    return bool(app.errors)


qt.QTimer.singleShot(0, lambda: main(measure))
