"""A plan in the views: the lesion, its margin, what goes, and where to cut."""

from typing import TYPE_CHECKING

import numpy as np
import slicer

from BronchialSegmentsLib import markers
from BronchialSegmentsLib.display import PLAN_ROLES, ROUTE_ROLES
from BronchialSegmentsLib.records import mirror_node
from lungseg.export.theatre.scene import CUT_COLOUR
from lungseg.extension import nodes, segmentations
from lungseg.extension.state import State
from lungseg.imaging.anatomy import LESION_COLOUR, MARGIN_COLOUR, RESECTION_COLOUR
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.bronchi.planning.result import Plan

# Name, colour, and opacity in 3D. The slices draw each over those before it.
_LOOKS = {
    "resection": ("Resection", RESECTION_COLOUR, 0.25),
    "margin": ("Target margin", MARGIN_COLOUR, 0.2),
    "lesion": ("Lesion", LESION_COLOUR, 1.0),
}
# A cut is a disc that stands out from the lumen by this much.
_DISC_MM = 2.5


def erase(record: State) -> None:
    nodes.remove_nodes(*map(record.node, (*PLAN_ROLES, *ROUTE_ROLES)))


def draw(record: State, plan: "Plan", masks: dict[str, Volume]) -> None:
    for part, (name, colour, opacity) in _LOOKS.items():
        node = mirror_node(record, f"plan_{part}", "vtkMRMLSegmentationNode", f"plan: {name.lower()}")
        segmentations.write_segmentation(masks[part], node, part, {1: (name, colour)})
        node.SetSelectable(False)
        with slicer.util.NodeModify(display := node.GetDisplayNode()):
            display.SetOpacity3D(opacity)
            display.SetOpacity2DFill(0.3 if part == "resection" else 0.0)
            display.SetSliceIntersectionThickness(2)
    if plan.chosen.line_ras:
        _draw_margin(record, plan)
    # A vein to keep has only its number, since a disc on it would read as a cut.
    discs = [
        (cut.point_ras + np.outer([-0.4, 0.4], cut.direction_ras), cut.diameter_mm / 2 + _DISC_MM, CUT_COLOUR)
        for cut in plan.cuts
    ]
    markers.show_tubes(mirror_node(record, "plan_cuts", "vtkMRMLModelNode", "plan: cuts"), discs)
    # Numbers alone, as in the panel's list: at the hilum names would cover each other.
    labels = [
        (cut.point_ras, cut.number + "?" * cut.is_doubtful, cut.is_doubtful)
        for cut in (*plan.cuts, *plan.kept_veins)
    ]
    markers.show_labels(
        mirror_node(record, "plan_names", "vtkMRMLMarkupsFiducialNode", "plan: names"), labels
    )


def _draw_margin(record: State, plan: "Plan") -> None:
    line = mirror_node(record, "plan_line", "vtkMRMLMarkupsLineNode", "plan: margin")
    slicer.util.updateMarkupsControlPointsFromArray(line, np.array(plan.chosen.line_ras))
    line.SetName(f"Margin {plan.chosen.margin_text}")
    line.GetMeasurement("length").SetEnabled(False)  # hundredths of a millimetre would mislead
    line.SetLocked(True)
    # At the cut, where it hides nothing of the lesion.
    for number, text in enumerate(("", plan.chosen.margin_text)):
        line.SetNthControlPointLabel(number, text)
    with slicer.util.NodeModify(display := line.GetDisplayNode()):
        display.SetPropertiesLabelVisibility(False)
        display.SetPointLabelsVisibility(True)
        display.SetSelectedColor(1, 1, 1)
        display.SetGlyphScale(1.0)
        display.SetOccludedVisibility(True)
        display.SetOccludedOpacity(1.0)
