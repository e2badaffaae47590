"""Making corrections from the panel, and taking them back. Lobes, bronchi and vessels share one history."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from BronchialSegmentsLib.changes import describe_change
from lungseg.errors import InputError
from lungseg.extension.panel import Panel

if TYPE_CHECKING:
    from BronchialSegmentsLib.session import Change, Session
    from lungseg.bronchi.case import Case


class History:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._logic, ui = panel, panel.logic, panel.ui
        self._buttons = [
            (ui.checkStep, (ui.undoButton, ui.redoButton)),
            (ui.vesselsStep, (ui.vesselsUndoButton, ui.vesselsRedoButton)),
            (ui.lobesStep, (ui.lobesUndoButton, ui.lobesRedoButton)),
        ]
        self._others: list[tuple[Any, tuple[Any, Any]]] = []
        for _, (undo, redo) in self._buttons:
            panel.on_click(undo, self._undo)
            panel.on_click(redo, lambda: self.make("Redone", self._session.redoing()))
            undo.toolTip, redo.toolTip = "Take back the last correction (Ctrl+Z)", "Make it again (Ctrl+Y)"
        for keys, which in (("Ctrl+Z", 0), ("Ctrl+Y", 1), ("Ctrl+Shift+Z", 1)):
            panel.on_keys(keys, partial(self._in_view, which))

    @property
    def _session(self) -> "Session":
        return self._logic.session

    def _in_view(self, which: int) -> Any:
        """From a step without them, the keys lead to the bronchi, so that nothing is undone unseen."""
        steps = [*self._buttons, *self._others]
        own = (buttons[which] for step, buttons in steps if step == self._panel.steps.current)
        return next(own, None) or self._buttons[0][1][which]

    def let_undo(self, step: Any, button: Any) -> None:
        """In this step Ctrl+Z presses a button that has a history of its own."""
        self._others.append((step, (button, None)))

    def refresh(self, session: "Session | None") -> None:
        for _, (undo, redo) in self._buttons:
            undo.enabled = bool(session and session.record["undo"]) or self._panel.picker.collects
            redo.enabled = bool(session and session.record["redo"])

    def check_in_place(self) -> None:
        """A click on a tree that is shown somewhere else would correct another branch."""
        bronchi = self._session.record.node("bronchi")
        if reason := self._session.inputs.displacement():
            raise InputError(reason)
        if bronchi and bronchi.GetParentTransformNode():
            raise InputError(
                "The bronchi are under a transform; remove it in the Data module, and try again."
            )

    def correct(self, *corrections: Any) -> None:
        self.make("Corrected", self._session.correcting(*corrections))

    def make(
        self, done: str, change: "Change", describe: "Callable[[str, Case, Case], str]" = describe_change
    ) -> None:
        before = self._session.case

        def take(case: "Case") -> None:
            change.take(case)
            self._panel.say(describe(done, before, case))

        self._logic.start_thread("Drawing the borders", change.work, take)

    def _undo(self) -> None:
        if not self._panel.picker.collects:
            self.make("Undone", self._session.undoing())
        elif self._panel.picker.take_back_point():
            self._panel.say("The last point is taken back; go on clicking, or press Esc.")
        else:
            self._panel.put_tool_down()
