import csv
import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from lungseg.bronchi.case.scan import lungs_of
from lungseg.bronchi.centreline import extract_tree
from lungseg.chest.learning import lobes as training
from lungseg.chest.learning.lobe_examples import examples_of
from lungseg.chest.lobes import builtin_lobe_fields
from lungseg.chest.phantom import make_phantom
from lungseg.chest.pipeline import segment_case, segment_chest, segment_lobes, segment_lungs
from lungseg.errors import InputError
from lungseg.imaging.anatomy import LOBES, SEGMENTS
from lungseg.imaging.ct import read_ct
from lungseg.imaging.io import read_volume, write_volume
from lungseg.imaging.metrics import dice
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume
from lungseg.networks.model_file import load_model, save_model
from lungseg.networks.training import Checkpoint


def mean_dice(found, truth, labels):
    truth = resample(truth, found.grid)
    return np.mean([dice(found.array == label, truth.array == label) for label in labels])


@pytest.fixture(scope="module")
def result(phantom):
    return segment_case(phantom.ct)


def test_the_phantom_gives_its_own_anatomy(result, phantom):
    assert mean_dice(result.lungs, phantom.lungs, [1, 2]) > 0.97
    assert mean_dice(result.lobes, phantom.lobes, LOBES) > 0.94
    assert mean_dice(result.segments, phantom.segments, SEGMENTS) > 0.78
    assert dice(result.airways.array, phantom.airways.array) > 0.8
    arteries = phantom.vessel_mask("arteries").array * (phantom.lungs.array > 0) > 0
    assert np.mean(result.masks()["arteries"].array[arteries] > 0) > 2 * np.mean(
        result.masks()["veins"].array[arteries] > 0
    )
    assert result.models == dict.fromkeys(["lungs", "lobes", "airways", "vessels"], "builtin")


def test_the_command_gives_the_same_segments_for_flipped_and_permuted_axes(
    result, phantom, lungseg, tmp_path
):
    array = phantom.ct.array.transpose(2, 0, 1)
    stored = Volume(array, Grid(array.shape, phantom.ct.grid.index_to_ras[:, [2, 0, 1, 3]])).crop(
        np.s_[::-1, ::-1, :]
    )
    write_volume(stored, tmp_path / "thorax é.nrrd")
    outcome = lungseg("segments", tmp_path / "thorax é.nrrd", "-o", tmp_path / "out", "--subsegments")
    assert outcome.code == 0
    assert "Airways: built-in method" in outcome.err
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert min(map(int, re.findall(r"oblique fissure: (\d+)% seen", page))) > 70
    for kind in ("lungs", "lobes", "bronchi", "segments", "subsegments", "arteries", "veins"):
        assert read_volume(tmp_path / f"out/{kind}.seg.nrrd").grid.matches(stored.grid)
    with (tmp_path / "out/volumes.csv").open(encoding="utf-8-sig") as file:
        volumes = {int(row["label"]): float(row["volume_ml"]) for row in csv.DictReader(file)}
    assert volumes == pytest.approx(result.volumes_ml, rel=0.02)
    assert json.loads((tmp_path / "out/case.json").read_text())["format_version"] == 3


def test_touching_lungs_are_parted_and_keep_a_nodule_but_not_the_trachea():
    phantom = make_phantom(seed=4, spacing_mm=2, touching_lungs=True, nodule_in=9, nodule_diameter_mm=24)
    lungs = segment_lungs(phantom.ct)
    assert mean_dice(lungs, phantom.lungs, [1, 2]) > 0.96
    assert (lungs.array[phantom.nodule.array > 0] == 1).mean() > 0.95
    assert lungs.array[phantom.bronchi.array == 100].mean() < 0.01


def test_dense_lungs_are_found(phantom):
    hu = np.where(phantom.lungs.array > 0, 0.7 * phantom.ct.array, phantom.ct.array).astype(np.int16)
    assert mean_dice(segment_lungs(phantom.ct.like(hu)), phantom.lungs, [1, 2]) > 0.95


