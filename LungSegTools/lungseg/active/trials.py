"""Whether a taught model has earned the place of the one in use."""

from collections.abc import Sequence
from dataclasses import dataclass

# With fewer patients on either side, chance decides.
MIN_TO_TRAIN, MIN_TO_JUDGE = 3, 3
# Every third reviewed patient is held out, starting with the second.
HELD_OUT = slice(1, None, 3)
# The error must fall by this share of itself, and by this share of the lung or the tree.
MIN_RELATIVE_GAIN, MIN_GAIN = 0.1, 0.001
# What each part's error is a share of.
_MEASURES = {"lobes": "of the lung in the wrong lobe", "names": "of the bronchi misnamed"}


@dataclass(frozen=True)
class Trial:
    """The errors of the model in use and of the taught one, on each held-out case. `reason` says why none was held.

    `model` is the taught model's file in the study.
    """

    part: str
    trained_on: int = 0
    before: Sequence[float] = ()
    after: Sequence[float] = ()
    model: str | None = None
    reason: str = ""

    @property
    def is_better(self) -> bool:
        """Clearly better on average, and better in more cases than it is worse."""
        changes = [old - new for old, new in zip(self.before, self.after, strict=True)]
        if len(changes) < MIN_TO_JUDGE:
            return False
        wins = sum((change > MIN_GAIN) - (change < -MIN_GAIN) for change in changes)
        return wins > 0 and _mean(changes) > max(MIN_GAIN, MIN_RELATIVE_GAIN * _mean(self.before))

    def __str__(self) -> str:
        if self.reason:
            return f"{self.part.capitalize()}: not changed. {self.reason}"
        better = sum(old - new > MIN_GAIN for old, new in zip(self.before, self.after, strict=True))
        outcome = "adopted" if self.is_better else "not adopted, since it is not clearly better"
        return (
            f"{self.part.capitalize()}: {outcome}. Taught by {self.trained_on} cases; on {len(self.before)} others, "
            f"{_mean(self.before):.1%} {_MEASURES[self.part]} before and {_mean(self.after):.1%} after, "
            f"better in {better}."
        )


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)
