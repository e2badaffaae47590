"""From named bronchi to the segments of one lobe, and to the finer parts of those segments."""

import numpy as np

from lungseg.bronchi.names.expected import LEFT_HALVES
from lungseg.bronchi.names.overview import Naming
from lungseg.bronchi.names.shape_prior import usual_places
from lungseg.bronchi.segments.feeds import Feed, Guides, feed_of
from lungseg.bronchi.segments.territories import divide, divide_part
from lungseg.bronchi.settings import Settings
from lungseg.imaging.anatomy import LOBAR_OFFSET, segments_of
from lungseg.imaging.region import Region
from lungseg.trees.supply import supply_of
from lungseg.trees.vectors import unit

# An estimated bronchus covers this stretch of the way from the hilum to its segment's usual centre,
# so that it does not take the hilum from the bronchi that were found.
ESTIMATED_STRETCH = (0.45, 1.0)
# In the scheme of 20 segments, a left S1+2 or S7+8 that the tree does not divide keeps its joint name.
UNDIVIDED_HALVES = {11: 21, 16: 22}


def segment_feeds(naming: Naming, lobe: int, region: Region) -> list[Feed]:
    """A feed for each segment of `lobe` that is not absent."""
    labels = [label for label in segments_of(lobe) if naming.segments[label].status != "absent"]
    feeds = []
    for label in labels:
        lines = naming.names.drawn.get(label, [])
        if naming.segments[label].status == "estimated":
            lines = [_estimated_bronchus(naming, lobe, region, labels, label)]
        feeds.append(feed_of(label, naming.tree, naming.labels == label, lines))
    return feeds


def divide_lobe(
    naming: Naming, lobe: int, region: Region, settings: Settings, guides: Guides | None = None
) -> dict[str, np.ndarray]:
    """The label maps that `settings` asks for, by kind, within the region's box."""
    feeds = segment_feeds(naming, lobe, region)
    segments = divide(region, feeds, settings, usual_places(region, [feed.label for feed in feeds]), guides)
    maps = {"segments": segments}
    if settings.subsegments:
        maps["subsegments"] = _subdivided(
            naming, region, segments, naming.subsegments, segments_of(lobe), settings, 10
        )
    if settings.split_left:
        halved = [label for label in segments_of(lobe) if label in LEFT_HALVES]
        maps["segments20"] = _subdivided(naming, region, segments, naming.left_halves, halved, settings, 1)
    return maps


def _subdivided(
    naming: Naming,
    lobe: Region,
    segments: np.ndarray,
    parts: np.ndarray,
    labels: list[int],
    settings: Settings,
    factor: int,
) -> np.ndarray:
    """`segments` times `factor`, with each of `labels` divided among its branches' `parts` if it has any."""
    result = segments * np.uint8(factor)
    for label in labels:
        member = naming.labels == label
        names = np.unique(parts[member & (parts > 0)]).tolist()
        feeds = [feed_of(name, naming.tree, member & (parts == name)) for name in names]
        inside = segments == label
        if len(feeds) == 1:
            # One named part leaves the rest of the segment undivided.
            rest = member & (parts == 0)
            feeds += [feed_of(label * factor, naming.tree, rest)] if rest.any() else []
        if feeds:
            np.copyto(result, divide_part(lobe, inside, feeds, settings), where=inside)
        elif factor == 1:
            result[inside] = UNDIVIDED_HALVES[label]
    return result


def _estimated_bronchus(
    naming: Naming, lobe: int, region: Region, labels: list[int], label: int
) -> np.ndarray:
    tree, member = naming.tree, naming.names.in_lobe(lobe)
    likelihood = usual_places(region, labels)[labels.index(label)][region.lattice.array] ** 2 + 1e-9
    centre = np.average(region.inside_ras, 0, likelihood)
    if member.any():
        hub = supply_of(tree, tree.stems(member), member).hub_ras
    else:
        central = tree.samples[0][
            (naming.labels[tree.samples[1]] > 0) & (naming.labels[tree.samples[1]] < LOBAR_OFFSET)
        ]
        near = central[np.linalg.norm(central - region.inside_ras.mean(axis=0), axis=1).argmin()]
        hub = region.inside_ras[np.linalg.norm(region.inside_ras - near, axis=1).argmin()]
    line = hub + np.array(ESTIMATED_STRETCH)[:, None] * (centre - hub)
    line[1] += unit(centre - hub + 1e-3)
    return line
