"""Noticing that the masks behind a case have been edited, replaced or moved."""

from typing import Any

import numpy as np

from lungseg.extension import layers, nodes, segmentations
from lungseg.extension.state import State
from LungSegToolsLib import results

MASKS = ("airways", "lobes")


def fingerprint(node: Any) -> list[float]:
    """The volume and the centre of each label, which saving and reloading a scene do not change."""
    if node.IsA("vtkMRMLVolumeNode"):
        parts = [nodes.read_volume(node, copy=False)]
    else:
        # Layer by layer, so that paint which overlaps another segment counts too.
        segmentation, grid = node.GetSegmentation(), segmentations.grid_of(node)
        numbers = {found: n for n, found in enumerate(sorted(segmentation.GetSegmentIDs())[:255], 1)}
        parts = [
            segmentations.read_segments(
                node, {s: n for s, n in numbers.items() if n in meaning.values()}, grid
            )
            for _, meaning in layers.layers_of(node, numbers)
        ] or [segmentations.read_segments(node, {}, grid)]
    counts, moment = np.zeros(256), np.zeros(3)
    for labels in parts:
        for k, plane in enumerate(labels.array):
            if (inside := plane != 0).any():
                counts += np.bincount(plane[inside].astype(np.uint8), minlength=256)
                rows, columns = np.count_nonzero(inside, axis=1), np.count_nonzero(inside, axis=0)
                moment += k * rows.sum(), rows @ np.arange(len(rows)), columns @ np.arange(len(columns))
    centre_ras = parts[0].grid.to_ras(moment / max(counts.sum(), 1))
    return [*counts[counts > 0].tolist(), *centre_ras.tolist()]


class InputWatch:
    def __init__(self, record: State) -> None:
        self._record = record
        self._verdicts: dict[str, tuple[object, bool]] = {}

    def remember(self, fingerprints: dict[str, list[float]]) -> None:
        self._record["inputs"] = fingerprints
        self._verdicts.clear()

    def edited_masks(self) -> list[str]:
        """The masks that differ from what the case was made from."""
        for role in MASKS:
            node = self._record.node(role)
            stamp = node and segmentations.stamp(node)
            if node is None:
                self._verdicts[role] = None, False
            elif role not in self._verdicts or self._verdicts[role][0] != stamp:
                now, then = fingerprint(node), self._record["inputs"].get(role, [])
                self._verdicts[role] = (
                    stamp,
                    len(now) != len(then) or not np.allclose(now, then, rtol=0, atol=0.05),
                )
        return [role for role in MASKS if self._verdicts[role][1]]

    def ct_has_moved(self) -> bool:
        ct, then = self._record.node("ct"), self._record["inputs"].get("ct")
        return bool(ct and then) and results.has_moved(ct, then)
