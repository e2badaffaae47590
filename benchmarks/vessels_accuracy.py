"""Dice of each vessel method on slices that training never saw.

    python benchmarks/vessels_accuracy.py ../shared/data/vessels results.jsonl [SCENARIO]...

Finished runs are kept in the results file and not repeated. Slices whose number is a multiple of 5 can be
annotated, those that leave 4 were used to choose the defaults, and those that leave 1, 2 or 3 are scored.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from lungseg.vessels.classes import BACKGROUND, VESSEL
from lungseg.vessels.labels import scan_labels
from lungseg.vessels.learning.options import Method, Options
from lungseg.vessels.prediction import decide, predict_region
from lungseg.vessels.scores import Overlap
from lungseg.vessels.stores.opening import open_source
from lungseg.vessels.stores.source import Source
from lungseg.vessels.training import train_model

SEEDS = (0, 1, 2)
VOLUMES = {"xbrain": "xbrain-{}.nrrd", "octa": "octa-{}.tif"}
KIDNEYS = ("kidney_1_dense_0427", "kidney_2_0309", "kidney_3_sparse_0362")
METHODS: dict[str, dict] = {
    "default": {},
    "supervised": {"method": Method.SUPERVISED},
    "segpl, fixed": {"fixed_threshold": True, "tracing": False},
    "segpl, variational": {"tracing": False},
    "mismatch": {"method": Method.MISMATCH, "tracing": False},
    "nnunet": {"method": Method.NNUNET},
}
COMPARED = ["default", "supervised", "segpl, fixed", "segpl, variational", "mismatch"]
# Data sets, methods and CPU seconds a training.
SCENARIOS = {
    "fifth": (VOLUMES, ["default"], 120),
    "fifth-nnunet": (VOLUMES, ["nnunet"], 120),
    "far-slices": (VOLUMES, ["default", "supervised"], 30),
    "half-unpainted": (VOLUMES, COMPARED, 30),
    "three-slices": (VOLUMES, COMPARED, 30),
    "kidney": (KIDNEYS, ["default"], 30),
}
KIDNEY_BAND = 128


def volume_case(folder: Path, name: str, scenario: str, seed: int) -> tuple[Source, np.ndarray, np.ndarray]:
    """The image, a two-valued mask to train on, and the labels to score on."""
    image, reference = (open_source(folder / VOLUMES[name].format(kind)) for kind in ("image", "labels"))
    truth, rng = reference.read(reference.box) > 0, np.random.default_rng(seed)
    depth, paint = len(truth), np.zeros(truth.shape, np.uint8)
    painted, scored = np.arange(0, depth, 5), np.isin(np.arange(depth) % 5, (1, 2, 3))
    if scenario == "three-slices":
        painted = depth * np.array([1, 2, 3]) // 20 * 5
    if scenario == "far-slices":
        painted, scored = painted[painted < 0.6 * depth], scored & (np.arange(depth) >= 0.65 * depth)
    for z in painted:
        paint[z] = truth[z]
        if scenario == "half-unpainted":
            sections, count = ndimage.label(truth[z], np.ones((3, 3)))
            paint[z] = np.isin(sections, 1 + rng.permutation(count)[: (count + 1) // 2])
    return image, paint, np.where(truth, VESSEL, BACKGROUND) * scored[:, None, None]


def kidney_case(folder: Path, name: str) -> tuple[Source, np.ndarray, np.ndarray]:
    """Alternate bands of rows are annotated and scored."""
    image, mask = (
        open_source(folder / "hipct-kidney-slices" / f"{name}_{k}.png") for k in ("image", "label")
    )
    labels = np.where(mask.read(mask.box) > 0, VESSEL, BACKGROUND).astype(np.uint8)
    annotated = (np.arange(image.shape[1]) // KIDNEY_BAND % 2 == 0)[:, None]
    return image, labels * annotated, labels * ~annotated


def run(folder: Path, scenario: str, data: str, method: str, seed: int) -> dict:
    image, paint, scored = (
        kidney_case(folder, data) if data in KIDNEYS else volume_case(folder, data, scenario, seed)
    )
    options = Options(
        minutes=SCENARIOS[scenario][2] / 60, count_cpu_time=True, seed=seed, device="cpu", **METHODS[method]
    )
    model = train_model([(image, Source.of_array(paint))], options)
    predictor = model.predictor("cpu")
    if method == "nnunet":
        from lungseg.vessels.learning import nnunet_prediction

        # Mirroring would take eight times as long as the training.
        predictor = type(predictor)(
            *nnunet_prediction.predictor(model.architecture, model.weights, "cpu", mirroring=False)
        )
    probability = predict_region(predictor, image, model.levels[0], image.box)
    alone, steered = Overlap(), Overlap()
    alone.add(decide(probability), scored)
    steered.add(decide(probability, scan_labels(Source.of_array(paint)).read(image.box)), scored)
    return {"dice": alone.dice, "dice_with_paint": steered.dice, "steps": len(model.losses)}


def wanted_runs(scenarios: list[str]) -> Iterator[dict]:
    for seed, scenario in product(SEEDS, scenarios):
        data, methods, _ = SCENARIOS[scenario]
        for name, method in product(data, methods):
            yield {"scenario": scenario, "data": name, "method": method, "seed": seed}


def main(folder: Path, results: Path, scenarios: list[str]) -> None:
    torch.set_num_threads(1)
    results.touch()

    def finished() -> list[dict]:
        return [json.loads(line) for line in results.read_text().splitlines()]

    for wanted in wanted_runs(scenarios):
        if not any(wanted.items() <= row.items() for row in finished()):
            row = wanted | run(folder, **wanted)
            with results.open("a") as file:
                print(json.dumps(row), file=file)
    groups = defaultdict(list)
    for row in finished():
        groups[row["scenario"], row["data"], row["method"]].append(row)
    for key, group in groups.items():
        dice, steered, steps = (
            np.array([row[name] for row in group]) for name in ("dice", "dice_with_paint", "steps")
        )
        print(
            f"{' | '.join(key):<52} {dice.mean():.3f} ({dice.min():.3f}-{dice.max():.3f}),"
            f" with the paint {steered.mean():.3f} ({steered.min():.3f}-{steered.max():.3f}),"
            f" {steps.mean():.0f} steps, {len(group)} seeds"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or list(SCENARIOS))
