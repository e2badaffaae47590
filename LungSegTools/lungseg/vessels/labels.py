"""Sparse vessel labels, however they were saved."""

from dataclasses import dataclass

import numpy as np

from lungseg import progress
from lungseg.errors import InputError
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.vessels.classes import BACKGROUND, PRESUMED, UNKNOWN, in_a_class
from lungseg.vessels.meanings import meaning_of_labels, unclear
from lungseg.vessels.segment_names import segment_names
from lungseg.vessels.stores.source import Source

# What lies this close to a painted vessel was seen, and left out on purpose.
RIM_VOXELS = 2
CELL = (64, 128, 128)
_MOST_VALUES = 16


@dataclass(frozen=True, eq=False)
class Labels:
    """A label volume that has been looked through.

    `cells` counts the vessel voxels and the annotated voxels in each `CELL`. `annotated` is set for a
    mask without background, marks the slices that hold paint, and broadcasts to the volume.
    """

    source: Source
    cells: np.ndarray
    meaning: dict[float, int]
    annotated: np.ndarray | None

    @property
    def classes(self) -> list[int]:
        return sorted(set(self.meaning.values()) - {BACKGROUND})

    def decode(self, stored: np.ndarray, box: Box) -> np.ndarray:
        """What was read from `box`, as UNKNOWN, a class, BACKGROUND or PRESUMED."""
        result = np.zeros(stored.shape, np.uint8)
        if self.annotated is not None:
            part = tuple(s if n > 1 else slice(None) for s, n in zip(box, self.annotated.shape, strict=True))
            result[:] = PRESUMED * self.annotated[part]
        for value, label in self.meaning.items():
            result[stored == value] = label
        return result

    def read(self, box: Box) -> np.ndarray:
        return self.decode(self.source.read(box), box)

    def annotated_cells(self) -> list[Box]:
        """Those with the most vessel come first."""
        found = np.argwhere(self.cells[1])
        found = found[np.argsort(-self.cells[0][tuple(found.T)], kind="stable")]
        return [boxes.box_between(at * CELL, np.minimum((at + 1) * CELL, self.source.shape)) for at in found]


def believed(labels: np.ndarray) -> np.ndarray:
    """Paint, and the presumed background on the rim of a painted vessel; the rest may hide missed vessels."""
    # The panel imports this module while Slicer starts.
    from scipy import ndimage

    known, presumed = labels != UNKNOWN, labels == PRESUMED
    if presumed.any():
        known &= ~presumed | ndimage.maximum_filter(in_a_class(labels), 2 * RIM_VOXELS + 1)
    return known


def check_same_grid(labels: Source, image: Source) -> None:
    if labels.shape != image.shape:
        raise InputError(
            f"{labels.name} is {labels.size_text} voxels but {image.name} is {image.size_text};"
            " save the labels on the image's own grid."
        )
    if labels.geometry.index_to_ras is not None and image.geometry.index_to_ras is not None:
        axes = [each.grid.index_to_ras[:3, :3] / each.grid.spacing_mm for each in (labels, image)]
        if not np.allclose(axes[0], axes[1], atol=0.01):
            raise InputError(
                f"The axes of {labels.name} are flipped or turned against those of {image.name};"
                " save the labels on the image's own grid."
            )


def scan_labels(source: Source) -> Labels:
    """Go through `source` once, and refuse labels from which nothing can be learnt."""
    counts: dict[float, np.ndarray] = {}
    most_values = max(len(segment_names(source)), _MOST_VALUES)
    painted = [np.zeros(n, bool) for n in source.shape]
    cell_shape = tuple(-(-np.array(source.shape) // CELL))
    for piece in progress.track(source.filled_pieces(), "Reading the labels"):
        stored = source.read(piece)
        first = boxes.start_of(piece) // CELL * CELL
        for cell in boxes.split(boxes.box_between(first, boxes.stop_of(piece)), CELL):
            part = boxes.box_between(
                np.maximum(boxes.start_of(cell), boxes.start_of(piece)), boxes.stop_of(cell)
            )
            values = stored[boxes.relative(part, piece)]
            paint = values != 0
            if not paint.any():
                continue
            for value, count in zip(*np.unique(values[paint], return_counts=True), strict=True):
                if len(counts) == most_values and value.item() not in counts:
                    raise unclear(source)
                counts.setdefault(value.item(), np.zeros(cell_shape, int))[
                    tuple(boxes.start_of(cell) // CELL)
                ] += count
            for axis, flags in enumerate(painted):
                flags[part[axis]] |= paint.any(axis=tuple({0, 1, 2} - {axis}))
    meaning = meaning_of_labels(source, set(counts))
    vessel = sum(
        (counts[value] for value in counts if meaning[value] != BACKGROUND), np.zeros(cell_shape, int)
    )
    if not vessel.any():
        raise InputError(f"{source.name} marks no vessel; paint some vessels first.")
    if BACKGROUND in meaning.values():
        annotated, total = None, sum(counts.values())
    else:
        annotated = _annotated_slices(painted)
        total = _voxels_by_cell(annotated, source.shape)
    if np.sum(total) == vessel.sum():
        raise InputError(f"{source.name} marks nothing but vessel; paint some background too.")
    return Labels(source, np.stack([vessel, total]), {value: meaning[value] for value in counts}, annotated)


def _annotated_slices(painted: list[np.ndarray]) -> np.ndarray:
    """Paint lies on z slices, unless it stands on single slices along another axis."""
    lonely = [(np.convolve(flags, [1, 1, 1])[1:-1][flags] == 1).mean() for flags in painted]
    axis = int(np.argmax(lonely)) if max(lonely) > 0.5 else 0
    return painted[axis].reshape([-1 if each == axis else 1 for each in range(3)])


def _voxels_by_cell(annotated: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    z, y, x = (
        np.add.reduceat(annotated.ravel() if n > 1 else np.ones(size), np.arange(0, size, step), dtype=int)
        for n, size, step in zip(annotated.shape, shape, CELL, strict=True)
    )
    return z[:, None, None] * y[:, None] * x
