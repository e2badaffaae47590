"""Gas in the colon or the stomach just under the diaphragm, whose folds pass for vessels."""

import numpy as np
from skimage.segmentation import watershed

from lungseg.chest.thorax import SURVEY_MM
from lungseg.imaging import morphology

# Pockets of air are told apart by cores that are darker than this and lie this deep in the air.
CORE_HU, CORE_MM = -600, 4.1
LEAST_ML, MOST_SHARE = 2, 0.3
# Gas is this dark, and darker than the lung by the second figure.
GAS_HU, LEAST_CONTRAST_HU = -930, 40
# Of the pocket, at least this share has lung above it, and at most the second has lung below.
UNDER_SHARE, OVER_SHARE = 0.6, 0.05
# A bulla at the base lies open to the lung, behind a wall too thin to see. Bowel has the diaphragm around it.
MOST_OPEN_SHARE = 0.1


def bowel_gas(air: np.ndarray, hu: np.ndarray) -> np.ndarray:
    """The part of the air on one side that is bowel. Arrays are upright, 2 mm."""
    cores = morphology.components(morphology.depth_mm(air & (hu < CORE_HU), SURVEY_MM) > CORE_MM, 6)
    sizes = np.bincount(cores[cores > 0], minlength=2)
    lung = cores == sizes.argmax()
    has_above, has_below = (np.logical_or.accumulate(lung[::step])[::step] for step in (-1, 1))
    gas = []
    for number in np.flatnonzero(
        (sizes * SURVEY_MM**3 > 1000 * LEAST_ML) & (sizes < MOST_SHARE * sizes.max())
    ):
        pocket = cores == number
        is_dark = np.median(hu[pocket]) < min(GAS_HU, np.median(hu[lung]) - LEAST_CONTRAST_HU)
        if is_dark and has_above[pocket].mean() > UNDER_SHARE and has_below[pocket].mean() < OVER_SHARE:
            gas.append(number)
    if not gas:
        return np.zeros_like(air)
    # Whatever is nearer to gas than to the lung, through the air, goes with it.
    found = watershed(hu, np.where(np.isin(cores, gas), 2, lung), mask=air) == 2
    rim = morphology.grown(found) & ~found
    return found & (air[rim].mean() < MOST_OPEN_SHARE)
