"""From a mask of any size to the measured branches of each of its classes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lungseg import progress
from lungseg.cluster import map_items
from lungseg.errors import InputError
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.vessels.graph.branch import Branch, renumbered
from lungseg.vessels.measures.bricks import Bricks, packed
from lungseg.vessels.measures.cells import MARGIN, Cells
from lungseg.vessels.measures.centring import centred
from lungseg.vessels.measures.sketch import sketch
from lungseg.vessels.stores.source import BLOCK, Source

MAX_CLASSES = 16
# Each takes about 700 bytes while the wave runs.
MAX_CELLS = 40_000_000


@dataclass(frozen=True, eq=False)
class Traced:
    """Branches, with points (x, y, z) in the volume's coordinates, and how many voxels each value has."""

    branches: list[Branch]
    voxels: dict[int, int]


def trace(mask: Source, renamed: Mapping[float, float], scheduler: str | None = None) -> Traced:
    """`mask` must be chunked. Each value is a class, once those in `renamed` have been changed."""
    voxel_um, found = np.array(mask.require_voxel_um()), defaultdict(list)
    task, count = partial(_read_block, mask, renamed), 0
    for _, block in map_items(
        task, boxes.split(mask.box, BLOCK), scheduler=scheduler, stage="Reading the mask"
    ):
        for value, (cells, bricks) in block.items():
            found[value].append((cells, bricks))
            count += len(cells.keys)
        _check_values(mask, list(found))
        if count > MAX_CELLS:
            raise InputError(
                f"{mask.name} holds too many vessels to measure at once; give a --box or a --level."
            )
    if not found:
        raise InputError(f"{mask.name} holds no vessel; give a mask in which vessels are 1.")
    branches: list[Branch] = []
    voxels = {}
    for value in sorted(found):
        progress.report("Following the vessels")
        whole = Bricks.of([bricks for _, bricks in found[value]], mask.shape, voxel_um)
        cells, label = Cells.joined([cells for cells, _ in found.pop(value)]), round(value) or 1
        voxels[label] = int(cells.voxels.sum())
        if voxels[label] > 0.9 * np.prod(mask.shape, dtype=float):
            raise InputError(f"{mask.name} is nearly all vessel; give a mask in which the background is 0.")
        branches += [
            replace(branch, points_um=(branch.points_um + mask.geometry.origin_um)[:, ::-1], label=label)
            for branch in renumbered(centred(sketch(cells, voxel_um), whole), 2 * len(branches))
        ]
    return Traced(branches, voxels)


def _check_values(mask: Source, values: list[float]) -> None:
    if (
        len(values) > MAX_CLASSES
        or not np.isfinite(values).all()
        or (len(values) > 1 and any(v % 1 for v in values))
    ):
        raise InputError(
            f"{mask.name} holds grey values or over {MAX_CLASSES} labels; give a mask with one value for each class."
        )


def _read_block(
    mask: Source, renamed: Mapping[float, float], box: Box
) -> dict[float, tuple[Cells, tuple[np.ndarray, np.ndarray]]]:
    seen = boxes.widened(box, MARGIN, mask.shape)
    stored, core = mask.read(seen), boxes.relative(box, seen)
    if not stored[core].any():
        return {}
    present = np.unique(stored[core][stored[core] != 0]).astype(float).tolist()
    _check_values(mask, present)
    found = {}
    for value in {renamed.get(value, value) for value in present} - {0}:
        inside = (
            np.isin(stored, same)
            if (same := [v for v in renamed if renamed[v] == value])
            else stored == value
        )
        cells = Cells.of_block(inside, seen, box, mask.shape, np.array(mask.require_voxel_um()))
        found[value] = cells, packed(inside[core], boxes.start_of(box))
    return found
