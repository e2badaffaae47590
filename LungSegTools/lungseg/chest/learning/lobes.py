"""Training the lobe V-Net on lobe masks and the airways of the same patients."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from lungseg import progress
from lungseg.chest.learning.lobe_examples import Example, examples_of, varied
from lungseg.chest.lobe_network import (
    INPUTS,
    KIND,
    SHIPPED_WEIGHTS,
)
from lungseg.chest.stages import Models, Stages
from lungseg.errors import InputError
from lungseg.imaging.ct import read_ct
from lungseg.imaging.masks import read_lobes
from lungseg.networks.devices import channels_last, choose_device, on_gpu_or_cpu
from lungseg.networks.model_file import load_model, restored
from lungseg.networks.training import Budget, Checkpoint, train
from lungseg.networks.vnet import VNet, save_vnet

WIDTHS = (16, 32, 48, 64)
BATCH = 4
CHECKPOINT_S = 30.0
LEARNING_RATE, FINE_TUNING_RATE = 4e-3, 1e-3


@dataclass
class _Stream(IterableDataset):
    examples: Sequence[Example]
    seed: int | None

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        random = np.random.default_rng(worker.seed if (worker := get_worker_info()) else self.seed)
        while True:
            with torch.autocast("cpu", enabled=False):
                pair = varied(self.examples[int(random.integers(len(self.examples)))], random)
            yield pair


def train_on_scans(
    pairs: Sequence[tuple[Path, Path]], model: Path, *, minutes: float, device: str = "auto"
) -> None:
    """Train from scratch on (CT, lobe mask) files and write the model. The airways are found in each CT.

    A training that was stopped goes on from its checkpoint, which lies beside the model until it is written.
    """
    choose_device(device)
    examples = []
    for ct_file, mask_file in progress.track(pairs, "Tracing each patient's airways"):
        try:
            examples += _examples_in(ct_file, mask_file, device)
        except InputError as error:
            raise InputError(f"{ct_file.name} with {mask_file.name}: {error}") from error
    key = f"{minutes} {[zlib.crc32(example.cores.array.tobytes()) for example in examples]}"
    checkpoint = Checkpoint(model.with_name(f"{model.name}.checkpoint"), key, CHECKPOINT_S)
    network = train_lobe_network(examples, Budget(minutes=minutes), device=device, checkpoint=checkpoint)
    save_vnet(network, model, KIND, patients=len(pairs))


def _examples_in(ct_file: Path, mask_file: Path, device: str) -> list[Example]:
    with progress.listening(None):
        stages = Stages(read_ct(ct_file), Models(device=device), supplied_lobes=read_lobes(mask_file))
        if stages.tree is None:
            raise InputError("No airway was found; leave that scan out.")
        return examples_of(stages.lobes, stages.tree)


def fine_tune_lobes(
    examples: Sequence[Example], model: Path, budget: Budget, *, patients: int, device: str = "auto"
) -> None:
    """Go on training the built-in network on the lungs of a few `patients`, and write it."""
    # A lung that has lost its upper or lower lobe is divided as a left one is, and has no example of that form.
    examples = [example for example in examples if np.isin([1, 3], example.cores.array).all()]
    if not examples:
        raise InputError("No reviewed lung has both an upper and a lower lobe; review more cases.")
    tensors, settings = load_model(SHIPPED_WEIGHTS, KIND)
    network = restored(lambda: VNet(**settings["network"]), tensors)
    save_vnet(
        train_lobe_network(examples, budget, device=device, start=network), model, KIND, patients=patients
    )


def train_lobe_network(
    examples: Sequence[Example],
    budget: Budget,
    *,
    seed: int = 0,
    device: str = "auto",
    checkpoint: Checkpoint | None = None,
    workers: int = 0,
    start: VNet | None = None,
) -> VNet:
    """`workers` processes make the batches, which one core does more slowly than a GPU learns them.

    `start` is a trained network to go on from.
    """
    # A resumed training must not draw the first one's batches again.
    stream = _Stream(examples, None if checkpoint and checkpoint.path.exists() else seed)
    torch.manual_seed(seed)
    batches = iter(DataLoader(stream, BATCH, num_workers=workers))
    network = start or VNet(INPUTS, 3, WIDTHS)

    def loss_at(_: float) -> torch.Tensor:
        # A few patients must not replace the statistics that the batch norms took from many.
        network.train(start is None)
        inputs, shares = (part.to(network.last.weight.device) for part in next(batches))
        log_odds = network(channels_last(inputs)).float().log_softmax(dim=1)
        # The small middle lobe is the hardest, so Dice joins the cross-entropy.
        predicted = log_odds.exp() * shares.sum(dim=1, keepdim=True)
        overlap, total = (
            (predicted * shares).sum(dim=(2, 3, 4)),
            (predicted**2 + shares**2).sum(dim=(2, 3, 4)),
        )
        return -(shares * log_odds).sum() / shares.sum() + (1 - (2 * overlap + 1) / (total + 1)).mean()

    def train_on(_: torch.device) -> None:
        stage, rate = "Training the lobe network", FINE_TUNING_RATE if start else LEARNING_RATE
        train(
            network, loss_at, budget, learning_rate=rate, weight_decay=0.1, stage=stage, checkpoint=checkpoint
        )

    on_gpu_or_cpu(device, train_on, network)
    return network.cpu()
