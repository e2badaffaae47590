"""Reading Zarr, OME-Zarr and N5, from a folder or a URL."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from lungseg import progress
from lungseg.errors import InputError, import_extra
from lungseg.files import check_version
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.vessels.stores.pyramids import Level, n5_level, ome_levels
from lungseg.vessels.stores.source import Geometry, Source

FORMAT_VERSION = 1
METADATA_FILES = (".zarray", ".zattrs", "zarr.json", "attributes.json")
# A level lies this deep in its group at most, as scale0/image or timepoint0/s0 do.
_GROUPS_ABOVE = 2
# tensorstore's default keeps retrying for a quarter of an hour.
_RETRIES = {"max_retries": 4}
# Neighbouring tiles share the chunks of their margins. A cached chunk is checked against its file.
CONTEXT = {"http_request_retries": _RETRIES, "cache_pool": {"total_bytes_limit": 2**27}}


@contextmanager
def storage_errors(action: str) -> Iterator[None]:
    """tensorstore raises ValueError for everything, with a long text whose start names the chunk."""
    try:
        yield
    except ValueError as error:
        if "No space left" in str(error) or "RESOURCE_EXHAUSTED" in str(error):
            raise InputError(f"Cannot {action}: the disk is full; free some space and run again.") from error
        cause = str(error).split(" [source")[0].split(" [tensorstore")[0]
        raise InputError(f"Cannot {action} ({cause}); check the store and run again.") from error


@dataclass(frozen=True)
class Store:
    """An array on disk or on a server. It can be sent to another process."""

    array: Any
    name: str

    def read(self, box: Box) -> np.ndarray:
        with storage_errors(f"read {self.name}"):
            return self.array[box].read().result()

    def write(self, box: Box, values: np.ndarray) -> None:
        """Each chunk is replaced atomically, and is on the disk when this returns."""
        with storage_errors(f"write {self.name}"):
            self.array[box].write(values).result()

    def stored_chunks(self) -> list[Box]:
        """For an array that lungseg wrote to a folder."""
        size, shape = np.array(self.array.chunk_layout.write_chunk.shape), self.array.shape
        keys = (key.decode().split("/") for key in self.array.kvstore.list().result())
        found = sorted(tuple(map(int, key)) for key in keys if all(part.isdigit() for part in key))
        return [boxes.box_between(at * size, np.minimum(at * size + size, shape)) for at in found]

    def source(self, geometry: Geometry, stamp: str = "") -> Source:
        shape, dtype = tuple(self.array.shape), self.array.dtype.numpy_dtype
        return Source(self.name, shape, dtype, self.read, stamp, geometry, chunked=True)


def kvstore(location: str | Path, key: str = "") -> dict[str, str]:
    prefix = f"{key}/" if key else ""
    if isinstance(location, Path):
        return {"driver": "file", "path": f"{location.resolve().as_posix()}/{prefix}"}
    return {"driver": "http", "base_url": f"{location.rstrip('/')}/{prefix}"}


def open_chunked(location: str | Path, *, in_pyramid: bool = True) -> Source:
    """`location` is an array, or a group of resolution levels.

    An array that is one level takes its axes and its voxel size from its group, unless `in_pyramid` is off.
    """
    location = location.resolve() if isinstance(location, Path) else location.rstrip("/")
    name = _name(location)
    with storage_errors(f"open {name}"):
        try:
            group, attributes, levels = _levels(location, in_pyramid)
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(f"The description of {name} is damaged; restore its attributes.") from error
        if not levels:
            raise InputError(
                f"{name} is not a Zarr array, an OME-Zarr image or an N5 data set; check the address."
            )
        name = name if group == location else f"{_name(group)}/{levels[0].key}"
        stores = [Store(_open_array(group, level.key, list(level.axes), name), name) for level in levels]
    own = attributes.get("lungseg", {})
    check_version(own, FORMAT_VERSION, name)
    geometries = [level.geometry for level in levels]
    if own.get("index_to_ras"):
        placed = Geometry(None, np.array(own["index_to_ras"]))
        steps = [2 ** int(level.key) for level in levels]
        matrices = [placed.of_part((step - 1) / 2, step).index_to_ras for step in steps]
        geometries = [
            replace(each, index_to_ras=matrix) for each, matrix in zip(geometries, matrices, strict=True)
        ]
    stamp = str(location)
    if isinstance(group, Path):
        stamp = f"{location} {(group / levels[0].key).stat().st_mtime_ns}"
    finest, *coarser = (
        store.source(geometry, stamp) for store, geometry in zip(stores, geometries, strict=True)
    )
    listed = stores[0].stored_chunks if own and isinstance(group, Path) else None
    if listed and own.get("sparse_labels"):
        # Labels change in place, which the folder's own time does not show.
        chunks = [file for file in (Path(group) / levels[0].key).glob("*/*/*") if file.name.isdigit()]
        stamp += f" {len(chunks)} {sum(file.stat().st_mtime_ns for file in chunks)}"
    return replace(finest, stamp=stamp, levels=tuple(coarser), metadata=own, stored_chunks=listed)


def _name(location: str | Path) -> str:
    return location.name if isinstance(location, Path) else location.rsplit("/", 1)[-1]


def _levels(location: str | Path, in_pyramid: bool) -> tuple[str | Path, dict[str, Any], list[Level]]:
    """The group that `location` is or lies in, its attributes, and the levels from `location` on."""
    files = _metadata(location)
    attributes, is_array = _attributes(files), _driver(files) is not None
    if levels := ome_levels(attributes):
        return location, attributes, levels
    above = list(_groups_above(location)) if in_pyramid else []
    if not is_array:
        inherited = {key: value for _, _, each in reversed(above) for key, value in each.items()} | attributes
        return location, {}, _n5_levels(location, inherited, 0)
    for group, key, own in above:
        if key in (keys := [level.key for level in ome_levels(own)]):
            return group, own, ome_levels(own)[keys.index(key) :]
    if above and re.fullmatch(r"s\d+", above[0][1]):
        inherited = {key: value for _, _, each in reversed(above) for key, value in each.items()}
        return above[0][0], {}, _n5_levels(above[0][0], inherited, int(above[0][1][1:]))
    level = n5_level("", attributes, {}, {})
    axes = level.axes or attributes.get("_ARRAY_DIMENSIONS", [])
    if in_pyramid and not axes and _driver(files) == "zarr" and _name(location).isdigit():
        progress.note(
            f"Level {_name(location)} lies outside its OME-Zarr folder, so its axes are taken as z, y, x; the Human"
            " Organ Atlas stores x, y, z, so keep its .zattrs file beside the level."
        )
    return location, {}, [replace(level, axes=axes)]


def _groups_above(location: str | Path) -> Iterator[tuple[str | Path, str, dict[str, Any]]]:
    """The nearest folders that hold `location`, each with the way back down and its attributes."""
    key = ""
    for _ in range(_GROUPS_ABOVE):
        key = f"{_name(location)}/{key}".rstrip("/")
        if isinstance(location, str) and not urlsplit(location).path.strip("/"):
            return
        location = location.parent if isinstance(location, Path) else location.rsplit("/", 1)[0]
        try:
            yield location, key, _attributes(_metadata(location))
        except ValueError as error:
            # Servers forbid, more often than they deny, what lies outside a public data set.
            if not str(error).startswith(("PERMISSION_DENIED", "UNAUTHENTICATED", "INVALID_ARGUMENT")):
                raise


def _n5_levels(group: str | Path, attributes: dict[str, Any], first: int) -> list[Level]:
    finest, levels = _attributes(_metadata(group, "s0")), []
    for key in (f"s{number}" for number in count(first)):
        if not _driver(files := _metadata(group, key)):
            break
        level = n5_level(key, _attributes(files), attributes, finest)
        levels.append(replace(level, axes=level.axes or _attributes(files).get("_ARRAY_DIMENSIONS", [])))
    return levels


def _metadata(location: str | Path, key: str = "") -> dict[str, Any]:
    ts = import_extra("tensorstore", extra="vessels")
    folder = ts.KvStore.open(kvstore(location, key), context=ts.Context(CONTEXT)).result()
    reads = {file: folder.read(file) for file in METADATA_FILES}
    return {file: json.loads(read.result().value) for file, read in reads.items() if read.result().value}


def _attributes(files: dict[str, Any]) -> dict[str, Any]:
    zarr3 = files.get("zarr.json", {}).get("attributes", {})
    return files.get(".zattrs", {}) | files.get("attributes.json", {}) | zarr3


def _driver(files: dict[str, Any]) -> str | None:
    if ".zarray" in files:
        return "zarr"
    if files.get("zarr.json", {}).get("node_type") == "array":
        return "zarr3"
    return "n5" if "dimensions" in files.get("attributes.json", {}) else None


def _open_array(location: str | Path, key: str, axes: list[str], name: str) -> Any:
    """The array in z, y, x order. Without axis names Zarr is taken as z, y, x, and N5 as x, y, z."""
    ts = import_extra("tensorstore", extra="vessels")
    driver = _driver(_metadata(location, key)) or "zarr"
    spec = {"driver": driver, "kvstore": kvstore(location, key), "context": CONTEXT}
    array = ts.open(spec, read=True).result()
    names = [axis.lower() for axis in axes or array.domain.labels]
    if not {"x", "y"} <= set(names) or len(names) != array.rank:
        names = list("tczyx"[-array.rank :][:: -1 if driver == "n5" else 1])
    if any(size > 1 for axis, size in zip(names, array.shape, strict=True) if axis not in tuple("zyx")):
        raise InputError(f"{name} has several channels or time points; save one as its own store.")
    array = array[tuple(slice(None) if axis in tuple("zyx") else 0 for axis in names)]
    spatial = [axis for axis in names if axis in tuple("zyx")]
    array = array.transpose([spatial.index(axis) for axis in "zyx" if axis in spatial])
    return (array if "z" in spatial else array[None])[ts.d[:].label["z", "y", "x"]]
