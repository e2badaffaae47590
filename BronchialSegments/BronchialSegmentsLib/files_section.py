"""The parts of the panel that open results, go through a review list, and exchange corrections."""

from pathlib import Path
from typing import TYPE_CHECKING

import qt

from BronchialSegmentsLib.history import History
from lungseg.bronchi.corrections import read_corrections, write_corrections
from lungseg.errors import InputError
from lungseg.extension.bindings import set_choices
from lungseg.extension.panel import Panel
from lungseg.extension.requirements import ensure_requirements
from LungSegToolsLib.exporting import ExportControls, choose_folder, last_folder

if TYPE_CHECKING:
    from BronchialSegmentsLib.session import Session
    from lungseg.cohort.review import ReviewItem

_JSON = "Corrections (*.json)"


class FilesSection:
    def __init__(self, panel: Panel, history: History) -> None:
        self._history = history
        self._panel, self._ui, self._logic = panel, panel.ui, panel.logic
        ui = panel.ui
        self._export = ExportControls(panel, self._logic.export, documents=True)
        self._items: list[ReviewItem] = []
        self._list_path = ""
        panel.on_click(ui.openButton, self._open)
        panel.on_click(ui.saveNextButton, self._save_and_go_on, "Ctrl+Return")
        panel.on_click(ui.loadCorrectionsButton, self._load_corrections)
        panel.on_click(ui.saveCorrectionsButton, self._save_corrections)
        ui.caseBox.connect("activated(int)", lambda index: panel.attempt(self._go_to, index))

    def refresh(self, session: "Session | None") -> None:
        ui, busy = self._ui, self._logic.busy
        self._panel.steps.allow(session is not None, ui.resultsStep)
        ui.resultsStep.enabled = session is not None and not busy
        ui.openButton.enabled = ui.listSection.enabled = not busy
        self._export.refresh(session and (session.case, session.record["plans"]))
        ui.saveCorrectionsButton.enabled = bool(session and session.case.corrections)
        try:
            self._read_list()
        except InputError:
            self._panel.say("The review list of this scene was not found; open its folder again.", error=True)
        ui.listSection.visible = bool(self._items)
        position = self._position()
        ui.caseBox.setCurrentIndex(position)
        ui.caseBox.toolTip = self._items[position].reason if position >= 0 else ""
        ui.saveNextButton.enabled = position >= 0
        ui.saveNextButton.text = "Save and next" if position + 1 < len(self._items) else "Save"

    def _read_list(self) -> None:
        if self._list_path != self._logic.state["review_list"]:
            self._list_path, self._items = self._logic.state["review_list"], []
            if self._list_path:
                from lungseg.cohort.review import read_review_list

                self._items = read_review_list(self._list_path)
            count = len(self._items)
            set_choices(
                self._ui.caseBox, {n: f"{n + 1} of {count}: {i.case}" for n, i in enumerate(self._items)}
            )

    def _position(self) -> int:
        """Where the open case is in the review list, or -1."""
        folder = self._logic.record["folder"]
        return next((n for n, item in enumerate(self._items) if str(item.folder.absolute()) == folder), -1)

    def _open(self) -> None:
        ensure_requirements(torch=False)
        self._panel.preload.start()
        folder = choose_folder(self._panel, "Open the results of a case or a batch")
        from lungseg.cohort.review import REVIEW_FILE

        if folder and (folder / REVIEW_FILE).exists():
            self._list_path, self._logic.state["review_list"] = "", str(folder)
            self._read_list()
            if not self._items:
                raise InputError("No case of this batch is waiting for review.")
            self._go_to(0)
        elif folder:
            self._logic.open_results(folder)

    def _save_and_go_on(self) -> None:
        self._go_to(self._position() + 1)

    def _go_to(self, index: int) -> None:
        """Save the case of the list that is open, if it has changed, and put another in its place."""
        logic, position = self._logic, self._position()

        def go() -> None:
            if index >= len(self._items):
                self._panel.say("Saved. That was the last case of the list.")
            elif index != position:
                item = self._items[index]
                logic.open_results(
                    item.folder, close_current=position >= 0, then=lambda: self._panel.say(item.reason)
                )

        if position >= 0 and logic.current().case and not logic.record["is_saved"]:
            logic.export(logic.record["folder"], then=go)
        else:
            go()

    def _load_corrections(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(
            self._panel.parent, "Load corrections", last_folder(), _JSON
        ):
            corrections = read_corrections(path)
            said = f"Loaded {len(corrections)} corrections; Undo brings back the earlier ones."
            self._history.make(said, self._logic.session.replacing(corrections), lambda done, *_: done)

    def _save_corrections(self) -> None:
        suggestion = str(Path(last_folder(), "corrections.json"))
        if path := qt.QFileDialog.getSaveFileName(self._panel.parent, "Save corrections", suggestion, _JSON):
            write_corrections(path, self._logic.session.case.corrections)
            self._panel.say(f"Saved to {path}.")
