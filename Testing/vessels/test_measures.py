import csv

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage.measure import euler_number

from lungseg.vessels import pieces
from lungseg.vessels.measures import tracing
from lungseg.vessels.measures.columns import branch_columns, fork_columns
from lungseg.vessels.measures.morphometry import measure
from lungseg.vessels.measures.thinning import thin
from lungseg.vessels.phantom import draw_tube
from lungseg.vessels.stores.source import Source
from vessels.shapes import perimeter_radius, tree, tube


def of_array(mask, voxel=1.0, **options):
    return measure(Source.of_array(mask, voxel_um=voxel), **options)


def measured(tubes, shape=(64, 64, 64), voxel=1.0):
    mask = np.zeros(shape, bool)
    for points, radius in tubes:
        draw_tube(mask, points, radius, voxel)
    return of_array(mask, voxel, whole_box=True).summary()


@pytest.mark.parametrize("seed", [11, 12])
@pytest.mark.parametrize(
    "kind",
    [
        {"radius": 6, "ratio": 6},
        {"radius": 7, "ratio": 6, "bent": 7},
        {"radius": 9, "wall": 1.5},
        {"radius": 10, "wall": 1.5, "ratio": 3},
        {"radius": 8, "rough": 1},
        {"radius": 6, "pinhole": True},
        {"radius": 8, "voxel": (5, 1, 1)},
        {"radius": 8, "voxel": (1, 2.5, 1), "wall": 3},
        {"radius": 20},
    ],
    ids=str,
)
def test_any_kind_of_tube_is_one_branch_of_its_own_size(seed, kind):
    found = branch_columns(of_array(tube(seed, length=70, **kind), kind.get("voxel", 1)))
    ratio = kind.get("ratio", 1)
    assert found["length_um"] == pytest.approx([70], rel=0.05)
    assert found["radius_area_um"] == pytest.approx([kind["radius"]], rel=0.05)
    assert found["radius_um"] == pytest.approx([perimeter_radius(kind["radius"], ratio)], rel=0.05)
    assert found["flattening"] == pytest.approx([1 - 1 / ratio], abs=0.15)
    assert not found["unsure"].any()


@pytest.mark.parametrize("kind", [{}, {"wall": 1.5}, {"voxel": (3, 1, 1)}], ids=str)
def test_a_tree_has_its_branches_orders_and_angles(kind):
    mask, truth = tree(21, **kind)
    measured = of_array(mask, kind.get("voxel", 1))
    found, forks = branch_columns(measured), fork_columns(measured)
    middles = np.column_stack([found[f"{axis}_um"] for axis in "zyx"])
    assert len(middles) == len(truth)
    for start, end, radius, generation in truth:
        row = np.linalg.norm(middles - (start + end) / 2, axis=1).argmin()
        assert found["length_um"][row] == pytest.approx(np.linalg.norm(end - start), rel=0.05)
        assert found["radius_um"][row] == pytest.approx(radius, rel=0.05)
        assert (found["generation"][row], found["strahler_order"][row]) == (generation, 3 - generation)
    assert found["branching_angle_deg"][1:] == pytest.approx([40] * 6, abs=3)
    assert forks["angle_deg"] == pytest.approx([80] * 3, abs=3)
    assert forks["murray_ratio"] == pytest.approx([1] * 3, abs=0.12)


def test_thin_branches_on_a_wide_trunk_and_a_vessel_that_leaves_at_a_slant():
    twigs = [([(22, 22, x), (22, 62, x)], 1.5) for x in (30, 60, 90)]
    found = measured([([(22, 22, -20), (22, 22, 140)], 14), *twigs], (44, 68, 120))
    assert (found["branches"], found["branch_points"]) == (7, 3)
    assert found["length_mm"] == pytest.approx(0.24, rel=0.03)
    slanted = measured([([(15, -4.5, -20.5), (15, 65.5, 79.5)], 8)], (30, 64, 60))
    assert slanted["length_mm"] == pytest.approx(0.06 * np.hypot(1, 0.7), rel=0.03)


