"""Times BronchialSegments on a real case, in the test host: python benchmarks/slicer_click.py RESULTS_FOLDER

A click is timed from the release of the mouse button until the list and the three slice views are drawn.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from lungseg.imaging.resample import resample

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "Testing"))

SLICE_VIEWS = ("Red", "Green", "Yellow")


def start_host(scratch: Path) -> Any:
    from host.application import start

    start(scratch)
    from host.driver import Driver

    driver = Driver()
    sys.excepthook = sys.__excepthook__
    return driver


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def main(folder: Path, scratch: Path) -> None:
    app = start_host(scratch)
    print(f"load the module and its panel: {timed(lambda: app.open('BronchialSegments')):.2f} s")
    from lungseg.extension import surfaces

    panel = app.open("BronchialSegments")
    app.answers.append(folder)
    print(f"open the results: {timed(lambda: (panel.ui.openButton.click(), app.finish(panel))):.1f} s")
    print(f"all 3D surfaces: {timed(surfaces.update_now):.1f} s")
    case = panel.logic.session.case
    print(f"grid {case.grid.shape}, {len(case.tree.branches)} branches")

    def draw() -> None:
        app.settle()
        for name in SLICE_VIEWS:
            app.view(name).forceRender()

    draw()
    seconds: dict[str, list[float]] = {"click": [], "surfaces after it": [], "undo": []}
    # The corrections pile up, as in a hard case, and are then undone one by one.
    for first, second in ((1, 3), (4, 5), (8, 10), (11, 12), (15, 18)):
        for key in "WCN":
            stems = panel.logic.session.case.naming.segments[second].stems
            if not stems:
                continue
            panel.review.list.select(("segments", first))
            app.settle()
            app.type(key)
            app.view("Red").hover(case.tree.branches[stems[0]].middle_ras)
            seconds["click"].append(timed(lambda: (app.view("Red").press(), draw())))
            assert not panel.status.is_error, panel.status.text
            seconds["surfaces after it"].append(timed(surfaces.update_now))
    assert len(panel.logic.session.case.corrections) == len(case.corrections) + len(seconds["click"])
    while panel.ui.undoButton.enabled:
        seconds["undo"].append(timed(lambda: (panel.ui.undoButton.click(), draw())))
        surfaces.update_now()
    for name, values in seconds.items():
        print(
            f"{name}: median {statistics.median(values):.2f} s, longest {max(values):.2f} s of {len(values)}"
        )

    lobe = case.lobes.like(case.lobes.array == 1).trimmed()
    panel.logic.session.planner.place_lesion(lobe.grid.to_ras(np.argwhere(lobe.array).mean(axis=0)))
    app.settle()
    print(f"plan: {timed(lambda: (panel.ui.planButton.click(), draw())):.1f} s")
    surfaces.update_now()
    print(f"measures: {timed(panel.ui.measureButton.click):.1f} s")
    app.answers.append(scratch / "export")
    print(f"export: {timed(lambda: (panel.ui.exportButton.click(), app.finish(panel))):.1f} s")
    assert not panel.status.is_error, panel.status.text
    saved = panel.logic.session.case
    print(f"save the scene: {timed(lambda: app.save_scene(scratch / 'scene.mrb')):.1f} s")
    print(f"close the scene: {timed(app.close_scene):.1f} s")
    print(f"reopen the scene: {timed(lambda: app.open_scene(scratch / 'scene.mrb')):.1f} s")
    assert np.array_equal(panel.logic.session.case.segments.array, saved.segments.array)
    from BronchialSegmentsLib.records import remove_case

    record = panel.logic.session.record
    print(
        f"take the case out, as a review list does: {timed(lambda: (remove_case(record), app.settle())):.1f} s"
    )
    lungs = case.lobes.trimmed().grid
    air = resample(case.airways, lungs).array == 0
    baseline = timed(lambda: ndimage.distance_transform_edt(air, lungs.spacing_mm, return_indices=True))
    print(f"for comparison, one SciPy distance transform of the lungs' box: {baseline:.1f} s")
    app.quit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
