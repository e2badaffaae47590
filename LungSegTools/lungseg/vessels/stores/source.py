"""A volume that is read one region at a time."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lungseg.errors import InputError
from lungseg.imaging import boxes
from lungseg.imaging.volume import LPS_TO_RAS, Box, Grid

# Several times the largest scans of the Human Organ Atlas.
MAX_SLICE_PIXELS = 2**29
MAX_VOXELS = 2**43
# How much of a volume that is stored slice by slice is held at once.
SLAB_BYTES = 2**27
BLOCK = (128, 256, 256)


def check_size(shape: Sequence[int], name: str) -> None:
    if math.prod(shape[1:]) > MAX_SLICE_PIXELS or math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{name} claims {' x '.join(map(str, shape[::-1]))} voxels, above the limit of 2^29 a slice and"
            " 2^43 in all; check the file, or give a part of it."
        )


@dataclass(frozen=True, eq=False)
class Geometry:
    """The voxel size (z, y, x), which is None while unknown, and the placement that a file gave, if any.

    `origin_um` (z, y, x) is the centre of the first voxel, in the coordinates of OME-Zarr.
    """

    voxel_um: tuple[float, ...] | None = None
    index_to_ras: np.ndarray | None = None
    origin_um: tuple[float, ...] = (0.0, 0.0, 0.0)

    @property
    def is_placed(self) -> bool:
        return self.voxel_um is not None or self.index_to_ras is not None

    def grid(self, shape: Sequence[int]) -> Grid:
        """Without a placement the axes are LPS, as Slicer loads a stack, and an unknown step is drawn as 1."""
        if self.index_to_ras is not None:
            return Grid(tuple(shape), self.index_to_ras)
        z, y, x = np.divide(self.voxel_um, 1000) if self.voxel_um else np.ones(3)
        up, back, left = np.divide(self.origin_um, 1000 if self.voxel_um else 1)
        return Grid(
            tuple(shape), LPS_TO_RAS @ [[0, 0, x, left], [0, y, 0, back], [z, 0, 0, up], [0, 0, 0, 1]]
        )

    def of_part(self, first: ArrayLike, step: ArrayLike = 1) -> "Geometry":
        """For voxels `step` times as large, of which the first is centred on the index `first`."""
        first, step = np.broadcast_to(first, 3), np.broadcast_to(step, 3)
        matrix, size = self.index_to_ras, np.array(self.voxel_um or (1.0, 1.0, 1.0))
        if matrix is not None:
            matrix = matrix @ np.vstack([np.column_stack([np.diag(step), first]), (0, 0, 0, 1)])
        origin = self.origin_um + first * size
        if not self.voxel_um:
            # Without a size, the origin counts in voxels.
            return Geometry(None, matrix, tuple((origin / step).tolist()))
        return Geometry(tuple((size * step).tolist()), matrix, tuple(origin.tolist()))

    def with_voxel(self, voxel_um: ArrayLike) -> "Geometry":
        """The same axes with another voxel size: one number, or three in z, y, x order."""
        size = np.broadcast_to(np.asarray(voxel_um, float), 3)
        matrix = self.index_to_ras
        if matrix is not None:
            matrix = matrix @ np.diag([*(size / 1000 / np.linalg.norm(matrix[:3, :3], axis=0)), 1])
        origin = self.origin_um * size / (self.voxel_um or 1)
        return Geometry(tuple(size.tolist()), matrix, tuple(origin.tolist()))


def unit_um(unit: str) -> float:
    """How many micrometres a unit is; 0 if it is unknown."""
    um = {"nm": 1e-3, "nanometer": 1e-3, "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4}
    um |= dict.fromkeys(("um", "\u00b5m", "\u03bcm", "\\u00b5m", "micron", "microns", "micrometer"), 1.0)
    return (um | {"m": 1e6, "meter": 1e6}).get(unit.lower().replace("metre", "meter"), 0)


def stated_voxel(sizes: Iterable[float], unit: str) -> tuple[float, ...] | None:
    """A header's voxel size in micrometres. 1 x 1 x 1 mm is what programs write when they do not know."""
    voxel = tuple(round(float(size) * unit_um(unit), 6) for size in sizes)
    return voxel if len(voxel) == 3 and min(voxel) > 0 and not np.allclose(voxel, 1000) else None


