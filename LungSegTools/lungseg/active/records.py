"""The values that a study takes in and gives out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from lungseg.active.settings import Kind


@dataclass(frozen=True)
class Source:
    """Where a case's voxels are.

    For a region, `mask` is the vessel labels to paint in, `box` the (start, stop) voxels along z, y and x,
    `model` the vessel model that ranks it, and `earlier` labels of the same image that were made before.
    For a chest, `image` is its results folder.
    """

    kind: Kind
    image: Path
    mask: Path | None = None
    point_ras: tuple[float, ...] | None = None
    box: tuple[tuple[int, int], ...] | None = None
    model: Path | None = None
    earlier: Path | None = None


@dataclass(frozen=True)
class NewCase:
    """A case to add or to predict. `is_test` is None where the study should decide.

    `scan` is the CT that its image was made from. The study reads whose it is, and does not keep the path.
    """

    name: str
    source: Source
    patient: str = ""
    label: str | None = None
    is_test: bool | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    scan: Path | None = None

    @property
    def patient_key(self) -> str:
        """Without a patient, cases that share an image count as one patient."""
        return self.patient.casefold() or str(self.source.image)


class Status(StrEnum):
    BATCH = "in batch"
    WAITING = "waiting"
    CLAIMED = "claimed"
    SKIPPED = "skipped"
    LABELLED = "labelled"
    PARTLY_READ = "needs another reading"
    DISPUTED = "to adjudicate"
    REMOVED = "removed"
    TEST = "test"
    SET_ASIDE = "set aside"


class Listing(StrEnum):
    QUEUE = "queue"
    FINISHED = "finished"
    TEST = "test"
    DISPUTED = "disputed"
    SET_ASIDE = "set-aside"
    REMOVED = "removed"


@dataclass(frozen=True)
class Reading:
    """One person's answer for one case."""

    annotator: str
    label: str
    comment: str = ""
    adjudication: bool = False

    def __str__(self) -> str:
        return f"{self.label} ({self.annotator}{f': {self.comment}' if self.comment else ''})"


@dataclass(frozen=True)
class Case:
    """A case in a study. `label` is what its readers have settled on; `probabilities` are the model's.

    `dispute` has the readings that wait for adjudication, and is empty before, so that readers stay blind.
    `remark` says why a chest is in doubt, or why a point gets no score.
    """

    id: int
    name: str
    kind: Kind
    patient: str
    status: Status
    is_test: bool
    label: str | None
    labelled_by: str | None
    claimed_by: str | None
    problem: str | None
    entropy: float | None
    probabilities: Mapping[str, float] | None
    dispute: tuple[Reading, ...] = ()
    remark: str | None = None
    removed: str | None = None

    @property
    def status_text(self) -> str:
        details = {
            Status.LABELLED: f"{self.label}, by {self.labelled_by}",
            Status.CLAIMED: f"with {self.claimed_by}",
            Status.SET_ASIDE: f"set aside: {self.problem}",
            Status.DISPUTED: f"to adjudicate: {', '.join(map(str, self.dispute))}",
            Status.REMOVED: f"removed: {self.removed}" if self.removed else "removed",
        }
        return details.get(self.status, str(self.status))

    @property
    def guess(self) -> str | None:
        """The model's likeliest class, worded so that nobody takes it for a label."""
        if not self.probabilities:
            return None
        name = max(self.probabilities, key=self.probabilities.__getitem__)
        return f"model's guess: {name}, {min(self.probabilities[name], 0.99):.0%}"


@dataclass(frozen=True)
class Counts:
    """`labelled` and `queued` leave the test cases out."""

    cases: int
    labelled: int
    queued: int
    test: int
    test_labelled: int
    set_aside: int
    disputed: int = 0
    partly_read: int = 0
    removed: int = 0


@dataclass(frozen=True)
class Gain:
    """The test AUC less that of the model that had `since_labels`, on the same cases, with its 95% interval."""

    since_labels: int
    auc: float
    low: float
    high: float


@dataclass(frozen=True)
class Performance:
    """On test cases. With more than two classes each figure is the mean of one class against the rest.

    With two, `sensitivity` is that for the class `positive`. Intervals are of 95%; version 1 had only the AUC's.
    """

    cases: int
    auc: float
    auc_low: float
    auc_high: float
    sensitivity: float
    specificity: float
    roc: list[list[float]]
    sensitivity_low: float | None = None
    sensitivity_high: float | None = None
    specificity_low: float | None = None
    specificity_high: float | None = None
    positive: str = ""
    # How many test cases the rarest class has.
    rarest: int = 0


@dataclass(frozen=True)
class Round:
    """What a round did for one kind of case. `model` is a file in the study, if one was trained."""

    number: int
    kind: Kind
    labels: int
    # The id of the latest label that the round knew of.
    last_label: int
    # Those that the model could learn from, with a label or without.
    cases: int = 0
    pseudo_labels: int = 0
    threshold: float | None = None
    model: str | None = None
    from_scratch: bool = False
    seconds: float = 0.0
    performance: Performance | None = None
    # For regions, whose ranking is slow: stands for all that it depends on.
    basis: str = ""
    gain: Gain | None = None
