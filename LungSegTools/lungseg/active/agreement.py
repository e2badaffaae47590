"""How well the readers agree, and how much each has done."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from lungseg.active.metrics import patient_weights, wilson
from lungseg.active.schema import IMPORTED
from lungseg.active.settings import DONE
from lungseg.active.study import Study


@dataclass(frozen=True)
class Agreement:
    """Of blind readings. `kappa` is Cohen's for two `readers` and Fleiss's for more, with its 95% interval.

    It is None while every answer is the same, since chance would then do as well.
    """

    readers: tuple[str, ...]
    cases: int
    agreeing: float
    kappa: float | None = None
    kappa_low: float | None = None
    kappa_high: float | None = None


@dataclass(frozen=True)
class Workload:
    """One reader's. Times run from taking a case to labelling it, and so leave out labels given without."""

    annotator: str
    cases: int
    cannot_tell: int
    adjudications: int
    timed: int
    median_seconds: float | None
    total_minutes: float | None


def agreements(study: Study) -> list[Agreement]:
    """That of all readers together and, if there are more than two, of each pair; empty without double readings."""
    answers, patients = _blind_answers(study)
    readers = sorted({name for given in answers for name in given})
    groups = [tuple(readers), *(combinations(readers, 2) if len(readers) > 2 else ())]
    found = (agreement_of(answers, patients, group) for group in groups)
    return [agreement for agreement in found if agreement]


def agreement_of(
    answers: Sequence[Mapping[str, str]], patients: Sequence[str], readers: tuple[str, ...]
) -> Agreement | None:
    """From each case's label by reader, over the cases that two or more of `readers` have read."""
    shared = [n for n, given in enumerate(answers) if len(given.keys() & readers) > 1]
    if not shared:
        return None
    labels = sorted({label for n in shared for label in answers[n].values()})
    # Of shape (case, reader, label).
    votes = np.array(
        [[[answers[n].get(name) == label for label in labels] for name in readers] for n in shared]
    )
    counts = votes.sum(axis=1)
    given = counts.sum(axis=1)
    agreeing = (counts * (counts - 1)).sum(axis=1) / (given * (given - 1))
    weights = patient_weights([patients[n] for n in shared]).astype(float)
    weights /= weights.sum(axis=1, keepdims=True)
    if len(readers) == 2:
        chance = ((weights @ votes[:, 0]) * (weights @ votes[:, 1])).sum(axis=1)
    else:
        chance = ((weights @ (counts / given[:, None])) ** 2).sum(axis=1)
    observed, is_defined = weights @ agreeing, chance < 1 - 1e-9
    if not is_defined[0]:
        return Agreement(readers, len(shared), round(float(observed[0]), 4))
    kappas = ((observed - chance) / np.maximum(1 - chance, 1e-9))[is_defined]
    # Resampling a few cases on which all agree shows no doubt, so the interval of that share joins it.
    counted = (np.array(wilson(observed[0], len(shared))) - chance[0]) / (1 - chance[0])
    ends = np.r_[np.percentile(kappas, [2.5, 97.5]), counted].clip(-1, 1)
    return Agreement(
        readers, len(shared), *np.round([observed[0], kappas[0], ends.min(), ends.max()], 4).tolist()
    )


def workloads(study: Study) -> list[Workload]:
    rows = study.database.run(
        """SELECT annotator, count(DISTINCT CASE WHEN NOT adjudication THEN case_id END),
            count(DISTINCT CASE WHEN label = 'cannot tell' AND NOT adjudication THEN case_id END),
            count(DISTINCT CASE WHEN adjudication THEN case_id END), group_concat(seconds)
        FROM labels WHERE undone_at IS NULL AND annotator != ? GROUP BY annotator ORDER BY annotator""",
        IMPORTED,
    )
    found = []
    for name, cases, unsure, decided, times in rows:
        seconds = np.array(times.split(",") if times else [], float)
        median, total = (float(np.median(seconds)), round(seconds.sum() / 60, 1)) if times else (None, None)
        found.append(Workload(name, cases, unsure, decided, len(seconds), median, total))
    return found


def _blind_answers(study: Study) -> tuple[list[dict[str, str]], list[str]]:
    """A reading that was withdrawn and given again in the knowledge of another counts as it first was."""
    rows = study.database.run(
        """SELECT case_id, patient_key, annotator, given.label,
            (SELECT annotator FROM labels WHERE annotator = given.annotator LIMIT 1) AS spelling
        FROM labels AS given JOIN cases ON cases.id = case_id
        WHERE blind AND readings > 1 AND removed IS NULL AND given.label != ? AND (undone_at IS NULL OR EXISTS (
            SELECT 1 FROM labels WHERE case_id = given.case_id AND annotator = given.annotator AND NOT blind
            AND NOT adjudication AND undone_at IS NULL))
        ORDER BY given.id""",
        DONE if DONE not in study.settings.classes else "",
    )
    answers: dict[tuple[int, str], dict[str, str]] = defaultdict(dict)
    for case_id, patient, _, label, name in rows:
        answers[case_id, patient][name] = label
    shared = {key: given for key, given in answers.items() if len(given) > 1}
    return list(shared.values()), [patient for _, patient in shared]
