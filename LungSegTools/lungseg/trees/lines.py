"""Polylines (n, 3) in millimetres."""

import numpy as np
from numpy.typing import ArrayLike


def distances_along(line: np.ndarray) -> np.ndarray:
    """How far each point is from the first, along the line."""
    return np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1))])


def points_along(line: np.ndarray, distances_mm: ArrayLike) -> np.ndarray:
    """The points at these distances from the start; the ends for distances beyond them."""
    along = distances_along(line)
    return np.stack([np.interp(distances_mm, along, line[:, axis]) for axis in range(3)], axis=-1)
