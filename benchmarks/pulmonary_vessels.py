"""The pulmonary arteries and veins against what references there are.

python benchmarks/pulmonary_vessels.py scans WORK     the results that yardstick.py left in WORK
python benchmarks/pulmonary_vessels.py atlas DATA     the named atlas, as masks and rendered as a CT
python benchmarks/pulmonary_vessels.py phantoms       segments from bronchi that are cut to stubs
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from lungseg.arteries_veins.supplied import with_own_vessels
from lungseg.bronchi.case import Case, build_case
from lungseg.bronchi.case_file import CASE_FILE, read_case
from lungseg.bronchi.vasculature.findings import without_artery
from lungseg.bronchi.vasculature.naming import LOBE_OF
from lungseg.chest.phantom import make_phantom
from lungseg.chest.pipeline import segment_case
from lungseg.imaging import morphology
from lungseg.imaging.anatomy import ARTERY, SEGMENTS, VEIN, VESSEL_KINDS
from lungseg.imaging.io import read_volume
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume

POINTS = json.loads((Path(__file__).parent / "vessel_points_model_labelled.json").read_text())
# A point was placed by eye, so the nearest vessel voxel within this distance counts.
SLACK_MM = 2.0
THICK_AND_THIN = "lungdx-a0126-5mm-soft", "lungdx-a0126"
# The tests and the tuning use lower seeds.
PHANTOM_SEEDS = (21, 22, 23)


def kinds_at(case: Case, points: list) -> np.ndarray:
    steps = np.mgrid[-2:3, -2:3, -2:3].reshape(3, -1).T * SLACK_MM / 2
    steps = steps[np.argsort(np.linalg.norm(steps, axis=1), kind="stable")]
    found = case.found_vessels.mask.at(
        np.array(points)[:, None] + steps[np.linalg.norm(steps, axis=1) <= SLACK_MM]
    )
    return found[np.arange(len(found)), (found > 0).argmax(axis=1)]


def mean_dice(first: Volume, second: Volume) -> float:
    a, b = first.array, resample(second, first.grid).array
    both, total = (
        np.bincount(a[a == b], minlength=256),
        sum(np.bincount(v.ravel(), minlength=256) for v in (a, b)),
    )
    return float(np.mean([2 * both[n] / total[n] for n in SEGMENTS if total[n]]))


def scans(work: Path) -> None:
    print(
        "| scan | slice mm | right | wrong kind | missed | other tissue | arteries named | sure | remarks |"
    )
    for folder in sorted(path.parent for path in work.glob(f"*/{CASE_FILE}")):
        case, cells = read_case(folder), [""] * 4
        vessels, present = case.vessels, sum(b.status != "absent" for b in case.naming.segments.values())
        if marks := POINTS.get(folder.name):
            found = kinds_at(case, marks["arteries"] + marks["veins"])
            truth = np.repeat([ARTERY, VEIN], [len(marks["arteries"]), len(marks["veins"])])
            taken = np.count_nonzero(case.found_vessels.mask.at(marks["neither"]))
            wrong = ((found > 0) & (found != truth)).sum()
            cells = [
                f"{(found == truth).sum()}/{len(truth)}",
                wrong,
                (found == 0).sum(),
                f"{taken}/{len(marks['neither'])}",
            ]
        named = f"{present - len(without_artery(vessels, case.naming))}/{present}"
        sure = f"{np.average(case.assembly.edits.is_sure, weights=vessels.tree.lengths_mm):.0%}"
        row = [
            folder.name,
            f"{case.grid.spacing_mm.max():.3g}",
            *cells,
            named,
            sure,
            " ".join(case.vessel_warnings),
        ]
        print("|", " | ".join(map(str, row)), "|", flush=True)
    if all((work / name / CASE_FILE).exists() for name in THICK_AND_THIN):
        thick, thin = (read_case(work / name) for name in THICK_AND_THIN)
        plain = mean_dice(thick.with_vessels(None).segments, thin.with_vessels(None).segments)
        print(
            f"5 mm against 1 mm: {mean_dice(thick.segments, thin.segments):.3f}, without vessels {plain:.3f}"
        )


def named_rightly(case: Case, truth: dict[str, Volume]) -> str:
    """Of the true centreline within segments: the share with the right kind, and with the right name too."""
    reference, said = with_own_vessels(case, *truth.values()).vessels, []
    points, branches = reference.tree.samples
    for kind, name in VESSEL_KINDS.items():
        true = truth[name].at(points) * (reference.kinds[branches] == kind)
        scored = np.isin(true, list(SEGMENTS))
        found = ndimage.maximum_filter(case.masks()[name].array, 2)
        found = np.where(case.masks()[name].array, case.masks()[name].array, found)
        labels = Volume(found, case.grid).at(points[scored])
        said.append(f"{name} {np.mean(labels > 0):.0%} found, {np.mean(labels == true[scored]):.0%} named")
    return "; ".join(said)


def atlas(data: Path) -> None:
    truth = {name: read_volume(data / "atlas-vessels" / f"{name}.nii.gz") for name in VESSEL_KINDS.values()}
    grid = Grid.upright(*truth["arteries"].trimmed().grid.bounds_ras() + np.array([[-25], [25]]), 1.0)
    truth = {name: resample(mask, grid) for name, mask in truth.items()}
    lumen = resample(read_volume(data / "trees" / "bodyparts3d-named.nii.gz"), grid).array > 0
    # The atlas has no lungs, so each lobe is the space around its own named vessels.
    labels = np.maximum(*(mask.array * (mask.array <= len(SEGMENTS)) for mask in truth.values()))
    lung = morphology.dilated(morphology.closed(labels > 0, 18.0, 1.0), 6.0, 1.0)
    lobes = Volume((LOBE_OF[morphology.continued(labels, labels > 0)] * lung).astype(np.uint8), grid)
    hu = np.where(lung, -860, -60).astype(np.float32)
    hu[morphology.dilated(lumen, 1.0, 1.0) | (truth["arteries"].array > 0) | (truth["veins"].array > 0)] = 40
    hu[lumen] = -1000
    hu = ndimage.gaussian_filter(hu + np.random.default_rng(0).normal(0, 70, hu.shape), 0.6)
    airways = Volume(lumen, grid)
    print(
        "From its masks:", named_rightly(with_own_vessels(build_case(airways, lobes), *truth.values()), truth)
    )
    print(
        "From a CT:",
        named_rightly(segment_case(Volume(hu.astype(np.int16), grid), lobes=lobes, airways=airways), truth),
    )


def phantoms() -> None:
    for seed in PHANTOM_SEEDS:
        phantom = make_phantom(seed=seed, generations=0)
        plain = build_case(phantom.airways, phantom.lobes)
        cases = {
            "bronchi alone": plain,
            "found vessels": segment_case(phantom.ct, lobes=phantom.lobes, airways=phantom.airways),
            "true vessels": with_own_vessels(plain, *map(phantom.vessel_mask, VESSEL_KINDS.values())),
        }
        print(
            seed, {name: round(mean_dice(case.segments, phantom.segments), 3) for name, case in cases.items()}
        )


if __name__ == "__main__":
    {"scans": scans, "atlas": atlas, "phantoms": phantoms}[sys.argv[1]](*map(Path, sys.argv[2:]))
