"""Volume and density of each lung, lobe and segment, from the CT's own voxels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from lungseg.bronchi.vasculature.calibre import vessel_figures
from lungseg.imaging import anatomy
from lungseg.imaging.anatomy import Structure
from lungseg.imaging.hounsfield import LOWEST_HU, clipped_at
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

LUNG_KINDS = ("lungs", "lobes", "segments", "segments20", "subsegments")
EMPHYSEMA_HU = -950
# Halfway between air and blood: a denser voxel is mostly vessel, bronchial wall or consolidation.
PARENCHYMA_HU = -500
# With more of its voxels raised to the floor of a clipped CT, a mean can be off by over 1 HU.
_MAX_CLIPPED_SHARE = 0.01
_BINS = 4097
_LUMEN_BIN = _BINS - 1
_LABEL_COUNT = 256


@dataclass(frozen=True)
class Measure:
    """One structure's figures. The density figures leave the airway lumen out.

    They are None without a CT, and where they need values that a clipped CT has lost.
    """

    kind: str
    structure: Structure
    volume_ml: float
    share_percent: float | None = None  # of both lungs
    mean_hu: float | None = None
    laa950_percent: float | None = None
    perc15_hu: int | None = None
    parenchyma_ml: float | None = None  # without airways, vessels and other solid tissue
    artery_ml: float | None = None
    vein_ml: float | None = None
    small_vessel_percent: float | None = None  # of the two, in vessels under 5 mm² across
    artery_bronchus_ratio: float | None = None  # of their diameters, at the segmental bronchi


def label_volumes_ml(labels: Volume) -> np.ndarray:
    """The volume of each label value, indexed by it."""
    counts = np.zeros(_LABEL_COUNT, int)
    for plane in labels.array:
        counts += np.bincount(plane[plane > 0], minlength=_LABEL_COUNT)
    return counts * labels.grid.voxel_ml


def airways_in(masks: Mapping[str, Volume]) -> Volume | None:
    """The map whose non-zero voxels are the airway lumen."""
    return masks.get("airways") or masks.get("bronchi")


def measure(
    masks: Mapping[str, Volume], ct: Volume | None = None, *, case: "Case | None" = None
) -> list[Measure]:
    """A row for every lung, lobe and segment of the label maps given, for each finer part found, and for
    the airways. The keys of `masks` are those of `anatomy.TABLES`. A `case` adds the figures of its vessels."""
    rows = []
    airways = airways_in(masks)
    maps = {kind: masks[kind] for kind in LUNG_KINDS if kind in masks}
    histograms = _histograms(maps, ct, airways) if ct and maps else {}
    floor_hu = clipped_at(ct.array) if ct else None
    for kind, labels in maps.items():
        volumes = histograms[kind].sum(axis=1) * labels.grid.voxel_ml if ct else label_volumes_ml(labels)
        for label, structure in anatomy.TABLES[kind].items():
            if kind in ("segments20", "subsegments") and not volumes[label]:
                continue
            share = float(100 * volumes[label] / volumes.sum()) if volumes[label] else 0.0
            density = (
                ()
                if ct is None
                else _density(histograms[kind][label, :_LUMEN_BIN], labels.grid.voxel_ml, floor_hu)
            )
            rows.append(Measure(kind, structure, float(volumes[label]), share, *density))
    if case is not None and case.assembly and case.vessels:
        figures = {
            kind: vessel_figures(case.assembly, case.vessels, labels, kind) for kind, labels in maps.items()
        }
        rows = [
            replace(row, **figures[row.kind][row.structure.label]) if row.volume_ml else row for row in rows
        ]
    if airways is not None:
        volume_ml = float(np.count_nonzero(airways.array) * airways.grid.voxel_ml)
        rows.append(Measure("airways", anatomy.AIRWAYS[1], volume_ml))
    return rows


def parenchyma(labels: Volume, ct: Volume, airways: Volume | None) -> Volume:
    """`labels` without airways, vessels and other solid tissue, as CT ventilation imaging needs them."""
    keep = resample(ct, labels.grid).array < PARENCHYMA_HU
    if airways is not None:
        keep &= resample(airways, labels.grid).array == 0
    return labels.like(labels.array * keep)


def _histograms(maps: Mapping[str, Volume], ct: Volume, airways: Volume | None) -> dict[str, np.ndarray]:
    """For each map, how many voxels of each label have each HU value; the airway lumen has the last bin."""
    grid = next(iter(maps.values())).grid
    hu = resample(ct, grid, outside=LOWEST_HU).array
    lumen = None if airways is None else resample(airways, grid).array
    arrays = [resample(labels, grid).array for labels in maps.values()]
    counts = np.zeros((len(maps), _LABEL_COUNT * _BINS), int)
    for k in range(len(hu)):
        inside = reduce(np.bitwise_or, [array[k] for array in arrays]) > 0
        bins = np.clip(hu[k][inside].astype(np.intp) - LOWEST_HU, 0, _LUMEN_BIN - 1)
        if lumen is not None:
            bins[lumen[k][inside] > 0] = _LUMEN_BIN
        for array, total in zip(arrays, counts, strict=True):
            found = np.bincount(array[k][inside] * np.intp(_BINS) + bins)
            total[: found.size] += found
    counts[:, :_BINS] = 0
    return dict(zip(maps, counts.reshape(len(maps), _LABEL_COUNT, _BINS), strict=True))


def _density(histogram: np.ndarray, voxel_ml: float, floor_hu: int | None) -> tuple:
    """The density figures of a `Measure`, from a CT that may be clipped at `floor_hu`."""
    if not (total := histogram.sum()):
        return ()
    hu = np.arange(_LUMEN_BIN) + LOWEST_HU
    floor_hu = LOWEST_HU - 1 if floor_hu is None else floor_hu
    is_clipped = histogram[hu <= floor_hu].sum() > _MAX_CLIPPED_SHARE * total
    perc15_hu = int(hu[np.searchsorted(histogram.cumsum(), 0.15 * total)])
    return (
        None if is_clipped else float(histogram @ hu / total),
        float(100 * histogram[hu < EMPHYSEMA_HU].sum() / total) if floor_hu < EMPHYSEMA_HU else None,
        perc15_hu if perc15_hu > floor_hu else None,
        float(histogram[hu < PARENCHYMA_HU].sum() * voxel_ml),
    )
