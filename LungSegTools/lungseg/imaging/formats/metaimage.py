"""MetaImage (.mha, .mhd). ITK's reader cannot open a Windows path that has accents."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lungseg.errors import InputError
from lungseg.imaging.formats.packing import packed, read_voxels
from lungseg.imaging.formats.stored import Stored
from lungseg.imaging.volume import LPS_TO_RAS, Volume

ERRORS = ()
_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
}
_SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Rotation": "TransformMatrix",
    "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def read(path: Path) -> Stored:
    header, start = _read_header(path)
    shape = [int(n) for n in header["DimSize"].split()]
    if len(shape) != 3 or int(header.get("ElementNumberOfChannels", 1)) != 1:
        raise InputError(f"{path.name} is not one 3D image of grey values; give a single volume.")
    if not (spacing := header.get("ElementSpacing", header.get("ElementSize"))):
        raise InputError(f"{path.name} gives no voxel size; add ElementSpacing to its header.")
    if header.get("BinaryData", "").lower() == "false":
        raise InputError(f"{path.name} holds its voxels as text; save it again in binary.")
    big_endian = header.get("BinaryDataByteOrderMSB", "").lower() == "true"
    dtype = np.dtype("<>"[big_endian] + _TYPES[header["ElementType"]])
    if header["ElementDataFile"].upper() != "LOCAL":
        path, start = path.parent / header["ElementDataFile"], int(header.get("HeaderSize", 0))
    deflated = header.get("CompressedData", "").lower() == "true"
    layers = read_voxels(path, shape, dtype, deflated=deflated, start=start).reshape(1, *shape[::-1])
    matrix = np.eye(4)
    matrix[:3, :3] = _numbers(header.get("TransformMatrix", "1 0 0 0 1 0 0 0 1")).reshape(3, 3).T
    matrix[:3, :3] *= _numbers(spacing)
    matrix[:3, 3] = _numbers(header.get("Offset", "0 0 0"))
    return Stored(layers, LPS_TO_RAS @ matrix, "TransformMatrix" in header, header)


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    """The fields, and where they end."""
    header: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in header and (line := file.readline()):
            key, _, value = (part.strip() for part in line.decode(errors="replace").partition("="))
            header[_SYNONYMS.get(key, key)] = value
        return header, file.tell()


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), float)


def write(volume: Volume, path: Path, metadata: Mapping[str, str]) -> None:
    matrix, spacing = LPS_TO_RAS @ volume.grid.ijk_to_ras, volume.grid.spacing_mm[::-1]
    data = packed(volume.array, gzip=False)
    detached = path.with_suffix(".zraw") if path.suffix.lower() == ".mhd" else None
    header = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(data),
        "TransformMatrix": " ".join(map(str, (matrix[:3, :3] / spacing).T.ravel())),
        "Offset": " ".join(map(str, matrix[:3, 3])),
        "ElementSpacing": " ".join(map(str, spacing)),
        "DimSize": " ".join(map(str, volume.grid.shape[::-1])),
        "ElementType": next(name for name, code in _TYPES.items() if volume.array.dtype == code),
        **{key: value.encode("unicode_escape").decode() for key, value in metadata.items()},
        "ElementDataFile": detached.name if detached else "LOCAL",
    }
    text = "".join(f"{key} = {value}\n" for key, value in header.items()).encode()
    path.write_bytes(text if detached else text + data)
    if detached:
        detached.write_bytes(data)
