"""Starts the application: the scene, the logic of Slicer's modules, and what `slicer` holds."""

import importlib
import os
import pkgutil
import shlex
import sys
import types
from pathlib import Path

import slicer
import vtk
from PySide6 import QtCore, QtGui, QtWidgets

import host
from host import api, pythonqt
from host.stand_ins import stand_in, stored

_LOGICS = {
    "Colors": "ColorLogic",
    "Cameras": "CamerasModuleLogic",
    "Volumes": "VolumesLogic",
    "Terminologies": "TerminologiesModuleLogic",
    "Segmentations": "SegmentationsModuleLogic",
    "Markups": "MarkupsLogic",
    "Tables": "TablesLogic",
    "Plots": "PlotsLogic",
    "Models": "ModelsLogic",
    "Texts": "TextsLogic",
    "SubjectHierarchy": "SubjectHierarchyModuleLogic",
}


@stand_in
class qSlicerModuleManager(QtCore.QObject):
    def module(self, name):
        self.load(name)  # Slicer loads every module at its start; here the driver does so on demand
        return getattr(slicer.modules, name.lower(), None)


@stand_in
class qSlicerApplication(QtCore.QObject):
    startupCompleted = QtCore.Signal()
    applicationName = stored(str, "applicationName", "Slicer")
    temporaryPath = stored(str, "temporaryPath", "")
    defaultScenePath = stored(str, "defaultScenePath", "")

    def __init__(self, logic):
        super().__init__()
        self._logic, self._modules, self._layouts = logic, qSlicerModuleManager(), None
        self._startup_environment = QtCore.QProcessEnvironment.systemEnvironment()
        self._window = QtWidgets.QMainWindow(objectName="qSlicerMainWindow")

    def applicationLogic(self):
        return self._logic

    def moduleManager(self):
        return self._modules

    def layoutManager(self):
        return self._layouts

    def topLevelWidgets(self):
        return [self._window]

    def processEvents(self):
        QtWidgets.QApplication.processEvents()

    def setOverrideCursor(self, cursor):
        QtWidgets.QApplication.setOverrideCursor(cursor)

    def restoreOverrideCursor(self):
        QtWidgets.QApplication.restoreOverrideCursor()

    def startupEnvironment(self):
        return self._startup_environment

    def pauseRender(self):
        """Views here are drawn only on request."""

    resumeRender = pauseRender


def _start_scene(folder):
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    logic = slicer.vtkSlicerApplicationLogic()
    logic.SetMRMLScene(scene)
    logic.SetTemporaryPath(str(folder))
    logic.SetHomeDirectory(str(folder))
    logic.SetShareDirectory("share")
    (folder / "share" / "ColorFiles").mkdir(parents=True)
    logic.SetSliceLogics(vtk.vtkCollection())
    logic.SetViewLogics(vtk.vtkCollection())
    # Reading a scene bundle needs both of these.
    cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(folder / "cache"))
    transfers.SetCacheManager(cache)
    scene.SetDataIOManager(transfers)
    scene.SetCacheManager(cache)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    scene.AddNode(slicer.vtkMRMLCrosshairNode())
    # In Slicer the Data module's plugins do this.
    resolve = slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy
    scene.AddObserver(scene.EndBatchProcessEvent, lambda *_: resolve(scene))
    slicer.modules = types.SimpleNamespace()
    for name, class_name in _LOGICS.items():
        module_logic = getattr(slicer, f"vtkSlicer{class_name}")()
        module_logic.SetMRMLApplicationLogic(logic)
        logic.SetModuleLogic(name, module_logic)
        # The terminology files are not in `slicer-core`, and their logic would complain.
        vtk.vtkObject.SetGlobalWarningDisplay(name != "Terminologies")
        module_logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda found=module_logic: found))
    return logic


def _match_the_desktop_namespace():
    """`slicer-core` copies `slicer.util` into `slicer`, and has names there that Slicer 5.12 lacks."""
    released = api.python_names("slicer.util")
    for name in list(slicer.util.__all__):
        vars(slicer).pop(name, None)
        if released and name not in released:
            vars(slicer.util).pop(name, None)
    for name, stand_in_module in {"ScriptedLoadableModule": "scripted_module", "packaging": "pip"}.items():
        module = sys.modules[f"slicer.{name}"] = importlib.import_module(f"host.{stand_in_module}")
        setattr(slicer, name, module)
    slicer.selfTests = {}


def _put_python_slicer_on_the_path(folder):
    """Like the real PythonSlicer, this launcher stays as the parent of the interpreter."""
    folder.mkdir()
    if os.name == "nt":
        (folder / "PythonSlicer.bat").write_text(f'@"{sys.executable}" %*\n')
    else:
        launcher = folder / "PythonSlicer"
        launcher.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
        launcher.chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


def start(folder: Path):
    """Turn this process into Slicer, with its files in `folder`."""
    # torch loads triton for any training, and its LLVM crashes a process in which Mesa has loaded another.
    sys.modules.setdefault("triton", None)
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    slicer._qt_application = QtWidgets.QApplication(["Slicer"])
    QtWidgets.QApplication.setStyle("Fusion")
    QtWidgets.QApplication.setFont(
        QtGui.QFont("DejaVu Sans", 9)
    )  # Qt 5's choice on Debian, and wider than Windows'
    QtCore.qInstallMessageHandler(
        lambda _, __, text: "plugin does not support" in text or print(text, file=sys.stderr)
    )
    QtCore.QSettings.setDefaultFormat(QtCore.QSettings.Format.IniFormat)
    QtCore.QSettings.setPath(QtCore.QSettings.Format.IniFormat, QtCore.QSettings.Scope.UserScope, str(folder))
    QtCore.QCoreApplication.setOrganizationName("slicer.org")
    qt = sys.modules["qt"] = pythonqt.make_qt_module()
    ctk = sys.modules["ctk"] = types.ModuleType("ctk")
    qt.QUiLoader = pythonqt.proxy_class(importlib.import_module("host.ui_loader").QUiLoader)
    _match_the_desktop_namespace()
    application = qSlicerApplication(_start_scene(folder))
    _put_python_slicer_on_the_path(folder / "bin")
    application.setProperty("temporaryPath", str(folder))
    application.setProperty("defaultScenePath", str(folder))
    slicer.app = pythonqt.wrap(application)
    application._layouts = importlib.import_module("host.views").qSlicerLayoutManager()
    for module in pkgutil.iter_modules(host.__path__):
        if module.name.startswith("widgets_") or module.name == "modules":
            importlib.import_module(f"host.{module.name}")
    for name, cls in pythonqt.STAND_INS.items():
        setattr(ctk if name.startswith("ctk") else slicer, name, pythonqt.proxy_class(cls))
