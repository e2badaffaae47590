"""A round: learn from the labels so far, score every case and put the queue in a new order."""

import time
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from sqlite3 import Connection

import numpy as np

from lungseg import progress
from lungseg.active.acquisition import cold_start, rank_cases
from lungseg.active.classifier import UNLABELLED, Classifier, Pool, fold_of
from lungseg.active.em import can_train, em_step
from lungseg.active.metrics import gain, performance
from lungseg.active.patients import link_earlier_cases
from lungseg.active.records import Gain, Round
from lungseg.active.rows import build_rows, locked_cache
from lungseg.active.settings import Kind
from lungseg.active.study import Member, Ranking, Study
from lungseg.active.uncertainty import normalised_entropy
from lungseg.errors import InputError
from lungseg.networks.devices import choose_device

# A model is compared with the latest one that had at most this share of its labels.
EARLIER_SHARE = 2 / 3


@dataclass(frozen=True)
class RoundOptions:
    """`fresh` trains from scratch; `minutes` limits the training; `scheduler` reads the images."""

    fresh: bool = False
    minutes: float = np.inf
    device: str = "auto"
    scheduler: str | None = None


def run_round(study: Study, options: RoundOptions = RoundOptions()) -> list[Round]:
    """One round for each kind of case. Annotators can go on working, and a killed round changes nothing."""
    if not (kinds := study.kinds()):
        raise InputError("The study has no cases yet; add some first.")
    choose_device(options.device)
    rounds, failures = [], []
    with locked_cache(study.folder) as cache:
        link_earlier_cases(study)
        number = study.next_round()
        for kind in kinds:
            start = time.monotonic()
            try:
                ranking = _rank_kind(study, kind, number, cache, options)
            except InputError as error:
                failures.append(error)
                continue
            if ranking is None:
                progress.note(f"The {kind}s keep their order: nothing that it depends on has changed.")
                continue
            rounds.append(replace(ranking.round, seconds=round(time.monotonic() - start, 2)))
            study.record(replace(ranking, round=rounds[-1]))
    if failures and not rounds:
        raise failures[0]
    for failure in failures:
        progress.note(str(failure))
    return rounds


def _rank_kind(
    study: Study, kind: Kind, number: int, cache: Connection, options: RoundOptions
) -> Ranking | None:
    last_label, members = study.last_label(), study.members(kind)
    done = Round(number, kind, sum(member.label is not None for member in members), last_label)
    if kind == Kind.REGION:
        from lungseg.active.regions import rank_regions

        return rank_regions(study, members, done, minutes=options.minutes, device=options.device)
    if kind == Kind.CHEST:
        from lungseg.active.chests import rank_chests

        return rank_chests(study, members, done)
    members.sort(key=lambda member: member.is_test or member.is_unsettled)
    rows = build_rows(members, kind, study.settings, cache=cache, scheduler=options.scheduler)
    refusals = {members[index].id: text for index, text in rows.refusals.items()}
    ranking = _rank(study, [members[index] for index in rows.kept], rows.values, refusals, done, options)
    # What is no nodule gets no score. A reader may know better, so it stays, at the end of the queue.
    return replace(
        ranking,
        order=[*(n for n in ranking.order if n not in refusals), *refusals],
        entropy={n: entropy for n, entropy in ranking.entropy.items() if n not in refusals},
        remarks=refusals,
        problems={members[index].id: text for index, text in rows.problems.items()},
    )


def _rank(
    study: Study,
    members: Sequence[Member],
    values: np.ndarray,
    refused: Container[int],
    done: Round,
    options: RoundOptions,
) -> Ranking:
    settings = study.settings
    ids = np.array([member.id for member in members])
    labels = np.array([settings.classes.index(m.label) if m.label else UNLABELLED for m in members])
    patients = np.array([member.patient_key for member in members])
    # The members that can be learnt from come first. The rest are cut off before anything is learnt or ranked.
    size = sum(not member.is_test and not member.is_unsettled for member in members)
    is_nodule = np.array([member.id not in refused for member in members[:size]], bool)
    pool = Pool(values[:size], labels[:size], fold_of(patients[:size].tolist()), is_nodule)
    waiting = np.flatnonzero((pool.labels == UNLABELLED) & is_nodule)
    done = replace(done, labels=int(np.count_nonzero(pool.labels != UNLABELLED)), cases=size)
    random = np.random.default_rng([settings.seed, done.number])
    if not can_train(pool.labels):
        order = cold_start(pool.rows, waiting, batch_size=settings.batch_size, random=random)
        return Ranking(done, ids[order].tolist(), readable=ids.tolist())

    classifier = _classifier_to_train(study, done, options)
    from_scratch = not classifier.is_trained
    known = None if from_scratch else study.probabilities(ids[:size].tolist())
    step = em_step(classifier, pool, known=np.array(known) if known else None, minutes=options.minutes)
    probabilities = step.scores.probabilities
    if size < len(members):
        probabilities = np.vstack([probabilities, classifier.score(values[size:]).probabilities])
    entropy = normalised_entropy(probabilities)
    order = rank_cases(
        settings.policy,
        entropy[waiting],
        step.scores.features[waiting],
        threshold=step.threshold,
        batch_size=settings.batch_size,
        random=random,
    )
    model = f"models/{done.kind}-{done.number:04}.safetensors"
    classifier.save(study.folder / model)
    tested = size + np.flatnonzero(labels[size:] != UNLABELLED)
    truth = labels[tested], patients[tested].tolist()
    figures = performance(probabilities[tested], *truth, settings)
    done = replace(
        done,
        pseudo_labels=step.pseudo_labels,
        threshold=round(step.threshold, 4),
        model=model,
        from_scratch=from_scratch,
        performance=figures,
        gain=_gain(study, done, values[tested], probabilities[tested], *truth, options) if figures else None,
    )
    return Ranking(
        done,
        ids[waiting[order]].tolist(),
        readable=ids.tolist(),
        entropy=dict(zip(ids.tolist(), entropy.tolist(), strict=True)),
        probabilities=dict(zip(ids.tolist(), probabilities.round(6).tolist(), strict=True)),
        learnt={member.id: member.label for member in members[:size] if member.label},
    )


def _gain(
    study: Study,
    done: Round,
    rows: np.ndarray,
    probabilities: np.ndarray,
    labels: np.ndarray,
    patients: Sequence[str],
    options: RoundOptions,
) -> Gain | None:
    """What the latest labels have brought, from an earlier model on today's test cases."""
    for earlier in reversed(study.rounds(done.kind)):
        file = study.folder / str(earlier.model)
        if earlier.model and earlier.labels <= EARLIER_SHARE * done.labels and file.exists():
            then = Classifier.load(file, device=options.device).score(rows).probabilities
            return gain(probabilities, then, labels, patients, earlier.labels)
    return None


def _classifier_to_train(study: Study, done: Round, options: RoundOptions) -> Classifier:
    """The last model, unless the study has outgrown it or taken back a label that it learnt.

    A few epochs would not take in labels that have more than doubled, and its inputs are standardised on the
    cases that there were when it began.
    """
    trained = [earlier for earlier in study.rounds(done.kind) if earlier.model]
    if trained and not options.fresh and not study.has_unlearnt(done.kind):
        last, begun = trained[-1], [earlier for earlier in trained if earlier.from_scratch][-1]
        file = study.folder / str(last.model)
        if not file.exists():
            progress.note(f"{last.model} is missing, so this round trains from scratch.")
        elif done.labels <= 2 * last.labels and done.cases <= 2 * begun.cases:
            return Classifier.load(file, device=options.device)
    return Classifier(study.settings, done.kind, device=options.device)
