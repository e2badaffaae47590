"""Train the vessel network, in place of the shipped one.

    python benchmarks/train_vessels.py WORK FOLDER [FOLDER ...] [--minutes 10] [--start WEIGHTS]

WORK is that of yardstick.py, with the results of each scan in the FOLDERs. The network learns from the scans that have
strokes (vessel_labels.py). As it learns, what it sees is pooled along the vessels and taught back to it.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from patients import training_scans
from torch.nn import functional
from vessel_labels import STROKES, Lesson, lesson_of

from lungseg.bronchi.case_file import read_case
from lungseg.chest.learning.disease import with_opacities
from lungseg.chest.learning.patches import Example, Sampling, other_scanner, patches_of
from lungseg.chest.voxel_networks import VESSELS, vessel_logits
from lungseg.imaging.ct import read_ct
from lungseg.networks.devices import channels_last, choose_device
from lungseg.networks.model_file import load_model
from lungseg.networks.training import Budget, train
from lungseg.networks.vnet import VNet, save_vnet

# The shares of the budget after which the labels are made again.
ROUNDS = (0.3, 0.6)
LEANING = 5


def lesson(work: Path, name: str, scan: Path) -> Lesson:
    return lesson_of(name, read_ct(scan), read_case(work / name))


def example_of(one: Lesson, device: torch.device) -> Example:
    beads = one.flow.beads
    # Thin vessels are few voxels but most of the tree.
    emphasis = np.ones(one.lung.shape, np.float32)
    emphasis.ravel()[beads.voxels] = (5 / beads.radii_mm).clip(0.5, 3)[beads.owners]
    layers = [one.ct.array, one.vessel, one.atrium, one.known * emphasis, one.lung, one.leanings()]
    anywhere = one.ct.grid.to_ras(8 * np.argwhere(~one.lung[::8, ::8, ::8]))
    central = beads.points_ras[beads.radii_mm > 3.5]
    places = (0.5, central), (0.38, beads.points_ras[beads.radii_mm > 1.2]), (0.12, anywhere)
    return Example(
        one.ct.grid, torch.from_numpy(np.stack(layers, dtype=np.float32)).to(device), places, one.slice_mm
    )


def varied(example: Example, sampling: Sampling, random: np.random.Generator) -> torch.Tensor:
    hu, vessel, atrium, weight, lung, leaning = patches_of(example, sampling, 1, random).unbind(1)
    if random.random() < 0.5:
        # Less contrast, down to none, or more.
        hu = hu - (hu - 45).clamp(0, 350) * min(random.uniform(-0.6, 1.5), 1)
    if random.random() < 0.15:
        clear, hu = hu, with_opacities(hu, lung, 0 * lung, random)
        is_hidden = functional.avg_pool3d(
            (hu > -250).logical_and(hu > clear + 200).float()[:, None], 5, 1, 2
        )[:, 0]
        weight = weight * (1 - vessel * (is_hidden > 0.3))
    return torch.stack([other_scanner(hu, example, sampling, random), vessel, atrium, weight, leaning], dim=1)


@torch.no_grad()
def teach_back(network: VNet, one: Lesson, example: Example) -> float:
    """Renews the example's leanings, and returns the share of them that the network had right before."""
    hu, before = example.channels[0], example.channels[LEANING]
    shape = [round(side / VESSELS.spacing_mm[0] / network.multiple) * network.multiple for side in hu.shape]
    seen = vessel_logits(network.eval(), functional.interpolate(hu[None, None], shape, mode="trilinear"))
    odds = functional.interpolate(seen[:, 2:].float(), hu.shape, mode="trilinear")[0, 0]
    network.train()
    agreement = float((before.abs() * (odds * before > 0)).sum() / before.abs().sum())
    before.copy_(torch.from_numpy(one.leanings(odds.cpu().numpy())))
    return agreement


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--start", type=Path, help="Go on from these weights.")
    given = parser.parse_args()
    scans = {name: scan for name, scan in training_scans(*given.folders).items() if name in STROKES}
    with ProcessPoolExecutor(max((os.cpu_count() or 1) // 2, 1)) as pool:
        lessons = list(pool.map(partial(lesson, given.work), scans, scans.values()))
    device, random = choose_device("auto"), np.random.default_rng(0)
    side, count = (96, 6) if device.type == "cuda" else (64, 3)
    sampling = Sampling((side,) * 3, VESSELS.spacing_mm, (-0.2, 0.2), tilt=0.3, thickest_mm=5.0, upright=0.75)
    examples, rounds = [example_of(one, device) for one in lessons], list(ROUNDS)
    # The more bronchi a scan shows, the better its labels.
    chances = np.array([np.count_nonzero(one.evidence) for one in lessons], float)
    torch.manual_seed(0)
    network = VNet(2, 3, VESSELS.widths, stride=2).to(device, memory_format=torch.channels_last_3d)
    torch.nn.init.constant_(network.last.bias[:16], -3.0)
    steps = 0
    if given.start:
        tensors, facts = load_model(given.start, VESSELS.kind)
        network.load_state_dict(tensors)
        rounds, steps = [-1, *rounds], facts["steps"]

    def loss_at(spent: float) -> torch.Tensor:
        if rounds and spent > rounds[0]:
            agreement = [teach_back(network, *pair) for pair in zip(lessons, examples, strict=True)]
            print(f"At {rounds.pop(0):.0%} it agrees with its labels on {np.round(agreement, 2)}", flush=True)
        with torch.autocast(device.type, enabled=False):
            drawn = [
                varied(examples[n], sampling, random)
                for n in random.choice(len(examples), count, p=chances / chances.sum())
            ]
            hu, target, weight, leaning = torch.cat(drawn).split([1, 2, 1, 1], dim=1)
        marks, odds = vessel_logits(network, channels_last(hu)).float().split([2, 1], dim=1)
        predicted = marks[:, :1].sigmoid()
        overlap, total = (
            (weight * predicted * target[:, :1]).sum(),
            (weight * (predicted + target[:, :1])).sum(),
        )
        sure = weight * leaning.abs()
        kinds = functional.binary_cross_entropy_with_logits(
            odds, 0.5 + 0.48 * leaning.sign(), sure, reduction="sum"
        )
        marking = functional.binary_cross_entropy_with_logits(marks, target, weight)
        return 8 * marking + 1 - 2 * overlap / (total + 20) + 1.5 * kinds / (sure.sum() + 20)

    losses = train(network, loss_at, Budget(minutes=given.minutes), learning_rate=3e-3, weight_decay=0.05)
    save_vnet(network.cpu(), VESSELS.weights, VESSELS.kind, steps=steps + len(losses), patients=len(lessons))
    print(
        f"{VESSELS.weights.name}: {len(losses)} steps on {len(lessons)} scans, loss {np.mean(losses[-100:]):.3f}"
    )


if __name__ == "__main__":
    main()
