"""The journeys, in the test host."""

import pytest

from host.fixtures import app  # noqa: F401
from host.shortcuts import networks_run_once, quick_jobs  # noqa: F401
from journeys import JOURNEYS, arteries_veins, chest, dicom, segments

# The other journeys start a process for each job, as Slicer does.
_IN_ONE_PROCESS = [
    chest.from_a_ct_to_segment_volumes,
    segments.correct_the_names,
    segments.move_a_fissure_and_state_an_operation,
    arteries_veins.correct_arteries_and_veins,
    segments.plan_and_paint_borders,
    dicom.send_a_theatre_sheet_to_the_pacs,
]


@pytest.mark.parametrize("name", JOURNEYS)
def test_journey(app, request, tmp_path, name):  # noqa: F811
    if JOURNEYS[name] in _IN_ONE_PROCESS:
        request.getfixturevalue("quick_jobs")
    if JOURNEYS[name] is chest.from_a_ct_to_segment_volumes:
        request.getfixturevalue("networks_run_once")
    JOURNEYS[name](app, tmp_path)
