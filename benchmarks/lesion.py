"""The outline from one click, against radiologists' masks and beside a threshold in SimpleITK.

    python benchmarks/lesion.py NODULES [--nothing RESULTS ...]

NODULES holds nodules.csv, with the columns patient, image, mask and texture. Only patients that the outline was not
tuned on are scored. Each RESULTS folder gets random clicks in its lung, on its vessels and in the tissue around it.
"""

import argparse
import csv
import hashlib
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg.bronchi.lesion import Lesion, NoLesion, correct_outline, outline_lesion
from lungseg.errors import InputError
from lungseg.export.source import open_ct
from lungseg.imaging.io import read_volume
from lungseg.imaging.masks import read_labels
from lungseg.imaging.morphology import depth_mm
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

# Their whole scans were tuned on, whichever half they fall in.
WHOLE_SCANS = {f"LIDC-IDRI-{number:04}" for number in (6, 7, 10, 13)}
CLICKS_EACH = 15
CORRECTED_UNDER = 0.7  # the Dice of an outline that a user would click on again


def is_tuned_on(patient: str) -> bool:
    return patient in WHOLE_SCANS or hashlib.sha256(patient.encode()).digest()[0] % 2 == 0


def depths(mask: np.ndarray, ct: Volume) -> np.ndarray:
    return depth_mm(np.pad(mask, 1), ct.grid.spacing_mm)[1:-1, 1:-1, 1:-1]


def dice(first: np.ndarray, second: np.ndarray) -> float:
    return float(2 * (first & second).sum() / (first.sum() + second.sum()))


def thresholded(ct: Volume, index: np.ndarray) -> np.ndarray:
    """Growing from the click above -400 HU or halfway to the lung, an opening of one pixel, and growing again."""
    image, seeds = sitk.GetImageFromArray(ct.array), [index[::-1].tolist()]
    lower = min(-400, (float(ct.array[tuple(index)]) - 850) / 2)
    opened = sitk.BinaryMorphologicalOpening(sitk.ConnectedThreshold(image, seeds, lower, 4000), (1, 1, 0))
    return sitk.GetArrayFromImage(sitk.ConnectedThreshold(opened, seeds, 1, 1)) > 0


def scores(folder: Path) -> Iterator[dict[str, float]]:
    rng = np.random.default_rng(1)
    for row in csv.DictReader((folder / "nodules.csv").read_text(encoding="utf-8").splitlines()):
        if is_tuned_on(row["patient"]):
            continue
        ct, truth = read_volume(folder / row["image"]), read_volume(folder / row["mask"]).array > 0
        depth, reference = depths(truth, ct), Lesion.from_mask(ct.like(truth))
        click = rng.choice(np.argwhere(depth >= 0.6 * depth.max()))
        score = {
            "texture": float(row["texture"]),
            "size": reference.axial_mm[0],
            "has_room": float(not truth[[0, -1]].any()),
            "peer": dice(thresholded(ct, click), truth),
            **dict.fromkeys(("dice", "corrected"), 0.0),
            **dict.fromkeys(("error", "solid"), np.nan),
        }
        with suppress(NoLesion):
            lesion = outline_lesion(ct, ct.grid.to_ras(click))
            found = resample(lesion.mask, ct.grid).array
            score["dice"] = score["corrected"] = dice(found, truth)
            score["error"], score["solid"] = lesion.axial_mm[0] - score["size"], lesion.texture == "solid"
            if score["dice"] < CORRECTED_UNDER:
                wrong = np.maximum(depths(found & ~truth, ct), depths(truth & ~found, ct))
                with suppress(InputError):
                    again = ct.grid.to_ras(np.unravel_index(wrong.argmax(), wrong.shape))
                    score["corrected"] = dice(
                        resample(correct_outline(ct, lesion, again).mask, ct.grid).array, truth
                    )
        yield score


def report_nodules(folder: Path) -> None:
    rows = list(scores(folder))
    of = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    groups = {
        "all": of["size"] > 0,
        "solid": of["texture"] >= 4,
        "part-solid": of["texture"] == 3,
        "ground-glass": of["texture"] <= 2,
        "under 10 mm": of["size"] < 10,
        "20 mm and over": of["size"] >= 20,
        "with a free slice above and below": of["has_room"] > 0,
    }
    for name, own in groups.items():
        print(
            f"{name}: {own.sum()} nodules; median Dice {np.median(of['dice'][own]):.3f}, peer "
            f"{np.median(of['peer'][own]):.3f}; under 0.5 {np.mean(of['dice'][own] < 0.5):.1%}; refused "
            f"{np.isnan(of['error'][own]).sum()}; long axis off by {np.nanmedian(np.abs(of['error'][own])):.1f} mm; "
            f"called solid {np.nanmean(of['solid'][own]):.0%}"
        )
    poor = (of["dice"] > 0) & (of["dice"] < CORRECTED_UNDER)
    print(
        f"A second click on {poor.sum()}: {np.median(of['dice'][poor]):.3f} to {np.median(of['corrected'][poor]):.3f}"
    )


def report_nothing(folders: list[Path]) -> None:
    rng, steps = np.random.default_rng(1), np.concatenate([np.eye(3), -np.eye(3)])
    outcomes: dict[str, list[str]] = {}
    slowest = 0.0
    for folder in folders:
        ct, lungs = open_ct(folder), read_labels(folder / "lungs.seg.nrrd", "lungs")
        points = rng.uniform(*lungs.trimmed().grid.bounds_ras(), (100_000, 3))
        hu, at = ct.at(points), {mm: lungs.at(points[:, None] + mm * steps) > 0 for mm in (2, 8, 12)}
        places = {
            "lung": at[2].all(axis=1) & (hu < -780),
            "vessels": at[8].all(axis=1) & (hu > -150),
            "around the lung": ~at[2].any(axis=1) & at[12].any(axis=1) & (hu > -150),
        }
        for name, own in places.items():
            for point in points[own][:CLICKS_EACH]:
                start = time.process_time()
                try:
                    outcome = "doubted" if outline_lesion(ct, point, lungs=lungs).doubts else "outlined"
                except NoLesion:
                    outcome = "refused"
                slowest = max(slowest, time.process_time() - start)
                outcomes.setdefault(name, []).append(outcome)
    for name, found in outcomes.items():
        print(name, {outcome: found.count(outcome) for outcome in ("refused", "doubted", "outlined")})
    print(f"The slowest click took {slowest:.2f} CPU seconds.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodules", type=Path, nargs="?")
    parser.add_argument("--nothing", type=Path, nargs="+", metavar="RESULTS")
    arguments = parser.parse_args()
    if arguments.nodules:
        report_nodules(arguments.nodules)
    if arguments.nothing:
        report_nothing(arguments.nothing)


if __name__ == "__main__":
    main()
