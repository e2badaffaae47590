"""A small V-Net: residual stages, with strided convolutions down and transposed convolutions up."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from lungseg.networks.model_file import load_model, restored, save_model


class _Unit(nn.Sequential):
    def __init__(self, convolution: nn.Conv3d | nn.ConvTranspose3d) -> None:
        super().__init__(convolution, nn.BatchNorm3d(convolution.out_channels), nn.ReLU(inplace=True))

    def fold(self) -> None:
        convolution, norm, _ = self
        self[0] = fuse_conv_bn_eval(convolution, norm, isinstance(convolution, nn.ConvTranspose3d))  # type: ignore[type-var,arg-type]
        self[1] = nn.Identity()


class _Stage(nn.Sequential):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__(*(_Unit(nn.Conv3d(width, width, 3, padding=1, bias=False)) for _ in range(depth)))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + super().forward(features)


class VNet(nn.Module):
    """Logits on the input's grid, whose sides must be multiples of `self.multiple`.

    With `stride` 2 the first stage already works at half resolution and the last layer unfolds each
    voxel into eight, which costs an eighth as much and still places a border to the voxel.
    """

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], stride: int = 1) -> None:
        super().__init__()
        self.shape = {"inputs": inputs, "outputs": outputs, "widths": list(widths), "stride": stride}
        self.multiple = stride * 2 ** (len(widths) - 1)
        self.first = _Unit(nn.Conv3d(inputs, widths[0], stride + 2, stride, padding=1, bias=False))
        self.encode = nn.ModuleList(_Stage(width, min(level + 1, 2)) for level, width in enumerate(widths))
        self.down = nn.ModuleList(_Unit(nn.Conv3d(a, b, 2, 2, bias=False)) for a, b in pairwise(widths))
        self.up = nn.ModuleList(
            _Unit(nn.ConvTranspose3d(b, a, 2, 2, bias=False)) for a, b in pairwise(widths)
        )
        self.decode = nn.ModuleList(_Stage(width, 1) for width in widths[:-1])
        self.last = nn.Conv3d(widths[0], outputs * stride**3, 2 * stride - 1, padding=stride - 1)
        self.stride = stride

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        skips = [self.encode[0](self.first(image))]
        for level, down in enumerate(self.down, 1):
            skips.append(self.encode[level](down(skips[-1])))
        features = skips.pop()
        for level in reversed(range(len(self.up))):
            features = self.decode[level](self.up[level](features) + skips.pop())
        folded = self.last(features).unflatten(1, (-1, *[self.stride] * 3))
        return folded.permute(0, 1, 5, 2, 6, 3, 7, 4).reshape(len(image), -1, *image.shape[2:])


def save_vnet(network: VNet, path: Path | str, kind: str, **facts: Any) -> None:
    """Write the weights at half precision, with `facts` about their training."""
    tensors = {k: v.half() if v.is_floating_point() else v for k, v in network.state_dict().items()}
    save_model(path, kind, tensors, {"network": network.shape, **facts})


def load_vnet(path: Path | str, kind: str) -> VNet:
    """A V-Net ready for inference, with its batch norms folded into the convolutions."""
    tensors, settings = load_model(path, kind)
    network = restored(lambda: VNet(**settings["network"]), tensors)
    for unit in [module for module in network.eval().modules() if isinstance(module, _Unit)]:
        unit.fold()
    return network
