"""ROC curves, AUC and their intervals. Intervals resample patients, since a patient's nodules are alike."""

from collections.abc import Sequence

import numpy as np

from lungseg.active.records import Gain, Performance
from lungseg.active.settings import Settings

RESAMPLES = 1000
# Curves are compared and averaged at these false positive rates.
ROC_GRID = np.linspace(0, 1, 201)


def patient_weights(patients: Sequence[str]) -> np.ndarray:
    """How often each case is in each resample, (1 + RESAMPLES, case). Row 0 is the sample itself."""
    names, index = np.unique(patients, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    return np.vstack([np.ones(len(index), np.float32), draws.astype(np.float32)[:, index]])


def auc(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The area under the ROC curve for each row of `weights`; NaN for a resample that lacks a class."""
    areas = []
    for positive in _positive_classes(probabilities, labels):
        false, true = _rates(probabilities[:, positive], labels == positive, weights)
        areas.append(np.trapezoid(true, false, axis=1))
    return np.mean(areas, axis=0)


def roc_curve(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The true positive rate at each of ROC_GRID."""
    rates = [_rates(probabilities[:, k], labels == k, None) for k in _positive_classes(probabilities, labels)]
    return np.mean([np.interp(ROC_GRID, false[0], true[0]) for false, true in rates], axis=0)


def sensitivity_and_specificity(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Both, for each row of `weights` if given, when the likeliest class is taken.

    No cut-off is tuned on the cases that it is judged on.
    """
    guesses, classes = probabilities.argmax(axis=1), _positive_classes(probabilities, labels)
    each = np.ones(len(labels)) if weights is None else weights

    def rate(right: np.ndarray, among: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return each @ (right & among) / (each @ among)

    return np.mean(
        [[rate(guesses == k, labels == k), rate(guesses != k, labels != k)] for k in classes], axis=0
    )


def wilson(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share of `count` cases, which has a width even at 0 and 1."""
    spread = 1.96**2 / count
    half = np.sqrt(max(spread * share * (1 - share), 0) + spread**2 / 4)
    return float((share + spread / 2 - half) / (1 + spread)), float(
        (share + spread / 2 + half) / (1 + spread)
    )


def positive_last(
    probabilities: np.ndarray, labels: np.ndarray, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """The same, with the classes in the order that the figures here assume."""
    is_first = settings.positive == settings.classes[0]
    return (probabilities[..., ::-1], 1 - labels) if is_first else (probabilities, labels)


def with_interval(resampled: np.ndarray) -> tuple[float, float, float]:
    """A figure for each row of `patient_weights` as its value and 95% interval."""
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return float(resampled[0]), float(low), float(high)


def performance(
    probabilities: np.ndarray, labels: np.ndarray, patients: Sequence[str], settings: Settings = Settings()
) -> Performance | None:
    """None unless the cases hold at least two classes."""
    if len(np.unique(labels)) < 2:
        return None
    probabilities, labels = positive_last(probabilities, labels, settings)
    weights, counts = patient_weights(patients), np.unique(labels, return_counts=True)[1]
    area, low, high = np.round(with_interval(auc(probabilities, labels, weights)), 4).tolist()
    # Resampling a few perfectly ranked cases shows no doubt. Yet a model of AUC a ranks n separate pairs
    # rightly with chance a**n, so n pairs cannot vouch for more than this.
    low = min(low, round(0.025 ** (1 / int(counts.min())), 4))
    is_pair = probabilities.shape[1] == 2
    rates = []
    sizes = counts[::-1] if is_pair else [counts.min() * len(counts)] * 2
    for resampled, size in zip(
        sensitivity_and_specificity(probabilities, labels, weights), sizes, strict=True
    ):
        rate, *bounds = with_interval(resampled)
        bounds += wilson(rate, int(size))
        rates.append(np.round([rate, min(bounds), max(bounds)], 4).tolist())
    roc = [[0.0, 0.0], *np.c_[ROC_GRID, roc_curve(probabilities, labels)].round(4).tolist()]
    positive = (settings.positive or settings.classes[1]) if is_pair else ""
    (sensitivity, least, most), (specificity, lowest, highest) = rates
    ends = least, most, lowest, highest
    return Performance(
        len(labels), area, low, high, sensitivity, specificity, roc, *ends, positive, int(counts.min())
    )


def gain(
    now: np.ndarray, earlier: np.ndarray, labels: np.ndarray, patients: Sequence[str], since_labels: int
) -> Gain:
    """From two models' probabilities for the same cases."""
    weights = patient_weights(patients)
    change = auc(now, labels, weights) - auc(earlier, labels, weights)
    return Gain(since_labels, *np.round(with_interval(change), 4).tolist())


def _positive_classes(probabilities: np.ndarray, labels: np.ndarray) -> list[int]:
    return [1] if probabilities.shape[1] == 2 else np.unique(labels).tolist()


def _rates(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray | None) -> list[np.ndarray]:
    """False and true positive rates, (resample, cut-off), as the cut-off falls past each distinct score."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    weights = np.ones((1, len(order))) if weights is None else weights[:, order]
    counts = [np.cumsum(weights * members, axis=1)[:, ends] for members in (~truth[order], truth[order])]
    with np.errstate(invalid="ignore"):
        return [np.pad(count / count[:, -1:], ((0, 0), (1, 0))) for count in counts]
