"""Writing a volume of any size, in the format that the ending of its name stands for."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lungseg import progress
from lungseg.errors import InputError, import_extra
from lungseg.files import atomic_path, patiently
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.vessels.stores import ome_zarr, streams
from lungseg.vessels.stores.chunked import Store
from lungseg.vessels.stores.source import Source
from lungseg.vessels.stores.workspace import Workspace, workspace

_CLASSIC_TIFF_BYTES = 2**32 - 2**28
_NEW = "new.zarr"


def check_output(path: Path, *inputs: object) -> None:
    """Refuse, before any long work, a name that cannot be written or that would destroy something."""
    if not path.name.lower().endswith((".zarr", *_FILE_WRITERS)):
        raise InputError(f"{path.name} names no format; end it with .ome.zarr, .tif, .nrrd, .nii or .nii.gz.")
    for given in inputs:
        if isinstance(given, str | Path) and Path(given).resolve().is_relative_to(path.resolve()):
            raise InputError(f"Writing {path.name} would replace an input; choose another name.")
    attributes = path / ".zattrs"
    if path.is_dir() and not (attributes.exists() and '"lungseg"' in attributes.read_text(encoding="utf-8")):
        raise InputError(f"{path.name} is a folder that lungseg did not write; choose another name.")


def write_source(source: Source, path: Path | str, *, is_mask: bool = False) -> None:
    """Write `source` atomically. OME-Zarr gets coarser levels, where a mask keeps its thinnest parts."""
    path = Path(path)
    check_output(path)
    if source.dtype == bool:
        source = mapped(source, lambda values: values.astype(np.uint8))
    if not path.name.lower().endswith(".zarr"):
        writer = next(write for ending, write in _FILE_WRITERS.items() if path.name.lower().endswith(ending))
        with atomic_path(path) as staged:
            writer(source, staged)
        return
    with workspace(path, source.stamp, source.shape, is_mask, _NEW, job="writing") as work:
        ts = import_extra("tensorstore", extra="vessels")
        folder = work.folder / _NEW
        store = _copy(source, folder, work)
        shapes = ome_zarr.level_shapes(source.shape)
        for level, shape in enumerate(shapes[1:], 1):
            halved = Store(ts.downsample(store.array, [2, 2, 2], "max" if is_mask else "mean"), store.name)
            store = ome_zarr.level_store(folder, level, shape, source.dtype)
            blocks = boxes.split(boxes.whole(shape), ome_zarr.CHUNK)
            work.run(partial(_copy_block, halved.read, store), blocks, stage="Adding levels", step=str(level))
        own = {key: source.metadata[key] for key in ("sparse_labels", "classes") if key in source.metadata}
        ome_zarr.describe(folder, source.geometry, levels=len(shapes), **own)
        _put_in_place(folder, path, work)


def _put_in_place(folder: Path, path: Path, work: Workspace) -> None:
    """Windows will not move a folder in which a file is open. What was there then stays, and so does the work."""
    old = work.folder / "replaced"
    if old.exists():
        shutil.rmtree(old)
    if path.exists():
        patiently(partial(path.rename, old))
    work.forget()
    try:
        patiently(partial(folder.rename, path))
    except OSError:
        if old.exists():
            old.rename(path)
        raise


def in_chunks(source: Source, work: Workspace, name: str = "image") -> Source:
    """`source` if any region of it is cheap to read, and otherwise a working copy of which that is true."""
    if source.chunked:
        return source
    _copy(source, folder := work.folder / f"{name}.zarr", work)
    store = ome_zarr.level_store(folder, 0, source.shape, source.dtype, chunk=_chunk(source), cached=True)
    return replace(source, read=store.read, chunked=True)


@contextmanager
def temporarily_in_chunks(source: Source, scratch: Path | None = None) -> Iterator[Source]:
    """`in_chunks`, for work that does not resume. The copy lies in `scratch`, or among the temporary files."""
    with (
        TemporaryDirectory(prefix=".lungseg-", dir=scratch, ignore_cleanup_errors=True) as folder,
        workspace(Path(folder) / "copy") as work,
    ):
        yield in_chunks(source, work)


def mapped(source: Source, function: Callable[[np.ndarray], np.ndarray]) -> Source:
    """`source` with `function` applied to each voxel as it is read."""
    dtype = function(np.zeros(1, source.dtype)).dtype
    return replace(source, read=partial(_read_mapped, source.read, function), dtype=dtype, levels=())


def _read_mapped(read: Callable[[Box], np.ndarray], function: Callable, box: Box) -> np.ndarray:
    return function(read(box))


def _chunk(source: Source) -> tuple[int, ...]:
    """Chunks as deep as a slab are written once each; deeper ones would be rewritten for every slab."""
    return ome_zarr.CHUNK if source.chunked else (source.slab_depth, *ome_zarr.CHUNK[1:])


def _copy(source: Source, folder: Path, work: Workspace) -> Store:
    store = ome_zarr.level_store(folder, 0, source.shape, source.dtype, chunk=_chunk(source))
    work.run(
        partial(_copy_block, source.read, store), source.pieces(), stage="Copying to chunks", step=folder.name
    )
    return store


def _copy_block(read: Callable[[Box], np.ndarray], store: Store, box: Box) -> None:
    store.write(box, read(box))


def _write_tiff(source: Source, path: Path) -> None:
    """OME-TIFF, for its voxel size."""
    sizes = zip("ZYX", source.geometry.voxel_um or (), strict=False)
    planes = (plane for slab in progress.track(source.slabs(), "Writing") for plane in source.read(slab))
    import_extra("tifffile", extra="vessels").imwrite(
        path,
        planes,
        shape=source.shape,
        dtype=source.dtype,
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        bigtiff=np.prod(source.shape, dtype=float) * source.dtype.itemsize > _CLASSIC_TIFF_BYTES,
        ome=True,
        metadata={"axes": "ZYX", **{f"PhysicalSize{axis}": size for axis, size in sizes}},
    )


_FILE_WRITERS: dict[str, Callable[[Source, Path], None]] = {
    ".tif": _write_tiff,
    ".tiff": _write_tiff,
    ".nrrd": streams.write_nrrd,
    ".nii": streams.write_nifti,
    ".nii.gz": streams.write_nifti,
}
