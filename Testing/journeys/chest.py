"""LungSegTools, and on from it to BronchialSegments."""

import numpy as np

from journeys import patient
from lungseg.imaging.anatomy import LOBES


def decline_the_weights_and_cancel(app, folder):
    first = app.open("LungSegTools")
    app.load_volume(patient.ct_file(folder))
    app.answers.append(False)
    app.press(first.ui.segmentButton)
    assert "Download the weights" in app.questions[0]
    app.press(first.status.cancel_button)
    app.finish(first)
    assert (first.status.text, first.logic.results) == ("Cancelled.", {})


def from_a_ct_to_segment_volumes(app, folder):
    from lungseg.extension.nodes import read_volume

    truth = patient.phantom()
    first = app.open("LungSegTools")
    ct = app.load_volume(patient.ct_file(folder))
    app.run(first.ui.segmentButton, False)
    assert app.in_sight(first.ui.measuresTable)
    assert app.in_sight(first.ui.segmentsButton)
    shown = patient.table(first.ui.measuresTable)
    for side, name in enumerate(["Right lung", "Left lung"], 1):
        assert abs(shown[name] / ((truth.lungs.array == side).sum() * truth.ct.grid.voxel_ml) - 1) < 0.1

    app.run(first.ui.segmentsButton)
    panel = app.panel
    app.finish(panel)
    assert (panel.moduleName, panel.status.is_error) == ("BronchialSegments", False), panel.status.text
    assert set(first.logic.warnings) <= set(panel.status.warnings)
    handed_over = panel.logic.session.case
    # One scan gives one answer, whichever way it is taken.
    panel.logic.start_job("lungseg.chest.pipeline:segment_case", ct=read_volume(ct))
    app.finish(panel)
    direct = panel.logic.wait()
    assert np.array_equal(handed_over.segments.array, direct.segments.array)
    assert [b.confidence for b in handed_over.naming.segments.values()] == [
        b.confidence for b in direct.naming.segments.values()
    ]
    assert handed_over.warnings == direct.warnings

    app.run(panel.ui.exportButton, patient.new_folder(folder / "résultats 1"))
    exported = patient.rows(folder / "résultats 1" / "volumes.csv", "segment")
    assert [float(row["volume_ml"]) for row in exported.values()] == [
        round(volume_ml, 2) for volume_ml in direct.volumes_ml.values()
    ]
    assert panel.ui.reportButton.enabled


def edit_lungs_and_lobes(app, folder):
    import slicer

    from LungSegToolsLib.results import add_results

    truth = patient.phantom()
    ct = app.load_volume(patient.ct_file(folder))
    add_results(ct, {"lungs": truth.lungs, "lobes": truth.lobes, "airways": truth.airways}, models={})
    panel = app.open("LungSegTools")
    before, middle = patient.table(panel.ui.measuresTable), patient.deepest(truth.lobes, 3)

    def edit(kind, effect, segment_id):
        app.choose(panel.ui.shownBox, kind)
        app.press(panel.ui.editButton)
        app.take_tool(effect, segment_id)
        app.stroke("Red", middle - [8, 0, 0], middle + [8, 0, 0])  # noqa: RUF005
        app.open("LungSegTools")
        assert not panel.status.is_error, panel.status.text
        now = patient.table(panel.ui.measuresTable)
        assert abs(now["Right lung"] - sum(now[LOBES[n].key] for n in (1, 2, 3))) <= 2  # each is rounded
        return {row.structure.key: row.volume_ml for row in panel.logic.measures()}

    whole = edit("lobes", "Paint", None)
    assert patient.table(panel.ui.measuresTable) == before
    assert "added segments" in panel.status.text
    lesion = slicer.util.getNode("Chest added segments")
    (segment_id,) = lesion.GetSegmentation().GetSegmentIDs()
    assert slicer.util.arrayFromSegmentBinaryLabelmap(lesion, segment_id, ct).sum() > 20

    erased = edit("lobes", "Erase", "lobes_3")
    lost_ml = whole["RLL"] - erased["RLL"]
    assert lost_ml > 0.2
    assert np.isclose(whole["Right lung"] - erased["Right lung"], lost_ml)
    assert "The lungs follow" in panel.status.text
    assert edit("lungs", "Paint", "lungs_1") == whole
    assert "The lobes follow" in panel.status.text
