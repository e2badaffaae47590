"""What the vessels add to the claims of the bronchi: a segment holds its arteries, and ends at a vein."""

import numpy as np
from scipy import ndimage

from lungseg.bronchi.segments.feeds import Feed, Guides
from lungseg.imaging.region import LATTICE_MM, Region

# Log odds for each millimetre from a segment's nearest artery, up to this far.
ARTERY_WEIGHT, ARTERY_REACH_MM = 0.35, 22.0
# With fewer centreline points a segment's artery is mostly unseen, and says nothing of where the segment ends.
LEAST_POINTS = 8
# A vein lies between two segments where their claims differ by less than this, and draws the border from this far.
NEAR_TIE, VEIN_REACH_MM = 3.0, 6.0


def follow_arteries(region: Region, feeds: list[Feed], guides: Guides, scores: np.ndarray) -> None:
    """Change `scores` (feed, z, y, x) in place. A feed without an artery loses no more than the nearest artery does."""
    costs = {
        n: ARTERY_WEIGHT
        * region.distance_mm(points if feed.is_line else np.concatenate([points, feed.points_ras])).clip(
            0, ARTERY_REACH_MM
        )
        for n, feed in enumerate(feeds)
        if len(points := guides.arteries_ras[feed.label]) >= LEAST_POINTS
    }
    if costs:
        least = np.min(list(costs.values()), axis=0)
        for n, cost in costs.items():
            scores[n] -= cost - least


def follow_veins(region: Region, guides: Guides, scores: np.ndarray) -> None:
    """Change `scores` in place, so that the two best claims are equal along the veins where they nearly were."""
    at = region.lattice.grid.to_index(guides.veins_ras).T
    claims = np.array([ndimage.map_coordinates(score, at, order=1, mode="nearest") for score in scores])
    second, first = np.argsort(claims, axis=0)[-2:]
    lead = np.diff(np.sort(claims, axis=0)[-2:], axis=0)[0]
    weights = (1 - (lead / NEAR_TIE) ** 2).clip(0)
    cells = tuple(np.rint(at).astype(int).clip(0, np.array(scores.shape[1:])[:, None] - 1))
    sums = np.zeros((len(scores) + 1, *scores.shape[1:]), np.float32)
    for layer, values in ((first, -weights * lead / 2), (second, weights * lead / 2), (-1, weights)):
        np.add.at(sums, (layer, *cells), values)
    sums = ndimage.gaussian_filter(sums, VEIN_REACH_MM / LATTICE_MM, truncate=2, axes=(1, 2, 3))
    # The small weight lets the change fade away from the veins.
    scores += sums[:-1] / (sums[-1] + 0.004)
