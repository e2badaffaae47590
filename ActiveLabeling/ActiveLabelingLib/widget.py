"""The panel of ActiveLabeling."""

import getpass
from contextlib import suppress
from functools import partial
from pathlib import Path

import qt
import slicer

from ActiveLabelingLib.case_editor import CaseEditor
from ActiveLabelingLib.case_list import ROWS, CaseList
from ActiveLabelingLib.design import Design
from ActiveLabelingLib.logic import ActiveLabelingLogic
from ActiveLabelingLib.new_cases import NewCases
from ActiveLabelingLib.results import Results
from ActiveLabelingLib.teaching import Teaching
from lungseg.active.records import Case, Listing, Round, Status
from lungseg.active.settings import CANNOT_TELL, DONE, MAX_CLASSES, Kind
from lungseg.active.summaries import describe_counts, describe_reading, describe_round
from lungseg.errors import InputError
from lungseg.extension.bindings import set_choices
from lungseg.extension.computing import Computing
from lungseg.extension.panel import Panel
from lungseg.extension.requirements import ensure_requirements, missing_requirements

# These belong to the person at this computer, and must not travel to a colleague in a scene.
_ANNOTATOR_SETTING = "LungSegTools/ActiveLabeling/annotator"
_STUDY_SETTING = "LungSegTools/ActiveLabeling/study"
_LISTINGS = {
    Listing.QUEUE.value: "Queue",
    Listing.FINISHED.value: "Finished",
    Listing.TEST.value: "Test cases",
    Listing.DISPUTED.value: "To adjudicate",
    Listing.SET_ASIDE.value: "Set aside",
    Listing.REMOVED.value: "Removed",
}
_BUTTONS_IN_A_ROW = 3


