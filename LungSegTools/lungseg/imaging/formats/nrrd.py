"""NRRD, including the layers of Slicer's segmentations."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np

from lungseg.errors import InputError
from lungseg.imaging.formats.packing import AT_END, packed, read_voxels
from lungseg.imaging.formats.stored import Stored
from lungseg.imaging.limits import check_voxels
from lungseg.imaging.volume import LPS_TO_RAS, Volume

ERRORS = (nrrd.NRRDError, StopIteration)
_TYPES = {
    "i1": ("int8", "int8_t", "signed char"),
    "u1": ("uint8", "uint8_t", "uchar", "unsigned char"),
    "i2": ("int16", "int16_t", "short", "short int", "signed short", "signed short int"),
    "u2": ("uint16", "uint16_t", "ushort", "unsigned short", "unsigned short int"),
    "i4": ("int32", "int32_t", "int", "signed int"),
    "u4": ("uint32", "uint32_t", "uint", "unsigned int"),
    "i8": ("int64", "int64_t", "longlong", "long long", "long long int", "signed long long", "signed long long int"),
    "u8": ("uint64", "uint64_t", "ulonglong", "unsigned long long", "unsigned long long int"),
    "f4": ("float",),
    "f8": ("double",),
}  # fmt: skip
_SIGNS_TO_RAS = {
    "left-posterior-superior": (-1, -1, 1),
    "lps": (-1, -1, 1),
    "right-anterior-superior": (1, 1, 1),
    "ras": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "las": (-1, 1, 1),
}
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 1e-3, "µm": 1e-3, "micron": 1e-3, "microns": 1e-3, "nm": 1e-6}


def read(path: Path) -> Stored:
    with path.open("rb") as file:
        header = read_header(file)
        check_voxels(path.name, header["sizes"])
        if header["encoding"] in ("bz2", "bzip2", "hex"):
            raise InputError(
                f"{path.name} is encoded as {header['encoding']}; save it again with gzip or uncompressed."
            )
        if header["encoding"] in ("raw", "gz", "gzip"):
            array = _binary_voxels(path, header, file.tell()).reshape(header["sizes"], order="F")
        else:
            array = nrrd.read_data(header, file, str(path), index_order="F")
    matrix, oriented = placement(header, path.name)
    in_space = np.isfinite(_steps(header)[:, 0])
    array = array.transpose([*np.flatnonzero(~in_space), *np.flatnonzero(in_space)[::-1]])
    metadata = {key: value for key, value in header.items() if isinstance(value, str)}
    return Stored(array.reshape(-1, *array.shape[-3:]), matrix, oriented, metadata)


def _binary_voxels(path: Path, header: Mapping[str, Any], start: int) -> np.ndarray:
    """pynrrd would unpack whatever the file holds, however little the header claims."""

    def field(name: str, default: Any) -> Any:
        return header.get(name, header.get(name.replace(" ", ""), default))

    if detached := field("data file", ""):
        path, start = path.parent / detached, 0
    with path.open("rb") as file:
        file.seek(start)
        start += sum(map(len, islice(file, field("line skip", 0))))
    skip = field("byte skip", 0)
    start, skip = (AT_END, 0) if skip == AT_END else (start, skip)
    deflated = header["encoding"] != "raw"
    return read_voxels(path, header["sizes"], dtype_of(header), deflated=deflated, start=start, skip=skip)


def dtype_of(header: Mapping[str, Any]) -> np.dtype:
    code = next(code for code, names in _TYPES.items() if header["type"] in names)
    return np.dtype("<>"[header.get("endian") == "big"] + code)


def read_header(file: BinaryIO) -> dict[str, Any]:
    """The fields, leaving `file` at the data. Slicer writes names in UTF-8, which pynrrd would drop."""
    return nrrd.read_header(line.decode(errors="replace") for line in iter(file.readline, b""))


def placement(header: Mapping[str, Any], name: str) -> tuple[np.ndarray, bool]:
    """The matrix from (i, j, k) to RAS millimetres, and whether the header orients it in a patient."""
    if header["dimension"] < 3:
        raise InputError(f"{name} is a single slice or a radiograph; give a 3D image.")
    steps = _steps(header)
    steps = steps[np.isfinite(steps[:, 0])]
    if steps.shape != (3, 3):
        raise InputError(f"{name} gives no voxel size for three axes; save it again with its geometry.")
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = steps.T, header.get("space origin", 0)
    signs = _SIGNS_TO_RAS.get(header.get("space", "").lower()) if "space directions" in header else None
    unit = header.get("space units", header.get("units", ["mm"]))[-1]
    matrix[:3] *= np.array(signs or (1, 1, 1))[:, None] * _MM_PER_UNIT.get(unit, 1.0)
    return matrix, signs is not None


def _steps(header: Mapping[str, Any]) -> np.ndarray:
    """A row for each axis: the step along it, or NaN if it does not run through space."""
    if "space directions" in header:
        return np.asarray(header["space directions"], float)
    spacings = np.asarray(header.get("spacings", [np.nan] * header["dimension"]), float)
    in_space = np.isfinite(spacings)
    steps = np.full((len(spacings), max(in_space.sum(), 1)), np.nan)
    steps[in_space] = np.diag(spacings[in_space]).reshape(-1, steps.shape[1])
    return steps


def write(volume: Volume, path: Path, metadata: Mapping[str, str]) -> None:
    matrix = LPS_TO_RAS @ volume.grid.ijk_to_ras
    fields = {
        "type": _TYPES[volume.array.dtype.str[1:]][0],
        "dimension": 3,
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, volume.grid.shape[::-1])),
        "space directions": nrrd.format_matrix(matrix[:3, :3].T),
        "kinds": "domain domain domain",
        "endian": "little",
        "encoding": "gzip",
        "space origin": nrrd.format_vector(matrix[:3, 3]),
    }
    lines = [
        "NRRD0004",
        *(f"{key}: {value}" for key, value in fields.items()),
        # The header is ASCII and a line ends a value.
        *(f"{key}:={value.encode('unicode_escape').decode()}" for key, value in metadata.items()),
    ]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + packed(volume.array))
