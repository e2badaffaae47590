"""Segmentations that only show what the case holds. They are made when a view needs them, and are never saved."""

from typing import Any

from BronchialSegmentsLib import display
from BronchialSegmentsLib.outputs import whole_map
from BronchialSegmentsLib.records import mirror_node
from lungseg.bronchi.case import Case
from lungseg.extension import segmentations
from lungseg.extension.state import State

_LUMEN = {1: ("Airway wall", (235, 150, 135))}
# By kind, the field of a case that is the same object for as long as the map is.
_SOURCES = {"lobes": "lobes", "airways": "airways", "arteries": "vessels", "veins": "vessels"}


class Mirrors:
    def __init__(self, record: State, notices: list[str]) -> None:
        self._record, self._notices = record, notices
        self._written: dict[str, tuple[Any, object, object]] = {}

    def update(self, case: Case, view: str) -> bool:
        """Bring those of a view up to date; returns whether any was not."""
        wanted = [kind for kind in _SOURCES if f"shown_{kind}" in display.ROLES[view]]
        return any([self._write(kind, case) for kind in wanted])  # noqa: C419 (each must be written)

    def _write(self, kind: str, case: Case) -> bool:
        if (source := getattr(case, _SOURCES[kind])) is None:
            return False
        node = mirror_node(self._record, f"shown_{kind}", "vtkMRMLSegmentationNode", f"{kind} as shown")
        earlier_node, earlier_source, stamp = self._written.get(kind, (None, None, None))
        if earlier_node is node and stamp != segmentations.stamp(node):
            self._notices.append(
                f'"{node.GetName()}" only shows the case, so your edit was taken off. It is kept in '
                f'"{segmentations.hidden_copy(node).GetName()}", which you can select in step 1.'
            )
        elif earlier_node is node and earlier_source is source:
            return False
        node.SetSelectable(_SOURCES[kind] == "vessels")
        segmentations.write_segmentation(
            whole_map(case, kind), node, kind, _LUMEN if kind == "airways" else None
        )
        self._written[kind] = node, source, segmentations.stamp(node)
        return True
