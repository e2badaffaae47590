"""What the logic of every module has: saved state, and one job at a time."""

from collections.abc import Callable, Mapping
from concurrent.futures import wait
from functools import partial
from typing import Any, ClassVar

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from lungseg.errors import InputError
from lungseg.extension import background
from lungseg.extension.child import explain
from lungseg.extension.jobs import Job
from lungseg.extension.state import State
from lungseg.extension.thread_job import ThreadJob

# Work that ends within this time shows no progress, which would only make the panel flicker.
_PATIENCE_S = 0.5


class Logic(ScriptedLoadableModuleLogic):
    """Subclass it as `<Module>Logic`. It has no widgets, so it also serves the Python console."""

    # Every key of `state`, with its value in a new scene.
    defaults: ClassVar[Mapping[str, Any]] = {}

    def __init__(self) -> None:
        super().__init__()
        self.state = State(self.getParameterNode, self.defaults)
        self.job: Job | None = None
        # Called with the job as it moves on, and when it has ended and its result is in the scene.
        self.job_listeners: list[Callable[[Job], None]] = []
        # What the user must be told once, such as where an overwritten edit was kept. The panel takes them.
        self.notices: list[str] = []
        # Qt must not delete a process from inside that process's own signal.
        self._previous_job: Job | None = None

    @property
    def busy(self) -> bool:
        return self.job is not None and self.job.running

    def start_job(
        self, task: str, on_done: Callable[[Any], object] | None = None, /, **arguments: Any
    ) -> Job:
        """Call "package.module:function" in a child process, and then `on_done` here with its result."""
        self._check_idle()
        return self._launch(partial(Job, task, arguments), on_done)

    def start_thread[T](self, stage: str, work: Callable[[], T], on_done: Callable[[T], object]) -> None:
        """Do `work`, which must not touch the scene, and then `on_done`. It becomes a job only if it is slow."""
        self._check_idle()
        future = background.start(work)
        if wait([future], _PATIENCE_S).done:
            on_done(future.result())
        else:
            self._launch(partial(ThreadJob, stage, future), on_done)

    def _check_idle(self) -> None:
        if self.busy:
            raise InputError("Another calculation is running; wait for it or cancel it.")

    def _launch(self, make: Callable[..., Job], on_done: Callable[[Any], object] | None) -> Job:
        def on_change(job: Job) -> None:
            try:
                if job.succeeded and on_done:
                    # Or the views would be drawn again and again, halfway through.
                    with slicer.util.RenderBlocker():
                        on_done(job.result)
            except Exception as error:
                job.error = explain(error)
                if not isinstance(error, InputError | OSError):
                    raise
            finally:
                self._announce(job)

        self._previous_job, self.job = self.job, make(on_change)
        if self._previous_job:
            self._previous_job.result = None
        self._announce(self.job)
        return self.job

    def start_file_job(
        self, task: str, on_done: Callable[[Any], object] | None = None, /, **arguments: Any
    ) -> Job:
        """`start_job` for work whose result is on disk. It goes on when the scene is closed."""
        job = self.start_job(task, on_done, **arguments)
        job.needs_scene = False
        return job

    def _announce(self, job: Job) -> None:
        for listener in self.job_listeners:
            listener(job)

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def wait(self) -> Any:
        """For scripts: block until the job and any that it leads to have ended, and return the result."""
        while self.job and self.job.running:
            self.job.wait()
        if self.job and self.job.error:
            raise InputError(self.job.error)
        return self.job and self.job.result
