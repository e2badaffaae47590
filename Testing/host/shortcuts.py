"""Fixtures that spare the panels' tests work which other tests check."""

import pkgutil
import zlib

import numpy as np
import pytest


@pytest.fixture
def quick_jobs(app, monkeypatch, tmp_path_factory):
    """Runs a job's task in this process when the event loop is next reached, which saves starting Python.

    Arguments and result are still sent as parcels. Calling it brings the real jobs back.
    """
    import qt

    from lungseg.errors import InputError
    from lungseg.extension import logic, parcels

    def sent(value):
        parcels.pack(value, path := tmp_path_factory.getbasetemp() / "parcel")
        return parcels.unpack(path)

    class QuickJob(logic.Job):
        def __init__(self, task, arguments, on_change):
            self.stage, self.fraction, self.notes = "Starting", 0.0, []
            self.running, self.cancelled, self.result, self.error = True, False, None, None
            self._request, self._on_change = sent((task, arguments)), on_change
            qt.QTimer.singleShot(0, self.wait)

        def cancel(self):
            self.cancelled = self.running

        def wait(self):
            if self.running:
                task, arguments = self._request
                try:
                    self.result = sent(pkgutil.resolve_name(task)(**arguments))
                except InputError as error:
                    self.error = str(error)
                finally:
                    self.running = False
                self._on_change(self)

    monkeypatch.setattr(logic, "Job", QuickJob)
    return lambda: monkeypatch.setattr(logic, "Job", QuickJob.__base__)


@pytest.fixture
def networks_run_once(monkeypatch):
    """A network that is given the same voxels again gives its earlier answer."""
    from lungseg.chest.voxel_networks import VoxelNetwork

    answers, probability = {}, VoxelNetwork.probability

    def remembered(network, *volumes, **options):
        contents = (
            (zlib.crc32(np.ascontiguousarray(v.array)), v.grid.index_to_ras.tobytes()) for v in volumes
        )
        if (key := (network.kind, *contents)) not in answers:
            answers[key] = probability(network, *volumes, **options)
        return answers[key].like(answers[key].array.copy())

    monkeypatch.setattr(VoxelNetwork, "probability", remembered)
