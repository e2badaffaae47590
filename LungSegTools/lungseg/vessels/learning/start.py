"""The weights that a 3D network starts from. They know tubes from blobs and sheets, from generated volumes alone."""

from pathlib import Path

import torch
from torch import nn

from lungseg.networks.model_file import load_model
from lungseg.vessels.learning.network import VesselNet

KIND = "starting a vessel network"
# Half the channels at the finest level learn as much from a step, and take under half the time.
NARROW = 16
_FILE = Path(__file__).with_name("start.safetensors")
# How much a level that the weights lack adds at first.
_NEW_LEVEL_GAIN = 0.1


@torch.no_grad()
def pretrained(network: VesselNet) -> VesselNet:
    """A new `network`, with those weights in the layers that it shares with theirs, unless it is of another make."""
    weights, own = load_model(_FILE, KIND)[0], network.state_dict()
    if own[stem := "encoder.0.0.0.weight"].shape != weights[stem].shape:
        return network
    if len(network.encoder) > 2:
        weights = {name.replace(".blocks.0.", ".blocks.1."): tensor for name, tensor in weights.items()}
        network.get_parameter("encoder.2.2.1.weight").fill_(_NEW_LEVEL_GAIN)
        if len(network.decoders) == 1:
            nn.init.dirac_(network.get_parameter("decoders.0.blocks.0.0.weight"))
    network.load_state_dict(weights, strict=False)
    return network
