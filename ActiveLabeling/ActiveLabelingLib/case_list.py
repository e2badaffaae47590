"""The table that shows one list of cases."""

from collections.abc import Sequence
from typing import Any

import qt

from lungseg.active.records import Case

# Enough to choose from, and few enough that a study of any size opens at once.
ROWS = 100
_HEADERS = ("Case", "Kind", "Doubt", "Status")


class CaseList:
    def __init__(self, table: Any) -> None:
        self._table = table
        self._cases: Sequence[Case] = []
        self._cells: list[tuple[str, ...]] = []
        table.columnCount = len(_HEADERS)
        table.setHorizontalHeaderLabels(list(_HEADERS))
        table.verticalHeader().visible = False
        table.verticalHeader().defaultSectionSize = table.fontMetrics().height() + 6
        table.horizontalHeader().stretchLastSection = True

    def at(self, row: int) -> Case:
        return self._cases[row]

    @property
    def selected(self) -> Case | None:
        items = self._table.selectedItems()
        return self._cases[items[0].row()] if items else None

    def show(self, cases: Sequence[Case]) -> None:
        cells = [
            (
                case.name,
                str(case.kind),
                "" if case.entropy is None else f"{case.entropy:.3f}",
                f"{case.status_text}. {case.remark}" if case.remark else case.status_text,
            )
            for case in cases
        ]
        self._cases = cases
        if cells == self._cells:
            return
        self._cells = list(cells)
        self._table.clearSelection()
        self._table.rowCount = len(cells)
        for row, texts in enumerate(cells):
            for column, text in enumerate(texts):
                self._table.setItem(row, column, qt.QTableWidgetItem(text))
        self._table.setColumnHidden(1, len({case.kind for case in cases}) < 2)
        self._table.resizeColumnsToContents()
