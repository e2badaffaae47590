"""From a case's image to the row of numbers that a network takes."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import ndimage

from lungseg import progress
from lungseg.active.image_kinds import MAX_CROP_MM
from lungseg.active.measures import MEASURE_COUNT, measure_nodule
from lungseg.active.nodules import Nodule, find_nodule
from lungseg.active.records import Source
from lungseg.active.settings import Kind, Network
from lungseg.errors import InputError
from lungseg.imaging.ct import LOWEST_HU, as_hounsfield, read_ct
from lungseg.imaging.io import is_volume_file, read_volume
from lungseg.imaging.masks import read_mask
from lungseg.imaging.resample import reoriented
from lungseg.imaging.volume import Grid, Volume

# Raise it when a row's meaning changes: cached rows are then rebuilt. Version 2 measures from the nodule's own
# middle and not from the click, which the models of version 1 take as well.
INPUT_VERSION = 2
# The paper's sizes, as (superior, anterior, right). It takes nodules at whatever spacing the scan has; this
# is a typical one.
IMAGE_SHAPES = {Kind.NODULE: (16, 32, 32), Kind.SCAN: (20, 50, 50)}
NODULE_SPACING_MM = np.array([1.5, 0.75, 0.75])
WINDOW_HU = (-1000, 400)
# Enough for the largest nodule and for an annotator to see what lies around it.
CUT_HALF_WIDTH_MM = 48.0


def image_shape(kind: Kind, network: Network) -> tuple[int, ...]:
    """The shape of the image in a row; the default network takes none."""
    return () if network == Network.MEASURES else IMAGE_SHAPES[kind]


def row_width(kind: Kind, network: Network) -> int:
    return MEASURE_COUNT if network == Network.MEASURES else math.prod(IMAGE_SHAPES[kind])


def missing(path: Path) -> str:
    return f"{path} is missing; put it back, or use `lungseg active relink` if its folder moved."


def read_image(path: Path) -> Volume:
    if not path.exists():
        raise InputError(missing(path))
    ct = in_hounsfield(read_volume(path), path.name) if is_volume_file(path) else read_ct(path)
    for warning in ct.warnings:
        progress.note(f"{path.name}: {warning}")
    return ct


def in_hounsfield(volume: Volume, name: str = "The image") -> Volume:
    """As `as_hounsfield`, but a crop may be two slices thin and hold nothing but lung."""
    if _is_crop(volume):
        values = np.nan_to_num(volume.array.astype(np.float32), nan=-np.inf, posinf=-np.inf)
        # The intercept applied twice puts the nodule at the density of lung, and the lung far below air.
        # Padding lies there too, but has one value.
        counts = np.unique(values[(values > -2200) & (values < -1250)], return_counts=True)[1]
        if counts.sum() - counts.max(initial=0) > 0.1 * values.size:
            values -= LOWEST_HU
        if ((values > -1100) & (values < -200)).any():
            return volume.like(np.rint(values).clip(LOWEST_HU, 2**15 - 1).astype(np.int16))
    return as_hounsfield(volume, name=name)


def centre_of(source: Source, ct: Volume) -> np.ndarray:
    """The point that a case is about: the given one, else the middle of its mask, else that of its image."""
    if source.point_ras is not None:
        return _inside(ct, np.array(source.point_ras))
    if source.mask is not None and source.kind == Kind.NODULE:
        mask = read_mask(source.mask).trimmed()
        if not mask.array.any():
            raise InputError(f"{source.mask.name} is empty; give a mask of the nodule, or none.")
        if (
            ndimage.label(mask.array, np.ones((3, 3, 3)))[1] > 1
            and _extent_mm(mask).max() > CUT_HALF_WIDTH_MM
        ):
            raise InputError(f"{source.mask.name} marks several places; give one mask for each nodule.")
        return _inside(ct, mask.grid.to_ras(ndimage.center_of_mass(mask.array)))
    if source.kind == Kind.NODULE and not _is_crop(ct):
        raise InputError(
            f"{source.image.name} is a whole scan; give the nodule's point or mask, or use the kind 'scan'."
        )
    return ct.grid.to_ras((np.array(ct.grid.shape) - 1) / 2)


def locate(source: Source, ct: Volume) -> Nodule:
    """What a case is about. Of a whole scan, that is just its middle."""
    point_ras = centre_of(source, ct)
    if source.kind != Kind.NODULE:
        return Nodule(point_ras)
    return find_nodule(ct, point_ras, is_vouched_for=source.point_ras is None and source.mask is not None)


def cut_around(ct: Volume, point_ras: Sequence[float]) -> Volume:
    """The scan's own voxels around a point."""
    middle = np.rint(ct.grid.to_index(_inside(ct, np.asarray(point_ras)))).astype(int)
    half = np.ceil(CUT_HALF_WIDTH_MM / ct.grid.spacing_mm).astype(int)
    return ct.crop(tuple(slice(max(m - h, 0), m + h + 1) for m, h in zip(middle, half, strict=True)))


def network_row(ct: Volume, point_ras: np.ndarray, kind: Kind, network: Network) -> np.ndarray:
    """The float32 row of one case, without its characteristics."""
    if network == Network.MEASURES:
        return np.fromiter(measure_nodule(ct, point_ras).values(), np.float32)
    image = _nodule_box(ct, point_ras) if kind == Kind.NODULE else _shrunk_scan(ct)
    return ((np.clip(image, *WINDOW_HU) - WINDOW_HU[0]) / np.ptp(WINDOW_HU)).astype(np.float32).ravel()


def _nodule_box(ct: Volume, point_ras: np.ndarray) -> np.ndarray:
    half_ras = ((np.array(IMAGE_SHAPES[Kind.NODULE]) - 1) * NODULE_SPACING_MM / 2)[::-1]
    grid = Grid.upright(point_ras - half_ras, point_ras + half_ras, NODULE_SPACING_MM)
    index = ct.grid.to_index(grid.to_ras(np.moveaxis(np.indices(grid.shape), 0, -1)))
    return ndimage.map_coordinates(ct.array, np.moveaxis(index, -1, 0), np.float32, order=1, mode="nearest")


def _shrunk_scan(ct: Volume) -> np.ndarray:
    """The mean of each block of neighbouring voxels; an axis with too few voxels repeats them."""
    image = reoriented(ct).array
    for axis, size in enumerate(IMAGE_SHAPES[Kind.SCAN]):
        edges = np.arange(size + 1) * image.shape[axis] // size
        blocks = np.moveaxis(image, axis, 0)
        means = [blocks[a : max(b, a + 1)].mean(axis=0, dtype=np.float32) for a, b in pairwise(edges)]
        image = np.stack(means, axis=axis)
    return image


def _extent_mm(volume: Volume) -> np.ndarray:
    """Towards the right, the front and the head."""
    return np.ptp(volume.grid.bounds_ras(), axis=0)


def _is_crop(volume: Volume) -> bool:
    return bool(_extent_mm(volume)[:2].min() <= MAX_CROP_MM)


def _inside(ct: Volume, point_ras: np.ndarray) -> np.ndarray:
    index = ct.grid.to_index(point_ras)
    if not ((index >= -0.5) & (index <= np.array(ct.grid.shape) - 0.5)).all():
        raise InputError("The nodule's point lies outside its image; check the image, and RAS against LPS.")
    return point_ras
