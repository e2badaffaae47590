"""How much of a lesion is solid."""

from dataclasses import replace

import numpy as np

from lungseg.bronchi.lesion.sampling import surroundings, without_cavities
from lungseg.bronchi.lesion.shape import Lesion, longest_mm, surface_points
from lungseg.imaging.morphology import distance_mm, largest_part
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

SOLID_HU = -300
_BLUR_MM = 0.5
# The edge of even a solid nodule is blurred over this much, and over half a slice.
_RIM_MM = 1.5


def with_density(lesion: Lesion, ct: Volume) -> Lesion:
    """`lesion` with the share of it that is solid in `ct`, and the diameter of the largest solid part.

    A cavity counts as solid, since it is no ground glass.
    """
    mask = lesion.mask
    near = surroundings(without_cavities(ct, lesion.centre_ras), lesion.voxels_ras, 3 * _BLUR_MM, _BLUR_MM)
    solid = mask.array & (resample(near, mask.grid, linear=True, outside=-1000).array >= SOLID_HU)
    if not solid.any():
        return replace(lesion, solid_share=0.0, solid_mm=0.0)
    rim_mm = max(_RIM_MM, float(ct.grid.spacing_mm.max()))
    spacing_mm = mask.grid.spacing_mm
    is_rim = distance_mm(~np.pad(mask.array, 1), spacing_mm)[1:-1, 1:-1, 1:-1] <= rim_mm + 1e-3
    counted = solid | (mask.array & is_rim & (distance_mm(solid, spacing_mm) <= rim_mm + 1e-3))
    return replace(
        lesion,
        solid_share=float(counted.sum() / mask.array.sum()),
        solid_mm=longest_mm(surface_points(mask.like(largest_part(counted)))[0]),
    )
