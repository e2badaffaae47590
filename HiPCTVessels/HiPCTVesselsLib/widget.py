"""The HiPCTVessels panel."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import qt
import slicer

from HiPCTVesselsLib import texts
from HiPCTVesselsLib.editor import TOOLS, Editor
from HiPCTVesselsLib.logic import HiPCTVesselsLogic
from HiPCTVesselsLib.results_section import ResultsSection
from lungseg.errors import InputError
from lungseg.extension.bindings import set_choices
from lungseg.extension.clicks import Point
from lungseg.extension.computing import Computing
from lungseg.extension.panel import Panel
from lungseg.extension.requirements import ensure_requirements, missing_requirements
from lungseg.imaging import boxes
from lungseg.vessels.classes import BACKGROUND, CLASSES

# A stroke is on the disk this long after it ends.
SAVE_DELAY_MS = 300


class HiPCTVesselsWidget(Panel):
    logic_class = HiPCTVesselsLogic
    logic: HiPCTVesselsLogic

    def wire(self) -> None:
        ui, logic = self.ui, self.logic
        self.editor = Editor(self.parent)
        self.computing = Computing(self)
        self.results_section = ResultsSection(self, logic, self._run)
        self._on_done: Callable[[], None] | None = None
        self._shown: tuple[Any, Any] = (None, None)
        self._save_timer = self.timer(self._save_strokes, SAVE_DELAY_MS)
        logic.on_change, logic.on_leaving = self.request_refresh, self.editor.release
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._on_scene_closing)

        set_choices(ui.sideBox, {side: f"{side} voxels" for side in (64, 128, 192, 256, 384)})
        set_choices(ui.viewBox, texts.VIEWS)
        set_choices(ui.methodBox, texts.METHODS)
        self.bind(ui.imageEdit, "image", self._on_other_image)
        for widget, key in (
            (ui.folderEdit, "folder"),
            (ui.voxelEdit, "voxel_size"),
            (ui.sideBox, "region_side"),
            (ui.wholeVesselBox, "whole_vessel"),
            (ui.viewBox, "view"),
            (ui.methodBox, "method"),
            (ui.minutesBox, "minutes"),
            (ui.goOnBox, "go_on"),
            (ui.schedulerEdit, "scheduler"),
        ):
            self.bind(widget, key)
        self.bind(ui.thresholdSlider, "threshold", logic.update_overlay)
        self.bind(ui.uncertaintyBox, "uncertainty", logic.update_overlay)

        self.on_click(ui.imageFileButton, lambda: self._choose(ui.imageEdit, self._ask_file("Volume")))
        self.on_click(
            ui.imageFolderButton, lambda: self._choose(ui.imageEdit, self._ask_folder("Slices, Zarr or N5"))
        )
        self.on_click(
            ui.folderButton, lambda: self._choose(ui.folderEdit, self._ask_folder("Project folder"))
        )
        self.on_click(ui.openButton, self._open)
        self.on_click(ui.importButton, self._import_labels)
        self.on_click(ui.pickButton, self._pick_region)
        self.on_click(ui.goButton, lambda: logic.go_to([ui.zBox.value, ui.yBox.value, ui.xBox.value]))
        ui.paintedBox.connect("activated(int)", lambda _: self.attempt(self._revisit))
        self.on_click(ui.doneButton, self._finish_region)
        self.on_click(ui.vesselButton, lambda: self._take_brush(self._class), "1")
        set_choices(ui.classBox, {label: each.name.capitalize() for label, each in CLASSES.items()})
        self.bind(ui.classBox, "paint_class", self._on_other_class)
        self.on_click(ui.backgroundButton, lambda: self._take_brush(BACKGROUND), "2")
        self.on_click(ui.eraseButton, self._take_eraser, "3")
        set_choices(ui.toolBox, TOOLS)
        self.bind(ui.toolBox, "tool", lambda: self._take_brush(self._label_in_hand() or self._class))
        ui.brushBox.connect("valueChanged(int)", self._set_brush)
        ui.sphereBox.connect("toggled(bool)", self._set_brush)
        self.on_click(ui.undoButton, self.editor.undo, "Ctrl+Z")
        self.on_click(ui.redoButton, self.editor.redo, "Ctrl+Y")
        self.shortcut("Ctrl+Shift+Z", self.editor.redo)
        self.on_click(ui.show3dButton, lambda: logic.show_in_3d(region=ui.show3dButton.checked))
        self.on_click(ui.interpolateButton, lambda: self._edit(logic.interpolate))
        self.on_click(ui.suggestButton, self._toggle_suggesting)
        self.on_click(ui.acceptButton, lambda: self._toggle_judging(ui.acceptButton, None), "A")
        self.on_click(ui.rejectButton, lambda: self._toggle_judging(ui.rejectButton, BACKGROUND), "D")
        self.on_click(ui.acceptAllButton, lambda: self._edit(logic.judge_in_view, self._class))
        self.on_click(ui.rejectAllButton, lambda: self._edit(logic.judge_in_view, BACKGROUND))
        self.on_click(ui.completeButton, lambda: self._edit(logic.complete_view, BACKGROUND))
        self.on_click(ui.trainButton, lambda: self._run(lambda: logic.train(self._on_trained)))
        self.on_click(ui.predictButton, lambda: self._run(lambda: logic.predict(self._on_predicted)))

    @property
    def _class(self) -> int:
        return self.logic.state["paint_class"]

    def _on_other_class(self) -> None:
        if not self.picker.active:
            self._take_brush(self._class)

    def show_step(self) -> None:
        self.logic.end_comparison()

    def put_tool_down(self) -> None:
        super().put_tool_down()
        self.editor.drop_tool()

    def exit(self) -> None:
        self._guarded(self.logic.save_paint)
        self.logic.set_suggesting(False)
        super().exit()

    def cleanup(self) -> None:
        self._save_timer.stop()
        self._guarded(self.logic.save_paint)
        self.logic.suggester.stop(wait=True)
        self.editor.drop_tool()
        super().cleanup()

    def open_region(
        self,
        image: Path | str,
        labels: Path,
        model: Path | None,
        box: Sequence[Any],
        on_done: Callable[[], None],
    ) -> None:
        """Load a region that another module asks for. Its Done button saves the paint and calls `on_done`.

        `box` holds a slice or a (start, stop) pair for each of z, y and x.
        """
        region = tuple(part if isinstance(part, slice) else slice(*part) for part in box)
        in_project = (labels.parent / "project.json").exists()
        folder = labels.parent if in_project else labels.with_name(f"{labels.name.split('.')[0]}-project")

        def show() -> None:
            self.logic.other_models = [model] if model else []
            self.logic.load_region(region)
            self.logic.set_suggesting(bool(model and model.exists()))
            self._on_done = on_done
            self.steps.open(self.ui.paintStep)

        def begin() -> None:
            ensure_requirements("vessels")
            self._on_done = None
            if self.logic.project and self.logic.project.folder == folder:
                show()
            else:
                self.logic.open(str(image), folder, labels=labels, then=show)

        self.attempt(begin)

    def refresh(self) -> None:
        ui, logic = self.ui, self.logic
        self._follow_scene()
        project, region, idle = logic.project, logic.region, not logic.busy
        self.editor.edit(region and region.paint_node, region and region.image_node)
        if self._shown != (project, region):
            self._on_new_region()
        ui.openButton.enabled = idle and bool(logic.state["image"].strip())
        ui.importButton.enabled = idle and project is not None
        self.status.warn(texts.warnings(logic.image) if project else [])
        ui.volumeLabel.text = f"{logic.image.size_text} voxels" if project else texts.START
        self.computing.refresh()
        self.steps.allow(project is not None, ui.paintStep, ui.segmentStep)
        self.steps.allow(project is not None and project.prediction.exists(), ui.measureStep)
        ui.regionSection.enabled = project is not None and not logic.importing
        self._show_brush()
        ui.paintSection.enabled = ui.suggestSection.enabled = region is not None
        ui.regionLabel.text = texts.about_region(region) if project else ""
        ui.doneButton.visible = self._on_done is not None and region is not None
        ui.suggestButton.checked, ui.suggestButton.enabled = logic.suggesting, idle
        ui.suggestLabel.text = texts.about_suggestions(logic)
        has_overlay = region is not None and region.probability is not None
        for widget in (
            ui.acceptButton,
            ui.rejectButton,
            ui.acceptAllButton,
            ui.rejectAllButton,
            ui.uncertaintyBox,
        ):
            widget.enabled = has_overlay
        ui.completeButton.enabled = bool(logic.state["view"])
        for button in (ui.pickButton, ui.acceptButton, ui.rejectButton):
            button.checked = self.is_picking(button)
        has_model = project is not None and project.model.exists()
        ui.trainButton.enabled, ui.goOnBox.enabled = idle, has_model
        ui.predictButton.enabled = idle and has_model
        self.results_section.refresh()

    def _follow_scene(self) -> None:
        """Come back to the place that a loaded scene names, and put back nodes that the user deleted or moved."""
        logic, state = self.logic, self.logic.state
        folder, region = state["open_folder"], state["open_region"]
        if folder and (logic.project is None or logic.project.folder != Path(folder)):
            state["open_folder"] = ""  # a failure is reported once
            if not missing_requirements("vessels", torch=False):
                logic.load(Path(folder))
                logic.load_region(boxes.from_text(region)) if region else logic.show_overview()
        elif logic.region and not logic.region.intact:
            logic.load_region(logic.region.box)

    def _on_new_region(self) -> None:
        ui, logic = self.ui, self.logic
        if logic.project and logic.project is not self._shown[0]:
            self.steps.open(ui.paintStep)
        self._shown = (logic.project, logic.region)
        self.removeObservers(self._on_stroke)
        if logic.project:
            box = logic.region.box if logic.region else logic.image.box
            for spin_box, part, size in zip((ui.zBox, ui.yBox, ui.xBox), box, logic.image.shape, strict=True):
                spin_box.maximum, spin_box.value = size - 1, (part.start + part.stop) // 2
            painted = {boxes.to_text(each): texts.place(each) for each in logic.painted_regions()}
            set_choices(ui.paintedBox, {"": "Painted regions"} | painted)
        if logic.region:
            # Undo and redo replace the labelmap without announcing a change of the source representation.
            for event in (
                "SourceRepresentationModified",
                "RepresentationModified",
                "SegmentModified",
                "SegmentRemoved",
            ):
                self.addObserver(
                    logic.region.paint_node, getattr(slicer.vtkSegmentation, event), self._on_stroke
                )
            self.addObserver(
                logic.region.paint_node, slicer.vtkMRMLDisplayableNode.DisplayModifiedEvent, self._on_stroke
            )
            for node in logic.region.own_nodes:
                self.addObserver(node, node.TransformModifiedEvent, self._on_stroke)

    def _on_stroke(self, *_: Any) -> None:
        self._save_timer.start()

    def _save_strokes(self) -> None:
        self._guarded(self.logic.on_paint)
        self.request_refresh()

    def _on_scene_closing(self, *_: Any) -> None:
        self._on_done = None
        self._guarded(self.logic.close)

    def _ask_file(self, title: str) -> str:
        return qt.QFileDialog.getOpenFileName(self.parent, title)

    def _ask_folder(self, title: str) -> str:
        return qt.QFileDialog.getExistingDirectory(self.parent, title)

    def _choose(self, line_edit: Any, path: str) -> None:
        if path:
            line_edit.text = path

    def _on_other_image(self) -> None:
        """The last volume's voxel size and folder must never pass to the next one."""
        state = self.logic.state
        if state["folder"] and state["folder"] == state["open_folder"]:
            state["voxel_size"] = state["folder"] = ""

    def _open(self) -> None:
        ensure_requirements("vessels", torch=False)
        from lungseg.vessels.annotation.project import default_folder
        from lungseg.vessels.stores.source import parse_voxel

        # Windows puts quotes around a copied path.
        image, folder, voxel = (
            self.logic.state[key].strip(' "') for key in ("image", "folder", "voxel_size")
        )
        chosen = Path(folder) if folder else default_folder(image)
        if chosen is None:
            raise InputError("A volume on a server needs a place for your work; choose a project folder.")
        self._on_done = None
        self.logic.open(image, chosen.resolve(), voxel_um=parse_voxel(voxel) if voxel else None)

    def _import_labels(self) -> None:
        if path := self._ask_file("Labels for this volume"):
            self.logic.import_labels(
                path,
                classes=self.ui.classesEdit.text.strip() or None,
                complete=slicer.util.confirmYesNoDisplay(texts.IMPORT_QUESTION, "HiPCTVessels"),
            )

    def _pick_region(self) -> None:
        logic = self.logic
        logic.show_overview()
        self.pick(
            self.ui.pickButton,
            "Click the middle of the region in a slice view.",
            lambda points: logic.go_to(logic.image.grid.to_index(points[0])),
        )

    def _revisit(self) -> None:
        if text := self.ui.paintedBox.currentData:
            self.logic.load_region(boxes.from_text(text))

    def _finish_region(self) -> None:
        self.logic.save_paint()
        on_done, self._on_done = self._on_done, None
        if on_done:
            on_done()

    def _take_brush(self, label: int) -> None:
        self.picker.cancel()
        if self.logic.region:
            self.editor.take(self.logic.state["tool"], self.logic.region.segment_id(label) or "")

    def _take_eraser(self) -> None:
        self.picker.cancel()
        self.editor.take_eraser()

    def _label_in_hand(self) -> int | None:
        (tool, segment), region = self.editor.in_hand(), self.logic.region
        painting = (
            label for label in (*CLASSES, BACKGROUND) if region and region.segment_id(label) == segment
        )
        return next(painting, None) if tool in TOOLS else None

    def _set_brush(self, _: object) -> None:
        self.editor.set_brush(self.ui.brushBox.value, self.ui.sphereBox.checked)

    def _show_brush(self) -> None:
        ui, label, settings = self.ui, self._label_in_hand(), self.editor.settings()
        ui.vesselButton.checked, ui.backgroundButton.checked = label in CLASSES, label == BACKGROUND
        ui.eraseButton.checked = self.editor.is_erasing
        ui.brushBox.value, ui.sphereBox.checked = self.editor.brush
        ui.show3dButton.checked = self.logic.region is not None and self.logic.region.is_in_3d
        if not self.hasObserver(settings, "ModifiedEvent", self.request_refresh):
            self.addObserver(settings, "ModifiedEvent", self.request_refresh)

    def _edit(self, action: Callable[..., None], *arguments: Any) -> None:
        with self.editor.one_step():
            action(*arguments)

    def _toggle_judging(self, button: Any, label: int | None) -> None:
        """Without a `label`, each click paints the class that is chosen then."""

        def judge(points: list[Point]) -> None:
            try:
                self._edit(self.logic.judge_at, points[0], label or self._class)
            finally:
                self.pick(button, "", judge)

        self.pick(button, f"Click each suggested vessel to {button.text.lower()}.", judge)

    def _toggle_suggesting(self) -> None:
        if not self.logic.suggesting:
            ensure_requirements("vessels")
        self.logic.set_suggesting(not self.logic.suggesting)

    def _run(self, action: Callable[[], None]) -> None:
        state = self.logic.state
        extras = {
            "vessels": True,
            "nnunet": state["method"] == "nnunet",
            "cluster": state["scheduler"].strip(),
        }
        self.picker.cancel()
        ensure_requirements(*(name for name, needed in extras.items() if needed))
        action()

    def _on_trained(self, summary: str) -> None:
        self.say(f"Trained {summary}. Next, press Segment the whole volume.")

    def _on_predicted(self) -> None:
        self.say(
            "The volume is segmented, and the 3D view shows it coarsely. Measure it, or correct it and train again."
        )
