import numpy as np
import pytest
import tifffile
import torch

from lungseg import progress
from lungseg.errors import InputError
from lungseg.networks import training
from lungseg.vessels.classes import BACKGROUND, PRESUMED, UNKNOWN, VESSEL
from lungseg.vessels.labels import scan_labels
from lungseg.vessels.learning.examples import Crop, labelled_crops
from lungseg.vessels.learning.fitting import choose_architecture
from lungseg.vessels.learning.grey_levels import GreyLevels
from lungseg.vessels.learning.missed import MissedVessels
from lungseg.vessels.learning.model import Model
from lungseg.vessels.learning.network import VesselNet
from lungseg.vessels.learning.objectives import Objective, segmentation_loss
from lungseg.vessels.learning.options import Method, Options
from lungseg.vessels.learning.sampling import Sampler
from lungseg.vessels.prediction import predict_region
from lungseg.vessels.stores.source import Source
from lungseg.vessels.training import train_model

PLAIN = GreyLevels(0, 1)


def sampler_of(crop, patch=(16, 16, 16), vessel_share=1):
    return Sampler(
        [crop], [], patch=patch, vessel_share=vessel_share, isotropic=True, rng=np.random.default_rng(0)
    )


def predicted(model, image):
    return (
        predict_region(model.predictor(), image, model.levels[0], image.box, step=model.step_for(image)) > 127
    )


def test_the_default_method_finds_vessels_on_slices_it_never_saw(model_file, vessels, sparse_labels, dice):
    unseen = sparse_labels == UNKNOWN
    found = predicted(Model.load(model_file), Source.of_array(vessels[0]))
    assert dice(found[unseen], vessels[1][unseen]) > 0.8


def test_unannotated_voxels_give_no_gradient():
    logits, known = torch.zeros(10, requires_grad=True), torch.arange(10) < 4
    segmentation_loss(logits, torch.arange(10) < 2, known).backward()
    assert logits.grad.sign().tolist() == [-1, -1, 1, 1, 0, 0, 0, 0, 0, 0]


def test_augmented_patches_hold_a_vessel_and_keep_labels_on_their_voxels(vessels):
    crop = Crop(vessels[1] * np.float32(4), PLAIN, (2 - vessels[1]).astype(np.uint8))
    images, labels, lines = sampler_of(crop).draw(100, 0, spent=0)
    assert (labels == VESSEL).any(axis=(1, 2, 3)).all()
    assert (labels[lines > 0] == VESSEL).all()
    assert ((images[:, 0] > 2) == (labels == VESSEL)).mean(axis=(1, 2, 3)).min() > 0.96


def test_a_thin_vessel_is_drawn_far_more_often_than_its_share_of_voxels():
    labels = np.full((16, 32, 96), BACKGROUND, np.uint8)
    labels[:, 4:28, 4:28] = labels[:, 15:17, 80:82] = VESSEL
    drawn = sampler_of(Crop(labels, PLAIN, labels)).draw(100, 0, spent=0).labels
    assert ((drawn == VESSEL).mean(axis=(1, 2, 3)) < 0.05).mean() > 0.15


def test_local_contrast_ignores_the_brightness_and_the_gain_of_a_place():
    grey = np.random.default_rng(0).normal(size=(1, 40, 40)).astype(np.float32)
    plain, changed = (Crop(each, PLAIN).inputs(np.s_[0:1, 3:30, 5:33]) for each in (grey, 2 * grey + 1))
    assert np.allclose(plain[1], changed[1], atol=0.03)


def test_thick_slices_are_learnt_one_by_one_with_their_neighbours(vessels):
    crops = [Crop(vessels[0][::step], GreyLevels(30_000, 1000), 2 - vessels[1][::step]) for step in (1, 6)]
    assert [choose_architecture([crop], Options())["neighbours"] for crop in crops] == [False, True]


@pytest.mark.parametrize(
    "options",
    [Options(fixed_threshold=True), Options(), Options(method=Method.MISMATCH)],
    ids=["fixed", "variational", "mismatch"],
)
def test_unlabelled_voxels_add_to_the_loss_only_after_the_warm_up(vessels, sparse_labels, options):
    torch.manual_seed(0)
    network = VesselNet(mismatch=options.method == Method.MISMATCH)
    network.shift_logits(2)
    batch = sampler_of(Crop(vessels[0], GreyLevels(30_000, 1000), sparse_labels)).draw(2, 0, spent=0)

    class Fixed:
        def draw(self, *_, **__):
            return batch

    early, late = (Objective(network, Fixed(), options, 2)(spent) for spent in (0, 0.9))
    assert early == Objective(network, Fixed(), Options(method=Method.SUPERVISED), 2)(0.9)
    assert late > early
    late.backward()
    assert all(decoder.head.weight.grad.any() for decoder in network.decoders)
    # At its prior the KL term is flat, so this gradient comes from the labels.
    assert (network.threshold.bias.grad is not None and network.threshold.bias.grad[0] != 0) == (
        options == Options()
    )


