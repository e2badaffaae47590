"""What the views show of a case."""

from typing import Any

import slicer

from lungseg.extension.state import State
from lungseg.imaging.anatomy import TABLES

# A row of the list: a kind in `anatomy.TABLES` and a label.
Selection = tuple[str, int]

VIEWS = {
    "tree": "Bronchial tree",
    "lobes": "Lobes",
    "segments": "Segments",
    "subsegments": "Subsegments",
    "segments20": "Left S1, S2, S7, S8 apart",
    "territory": "Lung supplied by a branch",
    "plan": "Resection plan",
}
# These frame a part of the lungs.
CLOSE_UPS = ("plan",)
MAPS = ("segments", "subsegments", "segments20")
PLAN_ROLES = ("plan_lesion", "plan_margin", "plan_resection", "plan_line")
OUTPUT_ROLES = ("bronchi", "names", "branches", "drawn", "territory", "shown_lobes", *MAPS, *PLAN_ROLES)
_FILL, _SELECTED_FILL, _SELECTED_3D = 0.16, 0.42, 0.3


def _set_visible(record: State, roles: tuple[str, ...]) -> None:
    for role in (*OUTPUT_ROLES, "airways", "lobes"):
        if node := record.node(role):
            node.SetDisplayVisibility(role in roles)
    ct = record.node("ct")
    for node in (ct.GetNodeReference(f"lungseg.{kind}") for kind in ("lungs", "lobes", "airways") if ct):
        if node:
            node.SetDisplayVisibility(False)


def hide(record: State) -> None:
    _set_visible(record, ())
    if point := record.node("lesion_point"):
        point.SetDisplayVisibility(False)


def _is_within(kind: str, label: int, selection: Selection | None) -> bool:
    if selection is None:
        return False
    if selection[0] == "lobes":
        return TABLES[kind][label].lobe == selection[1]
    if kind == "subsegments" and selection[0] == "segments":
        return label // 10 == selection[1]
    return selection == (kind, label)


def _highlight(node: Any, kind: str, selection: Selection | None, view: str) -> None:
    from lungseg.extension.segmentations import tagged_segments

    display, solid, in_3d = node.GetDisplayNode(), view in MAPS, view == "tree"
    with slicer.util.NodeModify(display):
        # Under a plan or a territory only the borders stay, so that no other colour mixes with theirs.
        display.SetOpacity2DFill(1.0 if solid or in_3d else 0.0)
        display.SetOpacity3D(1.0 if solid else _SELECTED_3D)
        for segment_id, label in tagged_segments(node, kind).items():
            selected = _is_within(kind, label, selection)
            display.SetSegmentOpacity2DFill(segment_id, _SELECTED_FILL if selected else _FILL)
            display.SetSegmentVisibility3D(segment_id, solid or (selected and in_3d))


def show(record: State, view: str, selection: Selection | None = None) -> None:
    """With the tree, the selected territory is drawn around it; slices always show a map of segments."""
    if view == "lobes":
        _set_visible(record, ("bronchi", "shown_lobes"))
        record.node("shown_lobes").GetDisplayNode().SetOpacity2DFill(_FILL)
        record.node("shown_lobes").GetDisplayNode().SetOpacity3D(_SELECTED_3D)
        return
    kind = (
        view if view in MAPS else "subsegments" if selection and selection[0] == "subsegments" else "segments"
    )
    extra = {"tree": ("names", "branches"), "territory": ("names", "territory"), "plan": PLAN_ROLES}
    _set_visible(record, ("bronchi", "drawn", kind, *extra.get(view, ())))
    if node := record.node(kind):
        selection = None if view in ("territory", "plan") else selection
        _highlight(node, kind, selection, view)
    if node := record.node("territory"):
        node.GetDisplayNode().SetOpacity3D(_SELECTED_3D)
