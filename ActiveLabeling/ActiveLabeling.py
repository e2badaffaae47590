"""Label the cases that teach a model most."""

from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from ActiveLabelingLib.logic import ActiveLabelingLogic
from ActiveLabelingLib.self_test import ActiveLabelingTest
from ActiveLabelingLib.widget import ActiveLabelingWidget

__all__ = ["ActiveLabeling", "ActiveLabelingLogic", "ActiveLabelingTest", "ActiveLabelingWidget"]


class ActiveLabeling(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "ActiveLabeling"
        parent.categories = ["Lung"]
        parent.contributors = ["The LungSegTools project"]
        parent.helpText = (
            "Puts the nodules, scans and HiP-CT regions that a model is least sure of first in a queue. "
            "Create or open a study, press N for the next case and a digit to label it. "
            "Research software, not a medical device."
        )
        parent.acknowledgementText = (
            "The method is ASEM-CAD, from the paper 'Active Semi-Supervised Learning via Bayesian "
            "Experimental Design for Lung Cancer Classification Using Low Dose Computed Tomography Scans'."
        )
