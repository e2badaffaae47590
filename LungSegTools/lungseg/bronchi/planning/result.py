"""A resection plan, and its wording for the terminal, the panel and the report."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lungseg.bronchi.lesion.shape import Lesion, Point
from lungseg.bronchi.planning.cuts import Cut
from lungseg.bronchi.planning.wedge import Wedge
from lungseg.imaging import anatomy
from lungseg.imaging.volume import Volume

WEDGE = "Wedge"
OPTION_COLUMNS = ("Resection", "Margin", "Removed", "Left by volume", "Left by count")


@dataclass(frozen=True)
class Resection:
    """A set of segments or subsegments, or a wedge. Without a cut through lung, as in a lobectomy, it has no margin."""

    name: str
    labels: tuple[int, ...]
    margin_mm: float | None
    line_ras: tuple[Point, Point] | None  # the margin, from the lesion to the cut
    removed_ml: float
    left_ml: float
    left_by_volume: float  # the fraction of the ventilated lung that stays
    segments_removed: float  # of those that ventilate
    segments_before: float
    operation: str  # as a surgeon would say it, with the side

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


@dataclass(frozen=True, eq=False)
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
    wedge: Wedge | None = None  # None for a lesion far from any pleura
    cuts: tuple[Cut, ...] = ()
    kept_veins: tuple[Cut, ...] = ()
    # For each kind of tree, the first branch of each subtree that goes, down to those too small to list.
    divided: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    reason: str = ""  # why more is proposed than the margin needs
    # Set by `Plans`: the lesion's name, how the plan differs from when it was last made, and the records of the
    # case's other plans, which are written with it.
    name: str = ""
    changes: tuple[str, ...] = ()
    others: tuple[Mapping[str, Any], ...] | None = None

    @property
    def is_wedge(self) -> bool:
        return self.chosen.name == WEDGE

    @property
    def side(self) -> int:
        """That of the lesion."""
        return anatomy.TABLES[self.kind][next(iter(self.location))].side

    def removed(self) -> Volume:
        """The lung that goes, as a mask on a small grid."""
        if self.wedge and self.is_wedge:
            return self.wedge.mask
        return self.parts.like(np.isin(np.arange(256), self.chosen.labels)[self.parts.array]).trimmed()

    def meets_target(self, option: Resection) -> bool:
        return option.margin_mm is None or (option.margin_mm > 0 and option.margin_mm >= self.target_mm)

    def masks(self) -> dict[str, Volume]:
        """The lesion, the zone within the target margin of it, and the resection, each on a small grid."""
        return {
            "lesion": self.lesion.mask,
            "margin": self.lesion.with_margin(self.target_mm),
            "resection": self.removed(),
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
            *(("Changed", change) for change in self.changes),
            ("Operation", chosen.operation + (f", since {self.reason}" if self.reason else "")),
            ("Lesion", lesion.description),
            ("Lies in", f"{', '.join(places)}; {self._depth}"),
            ("Remove", f"{chosen.name}: {chosen.removed_ml:.0f} mL" + f", {count}" * bool(chosen.labels)),
            ("Margin", f"{margin} (target {self.target_mm:.3g} mm)"),
            ("Lung left", f"{chosen.left_ml:.0f} mL; {self._after(100, '.0f', '%')}"),
        ]
        if self.wedge and not (self.is_wedge and self.wedge.objection):
            lines.append((WEDGE, self.wedge.description))
        if self.blocked:
            lines.append(("Blocked", f"{self.blocked}, counted as having no function"))
        for name, before in (("FEV1", self.fev1), ("DLCO", self.dlco)):
            if before is not None:
                after = self._after(before, ".2f" if before < 10 else ".0f")
                lines.append((f"ppo {name}", f"{after} (before surgery {before:g})"))
        return lines

    @property
    def _depth(self) -> str:
        if self.wedge is None:
            return "far from the pleura"
        return (
            f"{self.wedge.depth_mm:.0f} mm under the pleura" if self.wedge.depth_mm else "against the pleura"
        )

    def _title(self, label: int) -> str:
        part = anatomy.TABLES[self.kind][label]
        return f"{part.key} of the {part.name} segment" if part.key[-1].islower() else part.title

    def _after(self, before: float, style: str, unit: str = "") -> str:
        by_volume, by_count = before * self.chosen.left_by_volume, before * self.chosen.left_by_count
        return f"{by_volume:{style}}{unit} by volume, {by_count:{style}}{unit} by segment count"
