"""A case's segmentation nodes, and what users have painted in them."""

import zlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from BronchialSegmentsLib.records import own_node
from lungseg.bronchi.case import Case
from lungseg.extension import nodes, segmentations
from lungseg.extension.state import State
from lungseg.imaging import boxes
from lungseg.imaging.anatomy import TABLES, VESSEL_KINDS
from lungseg.imaging.volume import Box, Volume

TITLES = {
    "bronchi": "bronchi",
    "segments": "segments",
    "subsegments": "subsegments",
    "segments20": "20 segments",
}


class Outputs:
    def __init__(self, record: State) -> None:
        self._record = record
        self._stamps: dict[str, object] = {}
        # What the nodes held before any paint that is in them now, which tells the newer of two overlapping labels.
        self._unpainted: Case | None = None
        # By kind, the lobes whose borders were painted; the case has taken these over.
        self.edited_lobes: dict[str, set[int]] = {}
        # The kinds with edits that a case cannot hold, such as paint outside a segment's lobe.
        self.unusable: set[str] = set()

    def with_edits(self, case: Case) -> Case:
        """`case` with whatever has been painted in its segments since they were last seen."""
        self._unpainted = self._unpainted or case
        for kind in _kinds(case):
            node = self._record.node(kind)
            if node is not None and segmentations.stamp(node) != self._stamps.get(kind):
                case = self._adopt(case, kind, node)
                self._stamps[kind] = segmentations.stamp(node)
        return case

    def _adopt(self, case: Case, kind: str, node: Any) -> Case:
        found = segmentations.read_segmentation(
            node, kind, case.grid, earlier=lambda: whole_map(self._unpainted or case, kind).array
        ).array
        if kind != "bronchi" and node.GetParentTransformNode() is None:
            divisions = dict(case.divisions)
            for lobe, region in case.scan.regions.items():
                # Not 0: the segments of a lobe always fill it.
                allowed = np.isin(np.arange(256), [n for n, s in TABLES[kind].items() if s.lobe == lobe])
                painted, before = found[region.box] * region.mask.array, divisions[lobe][kind]
                moved = painted != before
                moved[moved] = allowed[painted[moved]]
                if moved.any():
                    divisions[lobe] = {**divisions[lobe], kind: np.where(moved, painted, before)}
            if any(divisions[lobe] is not case.divisions[lobe] for lobe in divisions):
                case = replace(case, divisions=divisions)
            # Borders that an earlier release computed differ from today's too, but nobody painted them.
            computed, now = self._record["checksums"], _checksums(case, kind, divisions)
            self.edited_lobes[kind] = {
                n for n in divisions if now[f"{kind} {n}"] != computed.get(f"{kind} {n}")
            }
        has_others = (
            len(segmentations.tagged_segments(node, kind)) < node.GetSegmentation().GetNumberOfSegments()
        )
        self.unusable.discard(kind)
        if has_others or not _holds(case, kind, found):
            self.unusable.add(kind)
        return case

    def write(self, case: Case, changed_lobes: Collection[int], *, is_correction: bool) -> list[str]:
        """Show `case`. Edits that this overwrites are first copied; returns the names of the copies."""
        # Borders can also have been painted before the case was opened from its folder.
        painted_earlier = set(self._unpainted.painted_lobes if self._unpainted else ())
        copies, self._unpainted = [], case
        for kind, title in TITLES.items():
            node, edited = self._record.node(kind), self.edited_lobes.get(kind, set())
            is_faithful = node is not None and kind not in self.unusable
            by_hand = edited | painted_earlier if kind == "segments" else edited
            if node and (kind in self.unusable or by_hand & set(changed_lobes)):
                copies.append(segmentations.hidden_copy(node).GetName())
            edited.difference_update(changed_lobes)
            self.unusable.discard(kind)
            if kind not in _kinds(case):
                nodes.remove_nodes(node)
                continue
            node = own_node(self._record, kind, "vtkMRMLSegmentationNode", title)
            if kind != "bronchi":
                node.SetSelectable(False)  # so that a click in 3D passes through to the bronchi
            if not (is_correction and is_faithful and _patch(node, case, kind, changed_lobes)):
                segmentations.write_segmentation(whole_map(case, kind), node, kind)
            self._stamps[kind] = segmentations.stamp(node)
            if kind != "bronchi":
                self._record["checksums"] = self._record["checksums"] | _checksums(case, kind, changed_lobes)
        return copies


def prepare(case: Case, *, whole: bool) -> None:
    """Fill the case's caches with what showing it takes, which a thread can do. `whole` includes its full maps."""
    for name in ("warnings", "virtual_branches", "vessel_masks", *("bronchi", "segments") * whole):
        getattr(case, name)


def _checksums(case: Case, kind: str, lobes: Collection[int]) -> dict[str, int]:
    maps = {lobe: case.divisions[lobe][kind] for lobe in case.divisions.keys() & lobes}
    return {
        f"{kind} {lobe}": zlib.crc32(np.ascontiguousarray(labels, np.uint8).data)
        for lobe, labels in maps.items()
    }


def _kinds(case: Case) -> list[str]:
    return ["bronchi", *next(iter(case.divisions.values()), {})]


def whole_map(case: Case, kind: str) -> Volume:
    """Unlike `masks`, this makes no other map of the whole scan than the one that is asked for."""
    if kind in VESSEL_KINDS.values():
        return case.vessel_masks[kind]
    return getattr(case, kind, None) or case.masks()[kind]


def _holds(case: Case, kind: str, found: np.ndarray) -> bool:
    """Whether `found` is the case's map of that kind."""
    if kind == "bronchi":
        flat, owner = case.scan.airway_voxels
        parts = [(found.ravel()[flat], case.naming.labels[owner])]
    else:
        regions = case.scan.regions.items()
        parts = [(found[region.box] * region.mask.array, case.divisions[n][kind]) for n, region in regions]
    return np.count_nonzero(found) == sum(np.count_nonzero(own) for _, own in parts) and all(
        np.array_equal(*part) for part in parts
    )


def _patch(node: Any, case: Case, kind: str, lobes: Collection[int]) -> bool:
    """Write only what a correction can have changed, so that its time does not grow with the scan."""
    if kind == "bronchi":
        flat, owner = case.scan.airway_voxels
        index = np.unravel_index(flat, case.grid.shape)
        box = tuple(slice(int(along.min()), int(along.max()) + 1) for along in index)

        def change(voxels: np.ndarray, held: Box) -> set[int]:
            own = tuple(along - part.start for along, part in zip(index, held, strict=True))
            values = voxels[own]
            changed = segmentations.overwrite(values, case.naming.labels[owner].astype(np.uint8))
            voxels[own] = values
            return changed
    else:
        regions = {lobe: case.scan.regions[lobe] for lobe in case.divisions.keys() & lobes}
        box = boxes.around(*(region.box for region in case.scan.regions.values()))

        def change(voxels: np.ndarray, held: Box) -> set[int]:
            changed = set()
            for lobe, region in regions.items():
                part = voxels[boxes.relative(region.box, held)]
                changed |= segmentations.overwrite(
                    part, np.where(region.mask.array, case.divisions[lobe][kind], part)
                )
            return changed

    return segmentations.change_in_place(node, kind, TABLES[kind], case.grid, box, change)
