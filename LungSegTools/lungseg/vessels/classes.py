"""The values of paint and of masks, and the classes that are learnt and measured apart."""

from typing import Any, NamedTuple

from lungseg.errors import InputError

UNKNOWN, VESSEL, BACKGROUND, ARTERY, VEIN, AIRWAY = range(6)
# Never stored: the unpainted part of an annotated slice in a mask without background.
PRESUMED = 6


class Class(NamedTuple):
    name: str
    colour: tuple[int, int, int]


CLASSES = {
    VESSEL: Class("vessel", (230, 50, 50)),
    ARTERY: Class("artery", (255, 130, 30)),
    VEIN: Class("vein", (170, 90, 240)),
    AIRWAY: Class("airway", (50, 200, 130)),
}
VALUES = {each.name: value for value, each in CLASSES.items()} | {"background": BACKGROUND}


def in_a_class(labels: Any) -> Any:
    """Where an array or a tensor of labels holds paint of any class."""
    return (labels != UNKNOWN) & (labels != BACKGROUND) & (labels != PRESUMED)


def parse_classes(text: str) -> dict[float, int]:
    """What each value of a file stands for, from such as artery=1,vein=2."""
    try:
        pairs = [part.split("=") for part in text.lower().replace(";", ",").split(",")]
        meaning = {float(value): VALUES[name.strip()] for name, value in pairs}
    except (KeyError, ValueError):
        meaning = {}
    if len(meaning) != len(pairs) or 0 in meaning:
        raise InputError(
            f"'{text}' does not name the classes; give such as artery=1,vein=2, from {', '.join(VALUES)}."
        )
    return meaning
