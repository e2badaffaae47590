"""The one sampler: augmented patches, drawn where the labels are."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lungseg.imaging import boxes
from lungseg.vessels.classes import BACKGROUND, CLASSES, PRESUMED, UNKNOWN
from lungseg.vessels.learning.examples import Crop
from lungseg.vessels.rescaling import rescale

_POINTS_PER_CROP = 20_000
# Strokes of background are often corrections, and are drawn however small they are beside whole slices.
_PAINTED_OVER_PRESUMED = 0.5
# In traced labels, the background that stands for paint is what was taken for a vessel.
_LOOK_ALIKE_SHARE = 0.9
_ZOOM, _ZOOM_CHANCE, _ORTHOGONAL_CHANCE = 1.25, 0.1, 0.1
_JITTER = 0.1
# The last steps see the volume as it lies, since scans have directions (rings, streaks, a long axis).
# More such steps than this only learn the annotated slices by heart.
_AUGMENTED_SHARE, _MAX_PLAIN_STEPS = 0.55, 700
# Fewer painted vessel voxels than this are soon learnt by heart, so they are augmented harder and throughout.
_SCARCE_VOXELS, _SCARCE_JITTER = 2000, 0.3


# Single slices are cheap to learn and hold few vessels, and rarely those of every width.
_SCARCE_FLAT_VOXELS, _WIDE_ZOOM, _WIDE_ZOOM_CHANCE = 20_000, 1.7, 0.6
# The sampler's own copy of the labels holds the emphasis above so many bits.
_LABEL_BITS = 4
# The other patches are centred on any voxel of a vessel, so that the inside of a wide one is seen too.
_LINE_SHARE = 0.7


class Batch(NamedTuple):
    """Inputs (patch, channel, z, y, x), and the labels and their emphasis (patch, z, y, x)."""

    inputs: np.ndarray
    labels: np.ndarray
    emphasis: np.ndarray


class _Points:
    """Places to centre a patch on. A crop is chosen by the root of its count, so that small vessels and
    small corrections are not drowned by one large vessel.
    """

    def __init__(self, by_crop: Iterable[np.ndarray], rng: np.random.Generator) -> None:
        self.points, counts = [], []
        for found in by_crop:
            counts.append(len(found))
            self.points.append(
                rng.choice(found, _POINTS_PER_CROP) if len(found) > _POINTS_PER_CROP else found
            )
        self.count = sum(counts)
        self.weights = np.cumsum(np.sqrt(counts))

    def __bool__(self) -> bool:
        return self.count > 0

    def draw(self, rng: np.random.Generator) -> tuple[int, int]:
        index = int(np.searchsorted(self.weights, rng.random() * self.weights[-1], side="right"))
        return index, int(self.points[index][rng.integers(len(self.points[index]))])


class Sampler:
    """`vessel_share` of the labelled patches hold a vessel voxel, and the rest a background voxel.

    Each class is drawn equally often, and mostly by its centrelines, so that a thin vessel counts as much as a
    wide one.
    """

    def __init__(
        self,
        labelled: Sequence[Crop],
        unlabelled: Sequence[Crop],
        *,
        patch: Sequence[int],
        vessel_share: float,
        isotropic: bool,
        rng: np.random.Generator,
        neighbours: bool = False,
        by_centreline: bool = True,
    ) -> None:
        self._labelled, self._unlabelled, self._rng = labelled, unlabelled or labelled, rng
        self._patch, self._vessel_share = np.array(patch), vessel_share
        self._orthogonal = isotropic and len(set(patch)) == 1
        self._neighbours = neighbours

        def points(label: int) -> _Points:
            return _Points((np.flatnonzero(crop.labels == label) for crop in labelled), rng)

        def on_lines(crop: Crop, label: int) -> np.ndarray:
            indices, weights = crop.emphasis
            own = np.take(crop.labels, indices) == label
            points, chances = indices[own], weights[own].astype(float)
            return (
                rng.choice(points, min(len(points), _POINTS_PER_CROP), p=chances / chances.sum())
                if own.any()
                else points
            )

        self._painted, self._presumed = points(BACKGROUND), points(PRESUMED)
        self._classes = [
            (voxels, (by_centreline and _Points((on_lines(crop, label) for crop in labelled), rng)) or voxels)
            for label in CLASSES
            if (voxels := points(label))
        ]
        self._marked = {crop: np.array(crop.labels, np.uint8, order="C") for crop in labelled}
        for crop, labels in self._marked.items() if by_centreline else ():
            labels.reshape(-1)[crop.emphasis[0]] |= crop.emphasis[1] << _LABEL_BITS
        self.steps, self._painted_share = 0, _PAINTED_OVER_PRESUMED
        self._scarce = sum(voxels.count for voxels, _ in self._classes) < (
            _SCARCE_FLAT_VOXELS if patch[0] == 1 else _SCARCE_VOXELS
        )
        sizes = np.array([crop.image.size for crop in self._unlabelled])
        self._unlabelled_weights = sizes / sizes.sum()

    def draw(self, labelled: int, unlabelled: int, spent: float) -> Batch:
        """The labelled patches come first."""
        self.steps += 1
        ends_soon = spent >= _AUGMENTED_SHARE and self.steps * (1 - spent) / spent <= _MAX_PLAIN_STEPS
        augment = self._scarce or not ends_soon
        places = [self._labelled_place() for _ in range(labelled)]
        places += [self._unlabelled_place() for _ in range(unlabelled)]
        images, labels = zip(*(self._cut(crop, centre, augment) for crop, centre in places), strict=True)
        marked = np.stack(labels)
        return Batch(np.stack(images), marked % 2**_LABEL_BITS, marked >> _LABEL_BITS)

    def on(self, crops: Sequence[Crop]) -> "Sampler | None":
        """A sampler that draws from traced `crops`, if there are any, and augments as this one does."""
        if not crops:
            return None
        other = Sampler(
            crops,
            (),
            patch=self._patch.tolist(),
            vessel_share=0.5,
            isotropic=self._orthogonal,
            rng=self._rng,
            by_centreline=False,
        )
        other.steps, other._scarce, other._painted_share = self.steps, self._scarce, _LOOK_ALIKE_SHARE
        return other

    def _labelled_place(self) -> tuple[Crop, np.ndarray]:
        rng = self._rng
        painted = self._painted and (not self._presumed or rng.random() < self._painted_share)
        background = self._painted if painted else self._presumed
        points = background
        if self._classes and (rng.random() < self._vessel_share or not background):
            points = self._classes[rng.integers(len(self._classes))][rng.random() < _LINE_SHARE]
        index, point = points.draw(rng)
        crop, quarter = self._labelled[index], self._patch // 4
        return crop, np.unravel_index(point, crop.image.shape) + rng.integers(-quarter, quarter + 1)

    def _unlabelled_place(self) -> tuple[Crop, np.ndarray]:
        crop = self._unlabelled[self._rng.choice(len(self._unlabelled), p=self._unlabelled_weights)]
        return crop, self._rng.integers(crop.image.shape)

    def _cut(self, crop: Crop, centre: np.ndarray, augment: bool) -> tuple[np.ndarray, np.ndarray]:
        rng, patch = self._rng, self._patch
        most, chance = (
            (_WIDE_ZOOM, _WIDE_ZOOM_CHANCE) if self._scarce and patch[0] == 1 else (_ZOOM, _ZOOM_CHANCE)
        )
        zoom = most ** rng.uniform(-1, 1) if augment and rng.random() < chance else 1.0
        # Zooming along z as well would drop or double annotated slices.
        size = np.rint(patch * (1, zoom, zoom)).astype(int)
        box = boxes.centred(centre, size, crop.image.shape)
        image, known = crop.inputs(box, self._neighbours), self._marked.get(crop, crop.labels)
        labels = np.zeros(image.shape[1:], np.uint8) if known is None else known[box]
        if (lacking := size - labels.shape).any():
            padding = [(0, n) for n in lacking]
            image = np.pad(image, [(0, 0), *padding], "edge")
            labels = np.pad(labels, padding, constant_values=UNKNOWN)
        if (size != patch).any():
            image = rescale(image, patch.tolist())
            labels = labels[
                np.ix_(
                    *(((np.arange(n) + 0.5) * m / n).astype(int) for n, m in zip(patch, size, strict=True))
                )
            ]
        if augment:
            order = [0, 2, 1] if patch[1] == patch[2] and rng.random() < 0.5 else [0, 1, 2]
            if self._orthogonal and rng.random() < _ORTHOGONAL_CHANCE:
                order = rng.permutation(3).tolist()
            flips = tuple((np.flatnonzero(rng.random(3) < 0.5) - 3).tolist())
            image = np.flip(image.transpose(0, *np.add(order, 1)), flips)
            labels = np.flip(labels.transpose(order), flips)
        jitter = np.float32(_SCARCE_JITTER if self._scarce else _JITTER) * rng.uniform(-1, 1, (2, 2))
        contrast, brightness = np.tile(jitter, len(image) // 2).astype(np.float32)[..., None, None, None]
        return image * (1 + contrast) + brightness, labels
