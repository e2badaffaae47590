"""Fixtures and a user's moves for the tests of BronchialSegments."""

import numpy as np
import pytest


@pytest.fixture(name="empty")
def empty_panel(app, quick_jobs, monkeypatch):
    """Given both masks, the pipeline only adds what its networks see in the CT, which a journey checks."""
    from lungseg.arteries_veins.supplied import with_own_vessels
    from lungseg.bronchi.case import build_case

    def segment_case(ct, *, airways, lobes, corrections, settings, resected, arteries, veins, **_):
        case = build_case(airways, lobes, corrections=corrections, settings=settings, resected=resected or ())
        return with_own_vessels(case, arteries, veins) if arteries or veins else case

    monkeypatch.setattr("lungseg.chest.pipeline.segment_case", segment_case)
    return app.open("BronchialSegments")


@pytest.fixture(name="panel")
def found_panel(app, empty, phantom, phantom_case, monkeypatch):
    """With the phantom's segments found. Tracing the same tree again and again is saved."""
    from lungseg.extension.nodes import add_volume
    from lungseg.extension.segmentations import add_segmentation

    empty.ui.ctSelector.setCurrentNode(add_volume(phantom.ct, "Chest"))
    for kind in ("airways", "lobes"):
        node = add_segmentation(getattr(phantom, kind), kind, kind, show_3d=False)
        getattr(empty.ui, f"{kind}Selector").setCurrentNode(node)
    with monkeypatch.context() as patch:
        patch.setattr("lungseg.chest.pipeline.segment_case", lambda *_, **__: phantom_case)
        run(app, empty, empty.ui.findButton)
    return empty


def run(app, panel, button, *answers):
    app.answers += answers
    app.press(button)
    app.finish(panel)
    assert not panel.status.is_error, panel.status.text


def outdated(panel):
    """The warning that the segments no longer follow from their input, if the panel shows one."""
    return next((line for line in panel.status.warnings if line not in panel.logic.session.warnings), "")


def on_bronchus(panel, label):
    case = panel.logic.session.case
    return case.tree.branches[case.naming.segments[label].stems[0]].middle_ras


def use(app, panel, key, row, *points, view="Red"):
    panel.review.list.select(row)
    app.settle()
    app.type(key)
    for point in points:
        app.click(view, point)


def shown(panel, kind="segments"):
    from lungseg.extension.segmentations import read_segmentation

    return read_segmentation(panel.logic.record.node(kind), kind, panel.logic.session.case.grid)


def paint(node, segment_id, mask, reference):
    """Add to a segment as the Segment Editor does, taking the voxels from the other segments."""
    import slicer

    for other in node.GetSegmentation().GetSegmentIDs():
        before = slicer.util.arrayFromSegmentBinaryLabelmap(node, other, reference) > 0
        after = before | mask if other == segment_id else before & ~mask
        if not np.array_equal(before, after):
            slicer.util.updateSegmentBinaryLabelmapFromArray(after.astype(np.uint8), node, other, reference)
