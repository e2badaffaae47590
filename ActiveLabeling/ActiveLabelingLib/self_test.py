"""The test that Slicer runs from "Reload and Test" and from ctest."""

import tempfile
from pathlib import Path

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from ActiveLabelingLib.logic import ActiveLabelingLogic
from lungseg.extension.requirements import ensure_requirements


class ActiveLabelingTest(ScriptedLoadableModuleTest):
    def runTest(self, **_: object) -> None:
        self.test_a_round_of_labelling()

    def test_a_round_of_labelling(self) -> None:
        ensure_requirements()
        from lungseg.active.case_table import read_cases
        from lungseg.active.example import write_example
        from lungseg.active.intake import create_study, settings_for

        logic = ActiveLabelingLogic()
        with tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath) as name:
            folder = Path(name)
            cases = read_cases(write_example(folder, count=18))
            create_study(folder / "study", cases, settings_for(cases)).close()
            try:
                logic.open(folder / "study")
                logic.set_annotator("self-test")
                self.delayDisplay("Training")
                logic.retrain()
                (done,) = logic.wait()
                assert done.model is not None

                case = logic.next_case()
                assert case is not None
                assert logic.viewer.is_in_view
                logic.label("malignant")
                assert logic.opened().case(case.name).labelled_by == "self-test"
                assert logic.next_case() != case
                assert logic.undo().label is None
            finally:
                logic.close()
        self.delayDisplay("Test passed")
