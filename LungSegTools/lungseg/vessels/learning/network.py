"""The vessel network: a small U-Net with one decoder, or with MisMatch's two."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.networks.blocks import ConvUnit, per_axis
from lungseg.networks.tiling import context_of
from lungseg.vessels.classes import VESSEL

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
        self._flat = flat

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """As a plain convolution with a channel for each voxel of a cell, which is several times as fast."""
        kernel = self.mix[:, None, None, None] * self.linear + _FREE_SHARE * self.weight[:, 0]
        deep = 1 if self._flat else 2
        # Along each axis, the four weights are two taps for each of two voxels.
        kernel = (
            kernel.reshape(-1, deep, deep, 2, 2, 2, 2)
            .permute(2, 4, 6, 0, 1, 3, 5)
            .flip(4, 5, 6)
            .flatten(0, 2)
        )
        cells = functional.conv3d(features, kernel, self.bias.expand(len(kernel)), padding=(deep - 1, 1, 1))
        count, _, z, y, x = cells.shape
        voxels = (
            cells.unflatten(1, (deep, 2, 2))
            .permute(0, 4, 1, 5, 2, 6, 3)
            .reshape(count, 1, deep * z, 2 * y, 2 * x)
        )
        return voxels[:, :, slice(None) if self._flat else slice(1, -1), 1:-1, 1:-1]


class _Decoder(nn.Module):
    def __init__(self, block: Callable[[int, bool], nn.Module], depth: int, width: int, flat: bool) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([block(each, flat) for each in [WIDTH] * (depth - 1) + [width]])
        self.narrow = nn.Conv3d(WIDTH, width, 1, bias=False) if width < WIDTH else nn.Identity()
        self.head = _Head(width, flat)

    def forward(self, levels: list[torch.Tensor], cells: Box) -> torch.Tensor:
        """The features of these `cells` of the finest level, for the head."""
        finest, *skips, features = levels
        *blocks, last = self.blocks
        for block, skip in zip(blocks, reversed(skips), strict=True):
            features = block(_merged(features, skip))
        steps = np.array(finest.shape[2:]) // features.shape[2:]
        coarser = boxes.box_between(boxes.start_of(cells) // steps, boxes.stop_of(cells) // steps)
        return last(_merged(self.narrow(_within(features, coarser)), _within(finest, cells)))


def _within(batch: torch.Tensor, box: Box) -> torch.Tensor:
    return batch[:, :, box[0], box[1], box[2]]


def _merged(coarser: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(coarser, skip.shape[2:]).to(skip.dtype).add_(skip)


class _Classifier(nn.Module):
    """Classes differ in their walls and their company, so it also gets the features that see furthest."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.near = nn.Conv3d(width, count, 1)
        self.far = nn.Sequential(ConvUnit(WIDTH, WIDTH, kernel=1), nn.Conv3d(WIDTH, count, 1, bias=False))

    def forward(self, features: torch.Tensor, levels: list[torch.Tensor], cells: Box) -> torch.Tensor:
        far = functional.interpolate(self.far(levels[-1]), levels[0].shape[2:])
        return (self.near(features) + _within(far, cells)).float()


class Logits(NamedTuple):
    """`found` has a channel for each decoder, and `which` one for each of several classes."""

    found: torch.Tensor
    which: torch.Tensor | None
    coarsest_features: torch.Tensor


class VesselNet(nn.Module):
    """No layer works at full resolution: a strided stem packs eight voxels into channels, and the head
    unpacks them. Per second of training that learns better than a full-resolution U-Net, and predicts
    several times as fast. Nearly all of the work is at the finest level, which has `width` channels. Input
    sides are multiples of `multiple`.

    A `flat` network works slice by slice, and may be given the `neighbours` of each. One output says whether a
    voxel belongs to any of the `classes`; with several, further outputs say to which.
    """

    def __init__(
        self,
        *,
        depth: int = 1,
        width: int = WIDTH,
        flat: bool = False,
        neighbours: bool = False,
        mismatch: bool = False,
        classes: Sequence[int] = (VESSEL,),
    ) -> None:
        super().__init__()
        self.neighbours, self.classes = neighbours, tuple(classes)
        stem = nn.Sequential(
            ConvUnit(6 if neighbours else 2, width, kernel=4, stride=2, flat=flat), _plain(width, flat)
        )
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
        self.classifier = _Classifier(width, len(classes)) if len(classes) > 1 else None
        # The mean and the log variance of SegPL's variational threshold.
        self.threshold = nn.Linear(WIDTH, 2)
        nn.init.zeros_(self.threshold.weight)
        nn.init.zeros_(self.threshold.bias)
        # Kept with the weights so that checkpoints hold it.
        self.look_alikes = nn.Buffer(torch.zeros(2))
        self._stride = np.array(per_axis(2, flat))
        # In voxels: that of the head and of the block before it.
        self._last_reach = per_axis(2 * (1 + (POSITIVE_DILATION if mismatch else 1)), flat, 0)
        self.multiple = per_axis(2 ** (depth + 1), flat)
        self.halo = per_axis(_reach(depth, POSITIVE_DILATION if mismatch else 1), flat, 0)

    def logits(self, batch: torch.Tensor, core: Box | None = None) -> Logits:
        """Of the voxels in `core`, or of all. The decoders leave out the context that `core` no longer needs."""
        levels, core = [], core or boxes.whole(batch.shape[2:])
        for stage in self.encoder:
            batch = stage(batch)
            levels.append(batch)
        voxels = context_of(core, self._last_reach, self._stride**2, self._stride * levels[0].shape[2:])
        cells = boxes.box_between(
            boxes.start_of(voxels) // self._stride, boxes.stop_of(voxels) // self._stride
        )
        finest, core = [decoder(levels, cells) for decoder in self.decoders], boxes.relative(core, voxels)
        found = [
            _within(decoder.get_submodule("head")(own), core)
            for decoder, own in zip(self.decoders, finest, strict=True)
        ]
        which = None
        if self.classifier:
            coarse = self.classifier(finest[0], levels, cells)
            which = _within(functional.interpolate(coarse, boxes.shape_of(voxels)), core)
        return Logits((torch.cat(found, 1) if len(found) > 1 else found[0]).float(), which, batch)

    @torch.no_grad()
    def shift_logits(self, amount: float) -> None:
        for decoder in self.decoders:
            decoder.get_parameter("head.bias").add_(amount)

    def forward(self, batch: torch.Tensor, core: Box | None = None) -> torch.Tensor:
        """The probability of any class and, if there are several, the logit of each."""
        found, which, _ = self.logits(batch, core)
        probability = found.sigmoid_().mean(1, keepdim=True) if len(self.decoders) > 1 else found.sigmoid_()
        return probability if which is None else torch.cat([probability, which], 1)


def _reach(depth: int, block_reach: int) -> int:
    """How many voxels around an aligned block its result depends on, rounded up to keep the alignment."""
    cells = 1  # the head
    for _ in range(depth):
        cells = -(-(cells + block_reach) // 2)
    for _ in range(depth):
        cells = 2 * (cells + 2)
    voxels, multiple = 2 * (cells + 1) + 1, 2 ** (depth + 1)
    return -(-voxels // multiple) * multiple
