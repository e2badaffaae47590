"""The traced graph and its edits, as a results folder keeps them."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from lungseg.errors import InputError
from lungseg.files import check_version, read_json, write_json
from lungseg.vessels.graph.branch import Branch, Section
from lungseg.vessels.graph.edits import Action, Edit
from lungseg.vessels.measures.morphometry import Morphometry

FORMAT_VERSION = 1
TRACED, EDITS = "traced.npz", "edits.json"


def save(measured: Morphometry, folder: Path) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "classes": [[label, name, measured.vessel_mm3[label]] for label, name in measured.names.items()],
        "tissue_mm3": measured.tissue_mm3,
        "voxel_um": measured.voxel_um,
        "to_lps": measured.to_lps.tolist(),
    }
    rows = [np.column_stack([branch.points_um, branch.values]) for branch in measured.traced]
    np.savez(
        folder / TRACED,
        description=json.dumps(description),
        branches=np.array([(b.start, b.end, b.label, len(b.values)) for b in measured.traced], int).reshape(
            -1, 4
        ),
        points=np.concatenate([np.empty((0, 3 + len(Section))), *rows]),
    )
    write_json(folder / EDITS, FORMAT_VERSION, {"edits": [asdict(edit) for edit in measured.edits]}, indent=1)


def load(folder: Path | str) -> Morphometry:
    try:
        with np.load(Path(folder) / TRACED, allow_pickle=False) as file:
            description, branches, points = (
                json.loads(file["description"].item()),
                file["branches"],
                file["points"],
            )
    except (FileNotFoundError, NotADirectoryError, BadZipFile, KeyError, ValueError) as error:
        raise InputError(
            f"{folder} holds no vessel graph; write one there with `lungseg vessels measure`."
        ) from error
    check_version(description, FORMAT_VERSION, TRACED)
    rows = np.split(points, branches[:, 3].cumsum())
    measured = Morphometry(
        [
            Branch(start, end, own[:, :3], own[:, 3:], label)
            for (start, end, label, _), own in zip(branches.tolist(), rows, strict=False)
        ],
        {label: name for label, name, _ in description["classes"]},
        {label: volume for label, _, volume in description["classes"]},
        description["tissue_mm3"],
        description["voxel_um"],
        np.array(description["to_lps"]),
    )
    return replace(measured, edits=load_edits(Path(folder)))


def load_edits(folder: Path) -> tuple[Edit, ...]:
    if not (folder / EDITS).exists():
        return ()
    try:
        stored = read_json(folder / EDITS, FORMAT_VERSION)["edits"]
        return tuple(Edit(Action(each["action"]), tuple(map(tuple, each["points_um"]))) for each in stored)
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{folder / EDITS} is damaged; restore it, or delete it to drop the edits."
        ) from error
