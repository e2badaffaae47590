"""A whole volume at a resolution that fits in memory."""

import math

import numpy as np

from lungseg import progress
from lungseg.errors import import_extra
from lungseg.imaging import boxes
from lungseg.imaging.volume import Grid, Volume
from lungseg.vessels.stores.source import Source

OVERVIEW_VOXELS = 2**23


def overview(source: Source, *, voxels: int = OVERVIEW_VOXELS, pooling: str = "mean") -> Volume:
    """`source` shrunk by a power of two to at most `voxels`, from a stored level if it has one."""
    factor = 1
    while math.prod(-(-n // factor) for n in source.shape) > voxels:
        factor *= 2
    level = min(
        (each for each in (source, *source.levels) if round(source.shape[2] / each.shape[2]) <= factor),
        key=lambda each: math.prod(each.shape),
    )
    stored = np.maximum(np.rint(np.divide(source.shape, level.shape)), 1)
    factors = np.maximum(factor // stored, 1).astype(int)
    array = _pooled(level, factors, pooling)
    return _placed(array, source, stored * factors)


def placed_overview(array: np.ndarray, source: Source) -> Volume:
    """An `array` that `overview` made of `source`."""
    factor = 2 ** np.rint(np.log2(max(source.shape) / max(array.shape)))
    steps = np.maximum(np.rint(np.divide(source.shape, array.shape)), 1)
    return _placed(
        array, source, np.where(np.ceil(np.divide(source.shape, factor)) == array.shape, factor, steps)
    )


def _placed(array: np.ndarray, source: Source, steps: np.ndarray) -> Volume:
    matrix = source.grid.index_to_ras @ np.diag([*steps, 1])
    matrix[:3, 3] = source.grid.to_ras((np.minimum(steps, source.shape) - 1) / 2)
    return Volume(array, Grid(array.shape, matrix))


def _pooled(source: Source, factors: np.ndarray, pooling: str) -> np.ndarray:
    ts = import_extra("tensorstore", extra="vessels")
    result = np.empty(-(-np.array(source.shape) // factors), source.dtype)
    block = np.maximum((64, 512, 512) // factors, 1).tolist() if source.chunked else (1, *result.shape[1:])
    for part in progress.track(boxes.split(boxes.whole(result.shape), block), "Making an overview"):
        low, high = boxes.start_of(part) * factors, np.minimum(boxes.stop_of(part) * factors, source.shape)
        if not source.chunked and pooling == "mean":
            # Decoding is nearly all of the cost, so the middle slice stands for its neighbours.
            low[0] = (low[0] + high[0] - 1) // 2
            high[0] = low[0] + 1
        values = ts.array(source.read(boxes.box_between(low, high)))
        result[part] = ts.downsample(values, factors.tolist(), pooling).read().result()
    return result
