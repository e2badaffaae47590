"""Closing short gaps in thin vessels, along their own direction and only where the model saw something."""

import numpy as np
from scipy.spatial import KDTree

from lungseg.imaging.morphology import components, grown
from lungseg.vessels.measures.thinning import thin

# In voxels: the longest gap between two tips, and between a tip and a wall; a tip, and the stretch behind it.
GAP, _GAP_TO_WALL, _TIP, _STRETCH = 12, 6, 3, 9
# Vessels that outlast so many erosions are wide, and do not break.
_SLENDER = 3
_LEAST_COSINE = np.cos(np.radians(30))
# The mean probability in a gap, as a share of the threshold. Two tips that face each other need less than one.
_BETWEEN_TIPS, _TO_WALL = 0.06, 0.3
_AROUND = np.argwhere(np.ones((3, 3, 3))) - 1


def bridged(probability: np.ndarray, threshold: float) -> np.ndarray:
    """`probability` (0 to 255), raised just above the `threshold` in the gaps."""
    mask = probability > 255 * threshold
    if not mask.any():
        return probability
    tips, headings = _tips(mask)
    result, last = probability.copy(), np.array(mask.shape) - 1

    def bridge(start: np.ndarray, end: np.ndarray, least: float) -> bool:
        points = np.linspace(start, end, 2 * int(np.linalg.norm(end - start)) + 2)
        line = np.rint(points).astype(int)
        gap = line[~mask[*line.T]]
        # A vessel bends a little, so the best voxel beside the line counts.
        beside = (gap[:, None] + _AROUND).clip(0, last)
        seen = np.where(mask[*beside.T], 0, probability[*beside.T])
        if not len(gap) or seen.max(axis=0).mean() < 255 * threshold * least:
            return False
        likely = beside[np.maximum(seen.max(axis=0)[:, None] / 2, 1) <= seen.T]
        filled = np.concatenate([gap, likely]).T
        result[*filled] = np.maximum(result[*filled], int(255 * threshold) + 1)
        return True

    first, second = KDTree(tips).query_pairs(GAP, output_type="ndarray").T
    lengths = np.linalg.norm(between := tips[second] - tips[first], axis=1)
    facing = np.minimum((headings[first] * between).sum(axis=1), -(headings[second] * between).sum(axis=1))
    free = np.ones(len(tips), bool)
    for pair in sorted(np.flatnonzero(facing > _LEAST_COSINE * lengths), key=lengths.__getitem__):
        ends = [first[pair], second[pair]]
        if free[ends].all() and bridge(tips[ends[0]], tips[ends[1]], _BETWEEN_TIPS):
            free[ends] = False
    rays = np.rint(tips[free, None] + headings[free, None] * np.arange(_GAP_TO_WALL + 2)[:, None]).astype(int)
    inside = mask[*rays.clip(0, last).T].T & (rays == rays.clip(0, last)).all(axis=2)
    again = inside & np.maximum.accumulate(~inside, axis=1)
    for ray, hits in zip(rays[again.any(axis=1)], again[again.any(axis=1)], strict=True):
        bridge(ray[0], ray[hits.argmax()], _TO_WALL)
    return result


def _tips(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the centrelines of slender vessels, and which way each points."""
    narrow = ~mask
    for _ in range(_SLENDER):
        narrow = grown(narrow)
    wide = ~narrow
    for _ in range(_SLENDER + 2 if wide.any() else 0):
        wide = grown(wide)
    slender = mask & ~wide
    voxels, on_line = np.argwhere(slender), thin(slender)[slender]
    # Other pieces are moved out of reach along a fourth axis.
    places = np.column_stack([voxels, 2.0 * _STRETCH * components(slender)[slender]])
    line, tree = places[on_line], KDTree(places)
    ends = line[KDTree(line).query_ball_point(line, 1.8, return_length=True) == 2]
    # Thinning may end on a corner, so the voxels around a tip say better where it is.
    tips, behind = (
        np.array([voxels[near].mean(axis=0) for near in tree.query_ball_point(ends, reach)]).reshape(-1, 3)
        for reach in (_TIP, _STRETCH)
    )
    lengths = np.linalg.norm(tips - behind, axis=1, keepdims=True)
    pointed = lengths[:, 0] >= 1
    return tips[pointed], (tips - behind)[pointed] / lengths[pointed]
