"""Segmenting a volume of any size, block by block."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lungseg import progress
from lungseg.errors import InputError
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.networks.devices import choose_device
from lungseg.networks.tiling import context_of
from lungseg.vessels.bridging import GAP, bridged
from lungseg.vessels.classes import BACKGROUND, CLASSES, VESSEL, in_a_class
from lungseg.vessels.cleanup import SPECK_LENGTH, entropy, without_specks
from lungseg.vessels.labels import Labels, check_same_grid, scan_labels
from lungseg.vessels.learning.grey_levels import GreyLevels
from lungseg.vessels.learning.model import TILE, Model, Predictor
from lungseg.vessels.meanings import declared
from lungseg.vessels.rescaling import read_rescaled, rescaled, scaled_shape
from lungseg.vessels.steering import REACH, steered
from lungseg.vessels.stores.chunked import Store
from lungseg.vessels.stores.ome_zarr import level_store
from lungseg.vessels.stores.opening import Location, open_source
from lungseg.vessels.stores.parts import at_level, box_within, cropped
from lungseg.vessels.stores.source import BLOCK, Source
from lungseg.vessels.stores.workspace import workspace
from lungseg.vessels.stores.writing import check_output, in_chunks, mapped, write_source
from lungseg.vessels.tissue import Tissue, find_tissue

# Interpolating a part reads up to this many of the network's voxels more.
_RESCALING_MARGIN = 4
# What is read around a box, in voxels, so that its edges come out as they do in the whole volume.
_CONTEXT, _LATTICE = 64, 8
_DECIDING_MARGIN = SPECK_LENGTH + GAP + REACH


def predict_region(
    predictor: Predictor,
    image: Source,
    levels: GreyLevels,
    box: Box,
    *,
    step: ArrayLike = 1.0,
    wanted: Callable[[Box], bool] = lambda _: True,
) -> np.ndarray:
    """The probability of vessel, of any class, in `box`, from 0 to 255."""
    return predict_classes(predictor, image, levels, box, step=step, wanted=wanted)[0]


def predict_classes(
    predictor: Predictor,
    image: Source,
    levels: GreyLevels,
    box: Box,
    *,
    step: ArrayLike = 1.0,
    wanted: Callable[[Box], bool] = lambda _: True,
) -> tuple[np.ndarray, np.ndarray]:
    """That probability, and the likeliest class of each voxel. The network sees voxels `step` times as large."""
    seen = rescaled(image, scaled_shape(image.shape, step))
    probability = np.zeros(boxes.shape_of(box), np.uint8)
    classes = np.full_like(probability, predictor.classes[0])
    # Parts that the network sees as one tile, so that memory does not grow with finer voxels.
    steps = np.asarray(step, float)
    size = np.where(steps < 1, steps * (np.array(TILE) - _RESCALING_MARGIN), TILE)
    for part in filter(wanted, boxes.split(box, size.astype(int).tolist())):
        outputs = read_rescaled(partial(predictor, seen, levels), seen.shape, image.shape, part)
        probability[boxes.relative(part, box)] = outputs[0] * 255 + 0.5
        if len(outputs) > 1:
            classes[boxes.relative(part, box)] = np.array(predictor.classes, np.uint8)[
                outputs[1:].argmax(axis=0)
            ]
    return probability, classes


def decide(
    probability: np.ndarray,
    labels: np.ndarray | None = None,
    *,
    threshold: float = 0.5,
    clean: bool = True,
    steer: bool = True,
) -> np.ndarray:
    """The mask for a `probability` from 0 to 255. It keeps to `labels`, and to `steer` it leans towards them nearby.

    To `clean` it is to bridge short gaps and to drop specks.
    """
    if labels is not None and steer:
        probability = steered(probability, labels, threshold)
    mask = (
        without_specks(bridged(probability, threshold), threshold) if clean else probability > 255 * threshold
    )
    return mask if labels is None else (mask | in_a_class(labels)) & (labels != BACKGROUND)


def levels_for(model: Model, image: Source, tissue: Tissue) -> GreyLevels:
    levels = GreyLevels.of(image, tissue).matched_to(model.levels)
    if levels not in model.levels:
        progress.note("The grey levels differ from those in training, and are scaled to match.")
    return levels


def predict_volume(
    model: Path | str,
    image: Location,
    output: Path | str,
    *,
    probability: Path | str | None = None,
    uncertainty: Path | str | None = None,
    labels: Location | None = None,
    classes: str | None = None,
    level: int = 0,
    box: Box | None = None,
    threshold: float = 0.5,
    clean: bool = True,
    tissue: Location | None = None,
    keep_background: bool = False,
    voxel_um: ArrayLike | None = None,
    scheduler: str | None = None,
    device: str = "auto",
) -> None:
    """Write the mask and, if named, the probability of any class and its entropy (both 0..255).

    The mask is 1 for a model of one class, and else holds each class's own value. It covers the `box` (z, y, x)
    of the image's `level`. `classes` names the values of `labels`, as artery=1,vein=2.
    The mask keeps to `labels` where they are painted, and leans towards them on the slices beside. Memory does
    not depend on the volume's size, and the same call resumes after an interruption. Workers of a `scheduler`
    must see the output's folder, and a chunked image, under the same paths.
    """
    outputs = [Path(path) for path in (output, probability, uncertainty) if path]
    for index, path in enumerate(outputs):
        check_output(path, model, image, labels, tissue, *outputs[:index])
    if not 0 < threshold < 1:
        raise InputError("The threshold must lie between 0 and 1; the default is 0.5.")
    if not scheduler:
        choose_device(device)
    loaded, whole = Model.load(model), at_level(open_source(image, voxel_um=voxel_um), level)
    box = box_within(whole, box)
    seen = boxes.clipped(context_of(box, _CONTEXT, _LATTICE, whole.shape), whole.shape)
    source, wanted = cropped(whole, seen), boxes.relative(box, seen)
    step = loaded.step_for(source)
    if (step != 1).any():
        progress.note(f"The network sees voxels {' x '.join(f'{s:.2g}' for s in step[::-1])} times as large.")
    if loaded.voxel_um and not source.geometry.voxel_um:
        progress.note(
            f"{source.name} states no voxel size, so it is taken to have that of the training images."
        )
    given = None if tissue is None else open_source(tissue)
    paint = None if labels is None else declared(open_source(labels), classes)
    if paint:
        check_same_grid(paint, whole)
    digest = hashlib.sha256(Path(model).read_bytes()).hexdigest()
    with workspace(
        outputs[0], digest, source.stamp, wanted, step.tolist(), keep_background, given and given.stamp
    ) as work:
        source = in_chunks(source, work)
        if given:
            sample = Tissue.from_mask(given, whole.shape).cropped(seen)
        else:
            # A box seldom shows the outline of the sample, and a pyramid shows the whole at little cost.
            sample = find_tissue(whole).cropped(seen) if whole.levels else find_tissue(source)
        if not (keep_background or sample.touches(wanted)):
            raise InputError("The box lies outside the sample; choose another, or give --keep-background.")
        levels = levels_for(loaded, source, sample if sample.share else Tissue.everywhere(source.shape))
        if keep_background:
            sample = Tissue.everywhere(source.shape)
        elif sample.share < 1:
            progress.note(f"Skipping the {1 - sample.share:.0%} of the volume that lies outside the sample.")
        # A copy, so that workers can reach it and a new training cannot change it midway.
        loaded.save(own_model := work.folder / f"{digest[:10]}.net")
        soft = level_store(work.folder / "probability.zarr", 0, source.shape, np.uint8)
        which = (
            level_store(work.folder / "classes.zarr", 0, source.shape, np.uint8)
            if len(loaded.classes) > 1
            else None
        )
        task = _PredictBlock(own_model, device, source, levels, step, sample, soft, which)
        blocks = boxes.split(boxes.widened(wanted, _DECIDING_MARGIN, source.shape), BLOCK)
        work.run(task, list(filter(sample.touches, blocks)), stage="Predicting", scheduler=scheduler)

        rule = hashlib.sha256(repr((threshold, clean, paint and paint.stamp)).encode()).hexdigest()[:8]
        scanned = scan_labels(in_chunks(paint, work, f"l-{rule}")) if paint else None
        if scanned and len(loaded.classes) > 1 and not set(scanned.classes) <= set(loaded.classes):
            raise InputError("The labels hold a class that the model has not learnt; train it on them first.")
        cells = [boxes.relative(cell, seen) for cell in scanned.annotated_cells()] if scanned else []
        painted = Tissue.of_boxes(cells, source.shape)
        blocks = [
            each for each in boxes.split(wanted, BLOCK) if sample.touches(each) or painted.touches(each)
        ]
        hard = level_store(work.folder / f"mask-{rule}", 0, source.shape, np.uint8)
        cut = _DecideBlock(soft, which, hard, threshold, clean, not loaded.has_thick_slices, scanned, seen)
        work.run(cut, blocks, stage="Cleaning up", step=rule, scheduler=scheduler)

        stamp = f"{digest} {source.stamp} {step} {sample.share}"
        values: dict[float, int] = {label if which else VESSEL: label for label in loaded.classes}
        mask = declared(cropped(hard.source(source.geometry, f"{stamp} {rule}"), wanted), values)
        write_source(mask, output, is_mask=True)
        found = cropped(soft.source(source.geometry, stamp), wanted)
        if probability:
            write_source(found, probability)
        if uncertainty:
            write_source(mapped(replace(found, stamp=f"{found.stamp} entropy"), entropy), uncertainty)
    if which:
        progress.note(f"In the mask, {', '.join(f'{v} is {CLASSES[v].name}' for v in loaded.classes)}.")


@lru_cache(maxsize=1)
def _predictor(model: Path, device: str) -> Predictor:
    return Model.load(model).predictor(device)


@dataclass(frozen=True)
class _PredictBlock:
    model: Path
    device: str
    image: Source
    levels: GreyLevels
    step: np.ndarray
    tissue: Tissue
    probability: Store
    classes: Store | None

    def __call__(self, box: Box) -> None:
        predictor = _predictor(self.model, self.device)
        found, classes = predict_classes(
            predictor, self.image, self.levels, box, step=self.step, wanted=self.tissue.touches
        )
        self.probability.write(box, found * self.tissue.within(box))
        if self.classes:
            self.classes.write(box, classes)


@dataclass(frozen=True)
class _DecideBlock:
    """The stores cover the `place` of the volume that the `labels` belong to."""

    probability: Store
    classes: Store | None
    mask: Store
    threshold: float
    clean: bool
    steer: bool
    labels: Labels | None
    place: Box

    def __call__(self, box: Box) -> None:
        margin = (SPECK_LENGTH + GAP) * self.clean + (REACH if self.labels else 0)
        seen = boxes.widened(box, margin, self.mask.array.shape)
        paint = self.labels.read(boxes.placed(seen, self.place)) if self.labels else None
        core = boxes.relative(box, seen)
        mask = decide(
            self.probability.read(seen), paint, threshold=self.threshold, clean=self.clean, steer=self.steer
        )[core]
        classes = self.classes.read(box) if self.classes else np.uint8(VESSEL)
        if self.classes and paint is not None:
            classes = np.where(in_a_class(paint[core]), paint[core], classes)
        self.mask.write(box, mask * classes)
