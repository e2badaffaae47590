"""The LungSegTools panel."""

import qt
import slicer

from lungseg.chest.stage_table import STAGES
from lungseg.extension.bindings import set_choices
from lungseg.extension.computing import Computing
from lungseg.extension.panel import Panel
from lungseg.extension.requirements import ensure_requirements
from lungseg.extension.status import wait_cursor
from lungseg.imaging.anatomy import LOBES
from lungseg.imaging.fissure_table import FISSURES
from lungseg.networks import registry
from LungSegToolsLib import resected, vessel_views, weights
from LungSegToolsLib.exporting import ExportControls
from LungSegToolsLib.fissure_list import FissureList
from LungSegToolsLib.logic import LungSegToolsLogic
from LungSegToolsLib.measures_table import MeasuresTable
from LungSegToolsLib.tasks import doubted_lobes


class LungSegToolsWidget(Panel):
    logic_class = LungSegToolsLogic

    def wire(self) -> None:
        ui = self.ui
        self._shown_results: tuple[object, ...] = ()
        self.bind(ui.ctSelector, "ct", self._show_ct)
        self.bind(ui.resectedEdit, resected.KEY, None, self.logic.resected)
        form = qt.QFormLayout(ui.modelsArea)
        form.setContentsMargins(0, 0, 0, 0)
        form.fieldGrowthPolicy = qt.QFormLayout.AllNonFixedFieldsGrow
        self.model_boxes = {name: qt.QComboBox() for name in STAGES}
        for stage, box in self.model_boxes.items():
            form.addRow(f"{STAGES[stage].title}:", box)
            published = {name: name for name in registry.names(stage)}
            set_choices(box, {"auto": "Best installed", registry.BUILTIN: "Built-in"} | published)
            self.bind(box, stage)
        self.computing = Computing(self)
        self.bind(ui.vesselsBox, "vessels")
        self._offer_views(has_vessels=False)
        self.bind(ui.shownBox, "shown", lambda: self.logic.show(self.logic.state["shown"]))
        self.on_click(ui.segmentButton, self._segment)
        self.on_click(ui.downloadButton, self._download)
        self.on_click(ui.editButton, self._edit)
        self.on_click(ui.segmentsButton, self._go_on)
        self._table = MeasuresTable(ui.measuresTable, self.request_refresh)
        self.fissures = FissureList(ui.fissureTree)
        self._export = ExportControls(self, self.logic.export)

    def enter(self) -> None:
        super().enter()
        self._guarded(self._come_back)

    def _come_back(self) -> None:
        """Show the results again if BronchialSegments has hidden them."""
        results = self.logic.results.values()
        if results and not any(node.GetDisplayVisibility() for node in results):
            self._show_ct()

    def refresh(self) -> None:
        ui, logic = self.ui, self.logic
        results = logic.results
        ui.ctSelector.enabled = ui.modelsSection.enabled = ui.vesselsBox.enabled = not logic.busy
        ui.segmentButton.enabled = ui.resectedEdit.enabled = logic.ct is not None and not logic.busy
        ui.segmentButton.text = "Segment again" if results else "Segment"
        ui.hintLabel.visible = logic.ct is None
        self.computing.refresh()
        self.steps.allow(bool(results), ui.checkStep, ui.exportStep)
        if results and tuple(results.values()) != self._shown_results:
            self.steps.open(ui.checkStep)
        self._shown_results = tuple(results.values())
        self._offer_views(has_vessels=all(kind in results for kind in vessel_views.KINDS))
        ui.editButton.enabled = logic.state["shown"] in results
        self._export.refresh(tuple(results.values()) or None)
        try:
            with wait_cursor():
                if results:
                    logic.reconcile()
                if results and not logic.notices:
                    self._table.show(logic.stamp(logic.ct), logic.measuring)
                else:
                    self._table.show(None)
                if logic.notices:  # the user is told first, and the masks are read in a turn of their own
                    self.request_refresh()
        except Exception:
            self._table.show(None)
            raise
        finally:
            self._show_doubts()

    def _offer_views(self, *, has_vessels: bool) -> None:
        box, state = self.ui.shownBox, self.logic.state
        offered = {name: stage.title for name, stage in STAGES.items()} | (
            vessel_views.VIEWS if has_vessels else {}
        )
        if box.count != len(offered):
            set_choices(box, offered)
            self.request_refresh()
        if self._shown_results and state["shown"] not in offered:
            self.logic.show("lobes")

    def _show_doubts(self) -> None:
        logic, measured = self.logic, self._table.measures
        present = [
            n for n, lobe in LOBES.items() if any(m.structure == lobe for m in measured if m.volume_ml)
        ]
        warnings = logic.warnings
        self.status.warn([*filter(None, [logic.outdated(present) if present else ""]), *warnings])
        self._table.mark([LOBES[lobe].key for lobe in doubted_lobes(warnings)])
        seen = logic.lobes_origin.get("fissures", {}) if present else {}
        doubted = [label for label, fissure in FISSURES.items() if any(fissure.name in w for w in warnings)]
        self.ui.fissureTree.visible = bool(seen)
        self.fissures.show({int(label): share for label, share in seen.items()}, present, doubted)

    def _show_ct(self) -> None:
        # The selector also takes the first volume that is loaded, even before its voxels have been read.
        if self.logic.ct and self.logic.ct.GetImageData() and self.parent.isEntered:
            from lungseg.extension.views import frame_nodes
            from LungSegToolsLib.results import show_ct

            show_ct(self.logic.ct)
            self.logic.show(self.logic.state["shown"])
            if lungs := self.logic.results.get("lungs"):
                frame_nodes(lungs)

    def _segment(self) -> None:
        ensure_requirements()
        weights.offer_weights(self.logic, self.logic.models, lambda: self.logic.segment(then=self._on_done))

    def _on_done(self) -> None:
        self.say("Scroll through the slices, and check the fissures and the edges of the lungs.")

    def _download(self) -> None:
        ensure_requirements(torch=False)
        if names := weights.missing_weights(self.logic.models):
            weights.download(self.logic, names, lambda: self.say(f"Downloaded {', '.join(names)}."))
        else:
            self.say("The chosen models need no download.")

    def _edit(self) -> None:
        from lungseg.extension.views import open_in_segment_editor

        self.logic.show(self.logic.state["shown"])
        open_in_segment_editor(self.logic.results[self.logic.state["shown"]], self.logic.ct)

    def _go_on(self) -> None:
        slicer.util.selectModule("BronchialSegments")
        slicer.util.getModuleWidget("BronchialSegments").start_from(self.logic.ct)