def test_a_vessel_that_the_volume_cuts_lengthwise_is_unsure_and_a_speck_is_no_branch():
    tubes = [
        ([(1, 12, 5), (1, 12, 58)], 5),
        ([(20, 40, 5), (20, 40, 58)], 3),
        ([(40, 20, 20), (40, 20, 21)], 3),
    ]
    found = measured(tubes)
    assert (found["branches"], found["unsure_branches"]) == (2, 1)


def test_a_single_slice_gives_half_the_width():
    found = measured([([(0, 10, 5), (0, 50, 58)], 4)], (1, 64, 64))
    assert found["radius_median_um"] == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_straight_tube_at_any_angle(seed):
    rng = np.random.default_rng(seed)
    heading, radius, middle = rng.normal(size=3), rng.uniform(1.5, 5), rng.uniform(35, 37, 3)
    heading *= 28 / np.linalg.norm(heading)
    found = measured([([middle - heading, middle + heading], radius)], (72, 72, 72))
    assert (found["branches"], found["branch_points"]) == (1, 0)
    assert found["length_mm"] == pytest.approx(0.056, rel=0.05)
    assert found["radius_median_um"] == pytest.approx(radius, rel=0.05)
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
    assert found["length_mm"] == pytest.approx(0.06, rel=0.05)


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
    assert of_array(mask).summary()["branches"] == 1


def test_blocks_give_the_result_of_the_whole(vessels, monkeypatch):
    mask = Source.of_array(vessels[1], voxel_um=2.5)
    whole = measure(mask).summary()
    monkeypatch.setattr(tracing, "BLOCK", (16, 32, 48))
    assert measure(mask).summary() == whole
    monkeypatch.setattr(pieces, "BLOCK", (7, 20, 33))
    specks = np.random.default_rng(0).random((20, 40, 40)) < 0.08
    assert pieces.count_pieces(Source.of_array(specks)) == ndimage.label(specks, np.ones((3, 3, 3)))[1]


def test_densities_need_to_know_what_is_tissue():
    mask = np.pad(tube(0, 3, 40), 4)
    even = Source.of_array(np.random.default_rng(0).normal(100, 2, mask.shape))
    assert of_array(mask).summary()["volume_fraction"] is None
    assert of_array(mask, image=even).summary()["length_density_mm_per_mm3"] is None
    half = Source.of_array(np.array([[[1, 0]]], np.uint8))
    assert of_array(mask, tissue=half).summary()["volume_fraction"] == pytest.approx(2 * mask.mean())


def test_the_command_needs_a_voxel_size_and_writes_tables(tmp_path, lungseg, vessels):
    tifffile.imwrite(tmp_path / "mask.tif", vessels[1] * np.uint8(255))
    tifffile.imwrite(tmp_path / "image.tif", vessels[0])
    assert "--voxel-size" in lungseg("vessels", "measure", tmp_path / "mask.tif").err
    assert "grey values" in lungseg("vessels", "measure", tmp_path / "image.tif", "--voxel-size", 2).err
    assert (
        lungseg(
            "vessels",
            "measure",
            tmp_path / "mask.tif",
            "--voxel-size",
            2,
            "--whole-box",
            "-o",
            tmp_path / "out",
        ).code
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


def test_a_coarser_level_and_a_box_keep_the_measures_and_the_place_of_a_tube():
    mask = np.zeros((48, 48, 128), bool)
    draw_tube(mask, np.array([[23.0, 25, -20], [23, 25, 148]]), 12, 1.0)
    found = branch_columns(of_array(mask, level=1, box=np.s_[2:, :, 10:40]))
    assert [found[name].item() for name in ("length_um", "radius_um")] == pytest.approx([60, 12], rel=0.05)
    assert [found[f"{axis}_um"].item() for axis in "xyz"] == pytest.approx([49.5, 25, 23], abs=0.3)
