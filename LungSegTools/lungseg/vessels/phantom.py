"""Generated vessels of known geometry, for trying the tools and for checking them."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lungseg.errors import InputError
from lungseg.files import staged_folder
from lungseg.imaging import boxes
from lungseg.vessels.classes import BACKGROUND, VESSEL
from lungseg.vessels.stores.source import Source
from lungseg.vessels.stores.writing import write_source


def draw_tube(mask: np.ndarray, points: ArrayLike, radius: float, voxel: ArrayLike = 1.0) -> None:
    """Set the voxels within `radius` of a polyline. Points are (z, y, x), in the units of `voxel`."""
    voxel = np.broadcast_to(voxel, 3)
    for start, end in pairwise(np.asarray(points, float)):
        low, high = (np.minimum(start, end) - radius) / voxel, (np.maximum(start, end) + radius) / voxel + 1
        box = boxes.box_between(np.clip(low, 0, mask.shape), np.clip(high, 0, mask.shape))
        offsets, axis = np.moveaxis(np.mgrid[box], 0, -1) * voxel - start, end - start
        along = np.clip(offsets @ axis / (axis @ axis), 0, 1)
        mask[box] |= np.linalg.norm(offsets - along[..., None] * axis, axis=-1) <= radius


def make_vessels(shape: Sequence[int] = (64, 128, 128), *, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A uint16 image of dark, winding, branching vessels in textured tissue, and their mask."""
    rng, mask = np.random.default_rng(seed), np.zeros(shape, bool)
    roots = max(round(mask.size ** (2 / 3) / 1200), 3)
    tips = [
        (rng.uniform(0.2, 0.8, 3) * shape, rng.normal(size=3), rng.uniform(2.5, 4.5)) for _ in range(roots)
    ]
    while tips:
        point, heading, radius = tips.pop()
        points = [point]
        for _ in range(6):
            heading = heading / np.linalg.norm(heading) + rng.normal(0, 0.2, 3)
            points.append(points[-1] + 5 * heading)
        draw_tube(mask, points, radius)
        if radius > 2.2:
            tips += [(points[-1], heading + rng.normal(0, 0.6, 3), 0.72 * radius) for _ in range(2)]
    texture = ndimage.gaussian_filter(rng.standard_normal(mask.shape, np.float32), 2)
    image = (
        30_000 + 600 * texture / texture.std() - 3500 * ndimage.gaussian_filter(mask.astype(np.float32), 0.7)
    )
    return (image + 500 * rng.standard_normal(mask.shape, np.float32)).astype(np.uint16), mask


def write_sample(folder: Path) -> None:
    """image.tif, truth.tif, and labels.tif with every tenth slice of the truth."""
    image, truth = make_vessels()
    labels = np.zeros(truth.shape, np.uint8)
    labels[2::10] = np.where(truth[2::10], VESSEL, BACKGROUND)
    with staged_folder(folder) as staging:
        for name, array in {"image": image, "truth": truth, "labels": labels}.items():
            if (folder / f"{name}.tif").exists():
                raise InputError(f"{folder} already holds {name}.tif; choose another folder.")
            write_source(Source.of_array(array, voxel_um=2.5), staging / f"{name}.tif")
