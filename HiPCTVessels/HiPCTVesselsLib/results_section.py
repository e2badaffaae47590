"""The controls for comparing two models, and for measuring and correcting the graph."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt

from HiPCTVesselsLib import texts
from HiPCTVesselsLib.graph_view import COLOURINGS
from HiPCTVesselsLib.logic import HiPCTVesselsLogic
from lungseg.extension.bindings import set_choices
from lungseg.extension.clicks import Point
from lungseg.extension.panel import Panel


class ResultsSection:
    """`run` installs what a job needs, and starts it."""

    def __init__(
        self, panel: Panel, logic: HiPCTVesselsLogic, run: Callable[[Callable[[], None]], None]
    ) -> None:
        self._panel, self._logic, self._run = panel, logic, run
        self._other_models: list[Path] = []
        self._listed: dict[str, str] = {}
        ui = self._ui = panel.ui
        set_choices(ui.colourBox, {**COLOURINGS, "": "The mask instead"})
        panel.bind(ui.colourBox, "colouring", lambda: logic.show_in_3d(region=False))
        panel.bind(ui.wholeBoxBox, "whole_box")
        panel.bind(ui.meshBox, "mesh")
        panel.on_click(ui.otherModelButton, self._add_model)
        panel.on_click(ui.compareButton, self._toggle_comparison)
        panel.on_click(ui.measureButton, lambda: run(logic.measure))
        panel.on_click(
            ui.rootButton, lambda: self._pick(ui.rootButton, "root", "Click near the end to start from.")
        )
        panel.on_click(
            ui.cutButton, lambda: self._pick(ui.cutButton, "cut", "Click the branch to take away.")
        )
        panel.on_click(ui.joinButton, self._pick_join)
        panel.on_click(ui.undoEditButton, lambda: logic.edit_graph(None, []))
        panel.on_click(ui.showFolderButton, self._show_folder)

    def refresh(self) -> None:
        ui, logic, results = self._ui, self._logic, self._logic.results
        project, idle = logic.project, not logic.busy
        models = {str(path): texts.model_name(path) for path in [*logic.models(), *self._other_models]}
        if models != self._listed:
            self._listed = models
            for box, index in ((ui.firstModelBox, 0), (ui.secondModelBox, len(models) - 1)):
                set_choices(box, models)
                box.setCurrentIndex(index)
        ui.compareButton.enabled = idle and len(models) > 1
        ui.compareButton.checked = results.agreement is not None
        ui.compareLabel.text = texts.about_comparison(results.agreement, len(models))
        ui.measureButton.enabled = idle and project is not None and project.prediction.exists()
        ui.measuresLabel.text = texts.about_measures(results.summaries)
        ui.measuresLabel.visible = ui.graphSection.visible = bool(results.summaries)
        ui.graphSection.enabled = idle
        colouring = logic.state["colouring"]
        ui.legendLabel.text = texts.legend(
            colouring, results.graph.colour_by(colouring) if results.graph else None
        )
        for button in (ui.rootButton, ui.cutButton, ui.joinButton):
            button.checked = self._panel.is_picking(button)

    def _add_model(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(self._panel.parent, "Model to compare"):
            self._other_models.append(Path(path))

    def _toggle_comparison(self) -> None:
        if self._logic.results.agreement:
            self._logic.end_comparison()
        else:
            first, second = (
                Path(box.currentData) for box in (self._ui.firstModelBox, self._ui.secondModelBox)
            )
            self._run(lambda: self._logic.compare(first, second))

    def _pick(self, button: Any, action: str, prompt: str, *earlier: Point) -> None:
        self._panel.pick(button, prompt, lambda points: self._logic.edit_graph(action, [*earlier, points[0]]))

    def _pick_join(self) -> None:
        button, prompt = self._ui.joinButton, "Click the vessel to join it to."
        self._panel.pick(
            button, "Click a free end.", lambda points: self._pick(button, "join", prompt, points[0])
        )

    def _show_folder(self) -> None:
        if project := self._logic.project:
            folder = project.measures if project.measures.exists() else project.folder
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(folder)))
