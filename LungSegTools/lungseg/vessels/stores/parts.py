"""A part of a volume: one resolution level, and a box within it. A part keeps its place in the whole."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lungseg import progress
from lungseg.errors import InputError, import_extra
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.vessels.stores.source import Source

_MAX_HALVINGS = 6


def parse_box(text: str) -> Box:
    """Ranges of voxels in x, y, z order, such as 0:500,200:700,:100, as a box (z, y, x) that may have open ends."""
    parts = [re.fullmatch(r"\s*(\d*)\s*:\s*(\d*)\s*", part) for part in text.split(",")]
    ranges = [slice(*(int(end) if end else None for end in part.groups())) for part in parts if part]
    if not len(parts) == len(ranges) == 3:
        raise InputError(
            f"'{text}' is not a box; give ranges of voxels in x, y and z, such as 0:500,200:700,0:100."
        )
    return tuple(ranges[::-1])


def box_within(source: Source, box: Box | None) -> Box:
    """`box` without open ends, or the whole volume."""
    closed = tuple(
        slice(part.start or 0, size if part.stop is None else part.stop)
        for part, size in zip(box or source.box, source.shape, strict=True)
    )
    if boxes.is_empty(closed) or boxes.clipped(closed, source.shape) != closed:
        raise InputError(
            f"The box {boxes.to_text(closed[::-1])} does not lie within {source.name}, which has {source.size_text}"
            " voxels at this level; give ranges in x, y, z order."
        )
    return closed


def at_level(source: Source, level: int, *, is_mask: bool = False) -> Source:
    """A stored level or, of a volume that has none, the volume halved so many times.

    The stored levels of our own masks show every thin vessel at the cost of widening it, so they are not used.
    """
    if level == 0:
        return source
    is_stored = bool(source.levels) and not (is_mask and "format_version" in source.metadata)
    last = len(source.levels) if is_stored else _MAX_HALVINGS
    if not 0 < level <= last:
        raise InputError(f"{source.name} has no level {level}; give one from 0, the finest, to {last}.")
    if is_stored:
        found = replace(source.levels[level - 1], levels=source.levels[level:])
    else:
        factor = 2**level
        found = replace(
            source,
            shape=tuple(-(-n // factor) for n in source.shape),
            read=partial(_read_shrunk, source.read, source.shape, factor, "mode" if is_mask else "mean"),
            geometry=source.geometry.of_part((factor - 1) / 2, factor),
            levels=(),
        )
    size = " x ".join(f"{size:g}" for size in (found.geometry.voxel_um or ())[::-1])
    progress.note(f"Level {level} has {found.size_text} voxels{size and f' of {size} um'}.")
    return replace(
        found, stamp=f"{source.stamp} level {level} {is_mask}", metadata=source.metadata, stored_chunks=None
    )


def cropped(source: Source, box: Box | None) -> Source:
    if (box := box_within(source, box)) == source.box:
        return source
    return replace(
        source,
        shape=boxes.shape_of(box),
        read=partial(_read_within, source.read, box),
        stamp=f"{source.stamp} {boxes.to_text(box)}",
        geometry=source.geometry.of_part(boxes.start_of(box)),
        levels=(),
        stored_chunks=None,
    )


def place_in(part: Source, whole: Source) -> tuple[Source, Box] | None:
    """The level of `whole` that `part` was made from, and where in it."""
    for level in (whole, *whole.levels):
        if level.shape == part.shape:
            return level, level.box
        box = boxes.place_on(part.grid, level.grid) if part.geometry.is_placed else None
        if box and boxes.clipped(box, level.shape) == box:
            return level, box
    return None


def _read_within(read: Callable[[Box], np.ndarray], outer: Box, box: Box) -> np.ndarray:
    return read(boxes.placed(box, outer))


def _read_shrunk(
    read: Callable[[Box], np.ndarray], shape: tuple[int, ...], factor: int, pooling: str, box: Box
) -> np.ndarray:
    """One slice of the result at a time, so that memory does not grow with the factor's cube."""
    ts = import_extra("tensorstore", extra="vessels")
    fine = boxes.clipped(boxes.box_between(boxes.start_of(box) * factor, boxes.stop_of(box) * factor), shape)
    slabs = boxes.split(fine, (factor, *shape[1:]))
    return np.concatenate(
        [ts.downsample(ts.array(read(slab)), [factor] * 3, pooling).read().result() for slab in slabs]
    )
