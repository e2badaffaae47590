"""Where the lobes of a label map meet."""

import numpy as np

from lungseg.imaging import morphology
from lungseg.imaging.fissure_table import FISSURES


def borders_in(lobes: np.ndarray) -> dict[int, np.ndarray]:
    """For each fissure whose lobes meet in a label map, the voxels on either side of their border."""
    borders = {}
    for label, fissure in FISSURES.items():
        above, below = np.isin(lobes, fissure.above), np.isin(lobes, fissure.below)
        if (border := above & morphology.grown(below) | below & morphology.grown(above)).any():
            borders[label] = border
    return borders
