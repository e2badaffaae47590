"""The list of lobes, segments and subsegments."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import qt

from BronchialSegmentsLib.display import Selection
from lungseg.imaging.anatomy import BRONCHI, LOBES, SEGMENTS, SUBSEGMENTS, Structure
from LungSegToolsLib.fissure_list import mark

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

_NAME, _VOLUME, _CHECK = range(3)
_HEADINGS = (
    ("Segment", ""),
    ("mL", "The volume"),
    ("Status", "How sure the name is, and the second choice where it is uncertain"),
)
# For the two columns that must not shift as their texts change.
_WIDEST = {_VOLUME: "00000", _CHECK: "00% sure, or LB7+8"}
_WORDS = {"estimated": "no bronchus", "corrected": "corrected", "drawn": "drawn", "absent": "absent"}


class SegmentList:
    def __init__(
        self, tree: Any, on_select: Callable[[], None], on_review: Callable[[int, bool], None]
    ) -> None:
        self._tree, self._on_review = tree, on_review
        self.items: dict[Selection, Any] = {}
        tree.setHeaderLabels([heading for heading, _ in _HEADINGS])
        for column, (_, explanation) in enumerate(_HEADINGS):
            tree.headerItem().setToolTip(column, explanation)
        tree.iconSize = qt.QSize(*[tree.fontMetrics().ascent()] * 2)
        tree.header().stretchLastSection = False
        for column, text in _WIDEST.items():
            tree.setColumnWidth(column, tree.fontMetrics().horizontalAdvance(f"{text}  "))
        tree.headerItem().setTextAlignment(_VOLUME, qt.Qt.AlignRight | qt.Qt.AlignVCenter)
        tree.header().setSectionResizeMode(_NAME, qt.QHeaderView.Stretch)
        for lobe in LOBES.values():
            item = self._add("lobes", lobe, None, lobe.name.capitalize())
            font = item.font(_NAME)
            font.setBold(True)
            item.setFont(_NAME, font)
            item.setText(_CHECK, "Reviewed")
            item.setCheckState(_CHECK, qt.Qt.Unchecked)
            item.setExpanded(True)
        for segment in SEGMENTS.values():
            self._add("segments", segment, ("lobes", segment.lobe), segment.title)
        for part in SUBSEGMENTS.values():
            if part.label % 10:
                self._add("subsegments", part, ("segments", part.label // 10), part.key)
        tree.connect("itemSelectionChanged()", on_select)
        tree.connect("itemChanged(QTreeWidgetItem*,int)", self._on_item_changed)

    def _add(self, kind: str, structure: Structure, parent: Selection | None, text: str) -> Any:
        item = self.items[kind, structure.label] = qt.QTreeWidgetItem()
        if parent is None:
            self._tree.addTopLevelItem(item)
        else:
            self.items[parent].addChild(item)
            item.setData(_NAME, qt.Qt.DecorationRole, qt.QColor(*structure.colour))
        item.setText(_NAME, text)
        item.setData(_NAME, qt.Qt.UserRole, structure.label)
        item.setTextAlignment(_VOLUME, qt.Qt.AlignRight | qt.Qt.AlignVCenter)
        # Lower than Qt's rows, so that all 23 are in view on a small screen.
        for column in (_NAME, _VOLUME, _CHECK):
            item.setSizeHint(column, qt.QSize(0, self._tree.fontMetrics().height() + 1))
        return item

    def _on_item_changed(self, item: Any, column: int) -> None:
        if column == _CHECK:
            self._on_review(item.data(_NAME, qt.Qt.UserRole), item.checkState(_CHECK) == qt.Qt.Checked)

    @property
    def selection(self) -> Selection | None:
        return next((key for key, item in self.items.items() if item.isSelected()), None)

    def select(self, selection: Selection) -> None:
        self._tree.setCurrentItem(self.items[selection])

    def show(self, case: "Case", doubtful: list[int]) -> None:
        was_blocked = self._tree.blockSignals(True)
        try:
            for label, bronchus in case.naming.segments.items():
                text = _WORDS.get(bronchus.status, f"{bronchus.confidence:.0%} sure")
                if label in doubtful and bronchus.runner_up:
                    text += f", or {BRONCHI[bronchus.runner_up].key}"
                item = self._fill(("segments", label), bronchus.length_mm, case.volumes_ml.get(label))
                item.setText(_CHECK, "resected" if label in case.resected else text)
                mark(item, _CHECK, label in doubtful)
            for lobe in LOBES:
                volumes = [volume for n, volume in case.volumes_ml.items() if SEGMENTS[n].lobe == lobe]
                item = self._fill(("lobes", lobe), None, sum(volumes) if volumes else None)
                item.setCheckState(_CHECK, qt.Qt.Checked if lobe in case.reviewed else qt.Qt.Unchecked)
                reasons = [why for lobes, why in case.doubts if lobe in lobes]
                item.setText(_NAME, LOBES[lobe].name.capitalize() + ": check its outline" * bool(reasons))
                item.setToolTip(_NAME, "\n".join(reasons))
                mark(item, _NAME, bool(reasons))
            self._show_subsegments(case)
        finally:
            self._tree.blockSignals(was_blocked)

    def _show_subsegments(self, case: "Case") -> None:
        import numpy as np

        for (kind, label), item in self.items.items():
            if kind == "subsegments":
                item.setHidden(not case.settings.subsegments)
                maps = case.divisions.get(SUBSEGMENTS[label].lobe, {})
                if case.settings.subsegments:
                    volume_ml = np.count_nonzero(maps[kind] == label) * case.grid.voxel_ml if maps else None
                    self._fill(
                        (kind, label), case.tree.lengths_mm[case.naming.subsegments == label].sum(), volume_ml
                    )

    def _fill(self, key: Selection, length_mm: float | None, volume_ml: float | None) -> Any:
        item = self.items[key]
        item.setText(_VOLUME, "" if volume_ml is None else f"{volume_ml:.0f}")
        item.setToolTip(_NAME, "" if length_mm is None else f"{length_mm:.0f} mm of bronchi")
        return item
