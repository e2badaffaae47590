"""The step that shows a bronchoscope's way to the chosen lesion."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import qt

from BronchialSegmentsLib import rich_text
from BronchialSegmentsLib.view_switch import ViewSwitch
from lungseg.extension import views
from lungseg.extension.bindings import set_choices
from lungseg.extension.panel import Panel
from lungseg.extension.status import wait_cursor
from LungSegToolsLib.exporting import last_folder

if TYPE_CHECKING:
    from BronchialSegmentsLib.session import Session
    from lungseg.bronchi.routes import Route

# For each millimetre of the fly-through.
_FRAME_MS = 60


class RouteSection:
    def __init__(self, panel: Panel, switch: ViewSwitch) -> None:
        self._panel, self._ui, self._logic, self._switch = panel, panel.ui, panel.logic, switch
        ui = panel.ui
        self._subject: object = None
        self._drawn: Route | None = None
        self._looked: object = None
        self.routes: list[Route] = []
        self._timer = panel.timer(self._advance, _FRAME_MS)
        panel.bind(ui.scopeBox, "scope_mm", None, panel.logic.record)
        panel.on_click(ui.flyButton, self._toggle_flight)
        panel.on_click(ui.outsideButton, self.show)
        panel.on_click(ui.routePagesButton, self._save_pages)
        ui.routeBox.connect("activated(int)", lambda _: panel.attempt(self.show))
        ui.flySlider.connect("valueChanged(int)", lambda _: panel.attempt(self._look))
        ui.routeLabel.connect(
            "linkActivated(QString)", lambda link: panel.attempt(self._go_to_fork, int(link))
        )

    @property
    def route(self) -> "Route | None":
        return self.routes[self._ui.routeBox.currentIndex] if self.routes else None

    def refresh(self, session: "Session | None") -> None:
        ui, view = self._ui, self._switch.current
        has_lesion = session is not None and bool(session.planner.names)
        self._panel.steps.allow(has_lesion, ui.routeStep)
        ui.routeStep.enabled = has_lesion and not self._logic.busy
        is_wanted = self._panel.steps.current == ui.routeStep or view in ("route", "scope")
        plan = session and is_wanted and session.planner.plan
        subject = plan and (plan, session and session.record["scope_mm"])
        if subject != self._subject:
            self._subject, self.routes = subject, []
            try:
                self._find(session)
            finally:
                set_choices(
                    ui.routeBox, {n: f"{n + 1}: by {route.name}" for n, route in enumerate(self.routes)}
                )
        if self.route is not self._drawn:
            self._draw()
        if view != "scope" or self.route is None:
            self.stop()
            self._looked = None
        elif self._looked != (self.route, ui.flySlider.value):
            self._look()
        for widget in (ui.routeBox, ui.flyButton, ui.flySlider, ui.outsideButton, ui.routePagesButton):
            widget.enabled = self.route is not None
        if session and self.route is None:
            ui.routeLabel.text = "No route was found." if plan else "A route needs the lesion's plan."

    def _find(self, session: "Session | None") -> None:
        if session and self._subject and (plan := session.planner.plan):
            from lungseg.bronchi.routes import find_routes

            with wait_cursor():
                self.routes = find_routes(session.case, plan.lesion, scope_mm=session.record["scope_mm"])

    def _draw(self) -> None:
        ui = self._ui
        if (route := self.route) is not None:
            from BronchialSegmentsLib import route_nodes
            from lungseg.bronchi.routes.route import FORK_COLUMNS

            route_nodes.draw(self._logic.record, route)
            forks = [(str(n), fork.cells()) for n, fork in enumerate(route.forks)]
            ui.routeLabel.text = rich_text.headed_lines(
                [("To", self._logic.session.planner.chosen), *route.summary()]
            ) + rich_text.linked_rows("Click a bronchus to look down its fork", FORK_COLUMNS, forks, 3)
            was_blocked = ui.flySlider.blockSignals(True)
            ui.flySlider.maximum, ui.flySlider.value = len(route.fly_through.position_ras) - 1, 0
            ui.flySlider.blockSignals(was_blocked)
            self._switch.show(self._switch.current)
        self._drawn = route

    def show(self) -> None:
        """The whole route, from outside."""
        if self.route is not self._drawn:
            self._draw()
        self._switch.show("route")
        views.frame_nodes(
            *filter(None, map(self._logic.record.node, ("route_line", "plan_lesion"))), margin_mm=15
        )

    def _look(self) -> None:
        from BronchialSegmentsLib import route_nodes

        if route := self.route:
            is_first, self._looked = self._looked is None, (route, self._ui.flySlider.value)
            route_nodes.look_from(self._logic.record, route, self._ui.flySlider.value)
            if is_first or self._switch.current != "scope":
                self._switch.show("scope")

    def _go_to_fork(self, number: int) -> None:
        from BronchialSegmentsLib import route_nodes

        if route := self.route:
            self.stop()
            self._ui.flySlider.value = route_nodes.step_at(route, route.forks[number].camera.position_ras)
            self._look()

    def _toggle_flight(self) -> None:
        slider = self._ui.flySlider
        if not self._ui.flyButton.checked:
            self.stop()
            return
        if slider.value == slider.maximum:
            slider.value = 0
        self._look()
        self._timer.start()

    def _advance(self) -> None:
        slider = self._ui.flySlider
        slider.value += 1
        if slider.value < slider.maximum:
            self._timer.start()
        else:
            self.stop()

    def stop(self) -> None:
        self._timer.stop()
        self._ui.flyButton.checked = False

    def _save_pages(self) -> None:
        suggestion = str(Path(last_folder(), "routes.pdf"))
        if path := qt.QFileDialog.getSaveFileName(
            self._panel.parent, "Save the routes", suggestion, "PDF (*.pdf)"
        ):
            self._logic.start_file_job(
                "lungseg.export.fork_views:write_route_pages",
                lambda _: self._panel.say(f"Saved to {path}."),
                case=replace(self._logic.current().case),
                routes=self.routes,
                path=path,
            )
