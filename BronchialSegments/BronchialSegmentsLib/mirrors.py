"""Segmentations that only show what the case holds. They are made when a view needs them, and are never saved."""

from typing import Any

from BronchialSegmentsLib.records import mirror_node
from lungseg.bronchi.case import Case
from lungseg.extension import segmentations
from lungseg.extension.state import State


class Mirrors:
    def __init__(self, record: State) -> None:
        self._record = record
        self._sources: dict[str, tuple[Any, object]] = {}

    def update(self, case: Case, view: str) -> bool:
        """Bring those of a view up to date; returns whether any was not."""
        return view == "lobes" and self._write("lobes", case.lobes, case)

    def _write(self, kind: str, source: object, case: Case) -> bool:
        node = mirror_node(self._record, f"shown_{kind}", "vtkMRMLSegmentationNode", f"{kind} as corrected")
        earlier_node, earlier_source = self._sources.get(kind, (None, None))
        if earlier_node is node and earlier_source is source:
            return False
        node.SetSelectable(False)
        assert case.lobes is not None
        segmentations.write_segmentation(case.lobes, node, kind)
        self._sources[kind] = node, source
        return True
