"""How much of each fissure the CT shows, in a tree widget."""

from collections.abc import Collection, Mapping
from typing import Any

import qt

from lungseg.imaging.fissure_table import FISSURES

DOUBT_COLOUR = (255, 190, 25, 70)
_HEADINGS = (
    ("Fissure", ""),
    (
        "Seen",
        "The share of the border between the lobes on which the CT shows a fissure, before any correction",
    ),
    ("Status", ""),
)


def fit_to_rows(tree: Any, rows: int) -> None:
    """Make a tree widget just high enough."""
    row_px = max(tree.sizeHintForRow(0), tree.fontMetrics().height())
    tree.setFixedHeight(tree.header().sizeHint.height() + rows * row_px + 2 * tree.frameWidth + 2)


def mark(item: Any, column: int, is_doubted: bool) -> None:
    item.setBackground(column, qt.QBrush(qt.QColor(*DOUBT_COLOUR)) if is_doubted else qt.QBrush())


class FissureList:
    def __init__(self, tree: Any) -> None:
        self._tree = tree
        self.items = {label: qt.QTreeWidgetItem() for label in FISSURES}
        tree.setHeaderLabels([heading for heading, _ in _HEADINGS])
        for column, (_, explanation) in enumerate(_HEADINGS):
            tree.headerItem().setToolTip(column, explanation)
        for label, item in self.items.items():
            tree.addTopLevelItem(item)
            item.setText(0, FISSURES[label].name.removesuffix(" fissure").capitalize())
        tree.resizeColumnToContents(0)
        tree.setColumnWidth(0, tree.columnWidth(0) + tree.fontMetrics().height())
        tree.setColumnWidth(1, tree.fontMetrics().horizontalAdvance("not known  "))
        fit_to_rows(tree, len(FISSURES))

    @property
    def selection(self) -> int | None:
        return next((label for label, item in self.items.items() if item.isSelected()), None)

    def show(
        self,
        seen: Mapping[int, float],
        lobes: Collection[int],
        doubted: Collection[int],
        clicks: Mapping[int, int] | None = None,
    ) -> None:
        """By fissure: the share that is `seen`, and the `clicks` that placed it. `lobes` are those that are present."""
        for label, item in self.items.items():
            fissure, count = FISSURES[label], (clicks or {}).get(label, 0)
            exists = all(set(own) & set(lobes) for own in (fissure.above, fissure.below))
            placed = f"placed by {count} click{'s' * (count > 1)}" if count else ""
            item.setDisabled(not exists)
            item.setText(1, "" if not exists else f"{seen[label]:.0%}" if label in seen else "not known")
            item.setText(2, "absent" if not exists else placed or "check it" * (label in doubted))
            mark(item, 2, exists and not count and label in doubted)
