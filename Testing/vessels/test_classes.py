from dataclasses import replace

import numpy as np
import pytest
import tifffile

from lungseg.errors import InputError
from lungseg.vessels.classes import ARTERY, VEIN, parse_classes
from lungseg.vessels.learning.model import Model
from lungseg.vessels.measures.morphometry import measure
from lungseg.vessels.phantom import draw_tube
from lungseg.vessels.stores.source import Source


@pytest.fixture(scope="module")
def pair():
    """Two tubes that touch, as 1 and 2."""
    first, second = np.zeros((2, 24, 40, 48), bool)
    draw_tube(first, [(-5, 14, 8), (30, 16, 40)], 5)
    draw_tube(second, [(-5, 22, 8), (30, 24, 40)], 3)
    return np.where(first, 1, 2 * second).astype(np.uint8)


def test_each_value_of_a_mask_is_measured_apart(pair):
    mask = Source.of_array(pair, voxel_um=1)
    assert list(measure(mask).summaries()) == ["label_1", "label_2"]
    found = measure(mask, classes="Artery=1, vein=2").summaries()
    assert [(each["branches"], round(each["radius_median_um"])) for each in found.values()] == [
        (1, 5),
        (1, 3),
    ]
    names = {"Segment0_Name": "=Tree A", "Segment1_Name": "Background", "Segment1_LabelValue": "2"}
    assert list(measure(replace(mask, metadata=names)).summaries()) == ["=Tree A"]
    with pytest.raises(InputError, match="also holds the value 2"):
        measure(mask, classes="artery=1")


@pytest.mark.parametrize("text", ["artery", "artery=1,vein=1", "nerve=1", "vein=0", ""])
def test_unclear_classes_are_refused(text):
    with pytest.raises(InputError, match="does not name the classes"):
        parse_classes(text)


def test_a_model_of_one_class_learns_two_which_are_predicted_and_scored_apart(
    pair, model_file, tmp_path, lungseg, read
):
    image, labels, model, mask = (
        tmp_path / name for name in ("i.tif", "l.tif", "m.safetensors", "p.ome.zarr")
    )
    grey = np.array([30_000, 25_000, 34_000])[pair] + np.random.default_rng(0).normal(0, 500, pair.shape)
    tifffile.imwrite(image, grey.astype(np.uint16))
    tifffile.imwrite(labels, pair)
    named = "--classes", "artery=1,vein=2"
    lungseg("vessels", "train", image, labels, "-o", model, "--from", model_file, "--steps", 80, *named)
    assert Model.load(model).classes == (ARTERY, VEIN)
    assert "3 is artery, 4 is vein" in lungseg("vessels", "predict", model, image, "-o", mask).err
    assert np.unique(read(mask)).tolist() == [0, ARTERY, VEIN]
    scores = dict(line.split() for line in lungseg("vessels", "score", mask, labels, *named).out.splitlines())
    assert min(float(scores["dice_artery"]), float(scores["dice_vein"])) > 0.7
    assert list(measure(mask, voxel_um=1).summaries()) == ["artery", "vein"]
