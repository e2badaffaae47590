"""The parts of large volumes that a training holds in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lungseg import progress
from lungseg.imaging import boxes
from lungseg.imaging.morphology import components, grown
from lungseg.imaging.volume import Box
from lungseg.vessels.classes import UNKNOWN, VESSEL, in_a_class
from lungseg.vessels.labels import CELL, Labels
from lungseg.vessels.learning.contrast import local_contrast, surroundings
from lungseg.vessels.learning.grey_levels import GreyLevels
from lungseg.vessels.measures.thinning import thin
from lungseg.vessels.rescaling import rescale, scaled_shape
from lungseg.vessels.stores.source import Source
from lungseg.vessels.tissue import Tissue

# Context around an annotated cell, so that paint at its edge can be in the middle of a patch.
_MARGIN = 16
_UNLABELLED_SIZE = (64, 96, 96)
# In voxels: sections of vessels that are about three and six voxels across.
_LEAST_SECTION, _SMALL_SECTION = 8, 30
# So many slices stay in the processor's cache.
_SLAB = 4


@dataclass(frozen=True, eq=False)
class Crop:
    """Grey values as stored, which take less room than normalised ones."""

    image: np.ndarray
    levels: GreyLevels
    labels: np.ndarray | None = None

    @property
    def source(self) -> Source:
        return Source("A crop", self.image.shape, self.image.dtype, self.image.__getitem__, stamp="")

    @cached_property
    def emphasis(self) -> tuple[np.ndarray, np.ndarray]:
        """The flat indices of the paint on and beside its centrelines, and a weight from 1 to 15 for each.

        Paint on single slices has its centrelines in them. A small section is taken whole, and weighs the most.
        """
        painted = in_a_class(np.asarray(self.labels))
        indices, pieces = np.flatnonzero(painted), components(self.labels * painted)[painted]
        sizes = np.bincount(pieces)[pieces]
        chosen = grown(thin(painted))[painted] | (sizes <= _SMALL_SECTION)
        weights = np.rint(15 * np.sqrt(_LEAST_SECTION / sizes[chosen])).clip(1, 15)
        return indices[chosen], weights.astype(np.uint8)

    @cached_property
    def _surroundings(self) -> np.ndarray:
        slabs = range(0, len(self.image), _SLAB)
        return np.concatenate(
            [surroundings(self.levels.normalise(self.image[z : z + _SLAB])) for z in slabs], 1
        )

    def inputs(self, box: Box, neighbours: bool = False) -> np.ndarray:
        """What a network sees of `box`: grey value and local contrast, and then those of the slices on either side."""
        seen = boxes.widened(box, (1, 0, 0), self.image.shape) if neighbours else box
        both = np.empty((2, *boxes.shape_of(seen)), np.float32)
        for z in range(0, both.shape[1], _SLAB):
            slab = (slice(seen[0].start + z, min(seen[0].start + z + _SLAB, seen[0].stop)), *box[1:])
            both[0, z : z + _SLAB] = grey = self.levels.normalise(self.image[slab])
            both[1, z : z + _SLAB] = local_contrast(grey, self._surroundings, slab)
        if not neighbours:
            return both
        own = np.arange(box[0].start, box[0].stop) - seen[0].start
        return np.concatenate([both.take(own + step, 1, mode="clip") for step in (0, -1, 1)])

    def coarsened(self, step: np.ndarray) -> "Crop":
        """With voxels `step` times as large. Averaging keeps annotated slices that picking would skip."""
        shape = scaled_shape(self.image.shape, step)
        if shape == self.image.shape:
            return self
        labels = None
        if self.labels is not None:
            kinds = np.union1d(self.labels[self.labels != UNKNOWN], np.uint8(VESSEL))
            shares = np.stack([rescale(self.labels == kind, shape) for kind in kinds])
            labels = np.where(
                shares.sum(axis=0) >= 0.5 / max(step.max(), 1),
                kinds[shares.argmax(axis=0)],
                np.uint8(UNKNOWN),
            )
        return Crop(rescale(np.nan_to_num(self.image), shape), self.levels, labels)


def labelled_crops(
    image: Source, labels: Labels, levels: GreyLevels, *, voxels: int, rng: np.random.Generator
) -> list[Crop]:
    """Everything that is annotated or, if that is more than `voxels`, a choice that favours vessels."""
    places = [boxes.widened(cell, _MARGIN, image.shape) for cell in labels.annotated_cells()]
    hull = boxes.around(*places)
    sizes = [math.prod(boxes.shape_of(box)) for box in places]
    if math.prod(boxes.shape_of(hull)) <= min(voxels, sum(sizes)):
        places = [hull]
    elif sum(sizes) > voxels:
        count = max(voxels // math.prod(np.minimum(np.add(CELL, 2 * _MARGIN), image.shape)), 1)
        with_vessel = np.arange(len(places)) < np.count_nonzero(labels.cells[0])
        weights = np.where(with_vessel, 4.0, 1.0)
        chosen = {0, *rng.choice(len(places), count - 1, replace=False, p=weights / weights.sum())}
        progress.note(
            f"Using {len(chosen)} of {len(places)} annotated blocks of {image.name}; see --memory-gb."
        )
        places = [places[index] for index in sorted(chosen)]
    progress.report("Reading the annotated parts")
    return [
        Crop(grey, levels, labels.decode(stored, box))
        for grey, stored, box in zip(
            image.read_many(places), labels.source.read_many(places), places, strict=True
        )
    ]


def unlabelled_crops(
    image: Source,
    labels: Labels | None,
    tissue: Tissue,
    levels: GreyLevels,
    *,
    voxels: int,
    rng: np.random.Generator,
) -> list[Crop]:
    """Tissue from anywhere, with whatever paint happens to lie on it."""
    progress.report("Reading unlabelled tissue")
    places: Sequence = [image.box]
    if math.prod(image.shape) > voxels:
        places = tissue.random_boxes(max(voxels // math.prod(_UNLABELLED_SIZE), 1), _UNLABELLED_SIZE, rng)
    return [
        Crop(grey, levels, labels.read(box) if labels else None)
        for grey, box in zip(image.read_many(places), places, strict=True)
    ]
