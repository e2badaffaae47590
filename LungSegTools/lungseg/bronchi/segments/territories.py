"""Dividing a lobe or a segment among the bronchi that feed it."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lungseg.bronchi.segments.feeds import Feed, Guides
from lungseg.bronchi.segments.vessel_guidance import follow_arteries, follow_veins
from lungseg.bronchi.settings import Settings
from lungseg.imaging import morphology
from lungseg.imaging.region import LATTICE_MM, Region
from lungseg.imaging.resample import winners
from lungseg.trees.vectors import unit

SMOOTHING_MM = 3.0
# Log odds for each millimetre from the grown tree, and for each unit of `_cones` and of the shape
# prior: a logistic regression on deep trees that were cut back.
DISTANCE_WEIGHT, CONE_WEIGHT, PRIOR_WEIGHT = 0.14, 0.34, 0.4
# What a bronchus gains on its own centreline, and the distance over which that fades.
OWN_WEIGHT, OWN_MM = 10.0, 4.0
# A bare line would lose to bushy neighbours, so it gains this much for each e-fold of their tips.
LINE_WEIGHT = 0.8
# A tip supplies a cone that starts this far behind it and is about 20 degrees wide.
CONE_START_MM, CONE_NARROWNESS = 10.0, 8.0
# The prior never counts more against a place than this probability does, and is dropped for a lobe
# where a bronchus runs mostly outside its usual place, as after a correction.
PRIOR_FLOOR, MIN_PRIOR_FIT = 0.03, 0.15


def virtual_branch(region: Region, feed: Feed) -> np.ndarray:
    """The published virtual branch: from the dividing node along the principal direction to the region's edge."""
    return region.ray(feed.origin_ras, feed.principal_direction)


def divide(
    region: Region,
    feeds: list[Feed],
    settings: Settings,
    prior: np.ndarray | None = None,
    guides: Guides | None = None,
) -> np.ndarray:
    """A feed's label for every voxel of the region, within its box.

    `prior` (feed, z, y, x) is the probability of each feed's territory on the lattice.
    """
    if len(feeds) == 1:
        return region.mask.array * np.uint8(feeds[0].label)
    scores = lattice_scores(region, feeds, settings, prior, guides)
    return winners(scores, region.lattice.grid, region.mask, [feed.label for feed in feeds])


def divide_part(lobe: Region, inside: np.ndarray, feeds: list[Feed], settings: Settings) -> np.ndarray:
    """`divide` for the voxels `inside` a lobe's box, such as one of its segments; all others are 0."""
    result = np.zeros(inside.shape, np.uint8)
    if inside.any():
        part = Region.of(lobe.mask.like(inside))
        result[part.box] = divide(part, feeds, settings)
    return result


def lattice_scores(
    region: Region,
    feeds: list[Feed],
    settings: Settings,
    prior: np.ndarray | None = None,
    guides: Guides | None = None,
) -> np.ndarray:
    """How strongly each feed claims each lattice point, shape (feed, z, y, x)."""
    if settings.boundaries == "grown" and settings.virtual_branch:
        scores = np.array([_grown(region, feed) for feed in feeds])
        tips = [len(feed.tips_ras) for feed in feeds if not feed.is_line]
        scores[[feed.is_line for feed in feeds]] += LINE_WEIGHT * np.log(np.mean(tips or 1))
        if prior is not None and _fits(region, feeds, prior):
            scores += PRIOR_WEIGHT * np.log(prior + PRIOR_FLOOR)
        if guides is not None:
            follow_arteries(region, feeds, guides, scores)
            follow_veins(region, guides, scores)
        _give_up_islands(region, feeds, scores)
    else:
        lines = [
            [feed.points_ras, virtual_branch(region, feed)][: 1 + settings.virtual_branch] for feed in feeds
        ]
        scores = -np.array([region.distance_mm(np.concatenate(points)) for points in lines])
    if settings.smoothing:
        scores = ndimage.gaussian_filter(
            scores, SMOOTHING_MM / LATTICE_MM, mode="nearest", truncate=2, axes=(1, 2, 3)
        )
    if settings.boundaries == "grown":
        for score, feed in zip(scores, feeds, strict=True):
            _claim_surroundings(region, feed, score)
    return scores


def _claim_surroundings(region: Region, feed: Feed, score: np.ndarray) -> None:
    """A bronchus lies in its own segment, whatever the usual shape says."""
    if not feed.is_line:
        near = region.distance_mm(feed.points_ras) < 2.5 * OWN_MM
        distances = KDTree(feed.points_ras).query(region.points_ras[near])[0]
        score[near] += OWN_WEIGHT * np.exp(-distances / OWN_MM) - OWN_WEIGHT * np.exp(-2.5)


def _grown(region: Region, feed: Feed) -> np.ndarray:
    """Every tip is grown on to the region's edge, between its own course and straight away from the origin."""
    onward = unit(feed.courses + unit(feed.tips_ras - feed.origin_ras))
    rays = [region.ray(tip, direction) for tip, direction in zip(feed.tips_ras, onward, strict=True)]
    score = -DISTANCE_WEIGHT * region.distance_mm(np.concatenate([feed.points_ras, *rays]))
    score[region.reach] += CONE_WEIGHT * _cones(region.reach_ras, feed, onward)
    return score


def _cones(points_ras: np.ndarray, feed: Feed, onward: np.ndarray) -> np.ndarray:
    """The log density with which the branches that the scan does not show would pass through each point."""
    points = (points_ras - feed.origin_ras).T.astype(np.float32)
    starts = (feed.tips_ras - CONE_START_MM * onward - feed.origin_ras).astype(np.float32)
    squared = (points**2).sum(axis=0)
    density = np.full(len(points_ras), 1e-12, np.float32)
    for start, direction, share in zip(
        starts, onward.astype(np.float32), feed.tip_shares.tolist(), strict=True
    ):
        distance = np.sqrt(np.maximum(squared - 2 * start @ points + start @ start, 1))
        cosine = (direction @ points - direction @ start) / distance
        distance += 3
        density += share**0.5 * np.exp(CONE_NARROWNESS * (cosine - 1)) / (distance * distance * distance)
    return np.log(density)


def _give_up_islands(region: Region, feeds: list[Feed], scores: np.ndarray) -> None:
    """Lung is fed through lung of its own segment, so a part cut off from its bronchi goes to the runner-up."""
    at = np.flatnonzero(region.lattice.array)
    flat = scores.reshape(len(feeds), -1)
    best = np.zeros(scores.shape[1:], np.uint8)
    best.ravel()[at] = flat[:, at].argmax(axis=0) + 1
    parts = region.lattice.like(morphology.components(best, 6))
    number = parts.array.ravel()[at]
    for index, feed in enumerate(feeds):
        own = best.ravel()[at] == index + 1
        fed = [np.bincount(number[own], minlength=1).argmax(), *parts.at(feed.tips_ras)]
        island = at[own & ~np.isin(number, fed)]
        flat[index, island] = np.sort(flat[:, island], axis=0)[-2] - 1


def _fits(region: Region, feeds: list[Feed], prior: np.ndarray) -> bool:
    ahead = (
        region.lattice.like(p).at(feed.tips_ras + 15 * feed.courses, outside=0.5)
        for feed, p in zip(feeds, prior, strict=True)
    )
    return all(values @ feed.tip_shares > MIN_PRIOR_FIT for values, feed in zip(ahead, feeds, strict=True))
