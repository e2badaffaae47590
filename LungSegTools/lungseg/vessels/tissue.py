"""Where the sample is, so that what surrounds it can be skipped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungseg.errors import InputError
from lungseg.imaging import boxes
from lungseg.imaging.morphology import components
from lungseg.imaging.volume import Box
from lungseg.vessels.overview import overview
from lungseg.vessels.stores.source import Source

_MASK_VOXELS = 2**21
_CROPPED_SIDE = 256
# Structure is local contrast this many times that of the quietest part of the image.
_CONTRAST_OVER_NOISE = 2.5
# One speck of noise would pull the outline out to itself.
_MIN_STRUCTURE_CELLS = 20
_MARGIN_CELLS = 2
# A sample lies inside the field of view, and is not merely one large vessel in even tissue.
_MIN_FREE_RIM, _MIN_SAMPLE_SHARE = 0.6, 0.1


@dataclass(frozen=True, eq=False)
class Tissue:
    """A coarse mask, stretched over a volume of `shape`."""

    mask: np.ndarray
    shape: tuple[int, ...]
    # Whether the outline of a sample is known, and not just the edge of what was scanned.
    outlined: bool = False

    @classmethod
    def everywhere(cls, shape: tuple[int, ...]) -> "Tissue":
        return cls(np.ones((1, 1, 1), bool), shape)

    @classmethod
    def from_mask(cls, mask: Source, shape: tuple[int, ...]) -> "Tissue":
        """From the user's own mask of the same field of view, at any resolution."""
        coarse = overview(mask, pooling="max").array > 0
        if not coarse.any():
            raise InputError(f"{mask.name} is empty; give a mask in which the sample is non-zero.")
        return cls(coarse, shape, outlined=True)

    @classmethod
    def of_boxes(cls, parts: Sequence[Box], shape: tuple[int, ...]) -> "Tissue":
        """Covers at least these boxes, as far as they lie in the volume."""
        result = cls(np.zeros(np.minimum(shape, _CROPPED_SIDE), bool), shape)
        for box in (boxes.clipped(part, shape) for part in parts):
            if not boxes.is_empty(box):
                result._under(box)[...] = True
        return result

    @property
    def share(self) -> float:
        return float(self.mask.mean())

    def cropped(self, box: Box) -> "Tissue":
        """For the volume that `box` cuts out."""
        if boxes.shape_of(box) == self.shape:
            return self
        picks = [
            cells[(2 * np.arange(n := min(len(cells), _CROPPED_SIDE)) + 1) * len(cells) // (2 * n)]
            for cells in self._cells(box)
        ]
        return Tissue(self.mask[np.ix_(*picks)], boxes.shape_of(box), self.outlined)

    def interior(self) -> "Tissue":
        """Without the rim, which is partly medium."""
        side = 2 * (_MARGIN_CELLS + 3) + 1
        inner = ndimage.minimum_filter(self.mask, (1, side, side))
        return Tissue(inner, self.shape) if inner.any() else self

    def _cells(self, box: Box) -> list[np.ndarray]:
        return [
            (2 * np.arange(part.start, part.stop) + 1) * cells // (2 * size)
            for part, cells, size in zip(box, self.mask.shape, self.shape, strict=True)
        ]

    def _under(self, box: Box) -> np.ndarray:
        return self.mask[tuple(slice(cells[0], cells[-1] + 1) for cells in self._cells(box))]

    def touches(self, box: Box) -> bool:
        return bool(self._under(box).any())

    def within(self, box: Box) -> np.ndarray:
        """The mask at full resolution."""
        part = self._under(box)
        if part.all():
            return np.ones(boxes.shape_of(box), bool)
        for axis, cells in reversed(list(enumerate(self._cells(box)))):
            part = part.take(cells - cells[0], axis)
        return part

    def random_boxes(self, count: int, size: tuple[int, ...], rng: np.random.Generator) -> list[Box]:
        cells = np.argwhere(self.mask)
        points = cells[rng.integers(len(cells), size=count)] + rng.random((count, 3))
        return [boxes.centred(point / self.mask.shape * self.shape, size, self.shape) for point in points]


def find_tissue(source: Source, *, margin: bool = True) -> Tissue:
    """Everything but the padding and the featureless medium around a sample.

    Only what lies outside the sample's outline on a slice is dropped, never a lumen or an airspace, and
    where there is no clear outline nothing is.
    """
    image = np.nan_to_num(overview(source, voxels=_MASK_VOXELS).array.astype(np.float32))
    window = (1, 3, 3)
    contrast = ndimage.maximum_filter(image, window) - ndimage.minimum_filter(image, window)
    scanned = _outline(contrast > 0)
    if not scanned.any():
        return Tissue.everywhere(source.shape)
    if image.shape != source.shape and len(image) > 2:
        contrast[-1] = contrast[-2]  # the last plane averages fewer slices, so its noise is not comparable
    contrast = ndimage.uniform_filter(contrast, 3)
    # The step from the padding to the medium is no structure.
    field = ndimage.minimum_filter(scanned, (1, 9, 9))
    sample = scanned
    if field.any():
        noise = max(np.percentile(contrast[field], 10), 1.0 if source.dtype.kind in "iu" else 0.0)
        pieces = components(field & (contrast > _CONTRAST_OVER_NOISE * noise))
        found = _outline((pieces > 0) & (np.bincount(pieces.ravel()) >= _MIN_STRUCTURE_CELLS)[pieces])
        rim = field & ~ndimage.minimum_filter(field, window, mode="constant")
        if 1 - found[rim].mean() >= _MIN_FREE_RIM and found[field].mean() >= _MIN_SAMPLE_SHARE:
            medium = image[field & ~found]
            low, high = np.percentile(medium, (5, 95))
            # A sample differs from its medium throughout; even tissue between vessels does not.
            if ((image[found] < low) | (image[found] > high)).mean() > 0.5:
                # Where the sample reaches the edge of the field, the untested band beyond it is kept.
                sample = found | (scanned & ~field & ndimage.maximum_filter(found, (1, 11, 11)))
    mask = ndimage.maximum_filter(sample, 2 * _MARGIN_CELLS + 1) if margin else sample
    return Tissue(mask, source.shape, outlined=sample is not scanned)


def _outline(mask: np.ndarray) -> np.ndarray:
    """The voxels that have `mask` on both sides, along their row or their column."""
    filled = mask
    for axis in (1, 2, 1):
        before = np.maximum.accumulate(filled, axis)
        filled = before & np.flip(np.maximum.accumulate(np.flip(filled, axis), axis), axis)
    return filled
