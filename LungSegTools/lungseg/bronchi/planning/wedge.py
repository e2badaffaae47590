"""How deep a lesion lies under the pleura, and the wedge that would take it out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from lungseg.bronchi.lesion.outline import within_hull
from lungseg.bronchi.lesion.sampling import directions
from lungseg.bronchi.lesion.shape import Lesion, Point, surface_points
from lungseg.bronchi.named_trees import named_trees
from lungseg.imaging import anatomy
from lungseg.imaging.morphology import closed
from lungseg.imaging.relabel import relabelled
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume
from lungseg.trees.vectors import unit

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

_STEP_MM, _SEARCH_MM = 1.5, 35.0
_GROOVE_MM = 6.0  # lung masks have grooves this narrow along vessels, and they are no pleura
_HILUM_MM = 25.0  # there is no pleura this near to a main or lobar bronchus
# Within reach of a stapler: the lesion's size, its depth, and the depth of the staple line.
LARGEST_MM, DEEPEST_MM, _DEEPEST_STAPLES_MM = 30, 20, 45
_CUT_OFF_MM = 150.0  # of airway or artery: about what a subsegment has
_FLARE = 0.35  # a wedge widens towards the pleura by this much for each millimetre of depth
# Smaller and deeper than this, a nodule is often not to be seen or felt.
_PALPABLE_MM, _VISIBLE_DEPTH_MM = 10, 5


@dataclass(frozen=True)
class Wedge:
    """The lung between the pleura and the far side of the margin. `objection` says why it is not offered."""

    depth_mm: float  # from the pleura to the lesion's nearest edge
    staple_depth_mm: float
    pleura_ras: Point
    mask: Volume
    needs_marking: bool
    objection: str

    @property
    def volume_ml(self) -> float:
        return int(self.mask.array.sum()) * self.mask.grid.voxel_ml

    @property
    def description(self) -> str:
        if self.objection:
            return f"not offered: {self.objection}"
        marking = "; mark the lesion first, as it may not be felt" * self.needs_marking
        return f"possible: about {self.volume_ml:.0f} mL, stapled {self.staple_depth_mm:.0f} mm deep{marking}"


def _stem_through(case: "Case", wedge: Volume) -> str:
    """The name of a bronchus or artery in the wedge that has much of its tree outside it; else empty."""
    for named in named_trees(case)[:2]:
        points, branches = named.samples
        inside, count = wedge.at(points), len(named.labels)
        share_outside = np.bincount(branches, ~inside, count) / np.bincount(branches, minlength=count).clip(1)
        outside_mm = named.tree.summed(named.lengths_mm * share_outside) - named.lengths_mm * share_outside
        crossed = np.unique(branches[inside])
        if crossed.size and outside_mm[crossed].max() > _CUT_OFF_MM:
            return named.key(int(crossed[outside_mm[crossed].argmax()]))
    return ""


def plan_wedge(case: "Case", lesion: Lesion, lobe: int, margin_mm: float) -> Wedge | None:
    """The wedge from the nearest outer pleura of `lobe`; None if there is none within 35 mm."""
    assert case.segments is not None
    low, high = lesion.mask.grid.bounds_ras()
    step_mm = max(_STEP_MM, lesion.diameter_mm / 20)
    grid = Grid.upright(low - _SEARCH_MM - _GROOVE_MM, high + _SEARCH_MM + _GROOVE_MM, step_mm)
    side = anatomy.LOBES[lobe].side
    lobes = relabelled(
        resample(case.segments, grid).array,
        {n: s.lobe for n, s in anatomy.SEGMENTS.items() if s.side == side},
    )
    tumour = resample(lesion.mask, grid).array
    lung = ndimage.binary_fill_holes(closed((lobes > 0) | tumour, _GROOVE_MM, step_mm))
    own = lung & ((lobes == lobe) | (lobes == 0))

    pleura = surface_points(Volume(lung, grid))[0]
    pleura = pleura[((pleura > low - _SEARCH_MM) & (pleura < high + _SEARCH_MM)).all(axis=1)]
    pleura = pleura[Volume(ndimage.binary_dilation(own), grid).at(pleura)]
    points, owners = case.tree.samples
    for central in points[case.naming.labels[owners] > anatomy.TRACHEA][::5]:
        pleura = pleura[np.linalg.norm(pleura - central, axis=1) > _HILUM_MM]
    depths_mm = lesion.distances_mm(pleura)
    if not depths_mm.size or depths_mm.min() > _SEARCH_MM:
        return None
    depth_mm = float(depths_mm.min()) if depths_mm.min() > step_mm else 0.0
    # The middle of the nearest patch, since one voxel of it says little of the direction.
    patch = pleura[depths_mm <= depths_mm.min() + step_mm]
    entry = patch[np.linalg.norm(patch - patch.mean(axis=0), axis=1).argmin()]
    outward = unit(entry - lesion.voxels_ras.mean(axis=0))

    corners = lesion.voxels_ras[(lesion.voxels_ras @ directions(60).T).argmax(axis=0)]
    zone = corners + (margin_mm + lesion.mask.grid.spacing_mm.max() / 2) * directions(60)
    below_mm = (entry - zone) @ outward
    across = unit((zone - entry) + below_mm[:, None] * outward)
    mouth = zone + (below_mm.clip(0)[:, None] + _GROOVE_MM) * (outward + _FLARE * across)
    own[own] = within_hull(grid.to_ras(np.argwhere(own)), np.concatenate([zone, mouth]), step_mm / 2)
    mask, staples_mm = Volume(own, grid).trimmed(), float(below_mm.max())

    objection = ""
    if round(lesion.diameter_mm) > LARGEST_MM:
        objection = f"the lesion is larger than {LARGEST_MM} mm"
    elif round(depth_mm) > DEEPEST_MM:
        objection = f"the lesion is more than {DEEPEST_MM} mm deep"
    elif staples_mm > _DEEPEST_STAPLES_MM:
        objection = f"the staple line would lie {staples_mm:.0f} mm deep"
    elif stem := _stem_through(case, mask):
        objection = f"it would cut {stem}, which serves lung beyond it"
    is_small = lesion.diameter_mm <= _PALPABLE_MM and depth_mm > _VISIBLE_DEPTH_MM
    needs_marking = is_small or depth_mm > 2 * _VISIBLE_DEPTH_MM or lesion.texture == "ground-glass"
    return Wedge(depth_mm, staples_mm, tuple(entry.tolist()), mask, needs_marking, objection)
