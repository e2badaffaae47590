"""What an ordinary bronchial tree looks like: the prior knowledge behind every name.

Vectors are (lateral, anterior, superior). Costs are negative log odds against the commonest pattern.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from lungseg.imaging.anatomy import LEFT, LLL, LUL, RIGHT, RLL, RML, RUL

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Name:
    """One name to give out: where its bronchus heads, and how much lung it supplies."""

    label: int
    heading: Vector
    share: float
    # The directions in which its territory lies, seen from the hub of all the names; else `heading`.
    territory: tuple[Vector, ...] = ()
    missing_cost: float = 5.0


@dataclass(frozen=True)
class Pattern:
    """The names within a lung, lobe or segment, and the cost of each common stem, by label."""

    names: tuple[Name, ...]
    common_stems: dict[tuple[int, ...], float] = field(default_factory=dict)
    other_stem_cost: float = 3.0

    def without(self, labels: Collection[int]) -> "Pattern":
        """The same, in a patient who does not have these names."""
        stems = {
            tuple(n for n in stem if n not in labels): cost
            for stem, cost in reversed(self.common_stems.items())
        }
        return replace(
            self, names=tuple(name for name in self.names if name.label not in labels), common_stems=stems
        )

    def drawn_up(self, lift: float) -> "Pattern":
        """A lung's names after a lobectomy. Level bronchi turn up by `lift`, and those that head down stay."""

        def turned(vector: Vector) -> Vector:
            return vector[0], vector[1], vector[2] + lift * (vector[2] > -0.5)

        # What remains is stretched, and so is not easily missed.
        names = (
            replace(
                name,
                heading=turned(name.heading),
                territory=tuple(map(turned, name.territory)),
                missing_cost=5.0,
            )
            for name in self.names
        )
        return replace(self, names=tuple(names))


# Textbook courses, moved towards the mean of eight deep trees. Shares are per cent of both lungs.
SEGMENT_NAMES = {
    name.label: name
    for name in (
        Name(1, (0.25, 0.12, 0.96), 5.6),
        Name(2, (0.65, -0.62, 0.44), 5.4),
        Name(3, (0.55, 0.84, 0), 7),
        Name(4, (0.82, 0.47, -0.32), 4.3),
        Name(5, (0.22, 0.88, -0.42), 5.2),
        Name(6, (0.37, -0.93, 0), 6.3),
        Name(7, (-0.04, 0.24, -0.97), 2.6, missing_cost=3.0),
        Name(8, (0.8, 0.25, -0.55), 5.5),
        Name(9, (0.68, -0.24, -0.7), 4.5),
        Name(10, (0.14, -0.52, -0.84), 7.8),
        Name(11, (0.22, -0.21, 0.95), 7.7),
        Name(12, (0.55, 0.74, 0.39), 7.8),
        Name(13, (0.68, 0.68, -0.28), 4),
        Name(14, (0.53, 0.47, -0.7), 3.6),
        Name(15, (0.42, -0.9, 0.14), 5.5),
        Name(16, (0.55, 0.32, -0.77), 6),
        Name(17, (0.63, -0.2, -0.75), 5.3),
        Name(18, (0.13, -0.53, -0.84), 6.3),
    )
}


def _segments(*labels: int) -> tuple[Name, ...]:
    return tuple(SEGMENT_NAMES[label] for label in labels)


LOBE_PATTERNS = {
    RUL: Pattern(_segments(1, 2, 3), {(1, 2): 0.0, (1, 3): 0.3, (2, 3): 0.3}),
    RML: Pattern(_segments(4, 5)),
    RLL: Pattern(
        _segments(6, 7, 8, 9, 10),
        {
            (7, 8, 9, 10): 0.0,
            (8, 9, 10): 0.0,
            (9, 10): 0.0,
            (8, 9): 0.9,
            (7, 8): 3.7,
            (7, 9, 10): 1.8,
            (7, 10): 2.5,
        },
    ),
    LUL: Pattern(_segments(11, 12, 13, 14), {(11, 12): 0.0, (13, 14): 0.0, (12, 13, 14): 1.2}, 4.0),
    LLL: Pattern(_segments(15, 16, 17, 18), {(16, 17, 18): 0.0, (17, 18): 0.0, (16, 17): 0.9}),
}


