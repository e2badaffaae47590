"""What a test can do in the application: the things that a user does with mouse and keyboard."""

import sys
import time
import traceback
from pathlib import Path

import psutil
import slicer
from PySide6 import QtCore, QtGui, QtTest, QtWidgets

from host import modules, pip
from host.pythonqt import unwrap

CHECKOUT = Path(__file__).resolve().parents[2]


class Driver:
    def __init__(self, module_paths=None):
        """`module_paths` default to the checkout's module folders."""
        self._files = {}
        for folder in module_paths or [f.parent for f in CHECKOUT.glob("*/*.py") if f.stem == f.parent.name]:
            self.add_module_path(folder)
        self._modules, self._current = {}, None
        self._window = unwrap(slicer.app).topLevelWidgets()[0]
        self._pages = QtWidgets.QStackedWidget()
        self._window.setCentralWidget(self._pages)
        self._window.show()
        self.errors = []  # exceptions in slots and observers, which Slicer would only print
        self.questions = []  # the text of every dialog shown
        self.answers = []  # for the next dialogs: True, False or a path. Without one, a question gets a yes
        self.opened = []  # URLs given to the desktop
        self.selected = None  # the module's name
        self._take_over_dialogs()

    def _take_over_dialogs(self):
        def ask(text, *_, **__):
            self.questions.append(text)
            return self.answers.pop(0) if self.answers else True

        def choose(parent, title, *_):
            self.questions.append(title)
            return str(self.answers.pop(0))

        def record(kind, error, trace):
            self.errors.append("".join(traceback.format_exception(kind, error, trace)))

        sys.excepthook = record
        slicer.util.confirmOkCancelDisplay = slicer.util.confirmYesNoDisplay = ask
        for name in ("errorDisplay", "warningDisplay", "infoDisplay"):
            setattr(slicer.util, name, lambda text, *_, **__: self.questions.append(text))
        slicer.util.selectModule = lambda name: name == self.selected or self.open(name)
        unwrap(slicer.app.moduleManager()).load = lambda name: name in self._files and self.load(name)
        dialog = QtWidgets.QFileDialog
        dialog.getExistingDirectory = choose
        dialog.getOpenFileName = dialog.getSaveFileName = lambda *arguments: (choose(*arguments), "")
        QtGui.QDesktopServices.openUrl = lambda url: self.opened.append(url.toString()) or True
        pip.ABSENT.clear()
        pip.INSTALLS.clear()

    def add_module_path(self, folder):
        """As in Slicer's settings: every Python file directly in `folder` is a module."""
        self._files |= {file.stem: file for file in folder.glob("*.py")}
        if str(folder) not in sys.path:
            sys.path.append(str(folder))

    def load(self, name):
        """Load a module without opening its panel."""
        if name not in self._modules:
            self._modules[name] = modules.load(self._files[name])
        return self._modules[name]

    def open(self, name):
        """Switch to a module and return its Python widget. Slicer's own modules have no panel here."""
        if self._current:
            self._current.exit()
        self.selected, self._current = name, None
        if name not in self._files:
            return None
        self._current = self.load(name).widgetRepresentation()
        self._pages.addWidget(self._current)
        self._pages.setCurrentWidget(self._current)
        self._current.enter()
        self.settle()
        return self._current.self()

    def settle(self):
        """Let the event loop catch up."""
        for _ in range(3):
            QtWidgets.QApplication.processEvents()

    def wait(self, condition, timeout_s=600):
        """Run the event loop until `condition()` holds."""
        deadline = time.monotonic() + timeout_s
        self.settle()
        while not condition():
            assert not self.errors, self.errors[0]
            assert time.monotonic() < deadline, "Timed out"
            time.sleep(0.01)
            self.settle()
        self.settle()

    def press(self, button):
        """Click a button that the user could click."""
        self.settle()
        assert button.enabled, f"{button.objectName} is disabled"
        assert not unwrap(button).isHidden(), f"{button.objectName} is hidden"
        button.click()
        self.settle()

    def finish(self, widget):
        """Wait for the jobs of a panel."""
        self.wait(lambda: not widget.logic.busy)

    def interrupt(self, widget, how):
        """End a panel's job: by "cancel", by "kill" as the system does when memory runs out, or by "close"."""
        assert widget.logic.busy, widget.status.text
        if how == "kill":
            launcher = psutil.Process(widget.logic.job._process.processId())
            while not launcher.children():
                time.sleep(0.01)
            launcher.children()[0].kill()
        elif how == "cancel":
            self.press(widget.status.cancel_button)
        else:
            self.close_scene()
        self.finish(widget)

    def type(self, keys):
        """Press a key combination, such as "Ctrl+Z"."""
        self._window.activateWindow()
        self.settle()
        rivals = [
            s
            for s in self._window.findChildren(QtGui.QShortcut)
            if s.isEnabled() and s.key() == QtGui.QKeySequence(keys)
        ]
        assert len(rivals) < 2, f"{keys} is bound twice, and Qt would activate neither"
        QtTest.QTest.keySequence(self._window, QtGui.QKeySequence(keys))
        self.settle()

    def view(self, name):
        """The view "Red", "Green", "Yellow" or "3D", with `picture()` and `node`."""
        layouts = unwrap(slicer.app.layoutManager())
        return layouts.threeDWidget(0).threeDView() if name == "3D" else layouts.sliceWidget(name).sliceView()

    def click(self, view, point_ras, button="Left"):
        """Click where a view shows a patient position; a slice view scrolls there first."""
        self.view(view).click(point_ras, button)
        self.settle()

    def screenshot(self, path, width=440, height=None):
        """Save a picture of the open panel."""
        self.settle()
        panel = self._current
        self._pages.removeWidget(panel)
        panel.setParent(None)
        panel.show()
        panel.resize(width, height or panel.layout().totalHeightForWidth(width) + 16)
        self.settle()
        panel.grab().save(str(path))
        self._pages.addWidget(panel)
        self._pages.setCurrentWidget(panel)

    def save_scene(self, path):
        assert slicer.mrmlScene.WriteToMRB(str(path))

    def close_scene(self):
        slicer.mrmlScene.Clear(False)
        self.settle()

    def open_scene(self, path):
        self.close_scene()
        assert slicer.mrmlScene.ReadFromMRB(str(path), True)
        self.settle()

    def quit(self):
        """Unload the modules and empty the scene."""
        if self._current:
            self._current.exit()
        for module in self._modules.values():
            if module.panel:
                module.panel.self().cleanup()
                module.panel.deleteLater()
        self._pages.deleteLater()
        QtCore.QCoreApplication.sendPostedEvents(None, QtCore.QEvent.Type.DeferredDelete)
        self.close_scene()
        QtCore.QSettings().clear()
        sys.excepthook = sys.__excepthook__
