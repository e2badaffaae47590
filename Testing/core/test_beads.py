"""Tubes as beads, the flow along them, and names for large trees."""

from itertools import product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lungseg.arteries_veins.separation import pooled
from lungseg.bronchi.vasculature.tracing import flow_from
from lungseg.chest.phantom.painting import TubePainter
from lungseg.imaging.volume import Grid, Volume
from lungseg.trees.beads import beads_of
from lungseg.trees.forest import forest_of, regrafted
from lungseg.trees.labelling import best_labels

GRID = Grid.upright([-36] * 3, [36] * 3, 1.0)


def drawn(*tubes):
    mask = np.zeros(GRID.shape, bool)
    for start, end, radius in tubes:
        box, distance = TubePainter(GRID).distances(start, end, radius)
        mask[box] |= distance <= radius
    return Volume(mask, GRID)


def random_tree(random, count):
    parents = np.array([-1, *(random.integers(-1 if n % 4 == 0 else 0, n) for n in range(1, count))])
    return forest_of(random.normal(0, 20, (count, 3)), np.ones(count), parents, np.ones(count, bool))[0]


@pytest.mark.parametrize("seed", range(6))
def test_a_tube_is_one_string_of_its_own_width(seed):
    random = np.random.default_rng(seed)
    end, radius = Rotation.random(rng=random).apply([27, 0, 0]), random.uniform(1.5, 6)
    mask = drawn((-end, end, radius))
    beads = beads_of(mask)
    assert len(beads.voxels) == mask.array.sum()
    assert len(beads.pairs) == len(beads.radii_mm) - 1
    assert np.median(beads.radii_mm) == pytest.approx(radius, abs=0.5)
    assert np.linalg.norm(np.cross(beads.points_ras, end / 27), axis=1).max() < 0.8


@pytest.mark.parametrize("seed", range(6))
def test_what_is_known_at_the_start_of_two_touching_vessels_follows_each_past_the_contact(seed):
    turn = Rotation.random(rng=seed)
    first = turn.apply([[-30, -9, 1.8], [30, 9, 1.8]])
    second = turn.apply([[-22, 20, -1.8], [22, -20, -1.8]])
    beads = beads_of(drawn((*first, 2.2), (*second, 2.2)))
    along, _, above = turn.inv().apply(beads.points_ras).T
    found = pooled(flow_from(beads, turn.apply([[-90, 0, 0]])), 5 * np.sign(above) * (along < -12))
    assert (found * np.sign(above))[along > 8].min() > 0.3


@pytest.mark.parametrize("seed", range(5))
def test_no_other_names_gain_more(seed):
    random = np.random.default_rng(seed)
    tree = random_tree(random, 7)
    gains, is_joined = random.uniform(0, 3, (len(tree.branches), 3)), tree.parents > 0

    def total(labels):
        above = labels[tree.parents] * is_joined
        costs = np.select([labels == above, above == 0, labels == 0], [0, 1, np.inf], 2.5)
        return (gains[np.arange(len(labels)), labels] - costs)[1:].sum()

    best = max(total(np.array([0, *labels])) for labels in product(range(3), repeat=len(gains) - 1))
    assert total(best_labels(tree, gains, is_joined, 1, 2.5)) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_a_regrafted_subtree_moves_whole_and_nothing_else_does(seed):
    random = np.random.default_rng(seed)
    tree = random_tree(random, 60)
    branch = int(random.integers(1, len(tree.branches)))
    parent = int(random.choice([n for n in range(len(tree.branches)) if not tree.holds(branch, n)]))
    moved, old = regrafted(tree, branch, parent)
    assert sorted(old[moved.subtree(old.tolist().index(branch))]) == tree.subtree(branch)
    assert old[moved.parents[1:]].tolist() == [parent if n == branch else tree.parents[n] for n in old[1:]]
    assert np.allclose(moved.lengths_mm, [tree.branches[n].length_mm for n in old])
