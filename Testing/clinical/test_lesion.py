import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lungseg.bronchi.lesion import Lesion, NoLesion, correct_outline, outline_lesion
from lungseg.errors import InputError
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume

GRID = Grid.upright((-25, -25, -25), (25, 25, 25), (1.25, 0.8, 0.8))
POINTS = GRID.to_ras(np.moveaxis(np.indices(GRID.shape), 0, -1))
WALL = POINTS[..., 1] < -12


def ball(centre, diameter):
    return np.linalg.norm(POINTS - centre, axis=-1) < diameter / 2


def vessel(x):
    return np.hypot(POINTS[..., 0] - x, POINTS[..., 1] - 5) < 1.8


def scan(*parts):
    hu = np.full(GRID.shape, -860.0)
    for mask, value in (*parts, (WALL, 40)):
        hu[mask] = value
    noise = np.random.default_rng(0).normal(0, 20, GRID.shape)
    return Volume((ndimage.gaussian_filter(hu, 0.5) + noise).astype(np.int16), GRID)


def dice(lesion, truth):
    found = resample(lesion.mask, GRID).array
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


@pytest.mark.parametrize(
    ("parts", "click", "texture"),
    [
        ([(ball((0, 5, 0), 14), 30), (vessel(7), 60)], (-3, 6, 2), "solid"),
        ([(ball((0, -9, 0), 16) & ~WALL, 30)], (1, -8, 0), "solid"),
        ([(ball((0, 8, 0), 26), 30), (ball((1, 8, 0), 15), -950)], (-10, 8, 0), "solid"),
        ([(ball((0, 5, 0), 14), -660)], (2, 5, 0), "ground-glass"),
        ([(ball((0, 5, 0), 19), -600), (ball((0, 5, 0), 10), 20)], (0, 5, 0), "part-solid"),
    ],
)
def test_a_click_outlines_each_kind_of_lesion(parts, click, texture):
    lesion = outline_lesion(scan(*parts), click)
    assert dice(lesion, parts[0][0]) > 0.8
    assert lesion.texture == texture


@pytest.mark.parametrize("seed", range(2))
def test_the_outline_is_the_same_however_the_scan_is_stored(seed):
    ct, turn = scan((ball((0, 5, 0), 12), 30)), np.eye(4)
    turn[:3, :3] = -Rotation.random(rng=seed).as_matrix()
    turned = Volume(ct.array, Grid(GRID.shape, turn @ GRID.index_to_ras))
    first, second = outline_lesion(ct, (0, 5, 0)), outline_lesion(turned, turn[:3, :3] @ (0, 5, 0))
    assert second.volume_ml == pytest.approx(first.volume_ml, rel=0.06)
    assert first.axial_mm == pytest.approx((12.8, 12.8), abs=1)


@pytest.mark.parametrize(
    ("click", "cause"),
    [((-10, 10, 0), "in lung"), ((7, 5, 0), "vessel"), ((0, -17, 0), "chest wall"), ((90, 0, 0), "LPS")],
)
def test_a_click_on_nothing_says_what_is_there(click, cause):
    with pytest.raises(NoLesion, match=cause):
        outline_lesion(scan((vessel(7), 60)), click)


def test_a_second_click_adds_or_cuts_off_a_part():
    first, second = ball((-5, 5, 0), 14), ball((6, 5, 0), 10)
    ct = scan((first | second, 30))
    assert dice(correct_outline(ct, Lesion.from_mask(Volume(first, GRID)), (7, 5, 0)), first | second) > 0.88
    both = Lesion.from_mask(Volume(first | second, GRID))
    assert dice(correct_outline(ct, both, (7, 5, 0)), first) > 0.93
    with pytest.raises(InputError, match="middle"):
        correct_outline(ct, both, (-5, 5, 0))
