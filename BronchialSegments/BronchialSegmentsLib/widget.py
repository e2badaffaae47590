"""The BronchialSegments panel."""

from functools import partial
from importlib import import_module
from typing import Any

import slicer

from BronchialSegmentsLib import display
from BronchialSegmentsLib.files_section import FilesSection
from BronchialSegmentsLib.history import History
from BronchialSegmentsLib.lobes_section import LobesSection
from BronchialSegmentsLib.logic import BronchialSegmentsLogic
from BronchialSegmentsLib.plan_section import PlanSection
from BronchialSegmentsLib.review_section import ReviewSection
from BronchialSegmentsLib.route_section import RouteSection
from BronchialSegmentsLib.vessels_section import VesselsSection
from BronchialSegmentsLib.view_switch import ViewSwitch
from lungseg.extension.bindings import set_choices
from lungseg.extension.computing import Computing
from lungseg.extension.panel import Panel
from lungseg.extension.requirements import ensure_requirements
from lungseg.extension.views import open_in_segment_editor
from LungSegToolsLib import resected, vessel_views, weights
from LungSegToolsLib.logic import LungSegToolsLogic
from LungSegToolsLib.measures_table import MeasuresTable

_SETTINGS = {
    "namingBox": "naming",
    "boundariesBox": "boundaries",
    "virtualBranchBox": "virtual_branch",
    "smoothingBox": "smoothing",
    "subsegmentsBox": "subsegments",
    "splitLeftBox": "split_left",
}


