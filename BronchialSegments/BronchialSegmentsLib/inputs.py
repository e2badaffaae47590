"""Noticing that the masks behind a case have been edited, replaced or moved."""

from functools import lru_cache
from typing import Any

import numpy as np

from lungseg.extension import layers, nodes, segmentations
from lungseg.extension.state import State
from LungSegToolsLib import results

MASKS = ("airways", "lobes", "arteries", "veins")


def fingerprint(node: Any) -> list[float]:
    """The volume and the centre of each label, which saving and reloading a scene do not change."""
    return _fingerprint(node, segmentations.stamp(node))


@lru_cache(maxsize=16)
def _fingerprint(node: Any, stamp: object) -> list[float]:
    if node.IsA("vtkMRMLVolumeNode"):
        parts = [nodes.read_volume(node, copy=False)]
    else:
        # Layer by layer, so that paint which overlaps another segment counts too.
        segmentation, grid = node.GetSegmentation(), segmentations.grid_of(node)
        grid = grid.crop(segmentations.filled_box(node, grid))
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


def _differ(first: list[float], second: list[float]) -> bool:
    return len(first) != len(second) or not np.allclose(first, second, rtol=0, atol=0.05)


class InputWatch:
    def __init__(self, record: State) -> None:
        self._record = record

    def remember(self, fingerprints: dict[str, list[float]]) -> None:
        self._record["inputs"] = fingerprints

    def _now_and_then(self, role: str) -> tuple[list[float], list[float]]:
        """A deleted mask counts as unchanged."""
        node, then = self._record.node(role), self._record["inputs"].get(role, [])
        if node is None:
            return then, then
        return fingerprint(node), then

    def edited_masks(self) -> list[str]:
        """The masks that differ from what the case was made from."""
        return [role for role in MASKS if _differ(*self._now_and_then(role))]

    def displacement(self) -> str:
        """What to tell the user if the case is no longer where its corrections and clicks belong; else empty."""
        ct, placed = self._record.node("ct"), self._record["inputs"].get("ct")
        if ct and placed and results.has_moved(ct, placed):
            return "The CT has been moved since its segments were found; move it back."
        now, then = self._now_and_then("airways")
        if _differ(now, then) and not _differ(now[:-3], then[:-3]):
            return "The airways have been moved since their bronchi were named; move them back."
        return ""
