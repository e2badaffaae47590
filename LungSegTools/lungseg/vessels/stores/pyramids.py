"""What the attributes of OME-Zarr and N5 say about each level: its axes, its voxel size and its place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lungseg.vessels.stores.source import Geometry, stated_voxel, unit_um


@dataclass(frozen=True)
class Level:
    """`key` leads from the group to the array. `axes` are as they are stored, and empty if they have no names."""

    key: str
    axes: Sequence[str]
    geometry: Geometry


def ome_levels(attributes: Mapping[str, Any]) -> list[Level]:
    """Finest first, or none. A level's transformations apply in their order, and then those of the whole image."""
    multiscale = (attributes.get("ome", attributes).get("multiscales") or [{}])[0]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", [])]
    names, levels = [axis["name"].lower() for axis in axes], []
    for dataset in multiscale.get("datasets", []):
        steps = [
            step for holder in (dataset, multiscale) for step in holder.get("coordinateTransformations", [])
        ]
        scale, shift = np.ones(len(axes)), np.zeros(len(axes))
        for step in steps if axes else ():
            factors = step.get("scale", 1)
            scale, shift = scale * factors, shift * factors + step.get("translation", 0)
        units = [axis.get("unit", "") if steps else "" for axis in axes]
        levels.append(Level(dataset["path"].strip("/"), names, _geometry(names, scale, shift, units)))
    return levels


def n5_level(key: str, own: Mapping[str, Any], group: Mapping[str, Any], finest: Mapping[str, Any]) -> Level:
    """By the conventions of Neuroglancer, n5-viewer and COSEM, from the attributes of a level, its group and s0.

    A coarser voxel covers whole voxels of the finest level, so its centre lies further in than theirs.
    """
    merged = {**group, **own}
    axes = [str(axis).lower() for axis in merged.get("axes", [])]
    if isinstance(cosem := own.get("transform"), dict):
        return Level(key, axes, _geometry(cosem["axes"], cosem["scale"], cosem["translate"], cosem["units"]))
    (sizes, units), base = _n5_resolution({**group, **finest, **own}), _n5_resolution({**group, **finest})[0]
    factors = np.ones(len(sizes))
    listed = [
        each for each in group.get("downsamplingFactors", group.get("scales", [])) if isinstance(each, list)
    ]
    number = int(key[1:]) if key else 0
    if np.ndim(own.get("downsamplingFactors")) == 1:
        factors = np.array(own["downsamplingFactors"])
    elif sizes and sizes != base:
        return Level(key, axes, _geometry(axes or "xyz", sizes, np.subtract(sizes, base or sizes) / 2, units))
    elif number < len(listed):
        factors = np.array(listed[number])
    elif number and "dimensions" in own and "dimensions" in finest:
        factors = 2 ** np.rint(np.log2(np.divide(finest["dimensions"], own["dimensions"])))
    elif number:
        sizes = []
    if len(sizes) != len(factors):
        return Level(key, axes, Geometry())
    return Level(
        key, axes, _geometry(axes or "xyztc"[: len(sizes)], factors * sizes, (factors - 1) / 2 * sizes, units)
    )


def _n5_resolution(attributes: Mapping[str, Any]) -> tuple[list[float], list[str]]:
    if isinstance(viewer := attributes.get("pixelResolution"), dict):
        return viewer["dimensions"], [viewer.get("unit", "")] * len(viewer["dimensions"])
    return attributes.get("resolution", []), attributes.get("units", [])


def _geometry(names: Sequence[str], scale: Any, shift: Any, units: Sequence[str]) -> Geometry:
    if not set("zyx") <= set(names) or not len(names) == len(scale) == len(units):
        return Geometry()
    order = [names.index(axis) for axis in "zyx"]
    um = np.array([unit_um(units[axis]) for axis in order])
    voxel_um = stated_voxel(np.take(scale, order) * um, "um")
    return (
        Geometry(voxel_um, origin_um=tuple((np.take(shift, order) * um).tolist())) if voxel_um else Geometry()
    )
