"""The strip of a panel that shows progress and messages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import qt

from lungseg.extension.jobs import Job

# Translucent, so that they suit Slicer's light and dark styles.
_STYLE = "QLabel {{ background: rgba({0}, 40); border-left: 3px solid rgb({0}); padding: 5px; }}"
_PLAIN, _ERROR = _STYLE.format("70, 130, 200"), _STYLE.format("215, 60, 50")


@contextmanager
def wait_cursor() -> Iterator[None]:
    """Slicer's WaitCursor runs the event loop first, which lets clicks and timers in halfway through an action."""
    qt.QApplication.setOverrideCursor(qt.QCursor(qt.Qt.WaitCursor))
    try:
        yield
    finally:
        qt.QApplication.restoreOverrideCursor()


class StatusStrip:
    def __init__(self, area: Any, on_cancel: Callable[[], None]) -> None:
        self.label = qt.QLabel()
        self.label.setTextFormat(qt.Qt.PlainText)
        self.label.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.label.wordWrap = True
        self.bar = qt.QProgressBar()
        self.cancel_button = qt.QPushButton("Cancel")
        self.cancel_button.connect("clicked()", on_cancel)
        layout = qt.QGridLayout(area)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.bar, 0, 0)
        layout.addWidget(self.cancel_button, 0, 1)
        layout.addWidget(self.label, 1, 0, 1, 2)
        self.is_error = False
        self.show_job(None)
        self.say("")

    @property
    def text(self) -> str:
        return self.label.text

    def say(self, text: str, *, error: bool = False) -> None:
        self.is_error = error
        self.label.text = text
        self.label.styleSheet = _ERROR if error else _PLAIN
        self.label.visible = bool(text)

    def show_job(self, job: Job | None) -> None:
        """Show the progress of a running job; anything else hides the bar."""
        self.bar.visible = self.cancel_button.visible = bool(job and job.running)
        if job and job.running:
            self.bar.value = round(100 * job.fraction)
            self.bar.format = f"{job.stage}  %p%" if job.fraction else job.stage
            self.cancel_button.enabled = not job.cancelled