def test_one_lung_in_a_cut_off_scan_is_reported(phantom):
    hu = np.where(
        (phantom.lungs.array == 2) | np.isin(phantom.bronchi.array, [*range(11, 19), 102, 114, 115]),
        30,
        phantom.ct.array,
    )
    chest = segment_chest(phantom.ct.like(hu.astype(np.int16)).crop(np.s_[len(hu) // 3 :, :, :]))
    assert set(np.unique(chest.lobes.array)) == {0, 1, 2, 3}
    assert "left upper lobe" in " ".join(chest.warnings)
    assert "past the edge" in " ".join(chest.warnings)


@pytest.mark.parametrize(
    ("bronchi", "resected", "expected"),
    [
        ([6, 7, 8, 9, 10, 113], 0, {1, 2, 3, 4, 5}),
        ([4, 5, 112], 0, {1, 2, 3, 4, 5}),
        ([4, 5, 112], 2, {1, 3, 4, 5}),
        ([15, 16, 17, 18, 115], 5, {1, 2, 3, 4}),
    ],
)
def test_a_lobe_without_a_bronchus_is_kept_if_blocked_and_not_if_resected(
    phantom, bronchi, resected, expected
):
    tree = extract_tree(
        phantom.airways.like(phantom.airways.array & ~np.isin(phantom.bronchi.array, bronchi))
    )
    lungs = phantom.lungs.like(phantom.lungs.array * (phantom.lobes.array != resected))
    assert {lobe for field in builtin_lobe_fields(None, lungs, tree) for lobe in field.lobes} == expected


def test_scans_that_cannot_give_segments_are_refused(phantom):
    with pytest.raises(InputError, match="too coarse"):
        segment_case(phantom.ct.crop(np.s_[::6, :, :]))
    with pytest.raises(InputError, match="below the carina"):
        segment_case(phantom.ct.crop(np.s_[: int(phantom.ct.grid.to_index([0, 0, -22])[0]), :, :]))
    with pytest.raises(InputError, match="No lungs"):
        segment_lungs(
            phantom.ct.like(np.where(phantom.lungs.array > 0, 40, phantom.ct.array).astype(np.int16))
        )
    elsewhere = Volume(phantom.lobes.array, phantom.lobes.grid.crop(np.s_[:, :, :]))
    elsewhere.grid.index_to_ras[:3, 3] += 150
    with pytest.raises(InputError, match="same scan"):
        segment_case(phantom.ct, lobes=elsewhere, airways=phantom.airways)


def test_supplied_masks_replace_their_stages(phantom, case):
    supplied = segment_case(phantom.ct, lobes=phantom.lobes, airways=phantom.airways, vessels=False)
    assert np.array_equal(supplied.segments.array, case.segments.array)
    assert np.array_equal(supplied.lobes.array, phantom.lobes.array)
    assert set(supplied.models.values()) == {"supplied"}


def test_one_scan_gives_one_answer_when_its_own_masks_are_given_back(result, phantom):
    again = segment_case(phantom.ct, lobes=result.lobes, airways=result.airways)
    assert np.array_equal(again.segments.array, result.segments.array)
    assert again.naming.segments == result.naming.segments
    assert again.warnings == result.warnings


def test_a_childs_chest_gives_the_same_lobes(result, phantom):
    small = Grid(phantom.ct.grid.shape, np.diag([0.45, 0.45, 0.45, 1]) @ phantom.ct.grid.index_to_ras)
    lobes = segment_lobes(Volume(phantom.ct.array, small))
    assert lobes.grid.matches(small)
    assert mean_dice(phantom.ct.like(lobes.array), result.lobes, LOBES) > 0.95


def test_the_cts_warnings_and_the_scans_reach_a_single_stage(phantom):
    ct = replace(
        phantom.ct.crop(np.s_[phantom.ct.grid.shape[0] // 3 :: 2, :, :]), warnings=("A slice is missing.",)
    )
    warnings = " ".join(segment_lungs(ct).warnings)
    assert all(part in warnings for part in ("A slice is missing", "past the edge", "2.8 mm apart"))


def test_bronchi_writes_what_its_inputs_allow(phantom, lungseg, tmp_path):
    write_volume(phantom.airways.like(phantom.airways.array * np.uint8(255)), tmp_path / "a.nii.gz")
    assert lungseg("bronchi", tmp_path / "a.nii.gz", "-o", tmp_path / "out").code == 0
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {
        "bronchi.seg.nrrd",
        "case.json",
        "checksums.json",
        "report.html",
    }


def test_a_lobe_model_is_trained_through_an_interruption_and_used(phantom, lungseg, tmp_path, monkeypatch):
    ct, lobes, model = tmp_path / "ct.nrrd", tmp_path / "lobes.nrrd", tmp_path / "own.safetensors"
    write_volume(phantom.ct.crop(np.s_[::2, ::2, ::2]), ct)
    write_volume(phantom.lobes, lobes)
    examples = examples_of(phantom.lobes, extract_tree(phantom.airways))

    def interrupt(losses):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training, "_examples_in", lambda *_: examples)
        patch.setattr(training, "Checkpoint", lambda path, key, _: Checkpoint(path, key, 0, interrupt))
        assert lungseg("train-lobes", ct, lobes, "-o", model, "--minutes", 0.05).code == 130
        patch.setattr(training, "Checkpoint", Checkpoint)
        assert "Resuming at step 1" in lungseg("train-lobes", ct, lobes, "-o", model, "--minutes", 0.05).err
    assert lungseg("train-lobes", ct, lobes, "-o", model, "--minutes", 0.002).code == 0
    assert not list(tmp_path.glob("*.checkpoint"))
    # Seconds of training teach nothing that can be relied on, so the model is given a plain opinion.
    tensors, settings = load_model(model, "lobes")
    tensors["last.weight"][:], tensors["last.bias"][:] = 0, torch.tensor([-30.0, -30.0, 30.0])
    save_model(model, "lobes", tensors, settings)
    outcome = lungseg("lobes", ct, "-o", tmp_path / "found.nii.gz", "--model", model)
    assert "Lobes: own.safetensors" in outcome.err
    found = read_volume(tmp_path / "found.nii.gz")
    assert mean_dice(lungs_of(found), phantom.lungs, [1, 2]) > 0.95
    assert np.isin(found.array, [3, 5]).sum() > 0.9 * np.count_nonzero(found.array)


@pytest.mark.parametrize(
    "arguments",
    [
        ["segments", "missing", "-o", "out"],
        ["segments", ".", "-o", "out", "--naming", "x"],
        ["segments"],
        ["lungs", "--nope"],
    ],
)
def test_mistakes_get_one_line_without_loading_numpy(arguments, tmp_path):
    script = (
        "import sys, atexit; atexit.register(lambda: print('numpy' in sys.modules)); "
        "from lungseg.cli.main import main; main()"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=tmp_path
    )
    assert (run.returncode, run.stdout.strip(), len(run.stderr.splitlines())) == (2, "False", 1)
    assert not list(tmp_path.iterdir())


def test_a_real_scan_gives_its_reference_lobes_and_18_segments(shared_data):
    case = segment_case(read_ct(shared_data / "ct/lidc-0009.nii.gz"))
    assert mean_dice(case.lobes, read_volume(shared_data / "ct/lidc-0009-lobes.nii.gz"), LOBES) > 0.95
    assert {bronchus.status for bronchus in case.naming.segments.values()} == {"found"}
    assert min(case.volumes_ml.values()) > 50
    assert set(SEGMENTS) <= set(np.unique(case.masks()["arteries"].array))


def test_a_thick_series_still_gives_lobes(shared_data):
    lobes = segment_lobes(read_ct(shared_data / "ct/lungdx-a0002-dicom"))
    assert set(np.unique(lobes.array)) == {0, *LOBES}
