import numpy as np
import pytest
import torch

from lungseg.vessels.classes import BACKGROUND, PRESUMED, UNKNOWN, VESSEL
from lungseg.vessels.learning import tracing
from lungseg.vessels.learning.options import Method, Options
from lungseg.vessels.learning.tracing import traced
from lungseg.vessels.stores.source import Source
from lungseg.vessels.training import train_model

LONG, BLOB, CUT_OFF = np.s_[3, 3, 4:50], np.s_[6:9, 8:11, 20:25], np.s_[0:3, 14, 20]


@pytest.fixture
def probability():
    values = np.zeros((12, 18, 60), np.uint8)
    values[LONG] = values[BLOB] = values[CUT_OFF] = 250
    values[3, 3, 25:28] = 90
    return values


def test_what_runs_on_is_vessel_and_what_ends_is_not_however_sure(probability):
    labels = traced(probability, 0.5, np.zeros_like(probability), complete=True)
    assert np.array_equal(labels[LONG] == VESSEL, probability[LONG] == 250)
    assert (labels[BLOB] == BACKGROUND).all()
    assert (labels[CUT_OFF] == UNKNOWN).all()
    assert (labels[probability == 0] == PRESUMED).all()


@pytest.mark.parametrize(
    ("stroke", "complete", "verdict"),
    [(BACKGROUND, False, BACKGROUND), (PRESUMED, True, BACKGROUND), (PRESUMED, False, VESSEL)],
)
def test_paint_on_a_piece_decides_for_all_of_it(probability, stroke, complete, verdict):
    paint = np.zeros_like(probability)
    paint[7, 9, 22], paint[3, 3, 10:20] = VESSEL, stroke
    labels = traced(probability, 0.5, paint, complete=complete)
    assert (labels[BLOB] == VESSEL).all()
    assert (labels[3, 3, 30:50] == verdict).all()


@pytest.mark.parametrize("seed", range(5))
def test_traced_labels_never_contradict_paint(seed):
    rng = np.random.default_rng(seed)
    probability = (255 * rng.random((8, 9, 40)) ** (4 + 4 * seed)).astype(np.uint8)
    paint = rng.choice([UNKNOWN, VESSEL, BACKGROUND], probability.shape, p=[0.9, 0.02, 0.08])
    labels = traced(probability, 0.4, paint, complete=False)
    assert (labels[paint == VESSEL] == VESSEL).all()
    assert np.isin(labels[paint == BACKGROUND], (BACKGROUND, PRESUMED)).all()


@pytest.mark.parametrize(
    ("choice", "times"),
    [({}, 2), ({"method": Method.MISMATCH}, 2), ({"tracing": False}, 0), ({"method": Method.SUPERVISED}, 0)],
)
def test_every_layer_still_learns_after_a_tracing_in_reduced_precision(
    vessels, sparse_labels, monkeypatch, choice, times
):
    calls, untouched, step = [], [], torch.optim.AdamW.step

    def watched(optimiser):
        kernels = [each for each in optimiser.param_groups[0]["params"] if each.ndim == 5]
        untouched.append(sum(each.grad is None for each in kernels))
        return step(optimiser)

    monkeypatch.setattr("lungseg.networks.devices.compute_dtype", lambda _: torch.bfloat16)
    monkeypatch.setattr(torch.optim.AdamW, "step", watched)
    monkeypatch.setattr(tracing, "_MIN_STEPS", 0)
    monkeypatch.setattr(tracing, "traced", lambda *a, **k: calls.append(1) or traced(*a, **k))
    pair = tuple(Source.of_array(each[14:26, 30:42, 30:42]) for each in (vessels[0], sparse_labels))
    train_model([pair], Options(steps=3, device="cpu", **choice))
    assert len(calls) == times
    assert untouched == [0, 0, 0]
