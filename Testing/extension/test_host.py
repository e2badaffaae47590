"""The test host itself."""

import json
import sys
import time

from host import api


def test_qt_behaves_as_pythonqt_was_seen_to(app, shared_data):
    import qt

    def spin(milliseconds):
        end = time.monotonic() + milliseconds / 1000
        while time.monotonic() < end:
            app.settle()

    recorded = json.loads((shared_data.parent / "slicer" / "pythonqt-behaviour.json").read_text())["cases"]
    del recorded["thread_runs_in_event_loop"], recorded["py_signal"]  # the product uses neither
    differing = set()
    for name, case in recorded.items():
        scope = {"qt": qt, "make": lambda kind: getattr(qt, kind)(), "spin": spin, "PY": sys.executable}
        try:
            exec(case["code"], scope)
            result = repr(scope.get("r"))
        except Exception as error:
            result = type(error).__name__
        if result != case["result"]:
            differing.add(name)
    app.errors.clear()
    assert not differing


def test_mistakes_that_slicer_would_swallow_are_caught(app):
    import qt
    import slicer

    button = qt.QPushButton()
    button.connect("clikced()", print)
    button.connect("clicked()", lambda: 1 / 0)
    button.click()
    node = slicer.vtkMRMLModelNode()
    node.AddObserver("ModifiedEvent", lambda *_: [][0])
    node.Modified()
    assert [error.splitlines()[-1].split(":")[0] for error in app.errors] == [
        "LookupError",
        "ZeroDivisionError",
        "IndexError",
    ]
    app.errors.clear()
    assert hasattr(qt.QProcess(), "startCommand") == (api.API is None)


def test_an_empty_layout_is_false_and_slicer_does_not_find_it(app):
    import qt
    import slicer

    form = qt.QWidget()
    layout = qt.QVBoxLayout(form)
    layout.objectName = "rows"
    assert not hasattr(slicer.util.childWidgetVariables(form), "rows")
    layout.addWidget(qt.QLabel())
    assert hasattr(slicer.util.childWidgetVariables(form), "rows")
