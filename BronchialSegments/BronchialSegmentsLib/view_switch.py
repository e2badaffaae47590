"""The box at the foot of the panel that says what the views show."""

from typing import TYPE_CHECKING, Any

import qt

from BronchialSegmentsLib import display
from lungseg.extension import views
from lungseg.extension.bindings import set_choices
from lungseg.extension.panel import Panel
from lungseg.imaging.anatomy import TABLES
from LungSegToolsLib.results import show_ct

if TYPE_CHECKING:
    from BronchialSegmentsLib.session import Session

# The names find new places when the 3D view has stood still for this long.
_CAMERA_REST_MS = 200
_USUAL_DEGREES, _BOX_LETTERS = 30.0, 13
# Every view shows one of these.
_ANCHORS = ("bronchi", "shown_airways")


class ViewSwitch:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._logic = panel, panel.logic
        self._shown: tuple[Any, Any] = (None, None)
        # The row that stands out in the views.
        self.selection: display.Selection | None = None
        # Those whose vessels are shown in 3D; none stands for all.
        self.vessel_lobes: set[int] = set()
        self.box = qt.QComboBox()
        self.box.toolTip = "What the views show"
        panel.status.add(self.box)
        self._names_timer = panel.timer(self._spread_names, _CAMERA_REST_MS)
        self.box.connect("activated(int)", lambda _: panel.attempt(self.show, self.box.currentData))

    @property
    def current(self) -> str:
        return self._logic.state["view"]

    def show(self, view: str) -> None:
        session, earlier = self._logic.session, self.current
        self._logic.state["view"] = view
        if earlier == "scope" and view != earlier:
            for one in views.three_d_views():
                one.cameraNode().SetViewAngle(_USUAL_DEGREES)
        if earlier in display.CLOSE_UPS and view != earlier:
            self._logic.frame_case()
        session.mirror(view)
        plan = session.planner.plan if view == "plan" else None
        parts = [(plan.kind, label) for label in (*plan.location, *plan.chosen.labels)] if plan else []
        lobes = {TABLES[kind][label].lobe for kind, label in parts} or self.vessel_lobes
        display.show(session.record, view, self.selection, lobes)

    def keep_among(self, *fitting: str) -> None:
        """Go to the first of these views, unless one of them is shown."""
        if self.current not in fitting:
            self.show(fitting[0])

    def come_back(self) -> None:
        """Show the case again if another module has hidden it."""
        record = self._logic.record
        if self._shown[0] and not any(n.GetDisplayVisibility() for n in map(record.node, _ANCHORS) if n):
            self.show(self.current)
            if ct := record.node("ct"):
                show_ct(ct)

    def refresh(self, session: "Session | None") -> None:
        box, (earlier_session, _) = self.box, self._shown
        box.visible = session is not None and not self._logic.busy
        self._shown = session, session and session.case
        if session is None:
            return
        offered = {view: display.VIEWS[view] for view in session.views()}
        if list(offered) != [box.itemData(index) for index in range(box.count)]:
            set_choices(box, offered)
            box.minimumContentsLength = _BOX_LETTERS
        if self.current not in offered or earlier_session is not session:
            self.show(self.current if self.current in offered else "tree")
        elif session.mirror(self.current):
            self.show(self.current)
        box.setCurrentIndex(box.findData(self.current))
        for view in views.three_d_views()[:1]:
            if not self._panel.hasObserver(view.cameraNode(), "ModifiedEvent", self._on_camera_moved):
                self._panel.addObserver(view.cameraNode(), "ModifiedEvent", self._on_camera_moved)

    def _on_camera_moved(self, *_: Any) -> None:
        self._names_timer.start()

    def _spread_names(self) -> None:
        from BronchialSegmentsLib.name_labels import draw_names

        session, case = self._shown
        names = session and session.node.GetScene() and session.record.node("names")
        if names and names.GetDisplayVisibility():
            draw_names(session.record, case)
