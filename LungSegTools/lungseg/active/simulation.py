"""The paper's experiment, with known labels standing in for the annotator."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from lungseg import __version__, progress
from lungseg.active.acquisition import rank_cases
from lungseg.active.classifier import UNLABELLED, Classifier, Pool, fold_of
from lungseg.active.em import Step, can_train, em_step
from lungseg.active.intake import check_cases, check_characteristics
from lungseg.active.metrics import positive_last
from lungseg.active.patients import patients_of
from lungseg.active.records import NewCase
from lungseg.active.rows import build_rows
from lungseg.active.saved_runs import Outcome, Point, Run, SavedRuns
from lungseg.active.settings import Kind, Policy, Settings
from lungseg.active.uncertainty import normalised_entropy
from lungseg.cluster import map_items
from lungseg.errors import InputError

# The controls beside the policies: rounds of pseudo-labels alone, and one training on every label.
SEMI_SUPERVISED = "semi-supervised"
FULL = "full"
TEST_FOLDS = 5


@dataclass(frozen=True)
class Plan:
    """Each seed deals the patients into five folds, and `folds` of them take turns as the test set."""

    arms: tuple[str, ...] = (*map(str, Policy), SEMI_SUPERVISED)
    starts: tuple[float, ...] = (0.05, 0.25, 0.5)
    rounds: int = 10
    seeds: int = 5
    folds: int = TEST_FOLDS
    minutes: float = np.inf
    device: str = "auto"

    def __post_init__(self) -> None:
        if unknown := set(self.arms) - {*Policy, SEMI_SUPERVISED}:
            raise InputError(
                f"'{unknown.pop()}' is not a policy; use {', '.join(Policy)} or {SEMI_SUPERVISED}."
            )
        if not all(0 < start < 1 for start in self.starts):
            raise InputError("A start is a share of the labels between 0 and 1, such as 0.25.")
        if self.rounds < 0 or self.seeds < 1 or not 1 <= self.folds <= TEST_FOLDS:
            raise InputError(f"A simulation needs at least 0 rounds and 1 seed, and 1 to {TEST_FOLDS} folds.")


@dataclass(frozen=True)
class Simulation:
    """For the cases with a known label: `probabilities` (seed, case, class), NaN where a case was not tested.

    The positive class is the last. `labels_used` is the mean over seeds and folds.
    """

    names: list[str]
    patients: np.ndarray
    labels: np.ndarray
    probabilities: dict[Point, np.ndarray]
    labels_used: dict[Point, float]


def simulate(
    cases: Sequence[NewCase],
    settings: Settings,
    plan: Plan,
    *,
    scheduler: str | None = None,
    saved_in: Path | None = None,
) -> Simulation:
    """Cases without a label can be pseudo-labelled, but are never asked about or tested.

    Each finished run is kept in the folder `saved_in`, and taken from there by the same simulation.
    """
    check_cases(cases, settings)
    check_characteristics(cases, settings)
    if len(kinds := {case.source.kind for case in cases}) != 1:
        raise InputError("A simulation takes one kind of case; give a table of nodules or one of scans.")
    kind = kinds.pop()
    rows = build_rows(cases, kind, settings, scheduler=scheduler)
    cases = [cases[index] for index in rows.kept]
    patients = np.array(patients_of(cases))
    labels = np.array(
        [settings.classes.index(c.label) if c.label in settings.classes else UNLABELLED for c in cases]
    )
    if sum(len(set(patients[labels == k])) >= TEST_FOLDS for k in range(len(settings.classes))) < 2:
        raise InputError(
            f"A simulation needs known labels of two classes, each from {TEST_FOLDS} or more patients."
        )
    known = np.flatnonzero(labels != UNLABELLED)
    everyone = Pool(rows.values, labels, fold_of(patients.tolist()))
    replay = partial(_replay, everyone=everyone, patients=patients, kind=kind, settings=settings, plan=plan)
    runs = list(product(range(plan.seeds), range(plan.folds)))
    key = hashlib.sha256(repr((__version__, settings, plan, patients.tolist(), labels.tolist())).encode())
    key.update(rows.values.data)
    saved = saved_in and SavedRuns(saved_in, key.hexdigest()[:12])
    outcomes = {run: outcome for run in runs if saved and (outcome := saved.load(run))}
    if outcomes:
        progress.note(f"Resuming with {len(outcomes)} of {len(runs)} runs done.")
    if waiting := [run for run in runs if run not in outcomes]:
        for run, outcome in map_items(replay, waiting, scheduler=scheduler, stage="Simulating"):
            outcomes[run] = outcome
            if saved:
                saved.save(run, outcome)
    probabilities: dict[Point, np.ndarray] = {}
    labels_used: dict[Point, float] = {}
    shape = plan.seeds, len(known), len(settings.classes)
    for (seed, _), (tested, results) in outcomes.items():
        for point, (used, shares) in results.items():
            probabilities.setdefault(point, np.full(shape, np.nan))[seed, np.searchsorted(known, tested)] = (
                shares
            )
            labels_used[point] = labels_used.get(point, 0) + used / len(runs)
    truth = labels[known]
    for point, shares in probabilities.items():
        probabilities[point], truth = positive_last(shares, labels[known], settings)
    return Simulation([cases[i].name for i in known], patients[known], truth, probabilities, labels_used)


def deal_folds(patients: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """The test fold of each case: patients are shuffled, then dealt out label by label."""
    _, index = np.unique(patients, return_inverse=True)
    highest = np.full(index.max() + 1, UNLABELLED)
    np.maximum.at(highest, index, labels)
    order = np.lexsort((np.random.default_rng(seed).random(len(highest)), highest))
    return (np.argsort(order) % TEST_FOLDS)[index]


def _replay(
    run: Run, everyone: Pool, patients: np.ndarray, kind: Kind, settings: Settings, plan: Plan
) -> Outcome:
    settings = replace(settings, seed=settings.seed + run[0])
    is_test = deal_folds(patients, everyone.labels, settings.seed) == run[1]
    tested = np.flatnonzero(is_test & (everyone.labels != UNLABELLED))
    oracle = Pool(everyone.rows[~is_test], everyone.labels[~is_test], everyone.folds[~is_test])
    random = np.random.default_rng([settings.seed, run[1]])
    results = {}

    def advance(classifier: Classifier, labels: np.ndarray, last: Step | None = None) -> Step:
        return em_step(
            classifier,
            replace(oracle, labels=labels),
            known=last.scores.probabilities if last else None,
            minutes=plan.minutes,
        )

    def tested_with(classifier: Classifier, labels: np.ndarray) -> tuple[int, np.ndarray]:
        return int((labels != UNLABELLED).sum()), classifier.score(everyone.rows[tested]).probabilities

    full = Classifier(settings, kind, device=plan.device)
    advance(full, oracle.labels)
    results[FULL, 1.0, 0] = tested_with(full, oracle.labels)
    for start in plan.starts:
        # Every arm goes on from the same labels and weights, so that their differences are paired.
        first_labels, first = (
            _initial_labels(oracle.labels, start, random),
            Classifier(settings, kind, device=plan.device),
        )
        first_step = advance(first, first_labels)
        for arm in plan.arms:
            classifier, labels, step = copy.deepcopy(first), first_labels.copy(), first_step
            results[arm, start, 0] = tested_with(classifier, labels)
            for number in range(1, plan.rounds + 1):
                if arm != SEMI_SUPERVISED:
                    asked = _ask(Policy(arm), step, np.flatnonzero(labels != oracle.labels), settings, random)
                    labels[asked] = oracle.labels[asked]
                step = advance(classifier, labels, step)
                results[arm, start, number] = tested_with(classifier, labels)
    return tested, results


def _initial_labels(truth: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """A random share of the known labels, and as many more as it takes to have two classes."""
    order = random.permutation(np.flatnonzero(truth != UNLABELLED))
    count = max(round(share * len(order)), 2)
    while count < len(order) and not can_train(truth[order[:count]]):
        count += 1
    labels = np.full(len(truth), UNLABELLED)
    labels[order[:count]] = truth[order[:count]]
    return labels


def _ask(
    policy: Policy, step: Step, waiting: np.ndarray, settings: Settings, random: np.random.Generator
) -> np.ndarray:
    order = rank_cases(
        policy,
        normalised_entropy(step.scores.probabilities[waiting]),
        step.scores.features[waiting],
        threshold=step.threshold,
        batch_size=settings.batch_size,
        random=random,
    )
    return waiting[order[: settings.batch_size]]
