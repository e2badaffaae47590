"""A trained nnU-Net: its network from the numbers of its plan, and its own sliding window."""

import io
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from lungseg.errors import import_extra
from lungseg.imaging.volume import Box
from lungseg.networks.devices import choose_device
from lungseg.networks.model_file import restored
from lungseg.vessels.classes import VESSEL

SHAPE_KEYS = (
    "n_stages",
    "features_per_stage",
    "kernel_sizes",
    "strides",
    "n_conv_per_stage",
    "n_conv_per_stage_decoder",
)


def _outputs(architecture: Mapping[str, Any]) -> int:
    return 1 + len(architecture.get("classes", [VESSEL]))


def build_network(architecture: Mapping[str, Any]) -> nn.Module:
    """Plans name the classes to import, so only the numbers of a model's plan are stored and trusted."""
    import_extra("nnunetv2", extra="nnunet")
    from dynamic_network_architectures.architectures.unet import PlainConvUNet

    return PlainConvUNet(
        input_channels=1,
        num_classes=_outputs(architecture),
        conv_op=nn.Conv3d,
        conv_bias=True,
        norm_op=nn.InstanceNorm3d,
        norm_op_kwargs={"eps": 1e-5, "affine": True},
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
        **{key: architecture[key] for key in SHAPE_KEYS},
    )


def predictor(
    architecture: Mapping[str, Any],
    weights: Mapping[str, torch.Tensor],
    device: str,
    *,
    mirroring: bool = True,
) -> tuple[Callable[[np.ndarray, Box], np.ndarray], tuple[int, ...]]:
    """nnU-Net's sliding window, and the margin that it needs."""
    network = restored(lambda: build_network(architecture), weights)
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    with redirect_stdout(io.StringIO()):
        window = nnUNetPredictor(use_mirroring=mirroring, device=choose_device(device), allow_tqdm=False)
    window.network, window.allowed_mirroring_axes = network, (0, 1, 2)
    window.configuration_manager = SimpleNamespace(patch_size=architecture["patch"])
    window.label_manager = SimpleNamespace(num_segmentation_heads=_outputs(architecture))

    def run(inputs: np.ndarray, core: Box) -> np.ndarray:
        """It sees the grey values alone, and answers as our own network does."""
        logits = (
            window.predict_sliding_window_return_logits(torch.from_numpy(inputs[:1].copy())).float().cpu()
        )
        return torch.cat([1 - logits.softmax(0)[:1], logits[1:]])[:, *core].numpy()

    return run, tuple(side // 4 for side in architecture["patch"])
