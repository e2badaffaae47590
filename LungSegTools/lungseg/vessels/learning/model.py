"""A trained vessel model: one safe file with all that is needed to use it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lungseg.errors import InputError
from lungseg.files import check_version
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.networks.blocks import fold_batch_norm
from lungseg.networks.inference import Runner
from lungseg.networks.model_file import load_model, restored, save_model
from lungseg.networks.tiling import context_of, predict_tiled
from lungseg.vessels.classes import CLASSES, VESSEL
from lungseg.vessels.learning import contrast, nnunet_prediction
from lungseg.vessels.learning.examples import Crop
from lungseg.vessels.learning.grey_levels import GreyLevels
from lungseg.vessels.learning.network import VesselNet
from lungseg.vessels.learning.options import Method
from lungseg.vessels.stores.source import Source

TILE = (128, 128, 256)
FORMAT_VERSION = 2
_KIND = "vessels"
_STEM = "encoder.0.0.0.weight"
# Training zooms by more than this, so such a difference in voxel size needs no resampling.
_SAME_SIZE = 1.12
_MAX_STEP = 5


@dataclass(frozen=True)
class Predictor:
    """`run` gives the outputs of a `VesselNet` in a box of its inputs. They depend on `halo` voxels around it."""

    run: Callable[[np.ndarray, Box], np.ndarray]
    halo: tuple[int, ...]
    multiple: tuple[int, ...] = (1, 1, 1)
    neighbours: bool = False
    classes: tuple[int, ...] = (VESSEL,)

    @classmethod
    def of(cls, network: VesselNet, device: str, *, frozen: bool = False) -> "Predictor":
        runner = Runner(network, device=device, frozen=frozen)
        return cls(
            lambda inputs, core: runner(inputs[None], core)[0],
            network.halo,
            network.multiple,
            network.neighbours,
            network.classes,
        )

    def __call__(self, image: Source, levels: GreyLevels, box: Box) -> np.ndarray:
        """The outputs in any `box`, the same as if the whole volume went through the network at once."""
        seen = boxes.clipped(context_of(box, self.halo, self.multiple, image.shape), image.shape)
        around = context_of(
            seen,
            (self.neighbours, contrast.REACH, contrast.REACH),
            (1, contrast.CELL, contrast.CELL),
            image.shape,
        )
        around = boxes.clipped(around, image.shape)
        return predict_tiled(
            lambda batch, core: self.run(batch[0], core)[None],
            Crop(image.read(around), levels).inputs(boxes.relative(seen, around), self.neighbours),
            tile=TILE,
            halo=self.halo,
            multiple=self.multiple,
            within=boxes.relative(box, seen),
            told_core=True,
            fill=None,
            stage=None,
            channels=1 + len(self.classes) if len(self.classes) > 1 else 1,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """`levels` are those of each training volume. The network sees voxels of `voxel_um`, or, where a size is
    unknown, `coarsen` times those of the image. `losses` and `scores` are the training curves.
    """

    method: Method
    architecture: Mapping[str, Any]
    weights: Mapping[str, torch.Tensor]
    levels: tuple[GreyLevels, ...]
    voxel_um: tuple[float, ...] | None
    coarsen: float = 1.0
    losses: list[float] = field(default_factory=list)
    scores: list[tuple[int, float]] = field(default_factory=list)

    def save(self, path: Path | str) -> None:
        names = ("method", "architecture", "levels", "voxel_um", "coarsen", "scores")
        tensors = {**self.weights, "losses": torch.tensor(self.losses)}
        settings = {name: getattr(self, name) for name in names}
        save_model(path, _KIND, tensors, {"format_version": FORMAT_VERSION, **settings})

    @classmethod
    def load(cls, path: Path | str) -> "Model":
        weights, settings = load_model(path, _KIND)
        check_version(settings, FORMAT_VERSION, Path(path).name)
        if "format_version" not in settings and _STEM in weights:
            # Version 1 saw grey values alone, which is to give local contrast no weight.
            weights[_STEM] = torch.cat([weights[_STEM], torch.zeros_like(weights[_STEM])], 1)
        if not set(settings["architecture"].get("classes", ())) <= CLASSES.keys():
            raise InputError(f"{Path(path).name} names classes that lungseg does not know; train it again.")
        return cls(
            method=Method(settings["method"]),
            architecture=settings["architecture"],
            losses=weights.pop("losses").tolist(),
            weights=weights,
            levels=tuple(GreyLevels(*pair) for pair in settings["levels"]),
            voxel_um=settings["voxel_um"] and tuple(settings["voxel_um"]),
            coarsen=settings["coarsen"],
            scores=[(step, score) for step, score in settings["scores"]],
        )

    @property
    def classes(self) -> tuple[int, ...]:
        return tuple(self.architecture.get("classes", (VESSEL,)))

    @property
    def has_thick_slices(self) -> bool:
        """Then the next slice is too unlike this one for paint to be carried across."""
        return bool(self.architecture.get("neighbours"))

    def network(self) -> VesselNet:
        if self.architecture["depth"] not in (1, 2):
            raise InputError("This model's network is not one that lungseg trains; train it again.")
        return restored(lambda: VesselNet(**self.architecture), self.weights)

    def network_for(self, classes: Sequence[int]) -> VesselNet:
        """To train on with paint of these `classes`. If they are others than its own, it learns them anew."""
        if tuple(classes) == self.classes:
            return self.network()
        weights = self.network().state_dict()
        network = VesselNet(**{**self.architecture, "classes": classes})
        network.load_state_dict(
            {k: v for k, v in weights.items() if not k.startswith("classifier.")}, strict=False
        )
        return network

    def predictor(self, device: str = "auto") -> Predictor:
        if self.method == Method.NNUNET:
            return Predictor(
                *nnunet_prediction.predictor(self.architecture, self.weights, device), classes=self.classes
            )
        network = self.network()
        fold_batch_norm(network)
        return Predictor.of(network, device, frozen=True)

    def step_for(self, image: Source) -> np.ndarray:
        return step_between(image, self.voxel_um, self.coarsen)


def step_between(image: Source, voxel_um: tuple[float, ...] | None, coarsen: float) -> np.ndarray:
    """How many voxels of `image` make one of the network's, along each axis."""
    known = voxel_um and image.geometry.voxel_um
    step = np.divide(voxel_um, image.geometry.voxel_um) if known else np.full(3, coarsen)  # type: ignore[arg-type]
    if abs(np.log(step)).max() > np.log(_MAX_STEP):
        raise InputError(
            f"The voxels of {image.name} differ from the model's more than fivefold; check --voxel-size,"
            " or train a model at this resolution."
        )
    return np.where((abs(np.log(step)) < np.log(_SAME_SIZE)) | (np.array(image.shape) == 1), 1.0, step)