def _division(heading: Vector, *labels: int, missing_cost: float = 4.0) -> Name:
    """A group of segments with one bronchus, known by its first segment's label."""
    parts = _segments(*labels)
    territory = (heading, *(part.heading for part in parts))
    return Name(labels[0], heading, sum(part.share for part in parts), territory, missing_cost)


# The middle lobe bronchus is narrow and often missed, so doing without it is cheap.
# B6 and the lingula are names of their own here, or they would be taken for the middle or lower lobe.
LUNG_PATTERNS = {
    RIGHT: Pattern(
        (
            _division((0.8, 0.0, 0.55), 1, 2, 3),
            _division((0.5, 0.75, -0.4), 4, 5, missing_cost=1.5),
            _division((0.4, -0.9, 0.0), 6, missing_cost=2.0),
            _division((0.35, -0.25, -0.9), 7, 8, 9, 10, missing_cost=3.0),
        ),
        {(4, 6, 7): 0.0, (6, 7): 0.0, (4, 7): 2.0},
        4.0,
    ),
    LEFT: Pattern(
        (
            _division((0.45, 0.2, 0.87), 11, 12),
            _division((0.65, 0.6, -0.45), 13, 14, missing_cost=2.5),
            _division((0.4, -0.9, 0.1), 15, missing_cost=2.0),
            _division((0.45, -0.2, -0.87), 16, 17, 18, missing_cost=3.0),
        ),
        {(11, 13): 0.0, (15, 16): 0.0},
        5.0,
    ),
}

# How far each of those bronchi starts below the midpoint of the two lungs' hubs, when these are
# `USUAL_HILA_MM` apart.
TAKE_OFF_MM = {1: -12.0, 4: 16.0, 6: 19.0, 7: 21.0, 11: 5.0, 13: 7.0, 15: 12.0, 16: 12.0}
USUAL_HILA_MM = 54.0

_UP, _DOWN, _FORWARD, _BACK, _OUT = (0, 0, 1), (0, 0, -1), (0, 1, 0), (0, -1, 0), (1, 0, 0)
# Which way subsegments a, b and c turn off their segment's course.
SUBSEGMENT_TURNS: dict[int, tuple[Vector, ...]] = {
    1: (_BACK, _FORWARD),
    2: ((-0.6, -0.5, 0.6), (0.8, 0.3, -0.5)),
    3: ((0.8, -0.6, 0), (-0.8, 0.6, 0)),
    4: ((0.7, -0.7, 0), (-0.7, 0.7, 0)),
    5: (_UP, _DOWN),
    6: (_UP, (0.95, 0, -0.3), (-0.7, 0, -0.7)),
    7: (_BACK, _FORWARD),
    8: ((0.7, 0, 0.7), (-0.7, 0, -0.7)),
    9: ((0.7, 0, 0.7), (-0.7, 0, -0.7)),
    10: ((0, -0.8, 0.6), _OUT, (-0.8, 0.3, -0.5)),
    11: ((-0.3, 0.7, 0.6), _BACK, (0.9, 0, -0.45)),
    12: ((0.85, -0.3, -0.4), (-0.6, 0.7, -0.4), _UP),
    13: ((0.7, -0.7, 0), (-0.7, 0.7, 0)),
    14: (_UP, _DOWN),
    15: (_UP, (0.95, 0, -0.3), (-0.7, 0, -0.7)),
    16: ((0.7, 0, 0.7), (-0.7, 0, -0.7)),
    17: ((0.7, 0, 0.7), (-0.7, 0, -0.7)),
    18: ((0, -0.8, 0.6), _OUT, (-0.8, 0.3, -0.5)),
}
# The two halves of the left segments that some schemes keep apart: label, turn and share of each.
LEFT_HALVES: dict[int, tuple[tuple[int, Vector, float], ...]] = {
    11: ((11, (-0.3, 0.7, 0.6), 0.45), (19, (0.3, -0.7, -0.6), 0.55)),
    16: ((20, (-0.8, 0.4, -0.4), 0.35), (16, (0.8, -0.4, 0.4), 0.65)),
}


def mirror(side: int) -> np.ndarray:
    """The factors that turn (lateral, anterior, superior) into RAS, and back."""
    return np.array([1.0 if side == RIGHT else -1.0, 1.0, 1.0])
