"""A resection plan, and its wording for the terminal, the panel and the report."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lungseg.bronchi.lesion.shape import Lesion, Point
from lungseg.imaging import anatomy
from lungseg.imaging.volume import Volume

OPTION_COLUMNS = ("Resection", "Margin", "Removed", "Left by volume", "Left by count")


@dataclass(frozen=True)
class Resection:
    """A set of segments or subsegments. Without a cut through lung, as in a lobectomy, it has no margin."""

    name: str
    labels: tuple[int, ...]
    margin_mm: float | None
    line_ras: tuple[Point, Point] | None  # the margin, from the lesion to the cut
    removed_ml: float
    left_ml: float
    left_by_volume: float  # the fraction of the ventilated lung that stays
    segments_removed: float  # of those that ventilate
    segments_before: float

    @property
    def left_by_count(self) -> float:
        return 1 - self.segments_removed / self.segments_before

    @property
    def margin_text(self) -> str:
        """Rounded down, so that a margin just short of its target never reads as meeting it."""
        return "no cut through lung" if self.margin_mm is None else f"{math.floor(self.margin_mm)} mm"

    def cells(self) -> tuple[str, ...]:
        """A row under OPTION_COLUMNS."""
        left = f"{self.left_by_volume:.0%}", f"{self.left_by_count:.0%}"
        return self.name, self.margin_text, f"{self.removed_ml:.0f} mL", *left


@dataclass(frozen=True)
class Plan:
    """The `chosen` resection among its `options`. `parts` is the label map of `kind` that it divides."""

    lesion: Lesion
    kind: str
    parts: Volume
    location: dict[int, float]  # the share of the lesion in each part
    target_mm: float
    chosen: Resection
    options: tuple[Resection, ...]
    blocked: str
    fev1: float | None
    dlco: float | None
    warnings: tuple[str, ...] = ()
    # The options that `plan_resection` was given, with which it can plan again on other segments.
    request: Mapping[str, Any] = field(default_factory=dict)

    def meets_target(self, option: Resection) -> bool:
        return option.margin_mm is None or (option.margin_mm > 0 and option.margin_mm >= self.target_mm)

    def masks(self) -> dict[str, Volume]:
        """The lesion, the zone within the target margin of it, and the resection, each on a small grid."""
        removed = np.isin(np.arange(256), self.chosen.labels)[self.parts.array]
        return {
            "lesion": self.lesion.mask,
            "margin": self.lesion.with_margin(self.target_mm),
            "resection": self.parts.like(removed).trimmed(),
        }

    def summary(self) -> list[tuple[str, str]]:
        """Headings and their text."""
        chosen, lesion = self.chosen, self.lesion
        places = [
            f"{self._title(label)} ({f'{share:.0%}' if share >= 0.01 else 'under 1%'})"
            for label, share in self.location.items()
        ]
        margin = chosen.margin_text
        if chosen.margin_mm is not None:
            margin += f", {math.floor(10 * chosen.margin_mm / lesion.diameter_mm) / 10} times the diameter"
        count = f"{chosen.segments_removed:.2g} of {chosen.segments_before:.3g} segments"
        lines = [
            ("Lesion", f"{lesion.diameter_mm:.0f} mm at its longest, {lesion.volume_ml:.2f} mL"),
            ("Lies in", ", ".join(places)),
            ("Remove", f"{chosen.name}: {chosen.removed_ml:.0f} mL, {count}"),
            ("Margin", f"{margin} (target {self.target_mm:.3g} mm)"),
            ("Lung left", f"{chosen.left_ml:.0f} mL; {self._after(100, '.0f', '%')}"),
        ]
        if self.blocked:
            lines.append(("Blocked", f"{self.blocked}, counted as having no function"))
        for name, before in (("FEV1", self.fev1), ("DLCO", self.dlco)):
            if before is not None:
                after = self._after(before, ".2f" if before < 10 else ".0f")
                lines.append((f"ppo {name}", f"{after} (before surgery {before:g})"))
        return lines

    def _title(self, label: int) -> str:
        part = anatomy.TABLES[self.kind][label]
        return f"{part.key} of the {part.name} segment" if part.key[-1].islower() else part.title

    def _after(self, before: float, style: str, unit: str = "") -> str:
        by_volume, by_count = before * self.chosen.left_by_volume, before * self.chosen.left_by_count
        return f"{by_volume:{style}}{unit} by volume, {by_count:{style}}{unit} by segment count"
