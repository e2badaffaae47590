"""Putting a person's own masks of the arteries or veins in place of a case's."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lungseg.bronchi.case.patient import Case
from lungseg.bronchi.corrections import VesselCorrection
from lungseg.bronchi.vasculature.tracing import hila_of, vessels_in
from lungseg.imaging.anatomy import SEGMENTS, VESSEL_KINDS
from lungseg.imaging.volume import Volume

SUPPLIED = "supplied"


def with_vessel_masks(case: Case, masks: Mapping[str, Volume]) -> Case:
    """`masks` are by kind and on the case's grid. They are traced and named afresh."""
    kinds, present = np.zeros(case.grid.shape, np.uint8), case.vessel_masks
    for layers in ({name: mask for name, mask in present.items() if name not in masks}, masks):
        for kind, name in VESSEL_KINDS.items():
            if name in layers:
                kinds[layers[name].array > 0] = kind
    found = vessels_in(Volume(kinds, case.grid), hila_of(case.tree, case.naming.labels))
    return replace(case.with_vessels(found), models={**case.models, "vessels": SUPPLIED})


def with_painted_vessels(case: Case, files: Mapping[str, Volume]) -> Case:
    """`files` are the case's own label maps of both kinds after someone painted in them, names included."""
    # The files already show what the corrections did.
    others = tuple(c for c in case.corrections if not isinstance(c, VesselCorrection))
    if not any(mask.array.any() for mask in {**case.vessel_masks, **files}.values()):
        return replace(case, corrections=others, found_vessels=None)
    fresh = with_vessel_masks(replace(case, corrections=others), files)
    found, named = fresh.found_vessels, fresh.vessels
    assert found is not None
    assert named is not None
    points, branches = found.tree.samples
    counts = np.zeros((len(found.kinds), len(SEGMENTS) + 1))
    for kind, name in VESSEL_KINDS.items():
        labels = files[name].at(points) * (found.kinds[branches] == kind) if name in files else 0 * branches
        np.add.at(counts, (branches, np.where(labels <= len(SEGMENTS), labels, 0)), 1)
    counts[:, 0] /= 4
    painted = counts.argmax(axis=1) * (counts.argmax(axis=1) != named.labels) * (found.kinds > 0)
    kept = fresh.with_vessels(replace(found, painted=painted))
    # The segments in the same folder may have been painted too, so they stay as they are.
    return replace(kept, divisions=case.divisions, painted_lobes=case.painted_lobes, reviewed=case.reviewed)
