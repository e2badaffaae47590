"""One case being worked on: its corrections, their history, and its nodes, all kept in step."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from BronchialSegmentsLib import display, markers, name_labels, snapshot
from BronchialSegmentsLib.inputs import InputWatch
from BronchialSegmentsLib.mirrors import Mirrors
from BronchialSegmentsLib.outputs import TITLES, Outputs, prepare
from BronchialSegmentsLib.planning import Planner
from BronchialSegmentsLib.records import own_node, record_state
from lungseg.bronchi.case import Case
from lungseg.bronchi.corrections import Correction, Point, from_json, to_json
from lungseg.errors import InputError
from lungseg.export.review_state import is_doubtful
from lungseg.extension import nodes, segmentations
from lungseg.imaging.anatomy import LOBES, SEGMENTS
from LungSegToolsLib import vessel_views

_UNDO_STEPS = 100
_TERRITORY = {1: ("Territory", (255, 255, 160))}


@dataclass(frozen=True)
class Change:
    """`work` computes the changed case and needs no scene, so it may run in a thread; `take` puts that in the scene."""

    work: Callable[[], Case]
    take: Callable[[Case], None]

    def make(self) -> None:
        self.take(self.work())


class Session:
    def __init__(self, node: Any, case: Case | None = None) -> None:
        """Without `case`, it is restored from the record in `node`."""
        self.node, self.record = node, record_state(lambda: node)
        record = self.record
        # Things that the user must be told once, such as where overwritten edits were kept.
        self.notices: list[str] = []
        self._outputs, self.inputs = Outputs(record), InputWatch(record)
        self._case = case or snapshot.restore(record["snapshot"], record["corrections"], record["reviewed"])
        self._mirrors, self.planner = Mirrors(record, self.notices), Planner(record, self.notices)

    @property
    def case(self) -> Case:
        """The case as it stands, with what was painted in the Segment Editor."""
        case = self._outputs.with_edits(self._case)
        if case is not self._case:
            self._case = case
            self.record["is_saved"] = False
            self.planner.suspend()
        return case

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys([*self.case.warnings, *self._edit_remarks()]))

    @property
    def is_transformed(self) -> bool:
        """Whether a map is shown somewhere else, which is no stray paint and the user's to undo."""
        return any(node and node.GetParentTransformNode() for node in map(self.record.node, TITLES))

    def drop_stray_paint(self) -> None:
        """Make the views show exactly what the case holds."""
        case = self.case
        if not self._outputs.unusable:
            return
        names = " and ".join(f'"{name}"' for name in self._outputs.write(case, (), is_correction=False))
        self.notices.append(
            "Paint can only move a border within a lobe, so the rest of your edit was taken off. "
            f"It is kept in {names}. To change a lobe or the airways, press Edit beside them in step 1."
        )

    def _edit_remarks(self) -> list[str]:
        lobes = sorted(set().union(*self._outputs.edited_lobes.values()))
        return [f"Borders were edited by hand in {', '.join(LOBES[n].key for n in lobes)}."] if lobes else []

    def views(self) -> list[str]:
        """Those of `display.VIEWS` that have something to show."""
        has = {
            "tree": True,
            "lobes": self._case.lobes is not None,
        }
        has |= dict.fromkeys(display.CLOSE_UPS, bool(self.planner.names))
        has |= dict.fromkeys(vessel_views.VIEWS, self._case.vessels is not None)
        return [view for view in display.VIEWS if (has[view] if view in has else self.record.node(view))]

    def mirror(self, view: str) -> bool:
        """Make what a view shows beyond the case's own nodes; returns whether anything was made."""
        return self._mirrors.update(self._case, view)

    def doubtful(self) -> list[int]:
        """The segments that need a look: the least certain name first, then those without a bronchus."""
        case = self.case
        bronchi = case.naming.segments
        unsure = (label for label in SEGMENTS if is_doubtful(case, label) and label in self.present())
        return sorted(unsure, key=lambda label: (bronchi[label].status != "found", bronchi[label].confidence))

    def present(self) -> list[int]:
        """The segments of the lobes that the patient has."""
        return [label for label, segment in SEGMENTS.items() if segment.lobe in self._case.naming.lobes]

    def correct(self, *corrections: Correction) -> None:
        """Apply corrections as one step. If one does not fit, raises `InputError` and changes nothing."""
        self.correcting(*corrections).make()

    def undo(self) -> None:
        self.undoing().make()

    def redo(self) -> None:
        self.redoing().make()

    def correcting(self, *corrections: Correction) -> Change:
        if len(corrections) == 1:
            return self._step(lambda case: case.corrected(corrections[0]))
        return self.replacing([*self.case.corrections, *corrections])

    def replacing(self, corrections: Iterable[Correction]) -> Change:
        return self._step(lambda case: case.with_corrections(corrections))

    def resetting(self, lobe: int) -> Change:
        def without(case: Case) -> Case:
            reset = case.without_corrections(lobe)
            if reset.corrections == case.corrections:
                raise InputError(f"The {LOBES[lobe].name} has no corrections.")
            return reset

        return self._step(without)

    def undoing(self) -> Change:
        return self._travel("undo", "redo")

    def redoing(self) -> Change:
        return self._travel("redo", "undo")

    def set_reviewed(self, lobe: int, reviewed: bool) -> None:
        self._keep(self.case.with_review(lobe, reviewed))

    def show_territory(self, point_ras: Point) -> float:
        """Show the lung that the branch at a point supplies, and return its volume in millilitres."""
        territory = self.case.territory(point_ras).trimmed(margin_mm=2)
        if not territory.array.size:
            raise InputError("That branch supplies no segment; choose another.")
        node = own_node(self.record, "territory", "vtkMRMLSegmentationNode", "territory")
        node.SetSelectable(False)
        segmentations.write_segmentation(territory, node, "territory", _TERRITORY)
        return float(np.count_nonzero(territory.array) * territory.grid.voxel_ml)

    def adopt(self, case: Case) -> None:
        """Go on with a case that was computed afresh. A lobe stays reviewed if its segments are the same."""
        before = self.case if case is not self._case else None
        if before and before.grid.matches(case.grid):
            shared = before.reviewed & before.divisions.keys() & case.divisions.keys()
            same = (
                n
                for n in shared
                if np.array_equal(before.divisions[n]["segments"], case.divisions[n]["segments"])
            )
            case = replace(case, reviewed=frozenset(same))
        self._show(case, set(LOBES))

    def for_export(self) -> Case:
        """The case, once the scene shows exactly what it holds."""
        self.drop_stray_paint()
        case = self.case
        painted = set().union(*self._outputs.edited_lobes.values())
        return replace(case, painted_lobes={**dict.fromkeys(painted, ""), **case.painted_lobes})

    def _step(self, changed: Callable[[Case], Case]) -> Change:
        undo = [*self.record["undo"], self.record["corrections"]][-_UNDO_STEPS:]
        return self._change(changed, {"undo": undo, "redo": []})

    def _travel(self, source: str, target: str) -> Change:
        if not self.record[source]:
            raise InputError(f"There is nothing to {source}.")
        *rest, corrections = self.record[source]
        history = {source: rest, target: [*self.record[target], self.record["corrections"]]}
        return self._change(lambda case: case.with_corrections(from_json(corrections)), history)

    def _change(self, changed: Callable[[Case], Case], history: dict[str, Any]) -> Change:
        before = self.case

        def work() -> Case:
            case = changed(before)
            prepare(case, whole=case.scan is not before.scan)
            return case

        def take(case: Case) -> None:
            if self.case is not before:
                raise InputError("The case was edited meanwhile, so this was not done; do it again.")
            for key, steps in history.items():
                self.record[key] = steps
            self._show(case, case.changed_lobes(before))

        return Change(work, take)

    def _show(self, case: Case, changed_lobes: set[int]) -> None:
        is_correction = case is not self._case and case.scan is self._case.scan
        for name in self._outputs.write(case, changed_lobes, is_correction=is_correction):
            self.notices.append(f'Edits made by hand were replaced; they are kept in "{name}".')
        nodes.remove_nodes(self.record.node("territory"))
        markers.draw_branches(self.record, case)
        self.planner.suspend()
        self._keep(case)

    def _keep(self, case: Case) -> None:
        self._case = case
        self.record["corrections"] = to_json(case.corrections)
        self.record["reviewed"] = [LOBES[lobe].key for lobe in sorted(case.reviewed)]
        self.record["is_saved"] = False
        name_labels.draw_names(self.record, case)
