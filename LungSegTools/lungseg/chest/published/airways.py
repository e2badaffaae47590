"""Airway probabilities from the published networks."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np

from lungseg.chest.published import atm22, bronchinet
from lungseg.chest.published.orientation import as_scanned
from lungseg.errors import InputError
from lungseg.imaging.ct import LOWEST_HU
from lungseg.imaging.morphology import depth_mm
from lungseg.imaging.resample import resample, upright
from lungseg.imaging.volume import Box, Grid, Volume
from lungseg.networks.inference import Runner
from lungseg.networks.registry import MODELS
from lungseg.networks.tiling import Follow, predict_tiled
from lungseg.networks.weights import load_weights

Checkpoint = Mapping[str, Any]

# As their authors chose them.
THRESHOLDS = {"atm22": 0.5, "bronchinet": 0.1}
_STAGE = "Finding airways"
_REGION_SPACING_MM = 3.0
# CT shows no bronchus this near the pleura.
_PLEURAL_MARGIN_MM = 5.0
# The trachea lies within this of the middle of the lungs, also after one is removed, and is followed this
# far above them.
_TRACHEA_REACH_MM = 75.0
# Below the threshold, since a tile is least sure at its edge.
_FOLLOW_FROM = 0.3


def predict_airways(
    ct: Volume, lungs: Volume, model: str, *, device: str = "auto", weights: Checkpoint | None = None
) -> Volume:
    """The probability of airway, as float32 on a grid around the lungs. `weights` replace the installed ones."""
    coarse = upright(lungs, _REGION_SPACING_MM).trimmed(_REGION_SPACING_MM)
    if not coarse.array.size:
        raise InputError("The lung mask is empty, so there is nowhere to look for airways; give a chest CT.")
    weights = weights or load_weights(MODELS[model])
    if model == "atm22":
        return _atm22(ct, coarse, weights, device)
    return _bronchinet(ct, lungs.trimmed(), weights, device)


def _atm22(ct: Volume, lungs: Volume, weights: Checkpoint, device: str) -> Volume:
    """The published tiles of the whole scan, since instance normalisation makes a result depend on where its
    tile lies; but only those that the tree reaches.
    """
    scan = as_scanned(ct)
    depth = depth_mm(lungs.array > 0, lungs.grid.spacing_mm)
    interior = lungs.grid.to_ras(np.argwhere(depth >= min(_PLEURAL_MARGIN_MM, depth.max())))
    middle, top = interior.mean(axis=0), interior[:, 2].max()
    across = np.linspace(-_TRACHEA_REACH_MM, _TRACHEA_REACH_MM, 11)
    heights = np.arange(0, top + _TRACHEA_REACH_MM - middle[2], 10.0)
    region = np.concatenate([interior, middle + list(product(across, across, heights))])
    sides = lungs.at(interior)
    starts = np.array([middle, *(interior[sides == side].mean(axis=0) for side in np.unique(sides))])
    probability = predict_tiled(
        Runner(atm22.Atm22(weights), device=device, frozen=True, side_by_side=atm22.SIDE_BY_SIDE),
        scan.array[None],
        tile=atm22.TILE,
        overlap=atm22.OVERLAP,
        fill=LOWEST_HU,
        wanted=_holds_any(region, scan.grid),
        follow=Follow(_holds_any(starts, scan.grid), _FOLLOW_FROM),
        stage=_STAGE,
    )
    index = scan.grid.to_index(region)
    low, high = np.floor(index.min(axis=0)).clip(0).astype(int), np.ceil(index.max(axis=0)).astype(int) + 1
    return scan.like(probability).crop(tuple(map(slice, low, high)))


def _holds_any(points_ras: np.ndarray, grid: Grid) -> Callable[[Box], bool]:
    index = np.rint(grid.to_index(points_ras))

    def holds(box: Box) -> bool:
        low, high = [side.start for side in box], [side.stop for side in box]
        return bool(((index >= low) & (index < high)).all(axis=1).any())

    return holds


def _bronchinet(ct: Volume, lungs: Volume, weights: Checkpoint, device: str) -> Volume:
    """Zero outside the lungs, where the network was not trained; the central airway is found otherwise."""
    low, high = lungs.grid.bounds_ras()
    grid = Grid.upright(
        low - bronchinet.LUNG_MARGIN_MM, high + bronchinet.LUNG_MARGIN_MM, bronchinet.SPACING_MM
    )
    scan = as_scanned(resample(ct, grid, linear=True, outside=LOWEST_HU))
    inside = resample(lungs, scan.grid).array > 0
    probability = predict_tiled(
        Runner(bronchinet.BronchiNet.from_checkpoint(weights), device=device, frozen=True),
        scan.array[None],
        tile=bronchinet.TILE,
        halo=bronchinet.HALO,
        overlap=bronchinet.OVERLAP,
        unpadded=True,
        fill=LOWEST_HU,
        wanted=lambda box: bool(inside[box].any()),
        stage=_STAGE,
    )
    return scan.like(probability * inside)
