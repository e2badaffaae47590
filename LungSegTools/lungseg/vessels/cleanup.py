"""From probabilities to a mask without specks."""

import cc3d
import numpy as np

from lungseg.imaging.morphology import components

# A vessel is long however thin it is, so length decides where a size limit would lose capillaries.
SPECK_LENGTH = 10
_CONFIDENT = 0.9
# Pieces count as one vessel when joined by voxels with this share of the threshold.
_FAINT_SHARE = 0.5


def measured_pieces(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbered pieces of `mask` and, by number, their longest side and whether they touch the border."""
    pieces = components(mask)
    bounds = cc3d.statistics(pieces, no_slice_conversion=True)["bounding_boxes"].astype(int)
    low, high = bounds[:, ::2], bounds[:, 1::2] + 1
    return pieces, (high - low).max(axis=1), ((low == 0) | (high == mask.shape)).any(axis=1)


def without_specks(probability: np.ndarray, threshold: float = 0.5) -> np.ndarray:
    """The voxels above `threshold`, but for pieces that are short, unsure and clear of the array's border.

    `probability` runs from 0 to 255. With `SPECK_LENGTH` voxels of margin, a block gets the same result as
    it does within the whole volume.
    """
    mask = probability > 255 * threshold
    if not mask.any():
        return mask
    pieces, lengths, at_border = measured_pieces(probability > 255 * threshold * _FAINT_SHARE)
    keep = (lengths >= SPECK_LENGTH) | at_border
    keep[pieces[probability > 255 * max(_CONFIDENT, threshold)]] = True
    mask[mask] = keep[pieces[mask]]
    return mask


def entropy(probability: np.ndarray) -> np.ndarray:
    """Binary entropy in bits. Both it and `probability` are scaled to 0..255."""
    p = np.arange(1, 255) / 255
    bits = -p * np.log2(p) - (1 - p) * np.log2(1 - p)
    return np.pad(np.rint(255 * bits), 1).astype(np.uint8)[probability]
