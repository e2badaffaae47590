"""Storing a case's paths so that they are found again after the study, its images or both have moved."""

import json
import os
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from lungseg.active.records import Source
from lungseg.active.settings import Kind

PATHS = ("image", "mask", "model", "earlier")


def source_to_json(source: Source, folder: Path) -> str:
    data: dict[str, Any] = {"kind": source.kind, "point_ras": source.point_ras, "box": source.box}
    data |= {name: _places(path, folder) for name in PATHS if (path := getattr(source, name))}
    return json.dumps(data)


def source_from_json(text: str, folder: Path) -> Source:
    data = json.loads(text)
    return Source(
        kind=Kind(data["kind"]),
        point_ras=data["point_ras"] and tuple(data["point_ras"]),
        box=data["box"] and tuple(map(tuple, data["box"])),
        **{name: _found(data[name], folder) for name in PATHS if name in data},
    )


def _places(path: Path, folder: Path) -> list[str]:
    """Where to look, in order: where the file was, then where it is if it moved along with the study."""
    absolute = os.path.abspath(path)  # noqa: PTH100 (links stay as the user named them)
    places = [] if absolute.startswith(f"{folder}{os.sep}") else [absolute]
    # Another Windows drive has no relative path.
    with suppress(ValueError):
        places.append(os.path.relpath(absolute, folder))
    return [PurePath(place).as_posix() for place in places]


def _found(places: list[str], folder: Path) -> Path:
    paths = [Path(os.path.normpath(folder / place)) for place in places]
    return next(filter(Path.exists, paths), paths[0])
