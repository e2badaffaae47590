"""Pictures of the arteries, veins and bronchi together, without the twigs that would hide the hilum."""

from typing import TYPE_CHECKING

import numpy as np

from lungseg.export.figure import FROM_FRONT, Figure
from lungseg.export.surfaces import LATERAL, look_at, shaded
from lungseg.imaging import anatomy
from lungseg.imaging.resample import resample, upright

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

STEP_MM = 0.9
# A vessel is drawn if it and all beyond it are this long together.
LEAST_MM = 70.0
_UNSURE, _BRONCHUS = 3, 4
_COLOURS = np.array([(0, 0, 0), anatomy.ARTERY_COLOUR, anatomy.VEIN_COLOUR, (150, 120, 160), (235, 225, 170)])


def vessel_figures(case: "Case") -> list[Figure]:
    """Each lung from its side, and both from the front. Vessels of unsure kind are mauve."""
    if case.assembly is None:
        return []
    found, edits = case.assembly.found, case.assembly.edits
    shown = np.where(edits.is_sure, edits.kinds, _UNSURE * (edits.kinds > 0))
    shown *= (edits.tree.summed(edits.tree.lengths_mm) > LEAST_MM) | (edits.tree.radii_mm > 2)
    painted = found.painted_on(found.mask.grid, shown[edits.present_ids])
    trees = upright(painted, STEP_MM)
    labels = np.where(resample(case.bronchi, trees.grid).array > 0, np.uint8(_BRONCHUS), trees.array)
    middle = max(round(trees.grid.to_index(case.tree.branches[0].points_ras[-1])[2]), 1)
    views = [
        ("Right lung, lateral", LATERAL[anatomy.RIGHT], labels[..., middle:]),
        ("From the front", FROM_FRONT, labels),
        ("Left lung, lateral", LATERAL[anatomy.LEFT], labels[..., :middle]),
    ]
    return [
        Figure(title, view, shaded(*look_at(array, view, blur=0.9), _COLOURS), is_dark=False)
        for title, view, array in views
        if array.any()
    ]
