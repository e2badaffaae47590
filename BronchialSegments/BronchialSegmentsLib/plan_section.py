"""The step in which lesions are outlined and their resections planned."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import slicer

from BronchialSegmentsLib import display, rich_text
from BronchialSegmentsLib.history import History
from BronchialSegmentsLib.view_switch import ViewSwitch
from lungseg.errors import InputError
from lungseg.extension import views
from lungseg.extension.bindings import set_choices
from lungseg.extension.clicks import Point
from lungseg.extension.panel import Panel

if TYPE_CHECKING:
    from BronchialSegmentsLib.planning import Planner
    from BronchialSegmentsLib.session import Session
    from lungseg.bronchi.lesion import Lesion
    from lungseg.bronchi.planning.result import Plan

# Around the resection in 3D: enough to see the bronchus that it hangs on.
_CONTEXT_MM = 25
# A click this near to one that found nothing insists on it.
_SAME_PLACE_MM = 4.0
_KEYS = {
    "diameterBox": "diameter_mm",
    "marginBox": "margin_mm",
    "planSubsegmentsBox": "plan_subsegments",
    "acrossFissuresBox": "across_fissures",
    "removeEdit": "remove",
    "blockedEdit": "blocked",
    "fev1Box": "fev1",
    "dlcoBox": "dlco",
}
_HINT = "Press New lesion, and click the lesion in a slice view."


def _as_html(plan: "Plan") -> str:
    from lungseg.bronchi.planning.cuts import CUT_COLUMNS
    from lungseg.bronchi.planning.result import OPTION_COLUMNS

    cuts, kept = ([(f"cut:{cut.number}", cut.cells()) for cut in own] for own in (plan.cuts, plan.kept_veins))
    options = [(f"option:{n}", option.cells()) for n, option in enumerate(plan.options)]
    return (
        rich_text.headed_lines(plan.summary())
        + rich_text.linked_rows("Divide", CUT_COLUMNS, cuts, 1)
        + rich_text.linked_rows("Keep", CUT_COLUMNS, kept, 1)
        + rich_text.linked_rows("Click another resection to choose it", OPTION_COLUMNS, options, 0)
    )


class PlanSection:
    def __init__(self, panel: Panel, switch: ViewSwitch, history: History) -> None:
        self._panel, self._ui, self._logic, self._switch = panel, panel.ui, panel.logic, switch
        ui, record = panel.ui, panel.logic.record
        self._segments: dict[str, str] = {}
        self._names: list[str] = []
        self._shown: Plan | None = None
        self._framed: tuple[object, str] | None = None
        self._refused_ras: Point | None = None
        for name, key in _KEYS.items():
            panel.bind(getattr(ui, name), key, None, record)
        panel.bind(ui.lesionSelector, "lesion", self._link, record)
        panel.bind(ui.lesionSegmentBox, "lesion_segment", self._link, record)
        self._tools = (
            (ui.lesionButton, "Click the middle of the lesion in a slice view.", self._outline),
            (
                ui.outlineButton,
                "Click a part that the outline lacks, or one that it should leave out.",
                self._correct,
            ),
            (ui.ballButton, "Click the centre of the lesion in a slice view.", self._place_ball),
        )
        for (button, prompt, use), keys in zip(self._tools, ("L", "K", None), strict=True):
            panel.on_click(button, partial(panel.pick, button, prompt, use, slices_only=True), keys)
        panel.on_click(ui.lesionPaintButton, self._paint)
        panel.on_click(ui.lesionUndoButton, lambda: self._planner.undo())
        panel.on_click(ui.lesionDeleteButton, self._delete)
        history.let_undo(ui.planStep, ui.lesionUndoButton)
        ui.lesionBox.connect("activated(int)", lambda n: panel.attempt(self._planner.choose, self._names[n]))
        ui.planLabel.connect("linkActivated(QString)", lambda link: panel.attempt(self._follow, link))

    @property
    def _planner(self) -> "Planner":
        return self._logic.session.planner

    def refresh(self, session: "Session | None") -> None:
        ui = self._ui
        has_segments = session is not None and bool(session.case.divisions)
        self._panel.steps.allow(has_segments, ui.planStep)
        ui.planStep.enabled = has_segments and not self._logic.busy
        for button, *_ in self._tools:
            button.checked = self._panel.is_picking(button)
        if session is None or not has_segments:
            return
        planner = session.planner
        if reason := self._logic.outdated():
            planner.suspend(reason)
        else:
            planner.update(session.case, self._panel.request_refresh)
        self._offer_segments(session)
        if planner.names != self._names:
            self._names = planner.names
            set_choices(ui.lesionBox, {name: name for name in self._names})
        ui.lesionBox.setCurrentIndex(ui.lesionBox.findData(planner.chosen))
        ui.lesionBox.enabled = ui.lesionDeleteButton.enabled = bool(self._names)
        plan = planner.plan
        ui.outlineButton.enabled = ui.lesionPaintButton.enabled = plan is not None
        ui.lesionUndoButton.enabled = planner.can_undo
        waiting = "Planning\N{HORIZONTAL ELLIPSIS}" if planner.is_working else _HINT
        problem = planner.problem and rich_text.headed_lines([("No plan", planner.problem)])
        ui.planLabel.text = _as_html(plan) if plan else problem or waiting
        if plan is not self._shown:
            self._shown = plan
            if plan and self._panel.steps.current == ui.planStep:
                self.show(again=False)
            else:
                self._switch.show(self._switch.current)

    def _offer_segments(self, session: "Session") -> None:
        ui, lesion, segments = self._ui, session.record.node("lesion"), {}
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
        ui.diameterBox.visible = ui.diameterLabel.visible = bool(lesion and lesion.IsA("vtkMRMLMarkupsNode"))

    def show(self, *, again: bool = True) -> None:
        """Point the views at the plan; unless `again`, only if they were last pointed at another."""
        plan, record = self._planner.plan, self._logic.record
        if plan is None:
            return
        self._switch.show("plan")
        lesion, framed = (self._planner, plan.name), self._framed or (None, None)
        if again or lesion != framed[0]:
            views.centre_slices(plan.lesion.centre_ras)
        if again or (lesion, plan.chosen.name) != framed:
            views.frame_nodes(*filter(None, map(record.node, display.PLAN_ROLES)), margin_mm=_CONTEXT_MM)
        self._framed = lesion, plan.chosen.name

    def _link(self) -> None:
        if self._logic.session:
            self._planner.link(self._logic.record.node("lesion"))

    def _outline(self, points: list[Point]) -> None:
        from BronchialSegmentsLib import lesions
        from lungseg.bronchi.lesion import NoLesion

        session, point, refused = self._logic.current(), points[0], self._refused_ras
        if session.record.node("ct") is None:
            self._place_ball(points)
            return
        insist = refused is not None and bool(np.linalg.norm(np.subtract(point, refused)) < _SAME_PLACE_MM)
        find, find_anyway = (lesions.clicked(session.record, point, insist=own) for own in (insist, True))

        def work() -> "Lesion":
            try:
                return find()
            except NoLesion as error:
                find_anyway()
                raise InputError(
                    f"{error} If it is a lesion, press New lesion and click it again."
                ) from error

        def take(lesion: "Lesion") -> None:
            self._refused_ras = self._framed = None
            session.planner.add(lesion)
            self._panel.say("Scroll through the outline, and correct it where it is wrong.")

        self._refused_ras = point
        self._logic.start_thread("Outlining the lesion", work, take)

    def _correct(self, points: list[Point]) -> None:
        from BronchialSegmentsLib import lesions

        session = self._logic.current()
        if (plan := session.planner.plan) is None:
            raise InputError("This lesion is being planned again; wait for that, and click again.")

        def take(lesion: "Lesion") -> None:
            session.planner.correct(plan.lesion, lesion)
            self._panel.say(
                f"The outline holds {lesion.volume_ml:.2f} mL, no longer {plan.lesion.volume_ml:.2f}."
            )

        work = lesions.clicked(session.record, points[0], plan.lesion)
        self._logic.start_thread("Outlining the lesion", work, take)

    def _place_ball(self, points: list[Point]) -> None:
        from BronchialSegmentsLib import lesions

        self._planner.link(lesions.point_node(self._logic.current().record, points[0]))
        self._panel.say("The lesion is taken as a ball; set its diameter.")

    def _paint(self) -> None:
        from BronchialSegmentsLib import lesions

        session = self._logic.current()
        record, planner = session.record, session.planner
        node = record.node("lesion") if record["linked_lesion"] == planner.chosen else None
        if not (node and node.IsA("vtkMRMLSegmentationNode")):
            node = lesions.paint_node(record, planner.plan.lesion, session.case.grid)
            planner.link(node, planner.chosen)
        display.hide(record)
        node.SetDisplayVisibility(True)
        views.open_in_segment_editor(node, record.node("ct"), record["lesion_segment"] or "lesion_1")

    def _delete(self) -> None:
        if slicer.util.confirmOkCancelDisplay(
            "Delete this lesion's outline and its plan?", "BronchialSegments"
        ):
            self._planner.delete()

    def _follow(self, link: str) -> None:
        (kind, _, key), plan = link.partition(":"), self._planner.plan
        if plan and kind == "option":
            self._logic.record["remove"] = plan.options[int(key)].name
        elif plan:
            point = np.array(next(c for c in (*plan.cuts, *plan.kept_veins) if c.number == key).point_ras)
            views.centre_slices(point)
            views.frame_in_3d(point - _CONTEXT_MM, point + _CONTEXT_MM)
