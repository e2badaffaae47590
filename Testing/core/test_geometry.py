import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lungseg.chest.curvature import principal_curvatures
from lungseg.imaging.relabel import labels_in
from lungseg.imaging.resample import pooled, reoriented, resample, upright, winners
from lungseg.imaging.volume import Grid, Volume, bounding_box


def random_volume(seed):
    random = np.random.default_rng(seed)
    matrix = np.eye(4)
    shear = np.eye(3) + np.triu(random.normal(0, 0.1, (3, 3)), 1)
    matrix[:3, :3] = (
        Rotation.random(rng=random).as_matrix()
        @ shear
        * random.uniform(0.5, 3, 3)
        * random.choice([-1, 1], 3)
    )
    matrix[:3, 3] = random.normal(0, 100, 3)
    array = random.integers(1, 200, random.integers(4, 12, 3)).astype(np.uint8)
    return Volume(array, Grid(array.shape, matrix))


def centres(volume):
    return volume.grid.to_ras(np.argwhere(np.ones(volume.grid.shape)))


@pytest.mark.parametrize("seed", range(10))
def test_every_change_of_grid_keeps_values_in_place(seed):
    volume = random_volume(seed)
    for other in (reoriented(volume), volume.crop(np.s_[1::2, ::-1, :3]), upright(volume, 0.15)):
        small = other if other.array.size < volume.array.size else volume
        assert np.array_equal(volume.at(centres(small)), other.at(centres(small)))
    assert np.array_equal(resample(reoriented(volume), volume.grid).array, volume.array)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_reoriented_axes_run_superior_anterior_right(order):
    grid = Grid.upright([0, 0, 0], [3, 4, 5], 1.0)
    array = np.arange(120).reshape(grid.shape)
    turned = Volume(
        array.transpose(order), Grid(array.transpose(order).shape, grid.index_to_ras[:, [*order, 3]])
    )
    restored = reoriented(turned.crop(np.s_[::-1, :, ::-1]))
    assert restored.grid.matches(grid)
    assert np.array_equal(restored.array, array)


def test_pooling_keeps_a_single_voxel_near_its_place():
    grid = Grid.upright([0, 0, 0], [4, 4, 4], 0.5)
    array = np.zeros(grid.shape, bool)
    array[8, 3, 4] = True
    coarse = pooled(Volume(array, grid), [2, 2, 1])
    assert np.abs(coarse.grid.to_ras(np.argwhere(coarse.array)) - grid.to_ras([8, 3, 4])).max() == 0.25


def test_winners_place_a_border_between_lattice_points():
    lattice, fine = Grid.upright([-12] * 3, [12] * 3, 4.0), Grid.upright([-8] * 3, [8] * 3, 0.5)
    normal = np.array([1, 0.4, -0.2])
    height = (lattice.to_ras(np.argwhere(np.ones(lattice.shape))) @ normal - 1.13).reshape(lattice.shape)
    region = Volume(np.ones(fine.shape, bool), fine)
    region.array[0] = False
    labels = winners(np.array([height, -height]), lattice, region, [7, 9])
    expected = np.where(centres(region) @ normal > 1.13, 7, 9).reshape(fine.shape) * region.array
    assert (labels == expected).mean() > 0.998


def test_curvatures_are_the_hessians_eigenvalues():
    hessian = np.random.default_rng(0).normal(0, 5, (3, 3))
    hessian += hessian.T
    at = np.moveaxis(np.indices((5, 5, 5)), 0, -1) - 2.0
    field = np.einsum("...i,ij,...j", at, hessian, at).astype(np.float32) / 2
    assert np.allclose(
        principal_curvatures(field, np.array([62]))[:, 0], np.linalg.eigvalsh(hessian), atol=1e-2
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_shift_by_whole_voxels_and_the_box_and_labels_of_a_map(seed):
    random, volume = np.random.default_rng(seed), random_volume(seed)
    matrix = volume.grid.index_to_ras.copy()
    matrix[:3, 3] = volume.grid.to_ras(random.integers(-6, 6, 3))
    grid = Grid(tuple(random.integers(1, 15, 3).tolist()), matrix)
    points = grid.to_ras(np.moveaxis(np.indices(grid.shape), 0, -1))
    assert np.array_equal(resample(volume, grid, outside=7).array, volume.at(points, 7))

    labels = (random.integers(1, 99, grid.shape) * (random.random(grid.shape) < 0.02)).astype(
        ["u1", "i2"][seed % 2]
    )
    assert labels_in(labels).tolist() == sorted(set(labels.ravel().tolist()) - {0})
    expected = [slice(i.min(), i.max() + 1) if i.size else slice(0, 0) for i in np.nonzero(labels)]
    assert list(bounding_box(labels)) == expected
