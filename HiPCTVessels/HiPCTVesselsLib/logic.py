"""What HiPCTVessels does, without widgets. The library is imported late, since it may not be installed yet."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import slicer
from numpy.typing import ArrayLike

from HiPCTVesselsLib import texts
from HiPCTVesselsLib.graph_view import GraphView
from HiPCTVesselsLib.results import Results
from HiPCTVesselsLib.suggester import Suggester
from lungseg.errors import InputError
from lungseg.extension import views
from lungseg.extension.jobs import Job
from lungseg.extension.logic import Logic
from lungseg.extension.nodes import remove_nodes
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box, Volume
from lungseg.vessels.classes import BACKGROUND, CLASSES, VESSEL
from lungseg.vessels.learning.options import Method, Options

if TYPE_CHECKING:
    from HiPCTVesselsLib.region import Region
    from lungseg.vessels.annotation.project import Project

_TASKS = "lungseg.vessels.annotation.tasks"
_PROJECTS = "lungseg.vessels.annotation.project"


class HiPCTVesselsLogic(Logic):
    defaults: ClassVar = {
        "image": "",
        "folder": "",
        "voxel_size": "",
        # What is open, so that a saved scene comes back to it.
        "open_folder": "",
        "open_region": "",
        "region_side": 128,
        "threshold": 0.5,
        "uncertainty": False,
        "whole_vessel": True,
        "view": "Red",
        "method": Options.method.value,
        "minutes": Options.minutes,
        "go_on": False,
        "scheduler": "",
        "tool": "Paint",
        "device": "auto",
        "paint_class": VESSEL,
        "whole_box": False,
        "mesh": False,
        "colouring": "radius_um",
    }

    def __init__(self) -> None:
        super().__init__()
        self.project: Project | None = None
        self.region: Region | None = None
        self.suggesting = False
        self.other_models: list[Path] = []
        self.results = Results()
        self.on_change: Callable[[], None] = lambda: None
        self.on_leaving: Callable[[], None] = lambda: None
        self.suggester = Suggester(self._show_overlay, lambda: self.on_change())
        self._import: Job | None = None
        self._overview_node: Any = None

    def open(
        self,
        image: str,
        folder: Path,
        *,
        voxel_um: tuple[float, ...] | None = None,
        labels: Path | None = None,
        then: Callable[[], None] | None = None,
    ) -> None:
        """Start or reopen a project in the background. Unless `then` does otherwise, show its overview."""
        self.save_paint()

        def opened(_: object) -> None:
            self.load(folder)
            (then or self.show_first_view)()

        self.start_job(
            f"{_PROJECTS}:prepare_project",
            opened,
            image=image,
            folder=folder,
            voxel_um=voxel_um,
            labels=labels,
        )

    def load(self, folder: Path) -> None:
        """Open a project that is prepared already."""
        from lungseg.vessels.annotation.project import Project
        from lungseg.vessels.paint import PaintStore

        project = Project.load(folder)
        image = project.open_image()
        store = PaintStore.open(project.labels_path, image)
        self.close()
        self.project, self.image, self.store = project, image, store
        self.state["image"] = project.origin
        self.state["folder"] = self.state["open_folder"] = str(folder)
        sizes = [f"{size:g}" for size in (project.voxel_um or ())[::-1]]
        self.state["voxel_size"] = sizes[0] if len(set(sizes)) == 1 else " x ".join(sizes)

    def close(self) -> None:
        """Save the paint and take the project out of the scene."""
        if self.project:
            self.cancel()  # its result would be shown on the next project
            self.set_suggesting(False)
            self._leave_region()
            remove_nodes(self._overview_node)
            self.results.remove()
        self.project, self.other_models, self._overview_node = None, [], None

    def show_first_view(self) -> None:
        if max(self.image.shape) <= 2 * self.state["region_side"]:
            self.load_region(self.image.box)
        else:
            self.show_overview()

    def show_overview(self) -> None:
        from HiPCTVesselsLib.region import add_grey_volume

        project = self._opened()
        self._leave_region()
        self.state["open_region"] = ""
        if self._overview_node is None or self._overview_node.GetScene() is None:
            self._overview_node = add_grey_volume(project.read_overview(), "Overview", project.levels)
        self._show(self._overview_node)

    def go_to(self, index: ArrayLike) -> None:
        """Load the region around a voxel (z, y, x)."""
        self._opened()
        self.load_region(
            boxes.centred(np.asarray(index).round(), self.state["region_side"], self.image.shape)
        )

    def load_region(self, box: Box) -> None:
        from HiPCTVesselsLib.region import Region

        project, was_in_3d = self._opened(), self.region is not None and self.region.is_in_3d
        self._leave_region()
        self.region = Region(self.image, self.store, project.levels, box)
        self.state["open_region"] = boxes.to_text(box)
        self._show(self.region.image_node)
        views.centre_slices(self.region.grid.to_ras(np.array(self.region.grid.shape) // 2))
        painted = [label for label in CLASSES if (self.region.labels == label).any()]
        if painted and self.state["paint_class"] == VESSEL:
            self.state["paint_class"] = painted[0]
        if project.probability.exists():
            self._show_overlay(project.read_overlay(box))
        if was_in_3d:
            self.show_in_3d(region=True)
        self._keep_suggesting()

    def painted_regions(self) -> list[Box]:
        from lungseg.vessels.regions import REGION_SIDE

        corners = {
            tuple(boxes.start_of(box) // REGION_SIDE * REGION_SIDE) for box in self.store.painted_chunks()
        }
        return [
            boxes.box_between(at, np.minimum(np.add(at, REGION_SIDE), self.image.shape))
            for at in sorted(corners)
        ]

    def save_paint(self) -> bool:
        """Returns whether there was anything new to save."""
        return self.region is not None and self.region.save()

    def on_paint(self) -> None:
        if self.save_paint():
            self._keep_suggesting()

    def set_suggesting(self, wanted: bool) -> None:
        self.suggesting = wanted
        self.suggester.stop()
        if wanted:
            self.save_paint()
            self._keep_suggesting()

    def update_overlay(self) -> None:
        if self.region:
            self.region.suggest(self.state["threshold"])
            self.region.show_uncertainty(self.state["uncertainty"])

    def judge_at(self, point_ras: Sequence[float], label: int) -> None:
        """Paint the suggested vessel at a point with `label`: in 3D, or on the slice that was clicked."""
        from lungseg.vessels.annotation.editing import piece_at

        region = self._current()
        index, candidates = region.grid.to_index(point_ras), region.suggested_as(VESSEL)
        if not self.state["whole_vessel"]:
            slices = [
                self._slice_node(name)
                for name in dict.fromkeys((self.state["view"] or "Red", "Red", "Green", "Yellow"))
            ]
            off_plane = [
                abs(np.linalg.solve(slicer.util.arrayFromVTKMatrix(node.GetSliceToRAS()), [*point_ras, 1])[2])
                for node in slices
            ]
            candidates = candidates * region.in_view(
                slices[np.round(off_plane / region.grid.spacing_mm.min(), 2).argmin()]
            )
        self._fill(piece_at(candidates, index), label)

    def judge_in_view(self, label: int) -> None:
        """Unless `label` is background, each suggestion keeps the class that the model gave it."""
        found = self._current().suggested & self._in_view()
        if not found.any():
            raise InputError("Nothing is suggested in that view; move to a slice that shows a suggestion.")
        self._fill(found, label if label == BACKGROUND else self._current().suggested_as(label))

    def complete_view(self, label: int) -> None:
        """Paint all that is in view with `label`, but for paint and suggestions."""
        self._fill(self._in_view() & ~self._current().suggested, label)

    def interpolate(self) -> None:
        from lungseg.vessels.annotation.editing import interpolated

        region = self._current()
        region.set_labels(interpolated(region.labels))
        self.on_paint()

    def import_labels(self, location: str, *, complete: bool, classes: str | None = None) -> None:
        """The region is left meanwhile, so that no stroke races with the import."""
        box = self.region and self.region.box
        self.show_overview()

        def imported(_: object) -> None:
            if box:
                self.load_region(box)

        self._start(
            f"{_PROJECTS}:import_labels", imported, location=location, complete=complete, classes=classes
        )
        self._import = self.job

    @property
    def importing(self) -> bool:
        return self._import is not None and self._import.running

    def train(self, on_done: Callable[[str], object] | None = None) -> None:
        options = Options(
            method=Method(self.state["method"]), minutes=self.state["minutes"], device=self.state["device"]
        )
        self._start(f"{_TASKS}:train", on_done, options=options, go_on=self.state["go_on"])

    def predict(self, on_done: Callable[[], object] = lambda: None) -> None:
        def show(mask: Volume) -> None:
            self._show_result(mask)
            on_done()

        scheduler = self.state["scheduler"].strip() or None
        self._start(
            f"{_TASKS}:predict",
            show,
            threshold=self.state["threshold"],
            scheduler=scheduler,
            device=self.state["device"],
        )

    def measure(self) -> None:
        from lungseg.vessels.stores.source import parse_voxel

        project = self._opened()
        typed = self.state["voxel_size"].strip() if self.state["image"] == project.origin else ""
        if not (typed or project.voxel_um):
            raise InputError("Measures need the voxel size; type it in step 1, in micrometres.")

        def show(result: tuple[dict, Volume]) -> None:
            self._show_result(result[1])
            # A voxel size that was typed after opening is in the measures, and not yet in the scene.
            self._show_graph(result[0], self.image.grid.index_to_ras @ np.linalg.inv(image.grid.index_to_ras))
            self.show_in_3d(region=False)

        voxel_um = parse_voxel(typed) if typed else None
        image = self.image.with_voxel(voxel_um)
        self._start(
            f"{_TASKS}:measure",
            show,
            voxel_um=voxel_um,
            whole_box=self.state["whole_box"],
            mesh=self.state["mesh"],
            scheduler=self.state["scheduler"].strip() or None,
        )

    def edit_graph(self, action: str | None, points_ras: Sequence[Sequence[float]]) -> None:
        """Set a root, cut or join at points of the scene or, without an `action`, undo."""
        if (graph := self.results.graph) is None:
            raise InputError("There is no graph yet; press Measure.")
        self._start(
            f"{_TASKS}:edit_graph",
            lambda summaries: self._show_graph(summaries, graph.to_ras),
            action=action,
            points_ras=[np.linalg.solve(graph.to_ras, [*point, 1])[:3].tolist() for point in points_ras],
        )

    def models(self) -> list[Path]:
        """The project's latest model of each method."""
        if self.project is None:
            return []
        found = sorted(self.project.models.glob("*.safetensors"), key=lambda path: path.stat().st_mtime_ns)
        return found or [self.project.model] * self.project.model.exists()

    def compare(self, first: Path, second: Path) -> None:
        region = self._current()
        if first == second:
            raise InputError("That is the same model twice; choose two different ones.")

        def show(masks: np.ndarray) -> None:
            if self.region is region:
                self.results.show_comparison(
                    masks, region.grid, (texts.model_name(first), texts.model_name(second))
                )
                region.show_paint(False)

        options = {"threshold": self.state["threshold"], "device": self.state["device"]}
        self._start(f"{_TASKS}:compare", show, models=[first, second], box=region.box, **options)

    def end_comparison(self) -> None:
        if self.results.agreement and self.region:
            self.region.show_paint(True)
        self.results.end_comparison()

    def _start(self, task: str, on_done: Callable[[Any], object] | None, **arguments: Any) -> None:
        project = self._opened()
        self.save_paint()
        self.set_suggesting(False)
        self.start_job(task, on_done, project=project, **arguments)

    def _opened(self) -> "Project":
        if self.project is None:
            raise InputError("No volume is open; choose one and press Open.")
        return self.project

    def _current(self) -> "Region":
        if self.region is None:
            raise InputError("No region is loaded; pick one in the overview.")
        self.save_paint()
        return self.region

    def _slice_node(self, name: str) -> Any:
        return slicer.app.layoutManager().sliceWidget(name).mrmlSliceNode()

    def _in_view(self) -> np.ndarray:
        region, name = self._current(), self.state["view"]
        if not name:
            return np.ones(region.grid.shape, bool)
        if not self._slice_node(name).IsViewVisibleInLayout():
            raise InputError(f"The {name} view is not on the screen; choose one that is, beside All in view.")
        return region.in_view(self._slice_node(name))

    def _fill(self, where: np.ndarray, label: int | np.ndarray) -> None:
        from lungseg.vessels.annotation.editing import filled

        region = self._current()
        region.set_labels(filled(region.labels, where, label))
        self.on_paint()

    def _leave_region(self) -> None:
        """If the paint cannot be saved this raises, and the region stays."""
        self.save_paint()
        self.suggester.stop()
        self.end_comparison()
        region, self.region = self.region, None
        if region:
            self.on_leaving()
            region.remove()

    def _keep_suggesting(self) -> None:
        if self.suggesting and self.region and not self.suggester.running:
            self.suggester.start(
                project=self.project,
                box=self.region.box,
                models=self.other_models,
                device=self.state["device"],
            )

    def _show_overlay(self, overlay: np.ndarray) -> None:
        if self.region:
            self.region.suggest(self.state["threshold"], overlay)
            self.region.show_uncertainty(self.state["uncertainty"])

    def _show(self, volume_node: Any) -> None:
        views.show_volume(volume_node)
        # A brush leaves stripes on a slice that cuts the voxels at an angle.
        if (
            np.count_nonzero(abs(self.image.grid.index_to_ras[:3, :3]) > 1e-3 * self.image.grid.spacing_mm)
            > 3
        ):
            for node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
                node.RotateToVolumePlane(volume_node)
        if self.results.mask_display:
            self.results.mask_display.SetVisibility2D(self.region is None)

    def _show_result(self, mask: Volume) -> None:
        self.results.show_mask(mask)
        if self.region:
            self.load_region(self.region.box)
        self.show_in_3d(region=False)

    def _show_graph(self, summaries: dict, to_ras: np.ndarray) -> None:
        self.results.show_graph(GraphView(self._opened().measures / "graph.vtp", to_ras), summaries)
        self._choose_3d(region=False)

    def _choose_3d(self, *, region: bool) -> None:
        if self.region:
            self.region.show_in_3d(region)
        graph = bool(self.results.graph and self.state["colouring"])
        self.results.show_in_3d(mask=not region and not graph, graph=not region and graph)

    def show_in_3d(self, *, region: bool) -> None:
        """Frame the vessels of the region's paint, or else the graph or the mask of the whole volume."""
        self._choose_3d(region=region)
        if region or self.results.mask_display:
            low, high = (self._current().grid if region else self.image.grid).bounds_ras()
            views.frame_in_3d(low, high)