def parse_voxel(text: str) -> tuple[float, ...]:
    """A voxel size in micrometres as people type it (2.5, or 1x1x5 in x, y, z order), as (z, y, x)."""
    cleaned = re.sub(r"[u\u00b5\u03bc]m", "", text.lower()).replace("\u00d7", "x")
    parts = cleaned.split(",") if cleaned.count(",") == 2 and "x" not in cleaned else cleaned.split("x")
    try:
        sizes = [float(part.replace(",", ".")) for part in parts]
    except ValueError:
        sizes = []
    if len(sizes) not in (1, 3) or not all(0 < size < math.inf for size in sizes):
        raise InputError(f"'{text}' is not a voxel size; give micrometres, as 2.5 or as 1x1x5 (x, y, z).")
    return tuple(sizes[::-1] * (3 // len(sizes)))


@dataclass(frozen=True, eq=False)
class Source:
    """A volume indexed (z, y, x). `read` takes a box inside it and returns those voxels.

    `stamp` changes when the data does. `chunked` says that any region is cheap to read, from any process;
    otherwise whole slices are decoded, fastest in rising order. `levels` are coarser copies, finest first.
    `stored_chunks` lists the only places that can hold anything but zero, for a store that knows them.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Box], np.ndarray]
    stamp: str
    geometry: Geometry = field(default_factory=Geometry)
    chunked: bool = False
    levels: tuple["Source", ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    stored_chunks: Callable[[], list[Box]] | None = None

    def __post_init__(self) -> None:
        if len(self.shape) != 3 or min(self.shape) < 1 or self.dtype.kind not in "buif":
            raise InputError(f"{self.name} is not a volume of grey values; give one channel in 3D.")
        check_size(self.shape, self.name)

    @classmethod
    def of_array(
        cls, array: np.ndarray, *, voxel_um: ArrayLike | None = None, name: str = "The array"
    ) -> "Source":
        array = np.ascontiguousarray(array[None] if array.ndim == 2 else array)
        geometry = Geometry() if voxel_um is None else Geometry().with_voxel(voxel_um)
        stamp = hashlib.sha256(array.data).hexdigest()
        return cls(name, array.shape, array.dtype, array.__getitem__, stamp, geometry)

    @property
    def box(self) -> Box:
        return boxes.whole(self.shape)

    @property
    def grid(self) -> Grid:
        return self.geometry.grid(self.shape)

    @property
    def size_text(self) -> str:
        """Such as 1838 x 1838 x 220, in x, y, z order."""
        return " x ".join(map(str, self.shape[::-1]))

    @property
    def slab_depth(self) -> int:
        """How many slices to hold at once: a power of two, so that slabs line up with chunks."""
        fitting = SLAB_BYTES // (self.shape[1] * self.shape[2] * self.dtype.itemsize)
        return 1 << min(max(fitting, 1).bit_length() - 1, 6)

    def with_voxel(self, voxel_um: ArrayLike | None) -> "Source":
        if voxel_um is None:
            return self
        geometry, levels = self.geometry.with_voxel(voxel_um), []
        for level in self.levels:
            known = level.geometry.voxel_um and self.geometry.voxel_um
            steps = np.rint(np.divide(self.shape, level.shape))
            if known:
                steps = np.divide(level.geometry.voxel_um, self.geometry.voxel_um)  # type: ignore[arg-type]
            levels.append(replace(level, geometry=geometry.of_part((steps - 1) / 2, steps)))
        return replace(self, geometry=geometry, levels=tuple(levels))

    def require_voxel_um(self) -> tuple[float, ...]:
        if self.geometry.voxel_um is None:
            raise InputError(f"{self.name} does not state its voxel size; give it with --voxel-size.")
        return self.geometry.voxel_um

    def slabs(self) -> list[Box]:
        return boxes.split(self.box, (self.slab_depth, *self.shape[1:]))

    def pieces(self) -> list[Box]:
        """The cheapest way to go through every voxel in bounded memory."""
        return boxes.split(self.box, BLOCK) if self.chunked else self.slabs()

    def filled_pieces(self) -> list[Box]:
        """Like `pieces`, but may leave out what is known to be zero."""
        return self.stored_chunks() if self.stored_chunks else self.pieces()

    def read_many(self, wanted: Sequence[Box]) -> list[np.ndarray]:
        """Several regions, decoding each slice at most once."""
        if self.chunked:
            return [self.read(box) for box in wanted]
        arrays = [np.empty(boxes.shape_of(box), self.dtype) for box in wanted]
        for z in sorted({z for box in wanted for z in range(box[0].start, box[0].stop)}):
            plane = self.read((slice(z, z + 1), *self.box[1:]))[0]
            for array, box in zip(arrays, wanted, strict=True):
                if box[0].start <= z < box[0].stop:
                    array[z - box[0].start] = plane[box[1:]]
        return arrays


def reader_of_slices(read_slice: Callable[[int], np.ndarray], dtype: np.dtype) -> Callable[[Box], np.ndarray]:
    """A `Source.read` for a volume that is stored slice by slice."""

    def read(box: Box) -> np.ndarray:
        array = np.empty(boxes.shape_of(box), dtype)
        for plane, z in zip(array, range(box[0].start, box[0].stop), strict=True):
            plane[...] = read_slice(z)[box[1:]]
        return array

    return read
