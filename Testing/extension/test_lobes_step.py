"""Fissures, doubted lobes and earlier operations, in both chest panels."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from extension.segments_panel import empty_panel, found_panel, on_bronchus, outdated, run, use  # noqa: F401
from lungseg.bronchi.case import Case, build_case
from lungseg.bronchi.case.doubts import FissureEvidence
from lungseg.bronchi.corrections import MoveFissure
from lungseg.chest.pipeline import Chest
from lungseg.imaging.anatomy import segments_of

EVIDENCE = {1: FissureEvidence(0.9, 0), 2: FissureEvidence(0.2, 0), 3: FissureEvidence(0.8, 0)}
DOUBT = (
    "Check RUL, RML: the right horizontal fissure is found on only 20% of the border; the rest is inferred."
)


@pytest.fixture
def chest(app, quick_jobs, phantom, phantom_case, monkeypatch):
    """LungSegTools, with a pipeline that sees little of the horizontal fissure and believes any statement."""
    from lungseg.extension.nodes import add_volume

    def lobes_without(resected):
        gone = set(segments_of(1)) <= set(resected or ())
        return phantom.lobes.like(np.uint8([0, 2 if gone else 1, 2, 3, 4, 5])[phantom.lobes.array])

    def segment_chest(ct, *, resected, **_):
        return Chest(
            phantom.lungs, lobes_without(resected), phantom.airways, {"lobes": "builtin"}, [DOUBT], EVIDENCE
        )

    def segment_case(ct, *, lobes, resected, **_):
        if not resected:
            return replace(phantom_case, fissures=EVIDENCE)
        return build_case(
            phantom.airways, lobes or lobes_without(resected), resected=resected, tree=phantom_case.tree
        )

    monkeypatch.setattr("lungseg.chest.pipeline.segment_chest", segment_chest)
    monkeypatch.setattr("lungseg.chest.pipeline.segment_case", segment_case)
    panel = app.open("LungSegTools")
    add_volume(phantom.ct, "Chest")
    app.run(panel.ui.segmentButton, False)
    return panel


def rows(fissures):
    return [(item.text(1), item.text(2)) for item in fissures.items.values()]


def test_a_doubt_shows_in_both_panels_until_the_fissure_is_placed(app, chest):
    from BronchialSegmentsLib.lobes_section import middle_ras

    assert rows(chest.fissures) == [("90%", ""), ("20%", "check it"), ("80%", "")]
    assert app.in_sight(chest.ui.fissureTree)
    assert app.in_sight(chest.ui.segmentsButton)
    app.press(chest.ui.segmentsButton)
    app.finish(panel := app.panel)
    assert (panel.steps.current, panel.switch.current) == (panel.ui.lobesStep, "lobes")
    assert rows(panel.lobes.fissures) == rows(chest.fissures)
    assert [item.text(2) for item in panel.lobes.lobe_items.values()] == ["check it"] * 2 + [""] * 3
    assert DOUBT in panel.status.warnings
    panel.logic.session.correct(MoveFissure(2, (tuple(middle_ras(panel.logic.session.case, 2)),)))
    app.settle()
    assert rows(panel.lobes.fissures)[1] == ("20%", "placed by 1 click")
    assert DOUBT not in panel.status.warnings


def test_a_lobectomy_that_is_stated_later_finds_the_lobes_again(app, chest, phantom):
    from lungseg.extension.nodes import add_volume

    earlier = chest.logic.results["lobes"]
    app.fill(chest.ui.resectedEdit, "RUX")
    assert "'RUX' is no lobe or segment" in chest.status.warnings[0]
    app.fill(chest.ui.resectedEdit, "RUL")
    assert "press Segment again" in chest.status.warnings[0]
    app.press(chest.ui.segmentsButton)
    app.finish(panel := app.panel)
    assert (panel.ui.resectedEdit.text, outdated(panel)) == ("RUL", "")
    assert panel.logic.session.case.volumes_ml[1] == 0
    assert panel.lobes.lobe_items[1].text(2) == "resected"
    assert rows(panel.lobes.fissures)[1] == ("", "absent")
    app.open("LungSegTools")
    assert chest.logic.results["lobes"] is not earlier
    assert not any("Segment again" in line for line in chest.status.warnings)
    app.choose(chest.ui.ctSelector, add_volume(phantom.ct, "Another patient"))
    assert chest.ui.resectedEdit.text == ""


def test_a_slow_correction_shows_progress_and_can_be_cancelled(app, panel, monkeypatch):
    go_on, corrected = threading.Event(), Case.corrected
    monkeypatch.setattr(Case, "corrected", lambda *given: go_on.wait(60) and corrected(*given))
    monkeypatch.setattr("lungseg.extension.logic._PATIENCE_S", 0)
    app.waits_for_threads = False
    use(app, panel, "W", ("segments", 4), on_bronchus(panel, 5))
    assert app.in_sight(panel.status.bar)
    app.press(panel.status.cancel_button)
    use(app, panel, "W", ("segments", 13), on_bronchus(panel, 14))
    go_on.set()
    app.waits_for_threads = True
    app.finish(panel)
    assert [swap.label for swap in panel.logic.session.case.corrections] == [13]
    assert panel.status.text.startswith("Corrected")
    assert len(panel.logic.record["undo"]) == 1
