"""The voxels of any format as bytes in a file, plain or deflated.

libdeflate unpacks three times as fast as Python's zlib, and ISA-L packs seven times as fast.
"""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from isal import igzip, isal_zlib

from lungseg.imaging.limits import check_voxels, damaged

GZIP_MAGIC = b"\x1f\x8b"
ERRORS: tuple[Any, ...] = (isal_zlib.error, imagecodecs.DeflateError)
# As a `start`, it puts the voxels at the end of the file.
AT_END = -1
# Deflate cannot pack more bytes than this into one.
_DEFLATE_RATIO = 1032


def read_voxels(
    path: Path, shape: Sequence[int], dtype: np.dtype, *, deflated: bool, start: int = 0, skip: int = 0
) -> np.ndarray:
    """The voxels as a flat array. The data begin at `start` in the file, and the voxels at `skip` in the data.

    A header that claims more than the limit, or more than its file can hold, is refused first, and nothing
    beyond the voxels is unpacked.
    """
    check_voxels(path.name, shape)
    size, file_size = skip + math.prod(map(int, shape)) * dtype.itemsize, path.stat().st_size
    start = file_size - size if start == AT_END else start
    if min(start, skip) < 0 or size > (file_size - start) * (_DEFLATE_RATIO if deflated else 1):
        raise damaged(path.name)
    data = _unpacked(path, start, size) if deflated else np.fromfile(path, np.uint8, size, offset=start)
    if len(data) < size:
        raise damaged(path.name)
    return data[skip:].view(dtype)


def _unpacked(path: Path, start: int, size: int) -> np.ndarray:
    with path.open("rb") as file:
        file.seek(start)
        packed, data = file.read(), np.empty(size, np.uint8)
    if not packed.startswith(GZIP_MAGIC):
        return data[: len(imagecodecs.deflate_decode(packed, out=data.data))]
    with suppress(imagecodecs.DeflateError, ValueError):
        if len(imagecodecs.gzip_decode(packed, out=data.data)) == size:
            return data
    # libdeflate takes only one gzip member, and only all of it.
    stream = igzip.open(io.BytesIO(packed))
    count = stream.readinto(data.data)
    # Reading on reaches the checksum, unless padding follows the voxels.
    stream.read(1)
    return data[:count]


def packed(array: np.ndarray, *, before: bytes = b"", gzip: bool = True) -> bytes:
    """The bytes `before` and then `array`, deflated in gzip's wrapping or else in zlib's."""
    packer = isal_zlib.compressobj(1, wbits=isal_zlib.MAX_WBITS + 16 * gzip)
    planes = (packer.compress(np.ascontiguousarray(plane).data) for plane in array)
    return b"".join([packer.compress(before), *planes, packer.flush()])
