"""The chance that a lobe has a wrong name, for putting cases in order of review.

A name's own confidence compares it with the next best reading. Where a bronchus is blocked or unseen, its neighbour
is split to fill the gap, and no other reading is better; but the parts then head the wrong way.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from lungseg.bronchi.names.expected import mirror
from lungseg.bronchi.names.matching import aligned, angles
from lungseg.bronchi.names.priors import LobePrior
from lungseg.imaging.anatomy import LOBES
from lungseg.trees.supply import supply_of
from lungseg.trees.tree import Tree

# Log odds: at the outset, for a name without confidence, for each radian that the bronchi are off course on average,
# and for each bronchus that was not found. Fitted to ten LIDC trees, cut back as benchmarks/active_loop.py does.
BASE, UNSURE, OFF_COURSE, MISSING = -5.2, 5.0, 8.0, 1.0
USUAL_OFF_COURSE = 0.3


def chance_misnamed(
    tree: Tree,
    labels: np.ndarray,
    member: np.ndarray,
    rotation: np.ndarray,
    lobe: int,
    prior: LobePrior,
    confidences: Mapping[int, float],
) -> float:
    """For a lobe whose branches are `member`. `confidences` has each of its segments that should have a bronchus."""
    names = [name for name in prior.pattern.names if name.label in confidences]
    found = [name for name in names if (labels == name.label).any()]
    off_course = USUAL_OFF_COURSE
    if len(found) > 1:
        supply = supply_of(tree, tree.stems(member), member)
        frame = aligned(supply, prior.pattern, rotation * mirror(LOBES[lobe].side))
        mains = [max(tree.stems(labels == name.label), key=supply.share.__getitem__) for name in found]
        expected = np.array([name.heading for name in found]) @ frame.T
        off_course = float(
            angles(supply.centre_ras[mains] - tree.starts_ras[mains], expected).diagonal().mean()
        )
    unsure = 1 - min((confidences[name.label] for name in found), default=1.0)
    return float(
        expit(BASE + UNSURE * unsure + OFF_COURSE * off_course + MISSING * (len(names) - len(found)))
    )
