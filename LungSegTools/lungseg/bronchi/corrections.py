"""Corrections as data. They are anchored in patient RAS millimetres, so they survive a new airway tree."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from lungseg.errors import InputError
from lungseg.files import read_json, write_json
from lungseg.imaging.anatomy import ARTERY, BRONCHI, SEGMENTS, SUBSEGMENTS, VEIN, Structure
from lungseg.imaging.fissure_table import FISSURES

# Also that of case.json, which serves as a corrections file.
FORMAT_VERSION = 3
Point = tuple[float, float, float]
_FARTHEST_MM = 1e5


@dataclass(frozen=True)
class _Signed:
    # Who made it, if they gave a name.
    by: str = field(default="", kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class Represent(_Signed):
    """The branch at this point is the representative of a segment; the lobe is named again around it."""

    label: int
    point_ras: Point


@dataclass(frozen=True)
class Rename(_Signed):
    """The branch at this point and all beyond it belong to this segment, or to this lobe (111 to 115)."""

    label: int
    point_ras: Point


@dataclass(frozen=True)
class Swap(_Signed):
    """Two segments exchange names. With a point, only if the branch there is not yet named `other`."""

    label: int
    other: int
    point_ras: Point | None = None


@dataclass(frozen=True)
class Remove(_Signed):
    """The branch at this point and all beyond it are not airway."""

    point_ras: Point


@dataclass(frozen=True)
class Draw(_Signed):
    """A bronchus of this segment that the airway mask lacks, as a line of two or more points."""

    label: int
    points_ras: tuple[Point, ...]


@dataclass(frozen=True)
class RenameSubsegment(_Signed):
    """The branch at this point and all beyond it belong to this subsegment, and so to its segment."""

    label: int
    point_ras: Point


@dataclass(frozen=True)
class MoveFissure(_Signed):
    """This fissure (1 right oblique, 2 right horizontal, 3 left oblique) passes through these points."""

    fissure: int
    points_ras: tuple[Point, ...]


@dataclass(frozen=True)
class SetVesselKind(_Signed):
    """The vessel at this point and all beyond it are artery (1) or vein (2)."""

    kind: int
    point_ras: Point


@dataclass(frozen=True)
class RenameVessel(_Signed):
    """The artery or vein at this point and all beyond it are named after this segment."""

    label: int
    point_ras: Point


@dataclass(frozen=True)
class RemoveVessel(_Signed):
    """The branch at this point and all beyond it are not vessel."""

    point_ras: Point


@dataclass(frozen=True)
class SplitVessel(_Signed):
    """The branch at this point only touches the vessel that it seems to leave, and belongs to the one beside it."""

    point_ras: Point


VesselCorrection = SetVesselKind | RenameVessel | RemoveVessel | SplitVessel
Correction = Represent | Rename | Swap | Remove | Draw | RenameSubsegment | MoveFissure | VesselCorrection

_KINDS: dict[str, type] = {
    "represent": Represent,
    "rename": Rename,
    "swap": Swap,
    "remove": Remove,
    "draw": Draw,
    "rename-subsegment": RenameSubsegment,
    "fissure": MoveFissure,
    "artery": SetVesselKind,
    "vein": SetVesselKind,
    "rename-vessel": RenameVessel,
    "remove-vessel": RemoveVessel,
    "split-vessel": SplitVessel,
}
_VESSELS = {ARTERY: "artery", VEIN: "vein"}


def names_for(kind: type) -> Mapping[int, Structure]:
    """The labels that a kind of correction may give."""
    if kind is RenameVessel:
        return SEGMENTS
    if kind is RenameSubsegment:
        return {label: structure for label, structure in SUBSEGMENTS.items() if label % 10}
    return {label: s for label, s in BRONCHI.items() if label in SEGMENTS or (kind is Rename and s.lobe)}


def to_json(corrections: Iterable[Correction]) -> list[dict[str, Any]]:
    """Plain data, with names in place of label values."""
    entries = []
    for correction in corrections:
        entry: dict[str, Any] = {
            "kind": next(k for k, kind in _KINDS.items() if isinstance(correction, kind))
        }
        for name, value in vars(correction).items():
            if name in ("label", "other"):
                entry[name] = names_for(type(correction))[value].key
            elif name == "kind":
                entry[name] = _VESSELS[value]
            elif name == "fissure":
                entry[name] = FISSURES[value].key
            elif value is not None and name != "by":
                entry[name] = [as_point(p) for p in value] if name == "points_ras" else as_point(value)
        entries.append(entry | ({"by": correction.by} if correction.by else {}))
    return entries


def from_json(entries: Iterable[Mapping[str, Any]]) -> tuple[Correction, ...]:
    """The inverse of `to_json`. Names may be in any letter case, with B or S, or be label values."""
    corrections = []
    for number, entry in enumerate(entries, 1):
        try:
            corrections.append(_parse(entry))
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"Correction {number} cannot be read ({error}); see docs/formats.md for its form."
            ) from error
    return tuple(corrections)


def read_corrections(path: Path | str) -> tuple[Correction, ...]:
    """The corrections in a corrections file or a case.json."""
    name = Path(path).name
    try:
        entries = read_json(Path(path), FORMAT_VERSION)["corrections"]
    except (ValueError, KeyError) as error:
        raise InputError(
            f'{name} is not JSON with a "corrections" list ({error}); give a corrections file or a case.json.'
        ) from error
    return from_json(entries if isinstance(entries, list) else [entries])


def write_corrections(path: Path | str, corrections: Iterable[Correction]) -> None:
    write_json(Path(path), FORMAT_VERSION, {"corrections": to_json(corrections)}, indent=1)


def _parse(entry: Mapping[str, Any]) -> Correction:
    kind = _KINDS.get(str(entry.get("kind")).strip().lower())
    if kind is None:
        raise ValueError(f"its kind must be one of {', '.join(_KINDS)}")
    values: dict[str, Any] = {"by": str(entry.get("by") or "")}
    for name in (part.name for part in fields(kind) if part.name != "by"):
        if entry.get(name) is None:
            if (kind, name) == (Swap, "point_ras"):
                continue
            raise ValueError(f"it lacks {name}")
        if name == "points_ras":
            values[name] = tuple(map(as_point, entry[name]))
        elif name == "kind":
            values[name] = ARTERY if entry[name].strip().lower() == _VESSELS[ARTERY] else VEIN
        elif name == "fissure":
            values[name] = _fissure(entry[name])
        else:
            values[name] = as_point(entry[name]) if name == "point_ras" else _label(entry[name], kind)
    return kind(**values)


def _fissure(value: Any) -> int:
    for label, fissure in FISSURES.items():
        if "-".join(str(value).lower().replace("_", " ").split()) in (str(label), fissure.key):
            return label
    raise ValueError(f"its fissure must be one of {', '.join(fissure.key for fissure in FISSURES.values())}")


def _label(value: Any, kind: type) -> int:
    def spelling(text: Any) -> str:
        return re.sub("[SAV]" if kind is RenameVessel else "S", "B", str(text).upper().replace(" ", ""))

    for label, structure in names_for(kind).items():
        if spelling(value) in (str(label), spelling(structure.key)):
            return label
    raise ValueError(f"'{value}' is not a name such as {next(iter(names_for(kind).values())).key}")


def as_point(values: Iterable[Any]) -> Point:
    """Raises `ValueError` for anything but a place in a scanner."""
    numbers = [float(value) for value in values]
    if len(numbers) != 3 or not all(abs(number) < _FARTHEST_MM for number in numbers):
        raise ValueError("a point is three numbers in millimetres")
    return numbers[0], numbers[1], numbers[2]
