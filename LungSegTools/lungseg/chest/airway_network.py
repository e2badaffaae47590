"""The built-in airway network: a small V-Net that marks the lumen of bronchi."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from lungseg.imaging import morphology
from lungseg.imaging.ct import AIR_HU
from lungseg.imaging.resample import resample, upright
from lungseg.imaging.volume import Box, Grid, Volume
from lungseg.networks.inference import Runner
from lungseg.networks.tiling import predict_tiled
from lungseg.networks.vnet import load_vnet

KIND = "airways"
SHIPPED_WEIGHTS = Path(__file__).parent / "weights" / "airways.safetensors"
# (superior, anterior, right). Scans are rarely sharper than this between slices.
SPACING_MM = (1.0, 0.75, 0.75)
TILE, HALO = (80, 96, 96), 8
THRESHOLD = 0.5


def scaled(hu: torch.Tensor) -> torch.Tensor:
    """The network's input. The square root spreads out the dark end, where a small lumen and its wall lie."""
    return ((hu.clamp(-1050, 300) + 1150) / 350).sqrt() - 1.1


class _OnHounsfield(nn.Module):
    def __init__(self, weights: Path) -> None:
        super().__init__()
        self.network = load_vnet(weights, KIND)

    def forward(self, hu: torch.Tensor) -> torch.Tensor:
        return self.network(scaled(hu)).sigmoid()


def builtin_airway_probability(
    ct: Volume, region: Volume, *, weights: Path = SHIPPED_WEIGHTS, device: str = "auto"
) -> Volume:
    """The probability of lumen on an upright grid over `region`, a mask of where airways can be."""
    region = region.trimmed()
    low, high = region.grid.bounds_ras()
    # Whole multiples of eight voxels suit the network's three halvings.
    block = 8 * np.array(SPACING_MM[::-1])
    extra = (-(high - low + block / 8) % block) / 2
    image = resample(ct, Grid.upright(low - extra, high + extra, SPACING_MM), linear=True, outside=AIR_HU)
    coarse = upright(region, 4.0)
    deep = resample(
        coarse.like(~morphology.grown(~coarse.array)), image.grid.crop((slice(None, None, 4),) * 3)
    ).array

    def wanted(box: Box) -> bool:
        return bool(deep[tuple(slice(part.start // 4, -(-part.stop // 4)) for part in box)].any())

    run = Runner(_OnHounsfield(weights), device=device, frozen=True, side_by_side=4)
    return image.like(
        predict_tiled(run, image.array[None], tile=TILE, halo=HALO, wanted=wanted, stage="Finding airways")
    )
