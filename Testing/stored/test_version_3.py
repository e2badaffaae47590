"""A case with arteries and veins, and each kind of vessel correction, as version 3 wrote them.

Never write them again: a change that fails here needs a migration.
"""

import json
import shutil
from pathlib import Path

import numpy as np

from lungseg.bronchi.case_file import case_to_json, read_case
from lungseg.bronchi.corrections import read_corrections
from lungseg.imaging.io import read_volume


def test_a_case_with_vessels_opens_whole(tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("version-3"), tmp_path / "stored")
    case, data = read_case(stored / "case"), json.loads((stored / "case" / "case.json").read_bytes())
    again = json.loads(json.dumps(case_to_json(case)))
    assert case.corrections == read_corrections(stored / "corrections.json")
    assert (again["corrections"], again["masks"], case.carried) == (data["corrections"], data["masks"], {})
    for key in ("kinds", "labels", "parted", "stems"):
        assert again["vessels"][key] == data["vessels"][key]
    for kind in data["masks"]:
        assert np.array_equal(
            case.masks()[kind].array, read_volume(stored / "case" / f"{kind}.seg.nrrd").array
        )
    assert set(
        np.unique(case.lobes.at(case.seen_fissures.grid.to_ras(np.argwhere(case.seen_fissures.array))))
    ) == {4, 5}
