"""A route, the camera that flies along it, and its wording."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from lungseg.trees.lines import distances_along, points_along
from lungseg.trees.vectors import unit

FORK_COLUMNS = ("Fork", "From carina", "In", "Take", "At", "Lumen", "Turn", "Pass by")
_STEP_MM = 1.0
_LOOK_AHEAD_MM = 8.0
SIGNS = {
    "into": "an airway leads into the lesion",
    "beside": "an airway passes beside the lesion",
    "none": "no visible airway reaches the lesion",
}


@dataclass(frozen=True)
class Camera:
    """Each is (3,), or (n, 3) along a path. `forward` and `up` are unit vectors at right angles."""

    position_ras: np.ndarray
    forward: np.ndarray
    up: np.ndarray

    @property
    def right(self) -> np.ndarray:
        return np.cross(self.forward, self.up)

    def project(self, point_ras: np.ndarray) -> np.ndarray:
        """How far a point lies to the right of and above the middle of the view, for each unit ahead."""
        offset = point_ras - self.position_ras
        return np.array([offset @ self.right, offset @ self.up]) / max(float(offset @ self.forward), 1e-3)


@dataclass(frozen=True)
class Opening:
    """A bronchus as it is seen from the fork at which it starts."""

    name: str
    point_ras: np.ndarray
    lumen_mm: float


@dataclass(frozen=True)
class Fork:
    """The first of the `openings` is the one to take."""

    number: int  # the carina is 1, so this is the generation of the bronchi that it gives
    within: str
    point_ras: np.ndarray
    from_carina_mm: float
    openings: tuple[Opening, ...]
    turn_degrees: float
    camera: Camera

    @property
    def clock(self) -> int:
        """Where the opening to take lies among the others, as an hour on the view."""
        places = np.array([self.camera.project(opening.point_ras) for opening in self.openings])
        return round(np.degrees(np.arctan2(*(places[0] - places[1:].mean(axis=0)))) / 30) % 12 or 12

    def cells(self) -> tuple[str, ...]:
        """A row under FORK_COLUMNS."""
        taken, *others = self.openings
        return (
            str(self.number),
            f"{self.from_carina_mm:.0f} mm",
            self.within,
            taken.name,
            f"{self.clock} o'clock",
            f"{taken.lumen_mm:.1f} mm",
            f"{self.turn_degrees:.0f}\N{DEGREE SIGN}",
            ", ".join(dict.fromkeys(other.name for other in others)),
        )


@dataclass(frozen=True, eq=False)
class Route:
    """`airway_ras` (n, 3) runs from the top of the trachea to where the visible airway is left.

    `inferred_ras` goes on from there along an artery, where a bronchus is likely but is not seen; it may be empty.
    """

    name: str  # of the last bronchus
    airway_ras: np.ndarray
    inferred_ras: np.ndarray
    inferred_along: str
    target_ras: np.ndarray  # the point of the lesion that is nearest to the route's end
    forks: tuple[Fork, ...]
    length_mm: float  # of the visible airway, from the carina
    sign: str  # a key of SIGNS
    airway_gap_mm: float  # from the visible airway to the lesion
    gap_mm: float  # from the route's end to the lesion
    narrowest_mm: float
    narrowest_in: str
    scope_mm: float
    # Where the lumen first is narrower than the scope: the bronchus, and its distance from the carina.
    scope_stop: tuple[str, float] | None
    warnings: tuple[str, ...] = ()

    @property
    def inferred_mm(self) -> float:
        return float(distances_along(self.inferred_ras)[-1])

    @cached_property
    def fly_through(self) -> Camera:
        """A camera for each millimetre of the visible airway."""
        return cameras_along(self.airway_ras)

    def summary(self) -> list[tuple[str, str]]:
        """Headings and their text."""
        way = dict.fromkeys([*(fork.openings[0].name.split(".")[0] for fork in self.forks), self.name])
        fits = f"a scope of {self.scope_mm:g} mm fits all the way"
        if self.scope_stop:
            name, at_mm = self.scope_stop
            left_mm = self.length_mm - at_mm + self.inferred_mm + self.gap_mm
            fits = f"a scope of {self.scope_mm:g} mm may stop at {name}, {left_mm:.0f} mm before the lesion"
        lines = [
            ("Way", " > ".join(way)),
            ("Length", f"{self.length_mm:.0f} mm of visible airway from the carina, {len(self.forks)} forks"),
            ("Narrowest", f"{self.narrowest_mm:.1f} mm in {self.narrowest_in}; {fits}"),
        ]
        if sharpest := max(self.forks, key=lambda fork: fork.turn_degrees, default=None):
            turn = f"{sharpest.turn_degrees:.0f}\N{DEGREE SIGN} into {sharpest.openings[0].name}"
            lines.append(("Sharpest turn", f"{turn}, at fork {sharpest.number}"))
        lines.append(("Bronchus sign", SIGNS[self.sign]))
        if self.inferred_mm:
            along = f"{self.inferred_mm:.0f} mm along the artery {self.inferred_along}"
            lines.append(("Inferred", f"{along}, where no airway is seen"))
        beyond = f" ({self.airway_gap_mm:.0f} mm from the visible airway)" * bool(self.inferred_mm)
        return [*lines, ("Gap", f"{self.gap_mm:.0f} mm to the lesion{beyond}")]


def cameras_along(line_ras: np.ndarray) -> Camera:
    """It starts with the patient's front at the top, as from the head of the table, and never rolls."""
    steps_mm = np.arange(0, distances_along(line_ras)[-1] + _STEP_MM, _STEP_MM)
    points = ndimage.gaussian_filter1d(points_along(line_ras, steps_mm), 1.5, axis=0, mode="nearest")
    last, ahead = len(points) - 1, round(_LOOK_AHEAD_MM / _STEP_MM)
    starts = np.arange(len(points)).clip(0, max(last - ahead, 0))
    forward = unit(points[np.minimum(starts + ahead, last)] - points[starts])
    forward = unit(ndimage.gaussian_filter1d(forward, 2, axis=0, mode="nearest"))
    ups = [np.array([0.0, 1.0, 0.0])]
    for direction in forward:
        ups.append(unit(ups[-1] - direction * (ups[-1] @ direction)))
    return Camera(points, forward, np.array(ups[1:]))
