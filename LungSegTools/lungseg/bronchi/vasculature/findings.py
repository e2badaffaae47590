"""Plain sentences on what is unusual or unsure in the vessels."""

import numpy as np

from lungseg.bronchi.names.overview import Naming
from lungseg.bronchi.vasculature.named import Vasculature
from lungseg.bronchi.vasculature.naming import LEAST_ARTERY_MM
from lungseg.imaging.anatomy import ARTERY, LOBES, SEGMENTS, VEIN, segments_of

# Arteries and veins are about equally long. A lobe is in doubt if one kind has less than the first share, or if
# more than the second share of the vessels that a surgeon would see is of unsure kind.
LEAST_KIND_SHARE, MOST_UNSURE_SHARE, SEEN_RADIUS_MM = 0.22, 0.3, 1.3


def without_artery(vessels: Vasculature, bronchi: Naming) -> list[int]:
    lengths_mm = np.bincount(vessels.labels, vessels.tree.lengths_mm * (vessels.kinds == ARTERY), 256)
    return [
        n for n, b in bronchi.segments.items() if b.status != "absent" and lengths_mm[n] < LEAST_ARTERY_MM
    ]


def vessel_findings(
    vessels: Vasculature, is_sure: np.ndarray, bronchi: Naming, reviewed: frozenset[int]
) -> list[str]:
    found, tree, unsure = [], vessels.tree, []
    for label in sorted(set(bronchi.lobes) - reviewed):
        lengths_mm = tree.lengths_mm * np.isin(vessels.labels, segments_of(label))
        seen_mm = lengths_mm * (tree.radii_mm >= SEEN_RADIUS_MM)
        least_mm = min(lengths_mm[vessels.kinds == kind].sum() for kind in (ARTERY, VEIN))
        is_lopsided = least_mm < LEAST_KIND_SHARE * lengths_mm.sum() and {ARTERY, VEIN} <= set(vessels.kinds)
        if is_lopsided or seen_mm[~is_sure].sum() > MOST_UNSURE_SHARE * seen_mm.sum():
            unsure.append(LOBES[label].key)
    if unsure:
        found.append(
            f"Arteries and veins are hard to tell apart in {', '.join(unsure)}; check them on the CT."
        )
    if missing := without_artery(vessels, bronchi):
        found.append(f"No artery was found for {', '.join(SEGMENTS[label].key for label in missing)}.")
    if vessels.variants:
        found.append(f"Vessel variants, to confirm on the CT: {'; '.join(v.text for v in vessels.variants)}.")
    return found
