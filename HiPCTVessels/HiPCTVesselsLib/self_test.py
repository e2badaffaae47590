"""A check of the installation that users can run inside Slicer. It works in a temporary folder."""

import tempfile
from pathlib import Path

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from HiPCTVesselsLib.logic import HiPCTVesselsLogic
from lungseg.extension.requirements import ensure_requirements


class HiPCTVesselsTest(ScriptedLoadableModuleTest):
    minutes = 0.5

    def runTest(self) -> None:
        ensure_requirements("vessels")
        from lungseg.vessels.phantom import write_sample
        from lungseg.vessels.scores import score_mask
        from lungseg.vessels.stores.opening import open_source

        self.delayDisplay("Learning generated vessels; this takes about a minute")
        logic = HiPCTVesselsLogic()
        before = {key: logic.state[key] for key in logic.defaults}
        with tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath, ignore_cleanup_errors=True) as name:
            folder = Path(name)
            write_sample(folder)
            try:
                for key, value in {**logic.defaults, "minutes": self.minutes}.items():
                    logic.state[key] = value
                for step in (
                    lambda: logic.open(str(folder / "image.tif"), folder / "project"),
                    lambda: logic.import_labels(str(folder / "labels.tif"), complete=True),
                    logic.train,
                    logic.predict,
                    logic.measure,
                ):
                    step()
                    logic.wait()
                scores = score_mask(
                    open_source(folder / "project/vessels.ome.zarr"), open_source(folder / "truth.tif")
                )
                assert (scores["dice"] or 0) > 0.7, "The vessels were not learnt."
                assert logic.results.summaries["vessel"]["branch_points"], "No branch point was found."
            finally:
                logic.close()
                for key, value in before.items():
                    logic.state[key] = value
        self.delayDisplay("Test passed")
