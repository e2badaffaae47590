"""A check of the installation that users can run inside Slicer. It adds a phantom and removes nothing."""

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from BronchialSegmentsLib.logic import BronchialSegmentsLogic
from lungseg.bronchi.corrections import Swap
from lungseg.extension.requirements import ensure_requirements
from LungSegToolsLib.self_test import phantom


class BronchialSegmentsTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        ensure_requirements()
        from lungseg.extension.nodes import add_volume
        from lungseg.extension.segmentations import add_segmentation, read_segmentation

        logic = BronchialSegmentsLogic()
        self.delayDisplay("Finding the segments of a generated chest")
        truth = phantom(logic)
        masks = [
            add_segmentation(truth[kind], f"Phantom {kind}", kind, show_3d=False)
            for kind in ("airways", "lobes")
        ]
        logic.select(add_volume(truth["ct"], "Phantom"), *masks)
        logic.find_segments()
        logic.wait()
        session, true_segments = logic.current(), truth["segments"].array

        def agreement() -> float:
            shown = read_segmentation(session.record.node("segments"), "segments", truth["segments"].grid)
            return float((shown.array == true_segments)[true_segments > 0].mean())

        found = agreement()
        assert found > 0.6, "The segments are not the phantom's."
        session.correct(Swap(1, 3))
        assert agreement() < found, "A correction changed nothing."
        session.undo()
        assert agreement() == found, "Undo did not restore the segments."
        self.delayDisplay("Test passed")
