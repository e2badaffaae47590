"""The one tiler: runs a network over an array that is larger than its input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, pairwise, product

import numpy as np
from numpy.typing import ArrayLike

from lungseg import progress
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.networks.inference import Runner

# The Gaussian of MONAI's sliding window, with which the published networks were evaluated.
_SIGMA_SHARE = 0.125
_MIN_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class Tile:
    """`box` is what the network predicts, and may reach past the image; `core` is where it is the nearest."""

    box: Box
    core: Box


@dataclass(frozen=True)
class Follow:
    """Traces a connected structure through overlapping tiles.

    Tiles whose core `starts` accepts run first. Another runs once its neighbours, where they overlap its
    core, give a value above `threshold`.
    """

    starts: Callable[[Box], bool]
    threshold: float


def plan_tiles(shape: Sequence[int], tile: Sequence[int], overlap: float = 0.0) -> list[Tile]:
    """Tiles whose cores partition an array. Overlapping ones have their full size, and end with the array."""
    axes = []
    for length, size in zip(shape, tile, strict=True):
        if overlap:
            starts = [*range(0, length - size, max(round(size * (1 - overlap)), 1)), length - size]
            starts = starts if length >= size else [-((size - length) // 2)]
            cuts = [0, *((a + b + size) // 2 for a, b in pairwise(starts)), length]
            spans = [slice(start, start + size) for start in starts]
        else:
            cuts = [*range(0, length, size), length]
            spans = [slice(*ends) for ends in pairwise(cuts)]
        axes.append([(box, slice(*ends)) for box, ends in zip(spans, pairwise(cuts), strict=True)])
    return [Tile(*zip(*parts, strict=True)) for parts in product(*axes)]


def context_of(box: Box, halo: ArrayLike, multiple: ArrayLike, shape: Sequence[int]) -> Box:
    """What a network must see to predict `box`: a halo within the image, then out to a `multiple` of voxels."""
    wide, step = boxes.widened(box, halo, shape), np.asarray(multiple)
    return boxes.box_between(boxes.start_of(wide) // step * step, -(-boxes.stop_of(wide) // step) * step)


def predict_tiled(
    run: Callable[..., np.ndarray],
    image: np.ndarray,
    *,
    tile: Sequence[int],
    halo: ArrayLike = 0,
    multiple: ArrayLike = 1,
    within: Box | None = None,
    overlap: float = 0.0,
    unpadded: bool = False,
    told_core: bool = False,
    fill: float | None = 0.0,
    wanted: Callable[[Box], bool] | None = None,
    follow: Follow | None = None,
    stage: str | None = "Predicting",
    channels: int | None = None,
) -> np.ndarray:
    """The first output channel, or the first so many `channels`, for `image` (channel, z, y, x) or `within` it.

    Each tile is seen with `halo` voxels of context, which are cut from its result; an `unpadded` network
    cuts them itself. Tiles that `overlap`, by that share of their size, are blended with Gaussian weights.
    In both of these cases the network always gets the full size; otherwise its view starts and ends at a
    `multiple`. Beyond the image it sees `fill`, or for None the nearest voxel. A tile is skipped if `wanted`
    rejects its core or `follow` never reaches it; what no tile covers stays zero. Both are given boxes of the
    result. Progress is reported as `stage`, if there is one. With `told_core`, `run` is also given the tile's
    box within its input, and returns only that.
    """
    within = within or boxes.whole(image.shape[1:])
    shape = boxes.shape_of(within)
    blend = _Blend(shape, tuple(tile) if overlap else None, channels or 1)

    def view_of(box: Box) -> Box:
        if not (overlap or unpadded):
            return context_of(box, halo, multiple, image.shape[1:])
        return boxes.box_between(boxes.start_of(box) - halo, boxes.start_of(box) + tile + halo)

    def report(fraction: float) -> None:
        if stage:
            progress.report(stage, fraction)

    waiting = [t for t in plan_tiles(shape, tile, overlap) if wanted is None or wanted(t.core)]
    wave = [t for t in waiting if follow is None or follow.starts(t.core)]
    done, count = 0, len(waiting)
    report(0.0)
    while wave:
        views = [view_of(boxes.placed(t.box, within)) for t in wave]
        outputs = _outputs(run, image, views, fill)
        if told_core:
            cores = (
                boxes.relative(boxes.placed(t.box, within), view) for t, view in zip(wave, views, strict=True)
            )
            outputs = (
                run(_cut(image, view, fill)[None], core)[0] for view, core in zip(views, cores, strict=True)
            )
        for one, view, output in zip(wave, views, outputs, strict=True):
            box = boxes.placed(one.box, within)
            blend.add(
                one.box, output[: channels or 1, *boxes.relative(box, box if unpadded or told_core else view)]
            )
            report((done := done + 1) / count)
        waiting = [t for t in waiting if t not in wave]
        wave = [t for t in waiting if follow and blend.exceeds(t.core, follow.threshold)]
    report(1.0)
    return blend.result() if channels else blend.result()[0]


class _Blend:
    """Collects the outputs of tiles: their weighted mean if they overlap."""

    def __init__(self, shape: Sequence[int], overlapping_tile: Sequence[int] | None, channels: int) -> None:
        self.sums = np.zeros((channels, *shape), np.float32)
        self.weight = _gaussian(overlapping_tile) if overlapping_tile else None
        self.weights = np.zeros(shape, np.float32) if overlapping_tile else np.broadcast_to(1.0, shape)

    def add(self, box: Box, values: np.ndarray) -> None:
        part = boxes.clipped(box, self.weights.shape)
        within = boxes.relative(part, box)
        if self.weight is None:
            self.sums[:, *part] = values[:, *within]
        else:
            self.sums[:, *part] += values[:, *within] * self.weight[within]
            self.weights[part] += self.weight[within]

    def exceeds(self, box: Box, threshold: float) -> bool:
        return bool((self.sums[0][box] > threshold * self.weights[box]).any())

    def result(self) -> np.ndarray:
        if self.weight is None:
            return self.sums
        return np.divide(self.sums, self.weights, out=self.sums, where=self.weights > 0)


def _outputs(
    run: Callable[[np.ndarray], np.ndarray], image: np.ndarray, views: list[Box], fill: float | None
) -> Iterator[np.ndarray]:
    """The network's output for each view, which a `Runner` computes in batches."""
    each = run.each if isinstance(run, Runner) else lambda items: (run(one[None])[0] for one in items)
    for _, alike in groupby((_cut(image, view, fill) for view in views), key=np.shape):
        yield from each(alike)


def _cut(image: np.ndarray, view: Box, fill: float | None) -> np.ndarray:
    part = boxes.clipped(view, image.shape[1:])
    if part == view:
        return image[:, *view]
    margins = [(p.start - v.start, v.stop - p.stop) for p, v in zip(part, view, strict=True)]
    if fill is None:
        return np.pad(image[:, *part], [(0, 0), *margins], "edge")
    return np.pad(image[:, *part], [(0, 0), *margins], constant_values=fill)


def _gaussian(tile: Sequence[int]) -> np.ndarray:
    profiles = [np.exp(-0.5 * ((np.arange(n) - (n - 1) / 2) / (_SIGMA_SHARE * n)) ** 2) for n in tile]
    return reduce(np.multiply.outer, profiles).clip(_MIN_WEIGHT).astype(np.float32)
