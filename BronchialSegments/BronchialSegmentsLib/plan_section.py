"""The part of the panel in which a resection is planned."""

import html
from typing import TYPE_CHECKING

from BronchialSegmentsLib.display import PLAN_ROLES
from BronchialSegmentsLib.view_switch import ViewSwitch
from lungseg.extension.bindings import set_choices
from lungseg.extension.clicks import Point
from lungseg.extension.panel import Panel
from lungseg.extension.status import wait_cursor
from lungseg.extension.views import centre_slices, frame_nodes

if TYPE_CHECKING:
    from BronchialSegmentsLib.session import Session
    from lungseg.bronchi.planning.result import Plan

# Around the resection in 3D: enough to see the bronchus that it hangs on.
_CONTEXT_MM = 25
_KEYS = {
    "lesionSelector": "lesion",
    "lesionSegmentBox": "lesion_segment",
    "diameterBox": "diameter_mm",
    "marginBox": "margin_mm",
    "planSubsegmentsBox": "plan_subsegments",
    "acrossFissuresBox": "across_fissures",
    "removeEdit": "remove",
    "blockedEdit": "blocked",
    "fev1Box": "fev1",
    "dlcoBox": "dlco",
}


def _as_html(plan: "Plan") -> str:
    from lungseg.bronchi.planning.result import OPTION_COLUMNS

    def row(cells: "tuple[str, ...]", first: str = "td", others: str = "td") -> str:
        tags = [first, *[others] * (len(cells) - 1)]
        parts = (
            f'<{tag} align="left" style="padding-right: 6px">{html.escape(cell)}</{tag}>'
            for tag, cell in zip(tags, cells, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    summary = "".join(row(line, "th") for line in plan.summary())
    options = row(OPTION_COLUMNS, "th", "th") + "".join(row(option.cells()) for option in plan.options)
    return "<hr>".join(f'<table cellspacing="4">{rows}</table>' for rows in (summary, options))


class PlanSection:
    def __init__(self, panel: Panel, switch: ViewSwitch) -> None:
        self._panel, self._ui, self._logic, self._switch = panel, panel.ui, panel.logic, switch
        self._segments: dict[str, str] = {}
        for name, key in _KEYS.items():
            panel.bind(getattr(panel.ui, name), key, self._outdate, self._logic.record)
        panel.on_click(panel.ui.lesionButton, self._pick_lesion)
        panel.on_click(panel.ui.planButton, self._plan)

    def refresh(self, session: "Session | None") -> None:
        ui = self._ui
        has_segments = session is not None and bool(session.case.divisions)
        self._panel.steps.allow(has_segments, ui.planStep)
        ui.planStep.enabled = has_segments and not self._logic.busy
        ui.lesionButton.checked = self._panel.is_picking(ui.lesionButton)
        if session is None:
            return
        lesion, segments = session.record.node("lesion"), {}
        if lesion and lesion.IsA("vtkMRMLSegmentationNode"):
            segmentation = lesion.GetSegmentation()
            segments = {
                found: segmentation.GetSegment(found).GetName() for found in segmentation.GetSegmentIDs()
            }
        if segments != self._segments:
            self._segments = segments
            set_choices(ui.lesionSegmentBox, {"": "Choose"} | segments)
            self._panel.request_refresh()
        ui.lesionSegmentBox.visible = ui.lesionSegmentLabel.visible = len(segments) > 1
        ui.diameterBox.visible = ui.diameterLabel.visible = lesion is None or lesion.IsA("vtkMRMLMarkupsNode")
        ui.planButton.enabled = lesion is not None
        plan, was_planned = session.planner.plan, session.record["planned"] and lesion is not None
        ui.planLabel.text = (
            _as_html(plan) if plan else "Press Plan the resection to bring the plan up to date."
        )
        ui.planLabel.visible = bool(plan or was_planned)

    def _outdate(self) -> None:
        if self._logic.session:
            self._logic.session.planner.outdate()

    def _pick_lesion(self) -> None:
        self._panel.pick(
            self._ui.lesionButton, "Click the centre of the lesion in a slice view.", self._place_lesion
        )

    def _place_lesion(self, points: list[Point]) -> None:
        self._logic.session.planner.place_lesion(points[0])
        self._panel.say("Set the lesion's diameter, then press Plan the resection.")

    def _plan(self) -> None:
        session = self._logic.current()
        with wait_cursor():
            session.planner.make(session.case)
        self.show(session)

    def show(self, session: "Session") -> None:
        """Point the views at the plan."""
        self._switch.show("plan")
        if plan := session.planner.plan:
            centre_slices(plan.lesion.centre_ras)
        frame_nodes(*filter(None, map(session.record.node, PLAN_ROLES)), margin_mm=_CONTEXT_MM)
