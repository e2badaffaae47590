"""The built-in networks that mark voxels of a CT: small V-Nets for the airway lumen, the fissures and the vessels."""

from collections.abc import Callable
from dataclasses import dataclass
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
from lungseg.networks.vnet import VNet, load_vnet

WEIGHTS = Path(__file__).parent / "weights"
# The vessel network marks a voxel with the first, or with the second plus the log odds of artery, up to the third.
CODED_ATRIUM, CODED_VESSEL, SUREST = -1.0, 10.0, 6.0

type Reading = Callable[[VNet, torch.Tensor], torch.Tensor]


def scaled(hu: torch.Tensor) -> torch.Tensor:
    """A network's input. The square root spreads out the dark end, where a small lumen and its wall lie."""
    return ((hu.clamp(-1050, 300) + 1150) / 350).sqrt() - 1.1


def vessel_logits(network: VNet, hu: torch.Tensor) -> torch.Tensor:
    """Of vessel, of the left atrium, and of artery if it is a vessel. A second input shows fat, blood and contrast."""
    return network(torch.cat([scaled(hu), torch.tanh((hu - 30) / 170)], dim=1))


def _probability(network: VNet, hu: torch.Tensor) -> torch.Tensor:
    return network(scaled(hu)).sigmoid()


def _coded_vessels(network: VNet, hu: torch.Tensor) -> torch.Tensor:
    vessel, atrium, artery = vessel_logits(network, hu).float().split(1, dim=1)
    coded = torch.where(atrium > vessel, CODED_ATRIUM, CODED_VESSEL + artery.clamp(-SUREST, SUREST))
    return coded * (vessel.sigmoid() + atrium.sigmoid() > 0.5)


class _OnHounsfield(nn.Module):
    def __init__(self, network: VNet, reading: Reading) -> None:
        super().__init__()
        self.network, self.reading = network, reading

    def forward(self, hu: torch.Tensor) -> torch.Tensor:
        return self.reading(self.network, hu)


@dataclass(frozen=True)
class VoxelNetwork:
    """Sizes are (superior, anterior, right). Every network works at half resolution and unfolds its result."""

    kind: str
    spacing_mm: tuple[float, float, float]
    widths: tuple[int, ...]
    tile: tuple[int, int, int]
    halo: int
    reading: Reading = _probability
    # How many tiles a CPU may work on at once; each takes its own memory.
    side_by_side: int = 4

    @property
    def weights(self) -> Path:
        return WEIGHTS / f"{self.kind}.safetensors"

    def probability(self, ct: Volume, region: Volume, *, device: str = "auto") -> Volume:
        """On an upright grid over `region`, a mask of where to look."""
        region = region.trimmed()
        low, high = region.grid.bounds_ras()
        # The network halves its input once for each width.
        step = np.array(self.spacing_mm[::-1])
        extra = (-(high - low + step) % (2 ** len(self.widths) * step)) / 2
        grid = Grid.upright(low - extra, high + extra, self.spacing_mm)
        image = resample(ct, grid, linear=True, outside=AIR_HU)
        coarse = upright(region, 4.0)
        deep = resample(coarse.like(~morphology.grown(~coarse.array)), grid.crop((slice(None, None, 4),) * 3))

        def wanted(box: Box) -> bool:
            return bool(deep.array[tuple(slice(part.start // 4, -(-part.stop // 4)) for part in box)].any())

        network = _OnHounsfield(load_vnet(self.weights, self.kind), self.reading)
        run = Runner(network, device=device, frozen=True, side_by_side=self.side_by_side)
        stage = f"Finding {self.kind}"
        return image.like(
            predict_tiled(run, image.array[None], tile=self.tile, halo=self.halo, wanted=wanted, stage=stage)
        )


# Scans are rarely sharper than this between slices.
AIRWAYS = VoxelNetwork("airways", (1.0, 0.75, 0.75), (32, 48, 64), (80, 96, 96), 8)
FISSURES = VoxelNetwork("fissures", (1.25, 1.25, 1.25), (24, 48, 64), (96, 96, 96), 8)
VESSELS = VoxelNetwork(
    "vessels", (1.25, 1.25, 1.25), (24, 48, 72, 96), (144, 208, 128), 16, _coded_vessels, 1
)
