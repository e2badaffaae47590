"""Work in a thread that shows itself as a job, with progress and Cancel, once it has proved slow."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import slicer

from lungseg.errors import InputError
from lungseg.extension import background
from lungseg.extension.child import explain
from lungseg.extension.jobs import Job


class ThreadJob(Job):
    """A thread cannot be stopped, so cancelling only drops its result."""

    def __init__(self, stage: str, future: Future[Any], on_change: Callable[[Job], None]) -> None:
        self.stage, self.fraction, self.notes = stage, 0.0, []
        self.running, self.cancelled, self.needs_scene = True, False, True
        self.result, self.error = None, None
        self._future, self._on_change = future, on_change
        scene = slicer.mrmlScene
        self._scene_observer = scene.AddObserver(scene.StartCloseEvent, self._on_scene_closing)
        background.watch(future, self.wait)

    def cancel(self) -> None:
        if self.running:
            self.cancelled = True
            self._finish()

    def wait(self) -> None:
        if not self.running:
            return
        try:
            self.result = self._future.result()
        except Exception as error:
            self.error = explain(error)
            if not isinstance(error, InputError | OSError):
                raise
        finally:
            self._finish()

    def _finish(self) -> None:
        self.running = False
        slicer.mrmlScene.RemoveObserver(self._scene_observer)
        on_change, self._on_change, self._future = self._on_change, lambda _: None, Future()
        on_change(self)
