import os
import signal

import numpy as np
import pytest
import tifffile
import torch
from scipy import ndimage

from lungseg import progress
from lungseg.imaging import boxes
from lungseg.vessels import prediction
from lungseg.vessels.classes import BACKGROUND, PRESUMED, VESSEL
from lungseg.vessels.cleanup import entropy, without_specks
from lungseg.vessels.learning.grey_levels import GreyLevels
from lungseg.vessels.learning.model import Predictor
from lungseg.vessels.learning.network import VesselNet
from lungseg.vessels.measures.morphometry import measure
from lungseg.vessels.phantom import draw_tube
from lungseg.vessels.prediction import decide, predict_volume
from lungseg.vessels.regions import mean_entropies, region_boxes
from lungseg.vessels.steering import REACH, steered
from lungseg.vessels.stores.opening import open_source
from lungseg.vessels.stores.source import Source
from lungseg.vessels.stores.writing import write_source
from lungseg.vessels.tissue import find_tissue


@pytest.fixture
def long_image(vessels):
    """Three blocks long."""
    return Source.of_array(np.tile(vessels[0][8:24, 20:52], (1, 1, 8)), voxel_um=2.5)


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize(
    "make", [{}, {"mismatch": True}, {"flat": True, "neighbours": True, "classes": [3, 4]}], ids=str
)
def test_any_tile_equals_that_part_of_the_whole(monkeypatch, depth, make):
    monkeypatch.setenv("LUNGSEG_PRECISION", "fp32")
    torch.manual_seed(0)
    network = VesselNet(depth=depth, width=16, **make)
    for parameter in network.parameters():
        if parameter.ndim == 5:
            torch.nn.init.kaiming_normal_(parameter)
    predictor = Predictor.of(network, "cpu")
    image = Source.of_array(np.random.default_rng(0).normal(0, 0.2, (7, 9, 301)))
    whole = predictor(image, GreyLevels(0, 1), image.box)
    assert whole.std() > 0.002
    for start, stop in ((144, 160), (131, 173), (290, 301)):
        box = (slice(1, 6), slice(2, 9), slice(start, stop))
        assert np.allclose(predictor(image, GreyLevels(0, 1), box), whole[:, *box], atol=2e-5)


