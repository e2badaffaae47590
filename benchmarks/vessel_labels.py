"""Labels for the vessel network to learn from, since no patient has any. They are model-labelled.

The great vessels come from strokes on twelve slices of each hilum. The rest is whatever looks like a tube in the lung,
and takes its kind from the stroke that it flows from and the bronchus beside it.
"""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import ndimage

from lungseg.arteries_veins.lumps import is_lump
from lungseg.arteries_veins.pairing import pairing
from lungseg.arteries_veins.separation import PAIRING, separated
from lungseg.bronchi.case import Case
from lungseg.bronchi.vasculature.tracing import flow_from, hila_of, walls_between
from lungseg.chest.curvature import principal_curvatures
from lungseg.imaging import morphology
from lungseg.imaging.anatomy import ARTERY, VEIN
from lungseg.imaging.ct import AIR_HU
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume
from lungseg.trees.beads import beads_of
from lungseg.trees.flow import Flow

# For each scan and slice: its height, and strokes that are a letter and then (R, A, radius) along a line.
STROKES = json.loads((Path(__file__).parent / "hilum_strokes_model_labelled.json").read_text())
ATRIUM = 3
LETTERS = {"A": ARTERY, "V": VEIN, "L": ATRIUM}
# How far the strokes may be off.
SLACK_MM = 2.5


def stroke_distances(ct: Volume, slices: list) -> np.ndarray:
    """For each letter, the signed distance from its strokes, joined from slice to slice."""
    grid = ct.grid
    plane = grid.to_ras(np.moveaxis(np.indices((1, *grid.shape[1:])), 0, -1))[0, ..., :2]
    planes = np.full((len(LETTERS), len(slices), *grid.shape[1:]), 14, np.float32)
    radii = np.zeros_like(planes)
    for level, (_, *strokes) in enumerate(slices):
        for letter, *stops in strokes:
            at = list(LETTERS).index(letter), level
            for a, b in pairwise(np.array([stops[0], *stops])):
                along = ((plane - a[:2]) @ (b - a)[:2] / max((b - a)[:2] @ (b - a)[:2], 1e-6)).clip(0, 1)
                nearest = a + along[..., None] * (b - a)
                distance = np.linalg.norm(plane - nearest[..., :2], axis=-1) - nearest[..., 2]
                radii[at] = np.where(distance < planes[at], nearest[..., 2], radii[at])
                planes[at] = np.minimum(planes[at], distance)
    heights = np.array([entry[0] for entry in slices])
    found = np.full((len(LETTERS), *grid.shape), 14, np.float32)
    for k in range(grid.shape[0]):
        z = grid.to_ras([k, 0, 0])[2]
        upper = int(np.clip(np.searchsorted(-heights, -z) - 1, 0, len(heights) - 2))
        share = (heights[upper] - z) / (heights[upper] - heights[upper + 1])
        if -1 < share < 2:
            # A vessel that runs within one slice is round, though the next slice lacks it.
            near = upper + (share > 0.5)
            radius = radii[:, near] / 1.6
            found[:, k] = np.hypot((planes[:, near] + radius).clip(0), z - heights[near]) - radius
            if 0 <= share <= 1:
                found[:, k] = np.minimum(
                    found[:, k], (1 - share) * planes[:, upper] + share * planes[:, upper + 1]
                )
    return found


