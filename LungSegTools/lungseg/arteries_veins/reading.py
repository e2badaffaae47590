"""From what a network saw at each voxel to whole arteries and veins."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from lungseg.arteries_veins.lumps import is_lump
from lungseg.arteries_veins.pairing import pairing
from lungseg.arteries_veins.separation import PAIRING, separated
from lungseg.bronchi.vasculature.found import FoundVessels
from lungseg.bronchi.vasculature.tracing import flow_from, hila_of, parents_of, traced, walls_between
from lungseg.imaging import morphology
from lungseg.imaging.anatomy import ARTERY, VEIN
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume
from lungseg.trees.beads import Beads, beads_of
from lungseg.trees.tree import Tree

# Log odds from which the network's own border between an artery and a vein is believed.
SURE = 0.5
# A shorter piece that joins nothing is a scar, a nodule or noise.
LEAST_BEADS = 5
# Wider vessels lie side by side, and the network's border between them is finer than that between their beads.
WIDE_MM = 2.5
LEAST_ATRIUM_ML = 10


def read_vessels(
    vessel: Volume,
    odds: np.ndarray,
    atrium: np.ndarray,
    lung: np.ndarray,
    airway: Tree,
    bronchi: np.ndarray,
    grid: Grid,
) -> FoundVessels | None:
    """The vessels on `grid`, or None if there are none. The arrays are on the cubic voxels of the mask `vessel`.

    `odds` are the log odds of artery, and `atrium` is the left atrium. `bronchi` are the labels of the `airway`.
    """
    mask = np.pad(morphology.connected_to(vessel.array, lung)[1:-1, 1:-1, 1:-1], 1)
    if not mask.any():
        return None
    sure = (odds > SURE) * np.uint8(ARTERY) + (odds < -SURE) * np.uint8(VEIN)
    beads = beads_of(vessel.like(mask), walls_between(sure * mask))
    hila, seen = hila_of(airway, bronchi), beads.mean(odds)
    flow = flow_from(beads, hila)
    signs, certainty = separated(flow, seen, PAIRING * pairing(beads, airway, bronchi))
    kinds = np.where(signs > 0, ARTERY, VEIN) * ~is_lump(beads, vessel.like(mask), lung, hila)
    parents = parents_of(flow, kinds, _ostia(beads, kinds, vessel.like(atrium)))
    joined = np.flatnonzero(parents >= 0)
    pieces = connected_components(
        csr_array((np.ones(len(joined)), (joined, parents[joined])), (len(kinds),) * 2), False
    )[1]
    kinds *= (np.bincount(pieces, beads.radii_mm.clip(1) ** 2) >= LEAST_BEADS)[pieces]
    if not kinds.any():
        return None
    shift = np.where(beads.radii_mm > WIDE_MM, -2 * seen * (seen * signs < 0), 100 * signs)
    signed = np.zeros(mask.shape, np.int8)
    signed.ravel()[beads.voxels] = (
        100 * np.sign(odds.ravel()[beads.voxels] + shift[beads.owners]) * (kinds > 0)[beads.owners]
    )
    return traced(_on_grid(vessel.like(signed), grid), beads, parents, kinds, certainty)


def _ostia(beads: Beads, kinds: np.ndarray, atrium: Volume) -> np.ndarray:
    """The widest bead of each vein that touches the atrium."""
    body = morphology.largest_part(atrium.array)
    if np.count_nonzero(body) * atrium.grid.voxel_ml < LEAST_ATRIUM_ML:
        return np.zeros(0, int)
    touching = np.flatnonzero(
        (beads.mean(morphology.grown(body)) > 0) & (kinds == VEIN) & (beads.radii_mm > 1.8)
    )
    ostia: list[int] = []
    for bead in touching[np.argsort(-beads.radii_mm[touching], kind="stable")].tolist():
        apart = np.linalg.norm(beads.points_ras[ostia] - beads.points_ras[bead], axis=1)
        if (apart > 2 * beads.radii_mm[ostia] + beads.radii_mm[bead]).all():
            ostia.append(bead)
    return np.array(ostia, int)


def _on_grid(signed: Volume, grid: Grid) -> Volume:
    """The kinds, with a smooth outline, on the box of `grid` that holds them."""
    signed = signed.trimmed(2)
    corners = grid.to_index(
        signed.grid.to_ras(np.array(list(np.ndindex(2, 2, 2))) * (np.array(signed.grid.shape) - 1))
    )
    low, high = corners.min(axis=0).clip(0).astype(int), np.ceil(corners.max(axis=0)).astype(int) + 1
    values = resample(signed, grid.crop(tuple(map(slice, low.tolist(), high.tolist()))), linear=True)
    return values.like((values.array > 42) * np.uint8(ARTERY) + (values.array < -42) * np.uint8(VEIN))
