"""The parts of the panel that create a study and add cases to it."""

from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer

from ActiveLabelingLib.logic import ActiveLabelingLogic
from ActiveLabelingLib.study_actions import StudyActions
from lungseg import progress
from lungseg.active.records import NewCase
from lungseg.active.settings import LIDC_CHARACTERISTICS, Kind, Network
from lungseg.errors import InputError
from lungseg.extension import nodes, views
from lungseg.extension.bindings import set_choices
from lungseg.extension.clicks import Point
from lungseg.extension.panel import Panel
from lungseg.extension.requirements import ensure_requirements
from lungseg.extension.status import wait_cursor

_KINDS = {"": "Tell by their size", Kind.NODULE.value: "Nodules", Kind.SCAN.value: "Whole scans"}
_NETWORKS = {
    Network.MEASURES.value: "Default",
    Network.CNN.value: "The paper's 3D CNN",
    Network.RESNET34.value: "The paper's 3D ResNet-34 (for a GPU)",
}


class NewCases:
    def __init__(self, panel: Panel, logic: ActiveLabelingLogic, actions: StudyActions) -> None:
        self._panel, self._logic, self._actions, self._ui = panel, logic, actions, panel.ui
        self._scan: Any = None
        ui = self._ui
        set_choices(ui.newKindBox, _KINDS)
        set_choices(ui.addKindBox, _KINDS)
        set_choices(ui.networkBox, _NETWORKS)
        panel.on_click(ui.createFromTableButton, lambda: self._create(self._ask_for_table()))
        panel.on_click(ui.createFromFolderButton, lambda: self._create(self._ask_for_folder()))
        panel.on_click(ui.createEmptyButton, lambda: self._create(None))
        panel.on_click(ui.addTableButton, lambda: self._add(self._ask_for_table()))
        panel.on_click(ui.addFolderButton, lambda: self._add(self._ask_for_folder()))
        panel.on_click(ui.addPointButton, self._pick_point)
        panel.on_click(ui.addCohortButton, self._add_cohort)
        panel.on_click(ui.addRegionsButton, self._add_regions)
        ui.scanSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._on_scan_signal)

    def _on_scan_signal(self, scan: Any) -> None:
        """A code left over from the last scan would put two people's nodules under one patient."""
        if scan is not self._scan:  # the selector also signals when any other node is removed
            self._ui.patientEdit.clear()
        self._scan = scan

    def _ask_for_table(self) -> str:
        return qt.QFileDialog.getOpenFileName(
            self._panel.parent, "Table of cases", "", "Tables (*.csv *.xlsx *.tsv *.txt)"
        )

    def _ask_for_folder(self, title: str = "Folder of images") -> str:
        return qt.QFileDialog.getExistingDirectory(self._panel.parent, title)

    def _telling(self) -> AbstractContextManager[None]:
        """What the library has to say goes to the panel."""
        return progress.listening(
            lambda text, share: self._logic.notices.append(text) if share is None else None
        )

    def _read(self, path: str, kind: str, learnt: tuple[str, ...]) -> list[NewCase]:
        self._actions.ensure_readers()
        from lungseg.active.case_table import likely_label_column, read_cases, unused_columns

        shown = Kind(kind) if kind else None
        with wait_cursor():
            cases = read_cases(path, kind=shown)
        if column := likely_label_column(cases, learnt):
            question = f"The table has no labels under 'label'. Are they in the column '{column}'?"
            if slicer.util.confirmYesNoDisplay(question, "LungSegTools"):
                cases = read_cases(path, kind=shown, label_column=column)
        if unused := unused_columns(cases, learnt):
            self._logic.notices.append(f"Columns that are kept but not used: {', '.join(unused)}.")
        return cases

    def _create(self, path: str | None) -> None:
        """`path` is None for an empty study, and blank if the user cancelled."""
        from lungseg.active.intake import create_study, settings_for

        if path == "":
            return
        ui = self._ui
        learnt = LIDC_CHARACTERISTICS if ui.characteristicsBox.checked else ()
        cases = self._read(path, ui.newKindBox.currentData, learnt) if path else []
        settings = settings_for(
            cases,
            ui.classesEdit.text,
            network=Network(ui.networkBox.currentData),
            characteristics=learnt,
        )
        if folder := self._ask_for_folder("Folder for the new study"):
            with wait_cursor(), self._telling():
                create_study(folder, cases, settings).close()
            self._actions.open(Path(folder))
            if cases:
                self._actions.retrain()

    def _add(self, path: str) -> None:
        from lungseg.active.intake import add_cases

        if path:
            study = self._logic.opened()
            cases = self._read(path, self._ui.addKindBox.currentData, study.settings.characteristics)
            with wait_cursor(), self._telling():
                add_cases(study, cases)
            self._panel.say(
                f"Cases added: {len(cases):,}. They come last in the queue until the next retraining."
            )

    def _add_cohort(self) -> None:
        if folder := self._ask_for_folder("The folder that lungseg batch wrote"):
            self._actions.ensure_readers()
            self._logic.start_file_job(
                "ActiveLabelingLib.tasks:add_cohort",
                self._actions.report,
                folder=self._logic.opened().folder,
                cohort=Path(folder),
            )

    def _add_regions(self) -> None:
        project = slicer.util.getModuleWidget("HiPCTVessels").logic.project
        models = (
            [path for path in (project.model, project.suggesting_model) if path.exists()] if project else []
        )
        if not models:
            raise InputError(
                "Regions are ranked by a vessel model; open a volume in HiPCTVessels and train one."
            )
        ensure_requirements("vessels")
        self._logic.start_file_job(
            "ActiveLabelingLib.tasks:add_regions",
            self._actions.report,
            folder=self._logic.opened().folder,
            image=project.image if "://" in project.image else project.folder / project.image,
            model=models[0],
            labels=project.labels_path,
            device=self._logic.state["device"],
        )

    def _pick_point(self) -> None:
        if self._panel.picker.active:
            self._panel.put_tool_down()
            return
        if (scan := self._ui.scanSelector.currentNode()) is None:
            raise InputError("No scan is selected; load a CT and select it.")
        if self._logic.viewer.owns(scan):
            raise InputError("That volume changes with each case; load the scan itself, and select it.")
        if not self._ui.patientEdit.text.strip():
            raise InputError("Enter the patient's code first; it keeps their nodules together in testing.")
        self._actions.ensure_readers()
        self._logic.put_down()
        views.show_volume(scan, lung_window=True)
        prompt = "Click the nodule."
        self._panel.pick(self._ui.addPointButton, prompt, self._add_point)

    def _add_point(self, points: list[Point]) -> None:
        from lungseg.active.intake import NoNoduleError, add_point
        from LungSegToolsLib.results import source_of

        scan, study, patient = (
            self._ui.scanSelector.currentNode(),
            self._logic.opened(),
            self._ui.patientEdit.text,
        )
        add = partial(
            add_point,
            study,
            nodes.read_volume(scan, copy=False),
            points[0],
            patient=patient,
            scan=source_of(scan),
        )
        with self._telling():
            try:
                case = add()
            except NoNoduleError as error:
                question = f"{error.refusal}\n\nAdd it anyway? The model will give it no score."
                if not slicer.util.confirmYesNoDisplay(question, "LungSegTools"):
                    raise InputError(f"{error.refusal} Nothing was added.") from error
                case = add(anyway=True)
        where = "the test cases, where its patient is" if case.is_test else "the queue"
        self._panel.say(f"Added {case.name} to {where}. {case.remark or ''}".strip())
