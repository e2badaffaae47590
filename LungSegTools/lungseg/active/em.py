"""One round of ASEM-CAD's expectation maximisation."""

from dataclasses import dataclass

import numpy as np

from lungseg.active.classifier import UNLABELLED, Classifier, Pool, Scores
from lungseg.active.uncertainty import normalised_entropy


@dataclass(frozen=True)
class Step:
    """The pool's scores after a round, their entropy threshold, and the pseudo-labels it used."""

    scores: Scores
    threshold: float
    pseudo_labels: int = 0


def can_train(labels: np.ndarray) -> bool:
    return len(np.unique(labels[labels != UNLABELLED])) >= 2


def entropy_threshold(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Equation 8 of the paper, over the cases that a person labelled."""
    return float(normalised_entropy(probabilities[labels != UNLABELLED]).mean())


def expectation(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The likeliest class of each unlabelled case whose entropy is below the threshold, else UNLABELLED."""
    sure = normalised_entropy(probabilities) < entropy_threshold(probabilities, labels)
    return np.where(sure & (labels == UNLABELLED), probabilities.argmax(axis=1), UNLABELLED)


def em_step(
    classifier: Classifier, pool: Pool, *, known: np.ndarray | None = None, minutes: float = np.inf
) -> Step:
    """Train a new classifier on the labels alone, or go on training one with pseudo-labels as well.

    Pseudo-labels are drawn afresh in each round and never leave this function. `known` are the classifier's
    present probabilities for the pool, if the caller has them.
    """
    pseudo_labels = np.full(len(pool.labels), UNLABELLED)
    if classifier.is_trained:
        pseudo_labels = expectation(
            classifier.score(pool.rows).probabilities if known is None else known, pool.labels
        )
        pseudo_labels = np.where(pool.may_guess, pseudo_labels, UNLABELLED)
    classifier.fit(pool, pseudo_labels, minutes=minutes)
    scores = classifier.score(pool.rows)
    threshold = entropy_threshold(scores.probabilities, pool.labels)
    return Step(scores, threshold, int(np.count_nonzero(pseudo_labels != UNLABELLED)))
