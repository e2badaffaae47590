"""ActiveLabeling, from a table of nodules to exported labels."""

import numpy as np

from journeys import patient


def label_and_add_nodules(app, folder):
    from lungseg.active.case_table import read_cases
    from lungseg.active.example import write_example
    from lungseg.active.records import Listing

    table = write_example(folder / "nodules", count=45)
    answers = {case.name: case.label for case in read_cases(table.parent / "answers.csv")}
    panel = app.open("ActiveLabeling")
    ui, logic = panel.ui, panel.logic
    app.fill(ui.annotatorEdit, "reader-1")
    app.run(ui.createFromTableButton, table, patient.new_folder(folder / "study"))
    assert "Round 1" in panel.status.text
    assert all(map(app.in_sight, (ui.nextButton, panel.class_buttons[1], ui.caseTable)))

    app.type("N")
    for _ in range(10):
        assert not logic.busy
        app.type("1" if answers[logic.case.name] == "benign" else "2")
    assert logic.busy
    in_hand = logic.case.name
    app.finish(panel)
    assert "trained on 22 labels" in panel.status.text
    assert logic.case.name == in_hand
    assert all(case.label == answers[case.name] for case in logic.study.cases(Listing.FINISHED))

    nodule = patient.phantom().nodule
    centre = nodule.grid.to_ras(np.argwhere(nodule.array).mean(axis=0))
    app.choose(ui.scanSelector, app.load_volume(patient.ct_file(folder)))
    app.fill(ui.patientEdit, "P7")
    app.press(ui.addPointButton)
    app.click("Red", centre)
    assert panel.status.text.startswith("Added P7-1"), panel.status.text
    assert np.allclose(logic.study.source(logic.study.case("P7-1")).point_ras, centre, atol=1.5)
    assert ui.patientEdit.text == "P7"

    app.run(ui.exportButton, patient.new_folder(folder / "out"))
    assert "sensitivity" in ui.resultsLabel.text
    assert app.in_sight(ui.plotLabel)
    exported = patient.rows(folder / "out" / "labels.csv", "case")
    assert sum(row["annotator"] == "reader-1" for row in exported.values()) == 10
