"""The vessels as plain data; docs/formats.md describes it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lungseg.bronchi.case.packing import mask_from_json, mask_to_json
from lungseg.bronchi.vasculature.assembly import Assembly
from lungseg.bronchi.vasculature.found import FoundVessels
from lungseg.bronchi.vasculature.named import Vasculature
from lungseg.imaging.anatomy import SEGMENTS, VESSEL_KINDS
from lungseg.trees.tree import Tree


def vessels_to_json(assembly: Assembly, named: Vasculature) -> dict[str, Any]:
    """Each list has an entry for each branch as it was found. Only "found" is read again."""
    found, origins, now = assembly.found, assembly.edits.origins, assembly.edits.present_ids
    if "json" not in found.memo:
        found.memo["json"] = {
            "mask": mask_to_json(found.mask),
            "parents": found.tree.parents.tolist(),
            "radii_mm": found.tree.radii_mm.tolist(),
            "points_ras": [branch.points_ras.ravel().tolist() for branch in found.tree.branches],
            **{name: getattr(found, name).tolist() for name in ("kinds", "certainty", "painted")},
        }
    tree = named.tree
    is_first = (named.labels != named.labels[tree.parents]) | (named.parted != named.parted[tree.parents]) & (
        named.parted > 0
    )
    return {
        "stems": [
            {
                "branch": int(origins[n]),
                "kind": VESSEL_KINDS[int(named.kinds[n])],
                "label": int(named.labels[n]),
                "name": named.name(n),
                "between": [
                    SEGMENTS[int(label)].key
                    for label in (named.labels[n], named.parted[n])
                    if named.parted[n]
                ],
                "confidence": float(named.confidence[n]),
                "diameter_mm": round(2 * tree.branches[n].radius_mm, 1),
                "point_ras": tree.branches[n].points_ras[1].tolist(),
            }
            for n in np.flatnonzero(is_first & (named.kinds > 0) & (tree.radii_mm >= 1)).tolist()
        ],
        "variants": [{"text": variant.text, "point_ras": variant.point_ras} for variant in named.variants],
        **{name: getattr(named, name)[now].tolist() for name in ("kinds", "labels", "parted", "confidence")},
        "found": found.memo["json"],
    }


def vessels_from_json(data: Mapping[str, Any]) -> FoundVessels:
    found = data["found"]
    lines = [np.array(line, float).reshape(-1, 3) for line in found["points_ras"]]
    return FoundVessels(
        mask_from_json(found["mask"]),
        Tree.from_parents(found["parents"], lines, found["radii_mm"]),
        *(np.array(found[name]) for name in ("kinds", "certainty", "painted")),
    )
