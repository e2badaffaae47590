"""What a person says an earlier operation took out. It is kept with the CT, so both chest modules share it."""

from collections.abc import Callable, Collection
from typing import Any

from lungseg.extension.state import State
from lungseg.imaging.anatomy import LOBES, SEGMENTS, segments_of

KEY = "resected"
_ATTRIBUTE = "lungseg.resected"


class Statement(State):
    """The text, such as "RUL, LS6", under `KEY`, for whichever scan `find_node` gives."""

    def __init__(self, find_node: Callable[[], Any]) -> None:
        super().__init__(find_node, {})

    def __getitem__(self, key: str) -> Any:
        node = self.parameter_node
        return (node and node.GetAttribute(_ATTRIBUTE)) or ""

    def __setitem__(self, key: str, value: Any) -> None:
        if node := self.parameter_node:
            node.SetAttribute(_ATTRIBUTE, value or None)

    def segments(self) -> list[int] | None:
        """Their labels, or None if nothing is stated. Raises `InputError` for a name that is no lobe or segment."""
        if not self[KEY].strip():
            return None
        from lungseg.bronchi.operated import segments_named

        return sorted(segments_named(self[KEY]))


def whole_lobes(segments: Collection[int] | None) -> list[int] | None:
    return None if segments is None else [n for n in LOBES if set(segments_of(n)) <= set(segments)]


def in_words(segments: Collection[int]) -> str:
    """The shortest text that states these segments."""
    lobes = whole_lobes(segments) or []
    parts = [SEGMENTS[label].key for label in sorted(segments) if SEGMENTS[label].lobe not in lobes]
    return ", ".join([*(LOBES[lobe].key for lobe in lobes), *parts])


def contradicts(
    stated: Collection[int] | None, made_with: Collection[int] | None, present: Collection[int]
) -> bool:
    """Whether lobes that were found under one statement, and of which some are `present`, fail another."""
    wanted, earlier = whole_lobes(stated), whole_lobes(made_with)
    if wanted is None:
        return bool(earlier)
    return wanted != earlier and set(wanted) != LOBES.keys() - set(present)
