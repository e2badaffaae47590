"""The pulmonary arteries and veins of a case."""

import json
from dataclasses import replace

import numpy as np
import pytest

from lungseg.arteries_veins.reading import read_vessels
from lungseg.arteries_veins.supplied import read_vessel_mask, with_own_vessels
from lungseg.bronchi.case import Settings
from lungseg.bronchi.case.doubts import vessel_doubts
from lungseg.bronchi.case_file import case_from_json, case_to_json, read_case
from lungseg.bronchi.corrections import (
    Remove,
    RemoveVessel,
    RenameVessel,
    SetVesselKind,
    SplitVessel,
    Swap,
    from_json,
    to_json,
)
from lungseg.bronchi.vasculature import ARTERY, VEIN, Vasculature
from lungseg.bronchi.vasculature.tracing import hila_of
from lungseg.bronchi.vasculature.variants import variants_of
from lungseg.errors import InputError
from lungseg.export.rerun import write_rerun
from lungseg.export.results import write_results
from lungseg.imaging import morphology
from lungseg.imaging.anatomy import INTERMEDIUS
from lungseg.imaging.io import write_volume
from lungseg.imaging.masks import write_labels
from lungseg.tables import read_table
from lungseg.trees.tree import Tree


@pytest.fixture(scope="module")
def truth(phantom):
    return {kind: phantom.vessel_mask(kind) for kind in ("arteries", "veins")}


@pytest.fixture(scope="module")
def full(case, phantom, truth):
    return with_own_vessels(case, *truth.values(), phantom.ct)


def on(case, kind, label):
    """A point on the widest stem of this name."""
    tree = case.vessels.tree
    return tree.branches[
        max(case.vessels.stems(kind, [label]), key=lambda n: tree.summed(tree.lengths_mm)[n])
    ].middle_ras


def agreement(found, true):
    named = (true.array > 0) & (true.array <= 18) & (found.array > 0)
    return (found.array[named] == true.array[named]).mean()


def test_masks_keep_their_voxels_and_get_their_names(full, truth):
    masks = full.masks()
    assert np.array_equal(masks["veins"].array > 0, truth["veins"].array > 0)
    assert np.array_equal(
        masks["arteries"].array > 0, (truth["arteries"].array > 0) & (truth["veins"].array == 0)
    )
    assert agreement(masks["arteries"], truth["arteries"]) > 0.95
    assert agreement(masks["veins"], truth["veins"]) > 0.65
    between = {full.vessels.name(n) for n in np.flatnonzero(full.vessels.parted)}
    assert {"RV2c", "RV4b", "RV8b", "LV9b"} <= between


def test_a_segment_without_its_bronchus_gets_its_place_from_its_artery(case, full, phantom):
    lost = [Remove(case.tree.branches[stem].middle_ras) for stem in case.naming.segments[3].stems]
    blocked, guided = case.with_corrections(lost), full.with_corrections(lost)

    def dice(case):
        found, true = case.segments.array == 3, phantom.segments.array == 3
        return 2 * (found & true).sum() / (found.sum() + true.sum())

    assert guided.naming.segments[3].status == "estimated"
    assert dice(guided) > max(dice(blocked), 0.85)


def test_the_published_borders_ignore_the_vessels(case, full):
    paper = Settings(boundaries="paper")
    plain, guided = (
        replace(one, settings=paper).divided([2]).divisions[2]["segments"] for one in (case, full)
    )
    assert np.array_equal(plain, guided)


