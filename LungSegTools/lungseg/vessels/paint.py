"""The label store that an annotator's paint goes to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungseg.errors import InputError
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box, bounding_box
from lungseg.vessels.stores import ome_zarr
from lungseg.vessels.stores.chunked import Store
from lungseg.vessels.stores.opening import open_source
from lungseg.vessels.stores.source import Source


@dataclass(frozen=True)
class PaintStore:
    """An OME-Zarr with the values of `classes`, in which only paint takes space."""

    store: Store

    @classmethod
    def open(cls, path: Path | str, image: Source) -> "PaintStore":
        """Open the labels of `image`, which are created empty if `path` is new."""
        path = Path(path)
        if path.is_file() or (path / ".zattrs").exists():
            found = open_source(path)
            if not found.metadata.get("sparse_labels") or found.levels:
                raise InputError(
                    f"{path.name} is not a store of paint; give a new name, and import it there."
                )
            if found.shape != image.shape:
                raise InputError(
                    f"{path.name} holds the paint of another volume than {image.name}; choose another."
                )
        ome_zarr.describe(path, image.geometry, sparse_labels=True)
        return cls(ome_zarr.level_store(path, 0, image.shape, np.uint8))

    def read(self, box: Box) -> np.ndarray:
        return self.store.read(box)

    def write(self, box: Box, labels: np.ndarray, *, before: np.ndarray | None = None) -> None:
        """Given the labels `before` an edit, only what it changed is written, so others' strokes stay."""
        changed = np.ones(labels.shape, bool) if before is None else labels != before
        if changed.any():
            part = bounding_box(changed)
            target = boxes.placed(part, box)
            self.store.write(
                target, np.where(changed[part], labels[part], self.store.read(target)).astype(np.uint8)
            )

    def painted_chunks(self) -> list[Box]:
        return self.store.stored_chunks()
