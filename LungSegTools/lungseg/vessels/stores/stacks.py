"""Volumes stored as pictures: a folder of slices, or one multi-page TIFF."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.PngImagePlugin import PngImageFile

from lungseg import progress
from lungseg.errors import InputError, import_extra
from lungseg.vessels.stores.source import Geometry, Source, check_size, reader_of_slices, stated_voxel

TIFF_ENDINGS = (".tif", ".tiff")
_CODECS = dict.fromkeys(TIFF_ENDINGS, "tiff") | {".jp2": "jpeg2k", ".j2k": "jpeg2k", ".png": "png"}
# Not Image.open, whose own limit lies below the slices of a whole organ.
_HEADERS = {"jpeg2k": Jpeg2KImageFile, "png": PngImageFile}
PICTURE_ENDINGS = tuple(_CODECS)
# A name pattern with at most this share of the stack's files is a stray, such as a preview.
_STRAY_SHARE = 0.5


def stamp_of(files: Sequence[Path]) -> str:
    stats = [file.stat() for file in files]
    return f"{files[0].resolve()} {len(stats)} {sum(s.st_size for s in stats)} {sum(s.st_mtime_ns for s in stats)}"


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Name the file or slice that a decoder fails on. Each decoder has error classes of its own."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Exception as error:
        raise InputError(f"{name} is damaged or incomplete; restore it and run again.") from error


def slice_files(folder: Path) -> list[Path]:
    """The pictures of the stack in `folder`, in the order of their numbers."""
    series = defaultdict(list)
    for file in folder.iterdir():
        if file.suffix.lower() in _CODECS and not file.name.startswith(".") and file.is_file():
            series[re.sub(r"\d+", "#", file.stem.lower()), _CODECS[file.suffix.lower()]].append(file)
    if not series:
        raise InputError(f"{folder.name} holds no TIFF, JPEG 2000 or PNG slices; give the folder that does.")
    files, *others = sorted(series.values(), key=len, reverse=True)
    if others and len(others[0]) > _STRAY_SHARE * len(files):
        raise InputError(
            f"{folder.name} holds several stacks ({min(files).name}, {min(others[0]).name}); keep one a folder."
        )
    if others:
        progress.note(f"Left out of the stack: {', '.join(sorted(f.name for o in others for f in o)[:5])}.")
    numbers = {file: [int(n) for n in re.findall(r"\d+", file.stem)] for file in files}
    files.sort(key=numbers.__getitem__)
    steps = [np.subtract(numbers[b], numbers[a]).tolist() for a, b in pairwise(files)]
    usual: list[int] = min(steps, default=[])
    for (before, after), step in zip(pairwise(files), steps, strict=True):
        if step != usual or not any(step):
            raise InputError(
                f"The slices are not evenly numbered between {before.name} and {after.name};"
                " restore the missing ones or remove the extra ones."
            )
    return files


def open_stack(files: Sequence[Path], name: str) -> Source:
    imagecodecs = import_extra("imagecodecs", extra="vessels")
    tifffile = import_extra("tifffile", extra="vessels")

    def decode(file: Path) -> np.ndarray:
        codec = _CODECS[file.suffix.lower()]
        with decoding(file.name):
            if codec == "tiff":
                with tifffile.TiffFile(file) as tiff:
                    check_size((1, *tiff.series[0].shape), file.name)
                    picture = tiff.asarray()
            else:
                with _HEADERS[codec](file) as header:
                    check_size((1, header.height, header.width), file.name)
                picture = getattr(imagecodecs, f"{codec}_decode")(file.read_bytes())
        return _grey(picture, file.name)

    first = decode(files[0])

    def read_slice(z: int) -> np.ndarray:
        picture = decode(files[z]) if z else first
        if (picture.shape, picture.dtype) != (first.shape, first.dtype):
            raise InputError(
                f"{files[z].name} differs from {files[0].name} in size or bit depth; replace it."
            )
        return picture

    read = reader_of_slices(read_slice, first.dtype)
    return Source(name, (len(files), *first.shape), first.dtype, read, stamp_of(files))


def open_tiff(path: Path) -> Source:
    """The file is open only while it is read, so that Windows lets it be replaced."""
    tifffile = import_extra("tifffile", extra="vessels")
    with decoding(path.name), tifffile.TiffFile(path) as tiff:
        series = tiff.series
        page = series[0].keyframe
        sizes = [n for axis, n in zip(series[0].axes, series[0].shape, strict=True) if axis not in "YXS"]
        if sum(n > 1 for n in sizes) > 1:
            raise InputError(f"{path.name} has several channels or time points; save one as its own file.")
        depth, dtype = int(np.prod(sizes)), page.dtype
        # Written page by page, each page is a series of its own.
        if depth == 1 and all(other.shape == series[0].shape for other in series):
            depth = len(series)
        # A stack of three or four slices is often saved as the colour planes of one page.
        planes = page.axes == "SYX" and depth == 1
        shape = page.shape if planes else (depth, page.imagelength, page.imagewidth)
        geometry = Geometry(_tiff_voxel(tiff, tifffile))
        # ImageJ writes stacks above 4 GB as one page followed by raw data.
        raw_offset = series[0].dataoffset if len(series) == 1 and page.ndim == 2 else None
        stored = dtype.newbyteorder(tiff.byteorder)
        if raw_offset is None and not planes and len(tiff.pages) < depth:
            raise InputError(f"{path.name} ends at slice {len(tiff.pages)} of {depth}; copy it again.")
        if (tiff.imagej_metadata or {}).get("images", 0) > shape[0] or (
            tiff.is_shaped and np.prod(tiff.shaped_metadata[0]["shape"]) > series[0].size
        ):
            raise InputError(f"{path.name} holds fewer slices than its header says; copy it again.")
        offsets = [] if raw_offset is not None else [each.offset for each in tiff.pages]

    def read_slice(z: int) -> np.ndarray:
        with decoding(f"Slice {z} of {path.name}"):
            if raw_offset is not None:
                count = shape[1] * shape[2]
                offset = raw_offset + z * count * stored.itemsize
                return np.fromfile(path, stored, count, offset=offset).reshape(shape[1:])
            with tifffile.TiffFile(path) as file:
                file.filehandle.seek(offsets[0 if planes else z])
                picture = tifffile.TiffPage(file, index=z).asarray()
            return picture[z] if planes else _grey(picture, path.name).reshape(shape[1:])

    return Source(
        path.name, tuple(shape), dtype, reader_of_slices(read_slice, dtype), stamp_of([path]), geometry
    )


def _grey(picture: np.ndarray, name: str) -> np.ndarray:
    if picture.ndim == 2:
        return picture
    colours = picture[..., : 1 if picture.shape[-1] == 2 else 3]
    if picture.ndim != 3 or picture.shape[-1] > 4 or (colours != colours[..., :1]).any():
        raise InputError(f"{name} is in colour or has several pages; give grey slices, one a file.")
    return picture[..., 0]


def _tiff_voxel(tiff: Any, tifffile: Any) -> tuple[float, ...] | None:
    """From OME or ImageJ metadata. Plain resolution tags are printing defaults, and lack the slice step."""
    if tiff.is_ome:
        image = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        pixels = (image[0] if isinstance(image, list) else image)["Pixels"]
        sizes = [pixels.get(f"PhysicalSize{axis}", 0) for axis in "ZYX"]
        return stated_voxel(sizes, pixels.get("PhysicalSizeXUnit", "um"))
    if tiff.is_imagej:
        x, y = tiff.pages[0].resolution
        # ImageJ leaves the spacing out when it is 1.
        return stated_voxel(
            [tiff.imagej_metadata.get("spacing", 1), 1 / y, 1 / x], tiff.imagej_metadata.get("unit", "")
        )
    return None
