"""How much vessel each part of the lung holds, and how wide its arteries are."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from lungseg.bronchi.vasculature.assembly import Assembly
from lungseg.bronchi.vasculature.named import Vasculature
from lungseg.imaging.anatomy import ARTERY, SEGMENTS, TABLES, VEIN
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

# The radius of a cross-section of 5 mm².
SMALL_MM = (5 / np.pi) ** 0.5
# The walls of an artery and its bronchus are within this of each other.
BESIDE_MM = 4.0


def vessel_figures(
    assembly: Assembly, vessels: Vasculature, parts: Volume, kind: str
) -> dict[int, dict[str, Any]]:
    """The vessel fields of a `Measure`, for each label of a label map of this `kind`."""
    found = assembly.found
    index, owners = found.voxels
    branches = assembly.edits.present_ids[owners]
    labels, kinds = resample(parts, found.mask.grid).array[*index.T], vessels.kinds[branches]
    artery, vein, small = (
        np.bincount(labels[chosen], minlength=256) * found.mask.grid.voxel_ml
        for chosen in (
            kinds == ARTERY,
            kinds == VEIN,
            (kinds > 0) & (vessels.tree.radii_mm[branches] < SMALL_MM),
        )
    )
    ratios, figures = _ratios(assembly, vessels), {}
    for label in TABLES[kind]:
        within = [
            ratio
            for n, ratio in ratios.items()
            if label == {"lungs": SEGMENTS[n].side, "lobes": SEGMENTS[n].lobe, "segments": n}.get(kind)
        ]
        total_ml = artery[label] + vein[label]
        figures[label] = {
            "artery_ml": float(artery[label]),
            "vein_ml": float(vein[label]),
            "small_vessel_percent": float(100 * small[label] / total_ml) if total_ml else None,
            "artery_bronchus_ratio": float(np.median(within)) if within else None,
        }
    return figures


def _ratios(assembly: Assembly, vessels: Vasculature) -> dict[int, float]:
    """For each segment, the diameter of the artery beside its bronchus over that of the lumen."""
    bronchi, (points, branches), found = assembly.bronchi, vessels.tree.samples, {}
    for label, bronchus in bronchi.segments.items():
        is_own = ((vessels.kinds == ARTERY) & (vessels.labels == label))[branches]
        if bronchus.stems and is_own.any():
            stem = bronchi.tree.branches[max(bronchus.stems, key=lambda n: bronchi.tree.radii_mm[n])]
            radii = vessels.tree.radii_mm[branches[is_own]]
            gaps = KDTree(stem.points_ras).query(points[is_own])[0] - radii - stem.radius_mm
            if (gaps < BESIDE_MM).any():
                found[label] = float(radii[gaps < BESIDE_MM].max() / stem.radius_mm)
    return found
