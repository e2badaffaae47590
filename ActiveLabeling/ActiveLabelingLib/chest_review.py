"""Lending a chest to BronchialSegments, with a bar there whose buttons lead back."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer

from lungseg.errors import InputError
from lungseg.imaging.anatomy import LOBES

_MODULE = "BronchialSegments"


class ChestReview:
    """`on_return` is told the case's name, and whether it is done. By then the case has been saved."""

    def __init__(self, on_return: Callable[[str, bool], None]) -> None:
        self._on_return = on_return
        self._name, self._folder = "", ""
        self._bar: Any = None

    @property
    def _panel(self) -> Any:
        return slicer.util.getModuleWidget(_MODULE)

    def open(self, name: str, folder: Path, remark: str) -> None:
        """The chest before it is saved and closed. A case that the user opened themselves stays in the scene."""
        panel, logic = self._panel, self._panel.logic
        if logic.busy:
            raise InputError(f"{_MODULE} is at work; wait for it, and take the case again.")
        slicer.util.selectModule(_MODULE)
        replaces = self._is_open

        def arrive() -> None:
            self._name, self._folder = name, str(folder.absolute())
            self._show_bar()
            panel.steps.open(panel.ui.checkStep)
            panel.say(remark)

        if logic.record["folder"] == str(folder.absolute()):
            arrive()
        else:
            self._saved(lambda: logic.open_results(folder, close_current=replaces, then=arrive))

    def hide(self) -> None:
        if self._bar:
            self._bar.visible = False

    @property
    def _is_open(self) -> bool:
        return bool(self._folder) and self._panel.logic.record["folder"] == self._folder

    def _saved(self, then: Callable[[], object]) -> None:
        logic = self._panel.logic
        if self._is_open and logic.current().case and not logic.record["is_saved"]:
            logic.export(self._folder, then=then)
        else:
            then()

    def _finish(self) -> None:
        if not self._is_open:
            raise InputError(f"{self._name} is no longer the open case; press Later, and take it again.")
        session = self._panel.logic.current()
        if waiting := sorted(set(session.case.naming.lobes) - session.case.reviewed):
            listed = ", ".join(LOBES[lobe].key for lobe in waiting)
            question = (
                f"Not marked as reviewed: {listed}.\n\nThe models will learn from every lobe. Are they right?"
            )
            if not slicer.util.confirmYesNoDisplay(question, "LungSegTools"):
                return
            for lobe in waiting:
                session.set_reviewed(lobe, True)
        self._leave(done=True)

    def _leave(self, *, done: bool) -> None:
        name = self._name

        def leave() -> None:
            self.hide()
            self._on_return(name, done)

        self._saved(leave)

    def _show_bar(self) -> None:
        if not self._bar:
            panel, self._bar = self._panel, qt.QWidget()
            self.title, self.later_button, self.done_button = (
                qt.QLabel(),
                qt.QPushButton("Later"),
                qt.QPushButton("Done"),
            )
            self.title.textFormat = qt.Qt.PlainText
            # A long name must not widen the panel.
            self.title.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
            self.later_button.toolTip = "Save this case unfinished, skip it, and return to ActiveLabeling"
            self.done_button.toolTip = "Save this case as reviewed, and return to ActiveLabeling"
            row = qt.QHBoxLayout(self._bar)
            row.setContentsMargins(0, 0, 0, 0)
            row.addWidget(self.title, 1)
            row.addWidget(self.later_button)
            row.addWidget(self.done_button)
            panel.on_click(self.later_button, lambda: self._leave(done=False))
            panel.on_click(self.done_button, self._finish)
            panel.layout.insertWidget(0, self._bar)
        self.title.text = f"Study case {self._name}"
        self._bar.visible = True
