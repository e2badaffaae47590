"""Disease painted into the phantom, and what the networks learn from."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lungseg.chest.border_check import fissure_evidence
from lungseg.chest.bowel_gas import bowel_gas
from lungseg.chest.learning import voxels
from lungseg.chest.learning.lobe_examples import examples_of, varied
from lungseg.chest.learning.patches import patches_of
from lungseg.chest.phantom import make_phantom
from lungseg.chest.pipeline import segment_lungs
from lungseg.chest.thorax import find_thorax
from lungseg.chest.voxel_networks import AIRWAYS, FISSURES
from lungseg.imaging import morphology
from lungseg.imaging.metrics import dice
from lungseg.imaging.resample import resample
from lungseg.networks.training import Budget


@pytest.fixture(scope="module")
def coarse():
    return make_phantom(spacing_mm=2)


def places(volume):
    return np.moveaxis(volume.grid.to_ras(np.moveaxis(np.indices(volume.grid.shape), 0, -1)), -1, 0)


def test_a_pneumothorax_is_left_out_and_a_bulla_is_not(coarse):
    right, left = (coarse.lungs.array == side for side in (1, 2))
    _, forward, _ = places(coarse.ct)
    air = right & (morphology.depth_mm(right, 2) < 14) & (forward > np.median(forward[right]))
    depth = morphology.depth_mm(left, 2)
    bulla = left & morphology.dilated(depth == depth.max(), 30, 2)
    lungs = segment_lungs(coarse.ct.like(np.where(air | bulla, -1000, coarse.ct.array).astype(np.int16)))
    assert (lungs.array[air] == 0).mean() > 0.8
    assert dice(lungs.array == 1, right & ~air) > 0.93
    assert (lungs.array[bulla] == 2).mean() > 0.95
    assert ["right lung" in line for line in lungs.warnings if "pneumothorax" in line] == [True]


def test_a_wide_oesophagus_is_not_taken_for_the_trachea(coarse):
    right, forward, up = places(coarse.ct)
    trachea = coarse.bronchi.array == 100
    radius = np.hypot(right - right[trachea].mean(), forward - forward[trachea].mean() + 27)
    level = (up > up[trachea].min() - 90) & (up < up[trachea].max() - 10)
    hu = np.where(level & (radius < 15), np.where(radius < 11, -990, 35), coarse.ct.array)
    thorax = find_thorax(coarse.ct.like(hu.astype(np.int16)))
    assert resample(coarse.airways, thorax.survey.grid).array[thorax.trachea].mean() > 0.7


def test_the_fissure_network_finds_true_borders_and_not_shifted_ones(phantom):
    found = FISSURES.probability(phantom.ct, phantom.lungs.like(phantom.lungs.array == 2))
    left = phantom.lobes.array * (phantom.lungs.array == 2)
    shifted = np.where(
        np.roll(left, 16, axis=0) == 5, 5, np.where(np.roll(left, 16, axis=0) == 4, 4, left)
    ) * (left > 0)
    true, wrong = (
        fissure_evidence(phantom.lobes.like(lobes.astype(np.uint8)), found)[3] for lobes in (left, shifted)
    )
    assert true.seen_share > 0.75 > 0.4 > wrong.seen_share
    assert wrong.stray_mm2 > 1500 > true.stray_mm2


@pytest.mark.parametrize("seed", range(4))
def test_a_varied_lung_keeps_its_bronchi_and_fissures_with_its_lobes(coarse, case, seed):
    random, example = np.random.default_rng(seed), examples_of(coarse.lobes, case.tree)[seed % 2]
    inputs, shares = (
        torch.stack(part) for part in zip(*(varied(example, random) for _ in range(6)), strict=True)
    )
    assert torch.allclose(shares.sum(dim=1), inputs[:, 0], atol=1e-4)
    inside = inputs[:, 0] > 0.9
    assert (shares[:, 2][inside & (inputs[:, 3] > 0.6)] > 0.5).float().mean() > 0.7
    on_border = inside & (shares.amax(dim=1) < 0.8)
    assert inputs[:, -1][on_border].mean() > 3 * inputs[:, -1][inside & ~on_border].mean()


def test_patches_keep_their_labels_in_place_and_a_network_learns_from_them(coarse, monkeypatch):
    example = voxels.airway_example(coarse.ct, coarse.lungs, coarse.airways, coarse.airways)
    hu, lumen, *_ = patches_of(example, voxels.SAMPLINGS[AIRWAYS], 8, np.random.default_rng(0)).unbind(1)
    assert hu[lumen > 0.95].mean() < -850 < hu[lumen == 0].mean()
    example, losses, train = voxels.fissure_example(coarse.ct, coarse.lobes, [2]), [], voxels.train
    assert not example.channels[2][resample(coarse.lungs, example.grid).array == 1].any()
    monkeypatch.setitem(voxels.SAMPLINGS, FISSURES, replace(voxels.SAMPLINGS[FISSURES], shape=(24, 24, 24)))
    monkeypatch.setattr(
        voxels, "train", lambda *given, **named: losses.extend(train(*given, **named)) or losses
    )
    network, steps = voxels.train_voxel_network(FISSURES, [example], [1], Budget(steps=3), device="cpu")
    assert steps == 3
    assert np.isfinite(losses).all()
    assert (network.last.bias != -3).all()


@pytest.mark.parametrize(("wall_hu", "is_bowel"), [(40, True), (-500, False)])
def test_gas_under_the_diaphragm_is_told_from_a_bulla_at_the_base(wall_hu, is_bowel):
    hu = np.full((60, 40, 40), 40)
    hu[21:, 4:36, 4:36] = -860
    hu[20, 10:30, 10:30] = wall_hu
    hu[20, 19:21, 19:21] = -700
    hu[8:20, 10:30, 10:30] = -990
    found = bowel_gas(hu < -350, hu)
    assert (found[8:20, 10:30, 10:30].all(), found[22:].any()) == (is_bowel, False)