@pytest.mark.parametrize(("unpainted", "excused"), [(4, True), (1, False)])
def test_presumed_background_is_doubted_only_when_much_of_it_looks_like_vessel(unpainted, excused):
    labels, logits = (
        torch.full((1, 1, 1, 40), PRESUMED, dtype=torch.uint8),
        torch.full((1, 1, 1, 1, 40), -5.0),
    )
    labels[..., 5:9], labels[..., 30] = VESSEL, BACKGROUND
    logits[..., 5:10] = logits[..., 30] = logits[..., 20 : 20 + unpainted] = 5
    missed = MissedVessels(torch.zeros(2))
    assert torch.equal(missed.excused(labels, logits, 0.2), labels)
    torch.manual_seed(0)
    shares = (missed.excused(labels.repeat(200, 1, 1, 1), logits, 0.5) == UNKNOWN).float().mean(0).flatten()
    assert shares.nonzero().flatten().tolist() == [20, 21, 22, 23] * excused
    assert shares.max() < 0.9


def test_labels_beyond_the_memory_limit_are_sampled():
    labels = np.zeros((4, 1024, 1024), np.uint8)
    labels[1], labels[1, 700:710, 300:310] = BACKGROUND, VESSEL
    source = Source.of_array(labels)
    crops = labelled_crops(source, scan_labels(source), PLAIN, voxels=500_000, rng=np.random.default_rng(0))
    assert 250_000 < sum(crop.image.size for crop in crops) <= 500_000
    assert any((crop.labels == VESSEL).any() for crop in crops)


@pytest.mark.parametrize("slices", [1, 5])
def test_a_volume_thinner_than_a_patch(vessels, dice, slices):
    image, truth = (array[18 : 18 + slices] for array in vessels)
    model = train_model([(Source.of_array(image), Source.of_array(truth))], Options(steps=60))
    assert dice(predicted(model, Source.of_array(image)), truth) > 0.7


def test_a_coarsened_network_answers_on_the_image_s_own_grid(vessels, sparse_labels, dice):
    image, labels = (np.kron(array, np.ones((2, 2, 2), array.dtype)) for array in (vessels[0], sparse_labels))
    labels[1::2] = UNKNOWN
    source = Source.of_array(image, voxel_um=1)
    model = train_model(
        [(source, Source.of_array(labels))], Options(steps=30, coarsen=2, method=Method.SUPERVISED)
    )
    assert model.voxel_um == (2, 2, 2)
    assert dice(predicted(model, source)[::2, ::2, ::2], vessels[1]) > 0.65


@pytest.fixture
def files(tmp_path, vessels, sparse_labels):
    for name, array in {
        "image": vessels[0],
        "labels": sparse_labels,
        "truth": vessels[1] * np.uint8(255),
    }.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", array)
    return tmp_path / "image.tif", tmp_path / "labels.tif", tmp_path / "truth.tif"


def test_fine_tuning_on_two_volumes_with_validation_writes_curves(tmp_path, lungseg, files, model_file):
    image, labels, truth = files
    arguments = "--from", model_file, "--validation", image, truth, "--unlabelled", image, "--steps", 4
    outcome = lungseg(
        "vessels", "train", image, labels, image, labels, "-o", tmp_path / "m.safetensors", *arguments
    )
    assert float(outcome.out.split("validation Dice")[1]) > 0.7
    assert len((tmp_path / "m-curves.csv").read_text().splitlines()) == 5
    assert (tmp_path / "m-curves.png").exists()


def test_an_interrupted_training_resumes(tmp_path, files, monkeypatch):
    monkeypatch.setattr("lungseg.vessels.training.Checkpoint", lambda *given: training.Checkpoint(*given, 0))
    arguments, shares = ([files[:2]], Options(method=Method.MISMATCH, steps=4)), []

    def interrupt(text, share):
        if text == "Training":
            shares.append(share)
            if len(shares) == 3:
                raise KeyboardInterrupt

    with progress.listening(interrupt):
        with pytest.raises(KeyboardInterrupt):
            train_model(*arguments, checkpoint=tmp_path / "checkpoint")
        assert len(train_model(*arguments, checkpoint=tmp_path / "checkpoint").losses) == 4
    assert shares == [0, 0.25, 0.5, 0.5, 0.75]


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (["--minutes", 0], "Minutes must be above 0"),
        (["--device", "tpu"], "not available"),
        (["--method", "mismatch", "--fixed-threshold"], "needs the method segpl"),
        (["odd.tif"], "in pairs"),
        (["--from", "missing.safetensors"], "not a lungseg model"),
    ],
)
def test_mistakes_are_one_sentence(tmp_path, lungseg, files, extra, cause):
    outcome = lungseg("vessels", "train", *files[:2], "-o", tmp_path / "m.safetensors", *extra)
    assert outcome.code == 2
    assert cause in outcome.err


def test_swapped_arguments_and_a_blank_image_are_refused(files):
    with pytest.raises(InputError, match="not labels"):
        train_model([files[1::-1]])
    with pytest.raises(InputError, match="blank"):
        train_model([(Source.of_array(np.zeros((40, 72, 72))), files[1])])
