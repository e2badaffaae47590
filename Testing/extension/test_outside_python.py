"""Jobs in a Python outside Slicer."""

import os
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from journeys import patient
from lungseg.extension import parcels

HERE = Path(__file__).parent


@pytest.fixture
def panel(app):
    app.add_module_path(HERE / "sample" / "Sample")
    return app.open("Sample")


@pytest.fixture
def newest_python():
    """The main environment, whose Python, numpy and SciPy are not Slicer's."""
    python = Path(sys.prefix).with_name(".venv") / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        pytest.skip("needs .venv beside .venv-slicer")
    return python


def test_a_job_runs_in_the_chosen_python_without_slicers_variables(app, panel, newest_python, monkeypatch):
    import lungseg

    for name in ("PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH", "LUNGSEG_PRECISION"):
        monkeypatch.setenv(name, "slicers-own")
    app.run(panel.computing.choose_button, newest_python)
    assert "Jobs now run in Python 3." in panel.status.text
    panel.logic.start_job("SampleLib.tasks:describe", size=1)
    seen = panel.logic.wait()
    assert (seen["python"], seen["library"]) == (newest_python.parents[1], Path(lungseg.__file__))
    assert [name for name, value in seen["variables"].items() if "slicers-own" in value] == [
        "LUNGSEG_PRECISION"
    ]
    points, half, tree = seen["values"]
    assert np.array_equal(points, np.arange(12.0).reshape(3, 4).T)
    assert (points.flags.writeable, half.dtype, tree.query(points[2])) == (True, np.float32, (0, 2))

    monkeypatch.undo()
    app.press(panel.computing.own_button)
    panel.logic.start_job("SampleLib.tasks:describe", size=1)
    assert panel.logic.wait()["python"] == Path(sys.prefix)


def test_a_case_comes_back_from_another_python(app, newest_python, phantom, phantom_case):
    from lungseg.bronchi.corrections import Swap
    from lungseg.extension.interpreters import set_outside_python
    from lungseg.extension.segmentations import add_segmentation

    set_outside_python(newest_python)
    panel = app.open("BronchialSegments")
    masks = (
        add_segmentation(getattr(phantom, kind), kind, kind, show_3d=False) for kind in ("airways", "lobes")
    )
    panel.logic.select(None, *masks)
    app.run(panel.ui.findButton)
    panel.logic.session.correct(Swap(1, 2))
    assert panel.logic.session.case.volumes_ml == pytest.approx(
        phantom_case.corrected(Swap(1, 2)).volumes_ml, abs=1
    )


def test_a_parcel_names_nothing_private_to_a_library(tmp_path):
    case = patient.case_with_vessels()
    _ = case.warnings, case.vessel_masks, case.tree.nearest((0, 0, 0))  # which fill its caches
    parcels.pack((case, tmp_path), tmp_path / "parcel")
    texts = {
        text for _, text, _ in pickletools.genops((tmp_path / "parcel").read_bytes()) if isinstance(text, str)
    }
    assert "lungseg.extension.parcels" in texts
    assert not [text for text in texts if text.startswith(("numpy", "scipy", "pathlib"))]


@pytest.mark.skipif(os.name == "nt", reason="the environment's layout differs")
@pytest.mark.parametrize(
    ("program", "message"), [("bare/bin/python", "install lungseg there"), ("notes.txt", "did not start")]
)
def test_a_python_that_does_not_work_is_not_kept(app, panel, tmp_path, program, message):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (tmp_path / "notes.txt").touch()
    app.answers.append(tmp_path / program)
    app.press(panel.computing.choose_button)
    app.finish(panel)
    assert message in panel.status.text
    app.run(panel.ui.runButton)
    assert (panel.computing.python_edit.text, panel.logic.state["total"]) == ("", 1)


def test_a_python_that_has_gone_is_named(app, panel, tmp_path):
    from lungseg.extension.interpreters import set_outside_python

    set_outside_python(tmp_path / "python")
    app.press(panel.ui.runButton)
    assert "no longer at" in panel.status.text
