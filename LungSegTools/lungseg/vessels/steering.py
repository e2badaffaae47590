"""Letting paint correct a prediction on the slices beside it.

Where a model and an annotator differ on one slice, about a wall's place or a faint branch, they mostly differ
in the same way on the next.
"""

import numpy as np
from scipy import ndimage

from lungseg.vessels.classes import in_a_class
from lungseg.vessels.labels import RIM_VOXELS, believed

# Linear interpolation between slices that are five apart.
_FADING = np.array([1, 2, 3, 4, 0, 4, 3, 2, 1], np.float32) / 5
# Single voxels of a painted outline are noise.
_BLUR, _BLUR_VOXELS = 0.8, 2
# Of the way from certainty to the threshold: paint settles doubts, and does not spill where the model is sure.
_LARGEST_CHANGE = 0.98
REACH = len(_FADING) // 2 + _BLUR_VOXELS + RIM_VOXELS


def steered(probability: np.ndarray, labels: np.ndarray, threshold: float) -> np.ndarray:
    """`probability` (0 to 255), moved towards the `labels` within `REACH` voxels."""
    if not labels.any():
        return probability
    counted = believed(labels)
    error = (in_a_class(labels) * np.float32(255) - probability) * counted
    change = _spread(error) / np.maximum(_spread(counted), 1)
    change = ndimage.gaussian_filter(change, _BLUR, radius=_BLUR_VOXELS)
    change = change.clip(
        *np.float32(255 * _LARGEST_CHANGE) * np.array([threshold - 1, threshold], np.float32)
    )
    return (change + probability + 0.5).clip(0, 255).astype(np.uint8)


def _spread(values: np.ndarray) -> np.ndarray:
    """Along the three axes and not between them, so that a slice's paint goes straight across to the next."""
    z, y, x = (ndimage.correlate1d(values, _FADING, axis, np.float32, "constant") for axis in range(3))
    return z + y + x
