import pytest

from host.fixtures import app  # noqa: F401
from lungseg.chest.phantom import make_phantom


@pytest.fixture(scope="session")
def phantom():
    return make_phantom(spacing_mm=2.0, nodule_in=2)


@pytest.fixture(scope="session")
def phantom_case(phantom):
    from lungseg.bronchi.case import build_case

    return build_case(phantom.airways, phantom.lobes)


@pytest.fixture
def quick_jobs(app, monkeypatch):  # noqa: F811
    """Runs a job's task in this process when the event loop is next reached, which saves starting Python.

    Calling it brings the real jobs back.
    """
    import pickle
    import pkgutil

    import qt

    from lungseg.errors import InputError
    from lungseg.extension import logic

    class QuickJob(logic.Job):
        def __init__(self, task, arguments, on_change):
            self.stage, self.fraction, self.notes = "Starting", 0.0, []
            self.running, self.cancelled, self.result, self.error = True, False, None, None
            self._request, self._on_change = (task, pickle.dumps(arguments)), on_change
            qt.QTimer.singleShot(0, self.wait)

        def cancel(self):
            self.cancelled = self.running

        def wait(self):
            if self.running:
                task, arguments = self._request
                try:
                    self.result = pkgutil.resolve_name(task)(**pickle.loads(arguments))
                except InputError as error:
                    self.error = str(error)
                finally:
                    self.running = False
                self._on_change(self)

    monkeypatch.setattr(logic, "Job", QuickJob)
    return lambda: monkeypatch.setattr(logic, "Job", QuickJob.__base__)
