"""What the values of a label file or a mask stand for: by what the user says, by the file, or by convention."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from lungseg import progress
from lungseg.errors import InputError
from lungseg.vessels.classes import BACKGROUND, CLASSES, VALUES, VESSEL, parse_classes
from lungseg.vessels.segment_names import class_named, classes_by_name, segment_names
from lungseg.vessels.stores.source import Source

_NAMES = {label: name for name, label in VALUES.items()}
_OWN: dict[float, int] = {label: label for label in _NAMES}


def declared(source: Source, classes: str | dict[float, int] | None) -> Source:
    """`source`, saying itself what its values are, given as artery=1,vein=2."""
    if classes is None:
        return source
    meaning = parse_classes(classes) if isinstance(classes, str) else classes
    named = {f"{value:g}": _NAMES[label] for value, label in meaning.items()}
    return replace(source, metadata={**source.metadata, "classes": named}, stamp=f"{source.stamp} {named}")


def stated(source: Source) -> dict[float, int]:
    """What a file that lungseg wrote says of its values, or what was declared; else nothing."""
    named = source.metadata.get("classes")
    if isinstance(named, dict):
        return {float(value): VALUES[name] for value, name in named.items()}
    return _OWN if source.metadata.get("sparse_labels") else {}


def meaning_of_labels(source: Source, values: set[float]) -> dict[float, int]:
    """The class, or BACKGROUND, of each painted value."""
    if meaning := stated(source):
        _check_all_named(source, values, meaning)
        return meaning
    # Slicer numbers segments in the order they were added, so their names decide where there are any.
    if meaning := classes_by_name(source, values):
        return meaning
    if len(values) < 2:
        return dict.fromkeys(values, VESSEL)
    if values == {VESSEL, BACKGROUND} or (values <= _OWN.keys() and not values >= {VESSEL, BACKGROUND}):
        _say(source, values)
        return {value: _OWN[value] for value in values}
    raise unclear(source)


def unclear(source: Source) -> InputError:
    return InputError(
        f"The values of {source.name} are not labels that say what they are; use 1 for vessel and 2 for background,"
        " or name them, as in --classes artery=1,vein=2,background=3."
    )


def _say(source: Source, values: Iterable[float]) -> None:
    reading = ", ".join(f"{value:g} as {_NAMES[int(value)]}" for value in sorted(values))
    progress.note(f"{source.name} is read with {reading}; if it means otherwise, say so with --classes.")


def _check_all_named(source: Source, values: Iterable[float], meaning: Collection[float]) -> None:
    if unnamed := sorted(set(values) - set(meaning)):
        raise InputError(f"{source.name} also holds the value {unnamed[0]:g}; name that too with --classes.")


@dataclass(frozen=True)
class MaskClasses:
    """In a mask no value is background unless the file says so.

    `renamed` makes background 0, and gives the values of one class the lowest of them.
    """

    source: Source
    renamed: dict[float, float]
    names: dict[float, str]

    @classmethod
    def of(cls, source: Source) -> "MaskClasses":
        names = {value: _NAMES[label] for value, label in stated(source).items()} or {
            value: _NAMES.get(class_named(name) or 0, name) for value, name in segment_names(source).items()
        }
        lowest = {name: value for value, name in sorted(names.items(), reverse=True)} | {
            _NAMES[BACKGROUND]: 0
        }
        return cls(source, {value: lowest[name] for value, name in names.items()}, names)

    def names_of(self, labels: Collection[int]) -> dict[int, str]:
        """For the `labels` that were found. Those of which nothing is known are named by their number."""
        if stated(self.source):
            _check_all_named(self.source, labels, self.names)
        if not self.names and len(labels) == 1:
            return dict.fromkeys(labels, CLASSES[VESSEL].name)
        if not self.names and set(labels) <= CLASSES.keys():
            _say(self.source, labels)
            return {label: CLASSES[label].name for label in labels}
        if not self.names:
            progress.note(f"Each value of {self.source.name} is taken as a class; name them with --classes.")
        return {label: self.names.get(label, f"label_{label}") for label in labels}
