"""The vessel network: a small U-Net with one decoder, or with MisMatch's two."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from lungseg.networks.blocks import ConvUnit, per_axis

# Channels at the coarser levels, and at most at the finest.
WIDTH = 32
POSITIVE_DILATION = 5
# Vessels are rare, and starting near that prior saves the first hundred steps.
_INITIAL_LOGIT = -2.0
_FREE_SHARE = 0.15


def _plain(width: int, flat: bool) -> nn.Module:
    return ConvUnit(width, width, flat=flat)


class PositiveShift(nn.Module):
    """MisMatch's PASB: attention from a dilated convolution, whose wide view grows the foreground."""

    def __init__(self, width: int, flat: bool) -> None:
        super().__init__()
        self.main = nn.Sequential(_plain(width, flat), _plain(width, flat))
        self.side = ConvUnit(width, width, dilation=POSITIVE_DILATION, flat=flat)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        main = self.main(features)
        return torch.addcmul(main, main, self.side(features).sigmoid())


class NegativeShift(nn.Module):
    """MisMatch's NASB: attention from convolutions with skips, whose narrow view erodes the foreground."""

    def __init__(self, width: int, flat: bool) -> None:
        super().__init__()
        self.main = nn.Sequential(_plain(width, flat), _plain(width, flat))
        self.side = nn.ModuleList([_plain(width, flat), _plain(width, flat)])

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        main = self.main(features)
        for unit in self.side:
            features = features + unit(features)
        return torch.addcmul(main, main, features.sigmoid())


class _Head(nn.Module):
    """A transposed convolution whose kernel is linear interpolation plus a damped free part. A wholly free
    one leaves a checkerboard on the walls of vessels until it is trained for long.
    """

    def __init__(self, width: int, flat: bool) -> None:
        super().__init__()
        line = torch.tensor([0.25, 0.75, 0.75, 0.25])
        self.linear = nn.Buffer((torch.ones(1) if flat else line)[:, None, None] * line[:, None] * line)
        self.mix = nn.Parameter(torch.randn(width) / width)
        self.weight = nn.Parameter(torch.zeros(width, 1, *self.linear.shape))
        self.bias = nn.Parameter(torch.tensor([_INITIAL_LOGIT]))
        self._stride, self._padding = per_axis(2, flat), per_axis(1, flat, 0)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        kernel = self.mix[:, None, None, None, None] * self.linear + _FREE_SHARE * self.weight
        return functional.conv_transpose3d(features, kernel, self.bias, self._stride, self._padding)


class _Decoder(nn.Module):
    def __init__(self, block: Callable[[int, bool], nn.Module], depth: int, width: int, flat: bool) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([block(each, flat) for each in [WIDTH] * (depth - 1) + [width]])
        self.narrow = nn.Conv3d(WIDTH, width, 1, bias=False) if width < WIDTH else nn.Identity()
        self.head = _Head(width, flat)

    def forward(self, levels: list[torch.Tensor]) -> torch.Tensor:
        *skips, features = levels
        for block, skip in zip(self.blocks, reversed(skips), strict=True):
            if skip is skips[0]:
                features = self.narrow(features)
            features = block(functional.interpolate(features, skip.shape[2:]).to(skip.dtype).add_(skip))
        return self.head(features)


class VesselNet(nn.Module):
    """No layer works at full resolution: a strided stem packs eight voxels into channels, and the head
    unpacks them. Per second of training that learns better than a full-resolution U-Net, and predicts
    several times as fast. Nearly all of the work is at the finest level, which has `width` channels. Input
    sides are multiples of `multiple`.
    """

    def __init__(
        self, *, depth: int = 1, width: int = WIDTH, flat: bool = False, mismatch: bool = False
    ) -> None:
        super().__init__()
        stem = nn.Sequential(ConvUnit(1, width, kernel=4, stride=2, flat=flat), _plain(width, flat))
        coarser = [
            nn.Sequential(
                ConvUnit(inputs, WIDTH, kernel=2, stride=2, flat=flat),
                _plain(WIDTH, flat),
                _plain(WIDTH, flat),
            )
            for inputs in [width] + [WIDTH] * (depth - 1)
        ]
        self.encoder = nn.ModuleList([stem, *coarser])
        blocks = (PositiveShift, NegativeShift) if mismatch else (_plain,)
        self.decoders = nn.ModuleList([_Decoder(block, depth, width, flat) for block in blocks])
        # The mean and the log variance of SegPL's variational threshold.
        self.threshold = nn.Linear(WIDTH, 2)
        nn.init.zeros_(self.threshold.weight)
        nn.init.zeros_(self.threshold.bias)
        # Kept with the weights so that checkpoints hold it.
        self.look_alikes = nn.Buffer(torch.zeros(2))
        self.multiple = per_axis(2 ** (depth + 1), flat)
        self.halo = per_axis(_reach(depth, POSITIVE_DILATION if mismatch else 1), flat, 0)

    def logits(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """One channel for each decoder, and the coarsest features."""
        levels = []
        for stage in self.encoder:
            batch = stage(batch)
            levels.append(batch)
        return torch.cat([decoder(levels) for decoder in self.decoders], 1).float(), batch

    @torch.no_grad()
    def shift_logits(self, amount: float) -> None:
        for decoder in self.decoders:
            decoder.get_parameter("head.bias").add_(amount)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """The probability of vessel."""
        probability = self.logits(batch)[0].sigmoid_()
        return probability.mean(1, keepdim=True) if len(self.decoders) > 1 else probability


def _reach(depth: int, block_reach: int) -> int:
    """How many voxels around an aligned block its result depends on, rounded up to keep the alignment."""
    cells = 1  # the head
    for _ in range(depth):
        cells = -(-(cells + block_reach) // 2)
    for _ in range(depth):
        cells = 2 * (cells + 2)
    voxels, multiple = 2 * (cells + 1) + 1, 2 ** (depth + 1)
    return -(-voxels // multiple) * multiple
