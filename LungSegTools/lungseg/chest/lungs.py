"""The built-in lung method, which needs no weights."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from lungseg.chest.bowel_gas import bowel_gas
from lungseg.chest.consolidation import costal_consolidation
from lungseg.chest.pleural_air import pleural_air
from lungseg.chest.thorax import AERATED_HU, SURVEY_MM, Thorax
from lungseg.imaging import morphology
from lungseg.imaging.anatomy import LEFT, LUNGS, RIGHT
from lungseg.imaging.ct import AIR_HU
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume, bounding_box

# Closing by this radius takes in vessels and nodules on the pleura, but not the hilum or the aorta.
CLOSING_MM = 7.0
# Lung this far from the midline belongs to that side whatever it touches.
SURE_SIDE_MM = 30.0
MIN_PART_ML = 10
MAX_GAP_MM = 25.0


def builtin_lungs(thorax: Thorax, central: Volume) -> Volume:
    """Right (1) and left (2) lung on the working grid, without the `central` airway outside them."""
    survey = thorax.survey
    # Bronchi too narrow for the opening lie inside the lung and stay part of it.
    airway = morphology.opened(resample(central, survey.grid).array, 2.5, SURVEY_MM) | thorax.trachea
    air = thorax.aerated & ~morphology.dilated(airway, 3.0, SURVEY_MM)
    sides = _sides(air, survey.array, _midline(thorax))
    coarse, warnings = np.zeros_like(sides), []
    air_hu = float(np.percentile(survey.array[thorax.trachea], 25)) if thorax.trachea.any() else AIR_HU
    for side in (RIGHT, LEFT):
        if (sides == side).any():
            box = bounding_box(sides == side, 12)
            lung = morphology.closed(sides[box] == side, CLOSING_MM, SURVEY_MM)
            lung |= costal_consolidation(lung, survey.array[box], side)
            lung = ~morphology.largest_part(np.pad(~lung, 1, constant_values=True), 6)[1:-1, 1:-1, 1:-1]
            if (free := pleural_air(lung, survey.array[box], air_hu)).any():
                lung = morphology.largest_part(morphology.opened(lung & ~free, 2.5, SURVEY_MM), 6)
                warnings.append(
                    f"{free.sum() * survey.grid.voxel_ml:.0f} mL of air around the {LUNGS[side].name.lower()} was "
                    "left out as a pneumothorax; check that it is not a bulla."
                )
            coarse[box][lung & np.isin(sides[box], (0, side))] = side
    return replace(_sharpen(survey.like(coarse), thorax.ct, central), warnings=tuple(warnings))


def _midline(thorax: Thorax) -> float:
    """The x index between the lungs: that of the trachea, else the middle of the bones."""
    reference = thorax.trachea if thorax.trachea.any() else thorax.survey.array > 200
    return float(np.median(np.nonzero(reference)[2])) if reference.any() else reference.shape[2] / 2


def _sides(air: np.ndarray, hu: np.ndarray, midline: float) -> np.ndarray:
    """Split `air` into right and left along the brightest and narrowest seam between them."""
    rightward_mm = (np.arange(air.shape[2]) - midline) * SURVEY_MM
    depth = morphology.depth_mm(air, SURVEY_MM)
    sides = np.zeros(air.shape, np.uint8)
    for side, beyond in ((RIGHT, rightward_mm > SURE_SIDE_MM), (LEFT, rightward_mm < -SURE_SIDE_MM)):
        sides[air & beyond] = side
    between = (
        ...,
        slice(
            max(int(midline - SURE_SIDE_MM / SURVEY_MM) - 2, 0), int(midline + SURE_SIDE_MM / SURVEY_MM) + 3
        ),
    )
    seam = hu[between] / 100 - np.minimum(depth[between], 10)
    sides[between] = watershed(seam, sides[between], mask=air[between])
    # After a pneumonectomy the other lung crosses the midline, and is still one lung.
    sizes = np.bincount(sides.ravel(), minlength=3)
    small, large = (RIGHT, LEFT) if sizes[RIGHT] < sizes[LEFT] else (LEFT, RIGHT)
    contact = (morphology.grown(sides == large) & (sides == small) & (hu < -750)).sum()
    if sizes[small] < 0.15 * sizes[large] and contact > 0.15 * sizes[small] ** (2 / 3):
        sides[sides == small] = large
    for side in (RIGHT, LEFT):
        if (sides == side).any():
            box = bounding_box(sides == side, 1)
            sides[box][bowel_gas(sides[box] == side, hu[box])] = 0
        sides[(sides == side) & ~_one_lung(sides == side)] = 0
    return sides


def _one_lung(air: np.ndarray) -> np.ndarray:
    """The largest part, and the sizeable ones that only a fissure or an opacity divides from it."""
    parts = morphology.components(air, 6)
    sizes = np.bincount(parts[air], minlength=2)
    sizeable = (sizes * SURVEY_MM**3 > MIN_PART_ML * 1000)[parts]
    main = sizeable & (parts == sizes.argmax())
    if main.sum() == sizeable.sum():
        return main
    return morphology.connected_to(sizeable, morphology.dilated(main, MAX_GAP_MM, SURVEY_MM), 6)


def _sharpen(coarse: Volume, ct: Volume, central: Volume) -> Volume:
    """Move the coarse outline to the pleura as the 1 mm CT shows it."""
    inside = coarse.array > 0
    core = resample(coarse.like(~morphology.grown(~inside)), ct.grid).array
    reach = np.maximum(coarse.array, ndimage.grey_dilation(coarse.array, 3) * ~inside)
    labels = resample(coarse.like(reach), ct.grid).array
    dense = resample(coarse.like(inside), ct.grid).array
    air = (ct.array < AERATED_HU) & ~morphology.grown(morphology.grown(central.array))
    lung = core | air & (labels > 0)
    lung |= dense & ~morphology.grown(~morphology.grown(lung))
    return ct.like(labels * lung)
