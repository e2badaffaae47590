"""The list of each segment's arteries and veins."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import qt

from BronchialSegmentsLib.display import Selection
from lungseg.imaging.anatomy import ARTERY, LOBES, SEGMENTS, VEIN
from LungSegToolsLib.fissure_list import mark

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case
    from lungseg.bronchi.vasculature import Vasculature

# A shorter subtree is a twig, which nobody dissects.
_STEM_MM = 12.0
_COLUMNS = {1: ARTERY, 2: VEIN}


def stems_of(vessels: "Vasculature", kind: int, label: int) -> list[int]:
    """Those of a segment's artery or vein, the largest first."""
    tree = vessels.tree
    lengths_mm = {stem: tree.lengths_mm[tree.span(stem)].sum() for stem in vessels.stems(kind, [label])}
    return sorted((stem for stem, mm in lengths_mm.items() if mm >= _STEM_MM), key=lambda n: -lengths_mm[n])


class VesselList:
    def __init__(self, tree: Any, on_select: Callable[[], None]) -> None:
        self._tree = tree
        self.items: dict[Selection, Any] = {}
        tree.setHeaderLabels(["Segment", "Artery", "Vein"])
        for column in _COLUMNS:
            tree.headerItem().setToolTip(
                column, "The largest stem: its width, and how sure its kind and name are"
            )
            tree.setColumnWidth(column, tree.fontMetrics().horizontalAdvance("00 mm, 100%, of 00  "))
        tree.iconSize = qt.QSize(*[tree.fontMetrics().ascent()] * 2)
        tree.header().stretchLastSection = False
        tree.header().setSectionResizeMode(0, qt.QHeaderView.Stretch)
        for lobe in LOBES.values():
            item = self._add(("lobes", lobe.label), lobe.name.capitalize())
            font = item.font(0)
            font.setBold(True)
            item.setFont(0, font)
            for segment in (segment for segment in SEGMENTS.values() if segment.lobe == lobe.label):
                item = self._add(("segments", segment.label), segment.title)
                item.setData(0, qt.Qt.DecorationRole, qt.QColor(*segment.colour))
        tree.connect("itemSelectionChanged()", on_select)

    def _add(self, key: Selection, text: str) -> Any:
        item = self.items[key] = qt.QTreeWidgetItem()
        self._tree.addTopLevelItem(item)
        item.setText(0, text)
        for column in (0, *_COLUMNS):
            item.setSizeHint(column, qt.QSize(0, self._tree.fontMetrics().height() + 1))
        return item

    @property
    def selection(self) -> Selection | None:
        return next((key for key, item in self.items.items() if item.isSelected()), None)

    def show(self, case: "Case", vessels: "Vasculature") -> None:
        from lungseg.bronchi.names.overview import DOUBTFUL

        for label, bronchus in case.naming.segments.items():
            item = self.items["segments", label]
            for column, kind in _COLUMNS.items():
                stems, is_absent = stems_of(vessels, kind, label), bronchus.status == "absent"
                text, sure = "" if is_absent else "not found", 0.0
                if stems:
                    sure, width_mm = vessels.confidence[stems[0]], 2 * vessels.tree.radii_mm[stems[0]]
                    text = f"{width_mm:.0f} mm, {sure:.0%}" + f", of {len(stems)}" * (len(stems) > 1)
                item.setText(column, text)
                item.setToolTip(column, ", ".join(map(vessels.name, stems)))
                mark(item, column, sure < DOUBTFUL and not is_absent)
