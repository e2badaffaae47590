"""Each border between lobes seen face on, with what lies on a fissure told from what is inferred."""

from typing import TYPE_CHECKING

import numpy as np

from lungseg.export.figure import FROM_BELOW, FROM_FRONT, Figure
from lungseg.export.surfaces import LUNG_STEP_MM, look_at, shaded
from lungseg.imaging.fissure_borders import borders_in
from lungseg.imaging.fissure_table import FISSURES, RIGHT_HORIZONTAL
from lungseg.imaging.resample import resample, upright
from lungseg.imaging.volume import bounding_box

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

_SEEN, _INFERRED, _STRIPE = 1, 2, 3
_COLOURS = np.array([(0, 0, 0), (60, 130, 190), (245, 200, 110), (190, 120, 20)])


def fissure_figures(case: "Case") -> list[Figure]:
    if case.lobes is None or (seen := case.seen_fissures) is None:
        return []
    coarse = upright(case.lobes.trimmed(), LUNG_STEP_MM)
    is_seen, figures = resample(seen, coarse.grid).array > 0, []
    for label, border in borders_in(coarse.array).items():
        box, view = bounding_box(border), FROM_BELOW if label == RIGHT_HORIZONTAL else FROM_FRONT
        shown, light = look_at(
            np.where(is_seen[box], _SEEN, _INFERRED).astype(np.uint8) * border[box], view, blur=1.6
        )
        shown = np.where(
            (shown == _INFERRED) & (np.indices(shown.shape).sum(axis=0) % 12 < 3), _STRIPE, shown
        )
        is_as_found = label in case.fissures and not (case.moves or case.corrected_lobes)
        share = case.fissures[label].seen_share if is_as_found else is_seen[border].mean()
        title = f"{FISSURES[label].name.capitalize()}: {share:.0%} seen"
        figures.append(Figure(title, view, shaded(shown, light, _COLOURS), is_dark=False))
    return figures
