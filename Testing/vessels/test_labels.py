from dataclasses import replace

import numpy as np
import pytest

from lungseg.errors import InputError
from lungseg.vessels.classes import AIRWAY, ARTERY, BACKGROUND, PRESUMED, UNKNOWN, VEIN, VESSEL
from lungseg.vessels.labels import check_same_grid, scan_labels
from lungseg.vessels.paint import PaintStore
from lungseg.vessels.scores import score_mask
from lungseg.vessels.stores.opening import open_source
from lungseg.vessels.stores.source import Geometry, Source


def decoded(array, **metadata):
    source = replace(Source.of_array(array), metadata=metadata)
    return scan_labels(source).read(source.box)


@pytest.mark.parametrize("value", [1, 255, 65535, 1.0, True])
@pytest.mark.parametrize("axis", range(3))
def test_a_two_valued_mask_annotates_the_slices_that_hold_paint(value, axis):
    mask = np.zeros((20, 20, 20), np.array(value).dtype)
    mask[[3, 9], 4:16, 4:16] = value
    labels = np.moveaxis(decoded(np.moveaxis(mask, 0, axis)), axis, 0)
    assert np.array_equal(labels == VESSEL, mask > 0)
    assert np.flatnonzero((labels == PRESUMED).any(axis=(1, 2))).tolist() == [3, 9]


def test_three_valued_labels_are_kept_and_slicer_s_segment_names_decide(sparse_labels):
    assert np.array_equal(decoded(sparse_labels), sparse_labels)
    names = {
        "Segment0_Name": "Background",
        "Segment0_LabelValue": "1",
        "Segment1_Name": "Artery",
        "Segment1_LabelValue": "2",
    }
    found = decoded(np.array([0, 2, 1], np.uint8)[sparse_labels], **names)
    assert np.array_equal(found, np.where(sparse_labels == VESSEL, ARTERY, sparse_labels))


def decoded_segments(*names):
    """What each segment stands for, and then what the rest of their slice does."""
    array = np.zeros((3, 4, 4), np.uint8)
    array[1, : len(names), 0] = np.arange(len(names)) + 1
    fields = {f"Segment{n}_Name": name for n, name in enumerate(names)}
    fields |= {f"Segment{n}_LabelValue": str(n + 1) for n in range(len(names))}
    return decoded(array, **fields)[1, : len(names) + 1, 0].tolist()


@pytest.mark.parametrize(
    ("names", "meanings"),
    [
        (("Vessel no. 1", "Tissue"), [VESSEL, BACKGROUND, UNKNOWN]),
        (("Parenchyma", "BloodVessels"), [BACKGROUND, VESSEL, UNKNOWN]),
        (("Artery", "Vein"), [ARTERY, VEIN, PRESUMED]),
        (("Bronchial artery", "Bronchus", "Arteries and veins"), [ARTERY, AIRWAY, VESSEL, PRESUMED]),
        (("Small vessels", "Large vessels"), [VESSEL, VESSEL, PRESUMED]),
        (("arteries", "BG", "veins"), [ARTERY, BACKGROUND, VEIN, UNKNOWN]),
        (("non-vessel", "vessel"), [BACKGROUND, VESSEL, UNKNOWN]),
        (("Not a vessel", "Gefäß"), [BACKGROUND, VESSEL, UNKNOWN]),
        (("Segment_1", "Segment_2"), [VESSEL, BACKGROUND, UNKNOWN]),
        (("Segment_1", "Vessel"), [BACKGROUND, VESSEL, UNKNOWN]),
        (("Tree no. 2",), [VESSEL, PRESUMED]),
    ],
)
def test_segments_mean_what_their_names_say(names, meanings):
    assert decoded_segments(*names) == meanings


@pytest.mark.parametrize(
    "names",
    [("Artery", "Segment_2"), ("A", "V"), ("Vessel", "Perivascular tissue"), ("Vein", "BG", "Nodule")],
)
def test_a_segment_that_could_be_either_is_named(names):
    with pytest.raises(InputError, match=f"'{names[-1]}'.*rename"):
        decoded_segments(*names)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((4, 4, 4)), "no vessel"),
        (np.ones((4, 4, 4)), "nothing but vessel"),
        (np.arange(64).reshape(4, 4, 4), "not labels"),
    ],
)
def test_labels_that_teach_nothing_are_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        decoded(array)


def test_labels_on_another_grid_are_refused():
    image = replace(Source.of_array(np.zeros((4, 5, 6))), geometry=Geometry(None, np.eye(4)))
    with pytest.raises(InputError, match=r"4 x 5 x 6 voxels but .* 6 x 5 x 4"):
        check_same_grid(Source.of_array(np.zeros((6, 5, 4))), image)
    with pytest.raises(InputError, match="flipped"):
        check_same_grid(replace(image, geometry=Geometry(None, np.diag([1, 1, -1, 1]))), image)


def test_paint_in_a_huge_volume_is_found_at_once_and_two_annotators_keep_their_strokes(tmp_path):
    huge = Source("huge", (9000, 9000, 9000), np.dtype(np.uint16), None, "")
    box, empty = (slice(5000, 5008), slice(120, 136), slice(8990, 9000)), np.zeros((8, 16, 10), np.uint8)
    first, second = empty.copy(), empty.copy()
    first[1, 2:14], second[0, 0, 0], second[7, 15, 9] = VESSEL, BACKGROUND, BACKGROUND
    store = PaintStore.open(tmp_path / "labels.ome.zarr", huge)
    store.write(box, first, before=empty)
    before = open_source(tmp_path / "labels.ome.zarr")
    with pytest.raises(InputError, match="paint some background"):
        scan_labels(before)
    PaintStore.open(tmp_path / "labels.ome.zarr", huge).write(box, second, before=empty)
    labels = scan_labels(open_source(tmp_path / "labels.ome.zarr"))
    assert np.array_equal(labels.read(box), first + second)
    assert len(labels.annotated_cells()) == 2
    assert labels.source.stamp != before.stamp


def test_scores_ignore_what_is_not_annotated(vessels, sparse_labels):
    wrong_elsewhere = np.where(sparse_labels == UNKNOWN, True, vessels[1])
    found = score_mask(Source.of_array(wrong_elsewhere), Source.of_array(sparse_labels))
    assert {found[name] for name in ("dice", "precision", "recall", "centreline_dice")} == {1}
    assert found["pieces_in_labels"] is None


def test_centreline_dice_forgives_width_but_not_a_missing_vessel():
    truth = np.full((15, 40, 60), BACKGROUND, np.uint8)
    truth[4:11, 4:11], truth[7, 30] = VESSEL, VESSEL
    narrow, missing = np.zeros(truth.shape, bool), truth == VESSEL
    narrow[6:9, 6:9], narrow[7, 30], missing[7, 30] = True, True, False
    narrow, missing = (
        score_mask(Source.of_array(mask), Source.of_array(truth)) for mask in (narrow, missing)
    )
    assert narrow["dice"] < 0.4 < 0.95 < narrow["centreline_dice"]
    assert missing["centreline_dice"] < 0.7 < 0.95 < missing["dice"]
    names = "recall_radius_up_to_2", "recall_radius_2_to_4", "pieces", "pieces_in_labels"
    assert [missing[name] for name in names] == [0, 1, 1, 2]
