"""Learning from slices on which the annotator missed vessels."""

from dataclasses import dataclass

import torch

from lungseg.vessels.classes import PRESUMED, UNKNOWN, in_a_class
from lungseg.vessels.labels import RIM_VOXELS

# Shares of the budget: by now the network knows what a vessel looks like, but has not memorised which are painted.
WATCH_FROM, WATCH_UNTIL = 0.12, 0.25
# If half of the vessels are unpainted, one that looks typical gets about 0.5.
_LOOKS_LIKE_VESSEL = 0.3
# Unpainted look-alikes for each painted voxel found; complete labels stay below this.
INCOMPLETE_ABOVE = 0.7
# The rest is still taught, so that a look-alike that can be told from vessels is not taken for one for good.
_EXCUSED_SHARE = 0.8


@dataclass
class MissedVessels:
    """Watches how much of the presumed background looks like vessel, and if it is much, teaches little of it.

    Doing so with complete labels would let false positives confirm themselves, hence the watching. The rim
    of a painted vessel and painted background are always believed.
    `counts` collects the unpainted and the painted voxels that look like vessel.
    """

    counts: torch.Tensor

    @property
    def suspected(self) -> bool:
        unpainted, painted = self.counts.tolist()
        return unpainted > INCOMPLETE_ABOVE * painted

    def excused(self, labels: torch.Tensor, logits: torch.Tensor, spent: float) -> torch.Tensor:
        """`labels`, with most of what is taken for a missed vessel as unannotated."""
        if spent < WATCH_FROM or (spent > WATCH_UNTIL and not self.suspected):
            return labels
        likely = logits.detach().mean(1).sigmoid() > _LOOKS_LIKE_VESSEL
        rim = vessel = in_a_class(labels)
        for axis in (1, 2, 3) * RIM_VOXELS:
            rim = rim | rim.roll(1, axis) | rim.roll(-1, axis)
        doubted = likely & (labels == PRESUMED) & ~rim
        if spent > WATCH_UNTIL:
            return labels.masked_fill(
                doubted & (torch.rand(labels.shape, device=labels.device) < _EXCUSED_SHARE), UNKNOWN
            )
        self.counts += torch.stack([doubted.sum(), (likely & vessel).sum()])
        return labels
