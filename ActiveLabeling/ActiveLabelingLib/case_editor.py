"""The part of the panel that renames, removes and restores the case that is selected in the list."""

from ActiveLabelingLib.case_list import CaseList
from lungseg.active.records import Case, Status
from lungseg.extension.panel import Panel


class CaseEditor:
    def __init__(self, panel: Panel, cases: CaseList) -> None:
        self._panel, self._ui, self._cases = panel, panel.ui, cases
        self._filled: tuple[str, str] | None = None
        self._ui.caseTable.connect("itemSelectionChanged()", panel.request_refresh)
        panel.on_click(self._ui.saveCaseButton, self._save)
        panel.on_click(self._ui.removeButton, self._remove_or_restore)

    @property
    def _case(self) -> Case | None:
        return self._cases.selected or self._panel.logic.case

    def refresh(self) -> None:
        ui, case = self._ui, self._case
        is_removed = case is not None and case.status == Status.REMOVED
        ui.removeButton.enabled, ui.removeButton.text = (
            case is not None,
            "Restore" if is_removed else "Remove",
        )
        for widget in (ui.nameEdit, ui.codeEdit, ui.saveCaseButton):
            widget.enabled = case is not None and not is_removed
        if (texts := (case.name, case.patient) if case else ("", "")) != self._filled:
            ui.nameEdit.text, ui.codeEdit.text = self._filled = texts

    def _save(self) -> None:
        if case := self._case:
            self._panel.say(
                "\n".join(self._panel.logic.edit(case.name, self._ui.nameEdit.text, self._ui.codeEdit.text))
            )

    def _remove_or_restore(self) -> None:
        from lungseg.active.case_edits import restore_case

        if (case := self._case) and case.status == Status.REMOVED:
            restore_case(self._panel.logic.opened(), case.name)
            self._panel.say(f"{case.name} is back.")
        elif case:
            self._panel.logic.remove(case.name)
            self._panel.say(f"{case.name} is removed. It can be restored from the list of removed cases.")
