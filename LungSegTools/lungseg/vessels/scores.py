"""Scoring a vessel mask against labels that may be incomplete."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from lungseg import progress
from lungseg.imaging import boxes
from lungseg.imaging.morphology import depth_mm, grown
from lungseg.imaging.volume import Box
from lungseg.vessels.classes import BACKGROUND, CLASSES, UNKNOWN, in_a_class
from lungseg.vessels.labels import Labels, check_same_grid, scan_labels
from lungseg.vessels.meanings import MaskClasses, declared
from lungseg.vessels.measures.thinning import thin
from lungseg.vessels.pieces import count_pieces
from lungseg.vessels.stores.source import Source
from lungseg.vessels.stores.writing import mapped, temporarily_in_chunks

_SKELETON_MARGIN = 16
# The upper end of each range of radii, in voxels.
_RADII = {"up_to_2": 2, "2_to_4": 4, "4_to_8": 8, "over_8": math.inf}
# The nearest voxel outside a vessel lies about this far beyond its wall.
_BEYOND_WALL = 0.3


@dataclass
class Overlap:
    """Counts over annotated voxels only."""

    both: int = 0
    predicted: int = 0
    labelled: int = 0

    def add(self, mask: np.ndarray, labels: np.ndarray) -> None:
        vessel = in_a_class(labels)
        self.both += int(np.count_nonzero(mask & vessel))
        self.predicted += int(np.count_nonzero(mask & (labels != UNKNOWN)))
        self.labelled += int(np.count_nonzero(vessel))

    @property
    def precision(self) -> float:
        return self.both / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.both / max(self.labelled, 1)

    @property
    def dice(self) -> float:
        return 2 * self.both / max(self.predicted + self.labelled, 1)


def score_mask(mask: Source, labels: Source, classes: str | None = None) -> dict[str, float | None]:
    """Overlap and centreline Dice on the annotated voxels, recall by radius, and the number of pieces.

    Labels on single slices have no 3D centreline, so they are thinned within each slice, and the mask is cut to
    the annotated voxels and thinned likewise. `classes` names the values of the labels, as artery=1,vein=2.
    """
    check_same_grid(labels, mask)
    labels, meaning = declared(labels, classes), MaskClasses.of(mask)
    background = [0, *(value for value, new in meaning.renamed.items() if not new)]
    with temporarily_in_chunks(mask) as mask, temporarily_in_chunks(labels) as labels:
        scanned, counts = scan_labels(labels), _Counts()
        for cell in progress.track(scanned.annotated_cells(), "Scoring"):
            box = boxes.widened(cell, _SKELETON_MARGIN, labels.shape)
            stored = mask.read(box)
            counts.add(
                np.where(np.isin(stored, background), 0, stored), scanned.read(box), boxes.relative(cell, box)
            )
        pieces = count_pieces(mapped(mask, lambda values: ~np.isin(values, background)))
        is_complete = (
            scanned.cells[1].sum() == np.prod(labels.shape) or counts.solid > counts.voxels.labelled / 4
        )
        painted = [value for value, label in scanned.meaning.items() if label != BACKGROUND]
        true_pieces = (
            count_pieces(mapped(labels, lambda values: np.isin(values, painted))) if is_complete else None
        )
    precision, recall = counts.own_line.precision, counts.found.sum() / max(counts.lengths.sum(), 1)
    return {
        "dice": counts.voxels.dice,
        "precision": counts.voxels.precision,
        "recall": counts.voxels.recall,
        "centreline_dice": float(2 * precision * recall / (precision + recall or 1)),
        **{
            f"recall_radius_{name}": float(found / length) if length else None
            for name, found, length in zip(_RADII, counts.found, counts.lengths, strict=True)
        },
        "pieces": pieces,
        "pieces_in_labels": true_pieces,
        **(_dice_by_class(counts.pairs, meaning, scanned) if len(scanned.classes) > 1 else {}),
    }


@dataclass
class _Counts:
    """`lengths` and `found` count the voxels of the true centrelines by radius.

    `pairs` counts voxels by their value in the mask and their label, and `solid` those that are painted on more
    than a single slice.
    """

    voxels: Overlap = field(default_factory=Overlap)
    own_line: Overlap = field(default_factory=Overlap)
    lengths: np.ndarray = field(default_factory=lambda: np.zeros(len(_RADII), int))
    found: np.ndarray = field(default_factory=lambda: np.zeros(len(_RADII), int))
    pairs: Counter[tuple[float, int]] = field(default_factory=Counter)
    solid: int = 0

    def add(self, values: np.ndarray, truth: np.ndarray, inner: Box) -> None:
        known, painted = truth != UNKNOWN, in_a_class(truth)
        found = (values != 0) & known
        self.voxels.add(found[inner], truth[inner])
        self.own_line.add(thin(found)[inner], truth[inner])
        self.solid += int(np.count_nonzero((painted & ~grown(~known))[inner]))
        # A slice that nobody annotated is no wall.
        unseen = np.zeros_like(known)
        for across in ((1, 2), (0, 2), (0, 1)):
            unseen |= ~known.any(axis=across, keepdims=True)
        line = thin(painted)[inner]
        bins = np.digitize(
            depth_mm(painted | unseen, 1)[inner][line] - _BEYOND_WALL, list(_RADII.values())[:-1]
        )
        self.lengths += np.bincount(bins, minlength=len(_RADII))
        self.found += np.bincount(bins[found[inner][line]], minlength=len(_RADII))
        for label in np.flatnonzero(np.bincount(truth[inner].ravel())[1:]).tolist():
            kinds, amounts = np.unique(
                values[inner][(truth[inner] == label + 1) & (found | painted)[inner]], return_counts=True
            )
            self.pairs.update(
                {(kind, label + 1): n for kind, n in zip(kinds.tolist(), amounts.tolist(), strict=True)}
            )


def _dice_by_class(
    pairs: Counter[tuple[float, int]], mask: MaskClasses, labels: Labels
) -> dict[str, float | None]:
    """A mask that does not name its values is read as the labels are, if it has no others."""
    values = {int(value) for value, _ in pairs} - {0}
    if not mask.names and values <= labels.meaning.keys():
        names = {value: CLASSES[label].name for value, label in labels.meaning.items() if label in CLASSES}
    else:
        names = dict(mask.names_of(values).items())
    scores: dict[str, float | None] = {}
    for label in labels.classes:
        name, overlap = CLASSES[label].name, Overlap()
        for (value, truth), count in pairs.items():
            overlap.predicted += count * (names.get(value) == name)
            overlap.labelled += count * (truth == label)
            overlap.both += count * (names.get(value) == name and truth == label)
        scores[f"dice_{name}"] = overlap.dice
    return scores
