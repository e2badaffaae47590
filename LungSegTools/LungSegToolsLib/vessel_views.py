"""The ways in which both chest modules show arteries and veins."""

from collections.abc import Collection
from typing import Any

import slicer

from lungseg.imaging.anatomy import LOBAR_OFFSET, LOBES, SEGMENTS, TABLES, VESSEL_KINDS

KINDS = tuple(VESSEL_KINDS.values())
# One tree at a time has the segments' colours, since these would not tell an artery from its vein.
VIEWS = {"vessels": "Arteries and veins", "arteries": "Arteries by segment", "veins": "Veins by segment"}
_COLOURS = {n: s.colour for n, s in SEGMENTS.items()} | {LOBAR_OFFSET + n: s.colour for n, s in LOBES.items()}


def kinds_in(view: str) -> tuple[str, ...]:
    return KINDS if view == "vessels" else (view,) * (view in KINDS)


def dress(node: Any, kind: str, *, by_segment: bool, lobes: Collection[int] = ()) -> None:
    """Colour one tree. Given `lobes`, 3D shows only their vessels and the central ones."""
    from lungseg.extension.segmentations import tagged_segments

    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetOpacity3D(1.0)
        display.SetOpacity2DFill(0.6)
        display.SetVisibility2DOutline(False)  # which would hide a small vessel whole
        for segment_id, label in tagged_segments(node, kind).items():
            if by_segment and label in _COLOURS:
                display.SetSegmentOverrideColor(segment_id, *(channel / 255 for channel in _COLOURS[label]))
            else:
                display.UnsetSegmentOverrideColor(segment_id)
            lobe = TABLES[kind][label].lobe
            display.SetSegmentVisibility3D(segment_id, not (lobes and lobe) or lobe in lobes)
