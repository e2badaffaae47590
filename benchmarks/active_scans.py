"""What the paper's whole-scan classifier can learn from thirty scans.

    python benchmarks/active_scans.py ../shared/data RESULTS SCANS... [--network resnet34] [--steps N]

RESULTS is what yardstick.py wrote for the scans in the folders SCANS. The classifier is tested on the patients set
aside. It tells scans with a nodule or mass from those without, by the model-labelled notes in scans.csv; and, as a
control, scans into whose lung a solid ball has been painted from the same scans without.
"""

import argparse
import csv
import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from patients import REFERENCES, SET_ASIDE, scans_in

from lungseg.active import metrics
from lungseg.active.classifier import Classifier, Pool, fold_of
from lungseg.active.em import em_step
from lungseg.active.inputs import IMAGE_SHAPES, WINDOW_HU, network_row
from lungseg.active.settings import Kind, Network, Settings
from lungseg.imaging.ct import read_ct
from lungseg.imaging.io import read_volume
from lungseg.imaging.resample import reoriented, upright
from lungseg.imaging.volume import Grid

DIAMETERS_MM, BALLS = (10, 20, 40, 60), 8
SHAPE = np.array(IMAGE_SHAPES[Kind.SCAN])
SOLID = (30 - WINDOW_HU[0]) / np.ptp(WINDOW_HU)


def with_ball(row: np.ndarray, grid: Grid, centre_ras: np.ndarray, diameter_mm: float) -> np.ndarray:
    """Each cell moves towards soft tissue by the share of it that the ball fills."""
    cell_mm = grid.spacing_mm * grid.shape / SHAPE
    steps = np.linspace(-0.5, 0.5, 21)
    offsets = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    points = (grid.to_index(centre_ras) + 0.5) * grid.spacing_mm + diameter_mm * offsets[
        np.linalg.norm(offsets, axis=1) <= 0.5
    ]
    counts = np.histogramdd(points / cell_mm, SHAPE, [(0, side) for side in SHAPE])[0].ravel()
    share = np.minimum(counts * (diameter_mm / 20) ** 3 / cell_mm.prod(), 1)
    return (row + share * np.maximum(SOLID - row, 0)).astype(np.float32)


def trained(options: argparse.Namespace, cases: list[tuple[str, np.ndarray, int]]) -> Classifier:
    names, rows, labels = zip(*cases, strict=True)
    classifier, start = Classifier(Settings(network=options.network), Kind.SCAN), time.process_time()
    recipe = classifier.recipe
    epochs = options.steps // max(len(rows) // recipe.batch, recipe.min_steps)
    classifier.recipe = replace(recipe, first_epochs=min(epochs, recipe.first_epochs))
    em_step(classifier, Pool(np.array(rows), np.array(labels), fold_of(names)))
    print(f"Trained on {len(set(names))} patients in {time.process_time() - start:.0f} CPU s")
    return classifier


def report(title: str, classifier: Classifier, cases: list[tuple[str, np.ndarray, int]]) -> None:
    names, rows, labels = zip(*cases, strict=True)
    found = metrics.performance(classifier.score(np.array(rows)).probabilities, np.array(labels), names)
    print(
        f"  {title}: AUC {found.auc:.2f} ({found.auc_low:.2f} to {found.auc_high:.2f}), {len(set(names))} patients"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--network", type=Network, default=Network.CNN)
    parser.add_argument("--steps", type=int, default=3000, help="at most, for each training")
    options = parser.parse_args()

    notes = {
        row["name"]: row["seen"]
        for row in csv.DictReader((options.data / "scans.csv").read_text().splitlines())
    }
    random, noted, painted = np.random.default_rng(0), [], {size: [] for size in (0, *DIAMETERS_MM)}
    for name, path in scans_in(*options.scans).items():
        # One patient has two reconstructions.
        if name.endswith("-soft") or not (file := options.results / name / "lungs.seg.nrrd").exists():
            continue
        ct, lungs = reoriented(read_ct(path)), upright(read_volume(file), 6.0)
        row = network_row(ct, np.zeros(3), Kind.SCAN, options.network)
        if name in notes:
            noted.append((name, row, int(bool(re.search("nodule|mass", notes[name])))))
        painted[0].append((name, row, 0))
        for size in DIAMETERS_MM:
            centres = lungs.grid.to_ras(random.choice(np.argwhere(lungs.array), BALLS))
            painted[size] += [(name, with_ball(row, ct.grid, centre, size), 1) for centre in centres]

    def among(cases: list[tuple[str, np.ndarray, int]], *, test: bool) -> list[tuple[str, np.ndarray, int]]:
        return [case for case in cases if (case[0] in SET_ASIDE | REFERENCES) == test]

    report("a nodule or mass is noted", trained(options, among(noted, test=False)), among(noted, test=True))
    classifier = trained(options, among([case for cases in painted.values() for case in cases], test=False))
    for size in DIAMETERS_MM:
        report(f"a ball of {size} mm", classifier, among(painted[0] + painted[size], test=True))


if __name__ == "__main__":
    main()