class BronchialSegmentsWidget(Panel):
    logic_class = BronchialSegmentsLogic

    def wire(self) -> None:
        ui = self.ui
        self.bind(ui.ctSelector, "ct", self._on_ct_chosen)
        self.bind(ui.airwaysSelector, "airways")
        self.bind(ui.lobesSelector, "lobes")
        self.bind(ui.arteriesSelector, "arteries")
        self.bind(ui.veinsSelector, "veins")
        set_choices(ui.columnsBox, {"density": "Volume and density", "vessels": "Volume and vessels"})
        self.bind(ui.columnsBox, "columns")
        self.bind(ui.resectedEdit, resected.KEY, None, self.logic.resected)
        set_choices(
            ui.namingBox, {"global": "Best fit of the whole tree", "paper": "End points (published rule)"}
        )
        set_choices(
            ui.boundariesBox, {"grown": "Tree grown into the lobe", "paper": "Nearest branch (published)"}
        )
        for name, key in _SETTINGS.items():
            self.bind(getattr(ui, name), key)
        self.on_click(ui.findButton, self._find)
        self.on_click(ui.updateButton, self._find)
        self.on_click(ui.airwaysEditButton, lambda: self._edit("airways"))
        self.on_click(ui.lobesEditButton, lambda: self._edit("lobes"))
        self.on_click(ui.lobesPaintButton, lambda: self._edit("lobes"))
        self.on_click(ui.bordersEditButton, self._paint_borders)
        self.computing = Computing(self, LungSegToolsLogic().state)
        self.switch, self.history = ViewSwitch(self), History(self)
        self.lobes = LobesSection(self, self.switch, self.history)
        self.review = ReviewSection(self, self.switch, self.history)
        self.vessels = VesselsSection(self, self.switch, self.history)
        self.planning = PlanSection(self, self.switch, self.history)
        self.routes = RouteSection(self, self.switch)
        self.files = FilesSection(self, self.history)
        self._table = MeasuresTable(ui.measuresTable, self.request_refresh, fills_step=True)
        # A first import takes a second or two, which would otherwise come on top of receiving the case.
        self.preload = self.timer(lambda: import_module("BronchialSegmentsLib.session"), 500)
        self._observed = self._earlier_ct = self._session = None

    def enter(self) -> None:
        state = self.logic.state
        super().enter()
        self._guarded(self.logic.reconcile)
        self.switch.come_back()
        self.request_refresh()
        volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        scans = [node for node in volumes if not node.IsA("vtkMRMLLabelMapVolumeNode")]
        if (
            len(scans) == 1
            and self.ui.ctSelector.currentNode() is self.ui.airwaysSelector.currentNode() is None
        ):
            self.attempt(self.logic.select, scans[0], None, state.node("lobes"))

    def start_from(self, ct: Any) -> None:
        """Go on with a CT that LungSegTools has segmented."""
        masks = (ct.GetNodeReference(f"lungseg.{kind}") for kind in ("airways", "lobes"))
        self.attempt(self.logic.select, ct, *masks)
        if not self.logic.busy and (self.logic.record_node is None or self.logic.outdated()):
            self.attempt(self._find)

    def refresh(self) -> None:
        ui, logic = self.ui, self.logic
        self._earlier_ct = logic.state.node("ct")
        has_input = bool(logic.state.node("ct") or logic.state.node("airways"))
        for widget in (
            ui.ctSelector,
            ui.airwaysSelector,
            ui.lobesSelector,
            ui.arteriesSelector,
            ui.veinsSelector,
            ui.methodsSection,
        ):
            widget.enabled = not logic.busy
        ui.resectedEdit.enabled = has_input and not logic.busy
        self.computing.refresh()
        ui.findButton.enabled = has_input and not logic.busy
        ui.findButton.text = (
            "Working..." if logic.busy else "Update segments" if logic.record_node else "Find segments"
        )
        for role in ("airways", "lobes"):
            node = logic.state.node(role)
            getattr(ui, f"{role}EditButton").enabled = bool(node and node.IsA("vtkMRMLSegmentationNode"))
        ui.hintLabel.visible = not has_input
        if logic.record_node is not self._observed:
            self._observed = logic.record_node
            if self._observed and not self.hasObserver(self._observed, "ModifiedEvent", self.request_refresh):
                self.addObserver(self._observed, "ModifiedEvent", self.request_refresh)
        session = None
        try:
            session = logic.session
            if session and not (logic.busy or session.is_transformed):
                session.drop_stray_paint()
        finally:
            if session is None or logic.busy:
                self.put_tool_down()
            for section in (
                self.history,
                self.lobes,
                self.review,
                self.vessels,
                self.planning,
                self.routes,
                self.files,
                self.switch,
            ):
                section.refresh(session)
            if session and session is not self._session:
                self._open_checks(session)
            self._session = session
            self._show_remarks(session)

    def show_step(self) -> None:
        session, step, ui = self.logic.session, self.steps.current, self.ui
        if session is None:
            return
        if step == ui.lobesStep:
            self.switch.keep_among("lobes")
        elif step == ui.checkStep:
            self.switch.keep_among("tree", "territory", *display.MAPS)
        elif step == ui.vesselsStep:
            self.switch.keep_among(*vessel_views.VIEWS)
        elif step == ui.planStep:
            self.planning.show()
        elif step == ui.routeStep:
            self.routes.show()
        elif step == ui.resultsStep and self.switch.current == "scope":
            self.switch.show("segments")

    def exit(self) -> None:
        super().exit()
        self.routes.stop()
        if self._session and self._session.node.GetScene() and self.switch.current == "scope":
            self._guarded(self.routes.show)  # other modules expect the usual camera

    def cleanup(self) -> None:
        self.routes.stop()
        super().cleanup()

    def _show_remarks(self, session: Any) -> None:
        ui, logic = self.ui, self.logic
        outdated = logic.outdated() if session and not logic.busy else ""
        ui.updateButton.visible = bool(outdated) and self.steps.current != ui.findStep
        plan = session and session.planner.plan
        route = self.routes.route if self.steps.current == ui.routeStep else None
        warnings = [outdated, *(route or plan).warnings] if plan else [outdated]
        warnings += session.warnings if session else []
        self.status.warn(list(dict.fromkeys(filter(None, warnings))))
        if session:
            logic.notices += session.notices
            session.notices.clear()
        ui.columnsBox.visible = has_vessels = bool(session and session.case.vessels)
        self._table.choose_columns(vessels=has_vessels and logic.state["columns"] == "vessels")
        if session and not outdated and self.steps.current == ui.resultsStep:
            self._table.show(session.case, logic.measuring)
        else:
            self._table.show(None)

    def _on_ct_chosen(self) -> None:
        """Masks chosen just before the CT are its own; those of another CT or case are another patient's."""
        state, ct = self.logic.state, self.logic.state.node("ct")
        if ct is None:
            return
        are_taken = self._earlier_ct or self._observed
        self.logic.select(
            ct,
            *(None if are_taken else state.node(role) for role in ("airways", "lobes", *vessel_views.KINDS)),
        )
        self._earlier_ct = ct
        from LungSegToolsLib.results import show_ct

        show_ct(ct)

    def _find(self) -> None:
        needs_ct, find = self.logic.needs_ct, partial(self.logic.find_segments, self._on_found)
        ensure_requirements(torch=needs_ct)
        self.preload.start()
        if needs_ct and not all(map(self.logic.state.node, ("airways", "lobes"))):
            weights.offer_weights(self.logic, LungSegToolsLogic().models, find)
        else:
            find()

    def _on_found(self) -> None:
        session = self.logic.session
        self._open_checks(session)
        if session.case.doubts:
            self.say("Look at the lobes that are marked, and move a fissure that lies wrong.")
        else:
            start = "Next uncertain (J)" if session.doubtful() else "the first lobe"
            self.say(f"Check the names, starting with {start}.")

    def _open_checks(self, session: Any) -> None:
        """A wrong lobe makes all its names wrong, so a doubt about one comes first."""
        self.steps.open(self.ui.lobesStep if session.case.doubts else self.ui.checkStep)
        self.request_step()

    def _edit(self, role: str) -> None:
        from lungseg.extension.segmentations import show_in_3d

        node = self.logic.state.node(role)
        display.hide(self.logic.record)
        node.SetDisplayVisibility(True)
        show_in_3d(node)
        open_in_segment_editor(node, self.logic.state.node("ct"))

    def _paint_borders(self) -> None:
        self.switch.show("segments")
        selection = self.review.list.selection
        segment = f"segments_{selection[1]}" if selection and selection[0] == "segments" else ""
        open_in_segment_editor(self.logic.record.node("segments"), self.logic.state.node("ct"), segment)
