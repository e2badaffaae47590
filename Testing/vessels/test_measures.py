import csv

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage.measure import euler_number

from lungseg.vessels.measures import morphometry
from lungseg.vessels.measures.morphometry import measure
from lungseg.vessels.measures.thinning import thin
from lungseg.vessels.phantom import draw_tube
from lungseg.vessels.stores.source import Source


def measured(tubes, shape=(64, 64, 64), voxel=1.0):
    mask = np.zeros(shape, bool)
    for points, radius in tubes:
        draw_tube(mask, points, radius, voxel)
    return measure(Source.of_array(mask, voxel_um=voxel)).summary()


@pytest.mark.parametrize("seed", range(8))
def test_a_straight_tube_at_any_angle(seed):
    rng = np.random.default_rng(seed)
    heading, radius, middle = rng.normal(size=3), rng.uniform(1.5, 5), rng.uniform(35, 37, 3)
    heading *= 28 / np.linalg.norm(heading)
    found = measured([([middle - heading, middle + heading], radius)], (72, 72, 72))
    assert (found["branches"], found["branch_points"]) == (1, 0)
    assert found["length_mm"] == pytest.approx(0.056, rel=0.07)
    assert found["radius_median_um"] == pytest.approx(radius, abs=0.35)
    assert found["tortuosity"] == pytest.approx(1, abs=0.02)
    assert found["volume_fraction"] * 72**3 == pytest.approx(
        np.pi * radius**2 * (56 + 4 / 3 * radius), rel=0.05
    )


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("centre", [(15, 15), (15.5, 15.5), (15, 15.5)])
@pytest.mark.parametrize("radius", [1.2, 4])
def test_a_tube_along_an_axis_whatever_its_width_in_voxels(axis, centre, radius):
    ends = [np.insert(np.array(centre, float), axis, at) for at in (8, 68)]
    found = measured([(ends, radius)], np.insert([32, 32], axis, 78))
    assert found["length_mm"] == pytest.approx(0.06, rel=0.08)


def test_a_helix_in_flat_voxels_has_its_known_tortuosity():
    turn = np.linspace(0, 2 * np.pi, 40)
    helix = np.column_stack([10 + 14 * turn, 30 + 20 * np.cos(turn), 30 + 20 * np.sin(turn)])
    found = measured([(helix, 4)], (55, 60, 60), voxel=(2, 1, 1))
    assert found["tortuosity"] == pytest.approx(np.hypot(14, 20) / 14, rel=0.05)
    assert found["length_density_mm_per_mm3"] == pytest.approx(
        2 * np.pi * np.hypot(14, 20) * 1e6 / (110 * 3600), rel=0.06
    )


def test_forks_loops_and_bumps():
    turn = np.linspace(0, 2 * np.pi, 30)
    ring = np.column_stack([np.full(30, 20.2), 32 + 16 * np.cos(turn), 32 + 16 * np.sin(turn)])
    alone = measured([(ring, 3)])
    assert (alone["branches"], alone["branch_points"], alone["tortuosity"]) == (1, 0, None)
    assert alone["length_mm"] == pytest.approx(0.032 * np.pi, rel=0.03)
    arms = [
        ([ring[0], (50, 58, 32)], 2),
        ([ring[15], (55, 8, 30)], 2),
        ([ring[7], ring[7] + (3.5, 0, 0)], 1.5),
    ]
    joined = measured([(ring, 3), *arms])
    assert (joined["branches"], joined["branch_points"]) == (4, 2)


def test_a_hole_in_a_vessel_changes_no_centreline():
    mask = np.zeros((30, 30, 60), bool)
    draw_tube(mask, [(15, 15, 10), (15, 15, 50)], 6)
    mask[14:17, 14:17, 28:32] = False
    assert measure(Source.of_array(mask, voxel_um=1)).summary()["branches"] == 1


def test_blocks_give_the_result_of_the_whole(vessels, monkeypatch):
    mask = Source.of_array(vessels[1], voxel_um=2.5)
    whole = measure(mask).summary()
    monkeypatch.setattr(morphometry, "BLOCK", (20, 36, 24))
    assert measure(mask).summary() == pytest.approx(whole, rel=0.01)


def test_the_command_needs_a_voxel_size_and_writes_tables(tmp_path, lungseg, vessels):
    tifffile.imwrite(tmp_path / "mask.tif", vessels[1] * np.uint8(255))
    tifffile.imwrite(tmp_path / "image.tif", vessels[0])
    assert "--voxel-size" in lungseg("vessels", "measure", tmp_path / "mask.tif").err
    assert "grey values" in lungseg("vessels", "measure", tmp_path / "image.tif", "--voxel-size", 2).err
    assert (
        lungseg("vessels", "measure", tmp_path / "mask.tif", "--voxel-size", 2, "-o", tmp_path / "out").code
        == 0
    )
    tables = {
        file.stem: list(csv.DictReader(file.read_text().splitlines())) for file in tmp_path.glob("out/*.csv")
    }
    summary = tables["summary"][0]
    assert float(summary["volume_fraction"]) == pytest.approx(vessels[1].mean(), rel=1e-4)
    assert len(tables["branches"]) == int(summary["branches"])
    assert sum(float(row["length_mm"]) for row in tables["radii"]) == pytest.approx(
        float(summary["length_mm"]), rel=1e-3
    )
    assert (tmp_path / "out/measures.png").stat().st_size > 5000


@pytest.mark.parametrize("seed", range(4))
def test_thinning_keeps_the_topology_of_any_shape(seed):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(24, 24, 24)), 1.2) > 0.06
    line = thin(mask)
    assert not (line & ~mask).any()
    assert line.sum() < 0.5 * mask.sum()
    assert euler_number(line, 3) == euler_number(mask, 3)
    assert ndimage.label(line, np.ones((3, 3, 3)))[1] == ndimage.label(mask, np.ones((3, 3, 3)))[1]


def test_coarsening_keeps_the_measures_of_a_wide_tube():
    mask = np.zeros((64, 64, 128), bool)
    draw_tube(mask, np.array([[30.0, 28, -20], [34, 36, 148]]), 12, 1.0)
    fine, coarse = (measure(Source.of_array(mask, voxel_um=1), coarsen=n).summary() for n in (1, 2))
    for name in ("volume_fraction", "length_mm", "radius_median_um", "branches"):
        assert coarse[name] == pytest.approx(fine[name], rel=0.08)
