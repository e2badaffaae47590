"""Teaching the chest models from a study's reviewed cases, and adopting what does better."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from lungseg import progress
from lungseg.active.chests import update_ranking
from lungseg.active.database import now
from lungseg.active.rows import locked_cache
from lungseg.active.settings import Kind
from lungseg.active.study import Member, Study
from lungseg.active.trials import HELD_OUT, MIN_TO_JUDGE, MIN_TO_TRAIN, Trial
from lungseg.bronchi.case import Case
from lungseg.bronchi.case_file import read_case
from lungseg.bronchi.names.learning import ReviewedTree, learn_priors
from lungseg.bronchi.names.priors import Priors
from lungseg.errors import InputError
from lungseg.export.source import open_ct, read_source
from lungseg.imaging.resample import resample, upright
from lungseg.imaging.volume import Volume
from lungseg.networks import taught

# Enough steps to move a border for good, and too few to forget the lungs that the network began with.
LOBE_STEPS = 120
_COMPARED_MM = 3.0


def teach(study: Study, *, minutes: float = np.inf, device: str = "auto") -> list[Trial]:
    """Teach the naming costs and the lobe network, and adopt on this computer each that does better.

    Each starts from the built-in model and is judged against the one in use, on patients that it has not seen.
    """
    update_ranking(study)
    with locked_cache(study.folder):
        training, held_out = split_reviewed(study)
        trees, has_new_borders = {}, False
        for member in progress.track([*training, *held_out], "Reading the reviewed cases"):
            case = _read(member)
            trees[member.id] = ReviewedTree(case.tree, case.naming.names)
            has_new_borders |= member in training and bool(case.corrected_lobes or case.moves)
        number = 1 + len(study.trials()) // len(taught.PARTS)
        files = {part: study.folder / f"models/{part}-{number:04}{end}" for part, end in taught.PARTS.items()}
        trials = [
            try_names([trees[m.id] for m in training], [trees[m.id] for m in held_out], files["names"]),
            _try_lobes(training, held_out, files["lobes"], minutes, device)
            if has_new_borders
            else Trial("lobes", reason="No border between lobes was corrected in the cases to learn from."),
        ]
        trials = [t if t.reason else replace(t, model=f"models/{files[t.part].name}") for t in trials]
        with study.database.transaction():
            study.database.run_many(
                "INSERT INTO teachings VALUES (?, ?)",
                [(now(), json.dumps(asdict(trial))) for trial in trials],
            )
            for trial in trials:
                if trial.is_better:
                    taught.adopt(trial.part, files[trial.part])
    return trials


def split_reviewed(study: Study) -> tuple[list[Member], list[Member]]:
    """The reviewed chests to learn from and those to judge by. Patients take turns in the order of review."""
    first = dict(map(tuple, study.database.run("SELECT case_id, min(id) FROM labels GROUP BY case_id")))
    reviewed = sorted((m for m in study.members(Kind.CHEST) if m.label), key=lambda member: first[member.id])
    patients = list(dict.fromkeys(member.patient_key for member in reviewed))
    held = set(patients[HELD_OUT])
    if len(held) < MIN_TO_JUDGE or len(patients) - len(held) < MIN_TO_TRAIN:
        needed = HELD_OUT.start + 1 + HELD_OUT.step * (MIN_TO_JUDGE - 1)
        raise InputError(
            f"Teaching needs the reviewed chests of {needed} patients, so that {MIN_TO_JUDGE} can judge the result, "
            f"and the study has {len(patients)}; review more."
        )
    return [m for m in reviewed if m.patient_key not in held], [m for m in reviewed if m.patient_key in held]


def try_names(training: Sequence[ReviewedTree], held_out: Sequence[ReviewedTree], file: Path) -> Trial:
    progress.report("Teaching the names")
    priors, present = learn_priors(training), Priors.in_use()
    if not priors.lobes:
        return Trial(
            "names", reason="No other costs name the cases to learn from better than the built-in ones."
        )
    priors.write(file)
    before, after = ([reviewed.error(each) for reviewed in held_out] for each in (present, priors))
    return Trial("names", len(training), before, after)


def lobe_error(found: Volume, reviewed: Volume) -> float:
    """The share of the lung that lies in another lobe than the reviewed one."""
    truth = upright(reviewed.trimmed(), _COMPARED_MM)
    labels = resample(found, truth.grid).array
    return float((labels != truth.array)[(labels > 0) & (truth.array > 0)].mean())


def _try_lobes(
    training: Sequence[Member], held_out: Sequence[Member], file: Path, minutes: float, device: str
) -> Trial:
    from lungseg.chest.learning.lobe_examples import examples_seen_in
    from lungseg.chest.learning.lobes import fine_tune_lobes
    from lungseg.chest.stages import Models, Stages
    from lungseg.networks.devices import choose_device
    from lungseg.networks.training import Budget

    choose_device(device)
    training, held_out = (list(filter(_has_ct, members)) for members in (training, held_out))
    if len(training) < MIN_TO_TRAIN or len(held_out) < MIN_TO_JUDGE:
        return Trial(
            "lobes", reason="Too few of the CTs are on this computer; run `lungseg batch` on them here."
        )
    examples = []
    for case, lobes, ct in _with_cts(training, "Finding the reviewed cases' fissures"):
        with progress.listening(None):
            examples += examples_seen_in(ct, lobes, case.tree, device=device)
    fine_tune_lobes(examples, file, Budget(LOBE_STEPS, minutes), device=device, patients=len(training))
    before, after = list[float](), list[float]()
    for case, lobes, ct in _with_cts(held_out, "Comparing the lobe models"):
        for errors, model in ((before, str(taught.in_use("lobes") or "auto")), (after, str(file))):
            models = Models(lobes=model, device=device)
            stages = Stages(ct, models, supplied_airways=case.airways, resected=case.resected or None)
            with progress.listening(None):
                errors.append(lobe_error(stages.lobes, lobes))
    return Trial("lobes", len(training), before, after)


def _has_ct(member: Member) -> bool:
    source = read_source(member.source.image)
    if not (found := bool(source and source.path and source.path.exists())):
        progress.note(f"The CT of {member.name} is not on this computer, so the lobes do without it.")
    return found


def _with_cts(members: Sequence[Member], stage: str) -> Iterator[tuple[Case, Volume, Volume]]:
    """One at a time, so that memory does not grow with the study."""
    for member in progress.track(members, stage):
        case = _read(member)
        if case.lobes is None:
            raise InputError(f"{member.name} has no lobes; remove it from the study.")
        yield case, case.lobes, open_ct(member.source.image)


def _read(member: Member) -> Case:
    try:
        return read_case(member.source.image)
    except InputError as error:
        raise InputError(
            f"{member.name} cannot be read; mend it, or remove it from the study. {error}"
        ) from error
