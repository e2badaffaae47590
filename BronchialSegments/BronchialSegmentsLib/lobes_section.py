"""The step in which the lobes are checked and their fissures moved."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import qt

from BronchialSegmentsLib.history import History
from BronchialSegmentsLib.view_switch import ViewSwitch
from lungseg.bronchi.corrections import MoveFissure
from lungseg.extension import views
from lungseg.extension.panel import Panel
from lungseg.imaging.anatomy import LOBES, segments_of
from lungseg.imaging.fissure_table import FISSURES
from LungSegToolsLib.fissure_list import FissureList, fit_to_rows, mark

if TYPE_CHECKING:
    from BronchialSegmentsLib.session import Session
    from lungseg.bronchi.case import Case

# The middle of a fissure is sought among voxels this far apart.
_SAMPLING_MM = 4.0


def middle_ras(case: "Case", label: int) -> np.ndarray | None:
    """The point of a fissure that is nearest to its centre."""
    assert case.lobes is not None
    steps = np.maximum(_SAMPLING_MM // case.grid.spacing_mm, 1).astype(int)
    lobes = case.lobes.crop(tuple(slice(None, None, step) for step in steps))
    above, below = (np.isin(lobes.array, own) for own in (FISSURES[label].above, FISSURES[label].below))
    beside = np.any([np.roll(below, shift, axis) for axis in range(3) for shift in (-1, 1)], axis=0)
    points = lobes.grid.to_ras(np.argwhere(above & beside))
    return points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()] if len(points) else None


class LobesSection:
    def __init__(self, panel: Panel, switch: ViewSwitch, history: History) -> None:
        self._panel, self._ui, self._logic = panel, panel.ui, panel.logic
        self._switch, self._history = switch, history
        self._shown: object = None
        self.fissures = FissureList(panel.ui.fissureTree)
        self.lobe_items = {lobe: qt.QTreeWidgetItem() for lobe in LOBES}
        tree = panel.ui.lobeTree
        tree.setHeaderLabels(["Lobe", "mL", "Status"])
        for lobe, item in self.lobe_items.items():
            tree.addTopLevelItem(item)
            item.setText(0, LOBES[lobe].name.capitalize())
            item.setData(0, qt.Qt.DecorationRole, qt.QColor(*LOBES[lobe].colour))
        tree.resizeColumnToContents(0)
        tree.setColumnWidth(1, tree.fontMetrics().horizontalAdvance("000000"))
        fit_to_rows(tree, len(LOBES))
        panel.ui.fissureTree.connect("itemSelectionChanged()", lambda: panel.attempt(self._on_select))
        panel.on_click(panel.ui.fissureButton, self._pick, "U")

    def refresh(self, session: "Session | None") -> None:
        ui, has_lobes = self._ui, session is not None and session.case.lobes is not None
        self._panel.steps.allow(has_lobes, ui.lobesStep)
        ui.lobesStep.enabled = has_lobes and not self._logic.busy
        ui.fissureButton.checked = self._panel.is_picking(ui.fissureButton)
        ui.lobesPaintButton.enabled = ui.lobesEditButton.enabled
        if session and has_lobes and session.case is not self._shown:
            self._shown = session.case
            self._show(session.case)

    def _show(self, case: "Case") -> None:
        from lungseg.bronchi.case.doubts import doubts_in_words

        clicks = Counter(m.fissure for m in case.moves if isinstance(m, MoveFissure) for _ in m.points_ras)
        seen = {label: evidence.seen_share for label, evidence in case.fissures.items()}
        reasons = " ".join(why for _, why in case.doubts)
        doubted = [label for label, fissure in FISSURES.items() if fissure.name in reasons]
        self.fissures.show(seen, case.scan.regions, doubted, clicks)
        unsure = {lobe for lobes, _ in case.doubts for lobe in lobes}
        for lobe, item in self.lobe_items.items():
            volume_ml = case.scan.lobes_ml.get(lobe)
            gone = "resected" if set(segments_of(lobe)) <= case.resected else "not found"
            there = "check it" if lobe in unsure else "reviewed" * (lobe in case.reviewed)
            item.setText(1, "" if volume_ml is None else f"{volume_ml:.0f}")
            item.setText(2, gone if volume_ml is None else there)
            mark(item, 2, lobe in unsure)
        self._ui.doubtsLabel.text = "\n".join(doubts_in_words(case.doubts))

    def _on_select(self) -> None:
        self._panel.put_tool_down()
        if self.fissures.selection and self._logic.session:
            self._switch.show("lobes")
            if (point := middle_ras(self._logic.session.case, self.fissures.selection)) is not None:
                views.centre_slices(point)

    def _pick(self) -> None:
        label, picker = self.fissures.selection, self._panel.picker
        if self._panel.is_picking(self._ui.fissureButton):
            picker.finish()
        elif label is None:
            self._panel.say("Select the fissure in the list first.")
        else:
            self._history.check_in_place()
            self._switch.show("lobes")
            self._panel.pick(
                self._ui.fissureButton,
                f"In any slices, click a few points on the {FISSURES[label].name}, then right-click to move it.",
                lambda points: self._history.correct(MoveFissure(label, tuple(points))),
                several=True,
                slices_only=True,
            )
