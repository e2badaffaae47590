"""Volumes and densities in a table widget."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import qt

from lungseg.extension import background
from lungseg.imaging.anatomy import AIRWAYS, LOBES, LUNGS
from LungSegToolsLib.fissure_list import DOUBT_COLOUR

if TYPE_CHECKING:
    from lungseg.bronchi.measures import Measure

# Field, heading, format and explanation.
_DENSITY_COLUMNS = (
    ("volume_ml", "Volume\nmL", ".0f", "All that the mask covers"),
    ("share_percent", "Share\n%", ".1f", "Of both lungs"),
    ("parenchyma_ml", "Aerated\nmL", ".0f", "Without airways, vessels and other tissue denser than -500 HU"),
    ("mean_hu", "Mean\nHU", ".0f", "Without the airway lumen"),
    (
        "laa950_percent",
        "LAA\n%",
        ".1f",
        "LAA-950: the share below -950 HU. It depends on kernel and slice thickness",
    ),
    ("perc15_hu", "Perc15\nHU", ".0f", "The 15th percentile of the density"),
)
_VESSEL_COLUMNS = (
    ("artery_ml", "Arteries\nmL", ".1f", "The volume of the arteries within it"),
    ("vein_ml", "Veins\nmL", ".1f", "The volume of the veins within it"),
    ("small_vessel_percent", "Small\n%", ".0f", "The share of both in vessels under 5 mm² across"),
    (
        "artery_bronchus_ratio",
        "Artery /\nbronchus",
        ".2f",
        "The ratio of their diameters, at the segmental bronchi",
    ),
)
_COLUMNS = (*_DENSITY_COLUMNS, *_VESSEL_COLUMNS)


class MeasuresTable:
    def __init__(self, table: Any, on_measured: Callable[[], object], *, fills_step: bool = False) -> None:
        """Unless it `fills_step`, the table has room for the lungs, the lobes and the airways."""
        self._table, self._fills_step = table, fills_step
        self._on_measured = on_measured
        self._subject: object = None
        self._measuring: Future[list[Measure]] | None = None
        self.measures: Sequence[Measure] = []
        table.setColumnCount(1 + len(_COLUMNS))
        table.setHorizontalHeaderLabels(["", *(column[1] for column in _COLUMNS)])
        for number, column in enumerate(_COLUMNS, 1):
            table.horizontalHeaderItem(number).setToolTip(column[3])
        table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        table.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.ResizeToContents)
        table.verticalHeader().visible = False
        table.verticalHeader().minimumSectionSize = 1
        table.verticalHeader().defaultSectionSize = table.fontMetrics().height() + 4
        self.choose_columns(vessels=False)

    def choose_columns(self, *, vessels: bool) -> None:
        """Beside the volume, show either the density or the vessels."""
        for number, column in enumerate(_COLUMNS[1:], 2):
            self._table.setColumnHidden(number, (column in _VESSEL_COLUMNS) != vessels)

    def show(
        self, subject: object, prepare: "Callable[[], Callable[[], list[Measure]]] | None" = None
    ) -> None:
        """Show the measures of `subject`, and none but its own. Call it again after `on_measured`.

        When the subject is new, `prepare` reads the scene and gives the work to do in the background.
        """
        if subject != self._subject or prepare is None:
            self._subject = self._measuring = None
            self._fill([])
            if prepare:
                self._measuring, self._subject = background.start(prepare(), self._on_measured), subject
        elif self._measuring and self._measuring.done():
            done, self._measuring = self._measuring, None
            self._fill(done.result())

    def mark(self, keys: Collection[str]) -> None:
        """Make the rows with these names stand out as doubtful."""
        for row, measure in enumerate(self.measures):
            brush = qt.QBrush(qt.QColor(*DOUBT_COLOUR)) if measure.structure.key in keys else qt.QBrush()
            self._table.item(row, 0).setBackground(brush)

    def _fill(self, measures: "Sequence[Measure]") -> None:
        table, self.measures = self._table, measures
        table.setRowCount(len(measures))
        for row, measure in enumerate(measures):
            name = qt.QTableWidgetItem(measure.structure.key)
            name.setToolTip(measure.structure.name)
            name.setData(qt.Qt.DecorationRole, qt.QColor(*measure.structure.colour))
            table.setItem(row, 0, name)
            for number, (field, _, style, _) in enumerate(_COLUMNS, 1):
                value = getattr(measure, field)
                cell = qt.QTableWidgetItem("" if value is None else format(value, style))
                cell.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
                table.setItem(row, number, cell)
        if not self._fills_step:
            rows_px = table.verticalHeader().defaultSectionSize * (len(LUNGS) + len(LOBES) + len(AIRWAYS))
            table.setFixedHeight(table.horizontalHeader().sizeHint.height() + rows_px + 2 * table.frameWidth)
