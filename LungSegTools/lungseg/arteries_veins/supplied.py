"""Masks of arteries and veins that the user brings."""

from pathlib import Path

import numpy as np

from lungseg.bronchi.case import Case
from lungseg.bronchi.case.own_vessels import with_vessel_masks
from lungseg.errors import InputError
from lungseg.imaging.anatomy import VESSEL_KINDS
from lungseg.imaging.masks import MaskFile, open_mask
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

_WORDS = {"arteries": "arter", "veins": "vein"}
# Of vessels that belong to a scan, at least this share of the centreline is in its lungs.
LEAST_IN_LUNG = 0.5
# Their masks are this much denser than the lung, on average; a mask of another breath is not.
LEAST_HU = -600


def read_vessel_mask(path: Path | str | MaskFile, kind: str) -> Volume:
    """The segments that are tagged or named as `kind` ("arteries" or "veins"); failing those, every non-zero voxel."""
    mask = open_mask(path)
    own, other = (
        [s for s in mask.segments if (s.identity or [""])[0] == name or _WORDS[name] in s.name.lower()]
        for name in (kind, *_WORDS.keys() - {kind})
    )
    if own:
        return mask.painted(lambda segment: segment in own)
    if other or mask.kinds:
        raise InputError(f"{mask.name} holds other structures than {kind}; give a mask of the {kind}.")
    values = mask.values()
    return values.like(values.array > 0)


def with_own_vessels(
    case: Case, arteries: Volume | None, veins: Volume | None, ct: Volume | None = None
) -> Case:
    """`case` with these masks (any non-zero voxel, on any grid) named and in place of its own.

    For a kind that is not given, the case keeps what it has. With the `ct`, the masks are checked against it.
    """
    given = {
        kind: mask
        for kind, mask in zip(VESSEL_KINDS.values(), (arteries, veins), strict=True)
        if mask is not None
    }
    masks = {kind: resample(mask.like(mask.array != 0), case.grid) for kind, mask in given.items()}
    for kind, mask in masks.items():
        if not mask.array.any():
            raise InputError(
                f"The mask of the {kind} is empty where this scan is; give a mask of the same scan."
            )
        if ct is not None and resample(ct, case.grid).array[mask.array].mean() < LEAST_HU:
            raise InputError(
                f"The mask of the {kind} does not lie on this scan's vessels; give a mask of the same scan."
            )
    if len(masks) == len(VESSEL_KINDS):
        first, second = (mask.array for mask in masks.values())
        if np.count_nonzero(first & second) > 0.3 * min(np.count_nonzero(first), np.count_nonzero(second)):
            raise InputError(
                "The masks of the arteries and the veins are largely the same; give each its own mask."
            )
    case = with_vessel_masks(case, masks)
    assert case.vessels is not None
    if case.lobes is not None and np.mean(case.lobes.at(case.vessels.tree.samples[0]) > 0) < LEAST_IN_LUNG:
        raise InputError("The vessel masks lie mostly outside the lungs; give masks of the same scan.")
    return case
