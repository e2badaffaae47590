"""A folder that holds all the work on one volume: paint, models, prediction and measures."""

import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from lungseg import progress
from lungseg.errors import InputError
from lungseg.files import atomic_path, read_json
from lungseg.imaging import boxes
from lungseg.imaging.io import read_volume, write_volume
from lungseg.imaging.volume import Box, Volume
from lungseg.vessels.classes import BACKGROUND, PRESUMED, UNKNOWN
from lungseg.vessels.labels import check_same_grid, scan_labels
from lungseg.vessels.learning.grey_levels import GreyLevels
from lungseg.vessels.meanings import declared, stated
from lungseg.vessels.overview import overview, placed_overview
from lungseg.vessels.paint import PaintStore
from lungseg.vessels.stores.opening import is_url, open_source
from lungseg.vessels.stores.source import Source
from lungseg.vessels.stores.writing import write_source
from lungseg.vessels.tissue import find_tissue

FORMAT_VERSION = 2
DESCRIPTION = "project.json"


@dataclass(frozen=True)
class Project:
    """`origin` is the volume as the user gave it, and `image` is that or a chunked copy of it.

    `image` and `labels` are URLs or paths, relative to the folder where they lie within it. Without
    `in_pyramid`, an image that is one level keeps the axes in which it was painted, as a bare array.
    """

    folder: Path
    origin: str
    image: str
    labels: str
    fingerprint: str
    voxel_um: tuple[float, ...] | None
    levels: GreyLevels
    in_pyramid: bool = True

    @classmethod
    def load(cls, folder: Path) -> "Project":
        try:
            stored = read_json(folder / DESCRIPTION, FORMAT_VERSION)
        except (FileNotFoundError, ValueError) as error:
            raise InputError(f"{folder} holds no vessel project; if it has moved, open it there.") from error
        stored.setdefault("in_pyramid", stored.pop("format_version", 1) > 1)
        voxel_um = stored["voxel_um"] and tuple(stored["voxel_um"])
        stored.update(voxel_um=voxel_um, levels=GreyLevels(*stored["levels"]))
        return cls(folder, **stored)

    def save(self) -> None:
        stored = {"format_version": FORMAT_VERSION} | {k: v for k, v in asdict(self).items() if k != "folder"}
        with atomic_path(self.folder / DESCRIPTION) as staged:
            staged.write_text(json.dumps(stored, indent=1), encoding="utf-8")

    def open_image(self) -> Source:
        return open_source(
            self.image if is_url(self.image) else self.folder / self.image,
            voxel_um=self.voxel_um,
            in_pyramid=self.in_pyramid,
        )

    def read_overview(self) -> Volume:
        """Placed on the image as it lies now, whatever the file says."""
        return placed_overview(read_volume(self.overview).array, self.open_image())

    def read_overlay(self, box: Box) -> np.ndarray:
        """The whole-volume result in `box`: its probability and, if it has several, its classes."""
        probability = open_source(self.probability).read(box)
        mask = open_source(self.prediction) if self.prediction.exists() else None
        return np.stack([probability, mask.read(box) if mask and len(stated(mask)) > 1 else 0 * probability])

    @property
    def labels_path(self) -> Path:
        return self.folder / self.labels

    @property
    def overview(self) -> Path:
        return self.folder / "overview.nrrd"

    @property
    def model(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def models(self) -> Path:
        """The latest model of each method, to compare."""
        return self.folder / "models"

    @property
    def suggesting_model(self) -> Path:
        return self.folder / "suggestions.safetensors"

    @property
    def prediction(self) -> Path:
        return self.folder / "vessels.ome.zarr"

    @property
    def probability(self) -> Path:
        return self.folder / "probability.ome.zarr"

    @property
    def measures(self) -> Path:
        return self.folder / "measures"


def default_folder(image: str) -> Path | None:
    """Beside the volume; a URL has no such place."""
    if is_url(image):
        return None
    name = re.sub(
        r"(\.(ome|nii|seg))?\.[a-z][a-z0-9]{1,3}$", "", Path(image).resolve().name, flags=re.IGNORECASE
    )
    return Path(image).resolve().with_name(f"{name}-vessels")


def prepare_project(
    image: str, folder: Path, *, voxel_um: tuple[float, ...] | None = None, labels: Path | None = None
) -> Project:
    """Start a project, or reopen the one in `folder`. The slow steps are done once, and resume."""
    origin = image if is_url(image) else str(Path(image).resolve())
    old = Project.load(folder) if (folder / DESCRIPTION).exists() else None
    in_pyramid = old.in_pyramid if old else True
    source = open_source(image, voxel_um=voxel_um, in_pyramid=in_pyramid)
    middle = source.read(boxes.centred([n // 2 for n in source.shape], (1, 256, 256), source.shape))
    fingerprint = hashlib.sha256(repr(source.shape).encode() + middle.tobytes()).hexdigest()
    if old and old.fingerprint != fingerprint:
        raise InputError(f"{folder.name} holds the work on another volume; choose another project folder.")
    if old and origin == str((folder / old.image).resolve()) != old.origin:
        origin, location = old.origin, old.image  # the project's own copy was given
    else:
        location = origin if source.chunked else "image.ome.zarr"
    project = Project(
        folder,
        origin,
        image=location,
        labels=os.path.relpath(labels, folder) if labels else old.labels if old else "labels.ome.zarr",
        fingerprint=fingerprint,
        voxel_um=voxel_um or (old and old.voxel_um) or source.geometry.voxel_um,
        levels=old.levels if old else GreyLevels(0, 1),
        in_pyramid=in_pyramid,
    )
    if not source.chunked and not (old and (folder / project.image).exists()):
        write_source(source, folder / project.image)
    if not old or old.voxel_um != project.voxel_um or not project.overview.exists():
        source = project.open_image()
        small = overview(source)
        write_volume(small, project.overview)
        source = replace(source, levels=(Source.of_array(small.array),))
        project = replace(project, levels=GreyLevels.of(source, find_tissue(source)))
    PaintStore.open(project.labels_path, project.open_image())
    project.save()
    return project


def import_labels(project: Project, location: str, *, complete: bool, classes: str | None = None) -> None:
    """Add labels from another tool to the project's paint, wherever there is no paint yet.

    Of a mask without background, the rest of each annotated slice becomes background only if it is `complete`.
    """
    image, source = project.open_image(), declared(open_source(location), classes)
    check_same_grid(source, image)
    labels, paint = scan_labels(source), PaintStore.open(project.labels_path, image)
    for box in progress.track(source.pieces(), "Importing labels"):
        new = labels.read(box)
        if new.any():
            new[new == PRESUMED] = BACKGROUND if complete else UNKNOWN
            old = paint.read(box)
            new[old != UNKNOWN] = old[old != UNKNOWN]
            paint.write(box, new, before=old)
