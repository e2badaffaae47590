"""Using a study's latest model on other cases."""

from collections.abc import Sequence
from typing import Any

from lungseg.active.classifier import Classifier
from lungseg.active.exports import score_cells
from lungseg.active.intake import check_characteristics
from lungseg.active.records import NewCase
from lungseg.active.rows import build_rows
from lungseg.active.settings import Kind
from lungseg.active.study import Study
from lungseg.active.uncertainty import normalised_entropy
from lungseg.errors import InputError


def predict_cases(
    study: Study, cases: Sequence[NewCase], *, device: str = "auto", scheduler: str | None = None
) -> list[dict[str, Any]]:
    """Each case's name, `p_<class>` for each class and `entropy`.

    One that cannot be read, or is no nodule, has a `reason` in their place.
    """
    check_characteristics(cases, study.settings)
    results: list[dict[str, Any]] = [{"case": case.name} for case in cases]
    for kind in Kind:
        if not (indices := [index for index, case in enumerate(cases) if case.source.kind == kind]):
            continue
        last = study.latest_training(kind)
        if last is None or last.model is None:
            raise InputError(f"The study has no model of {kind}s yet; label two classes and run a round.")
        classifier = Classifier.load(study.folder / last.model, device=device)
        rows = build_rows([cases[index] for index in indices], kind, classifier.settings, scheduler=scheduler)
        probabilities = classifier.score(rows.values).probabilities
        for kept, shares, entropy in zip(
            rows.kept, probabilities, normalised_entropy(probabilities), strict=True
        ):
            if kept not in rows.refusals:
                results[indices[kept]] |= score_cells(classifier.settings, shares.tolist(), float(entropy))
        for index, reason in (rows.problems | rows.refusals).items():
            results[indices[index]]["reason"] = reason
    return results
