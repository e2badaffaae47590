"""The long jobs of a project, each one call."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lungseg import progress
from lungseg.files import atomic_path
from lungseg.imaging.volume import LPS_TO_RAS, Box, Volume
from lungseg.vessels.annotation.project import Project
from lungseg.vessels.learning.options import Options
from lungseg.vessels.meanings import stated
from lungseg.vessels.overview import overview, placed_overview
from lungseg.vessels.stores.opening import open_source

# Slicer builds a surface from this at once.
_SHOWN_VOXELS = 2**22
Summary = dict[str, float | None]


def train(project: Project, options: Options, *, go_on: bool = False) -> str:
    from lungseg.vessels.training import train_to_file

    paint = replace(open_source(project.labels_path), name="The paint")
    initial = project.model if go_on and project.model.exists() else None
    summary = train_to_file([(project.open_image(), paint)], project.model, options, initial=initial)
    with atomic_path(project.models / f"{options.method}.safetensors") as staged:
        shutil.copyfile(project.model, staged)
    return summary


def compare(
    project: Project, models: Sequence[Path], box: Box, *, threshold: float, device: str
) -> np.ndarray:
    """The mask of each model in `box`, as it is without any paint."""
    from lungseg.vessels.learning.model import Model
    from lungseg.vessels.prediction import decide, predict_region

    image, masks = project.open_image(), []
    for model in map(Model.load, progress.track(models, "Comparing")):
        levels = project.levels.matched_to(model.levels)
        found = predict_region(model.predictor(device), image, levels, box, step=model.step_for(image))
        masks.append(decide(found, threshold=threshold))
    return np.stack(masks)


def predict(
    project: Project, *, threshold: float = 0.5, scheduler: str | None = None, device: str = "auto"
) -> Volume:
    """Segment the whole volume, keeping the paint as it is, and return an overview of the result."""
    from lungseg.vessels.prediction import predict_volume

    predict_volume(
        project.model,
        project.open_image(),
        project.prediction,
        probability=project.probability,
        labels=project.labels_path,
        threshold=threshold,
        device=device,
        scheduler=scheduler,
    )
    return _shown(project)


def measure(
    project: Project,
    *,
    voxel_um: tuple[float, ...] | None = None,
    whole_box: bool = False,
    mesh: bool = False,
    scheduler: str | None = None,
) -> tuple[dict[str, Summary], Volume]:
    """The summary of each class, and an overview of what was measured."""
    from lungseg.vessels.measures.report import measure_to_folder

    image = project.open_image().with_voxel(voxel_um)
    measured = measure_to_folder(
        replace(open_source(project.prediction), geometry=image.geometry),
        project.measures,
        mesh=mesh,
        image=image,
        whole_box=whole_box,
        scheduler=scheduler,
    )
    return measured.summaries(), _shown(project)


def edit_graph(
    project: Project, action: str | None, points_ras: Sequence[Sequence[float]]
) -> dict[str, Summary]:
    """Make an edit at the points that were clicked or, without an `action`, take back the last."""
    from lungseg.vessels.graph.edits import Action, Edit
    from lungseg.vessels.measures import saved
    from lungseg.vessels.measures.report import edit_folder

    if action is None:
        return edit_folder(project.measures, undo=True).summaries()
    to_ras = LPS_TO_RAS @ saved.load(project.measures).to_lps
    points_um = tuple(tuple(np.linalg.solve(to_ras, [*point, 1])[:3].tolist()) for point in points_ras)
    return edit_folder(project.measures, [Edit(Action(action), points_um)]).summaries()


def _shown(project: Project) -> Volume:
    mask = open_source(project.prediction)
    small = overview(mask, voxels=_SHOWN_VOXELS, pooling="max").array
    classes = np.arange(256, dtype=np.uint8)
    for value, label in stated(mask).items():
        classes[int(value)] = label
    return placed_overview(classes[small], project.open_image())