class ActiveLabelingWidget(Panel):
    logic_class = ActiveLabelingLogic

    def wire(self) -> None:
        ui, logic = self.ui, self.logic
        self.cases, self.new_cases = CaseList(ui.caseTable), NewCases(self, logic, self)
        self._parts = Design(self), CaseEditor(self, self.cases), Results(self), Teaching(self)
        self.computing = Computing(self)
        self._scene_study, self._has_readers = "", False
        self._commented: int | None = None
        logic.on_return = self._take_back

        ui.annotatorEdit.text = qt.QSettings().value(_ANNOTATOR_SETTING) or getpass.getuser()
        logic.set_annotator(ui.annotatorEdit.text)
        ui.annotatorEdit.connect("editingFinished()", lambda: self.attempt(self._rename))
        self.on_click(ui.openButton, self._ask_and_open)

        grid = qt.QGridLayout(ui.classArea)
        grid.setContentsMargins(0, 0, 0, 0)
        self.class_buttons = [qt.QPushButton() for _ in range(MAX_CLASSES)]
        for index, button in enumerate(self.class_buttons):
            button.minimumHeight, button.toolTip = 32, "Give this label and go on"
            grid.addWidget(button, *divmod(index, _BUTTONS_IN_A_ROW))
            self.on_click(button, partial(self._label, index), str(index + 1))
        self.on_click(ui.unsureButton, partial(self._give, CANNOT_TELL), "0")
        ui.commentEdit.connect("returnPressed()", ui.commentEdit.clearFocus)
        # Slicer's slice views use B, F, G, R, S, T and V.
        self.on_click(ui.nextButton, self._next, "N")
        self.on_click(ui.skipButton, self._skip, "K")
        self.on_click(ui.backButton, logic.back, "Backspace")
        self.on_click(ui.undoButton, self._undo, "Ctrl+Z")
        self.on_click(ui.guessButton, logic.reveal_guess, "M")
        self.on_click(ui.windowButton, logic.viewer.toggle_window, "W")

        set_choices(ui.listingBox, _LISTINGS)
        ui.listingBox.connect("currentIndexChanged(int)", self.request_refresh)
        ui.caseTable.connect("cellDoubleClicked(int,int)", self._open_row)
        self.on_click(ui.retrainButton, self.retrain)
        self.bind(ui.autoBox, "retrain_after_batch")

        if not logic.state["study"] and (last := qt.QSettings().value(_STUDY_SETTING)):
            with suppress(InputError):
                self.open(Path(last))

    def cleanup(self) -> None:
        self.logic.cancel()  # a round can take minutes, and loses nothing
        super().cleanup()
        self.logic.close()

    def open(self, folder: Path) -> None:
        self.logic.open(folder)
        self._scene_study = self.logic.state["study"] = str(self.logic.study.folder)
        qt.QSettings().setValue(_STUDY_SETTING, self._scene_study)
        self.steps.open(self.ui.labelStep if self.logic.study.kinds() else self.ui.addStep)

    def ensure_readers(self) -> None:
        """Offer, once, the packages that read images. Someone who only labels needs no PyTorch."""
        if not self._has_readers:
            ensure_requirements(torch=False)
            self._has_readers = True

    def retrain(self) -> None:
        ensure_requirements(*self._extras())
        self.logic.retrain(self.report)

    def refresh(self) -> None:
        try:
            self._follow_the_scene()
        finally:
            self._show_study()
            self._show_case(self.logic.case)
            for part in self._parts:
                part.refresh()

    def _follow_the_scene(self) -> None:
        """A scene that was saved with another study opens it; closing a scene leaves the study open."""
        wanted = self.logic.state["study"]
        if wanted and wanted != self._scene_study:
            self._scene_study = wanted
            self.open(Path(wanted))
        elif self.logic.study and wanted != str(self.logic.study.folder):
            self._scene_study = self.logic.state["study"] = str(self.logic.study.folder)

    def _show_study(self) -> None:
        ui, study = self.ui, self.logic.study
        self.steps.allow(study is not None, ui.addStep, ui.labelStep, ui.resultsStep)
        self.computing.refresh()
        ui.studyLabel.text = study.folder.name if study else "No study is open."
        if study:
            ui.countsLabel.text = describe_counts(study.counts())
            self.cases.show(study.cases(self._listing, limit=ROWS, annotator=self.logic.annotator.name))
        ui.retrainButton.enabled = ui.addRegionsButton.enabled = (
            ui.addCohortButton.enabled
        ) = not self.logic.busy
        ui.addPointButton.checked = self.picker.active

    def _show_case(self, case: Case | None) -> None:
        ui, logic = self.ui, self.logic
        labels = self._labels(case)
        for index, button in enumerate(self.class_buttons):
            button.visible = index < len(labels)
            button.enabled = index < len(labels) and case is not None
            if index < len(labels):
                button.text = f"{index + 1}  {labels[index]}".replace("&", "&&")
        ui.caseLabel.text = case.name if case else "Press Next case to begin."
        ui.unsureButton.enabled = ui.commentEdit.enabled = case is not None and case.kind.is_classified
        if (shown := case.id if case else None) != self._commented:
            self._commented = shown
            ui.commentEdit.clear()
        own = case and logic.annotator.own_reading(case)
        about = case and (logic.description if case.kind.is_classified else case.remark)
        details = [about] if about else []
        if case and case.dispute:
            duty = "Your label is final." if self._adjudicates(case) else "It waits for adjudication."
            details.append(f"Read as {', '.join(map(str, case.dispute))}. {duty}")
        elif case and own and not case.label:
            details.append(f"You gave {own.label}; it needs another reading.")
        ui.detailsLabel.text, ui.detailsLabel.visible = "\n".join(details), bool(details)
        facts = []
        if case:
            facts += ["test case"] * case.is_test
            facts += [f"labelled {case.label}, by {case.labelled_by}"] if case.label else []
            facts += [] if case.entropy is None else [f"doubt {case.entropy:.3f}"]
            facts += [case.guess] if case.guess and logic.guess_is_revealed else []
        ui.factsLabel.text = "; ".join(facts)
        ui.nextButton.enabled = logic.study is not None and (
            not case or bool(case.label or case.dispute or own) or not case.kind.is_classified
        )
        ui.undoButton.enabled = logic.study is not None
        ui.skipButton.enabled = case is not None and case.label is None
        ui.backButton.enabled = logic.can_go_back
        ui.guessButton.enabled = bool(case and case.guess and not logic.guess_is_revealed)
        ui.windowButton.enabled = logic.viewer.has_case

    def _labels(self, case: Case | None) -> tuple[str, ...]:
        """A chest is finished in BronchialSegments, which saves it."""
        if case and not case.kind.is_classified:
            return (DONE,) if case.kind == Kind.REGION else ()
        study = self.logic.study
        return study.settings.classes if study and study.kinds() != [Kind.CHEST] else ()

    @property
    def _listing(self) -> Listing:
        return Listing(self.ui.listingBox.currentData)

    def _adjudicates(self, case: Case) -> bool:
        """Only from that list, so that a reader who goes back to a case does not overrule their colleague."""
        return bool(case.dispute) and self._listing == Listing.DISPUTED

    def _extras(self) -> list[str]:
        return ["vessels"] if Kind.REGION in self.logic.opened().kinds() else []

    def _ask_and_open(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.parent, "The study's folder"):
            self.open(Path(folder))

    def _rename(self) -> None:
        edit = self.ui.annotatorEdit
        edit.text = edit.text.strip() or self.logic.annotator_name
        self.logic.set_annotator(edit.text)
        qt.QSettings().setValue(_ANNOTATOR_SETTING, edit.text)
        edit.clearFocus()  # or the digits would go on into the name

    def _open_row(self, row: int, _column: int) -> None:
        def show() -> None:
            self.ensure_readers()
            if (case := self.cases.at(row)).status == Status.REMOVED:
                raise InputError(f"{case.name} has been removed; restore it first.")
            self.logic.show(case.name)

        self.attempt(show)

    def _next(self, *news: str) -> None:
        self.say("\n".join(news))
        self.ensure_readers()
        listing = self._listing if self._listing in (Listing.TEST, Listing.DISPUTED) else Listing.QUEUE
        case = self.logic.next_case(listing)
        ending = [] if case else [self.logic.annotator.why_no_case()]
        if listing == Listing.DISPUTED and not case:
            ending = ["No case is left for you to adjudicate."]
        elif listing == Listing.TEST and case and not case.is_test:
            ending = ["No test case is left for you; this one is from the queue."]
        self.say("\n".join([*news, *self.logic.set_aside, *ending]))

    def _label(self, index: int) -> None:
        self._give(self._labels(self.logic.case)[index])

    def _give(self, label: str) -> None:
        logic, case = self.logic, self.logic.case
        replaced, is_final = (
            case and logic.annotator.own_reading(case),
            bool(case and self._adjudicates(case)),
        )
        before = logic.label(label, comment=self.ui.commentEdit.text, adjudicate=is_final)
        self.ui.commentEdit.clearFocus()  # or the digits would go on into the comment
        said = describe_reading(
            logic.annotator, logic.opened().case(before.name), None if is_final else replaced
        )
        self._next(f"Saved {said}{f' ({before.guess})' if before.guess else ''}")
        self._retrain_if_due()

    def _skip(self) -> None:
        self.logic.skip()
        self._next()

    def _undo(self) -> None:
        self.ensure_readers()
        case = self.logic.undo()
        now = f"is again {case.status_text}" if case.label or case.dispute else "has no label"
        self.say(f"Undone: {case.name} {now}.")

    def _take_back(self, name: str, done: bool) -> None:
        def finish() -> None:
            self.logic.take_back(name, done)
            self.say(
                f"{name} is done."
                if done
                else f"{name} is saved and skipped; open it from the list to go on."
            )
            self._retrain_if_due()

        slicer.util.selectModule(self.moduleName)
        self.attempt(finish)

    def _retrain_if_due(self) -> None:
        """An annotator's computer that lacks the packages leaves it to one that has them."""
        logic = self.logic
        is_due = logic.state["retrain_after_batch"] and not logic.busy and logic.batch_is_done
        if is_due and not missing_requirements(*self._extras()):
            logic.retrain(self.report, quietly=True)
            self.say(f"{self.status.text}\nThe model is retraining; you can go on.")

    def report(self, rounds: list[Round]) -> None:
        if rounds and self.logic.study:
            lines = [describe_round(done, self.logic.study.settings) for done in rounds]
            self.say("\n".join([*self.logic.job.notes[-3:], *lines]))
