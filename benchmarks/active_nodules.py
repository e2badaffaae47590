"""Accuracy, calibration, refusals and independence of the click, for a nodule classifier on LIDC's nodules.

    python benchmarks/active_nodules.py ../shared/data [--network cnn --seeds 1] [--variant NAME]...

Folds are by patient. The model gets each crop and its middle; masks serve only to re-cut the crops. Measures and
limits were chosen on the patients with odd numbers, so variants are tried on the others.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from lungseg.active import metrics
from lungseg.active.case_table import read_cases
from lungseg.active.classifier import UNLABELLED, Classifier, Pool, fold_of
from lungseg.active.em import em_step
from lungseg.active.inputs import network_row, read_image
from lungseg.active.nodules import Nodule, find_nodule
from lungseg.active.settings import LIDC_CHARACTERISTICS, Kind, Network, Settings
from lungseg.active.simulation import deal_folds
from lungseg.imaging.io import read_volume
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume, bounding_box

PADDING_MM = 30.0
Variant = Callable[[Volume, Volume, np.ndarray], tuple[Volume, np.ndarray]]


def padded(crop: Volume, fill: Callable[[Grid], np.ndarray]) -> Volume:
    margins = np.ceil(PADDING_MM / crop.grid.spacing_mm).astype(int)
    matrix = crop.grid.index_to_ras.copy()
    matrix[:3, 3] = crop.grid.to_ras(-margins)
    grid = Grid(tuple((crop.grid.shape + 2 * margins).tolist()), matrix)
    array = fill(grid)
    array[tuple(slice(margin, -margin) for margin in margins)] = crop.array
    return Volume(array, grid)


def variants(data: Path) -> dict[str, Variant]:
    """Ways to present the same nodule, as functions of its crop, its mask and its point."""
    random = np.random.default_rng(0)
    scan = read_image(data / "ct/lidc-0009.nii.gz")
    lobes = read_volume(data / "ct/lidc-0009-lobes.nii.gz").crop((slice(None, None, 4),) * 3)
    lung_points = lobes.grid.to_ras(np.argwhere(lobes.array))

    def real_surroundings(grid: Grid) -> np.ndarray:
        matrix = grid.index_to_ras.copy()
        matrix[:3, 3] += random.choice(lung_points) - np.mean(grid.bounds_ras(), axis=0)
        there = Grid(grid.shape, matrix)
        corners = np.sort(scan.grid.to_index(np.array(there.bounds_ras())), axis=0).astype(int)
        near = scan.crop(tuple(slice(max(low, 0), high + 2) for low, high in corners.T))
        return resample(near, there, outside=-1000).array

    def recut(margin_mm: float) -> Variant:
        return lambda crop, mask, point: (
            crop.crop(bounding_box(mask.array, np.rint(margin_mm / crop.grid.spacing_mm * [0, 1, 1]))),
            point,
        )

    def off(crop: Volume, _: Volume, point: np.ndarray) -> tuple[Volume, np.ndarray]:
        """In any direction that stays in the crop."""
        directions = random.normal(size=(100, 3))
        points = point + 2 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        return crop, points[crop.like(np.ones(crop.grid.shape, bool)).at(points).argmax()]

    return {
        "clicked 2 mm off": off,
        "set into a real scan": lambda crop, _, point: (padded(crop, real_surroundings), point),
        "re-cut, 4 mm margin": recut(4),
    }


def cross_validate(
    settings: Settings,
    rows: dict[str, np.ndarray],
    labels: np.ndarray,
    patients: np.ndarray,
    options: argparse.Namespace,
) -> dict[str, np.ndarray]:
    """Probabilities (seed, case, class) of each variant, from models trained on the crops as given."""
    results = {name: np.full((options.seeds, len(labels), 2), np.nan) for name in rows}
    for seed in range(options.seeds):
        folds = deal_folds(patients, labels, seed)
        for fold in range(options.folds):
            train, test = folds != fold, (folds == fold) & (labels != UNLABELLED)
            classifier = Classifier(replace(settings, seed=seed), Kind.NODULE)
            pool = Pool(rows["as given"][train], labels[train], fold_of(patients[train].tolist()))
            if options.epochs:
                classifier.recipe = replace(classifier.recipe, first_epochs=options.epochs)
            em_step(classifier, pool)
            for name, values in rows.items():
                results[name][seed, test] = classifier.score(values[test]).probabilities
    return results


def mean_auc(probabilities: np.ndarray, labels: np.ndarray, patients: np.ndarray, among: np.ndarray) -> str:
    weights = metrics.patient_weights(patients.tolist())
    tested = [among & ~np.isnan(shares[:, 0]) for shares in probabilities]
    areas = [
        metrics.auc(p[at], labels[at], weights[:, at]) for p, at in zip(probabilities, tested, strict=True)
    ]
    return "{:.3f} ({:.3f} to {:.3f})".format(*metrics.with_interval(np.mean(areas, axis=0)))


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean gap between predicted and observed rates, in ten bins of equal size."""
    risk, truth = probabilities[..., 1].ravel(), np.tile(labels, len(probabilities))
    bins = np.array_split(np.argsort(risk)[: np.count_nonzero(~np.isnan(risk))], 10)
    return float(np.mean([abs(risk[members].mean() - truth[members].mean()) for members in bins]))


