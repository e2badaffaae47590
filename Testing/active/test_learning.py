from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from lungseg.active import metrics
from lungseg.active.acquisition import cold_start, rank_cases
from lungseg.active.classifier import MODEL_KIND, UNLABELLED, Classifier, Pool
from lungseg.active.em import em_step, expectation
from lungseg.active.inputs import row_width
from lungseg.active.settings import Kind, Network, Policy, Settings
from lungseg.active.simulation import deal_folds
from lungseg.active.uncertainty import Calibration, normalised_entropy
from lungseg.errors import InputError
from lungseg.networks.devices import channels_last, mixed_precision
from lungseg.networks.model_file import load_model, save_model


def blobs(count, shares, seed=0, gap=3.0):
    """Rows of the default network's width, in which measure k marks class k."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), count, p=shares)
    rows = random.standard_normal((count, row_width(Kind.NODULE, Network.MEASURES))).astype(np.float32)
    rows[np.arange(count), labels] += gap
    return Pool(rows, labels, np.arange(count) % 5)


def two(risks):
    return np.c_[1 - np.array(risks), risks]


@pytest.mark.parametrize("classes", [2, 3, 9])
def test_entropy_runs_from_0_to_1_for_any_number_of_classes(classes):
    assert normalised_entropy(np.array([np.eye(classes)[0], np.full(classes, 1 / classes)])) == pytest.approx(
        [0, 1]
    )


def test_pseudo_labels_go_to_unlabelled_cases_surer_than_the_labelled_mean():
    labels = np.array([1, 0, UNLABELLED, UNLABELLED, UNLABELLED])
    assert expectation(two([0.999, 0.3, 0.97, 0.02, 0.8]), labels).tolist() == [-1, -1, 1, 0, -1]


def test_calibration_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(-1, 1.5, 4000)
    labels = (random.random(4000) < 1 / (1 + np.exp(-logits))).astype(int)
    overconfident = two(1 / (1 + np.exp(-2 * (logits + 1))))
    fitted = Calibration.fit(overconfident, labels)(overconfident)
    assert np.abs(fitted[:, 1] - 1 / (1 + np.exp(-logits))).mean() < 0.02


def test_a_rare_class_is_learnt_and_its_probability_stays_honest():
    classifier = Classifier(Settings(("a", "b", "c")), Kind.NODULE)
    em_step(classifier, blobs(400, [0.7, 0.24, 0.06]))
    fresh = blobs(3000, [0.7, 0.24, 0.06], seed=1)
    probabilities = classifier.score(fresh.rows).probabilities
    assert (probabilities.argmax(axis=1)[fresh.labels == 2] == 2).mean() > 0.7
    assert probabilities.mean(axis=0) == pytest.approx([0.7, 0.24, 0.06], abs=0.02)


def test_a_later_round_goes_on_from_the_saved_weights_with_pseudo_labels(tmp_path):
    truth = blobs(300, [0.5, 0.5])
    pool = Pool(truth.rows, np.where(np.arange(300) < 40, truth.labels, UNLABELLED), truth.folds)
    classifier = Classifier(Settings(), Kind.NODULE)
    first = em_step(classifier, pool)
    classifier.save(tmp_path / "model.safetensors")
    loaded = Classifier.load(tmp_path / "model.safetensors")
    # A score depends neither on the call nor on the other cases in it.
    assert loaded.score(pool.rows[5:8]).probabilities == pytest.approx(
        first.scores.probabilities[5:8], abs=1e-5
    )
    second = em_step(loaded, pool)
    assert (first.pseudo_labels, second.pseudo_labels > 20) == (0, True)
    assert (pool.labels[40:] == UNLABELLED).all()
    assert metrics.auc(second.scores.probabilities, truth.labels)[0] > 0.93


def test_the_fast_passes_match_plain_dropout():
    classifier = Classifier(Settings(passes=200), Kind.NODULE)
    pool = blobs(60, [0.5, 0.5], gap=1.5)
    em_step(classifier, pool)
    network, rows = classifier.network, torch.from_numpy(pool.rows)
    with torch.no_grad():
        fast = network.logits(network.features(rows), passes=200).softmax(-2)
        network.train()
        plain = torch.stack([network.logits(network.features(rows)).softmax(-2) for _ in range(200)])
    assert (fast.mean(0) - plain.mean(0)).abs().mean() < 0.01
    assert fast.std(0).mean().item() == pytest.approx(plain.std(0).mean().item(), rel=0.15)


def test_a_missing_characteristic_counts_as_the_mean():
    pool = blobs(100, [0.5, 0.5], gap=0)
    ratings = (1 + 4 * pool.labels).astype(np.float32)
    ratings[0] = np.nan
    classifier = Classifier(Settings(characteristics=("margin",)), Kind.NODULE)
    step = em_step(classifier, Pool(np.c_[pool.rows, ratings], pool.labels, pool.folds))
    assert metrics.auc(step.scores.probabilities[1:], pool.labels[1:])[0] > 0.99
    assert np.isfinite(step.scores.probabilities).all()


def test_the_papers_cnn_learns_and_survives_saving(tmp_path):
    labels = np.arange(8) % 2
    images = np.random.default_rng(0).random((8, 16, 32, 32), np.float32) / 10
    images[labels == 1, 4:12, 8:24, 8:24] += 0.7
    classifier = Classifier(Settings(network=Network.CNN), Kind.NODULE)
    classifier.recipe = replace(classifier.recipe, batch=4, first_epochs=25)
    step = em_step(classifier, Pool(images.reshape(8, -1), labels, labels))
    assert metrics.auc(step.scores.probabilities, labels)[0] == 1
    classifier.save(tmp_path / "cnn.safetensors")
    again = Classifier.load(tmp_path / "cnn.safetensors").score(images.reshape(8, -1))
    assert again.probabilities == pytest.approx(step.scores.probabilities, abs=1e-3)


def test_the_resnet_has_34_layers_and_scores_a_scan():
    classifier = Classifier(Settings(network=Network.RESNET34), Kind.SCAN)
    convolutions = [
        m for m in classifier.network.modules() if getattr(m, "kernel_size", 0) in ((3,) * 3, (7,) * 3)
    ]
    assert len(convolutions) + 1 == 34
    rows = np.ones((1, row_width(Kind.SCAN, Network.RESNET34)), np.float32)
    assert classifier.score(rows).probabilities.sum() == pytest.approx(1)


def test_the_resnets_gradients_are_right_in_reduced_precision():
    stages = Classifier(Settings(network=Network.RESNET34), Kind.NODULE).network.trunk[6:8].train()
    batch, target = channels_last(torch.randn(4, 64, 4, 8, 8)), torch.randn(4, 128, 2, 4, 4)
    gradients = []
    for precision in (nullcontext(), mixed_precision(torch.device("cpu"))):
        with precision:
            loss = (stages(batch) * target).sum()
        gradients.append(
            torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(stages.parameters()))])
        )
    assert (gradients[1] - gradients[0]).norm() < 0.2 * gradients[0].norm()


def ranked(policy, entropy, features):
    random = np.random.default_rng(0)
    return rank_cases(
        policy, np.array(entropy), np.c_[features], threshold=0.3, batch_size=2, random=random
    ).tolist()


def test_each_policy_picks_its_own_batch():
    entropy, features = [0.1, 0.99, 0.98, 0.9, 0.7, 0.4], [9, 0, 0.01, 5, 0, 0]
    assert ranked(Policy.ENTROPY, entropy, features) == [1, 2, 3, 4, 5, 0]
    assert ranked(Policy.DIVERSE, entropy, features) == [1, 3, 2, 4, 5, 0]
    assert ranked(Policy.AVERAGE, entropy, features) == [4, 3, 2, 1, 5, 0]
    assert sorted(ranked(Policy.RANDOM, entropy, features)) == list(range(6))


@pytest.mark.parametrize("policy", Policy)
def test_no_case_or_one_case_can_be_ranked(policy):
    assert (ranked(policy, [], []), ranked(policy, [0.1], [1])) == ([], [0])


def test_a_cold_start_covers_every_cluster_first():
    random = np.random.default_rng(0)
    cluster = np.repeat([0, 1, 2], [80, 10, 10])
    rows = np.eye(3)[cluster] * 10 + random.standard_normal((100, 3)) / 10
    order = cold_start(rows, np.arange(5, 100), batch_size=3, random=random)
    assert set(cluster[order[:3]]) == {0, 1, 2}
    assert sorted(order) == list(range(5, 100))


@pytest.mark.parametrize("seed", range(4))
def test_auc_is_the_share_of_pairs_in_order_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    risks, labels, weights = random.integers(0, 6, 40) / 5, np.arange(40) % 2, random.integers(0, 4, 40)
    sick, well = (np.repeat(risks[labels == k], weights[labels == k]) for k in (1, 0))
    expected = (np.sign(sick[:, None] - well).mean() + 1) / 2
    assert metrics.auc(two(risks), labels, weights[None])[0] == pytest.approx(expected)


def test_specificity_counts_false_positives():
    risks, labels = [0.9, 0.2, 0.8, 0.1, 0.1, 0.1], np.array([1, 1, 0, 0, 0, 0])
    assert metrics.sensitivity_and_specificity(two(risks), labels).tolist() == [0.5, 0.75]


def test_test_folds_keep_patients_whole_and_classes_even():
    patients, labels = np.repeat(np.arange(50), 2).astype(str), np.repeat(np.arange(50) < 10, 2).astype(int)
    folds = deal_folds(patients, labels, 3)
    assert (folds[::2] == folds[1::2]).all()
    assert np.bincount(folds[labels == 1]).tolist() == [4] * 5


def test_a_perfect_score_on_a_few_cases_has_a_wide_interval():
    labels = np.arange(8) % 2
    result = metrics.performance(two(labels), labels, list("abcdefgh"))
    assert (result.auc, result.auc_low < 0.5) == (1, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda settings: settings["study"].update(network="resnet34"), "do not fit"),
        (lambda settings: settings.update(input_version=99), "newer"),
        (lambda settings: settings.pop("calibration"), "damaged"),
    ],
)
def test_a_model_whose_description_is_wrong_is_refused(tmp_path, change, message):
    Classifier(Settings(), Kind.NODULE).save(path := tmp_path / "model.safetensors")
    tensors, settings = load_model(path, MODEL_KIND)
    change(settings)
    save_model(path, MODEL_KIND, tensors, settings)
    with pytest.raises(InputError, match=message):
        Classifier.load(path)
