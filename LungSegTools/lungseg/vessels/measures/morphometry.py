"""Measuring a vessel mask: its graph, and the figures that sum it up."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lungseg import progress
from lungseg.errors import InputError
from lungseg.imaging.volume import LPS_TO_RAS, Box
from lungseg.vessels.graph.branch import Branch, Section
from lungseg.vessels.graph.edits import Edit, edited
from lungseg.vessels.graph.ordering import Graph
from lungseg.vessels.meanings import MaskClasses, declared
from lungseg.vessels.measures.tracing import trace
from lungseg.vessels.stores.opening import Location, open_source
from lungseg.vessels.stores.parts import at_level, box_within, cropped, place_in
from lungseg.vessels.stores.source import Geometry, Source
from lungseg.vessels.stores.writing import temporarily_in_chunks
from lungseg.vessels.tissue import Tissue, find_tissue

# The ratio of length to chord says little about a branch that is only a few times as long as it is wide.
_MIN_RADII_FOR_TORTUOSITY = 4
_UM3_PER_MM3 = 1e9
Summary = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Morphometry:
    """`traced` are the branches before the `edits`. `names` and `vessel_mm3` go by label.

    `tissue_mm3` is None where nobody has said what densities refer to. `to_lps` leads from points to millimetres.
    """

    traced: list[Branch]
    names: dict[int, str]
    vessel_mm3: dict[int, float]
    tissue_mm3: float | None
    voxel_um: float
    to_lps: np.ndarray
    edits: tuple[Edit, ...] = ()

    @cached_property
    def graph(self) -> Graph:
        return edited(self.traced, self.edits, self.voxel_um)

    def with_edit(self, edit: Edit) -> "Morphometry":
        return replace(self, edits=(*self.edits, edit.snapped(self.graph, self.voxel_um)))

    def summaries(self) -> dict[str, Summary]:
        return {name: self.summary(name) for name in self.names.values()}

    def summary(self, name: str | None = None) -> Summary:
        """Of one class, or of all together. Means and percentiles are weighted by length; what is unknown is None."""
        labels = [label for label, own in self.names.items() if name in (None, own)]
        if not labels:
            raise InputError(f"No class is named '{name}'; the mask has {', '.join(self.names.values())}.")
        graph = self.graph
        chosen = np.isin([branch.label for branch in graph.branches], labels)
        branches = [branch for branch, wanted in zip(graph.branches, chosen, strict=True) if wanted]
        lengths = np.array([branch.length_um for branch in branches])
        vessel_mm3, length_mm = sum(self.vessel_mm3[label] for label in labels), float(lengths.sum()) / 1000
        forks = int((graph.degrees[np.unique(graph.ends[chosen])] > 2).sum())
        radii: list = [None] * 4
        if length_mm:
            values = np.concatenate([branch.values[:, :2] for branch in branches])
            weights = np.concatenate([branch.shares_um for branch in branches])
            found = np.percentile(values, (10, 50, 90), axis=0, weights=weights, method="inverted_cdf")
            radii = [*found[:, Section.PERIMETER_RADIUS].tolist(), float(found[1, Section.AREA_RADIUS])]

        def mean(values: list[float]) -> float | None:
            known = np.isfinite(values)
            return float(np.average(np.array(values)[known], weights=lengths[known])) if known.any() else None

        def density(amount: float) -> float | None:
            return amount / self.tissue_mm3 if self.tissue_mm3 else None

        return {
            "tissue_mm3": self.tissue_mm3,
            "vessel_mm3": vessel_mm3,
            "volume_fraction": density(vessel_mm3),
            "length_mm": length_mm,
            "length_density_mm_per_mm3": density(length_mm),
            **dict(
                zip(
                    ("radius_p10_um", "radius_median_um", "radius_p90_um", "radius_area_median_um"),
                    radii,
                    strict=True,
                )
            ),
            "flattening": mean([branch.means[Section.FLATTENING] for branch in branches]),
            "branches": len(branches),
            "unsure_branches": sum(not is_sure(branch) for branch in branches),
            "branch_points": forks,
            "branch_points_per_mm3": density(forks),
            "tortuosity": mean([tortuosity(branch) for branch in branches]),
            "trees": len(np.unique(graph.tree[chosen])),
            "loops": int((graph.strahler[chosen] == 0).sum()),
            "highest_strahler_order": int(graph.strahler[chosen].max(initial=0)),
        }


def tortuosity(branch: Branch) -> float:
    """Length over chord; NaN for a ring or a stub."""
    chord_um = math.dist(branch.points_um[0], branch.points_um[-1])
    long_enough = branch.length_um >= _MIN_RADII_FOR_TORTUOSITY * branch.radius_um
    return branch.length_um / chord_um if chord_um and long_enough else math.nan


def is_sure(branch: Branch) -> bool:
    """Whether any section showed it alone and whole."""
    return bool(branch.values[:, Section.SURE].any())


def measure(
    mask: Location,
    *,
    voxel_um: ArrayLike | None = None,
    image: Location | None = None,
    tissue: Location | None = None,
    whole_box: bool = False,
    classes: str | None = None,
    level: int = 0,
    box: Box | None = None,
    scratch: Path | None = None,
    scheduler: str | None = None,
) -> Morphometry:
    """Densities refer to the `tissue` mask, the `whole_box` or the sample found in `image`; else there are none.

    `classes` names the mask's values, as artery=1,vein=2. `box` (z, y, x) counts voxels of that `level`. A mask
    that is stored slice by slice is first copied to chunks, in `scratch` if that is given.
    """
    whole = at_level(open_mask(mask, voxel_um, image, classes), level, is_mask=True)
    source, meaning = cropped(whole, box), MaskClasses.of(whole)
    voxel_mm3 = math.prod(source.require_voxel_um()) / _UM3_PER_MM3
    if whole_box and tissue is not None:
        raise InputError("Densities can refer to the whole box or to a tissue mask; give only one of them.")
    sample = (
        Tissue.everywhere(whole.shape)
        if whole_box
        else _sample(open_source(mask, voxel_um=voxel_um), image, tissue)
    )
    share = sample and replace(sample, shape=whole.shape).cropped(box_within(whole, box)).share
    with temporarily_in_chunks(source, scratch) as chunked:
        traced = trace(chunked, meaning.renamed, scheduler)
    if unsure := sum(not is_sure(branch) for branch in traced.branches):
        progress.note(
            f"{unsure} of {len(traced.branches)} branches are marked unsure: other vessels or the edge of the volume"
            " cut all of their sections."
        )
    return Morphometry(
        traced.branches,
        meaning.names_of(traced.voxels),
        {label: count * voxel_mm3 for label, count in traced.voxels.items()},
        share * math.prod(source.shape) * voxel_mm3 if share else None,
        max(source.require_voxel_um()),
        _to_lps(source.geometry),
    )


def open_mask(
    mask: Location, voxel_um: ArrayLike | None, image: Location | None, classes: str | None
) -> Source:
    """With the voxel size of its `image`, if it states none itself."""
    source = declared(open_source(mask, voxel_um=voxel_um), classes)
    if image is not None and not source.geometry.voxel_um and (found := place_in(source, open_source(image))):
        return source.with_voxel(found[0].geometry.voxel_um)
    return source


def _sample(mask: Source, image: Location | None, tissue: Location | None) -> Tissue | None:
    """Where the tissue is in the field of the `mask`, if that is known."""
    scan = mask if image is None else open_source(image)
    if not (found := place_in(mask, scan)):
        raise InputError(f"{scan.name} is not the size of {mask.name}; give the image that was segmented.")
    if tissue is not None:
        return Tissue.from_mask(open_source(tissue), found[0].shape).cropped(found[1])
    if image is not None and (sample := find_tissue(found[0], margin=False).cropped(found[1])).outlined:
        return sample
    cause = "No tissue was given" if image is None else f"{scan.name} shows no outline of a sample"
    progress.note(
        f"{cause}, so densities are left out; give --tissue, or --whole-box if all of it is tissue."
    )
    return None


def _to_lps(geometry: Geometry) -> np.ndarray:
    to_index = np.eye(4)
    to_index[:3] = (
        np.column_stack([np.eye(3)[::-1], np.negative(geometry.origin_um)])
        / np.array(geometry.voxel_um)[:, None]
    )
    return LPS_TO_RAS @ geometry.grid((1, 1, 1)).index_to_ras @ to_index
