"""Writing OME-Zarr 0.4, the version that every viewer reads."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lungseg.errors import import_extra
from lungseg.files import atomic_path
from lungseg.vessels.stores.chunked import CONTEXT, FORMAT_VERSION, Store, kvstore, storage_errors
from lungseg.vessels.stores.source import Geometry

CHUNK = (64, 128, 128)
# Levels are added until the volume fits in a view.
COARSEST_SIDE = 256


def level_store(
    folder: Path,
    level: int,
    shape: Sequence[int],
    dtype: np.dtype | type,
    *,
    chunk: Sequence[int] = CHUNK,
    cached: bool = False,
) -> Store:
    """Open a resolution level, creating it empty if it is new. Chunks of zeros take no space."""
    ts = import_extra("tensorstore", extra="vessels")
    metadata = {
        "shape": list(shape),
        "chunks": np.minimum(chunk, shape).tolist(),
        "dtype": np.dtype(dtype).str,
        "fill_value": np.dtype(dtype).type(0).item(),
        "dimension_separator": "/",
        "compressor": {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1},
    }
    spec = {"driver": "zarr", "kvstore": kvstore(folder, str(level)), "metadata": metadata}
    spec |= {"context": CONTEXT} if cached else {}
    with storage_errors(f"write {folder.name}"):
        return Store(ts.open(spec, open=True, create=True).result(), folder.name)


def level_shapes(shape: Sequence[int]) -> list[tuple[int, ...]]:
    shapes = [tuple(shape)]
    while max(shapes[-1]) > COARSEST_SIDE:
        shapes.append(tuple((n + 1) // 2 for n in shapes[-1]))
    return shapes


def describe(folder: Path, geometry: Geometry, *, levels: int = 1, **own: Any) -> None:
    """Write the metadata that makes the levels in `folder` an image. An unknown voxel size has no unit."""
    unit = {"unit": "micrometer"} if geometry.voxel_um else {}
    voxel = np.array(geometry.voxel_um or (1.0, 1.0, 1.0))
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": (voxel * 2**level).tolist()},
                {
                    "type": "translation",
                    "translation": (geometry.origin_um + voxel * (2**level - 1) / 2).tolist(),
                },
            ],
        }
        for level in range(levels)
    ]
    axes = [{"name": name, "type": "space", **unit} for name in "zyx"]
    placement = None if geometry.index_to_ras is None else geometry.index_to_ras.tolist()
    attributes = {
        "multiscales": [{"version": "0.4", "axes": axes, "datasets": datasets}],
        "lungseg": {"format_version": FORMAT_VERSION, "index_to_ras": placement, **own},
    }
    for name, content in {".zgroup": {"zarr_format": 2}, ".zattrs": attributes}.items():
        with atomic_path(folder / name) as staged:
            staged.write_text(json.dumps(content, indent=1), encoding="utf-8")
