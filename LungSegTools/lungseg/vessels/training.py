"""Training a vessel model on volumes of any size."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from lungseg.errors import InputError
from lungseg.files import staged_folder
from lungseg.networks.devices import choose_device
from lungseg.networks.training import Checkpoint
from lungseg.vessels.classes import CLASSES
from lungseg.vessels.labels import Labels, check_same_grid, scan_labels
from lungseg.vessels.learning.calibration import calibrate
from lungseg.vessels.learning.curves import write_curves
from lungseg.vessels.learning.examples import Crop, labelled_crops, unlabelled_crops
from lungseg.vessels.learning.fitting import Examples, first_network, fit
from lungseg.vessels.learning.grey_levels import GreyLevels
from lungseg.vessels.learning.model import FORMAT_VERSION, Model, step_between
from lungseg.vessels.learning.options import Method, Options
from lungseg.vessels.meanings import declared
from lungseg.vessels.stores.opening import Location, open_source
from lungseg.vessels.stores.source import Source
from lungseg.vessels.tissue import Tissue, find_tissue

# Validation runs ten times within the budget, so it is kept small.
_VALIDATION_VOXELS = 2**23
_UNLABELLED_MEMORY_SHARE = 0.1
_BYTES_PER_VOXEL = 4


def train_model(
    volumes: Sequence[tuple[Location, Location]],
    options: Options = Options(),
    *,
    unlabelled: Sequence[Location] = (),
    validation: Sequence[tuple[Location, Location]] = (),
    initial: Model | None = None,
    voxel_um: ArrayLike | None = None,
    classes: str | None = None,
    checkpoint: Path | None = None,
) -> Model:
    """Learn from pairs of image and labels, starting from the weights of `initial` if it is given.

    Unannotated tissue of the same images serves as unlabelled data, beside any `unlabelled` images. An
    interrupted training resumes from `checkpoint` if data and options, other than the budget, are the same.
    `classes` names the values of the labels, as artery=1,vein=2.
    """
    choose_device(options.device)
    if (
        initial
        and {initial.method, options.method} - {Method.SEGPL, Method.SUPERVISED}
        and initial.method != options.method
    ):
        raise InputError(f"The model to start from was trained by {initial.method}; use that method.")
    reader = _Reader(options, initial, voxel_um, classes)
    labelled_voxels = int(options.memory_gb * 2**30 / _BYTES_PER_VOXEL)
    labelled = [crop for pair in volumes for crop in reader.labelled(*pair, labelled_voxels // len(volumes))]
    levels = tuple(dict.fromkeys(crop.levels for crop in labelled))
    pool = [*reader.images, *((image, None) for image in unlabelled)] if options.uses_unlabelled else []
    each = int(labelled_voxels * _UNLABELLED_MEMORY_SHARE / max(len(pool), 1))
    examples = Examples(
        labelled,
        [crop for pair in pool for crop in reader.unlabelled(*pair, each)],
        [
            crop
            for pair in validation
            for crop in reader.labelled(*pair, _VALIDATION_VOXELS // len(validation))
        ],
        isotropic=reader.voxel_um is not None and max(reader.voxel_um) < 1.2 * min(reader.voxel_um),
    )
    identity = (
        reader.stamps,
        replace(options, minutes=1, steps=1, device=""),
        initial and initial.losses,
        FORMAT_VERSION,
    )
    resumable = (
        Checkpoint(checkpoint, hashlib.sha256(repr(identity).encode()).hexdigest()) if checkpoint else None
    )
    torch.manual_seed(options.seed)
    if options.method == Method.NNUNET:
        from lungseg.vessels.learning import nnunet_training

        architecture, weights, losses, scores = nnunet_training.fit(examples, options, initial, resumable)
    else:
        architecture, network = first_network(labelled, options, initial)
        losses, scores = fit(network, examples, options, trained=bool(initial), checkpoint=resumable)
        if not scores:  # the validation score must stay true of the model
            calibrate(network, labelled, options.device)
        weights = network.cpu().state_dict()
    return Model(
        method=options.method,
        architecture=architecture,
        weights=weights,
        levels=levels,
        voxel_um=reader.voxel_um,
        coarsen=reader.coarsen,
        losses=losses,
        scores=scores,
    )


class _Reader:
    """Cuts crops from volumes, all at the network's voxel size: the first image's, or the initial model's."""

    def __init__(
        self, options: Options, initial: Model | None, voxel_um: ArrayLike | None, classes: str | None
    ) -> None:
        self._classes = classes
        self.voxel_um = initial.voxel_um if initial else None
        self.coarsen = initial.coarsen if initial else options.coarsen
        self.images: list[tuple[Source, Labels | None]] = []
        self.stamps: list[object] = []
        self._given_um, self._rng = voxel_um, np.random.default_rng(options.seed)
        self._known = list(initial.levels) if initial else []
        self._surveys: dict[str, tuple[Tissue, GreyLevels]] = {}

    def labelled(self, image: Location, labels: Location, voxels: int) -> list[Crop]:
        image, labels = (
            open_source(image, voxel_um=self._given_um),
            declared(open_source(labels), self._classes),
        )
        check_same_grid(labels, image)
        scanned = scan_labels(labels)
        if not self.images and not self.voxel_um and image.geometry.voxel_um:
            self.voxel_um = tuple(self.coarsen * size for size in image.geometry.voxel_um)
        self.images.append((image, scanned))
        self.stamps.append(labels.stamp)
        crops = labelled_crops(image, scanned, self._survey(image)[1], voxels=voxels, rng=self._rng)
        return self._coarsened(crops, image)

    def unlabelled(self, image: Location, labels: Labels | None, voxels: int) -> list[Crop]:
        image = open_source(image, voxel_um=self._given_um)
        return self._coarsened(
            unlabelled_crops(image, labels, *self._survey(image), voxels=voxels, rng=self._rng), image
        )

    def _survey(self, image: Source) -> tuple[Tissue, GreyLevels]:
        if image.stamp not in self._surveys:
            tissue = find_tissue(image)
            levels = GreyLevels.of(image, tissue)
            self._known.append(levels.matched_to(self._known))
            self._surveys[image.stamp] = tissue, self._known[-1]
            self.stamps.append((image.stamp, image.geometry.voxel_um))
        return self._surveys[image.stamp]

    def _coarsened(self, crops: list[Crop], image: Source) -> list[Crop]:
        step = step_between(image, self.voxel_um, self.coarsen)
        return [crop.coarsened(step) for crop in crops]


def train_to_file(
    volumes: Sequence[tuple[Location, Location]],
    output: Path,
    options: Options = Options(),
    *,
    initial: Path | None = None,
    **data: Any,
) -> str:
    """`train_model`, with the checkpoint and the curves beside `output`. Returns a line about the result."""
    # A folder that cannot be written must show before the training, not after it.
    with staged_folder(output.parent):
        checkpoint = output.with_name(f"{output.name}.checkpoint")
    model = train_model(
        volumes, options, initial=Model.load(initial) if initial else None, checkpoint=checkpoint, **data
    )
    model.save(output)
    write_curves(model, output)
    score = f", validation Dice {max(dice for _, dice in model.scores):.3f}" if model.scores else ""
    names = (
        f" ({', '.join(CLASSES[label].name for label in model.classes)})" if len(model.classes) > 1 else ""
    )
    return f"{output.name}: {model.method}{names}, {len(model.losses)} steps{score}"
