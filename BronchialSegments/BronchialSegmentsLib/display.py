"""What the views show of a case."""

from collections.abc import Collection
from typing import Any

import slicer

from lungseg.extension.state import State
from lungseg.imaging.anatomy import TABLES
from LungSegToolsLib import vessel_views

# A row of the list: a kind in `anatomy.TABLES` and a label.
Selection = tuple[str, int]

VIEWS = {
    "tree": "Bronchial tree",
    "lobes": "Lobes",
    "segments": "Segments",
    "subsegments": "Subsegments",
    "segments20": "Left S1, S2, S7, S8 apart",
    **vessel_views.VIEWS,
    "territory": "Lung supplied by a branch",
    "plan": "Resection plan",
    "route": "Route",
    "scope": "Bronchoscope",
}
# These need a lesion, and point the camera at it.
CLOSE_UPS = ("plan", "route", "scope")
MAPS = ("segments", "subsegments", "segments20")
PLAN_ROLES = ("plan_lesion", "plan_margin", "plan_resection", "plan_line", "plan_cuts", "plan_names")
ROUTE_ROLES = ("route_line", "route_in_slices", "route_names", "scope_line", "scope_names")
_TREE = ("bronchi", "drawn", "plan_lesion")
# Beside these, every view but that of the lobes has a map of segments.
ROLES = {
    "tree": (*_TREE, "names", "branches"),
    "lobes": (*_TREE, "shown_lobes"),
    **dict.fromkeys(MAPS, _TREE),
    **{
        view: (*_TREE, *(f"shown_{kind}" for kind in vessel_views.kinds_in(view)))
        for view in vessel_views.VIEWS
    },
    "territory": (*_TREE, "names", "territory"),
    "plan": (*_TREE, "shown_arteries", "shown_veins", *PLAN_ROLES),
    "route": ("shown_airways", "plan_lesion", "route_line", "route_in_slices", "route_names"),
    "scope": ("shown_airways", "plan_lesion", "scope_line", "route_in_slices", "scope_names"),
}
OUTPUT_ROLES = tuple(dict.fromkeys([*MAPS, *(role for roles in ROLES.values() for role in roles)]))
_FILL, _SELECTED_FILL, _SELECTED_3D = 0.16, 0.42, 0.3


def _set_visible(record: State, roles: tuple[str, ...]) -> None:
    for role in (*OUTPUT_ROLES, "airways", "lobes", *vessel_views.KINDS, "lesion_point", "lesion_paint"):
        if node := record.node(role):
            node.SetDisplayVisibility(role in roles)
    ct = record.node("ct")
    for kind in ("lungs", "lobes", "airways", *vessel_views.KINDS) if ct else ():
        if node := ct.GetNodeReference(f"lungseg.{kind}"):
            node.SetDisplayVisibility(False)


def hide(record: State) -> None:
    _set_visible(record, ())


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
        # Under anything else only the borders stay, so that no other colour mixes with its own.
        display.SetOpacity2DFill(1.0 if solid or in_3d else 0.0)
        display.SetOpacity3D(1.0 if solid else _SELECTED_3D)
        for segment_id, label in tagged_segments(node, kind).items():
            selected = _is_within(kind, label, selection)
            display.SetSegmentOpacity2DFill(segment_id, _SELECTED_FILL if selected else _FILL)
            display.SetSegmentVisibility3D(segment_id, solid or (selected and in_3d))


def show(record: State, view: str, selection: Selection | None = None, lobes: Collection[int] = ()) -> None:
    """With the tree, the selected territory is drawn around it. Given `lobes`, 3D has only their vessels."""
    kind = (
        view if view in MAPS else "subsegments" if selection and selection[0] == "subsegments" else "segments"
    )
    _set_visible(record, (*ROLES[view], *[kind] * (view != "lobes")))
    if node := record.node(kind):
        _highlight(node, kind, selection, view)
    if node := record.node("bronchi"):
        node.SetSelectable(view not in vessel_views.VIEWS)
    for tree in vessel_views.KINDS:
        if node := record.node(f"shown_{tree}"):
            vessel_views.dress(node, tree, by_segment=view == tree, lobes=lobes)
    for role in ("territory", "shown_lobes", "shown_airways"):
        if node := record.node(role):
            with slicer.util.NodeModify(look := node.GetDisplayNode()):
                look.SetOpacity3D(1.0 if view == "scope" else _SELECTED_3D)
                look.SetOpacity2DFill(1.0 if role == "territory" else _FILL)
                look.SetBackfaceCulling(False)
                look.SetAmbient(0.3 if view == "scope" else 0.0)  # the light falls along the walls
