"""Masks as people bring them, in this project's numbering, and label maps written for Slicer."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from lungseg.errors import InputError
from lungseg.imaging import anatomy
from lungseg.imaging.io import grid_of, is_volume_file, read_stored, write_volume
from lungseg.imaging.limits import check_extent, damaged
from lungseg.imaging.lobe_numbers import check_sides, renumber_lobes
from lungseg.imaging.relabel import relabelled
from lungseg.imaging.resample import resample
from lungseg.imaging.segmentation_file import Segment, describe_segments, parse_segments
from lungseg.imaging.volume import Grid, Volume

# An airway tree holds 30 to 200 mL, and more if it leaks; a lobe 250 mL or more, and a pair of lungs 2 to 8 L.
_MAX_TREE_ML = 200
_MAX_AIRWAYS_ML = 1000


@dataclass(frozen=True, eq=False)
class MaskFile:
    """The layers of a mask, as whole numbers, and the segments that its header lists."""

    name: str
    layers: list[np.ndarray]
    grid: Grid
    segments: list[Segment]

    @property
    def kinds(self) -> set[str]:
        """The kinds of structure that its segments are known to be."""
        return {identity[0] for segment in self.segments if (identity := segment.identity)}

    def painted(self, label_of: Callable[[Segment], int]) -> Volume:
        """One layer in which each segment has the label given; 0 leaves it out, and later layers win."""
        tables: dict[int, dict[int, int]] = defaultdict(dict)
        for segment in self.segments:
            if label := label_of(segment):
                tables[segment.layer][segment.value] = label
        parts = (relabelled(self.layers[layer], table) for layer, table in sorted(tables.items()))
        result = next(parts, np.zeros(self.grid.shape, np.uint8))
        for part in parts:
            result = np.where(part, part, result)
        return Volume(result, self.grid)

    def identified(self, kind: str) -> Volume:
        """The segments of one kind, in this project's numbering."""
        return self.painted(lambda s: found[1] if (found := s.identity) and found[0] == kind else 0)

    def values(self) -> Volume:
        """The stored values. Layers reuse values, so their segments are numbered in order instead."""
        if len(self.layers) == 1:
            return Volume(self.layers[0], self.grid)
        return self.painted(lambda segment: self.segments.index(segment) + 1)


def open_mask(path: Path | str | MaskFile) -> MaskFile:
    """A mask file, or a folder with one file a structure as TotalSegmentator writes it."""
    if isinstance(path, MaskFile):
        return path
    path = Path(path)
    if path.is_dir():
        return _open_folder(path)
    stored = read_stored(path)
    try:
        segments = parse_segments(stored.metadata)
    except ValueError as error:
        raise damaged(path.name) from error
    if len(stored.layers) > 1 and not segments:
        raise InputError(f"{path.name} holds {len(stored.layers)} volumes or channels; save one label map.")
    if any(not 0 <= segment.layer < len(stored.layers) for segment in segments):
        raise damaged(path.name)
    grid = grid_of(stored, path)
    return MaskFile(path.name, [_whole_numbers(layer, path.name) for layer in stored.layers], grid, segments)


def _open_folder(folder: Path) -> MaskFile:
    named = {file: file.name.partition(".")[0] for file in sorted(folder.iterdir()) if is_volume_file(file)}
    files = [file for file, name in named.items() if Segment(name).identity]
    if not files:
        raise InputError(f"{folder} has no files named after lobes or airways; give the mask file itself.")
    masks = [read_mask(file) for file in files]
    layers = [resample(mask, masks[0].grid).array.view(np.uint8) for mask in masks]
    return MaskFile(folder.name, layers, masks[0].grid, [Segment(named[f], n) for n, f in enumerate(files)])


def _whole_numbers(array: np.ndarray, name: str) -> np.ndarray:
    """Labels in the smallest unsigned type; a map of probabilities is cut at one half."""
    if array.dtype.kind == "f":
        array = np.nan_to_num(array, posinf=0, neginf=0)
        rounded = np.rint(array)
        if array.max() > 1.5 and np.abs(array - rounded).max() > 0.01:
            raise InputError(
                f"{name} has values between its labels; give a mask, and resample masks by nearest neighbour."
            )
        array = rounded
    if array.dtype == np.uint8:
        return array
    if array.min() < 0:
        raise InputError(f"{name} has negative values, as a CT has; give a mask, with 0 as the background.")
    return array.astype(np.min_scalar_type(min(int(array.max()), 2**63)), copy=False)


