"""Fitting the vessel network to crops that are in memory."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from lungseg.imaging import boxes
from lungseg.imaging.morphology import depth_mm
from lungseg.networks.devices import choose_device, on_gpu_or_cpu
from lungseg.networks.training import Budget, Checkpoint, Validation, train
from lungseg.vessels.classes import CLASSES, in_a_class
from lungseg.vessels.learning.examples import Crop
from lungseg.vessels.learning.model import Model, Predictor
from lungseg.vessels.learning.network import WIDTH, VesselNet
from lungseg.vessels.learning.objectives import Objective
from lungseg.vessels.learning.options import Method, Options
from lungseg.vessels.learning.sampling import Sampler
from lungseg.vessels.learning.start import NARROW, pretrained
from lungseg.vessels.learning.tracing import Tracer
from lungseg.vessels.scores import Overlap

LEARNING_RATE, FINE_TUNING_RATE, WEIGHT_DECAY = 1e-2, 4e-3, 0.2
# Many small steps learn more in a CPU second than few large ones; a GPU is idle with so little.
_BATCH = {"cpu": 4}
_GPU_BATCH = 32
_FLAT_PATCH = 64
_PATIENCE = 4
# The middle of a wider vessel than this, in voxels, is out of sight of its wall at depth 1.
_SHALLOW_RADIUS = 10
_MIN_SLICES = 4
# Slices this many voxels apart are learnt one by one, since halving along z would lose a vessel that lies in one.
_THICK = 3
# Noise alone differs as much either way.
_CLEARLY = 1.3


@dataclass(frozen=True)
class Examples:
    labelled: Sequence[Crop]
    unlabelled: Sequence[Crop] = ()
    validation: Sequence[Crop] = ()
    isotropic: bool = False


def budget_of(options: Options) -> Budget:
    return Budget(
        options.steps, options.minutes, time.process_time if options.count_cpu_time else time.monotonic
    )


def first_network(
    crops: Sequence[Crop], options: Options, initial: Model | None
) -> tuple[dict[str, Any], VesselNet]:
    """The architecture, and the network to start from."""
    if initial:
        own = classes_in(crops)
        # Paint of some of a model's classes does not take the others from it.
        classes = list(initial.classes) if set(own) <= set(initial.classes) else own
        return {**initial.architecture, "classes": classes}, initial.network_for(classes)
    architecture = choose_architecture(crops, options)
    return architecture, pretrained(VesselNet(**architecture))


def choose_architecture(crops: Sequence[Crop], options: Options) -> dict[str, Any]:
    slices = max(len(crop.image) for crop in crops)
    flat = slices < _MIN_SLICES or has_thick_slices(crops)
    depth = options.depth or (2 if flat or _widest_radius(crops) > _SHALLOW_RADIUS else 1)
    width = NARROW if choose_device(options.device).type == "cpu" and not flat else WIDTH
    return {
        "depth": depth,
        "width": width,
        "flat": flat,
        "neighbours": flat and slices > 1,
        "mismatch": options.method == Method.MISMATCH,
        "classes": classes_in(crops),
    }


def classes_in(crops: Sequence[Crop]) -> list[int]:
    return [label for label in CLASSES if any(np.any(crop.labels == label) for crop in crops)]


def has_thick_slices(crops: Sequence[Crop]) -> bool:
    """Whether neighbouring slices differ more than voxels that lie several apart within a slice.

    Files often state no voxel size, so the image is asked. It is blurred along y alone, which weakens the noise
    equally along z and x.
    """
    across = along = 0.0
    for crop in crops[:8]:
        middle = boxes.centred(np.array(crop.image.shape) // 2, (32, 256, 256), crop.image.shape)
        grey = ndimage.gaussian_filter1d(crop.levels.normalise(crop.image[middle]), 3, axis=1)
        if min(grey.shape) > _THICK:
            across += np.square(np.diff(grey, axis=0)).mean()
            along += np.square(grey[..., _THICK:] - grey[..., :-_THICK]).mean()
    return bool(across > _CLEARLY * along)


def _widest_radius(crops: Sequence[Crop]) -> float:
    """Measured on the most painted slice along each axis, since paint may be one slice thick."""
    radii = [0.0]
    for crop in crops[:32]:
        vessel = in_a_class(crop.labels)
        for axis in range(3):
            plane = vessel.take(vessel.sum(axis=tuple({0, 1, 2} - {axis})).argmax(), axis)
            radii.append(float(depth_mm(np.pad(plane, 1), 1).max()))
    return max(radii)


def _patch_size(network: VesselNet, crops: Sequence[Crop]) -> list[int]:
    """No larger than the crops need, but three voxels at the coarsest level: with two, torch's bfloat16
    convolution on a CPU computes wrong gradients.
    """
    multiple, side = np.array(network.multiple), 16 + 2 * network.multiple[2]
    largest = np.array([crop.image.shape for crop in crops]).max(axis=0)
    needed = np.maximum((largest + multiple - 1) // multiple, 3) * multiple
    return np.minimum((1, _FLAT_PATCH, _FLAT_PATCH) if multiple[0] == 1 else side, needed).tolist()


def fit(
    network: VesselNet,
    examples: Examples,
    options: Options,
    *,
    trained: bool = False,
    checkpoint: Checkpoint | None = None,
) -> tuple[list[float], list[tuple[int, float]]]:
    """Train `network` in place; returns the loss of each step and the validation scores."""
    return on_gpu_or_cpu(
        options.device, lambda device: _fit(network, examples, options, device, trained, checkpoint), network
    )


def _fit(
    network: VesselNet,
    examples: Examples,
    options: Options,
    device: torch.device,
    trained: bool,
    checkpoint: Checkpoint | None,
) -> tuple[list[float], list[tuple[int, float]]]:
    network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    # A resumed training must not replay the patches of its start.
    rng = np.random.default_rng([options.seed, checkpoint is not None and checkpoint.path.exists()])
    sampler = Sampler(
        examples.labelled,
        examples.unlabelled,
        patch=_patch_size(network, examples.labelled),
        vessel_share=options.vessel_share,
        isotropic=examples.isotropic,
        rng=rng,
        neighbours=network.neighbours,
    )
    # In a single slice, most vessels are short.
    traces = options.tracing and options.uses_unlabelled and network.multiple[0] > 1
    tracer = Tracer(network, sampler, examples.unlabelled or examples.labelled, rng) if traces else None
    network.look_alikes.zero_()
    validation = None
    if examples.validation:
        predictor = Predictor.of(network, device.type)
        validation = Validation(lambda: dice_on(examples.validation, predictor), patience=_PATIENCE)
    losses = train(
        network,
        Objective(network, sampler, options, _BATCH.get(device.type, _GPU_BATCH), tracer),
        budget_of(options),
        learning_rate=FINE_TUNING_RATE if trained else LEARNING_RATE,
        weight_decay=WEIGHT_DECAY,
        validation=validation,
        checkpoint=checkpoint,
    )
    return losses, validation.scores if validation else []


def dice_on(crops: Sequence[Crop], predictor: Predictor) -> float:
    overlap = Overlap()
    for crop in crops:
        overlap.add(predictor(crop.source, crop.levels, crop.source.box)[0] > 0.5, crop.labels)  # type: ignore[arg-type]
    return overlap.dice
