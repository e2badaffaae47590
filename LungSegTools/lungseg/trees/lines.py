"""Polylines (n, 3) in millimetres."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def distances_along(line: np.ndarray) -> np.ndarray:
    """How far each point is from the first, along the line."""
    return np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1))])


def points_along(line: np.ndarray, distances_mm: ArrayLike) -> np.ndarray:
    """The points at these distances from the start; the ends for distances beyond them."""
    along = distances_along(line)
    return np.stack([np.interp(distances_mm, along, line[:, axis]) for axis in range(3)], axis=-1)


def evenly_along(lines: Sequence[np.ndarray], spacing_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Points at most this far apart on each line, both its ends among them, and the number of each point's line."""
    # As one long line, on which each has its stretch.
    whole, stops = np.concatenate(lines), np.cumsum([len(line) for line in lines])
    along_mm = distances_along(whole)
    starts_mm, ends_mm = along_mm[np.r_[0, stops[:-1]]], along_mm[stops - 1]
    counts = 2 + ((ends_mm - starts_mm) / spacing_mm).astype(int)
    owners = np.repeat(np.arange(len(counts)), counts)
    shares = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) / (counts[owners] - 1)
    return points_along(whole, starts_mm[owners] + shares * (ends_mm - starts_mm)[owners]), owners
