"""Each vessel method, and a random forest, on slices that training never saw.

    python benchmarks/vessels_accuracy.py ../shared/data/vessels results.jsonl [SCENARIO[:DATA[:METHOD]]]...

Finished runs are kept in the results file and not repeated. $SEEDS says how many to run of each.
"""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from vessels_generated import Generated, generate

from lungseg.vessels.classes import BACKGROUND, VESSEL
from lungseg.vessels.labels import scan_labels
from lungseg.vessels.learning.options import Method, Options
from lungseg.vessels.measures.thinning import thin
from lungseg.vessels.prediction import decide, predict_region
from lungseg.vessels.scores import Overlap, score_mask
from lungseg.vessels.stores.opening import open_source
from lungseg.vessels.stores.source import Source
from lungseg.vessels.training import train_model

VOLUMES = {
    "xbrain": "xbrain-{}.nrrd",
    "octa": "octa-{}.tif",
    "twophoton-a": "twophoton-a-{}.tif",
    "twophoton-b": "twophoton-b-{}.tif",
}
KIDNEYS = ("kidney_1_dense_0427", "kidney_2_0309", "kidney_3_sparse_0362")
METHODS: dict[str, dict] = {
    "default": {},
    "supervised": {"method": Method.SUPERVISED},
    "segpl-fixed": {"fixed_threshold": True, "tracing": False},
    "segpl-variational": {"tracing": False},
    "mismatch": {"method": Method.MISMATCH, "tracing": False},
    "nnunet": {"method": Method.NNUNET},
}
# Data sets, methods and CPU seconds a training. The defaults were chosen on octa, twophoton-a, kidney 1 and
# generated-0, so the others are the test.
SCENARIOS = {
    "fifth": (VOLUMES, ["default", "forest"], 45),
    "kidney": (KIDNEYS, ["default", "forest"], 25),
    "generated": (["generated-1"], ["default", "forest"], 60),
    "half-unpainted": (["xbrain", "octa"], list(METHODS), 30),
    "three-slices": (["xbrain", "octa"], list(METHODS), 30),
}
KIDNEY_BAND = 128


@dataclass(frozen=True)
class Case:
    """`annotated` voxels may be learnt from, through the `paint`, and all others are scored."""

    image: Source
    truth: np.ndarray
    annotated: np.ndarray
    paint: np.ndarray
    generated: Generated | None = None


def case_of(folder: Path, scenario: str, data: str, seed: int) -> Case:
    generated = generate(int(data.split("-")[1])) if scenario == "generated" else None
    if generated:
        image, truth = Source.of_array(generated.image, voxel_um=2.5), generated.numbers > 0
    else:
        names = (
            (f"hipct-kidney-slices/{data}_{{}}.png", "label")
            if data in KIDNEYS
            else (VOLUMES[data], "labels")
        )
        image, reference = (open_source(folder / names[0].format(kind)) for kind in ("image", names[1]))
        truth = reference.read(reference.box) > 0
    annotated = np.zeros(truth.shape, bool)
    if data in KIDNEYS:
        annotated[:, np.arange(truth.shape[1]) // KIDNEY_BAND % 2 == 0] = True
        return Case(
            image, truth, annotated, (np.where(truth, VESSEL, BACKGROUND) * annotated).astype(np.uint8)
        )
    slices = np.arange(2 * (len(truth) < 20), len(truth), 5)
    annotated[len(truth) * np.array([1, 2, 3]) // 20 * 5 if scenario == "three-slices" else slices] = True
    paint, rng = (truth & annotated).astype(np.uint8), np.random.default_rng(seed)
    for z in slices if scenario == "half-unpainted" else ():
        sections, count = ndimage.label(truth[z], np.ones((3, 3)))
        paint[z] = np.isin(sections, 1 + rng.permutation(count)[: (count + 1) // 2])
    return Case(image, truth, annotated, paint, generated)


def scores(mask: np.ndarray, case: Case) -> dict[str, float | None]:
    """Centrelines are those of the whole masks in 3D, and count where nothing was annotated."""
    overlap, scored = Overlap(), ~case.annotated
    overlap.add(mask, np.where(case.truth, VESSEL, BACKGROUND) * scored)
    precision, recall = case.truth[thin(mask) & scored].mean(), mask[thin(case.truth) & scored].mean()
    whole = score_mask(Source.of_array(mask), Source.of_array(case.truth.view(np.uint8)))
    return {
        "dice": overlap.dice,
        "centreline_dice": 2 * precision * recall / (precision + recall),
        **{name: value for name, value in whole.items() if name.startswith(("recall_radius", "pieces"))},
        **(case.generated.recalls(mask, scored) if case.generated else {}),
    }


def run(folder: Path, scenario: str, data: str, method: str, seed: int) -> dict:
    case = case_of(folder, scenario, data, seed)
    image, paint = case.image, Source.of_array(case.paint)
    if method == "forest":
        from vessels_forest import forest_mask

        return scores(forest_mask(image.read(image.box), case.paint == VESSEL, case.annotated, seed), case)
    minutes = SCENARIOS[scenario][2] / 60
    model = train_model(
        [(image, paint)],
        Options(minutes=minutes, count_cpu_time=True, seed=seed, device="cpu", **METHODS[method]),
    )
    probability = predict_region(model.predictor("cpu"), image, model.levels[0], image.box)
    steered = Overlap()
    truth = np.where(case.truth, VESSEL, BACKGROUND) * ~case.annotated
    labels = scan_labels(paint).read(image.box)
    steered.add(decide(probability, labels, steer=not model.has_thick_slices), truth)
    return scores(decide(probability), case) | {"dice_with_paint": steered.dice, "steps": len(model.losses)}


def wanted_runs(choices: list[str]) -> Iterator[dict]:
    for seed, choice in product(range(int(os.environ.get("SEEDS", "1"))), choices):
        scenario, data, method = [*choice.split(":"), "", ""][:3]
        names, methods, _ = SCENARIOS[scenario]
        for name, each in product([data] if data else names, [method] if method else methods):
            yield {"scenario": scenario, "data": name, "method": each, "seed": seed}


def main(folder: Path, results: Path, choices: list[str]) -> None:
    torch.set_num_threads(1)
    results.touch()

    def finished() -> list[dict]:
        return [json.loads(line) for line in results.read_text().splitlines()]

    for wanted in wanted_runs(choices):
        if not any(wanted.items() <= row.items() for row in finished()):
            row = wanted | run(folder, **wanted)
            with results.open("a") as file:
                print(json.dumps(row), file=file)
    groups = defaultdict(list)
    for row in finished():
        groups[row.pop("scenario"), row.pop("data"), row.pop("method")].append(row)
    for key, group in groups.items():
        names = [name for name, value in group[0].items() if name != "seed" and value is not None]
        means = (f"{name} {np.mean([row[name] for row in group]):.4g}" for name in names)
        print(" | ".join(key), f"({len(group)} seeds):", ", ".join(means))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or list(SCENARIOS))
