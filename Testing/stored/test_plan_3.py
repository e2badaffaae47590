"""Two plans as version 3 of plan.json holds them, for the case in version-2.

Never write them again: a change that fails here needs a migration.
"""

import json
from pathlib import Path
from shutil import copytree

import pytest

from lungseg.bronchi.case_file import read_case
from lungseg.export.plan_file import read_plans

HERE = Path(__file__).parent


def test_every_lesion_and_choice_opens_whole(tmp_path):
    data = (HERE / "plan-3" / "plan.json").read_bytes()
    (tmp_path / "plan.json").write_bytes(data)
    case = read_case(copytree(HERE / "version-2" / "cohort" / "cases" / "case-0001", tmp_path / "case"))
    old, new = json.loads(data), json.loads(json.dumps(read_plans(tmp_path, case).to_json()))
    for before, now in zip((*old["others"], old), (*new["others"], new), strict=True):
        assert (now["name"], now["request"]) == (before["name"], before["request"])
        assert now["chosen"]["name"] == before["chosen"]["name"]
        for key in ("diameter_mm", "solid_share", "solid_mm", "doubts", "parts"):
            assert now["lesion"][key] == before["lesion"][key]
        assert now["lesion"]["volume_ml"] == pytest.approx(before["lesion"]["volume_ml"])
    assert (len(new["others"]), new["name"], new["chosen"]["name"]) == (1, "Left base é", "Wedge")