def read_mask(path: Path | str | MaskFile) -> Volume:
    """Every voxel that is non-zero in any layer."""
    mask = open_mask(path)
    return Volume(reduce(np.logical_or, (layer != 0 for layer in mask.layers)), mask.grid)


def read_labels(path: Path | str, kind: str) -> Volume:
    """A label map that `write_labels` wrote, also after Slicer has renamed, reordered or layered it."""
    mask = open_mask(path)
    return mask.identified(kind) if kind in mask.kinds else mask.values()


def read_airways(path: Path | str | MaskFile) -> Volume:
    """The segments that are known to be airways; in any other mask, every non-zero voxel."""
    mask = open_mask(path)
    if not mask.kinds:
        return as_airways(mask.values(), name=mask.name)
    kinds = {"airways", "bronchi"}

    def is_airway(segment: Segment) -> bool:
        if identity := segment.identity:
            return identity[0] in kinds
        # Someone painted it in a segment of its own: the tree, or a branch that the tree lacked.
        voxels = int(np.count_nonzero(mask.layers[segment.layer] == segment.value))
        return not segment.is_other_tissue and voxels * mask.grid.voxel_ml < _MAX_TREE_ML

    airways = mask.painted(is_airway)
    if not mask.kinds & kinds and not airways.array.any():
        raise InputError(f"{mask.name} holds {' and '.join(sorted(mask.kinds))}; give a mask of the airways.")
    return as_airways(airways, name=mask.name)


def as_airways(volume: Volume, *, name: str = "The airway mask") -> Volume:
    """Every non-zero voxel, provided that these can be airways."""
    check_extent(name, volume.grid)
    airways = volume.array != 0
    volume_ml = np.count_nonzero(airways) * volume.grid.voxel_ml
    if not volume_ml:
        raise InputError(f"{name} is empty; give a mask in which the airways are non-zero.")
    if volume_ml > _MAX_AIRWAYS_ML:
        raise InputError(
            f"{name} covers {volume_ml / 1000:.1f} L, far more than airways do; give a mask of them alone."
        )
    return volume.like(airways)


def read_lobes(path: Path | str | MaskFile) -> Volume:
    """Lobes in this project's numbering: by tag, name or terminology, and failing those by position."""
    mask = open_mask(path)

    def lobe_of(segment: Segment) -> int:
        kind, label = segment.identity or ("", 0)
        return anatomy.TABLES[kind][label].lobe if kind not in ("", "bronchi", "arteries", "veins") else 0

    known = {lobe_of(segment) for segment in mask.segments} - {0}
    unknown = [s for s in mask.segments if not s.identity and not s.is_other_tissue]
    if known and (len(known) == len(anatomy.LOBES) or not unknown or any(s.tag for s in mask.segments)):
        check_extent(mask.name, mask.grid)
        lobes = mask.painted(lobe_of)
        check_sides(lobes, mask.name)
        return lobes
    if mask.kinds and not unknown:
        raise InputError(f"{mask.name} holds {' and '.join(sorted(mask.kinds))}; give a mask of the lobes.")
    if not mask.segments or (len(mask.layers) == 1 and len(unknown) == len(mask.segments)):
        return as_lobes(mask.values(), name=mask.name)
    # Numbers that belong to no known scheme, so that position alone decides.
    candidates = [s for s in mask.segments if s in unknown or lobe_of(s)]
    return as_lobes(
        mask.painted(lambda s: 100 + candidates.index(s) if s in candidates else 0), name=mask.name
    )


def as_lobes(volume: Volume, *, name: str = "The lobe mask") -> Volume:
    """Lobes in any numbering as uint8 in this project's, recognised by where they lie."""
    check_extent(name, volume.grid)
    return renumber_lobes(volume.like(_whole_numbers(volume.array, name)), name)


def write_labels(volume: Volume, path: Path | str, kind: str) -> None:
    """Write a label map of a `kind` in `anatomy.TABLES`. NRRD also gets names, colours and codes."""
    labels = volume.like(volume.array.astype(np.uint8, copy=False))
    is_nrrd = str(path).lower().endswith(".nrrd")
    write_volume(labels, path, metadata=describe_segments(labels, kind) if is_nrrd else None)
