"""A study's state in words, for the command line and the panel alike."""

from typing import TYPE_CHECKING

from lungseg.active.records import Case, Counts, Performance, Reading, Round
from lungseg.active.settings import Kind, Settings
from lungseg.networks import taught

if TYPE_CHECKING:
    from lungseg.active.agreement import Agreement, Workload
    from lungseg.active.annotator import Annotator

# A smaller gain in AUC is not worth half as many labels again.
WORTHWHILE_GAIN = 0.02
# With fewer test cases of a class, two models that differ often rank them all alike.
MIN_TO_COMPARE = 10


def describe_settings(settings: Settings) -> str:
    text = f"Classes: {', '.join(settings.classes)}."
    if settings.positive:
        text += f" Positive class: {settings.positive}."
    elif len(settings.classes) == 2:
        text += " No positive class has been named, so sensitivity is given for each."
    if settings.readers > 1:
        share = [f"{settings.double_share:.0%} of the cases"] * (settings.double_share > 0)
        some = " and ".join([*["the test cases"] * settings.double_tests, *share])
        text += (
            f" {settings.readers} blind readings of {'all cases' if settings.double_share == 1 else some}."
        )
    return text


def describe_counts(counts: Counts) -> str:
    more = {
        "waiting for another reader": counts.partly_read,
        "to adjudicate": counts.disputed,
        "set aside": counts.set_aside,
        "removed": counts.removed,
    }
    return (
        f"{counts.cases:,} cases: {counts.labelled:,} labelled, {counts.queued:,} queued, "
        f"{counts.test:,} kept for testing ({counts.test_labelled:,} with a label)"
        f"{''.join(f', {count:,} {state}' for state, count in more.items() if count)}."
    )


def describe_reading(reader: "Annotator", case: Case, replaced: Reading | None = None) -> str:
    """Where a case stands after a person's label. No other reader's label is told while a reading is still due."""
    own, differs = reader.own_reading(case), reader.is_contradicted(case)
    text = f"{case.name}: {own.label}, by {reader.name}." if own else f"{case.name}:"
    if replaced:
        text += f" It replaces your {replaced.label}."
    if case.dispute:
        start = "The readers disagree, so it" if differs else "It"
        return f"{text} {start} waits for adjudication: {', '.join(map(str, case.dispute))}."
    if case.label is None:
        return f"{text} {'The readers disagree so far. ' * differs}It needs another reading."
    if own and not own.adjudication and own.label != case.label:
        return (
            f"{text} You disagree with the adjudication, which stands: {case.label}, by {case.labelled_by}."
        )
    if own and not own.adjudication and differs:
        return f"{text} Another reader disagrees, and the adjudication stands."
    is_alone = (case.labelled_by or "").casefold() == reader.name.casefold()
    return text if is_alone else f"{text} Settled by {case.labelled_by}."


def describe_taught() -> str:
    if not (models := taught.parts_in_use()):
        return "No taught model is in use on this computer."
    return f"New scans on this computer use {' and '.join(models.values())}."


def describe_agreement(agreement: "Agreement") -> str:
    who = (
        " and ".join(agreement.readers)
        if len(agreement.readers) == 2
        else f"all {len(agreement.readers)} readers"
    )
    start = f"Agreement of {who}: {agreement.agreeing:.0%} on {agreement.cases:,} cases read blind"
    if agreement.kappa is None:
        return f"{start}; kappa needs more than one answer."
    return (
        f"{start}; {'Cohen' if len(agreement.readers) == 2 else 'Fleiss'}'s kappa {agreement.kappa:.2f} "
        f"(95% interval {agreement.kappa_low:.2f} to {agreement.kappa_high:.2f})."
    )


def describe_workload(work: "Workload") -> str:
    parts = [f"{work.cases:,} read"]
    parts += [f"{work.cannot_tell:,} of them 'cannot tell'"] * bool(work.cannot_tell)
    parts += [f"{work.adjudications:,} adjudicated"] * bool(work.adjudications)
    time = (
        f"median {work.median_seconds:.0f} s a case, {work.total_minutes:g} min for the {work.timed:,} timed"
        if work.timed
        else "no time recorded"
    )
    return f"{work.annotator}: {', '.join(parts)}; {time}."


def describe_performance(performance: Performance, settings: Settings) -> str:
    def rate(name: str) -> str:
        value, low, high = (getattr(performance, f"{name}{end}") for end in ("", "_low", "_high"))
        return f"{value:.2f}" if low is None else f"{value:.2f} ({low:.2f} to {high:.2f})"

    positive = performance.positive or settings.classes[1]
    rates = f"sensitivity {rate('sensitivity')} and specificity {rate('specificity')}"
    if len(settings.classes) > 2:
        rates += " as means over the classes"
    elif settings.positive:
        rates += f" for {positive}"
    else:
        (other,) = set(settings.classes) - {positive}
        rates = f"sensitivity {rate('sensitivity')} for {positive} and {rate('specificity')} for {other}"
    return (
        f"AUC {performance.auc:.3f} (95% interval {performance.auc_low:.3f} to {performance.auc_high:.3f}) "
        f"on {performance.cases:,} test cases; {rates}."
    )


def verdict(done: Round) -> str:
    """Whether more labels are "helping", have "stopped helping", or it is "unknown"."""
    if not (done.gain and done.performance) or done.performance.rarest < MIN_TO_COMPARE:
        return "unknown"
    if done.gain.high < WORTHWHILE_GAIN:
        return "stopped helping"
    return "helping" if done.gain.low > 0 else "unknown"


def describe_gain(done: Round) -> str:
    if (gain := done.gain) is None:
        return "It is too early to tell whether more labels help."
    start = {
        "helping": "More labels are still helping",
        "stopped helping": "More labels have stopped helping",
        "unknown": "The test cases are too few to tell whether more labels help",
    }[verdict(done)]
    return (
        f"{start}: from {gain.since_labels:,} labels to {done.labels:,}, AUC changed by {gain.auc:+.3f} "
        f"({gain.low:+.3f} to {gain.high:+.3f})."
    )


def describe_round(done: Round, settings: Settings) -> str:
    start = f"Round {done.number}, {done.kind}s:"
    if done.kind == Kind.CHEST:
        return f"{start} ranked by the doubt in their lobes and names; {done.labels:,} reviewed."
    if done.kind == Kind.REGION:
        trained = "trained the vessel model on the paint, and " if done.model else ""
        return f"{start} {trained}ranked by the model's entropy; {done.labels:,} done."
    if done.model is None:
        return f"{start} a model needs labels of two classes, so the queue starts with varied cases."
    pseudo = f" and {done.pseudo_labels:,} pseudo-labels" if done.pseudo_labels else ""
    trained = f"{start} trained on {done.labels:,} labels{pseudo}."
    if done.performance is None:
        return f"{trained} Label test cases of two classes to see how good the model is."
    return f"{trained} {describe_performance(done.performance, settings)} {describe_gain(done)}"