def measured(ct: Volume, point_ras: np.ndarray, network: Network) -> tuple[np.ndarray, bool]:
    """The row, and whether the nodule was turned away. The paper's networks get the crop's middle, as there."""
    found = find_nodule(ct, point_ras) if network == Network.MEASURES else Nodule(point_ras)
    return network_row(ct, found.centre_ras, Kind.NODULE, network), bool(found.refusal)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--network", type=Network, default=Network.MEASURES)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--epochs", type=int, help="instead of the network's own number")
    parser.add_argument("--variant", action="append", default=[], help="such as 'clicked 2 mm off'")
    options = parser.parse_args()

    cases = read_cases(options.data / "nodules/nodules.csv")
    settings = Settings(network=options.network)
    labels = np.array([settings.classes.index(case.label) if case.label else UNLABELLED for case in cases])
    patients = np.array([case.patient_key for case in cases])
    unseen = np.array([int(patient[-4:]) % 2 == 0 for patient in patients])
    ways = {name: variants(options.data)[name] for name in options.variant}
    listed: dict[str, list[tuple[np.ndarray, bool]]] = {name: [] for name in ("as given", *ways)}
    for case, is_unseen in zip(cases, unseen, strict=True):
        crop = read_image(case.source.image)
        point = crop.grid.to_ras((np.array(crop.grid.shape) - 1) / 2)
        listed["as given"].append(plain := measured(crop, point, options.network))
        for name, way in ways.items():
            shown = case.label and is_unseen and way(crop, read_volume(case.source.mask or ""), point)
            listed[name].append(measured(*shown, options.network) if shown else plain)
    rows = {name: np.array([row for row, _ in values]) for name, values in listed.items()}
    refused = {name: np.array([no for _, no in values]) for name, values in listed.items()}

    images = cross_validate(settings, rows, labels, patients, options)
    given = images["as given"]
    diameters = np.array([[0, float(case.columns["diameter_mm"])] for case in cases])
    models = {"diameter alone": np.where(np.isnan(given), np.nan, diameters), "image": given}
    if options.network == Network.MEASURES:
        ratings = np.array(
            [[case.columns[name] for name in LIDC_CHARACTERISTICS] for case in cases], np.float32
        )
        rated = replace(settings, characteristics=LIDC_CHARACTERISTICS)
        both = {"as given": np.c_[rows["as given"], ratings]}
        models["image and characteristics"] = cross_validate(rated, both, labels, patients, options)[
            "as given"
        ]
        models["image, those that get a score"] = np.where(refused["as given"][:, None], np.nan, given)

    for group, among in {"all": np.ones_like(unseen), "even patients": unseen}.items():
        print(
            f"{group}: {np.count_nonzero(among & ~np.isnan(given[0, :, 0]))} nodules tested by the first seed; "
            f"{refused['as given'][among].sum()} of {among.sum()} turned away"
        )
        for name, probabilities in models.items():
            print(f"  {name:30} AUC {mean_auc(probabilities, labels, patients, among)}")
    print(f"expected calibration error {calibration_error(given, labels):.3f}")
    print(
        "variant, turned away, AUC, change in probability (mean, 95th percentile), share of guesses that change"
    )
    for name in ways:
        tried = unseen & (labels != UNLABELLED)
        tested = ~np.isnan(given[..., 0]) & tried & ~refused[name] & ~refused["as given"]
        after, before = images[name][..., 1][tested], given[..., 1][tested]
        change = np.abs(after - before)
        print(
            f"  {name:22} {refused[name][tried].sum()} of {tried.sum()} (as given {refused['as given'][tried].sum()})  "
            f"{mean_auc(images[name], labels, patients, unseen)}  {change.mean():.4f} "
            f"{np.percentile(change, 95):.4f}  {np.mean((after > 0.5) != (before > 0.5)):.1%}"
        )


if __name__ == "__main__":
    main()
