"""The step in which arteries and veins are checked and corrected."""

import html
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from BronchialSegmentsLib.changes import describe_change
from BronchialSegmentsLib.history import History
from BronchialSegmentsLib.vessel_list import VesselList, stems_of
from BronchialSegmentsLib.view_switch import ViewSwitch
from lungseg.bronchi.corrections import (
    Correction,
    Point,
    RemoveVessel,
    RenameVessel,
    SetVesselKind,
    SplitVessel,
)
from lungseg.extension import views
from lungseg.extension.panel import Panel
from lungseg.imaging.anatomy import ARTERY, SEGMENTS, TABLES, VEIN, VESSEL_KINDS
from LungSegToolsLib import vessel_views

if TYPE_CHECKING:
    from BronchialSegmentsLib.session import Session
    from lungseg.bronchi.case import Case

# By the name of its button, each tool's prompt, and its correction from the selected segment and the click.
_TOOLS: dict[str, tuple[str, Callable[[int, Point], Correction] | None]] = {
    "arteryButton": (
        "Click where the vessel that is an artery begins.",
        lambda _, at: SetVesselKind(ARTERY, at),
    ),
    "veinButton": ("Click where the vessel that is a vein begins.", lambda _, at: SetVesselKind(VEIN, at)),
    "vesselNameButton": ("Click where an artery or vein of {} begins.", RenameVessel),
    "vesselSplitButton": ("Click the branch just beyond the false contact.", lambda _, at: SplitVessel(at)),
    "vesselRemoveButton": ("Click where the false vessel begins.", lambda _, at: RemoveVessel(at)),
    "vesselAskButton": ("Click a vessel to see its name.", None),
}
# A click in 3D lands on a vessel's wall, or just outside it.
_NEAR_MM = 3.0


def vessel_at(case: "Case", point_ras: Point) -> str:
    """A sentence on the vessel whose wall is nearest to a point."""
    assert case.vessels is not None
    vessels, (points, branches) = case.vessels, case.vessels.tree.samples
    gaps_mm = np.linalg.norm(points - point_ras, axis=1) - vessels.tree.radii_mm[branches]
    gaps_mm[branches == 0] = np.inf
    branch = int(branches[gaps_mm.argmin()])
    if gaps_mm.min() > _NEAR_MM or not vessels.kinds[branch]:
        return "There is no vessel here."
    structure = TABLES[VESSEL_KINDS[int(vessels.kinds[branch])]][int(vessels.labels[branch])]
    other = SEGMENTS.get(int(vessels.parted[branch]))
    between = f", between {SEGMENTS[structure.label].key} and {other.key}" if other else ""
    return (
        f"This is {vessels.name(branch)} ({structure.name}{between}): {2 * vessels.tree.radii_mm[branch]:.0f} mm "
        f"wide, {vessels.confidence[branch]:.0%} sure."
    )


class VesselsSection:
    def __init__(self, panel: Panel, switch: ViewSwitch, history: History) -> None:
        self._panel, self._ui, self._logic = panel, panel.ui, panel.logic
        self._switch, self._history = switch, history
        self._shown: object = None
        self.list = VesselList(panel.ui.vesselTree, lambda: panel.attempt(self._on_select))
        for name in _TOOLS:
            panel.on_click(getattr(panel.ui, name), partial(self._toggle_tool, name))
        panel.on_click(panel.ui.allVesselsButton, panel.ui.vesselTree.clearSelection)
        panel.ui.variantsLabel.connect("linkActivated(QString)", lambda n: panel.attempt(self._go_to, int(n)))

    def refresh(self, session: "Session | None") -> None:
        ui, selection, vessels = self._ui, self.list.selection, session and session.case.vessels
        self._panel.steps.allow(vessels is not None, ui.vesselsStep)
        ui.vesselsStep.enabled = vessels is not None and not self._logic.busy
        for name in _TOOLS:
            getattr(ui, name).checked = self._panel.is_picking(getattr(ui, name))
        ui.vesselNameButton.enabled = selection is not None and selection[0] == "segments"
        ui.allVesselsButton.enabled = selection is not None
        if session and vessels and session.case is not self._shown:
            self._shown = session.case
            self.list.show(session.case, vessels)
            links = [f'<a href="{n}">{html.escape(one.text)}</a>' for n, one in enumerate(vessels.variants)]
            ui.variantsLabel.text = f"<b>Variants:</b> {'; '.join(links) or 'none was found'}."

    def _show_lobes(self, lobes: set[int]) -> None:
        self._switch.vessel_lobes = lobes
        self._switch.show(self._switch.current if self._switch.current in vessel_views.VIEWS else "vessels")

    def _on_select(self) -> None:
        self._panel.put_tool_down()
        self._panel.status.fold_warnings()  # the list needs their room
        selection, session = self.list.selection, self._logic.session
        if not (vessels := session and session.case.vessels):
            return
        self._show_lobes({TABLES[selection[0]][selection[1]].lobe} if selection else set())
        kind = VEIN if self._switch.current == "veins" else ARTERY
        for stem in (
            stems_of(vessels, kind, selection[1])[:1] if selection and selection[0] == "segments" else ()
        ):
            views.centre_slices(vessels.tree.branches[stem].middle_ras)

    def _go_to(self, number: int) -> None:
        variant = self._logic.session.case.vessels.variants[number]
        self._ui.vesselTree.setCurrentItem(self.list.items["lobes", variant.lobes[0]])
        self._show_lobes(set(variant.lobes))
        views.centre_slices(variant.point_ras)

    def _toggle_tool(self, name: str) -> None:
        kind, label = self.list.selection or ("", 0)
        self._history.check_in_place()
        self._switch.keep_among(*vessel_views.VIEWS)
        prompt = _TOOLS[name][0].format(SEGMENTS[label].key if kind == "segments" else "")
        self._panel.pick(getattr(self._ui, name), prompt, partial(self._use_tool, name, label))

    def _use_tool(self, name: str, label: int, points: list[Point]) -> None:
        session, make = self._logic.session, _TOOLS[name][1]
        if make is None:
            self._panel.say(vessel_at(session.case, points[0]))
            return

        def describe(done: str, before: "Case", after: "Case") -> str:
            return f"{describe_change(done, before, after)}\n{vessel_at(after, points[0])}"

        self._history.make("Corrected", session.correcting(make(label, points[0])), describe)