def test_the_command_writes_mask_probability_and_entropy(tmp_path, lungseg, model_file, vessels, read, dice):
    tifffile.imwrite(tmp_path / "image.tif", vessels[0])
    more = "--probability", tmp_path / "p.nrrd", "--entropy", tmp_path / "e.tif", "--voxel-size", "2.5"
    assert (
        lungseg(
            "vessels", "predict", model_file, tmp_path / "image.tif", "-o", tmp_path / "m.ome.zarr", *more
        ).code
        == 0
    )
    assert dice(read(tmp_path / "m.ome.zarr"), vessels[1]) > 0.8
    assert np.array_equal(read(tmp_path / "m.ome.zarr"), decide(read(tmp_path / "p.nrrd")))
    assert np.array_equal(read(tmp_path / "e.tif"), entropy(read(tmp_path / "p.nrrd")))
    assert open_source(tmp_path / "m.ome.zarr").geometry.voxel_um == (2.5, 2.5, 2.5)
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize("change", ["8-bit", "finer voxels", "NaN"])
def test_another_export_of_the_scan_gives_the_same_vessels(tmp_path, model_file, vessels, read, dice, change):
    image = {
        "8-bit": lambda: Source.of_array(((vessels[0] - 22_000.0) / 50).clip(0, 255).astype(np.uint8)),
        "finer voxels": lambda: Source.of_array(vessels[0].repeat(2, axis=2), voxel_um=(2.5, 2.5, 1.25)),
        "NaN": lambda: Source.of_array(np.where(np.arange(72) < 2, np.nan, vessels[0])),
    }[change]()
    predict_volume(model_file, image, tmp_path / "m.tif")
    assert dice(read(tmp_path / "m.tif")[..., :: image.shape[2] // 72], vessels[1]) > 0.78


def test_the_mask_follows_paint(tmp_path, model_file, vessels, read):
    paint = np.zeros(vessels[1].shape, np.uint8)
    paint[20], paint[20, 0, :3] = 2, 1
    predict_volume(model_file, Source.of_array(vessels[0]), tmp_path / "m.tif", labels=Source.of_array(paint))
    assert np.array_equal(read(tmp_path / "m.tif")[20], paint[20] == 1)
    assert read(tmp_path / "m.tif")[21].sum() > 3


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_paint_settles_doubts_on_the_slices_beside_it_and_spills_nowhere_else(axis):
    probability, labels = np.zeros((21, 40, 40), np.uint8), np.zeros((21, 40, 40), np.uint8)
    probability[:, 4:12, 4:12], probability[:, 4:12, 20:28] = 100, 150
    labels[10] = BACKGROUND
    labels[10, 4:12, 4:12] = labels[10, 24:32, 4:12] = VESSEL
    mask = np.moveaxis(decide(*(np.moveaxis(each, 0, axis) for each in (probability, labels))), axis, 0)
    assert np.flatnonzero(mask[:, 8, 8]).tolist() == list(range(6, 15))
    assert np.flatnonzero(~mask[:, 8, 24]).tolist() == list(range(6, 15))
    assert np.flatnonzero(mask[:, 28, 8]).tolist() == [10]


def test_a_vessel_left_out_of_a_two_valued_mask_is_kept():
    probability, labels = np.zeros((9, 30, 30), np.uint8), np.zeros((9, 30, 30), np.uint8)
    probability[:, 20:26, 20:26] = 150
    labels[4], labels[4, 4:8, 4:8] = PRESUMED, VESSEL
    assert decide(probability, labels)[:, 20:26, 20:26].all()


@pytest.mark.parametrize("seed", range(3))
def test_paint_steers_a_block_as_it_does_the_whole(seed):
    rng = np.random.default_rng(seed)
    probability = rng.integers(256, size=(30, 30, 30), dtype=np.uint8)
    labels = rng.choice([0, VESSEL, BACKGROUND, PRESUMED], probability.shape, p=[0.8, 0.005, 0.015, 0.18])
    box = boxes.centred(rng.integers(30, size=3), 8, labels.shape)
    seen = boxes.widened(box, REACH, labels.shape)
    part = steered(probability[seen], labels[seen], 0.5)[boxes.relative(box, seen)]
    assert np.array_equal(part, steered(probability, labels, 0.5)[box])


def test_an_interrupted_run_resumes_without_repeating_a_block(
    tmp_path, model_file, long_image, read, monkeypatch
):
    predict_volume(model_file, long_image, tmp_path / "unbroken.tif")
    starts, predict_classes = [], prediction.predict_classes

    def counted(predictor, image, levels, box, **options):
        starts.append(box[2].start)
        if len(starts) == 3:
            raise KeyboardInterrupt
        return predict_classes(predictor, image, levels, box, **options)

    monkeypatch.setattr(prediction, "predict_classes", counted)
    with pytest.raises(KeyboardInterrupt):
        predict_volume(model_file, long_image, tmp_path / "m.tif")
    assert not (tmp_path / "m.tif").exists()
    predict_volume(model_file, long_image, tmp_path / "m.tif")
    assert starts == [0, 256, 512, 512]
    assert np.array_equal(read(tmp_path / "m.tif"), read(tmp_path / "unbroken.tif"))


def test_workers_finish_the_job_when_one_is_killed(tmp_path, model_file, vessels, read):
    distributed = pytest.importorskip("distributed")
    image = Source.of_array(np.tile(vessels[0][8:24, 20:52], (1, 1, 20)), voxel_um=2.5)
    predict_volume(model_file, image, tmp_path / "here.tif")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster:
        victims = [next(iter(cluster.workers.values())).pid]

        def kill_one(text, share):
            if text == "Predicting" and share and victims:
                os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

        with progress.listening(kill_one):
            predict_volume(model_file, image, tmp_path / "there.tif", scheduler=cluster.scheduler_address)
        measured = measure(tmp_path / "there.tif", scheduler=cluster.scheduler_address).summary()
    assert not victims
    assert measured == pytest.approx(measure(tmp_path / "there.tif").summary())
    assert (read(tmp_path / "there.tif") != read(tmp_path / "here.tif")).mean() < 1e-4


def test_clean_up_drops_unsure_specks_and_keeps_thin_vessels():
    probability = np.zeros((20, 30, 40), np.uint8)
    probability[5, 5, 5:30] = 140  # one voxel thick
    probability[10, 10, 5:25], probability[10, 10, 5:25:5] = 90, 140  # broken, but joined by faint voxels
    probability[15, 5, 5] = 250  # small, and sure
    expected = probability > 127
    probability[12:17, 20:25, 20:25] = 180  # larger than all of those
    assert np.array_equal(without_specks(probability), expected)


@pytest.mark.parametrize(("faint", "shift", "joined"), [(40, 0, True), (0, 0, False), (40, 9, False)])
def test_a_gap_is_bridged_only_in_line_and_where_the_model_saw_something(faint, shift, joined):
    line = np.zeros((20, 40, 60), bool)
    draw_tube(line, [(6, 8, 4), (12, 20, 55)], 1.3)
    probability = line * np.uint8(230)
    probability[..., 26:33] = line[..., 26:33] * faint
    probability[..., 33:] = np.roll(probability[..., 33:], shift, axis=1)
    mask = decide(probability)
    assert ndimage.label(mask, np.ones((3, 3, 3)))[1] == 2 - joined
    assert (mask & (probability == 0)).sum() < 3


def test_a_box_comes_out_as_that_part_of_the_whole_and_lies_on_it(
    tmp_path, lungseg, model_file, long_image, read
):
    write_source(long_image, image := tmp_path / "image.ome.zarr")
    predict_volume(model_file, image, tmp_path / "whole.tif")
    lungseg(
        "vessels",
        "predict",
        model_file,
        image,
        "-o",
        part := tmp_path / "part.ome.zarr",
        "--box",
        "301:350,3:,:9",
    )
    assert (read(part) != read(tmp_path / "whole.tif")[:9, 3:, 301:350]).mean() < 1e-3 < read(part).mean()
    assert open_source(part).geometry.origin_um == (0, 7.5, 752.5)
    assert measure(part, image=image).summary()["branches"]


def test_clean_up_in_blocks_equals_that_of_the_whole():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(50, 50, 50)), 1)
    probability = (255 / (1 + np.exp(5.5 - 2.3 * noise / noise.std()))).astype(np.uint8)
    whole = without_specks(probability)
    assert 0 < whole.sum() < (probability > 127).sum()
    for box in boxes.split(boxes.whole(whole.shape), (17, 17, 17)):
        seen = boxes.widened(box, prediction.SPECK_LENGTH, whole.shape)
        assert np.array_equal(without_specks(probability[seen])[boxes.relative(box, seen)], whole[box])


