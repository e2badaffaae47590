"""Suggestions for one region, from a network that goes on learning while the annotator paints."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import torch

from lungseg import progress
from lungseg.errors import InputError
from lungseg.files import atomic_path
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.vessels.annotation.project import Project
from lungseg.vessels.labels import scan_labels
from lungseg.vessels.learning.examples import Crop, labelled_crops
from lungseg.vessels.learning.fitting import Examples, first_network, fit
from lungseg.vessels.learning.model import Model
from lungseg.vessels.learning.options import Method, Options
from lungseg.vessels.prediction import predict_classes
from lungseg.vessels.stores.opening import open_source
from lungseg.vessels.stores.source import Source

# Training steps before each overlay: few while the annotator waits, and never so many that a stroke goes
# unanswered. New paint starts the list again; at its end there is no more to learn.
ROUNDS = (100, 200, 300, 400, 400, 400, 400)
_LONGEST_ROUND_MINUTES = 0.2
# Strokes seldom show where a vessel ends, so the network draws it too wide.
_LOGIT_SHIFT = -1.0
_POOL_VOXELS = 2**24


def suggestions(
    project: Project, box: Box, *, models: Sequence[Path] = (), device: str = "auto"
) -> Iterator[np.ndarray]:
    """Ever better overlays for `box`, starting from the newest of the project's and `models`.

    Each holds the probability (0 to 255), and then the class of each voxel, which is 0 if the model knows just one.
    """
    image = project.open_image()
    model = _newest([project.model, project.suggesting_model, *models])

    def predict(model: Model) -> np.ndarray:
        levels = project.levels.matched_to(model.levels)
        found, classes = predict_classes(
            model.predictor(device), image, levels, box, step=model.step_for(image)
        )
        return np.stack([found, classes * (len(model.classes) > 1)])

    if model:
        yield predict(model)
    stamp, rounds = "", iter(ROUNDS)
    for seed in count():
        labels = open_source(project.labels_path)
        if labels.stamp != stamp:
            stamp, rounds = labels.stamp, iter(ROUNDS)
            try:
                examples = _examples(project, image, labels, box, model)
            except InputError:
                if model:
                    return
                raise
        if (steps := next(rounds, None)) is None:
            return
        model = _trained(
            model,
            examples,
            image,
            Options(
                method=model.method if model else Method.SEGPL,
                steps=steps,
                minutes=_LONGEST_ROUND_MINUTES,
                seed=seed,
                device=device,
            ),
        )
        model.save(project.suggesting_model)
        yield predict(model)


def write_suggestions(
    project: Project, box: Box, folder: Path, models: Sequence[Path] = (), device: str = "auto"
) -> None:
    """Leave each overlay in `folder` as a numbered .npy file, and report it."""
    # Slicer needs a core to paint with, and torch's threads stall each other when one of them must wait.
    torch.set_num_threads(min(max(torch.get_num_threads() - 1, 1), 4))
    found = suggestions(project, box, models=models, device=device)
    for number in count(1):
        with progress.listening(None):
            overlay = next(found, None)
        if overlay is None:
            return
        with atomic_path(folder / f"{number:06}.npy") as staged:
            np.save(staged, overlay)
        progress.report(f"Suggestion {number}")


def _newest(paths: Sequence[Path]) -> Model | None:
    """nnU-Net is too slow to answer strokes."""
    found = sorted((path for path in paths if path.exists()), key=lambda path: -path.stat().st_mtime_ns)
    return next((model for model in map(Model.load, found) if model.method != Method.NNUNET), None)


def _examples(project: Project, image: Source, stored: Source, box: Box, model: Model | None) -> Examples:
    labels = scan_labels(replace(stored, name="The paint"))
    levels = project.levels.matched_to(model.levels if model else ())
    crops = labelled_crops(image, labels, levels, voxels=_POOL_VOXELS, rng=np.random.default_rng())
    here = Crop(image.read(box), levels, labels.read(box))
    # However much is painted elsewhere, the strokes in this region are the ones to answer.
    copies = math.ceil(len(crops) / 2) if len(crops) > 1 or boxes.shape_of(box) != crops[0].image.shape else 0
    step = model.step_for(image) if model else np.ones(3)
    here = here.coarsened(step)
    return Examples([*(crop.coarsened(step) for crop in crops), *[here] * copies], [here])


def _trained(model: Model | None, examples: Examples, image: Source, options: Options) -> Model:
    architecture, network = first_network(examples.labelled, options, model)
    fit(network, examples, options, trained=model is not None)
    network.shift_logits(_LOGIT_SHIFT)
    model = model or Model(
        method=options.method,
        architecture=architecture,
        weights={},
        levels=(examples.labelled[0].levels,),
        voxel_um=image.geometry.voxel_um,
    )
    return replace(model, architecture=architecture, weights=network.cpu().state_dict(), losses=[], scores=[])
