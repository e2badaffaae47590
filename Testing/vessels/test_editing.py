import numpy as np
import pytest

from lungseg.errors import InputError
from lungseg.vessels.annotation.editing import interpolated, piece_at
from lungseg.vessels.classes import BACKGROUND, VESSEL
from lungseg.vessels.phantom import draw_tube


@pytest.mark.parametrize("axis", range(3))
def test_interpolation_follows_slanted_vessels_and_spares_paint(axis, dice):
    truth = np.zeros((16, 60, 60), bool)
    draw_tube(truth, [(-5, 5, 10), (20, 30, 14)], 2.5)
    draw_tube(truth, [(-5, 45, 45), (20, 45, 42)], 6)
    labels = np.zeros(truth.shape, np.uint8)
    labels[::5] = truth[::5]
    labels[7, 45, 44] = BACKGROUND
    result = np.moveaxis(interpolated(np.moveaxis(labels, 0, axis)), axis, 0)
    assert dice(result[:, :30] == VESSEL, truth[:, :30]) > 0.85
    assert dice(result == VESSEL, truth) > 0.9
    assert result[7, 45, 44] == BACKGROUND


def test_distant_sections_are_not_joined():
    labels = np.zeros((10, 60, 60), np.uint8)
    labels[2, 5:9, 5:9] = labels[6, 40:44, 40:44] = VESSEL
    with pytest.raises(InputError, match="Nothing to join"):
        interpolated(labels)


def test_a_click_may_just_miss_a_vessel():
    mask = np.zeros((5, 20, 20), bool)
    mask[2, 3], mask[2, 15] = True, True
    assert np.flatnonzero(piece_at(mask, np.array([2, 4.6, 9])).any(axis=(0, 2))).tolist() == [3]
    with pytest.raises(InputError, match="Nothing is suggested"):
        piece_at(mask, np.array([2, 9, 9]))
