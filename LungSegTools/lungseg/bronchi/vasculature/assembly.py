"""Vessels with their names. Arteries are named before the segments are drawn, which they guide, and veins after."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lungseg.bronchi.names.overview import Naming
from lungseg.bronchi.segments.feeds import Guides
from lungseg.bronchi.vasculature.edits import Edits
from lungseg.bronchi.vasculature.found import FoundVessels
from lungseg.bronchi.vasculature.named import Vasculature
from lungseg.bronchi.vasculature.naming import COLUMNS, artery_votes, labels_from, parted_by, vein_votes
from lungseg.bronchi.vasculature.variants import variants_of
from lungseg.imaging.anatomy import ARTERY, SEGMENTS, VEIN, segments_of
from lungseg.imaging.region import Region

# A vein of smaller radius does not move a border.
GUIDING_VEIN_MM = 1.2
# The confidence in a name that rests on no bronchus.
WITHOUT_BRONCHUS = 0.5


@dataclass(frozen=True, eq=False)
class Assembly:
    found: FoundVessels
    edits: Edits
    bronchi: Naming
    regions: Mapping[int, Region]

    @cached_property
    def _present(self) -> list[int]:
        return [label for label, bronchus in self.bronchi.segments.items() if bronchus.status != "absent"]

    @cached_property
    def _arteries(self) -> tuple[np.ndarray, np.ndarray]:
        votes = artery_votes(self.found, self.bronchi, self.regions)[self.edits.origins]
        return labels_from(self.edits, ARTERY, votes, self._present)

    def guides(self, lobe: int) -> Guides:
        """The centrelines within a lobe that bear on its borders."""
        edits, (points, branches) = self.edits, self.edits.tree.samples
        inside = self.regions[lobe].mask.at(points) & edits.is_sure[branches]
        is_vein = (edits.kinds == VEIN) & (edits.tree.radii_mm >= GUIDING_VEIN_MM)
        return Guides(
            {label: points[inside & (self._arteries[0][branches] == label)] for label in segments_of(lobe)},
            points[inside & is_vein[branches]],
        )

    def state_of(self, lobe: int) -> bytes:
        """Equal for two assemblies of the same vessels if their corrections are the same in this lobe."""
        edits = self.edits
        values = np.array(
            [edits.kinds, edits.certainty, edits.pinned, np.append(edits.origins, [-1])[edits.tree.parents]]
        )[:, edits.present_ids]
        points, branches = self.found.tree.samples
        return values[:, branches[self.regions[lobe].mask.at(points)]].tobytes()

    def named(self, segments: Mapping[int, np.ndarray]) -> Vasculature:
        """Given each lobe's segments, within its box."""
        edits, (arteries, artery_support) = self.edits, self._arteries
        votes, around = vein_votes(edits, self.regions, segments)
        veins, vein_support = labels_from(edits, VEIN, votes, self._present)
        labels = arteries + veins
        trust = np.ones(256)
        trust[1:COLUMNS] = [
            WITHOUT_BRONCHUS if b.status == "estimated" else b.confidence
            for b in map(self.bronchi.segments.get, SEGMENTS)
            if b
        ]
        # A vein drains its neighbours too, so fewer of its votes are for its own name.
        support = np.where(edits.kinds == ARTERY, artery_support, (1.3 * vein_support).clip(0, 1))
        confidence = edits.certainty * np.where(edits.pinned > 0, 1, np.minimum(support, trust[labels]))
        vessels = Vasculature(
            edits.tree,
            edits.kinds,
            labels,
            parted_by(edits, labels, around),
            confidence.round(2) * (edits.kinds > 0),
        )
        return replace(vessels, variants=variants_of(vessels, self.bronchi))
