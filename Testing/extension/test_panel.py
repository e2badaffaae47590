"""Jobs, saved state and shortcuts, through the smallest panel."""

from pathlib import Path

import psutil
import pytest


@pytest.fixture
def panel(app):
    app.add_module_path(Path(__file__).parent / "sample" / "Sample")
    return app.open("Sample")


def start(app, panel, task):
    panel.ui.taskBox.setCurrentIndex(panel.ui.taskBox.findData(task))
    app.press(panel.ui.runButton)


def test_a_job_reports_and_delivers(app, panel):
    panel.ui.sizeBox.value = 5
    start(app, panel, "add")
    assert not panel.ui.runButton.enabled
    assert panel.status.bar.visible
    app.finish(panel)
    assert panel.logic.state["total"] == 10
    assert panel.logic.job.notes == ["Modèle: built-in"]
    assert panel.ui.runButton.enabled
    assert not panel.status.bar.visible


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("refuse", "The size is wrong; choose another."),
        ("fail", "ZeroDivisionError"),
        ("die", "lack of memory"),
    ],
)
def test_a_failure_is_one_plain_message(app, panel, task, message):
    start(app, panel, task)
    app.finish(panel)
    assert message in panel.status.text
    assert "Traceback" not in panel.status.text
    assert panel.status.is_error
    assert panel.ui.runButton.enabled


@pytest.mark.parametrize("how", ["button", "scene closed", "launcher killed"])
def test_the_interpreter_behind_the_launcher_ends(app, panel, how):
    start(app, panel, "linger")
    app.wait(lambda: panel.logic.job.stage.isdigit())
    interpreter = psutil.Process(int(panel.logic.job.stage))
    if how == "button":
        app.press(panel.status.cancel_button)
    elif how == "scene closed":
        app.close_scene()
    else:
        interpreter.parent().kill()
    app.finish(panel)
    app.wait(lambda: not interpreter.is_running() or interpreter.status() == psutil.STATUS_ZOMBIE, 30)
    assert panel.logic.state["total"] == 0
    assert panel.ui.runButton.enabled


def test_a_result_counts_though_the_interpreter_crashes_on_its_way_out(app, panel):
    start(app, panel, "crash")
    app.finish(panel)
    assert (panel.logic.state["total"], panel.status.is_error) == (2, False)


def test_a_script_in_the_working_folder_hides_no_package(app, panel, tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    panel.logic.run()
    assert panel.logic.wait() == 1


def test_escape_also_ends_the_placing_of_a_users_own_markup(app, panel):
    import slicer

    mouse = slicer.app.applicationLogic().GetInteractionNode()
    mouse.SwitchToPersistentPlaceMode()
    app.type("Escape")
    assert mouse.GetCurrentInteractionMode() == mouse.ViewTransform


def test_quitting_waits_for_a_job_that_writes_files(panel):
    panel.logic.start_file_job("SampleLib.tasks:add", size=4)
    panel.cleanup()
    assert panel.logic.job.result == 6


def test_scripts_can_wait(panel):
    from lungseg.errors import InputError

    panel.logic.state["size"] = 4
    panel.logic.run()
    assert panel.logic.wait() == 6
    panel.logic.state["task"] = "refuse"
    panel.logic.run()
    with pytest.raises(InputError, match="size is wrong"):
        panel.logic.wait()


def test_shortcuts_work_only_in_the_open_module(app, panel):
    app.open("Data")
    app.type("Ctrl+R")
    assert panel.logic.job is None
    app.open("Sample")
    app.type("Ctrl+R")
    assert panel.logic.wait() == 1


def test_a_saved_scene_reopens_with_its_choices(app, panel, tmp_path):
    import numpy as np
    import slicer

    for name in ("first", "second"):
        node = slicer.util.addVolumeFromArray(np.zeros((2, 2, 2), np.int16), name=name)
    panel.ui.volumeSelector.setCurrentNode(node)
    panel.ui.sizeBox.value = 7
    app.save_scene(tmp_path / "scène 1.mrb")
    app.close_scene()
    assert panel.ui.sizeBox.value == 2
    app.open_scene(tmp_path / "scène 1.mrb")
    assert panel.ui.sizeBox.value == 7
    assert panel.ui.volumeSelector.currentNode().GetName() == "second"


def test_a_scene_from_a_later_release_is_refused(app, panel):
    panel.logic.state.parameter_node.SetParameter("format_version", "99")
    app.settle()
    assert "newer LungSegTools" in panel.status.text
