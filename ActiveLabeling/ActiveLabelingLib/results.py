"""The part of the panel that shows how good the model is and how the readers agree, and exports."""

import importlib.util
import tempfile
from pathlib import Path

import qt
import slicer

from lungseg.active.plots import performance_png
from lungseg.active.records import Round
from lungseg.active.summaries import describe_agreement, describe_round, describe_workload
from lungseg.extension.panel import Panel

# Twice the pixels that it is shown with, for dense screens.
_PLOT_DPI, _PIXEL_RATIO = 170, 2.0


class Results:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui = panel, panel.ui
        self._plotted: list[Round] = []
        panel.on_click(self._ui.exportButton, self._export)

    def refresh(self) -> None:
        ui, study = self._ui, self._panel.logic.study
        if study is None or self._panel.steps.current != ui.resultsStep:
            return
        from lungseg.active.agreement import agreements, workloads

        readers = [*map(describe_agreement, agreements(study)[:1]), *map(describe_workload, workloads(study))]
        ui.readersLabel.text = "\n".join(readers)
        rounds = study.rounds()
        lines = [
            describe_round(done, study.settings) for done in {done.kind: done for done in rounds}.values()
        ]
        tested = [done for done in rounds if done.performance]
        if tested and not importlib.util.find_spec("matplotlib"):
            lines.append("Retrain once on this computer to install what draws the curves.")
            tested = []
        ui.resultsLabel.text = "\n".join(lines) or "No round has run yet."
        ui.plotLabel.visible = bool(tested)
        if tested and tested != self._plotted:
            with tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath) as folder:
                file = Path(folder) / "curves.png"
                file.write_bytes(performance_png(tested, dpi=_PLOT_DPI))
                picture = qt.QPixmap.fromImage(qt.QImage(str(file)))
            picture.setDevicePixelRatio(_PIXEL_RATIO)
            ui.plotLabel.setPixmap(picture)
            self._plotted = tested

    def _export(self) -> None:
        from lungseg.active.exports import export_study

        if folder := qt.QFileDialog.getExistingDirectory(self._panel.parent, "Folder for the tables"):
            written = export_study(self._panel.logic.opened(), folder)
            self._panel.say(f"Wrote {', '.join(written)} to {folder}.")