def in_a_jar(tissue):
    """A disc of tissue in even medium, within a round field of view that is padded with zeros."""
    radius = np.hypot(*np.ogrid[-100:100, -100:100])
    image = np.random.default_rng(0).normal(20_000, 100, (16, 200, 200)) * (radius < 98)
    return np.where(radius < 50, np.tile(tissue[:16], (1, 3, 3))[:, :200, :200], image).astype(
        np.uint16
    ), radius


def test_the_medium_around_a_sample_is_masked_but_not_a_lumen_within_it(tmp_path, model_file, vessels, read):
    image, radius = in_a_jar(vessels[0])
    image[:, radius < 15] = image[:, 100, 20:21]
    tissue = find_tissue(Source.of_array(image)).within(boxes.whole(image.shape))
    assert tissue[:, radius < 50].all()
    assert not tissue[:, radius > 60].any()
    plain = Source.of_array(in_a_jar(vessels[0])[0])
    assert GreyLevels.of(plain, find_tissue(plain)).spread == pytest.approx(vessels[0][:16].std(), rel=0.3)
    predict_volume(model_file, Source.of_array(image), tmp_path / "m.tif")
    assert not read(tmp_path / "m.tif")[:, radius > 60].any()
    corner, middle = mean_entropies(
        model_file, Source.of_array(image), [region_boxes(image.shape, 32)[0], region_boxes(image.shape)[0]]
    )
    assert corner is None
    assert 0 < middle < 1


def test_nothing_is_masked_in_a_volume_that_is_all_tissue(vessels):
    lone_vessel = np.random.default_rng(0).normal(100, 2, (16, 100, 100))
    lone_vessel[:, 45:55, 45:55] = 200
    assert (
        find_tissue(Source.of_array(vessels[0])).share == find_tissue(Source.of_array(lone_vessel)).share == 1
    )


def test_no_labelled_vessel_of_the_real_data_is_masked(shared_data, read):
    for image in (shared_data / "vessels").rglob("*image.*"):
        name = image.name.replace("-image", "-labels").replace("_image", "_label")
        source = open_source(image)
        assert find_tissue(source).within(source.box)[read(image.with_name(name)) > 0].all(), image.name
