"""The BronchialSegments panel."""

from functools import partial
from typing import Any

import slicer

from BronchialSegmentsLib import display
from BronchialSegmentsLib.files_section import FilesSection
from BronchialSegmentsLib.logic import BronchialSegmentsLogic
from BronchialSegmentsLib.plan_section import PlanSection
from BronchialSegmentsLib.review_section import ReviewSection
from lungseg.extension.bindings import set_choices
from lungseg.extension.panel import Panel
from lungseg.extension.requirements import ensure_requirements
from lungseg.extension.status import wait_cursor
from LungSegToolsLib import weights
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
        set_choices(
            ui.namingBox, {"global": "Best fit of the whole tree", "paper": "End points (published rule)"}
        )
        set_choices(
            ui.boundariesBox, {"grown": "Tree grown into the lobe", "paper": "Nearest branch (published)"}
        )
        for name, key in _SETTINGS.items():
            self.bind(getattr(ui, name), key)
        self.on_click(ui.findButton, self._find)
        self.on_click(ui.airwaysEditButton, lambda: self._edit(self.logic.state.node("airways")))
        self.on_click(ui.lobesEditButton, lambda: self._edit(self.logic.state.node("lobes")))
        self.on_click(ui.bordersEditButton, lambda: self._edit(self.logic.record.node("segments")))
        self.on_click(ui.measureButton, self._measure)
        self.review = ReviewSection(self)
        self.planning = PlanSection(self, self.review)
        self.files = FilesSection(self)
        self._table = MeasuresTable(ui.measuresTable)
        self._measured_case = self._observed = self._earlier_ct = None

    def enter(self) -> None:
        state = self.logic.state
        super().enter()
        self.review.come_back()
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
        ui.ctSelector.enabled = ui.methodsSection.enabled = not logic.busy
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
        finally:
            if session is None or logic.busy:
                self.put_tool_down()
            for section in (self.review, self.planning, self.files):
                section.refresh(session)
            self._show_remarks(session)

    def _show_remarks(self, session: Any) -> None:
        ui = self.ui
        ui.outdatedLabel.text = self.logic.outdated() if session and not self.logic.busy else ""
        ui.outdatedLabel.visible = bool(ui.outdatedLabel.text)
        ui.warningsLabel.text = "\n".join(session.warnings) if session else ""
        ui.warningsLabel.visible = bool(ui.warningsLabel.text)
        ui.measuresSection.visible = session is not None
        if session is None or session.case is not self._measured_case:
            self._measured_case = None
            self._table.show([])
        if session and session.notices:
            self.say("\n".join([self.status.text, *session.notices]).strip(), error=self.status.is_error)
            session.notices.clear()

    def _on_ct_chosen(self) -> None:
        """Masks chosen just before the CT are its own; those of another CT or case are another patient's."""
        state, ct = self.logic.state, self.logic.state.node("ct")
        if ct is None:
            return
        are_taken = self._earlier_ct or self._observed
        self.logic.select(ct, *(None if are_taken else state.node(role) for role in ("airways", "lobes")))
        self._earlier_ct = ct
        from LungSegToolsLib.results import show_ct

        show_ct(ct)

    def _find(self) -> None:
        needs_ct, find = self.logic.needs_ct, partial(self.logic.find_segments, self._on_found)
        ensure_requirements(torch=needs_ct)
        if needs_ct:
            weights.offer_weights(self.logic, LungSegToolsLogic().models, find)
        else:
            find()

    def _on_found(self) -> None:
        start = "Next doubtful (J)" if self.logic.session.doubtful() else "the first lobe"
        self.say(f"The bronchi are named. Check them, starting with {start}.")

    def _edit(self, node: Any) -> None:
        from lungseg.extension.views import open_in_segment_editor

        display.hide(self.logic.record)
        node.SetDisplayVisibility(True)
        open_in_segment_editor(node, self.logic.state.node("ct"))

    def _measure(self) -> None:
        with wait_cursor():
            self._table.show(self.logic.measures())
        self._measured_case = self.logic.session.case
