"""NRRD and NIfTI files that may be larger than memory, read and written slice by slice."""

import gzip
import math
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import nrrd
import numpy as np

from lungseg import progress
from lungseg.errors import InputError
from lungseg.imaging.formats import nifti as nifti_format
from lungseg.imaging.formats import nrrd as nrrd_format
from lungseg.imaging.io import read_stored
from lungseg.imaging.volume import LPS_TO_RAS, Grid
from lungseg.vessels.stores.source import Geometry, Source, reader_of_slices, stated_voxel
from lungseg.vessels.stores.stacks import decoding, stamp_of

# Up to this size a file is read whole, by the reader that the rest of the library uses.
WHOLE_FILE_VOXELS = 2**26


@dataclass(frozen=True)
class _Layout:
    """Where the voxels are: `skip` bytes into the file, and `offset` bytes into what follows once unpacked."""

    shape: tuple[int, ...]
    dtype: np.dtype
    placement: tuple[np.ndarray | None, bool]
    zipped: bool
    skip: int = 0
    offset: int = 0
    slope: float = 1.0
    intercept: float = 0.0


def open_medical(path: Path) -> Source:
    with decoding(path.name):
        layout = _nrrd_layout(path) if path.suffix.lower() == ".nrrd" else _nifti_layout(path)
    if layout is None:
        return _read_whole(path)
    scaled = (layout.slope, layout.intercept) != (1, 0)
    dtype = np.dtype(np.float32) if scaled else layout.dtype.newbyteorder("=")
    stream = _Stream(path, skip=layout.skip, zipped=layout.zipped)
    size = layout.shape[1] * layout.shape[2] * layout.dtype.itemsize

    def read_slice(z: int) -> np.ndarray:
        with decoding(f"Slice {z} of {path.name}"):
            plane = np.frombuffer(stream.read(layout.offset + z * size, size), layout.dtype)
            return (plane * layout.slope + layout.intercept if scaled else plane).reshape(layout.shape[1:])

    read = reader_of_slices(read_slice, dtype)
    return Source(path.name, layout.shape, dtype, read, stamp_of([path]), _geometry(*layout.placement))


def _is_large(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and math.prod(shape) > WHOLE_FILE_VOXELS


def _nrrd_layout(path: Path) -> _Layout | None:
    with path.open("rb") as file:
        header, skip = nrrd_format.read_header(file), file.tell()
    shape, zipped = tuple(header["sizes"][::-1].tolist()), header["encoding"] in nrrd_format.GZIP
    special = {"data file", "byte skip", "line skip", "Segment0_Name"} & set(header)
    if special or not _is_large(shape) or not (zipped or header["encoding"] == "raw"):
        return None
    dtype = nrrd_format.dtype_of(header)
    return _Layout(shape, dtype, nrrd_format.placement(header, path.name), zipped, skip=skip)


def _nifti_layout(path: Path) -> _Layout | None:
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        return None
    header = nifti_format.read_header(path)
    if not _is_large(shape := header.get_data_shape()[::-1]):
        return None
    placement, zipped = nifti_format.placement(header, path.name), nifti_format.is_gzipped(path)
    slope, intercept = header.get_slope_inter()
    offset = header.get_data_offset()
    return _Layout(shape, header.get_data_dtype(), placement, zipped, 0, offset, slope or 1, intercept or 0)


def _geometry(ijk_to_ras: np.ndarray | None, oriented: bool) -> Geometry:
    if ijk_to_ras is None:
        return Geometry()
    matrix = ijk_to_ras[:, [2, 1, 0, 3]]
    voxel_um = stated_voxel(np.linalg.norm(matrix[:3, :3], axis=0).tolist(), "mm")
    if not oriented:
        return Geometry(voxel_um)
    # Only along the axes that a volume without a placement has does the origin mean the same in OME-Zarr.
    is_plain = voxel_um and np.allclose(
        Geometry(voxel_um).grid((1, 1, 1)).index_to_ras[:3, :3], matrix[:3, :3]
    )
    origin_um = 1000 * (LPS_TO_RAS @ matrix)[2::-1, 3] if is_plain else np.zeros(3)
    return Geometry(voxel_um, matrix, tuple(origin_um.tolist()))


def _read_whole(path: Path) -> Source:
    stored = read_stored(path)
    if len(stored.layers) > 1:
        raise InputError(f"{path.name} holds several channels or overlapping segments; save one by itself.")
    array, geometry = stored.layers[0], _geometry(stored.ijk_to_ras, stored.oriented)
    stamp = stamp_of([path])
    return Source(
        path.name, array.shape, array.dtype, array.__getitem__, stamp, geometry, metadata=stored.metadata
    )


class _Stream:
    """Bytes of a file that may be compressed, where going forward is cheap and going back starts again.

    The file is open only while it is read, so that Windows lets it be replaced.
    """

    def __init__(self, path: Path, *, skip: int, zipped: bool) -> None:
        self._path, self._skip, self._zipped = path, skip, zipped
        self._position = skip
        self._unpacked: gzip.GzipFile | None = None
        # What gzip reads from: each time, the file as it was just opened.
        self._packed: Any = SimpleNamespace()

    def read(self, offset: int, size: int) -> bytes:
        with self._path.open("rb") as file:
            if not self._zipped:
                file.seek(self._skip + offset)
                return file.read(size)
            # A read that fails leaves nothing to go on from.
            unpacked, self._unpacked, self._packed.read = self._unpacked, None, file.read
            if unpacked is None or offset < unpacked.tell():
                unpacked, self._position = gzip.GzipFile(mode="rb", fileobj=self._packed), self._skip
            file.seek(self._position)
            unpacked.seek(offset)
            data = unpacked.read(size)
            # After the last slice, this reaches the checksum.
            unpacked.peek(1)
            self._unpacked, self._position = unpacked, file.tell()
            return data


def _stated_grid(source: Source) -> Grid | None:
    """None if the source has neither a voxel size nor a placement, so that no file claims either for it."""
    return source.grid if source.geometry.is_placed else None


def write_nrrd(source: Source, path: Path) -> None:
    """pynrrd writes only whole arrays."""
    fields = {
        "type": {"float32": "float", "float64": "double"}.get(source.dtype.name, source.dtype.name),
        "dimension": 3,
        "sizes": " ".join(map(str, source.shape[::-1])),
        "endian": "little",
        "encoding": "gzip",
    }
    if grid := _stated_grid(source):
        fields |= (space := nrrd_format.space_fields(grid))
        fields["space directions"] = nrrd.format_matrix(space["space directions"])
        fields["space origin"] = nrrd.format_vector(space["space origin"])
    with path.open("wb") as file:
        file.write("\n".join(["NRRD0004", *(f"{k}: {v}" for k, v in fields.items()), "", ""]).encode())
        with gzip.GzipFile("", "wb", 1, file) as packed:
            _write_voxels(source, packed)


def write_nifti(source: Source, path: Path) -> None:
    header = nifti_format.header_for(source.shape, source.dtype, _stated_grid(source))
    if not source.geometry.voxel_um:
        header.set_xyzt_units("unknown")
    with gzip.open(path, "wb", 1) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        header.write_to(file)
        _write_voxels(source, file)


def _write_voxels(source: Source, file: IO[bytes] | gzip.GzipFile) -> None:
    for slab in progress.track(source.slabs(), "Writing"):
        file.write(np.ascontiguousarray(source.read(slab)).data)
