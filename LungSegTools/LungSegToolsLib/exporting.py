"""The export controls that both chest modules have."""

from collections.abc import Callable
from pathlib import Path

import qt
import slicer

from lungseg.export.format_table import DOCUMENTS, RESULTS, TITLES, file_patterns
from lungseg.extension.bindings import set_choices
from lungseg.extension.jobs import Job
from lungseg.extension.panel import Panel
from lungseg.extension.requirements import ensure_requirements

_LAST_FOLDER = "LungSegTools/LastFolder"


def last_folder() -> str:
    return qt.QSettings().value(_LAST_FOLDER, slicer.app.defaultScenePath)


def choose_folder(panel: Panel, title: str) -> Path | None:
    chosen = qt.QFileDialog.getExistingDirectory(panel.parent, title, last_folder())
    if not chosen:
        return None
    qt.QSettings().setValue(_LAST_FOLDER, str(Path(chosen).parent))
    return Path(chosen)


class ExportControls:
    """Wires `formatBox`, `exportButton` and `reportButton` to `export(folder, format)`, which starts a job."""

    def __init__(self, panel: Panel, export: Callable[[Path, str], None], *, documents: bool = False) -> None:
        """The `documents` show a case and its plans."""
        self._panel, self._export = panel, export
        self._pending: tuple[Job, Path, str] | None = None
        self._report: Path | None = None
        self._subject: object = None
        set_choices(
            panel.ui.formatBox, TITLES | {name: row.title for name, row in DOCUMENTS.items() if documents}
        )
        panel.bind(panel.ui.formatBox, "format")
        panel.on_click(panel.ui.exportButton, self._start)
        panel.on_click(panel.ui.reportButton, self._open_report)
        panel.logic.job_listeners.append(self._on_job)

    def refresh(self, subject: object) -> None:
        """`subject` is what would be exported, or None. A report is offered only while that stays the same."""
        if subject != self._subject:
            self._subject, self._report = subject, None
        self._panel.ui.exportButton.enabled = subject is not None and not self._panel.logic.busy
        self._panel.ui.reportButton.enabled = self._report is not None

    def _start(self) -> None:
        format = self._panel.logic.state["format"]
        ensure_requirements(torch=False)
        folder = choose_folder(self._panel, "Export into a folder")
        if folder is None:
            return
        # Slicer logs every question, and folders are often named after patients.
        question = "That folder holds an earlier export, perhaps of another patient. Replace it?"
        is_taken = any(any(folder.glob(pattern)) for pattern in file_patterns(format))
        if not is_taken or slicer.util.confirmOkCancelDisplay(question, "LungSegTools"):
            self._export(folder, format)
            self._pending = self._panel.logic.job, folder, format

    def _on_job(self, job: Job) -> None:
        if self._pending and self._pending[0] is job and job.succeeded:
            _, folder, format = self._pending
            self._panel.say("\n".join([f"Exported to {folder}.", *job.notes]))
            if format == RESULTS or (format in DOCUMENTS and not DOCUMENTS[format].needs_dicom):
                self._report = folder / file_patterns(format)[0]

    def _open_report(self) -> None:
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._report)))