def test_a_noisy_guess_at_each_voxel_is_settled_along_the_vessels(case, phantom, truth):
    signs = np.select([truth["veins"].array > 0, truth["arteries"].array > 0], [-1.0, 1.0])
    blocks = np.random.default_rng(0).normal(0, 1.3, np.array(signs.shape) // 3 + 1)
    odds = signs + blocks.repeat(3, 0).repeat(3, 1).repeat(3, 2)[tuple(map(slice, signs.shape))]
    vessel, lung = phantom.ct.like(signs != 0), phantom.lungs.array > 0
    found = read_vessels(vessel, odds, lung & False, lung, case.tree, case.naming.labels, case.grid)
    points = case.grid.to_ras(np.argwhere(vessel.array & lung))
    true = np.where(phantom.ct.like(signs).at(points) > 0, ARTERY, VEIN)
    assert (odds * signs > 0)[vessel.array].mean() < 0.8
    assert (found.mask.at(points) == true).mean() > 0.88


def test_each_correction_changes_its_subtree_and_its_lobe_and_is_undone(full):
    point = on(full, ARTERY, 9)
    for correction, artery, is_vein in (
        (SetVesselKind(VEIN, point), 0, True),
        (RenameVessel(10, point), 10, False),
        (RemoveVessel(point), 0, False),
    ):
        changed = full.with_review(3, True).with_review(4, True).corrected(correction)
        assert (changed.masks()["arteries"].at(point), changed.masks()["veins"].at(point) > 0) == (
            artery,
            is_vein,
        )
        assert (changed.changed_lobes(full), changed.reviewed) == ({3}, {4})
        assert from_json(json.loads(json.dumps(to_json([correction])))) == (correction,)
    assert full.corrected(RenameVessel(10, point)).volumes_ml[9] < full.volumes_ml[9] - 3
    undone = changed.without_corrections(3)
    assert all(np.array_equal(mask.array, undone.masks()[kind].array) for kind, mask in full.masks().items())


def test_a_split_branch_leaves_its_parent(full):
    point = on(full, ARTERY, 9)
    split = full.corrected(SplitVessel(point))
    before, after = (
        one.vessels.tree.branches[one.vessels.tree.parents[one.vessels.tree.nearest(point)[0]]].middle_ras
        for one in (full, split)
    )
    assert before != after


def test_arteries_follow_the_names_of_their_bronchi(full):
    swapped = full.corrected(Swap(8, 9)).masks()["arteries"].array
    assert (swapped[full.masks()["arteries"].array == 9] == 8).mean() > 0.8


def test_corrections_that_do_not_fit_say_why(case, full):
    for one, correction, cause in (
        (case, RemoveVessel(on(full, VEIN, 2)), "no vessels"),
        (full, RemoveVessel((500, 0, 0)), "no vessel at that point"),
        (full, RenameVessel(12, on(full, ARTERY, 3)), "other lung"),
        (full, SetVesselKind(VEIN, on(full, ARTERY, 100)), "main vessels"),
    ):
        with pytest.raises(InputError, match=cause):
            one.corrected(correction)
    assert "does not fit these vessels" in " ".join(
        full.with_corrections([RemoveVessel((500, 0, 0))]).warnings
    )


def test_vessels_come_back_from_files_a_scene_a_rerun_and_paint(case, full, phantom, tmp_path):
    point, other = on(full, ARTERY, 9), on(full, ARTERY, 4)
    saved = full.corrected(SetVesselKind(VEIN, point))
    write_results(saved, tmp_path, ct=phantom.ct)
    scene = json.loads(json.dumps(case_to_json(saved)))
    for opened in (
        read_case(tmp_path),
        case_from_json(scene, {"airways": saved.airways, **saved.masks()}),
        write_rerun(case, tmp_path, ct=phantom.ct),
    ):
        assert (opened.corrections, opened.carried) == (saved.corrections, {})
        assert all(
            np.array_equal(mask.array, opened.masks()[kind].array) for kind, mask in saved.masks().items()
        )
    assert ["RS2", "RS3"] in [stem["between"] for stem in scene["vessels"]["stems"] if stem["name"] == "RV2c"]
    rows = {row["structure"]: row for row in read_table(tmp_path / "measures.csv", ["structure"])}
    in_lobe = (saved.masks()["arteries"].array > 0) & (saved.lobes.array == 1)
    assert float(rows["RUL"]["artery_ml"]) == pytest.approx(in_lobe.sum() * saved.grid.voxel_ml, abs=0.01)
    assert 0.8 < float(rows["LLL"]["artery_bronchus_ratio"]) < 1.6
    arteries = saved.masks()["arteries"]
    write_labels(
        arteries.like(np.where(arteries.array == 4, 5, arteries.array)),
        tmp_path / "arteries.seg.nrrd",
        "arteries",
    )
    painted = read_case(tmp_path).masks()
    assert (painted["arteries"].at(other), painted["arteries"].at(point)) == (5, 0)


def test_masks_that_are_not_this_scans_vessels_are_refused(case, phantom, truth, tmp_path):
    arteries, veins = truth.values()
    beside = arteries.like(morphology.grown(np.roll(arteries.array, 9, 1) > 0) & (phantom.ct.array < -700))
    for masks, cause in (
        ((arteries, arteries), "largely the same"),
        ((beside, veins), "does not lie on"),
        ((arteries.like(0 * arteries.array), None), "empty"),
    ):
        with pytest.raises(InputError, match=cause):
            with_own_vessels(case, *masks, phantom.ct)
    write_labels(veins, tmp_path / "named.seg.nrrd", "veins")
    with pytest.raises(InputError, match="other structures than arteries"):
        read_vessel_mask(tmp_path / "named.seg.nrrd", "arteries")
    write_volume(veins.like((veins.array > 0) * np.uint8(255)), tmp_path / "plain.nrrd")
    for name in ("named.seg.nrrd", "plain.nrrd"):
        assert np.array_equal(read_vessel_mask(tmp_path / name, "veins").array > 0, veins.array > 0)


def vasculature(kind, *patterns, place=(300, 0, 0)):
    """Trees from nested tuples of segment labels, in the order in which they branch."""
    parents, labels = [-1], [0]

    def add(pattern, parent):
        parents.append(parent)
        labels.append(pattern if isinstance(pattern, int) else 100)
        number = len(parents) - 1
        for part in () if isinstance(pattern, int) else pattern:
            add(part, number)

    for pattern in patterns:
        add(pattern, 0)
    count = len(parents)
    tree = Tree.from_parents(
        parents, [np.add(place, [(0, 0, 20), (0, 0, 0)]) + 7 * max(n, 0) for n in parents], [2.0] * count
    )
    return Vasculature(tree, np.sign(labels) * kind, np.array(labels), np.zeros(count, int), np.ones(count))


@pytest.mark.parametrize(
    ("kind", "patterns", "expected"),
    [
        (ARTERY, [((1, 2, 3), ((4, 5), (6, (8, 9, 10))))], ["recurrent RA2"]),
        (ARTERY, [((1, 3), (2, (6, (6, (8, 9, 10)))))], ["ascending RA2", "double RA6"]),
        (ARTERY, [((11, 12), (15, ((13, 14), (16, 17, 18))))], []),
        (ARTERY, [((12, (13, 14)), (11, (15, (16, 17, 18))))], ["mediastinal lingular"]),
        (VEIN, [((1, 2, 3), (4, 5)), (6, 8, 9), (11, 12, 13), (15, 16, 17)], []),
        (VEIN, [(1, 2, 3), ((4, 5), (6, 8, 9)), ((11, 12), (15, 16))], ["middle lobe vein", "common trunk"]),
    ],
)
def test_variants(case, kind, patterns, expected):
    found = variants_of(vasculature(kind, *patterns), case.naming)
    assert len(found) == len(expected)
    assert all(words in variant.text for words, variant in zip(expected, found, strict=True))


def test_a_vein_behind_the_bronchus_intermedius_is_told_from_one_before_it(case):
    middle = np.array(case.tree.branches[case.naming.labels.tolist().index(INTERMEDIUS)].middle_ras)
    behind, before = (
        variants_of(vasculature(VEIN, 2, place=np.add(middle, (0, y, 0))), case.naming) for y in (-10, 12)
    )
    assert ("behind the bronchus" in behind[0].text, before) == (True, ())


def test_a_border_that_vessels_cross_is_in_doubt(full):
    lobes, hila = full.lobes, hila_of(full.tree, full.naming.labels)
    is_high = (np.arange(len(lobes.array)) > lobes.grid.to_index([0, 0, 12])[0])[:, None, None]
    lifted = lobes.like(np.where((lobes.array == 4) & is_high, 5, lobes.array))
    true, wrong = (list(vessel_doubts(mask, full.vessels.tree, hila, [1, 2, 3])) for mask in (lobes, lifted))
    assert (true, [parted for parted, _ in wrong]) == ([], [[4, 5]])
