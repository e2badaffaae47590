"""The part of the panel in which names are checked and corrected."""

from functools import partial
from typing import TYPE_CHECKING, Any

from BronchialSegmentsLib import display
from BronchialSegmentsLib.history import History
from BronchialSegmentsLib.segment_list import SegmentList
from BronchialSegmentsLib.tools import TOOLS, bronchus_name
from BronchialSegmentsLib.view_switch import ViewSwitch
from lungseg.extension import views
from lungseg.extension.clicks import Point
from lungseg.extension.panel import Panel
from lungseg.extension.status import wait_cursor
from lungseg.imaging.anatomy import BRONCHI, LOBES, TABLES

if TYPE_CHECKING:
    from BronchialSegmentsLib.session import Session


class ReviewSection:
    def __init__(self, panel: Panel, switch: ViewSwitch, history: History) -> None:
        self._panel, self._ui, self._logic = panel, panel.ui, panel.logic
        self._switch, self._history = switch, history
        ui = panel.ui
        self._shown: object = None
        self.list = SegmentList(
            ui.segmentTree,
            lambda: panel.attempt(self._on_select),
            lambda lobe, reviewed: panel.attempt(self._session.set_reviewed, lobe, reviewed),
        )
        for name, tool in TOOLS.items():
            panel.on_click(getattr(ui, name), partial(self._toggle_tool, name), tool.key)
        panel.on_click(ui.nextButton, self._next_doubtful, "J")
        panel.on_click(ui.alternativeButton, self._take_alternative, "A")
        panel.on_click(ui.reviewedButton, self._mark_reviewed, "M")
        panel.on_click(ui.resetButton, lambda: history.make("Reset", self._session.resetting(self._lobe)))

    @property
    def _session(self) -> "Session":
        return self._logic.session

    @property
    def _lobe(self) -> int:
        selection = self.list.selection
        return TABLES[selection[0]][selection[1]].lobe if selection else 0

    def refresh(self, session: "Session | None") -> None:
        ui = self._ui
        self._panel.steps.allow(session is not None, ui.checkStep)
        ui.checkStep.enabled = session is not None and not self._logic.busy
        if session is None:
            return
        record = session.record
        case, doubtful, selection = session.case, session.doubtful(), self.list.selection
        if self._shown is not case:
            self._shown = case
            self.list.show(case, doubtful)
        for name, tool in TOOLS.items():
            button = getattr(ui, name)
            button.enabled = not tool.rows or (selection is not None and selection[0] in tool.rows)
            button.checked = self._panel.is_picking(button)
        ui.resetButton.enabled = selection is not None and bool(case.corrections)
        ui.reviewedButton.enabled = selection is not None and self._lobe not in case.reviewed
        ui.bordersEditButton.enabled = record.node("segments") is not None
        ui.nextButton.enabled = bool(doubtful)
        ui.nextButton.text = f"Next uncertain ({len(doubtful)})" if doubtful else "None uncertain"
        bronchus = case.naming.segments[selection[1]] if selection and selection[0] == "segments" else None
        runner_up = bronchus.runner_up if bronchus and bronchus.alternative else None
        ui.alternativeButton.enabled = runner_up is not None
        ui.alternativeButton.text = f"It is {BRONCHI[runner_up].key}" if runner_up else "Second choice"

    def _on_select(self) -> None:
        from BronchialSegmentsLib.markers import focus_ras

        self._panel.put_tool_down()
        self._panel.status.fold_warnings()  # the list needs their room
        selection = self._switch.selection = self.list.selection
        view = self._switch.current
        if selection and self._session:
            self._switch.show("tree" if view not in display.MAPS else view)
            if (point := focus_ras(self._session.case, *selection)) is not None:
                views.centre_slices(point)

    def _next_doubtful(self) -> None:
        rows = [("segments", label) for label in self._session.doubtful()]
        current = self.list.selection
        row = rows[(rows.index(current) + 1) % len(rows)] if current in rows else rows[0]
        self.list.select(row)
        self._switch.show("tree")
        name, bronchus = bronchus_name(row), self._session.case.naming.segments[row[1]]
        if bronchus.status != "found":
            self._panel.say(f"No bronchus was found for {name}. If you see it, identify it or draw it.")
        else:
            rival = f"; it could be {BRONCHI[bronchus.runner_up].key}" if bronchus.runner_up else ""
            self._panel.say(f"{name} ({BRONCHI[row[1]].name}) is {bronchus.confidence:.0%} sure{rival}.")

    def _take_alternative(self) -> None:
        _, label = self.list.selection or ("", 0)
        self._history.correct(*self._session.case.naming.segments[label].alternative)

    def _mark_reviewed(self) -> None:
        self._session.set_reviewed(self._lobe, True)
        waiting = [lobe for lobe in LOBES if lobe in self._session.case.naming.lobes]
        waiting = [lobe for lobe in waiting if lobe not in self._session.case.reviewed]
        if waiting:
            self.list.select(("lobes", waiting[0]))
        else:
            self._panel.say("Every lobe is reviewed.")

    def _toggle_tool(self, name: str) -> None:
        selection = self.list.selection
        self._history.check_in_place()
        self._switch.show("tree")
        self._panel.pick(
            getattr(self._ui, name),
            TOOLS[name].prompt.format(bronchus_name(selection)),
            partial(self._use_tool, name, selection),
            curve=name == "drawButton",
        )

    def _use_tool(self, name: str, selection: Any, points: list[Point]) -> None:
        if make := TOOLS[name].correction:
            self._history.correct(make(self._session.case, selection, points))
            return
        with wait_cursor():
            volume_ml = self._session.show_territory(points[0])
        self._switch.show("territory")
        self._panel.say(f"This branch supplies {volume_ml:.0f} mL.")