def tubes_in(hu: np.ndarray, lung: np.ndarray, slice_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Vessels within the lung, and fainter voxels that may be."""
    smooth = ndimage.gaussian_filter(hu, (0.8 if slice_mm < 2 else 0.4, 0.8, 0.8))
    coarse = (slice(None, None, 3),) * 3
    air = lung[coarse] & (smooth[coarse] < -350)
    level = ndimage.gaussian_filter(smooth[coarse] * air, 2.0) / (
        ndimage.gaussian_filter(air * 1.0, 2.0) + 1e-6
    )
    background = level.repeat(3, 0).repeat(3, 1).repeat(3, 2)[tuple(map(slice, hu.shape))]
    lift = smooth - background.astype(np.float32)
    index = np.flatnonzero(lung & (lift > 35))
    least, middle, _ = principal_curvatures(ndimage.gaussian_filter(smooth, 0.7), index)
    is_tube = np.zeros(hu.shape, bool)
    is_tube.ravel()[index] = (middle < -11) & (middle < 0.22 * least)
    is_upper_half = lift > 0.42 * ndimage.maximum_filter(lift, 3)
    solid = lung & (smooth > np.maximum(-430, background + 250))
    return solid | is_tube & is_upper_half & (lift > 70), lung & (lift > 60) & morphology.grown(is_tube)


@dataclass(frozen=True)
class Lesson:
    """One scan on an upright grid of 1 mm. `known` is where `vessel` and `atrium` can be trusted."""

    ct: Volume
    slice_mm: float
    lung: np.ndarray
    vessel: np.ndarray
    atrium: np.ndarray
    known: np.ndarray
    # The kind of each voxel under a stroke, and for each bead the evidence of artery from strokes and bronchi.
    stroked: np.ndarray
    flow: Flow
    evidence: np.ndarray

    def leanings(self, odds: np.ndarray | None = None) -> np.ndarray:
        """From 1 (artery) to -1 (vein) at each voxel. `odds` are an earlier network's log odds of artery."""
        beads = self.flow.beads
        signs, certainty = separated(
            self.flow, 0 * self.evidence if odds is None else beads.mean(odds), self.evidence
        )
        leanings = np.zeros(self.lung.shape, np.float32)
        leanings.ravel()[beads.voxels] = (signs * (3 * certainty - 1.6).clip(0, 1))[beads.owners]
        return np.select([self.stroked == ARTERY, self.stroked == VEIN], [1, -1], leanings) * self.vessel


def lesson_of(name: str, scan: Volume, case: Case) -> Lesson:
    grid, slice_mm = Grid.upright(*case.lobes.trimmed(12).grid.bounds_ras(), 1.0), scan.grid.spacing_mm.max()
    ct, airways = resample(scan, grid, linear=True, outside=AIR_HU), resample(case.airways, grid)
    hu, lung, slices = ct.array.astype(np.float32), resample(case.lobes, grid).array > 0, STROKES[name]
    tree, bronchi = case.tree, case.naming.labels
    distances = stroke_distances(ct, slices)
    nearest, stroke = (
        distances.min(axis=0),
        np.array(list(LETTERS.values()), np.uint8)[distances.argmin(axis=0)],
    )
    soft = ndimage.uniform_filter(hu, 3)
    blood_hu = min(np.median(soft[distances[n] < -4]) for n in (0, 2))
    airway_mm, outside_mm = morphology.distance_mm(airways.array, 1.0), morphology.depth_mm(lung, 1.0)
    near_lung = morphology.grown(morphology.grown(lung & (soft < -500)))
    is_blood = (soft > np.where(near_lung, -430, 0.7 * blood_hu - 55)) & (airway_mm > 1.5)
    great = is_blood & (nearest < 0.3)
    inner = (outside_mm > 2) | lung & (nearest < 4)
    inner[[0, -1]] = inner[:, [0, -1]] = inner[..., [0, -1]] = False
    tubes, faint = tubes_in(hu, inner, slice_mm)
    tubes &= airway_mm > np.where(soft > -150, 1.1, 1.5)
    mask = tubes | great | is_blood & (nearest < 1.5) & near_lung
    mask[[0, -1]] = mask[:, [0, -1]] = mask[..., [0, -1]] = False
    said = np.where(great, np.minimum(stroke, VEIN), 0).astype(np.uint8)
    beads = beads_of(ct.like(mask), walls_between(said))
    stroked = (beads.mean(said == ARTERY) - beads.mean(said == VEIN)) * beads.radii_mm**2
    hila, lumps = hila_of(tree, bronchi), np.zeros(hu.shape, bool)
    lumps.ravel()[beads.voxels] = is_lump(beads, ct.like(mask), lung, hila)[beads.owners]
    lumps &= ~great
    mask &= ~lumps
    faint &= ~morphology.grown(lumps)
    parts = morphology.components(mask)
    is_whole = (np.bincount(parts.ravel()) > 25)[parts] & mask
    z, y = (ct.grid.to_ras(np.outer(np.arange(hu.shape[n]), np.eye(3)[n]))[:, 2 - n] for n in (0, 1))
    front = max(stop[1] for _, *strokes in slices for _, *stops in strokes for stop in stops)
    # The trunk and the atrium go on beyond the strokes.
    trunk = ndimage.minimum_filter1d(distances[0], 31, axis=0) < 3
    floor = ndimage.minimum_filter1d(distances[2], 41, axis=0) < 3
    is_low = (z < slices[4][0])[:, None, None]
    beyond = trunk & (y > front - 12)[:, None] & is_low | floor & (z < slices[-1][0])[:, None, None]
    between = morphology.closed(mask & (nearest < 14), 4.0, 1.0)
    doubtful = is_blood & ((nearest < SLACK_MM) | beyond | between) | faint & (airway_mm > 1.5) | mask
    atrium = great & (stroke == ATRIUM)
    evidence = 4 * stroked + PAIRING * pairing(beads, tree, bronchi)
    known = is_whole | ~doubtful
    return Lesson(
        ct, slice_mm, lung, is_whole & ~atrium, atrium, known, said, flow_from(beads, hila), evidence
    )
