"""How well each subtree fits each name of a pattern, from direction, territory and branching order."""

import numpy as np
from scipy.spatial.transform import Rotation

from lungseg.bronchi.names.expected import Pattern
from lungseg.trees.assignment import Costs, members
from lungseg.trees.supply import Supply
from lungseg.trees.vectors import unit

# How far a stem's heading, a tip's bearing and the logarithm of a share stray between people.
HEADING_SPREAD = np.radians(17)
BEARING_SPREAD = np.radians(24)
SHARE_SPREAD = 0.55
# Beyond this a stem is no longer an odd example of its name, but another bronchus.
MAX_OFF_HEADING = np.radians(55)
# An extra stem costs this much, and this much more for each whole segment that it would supply.
ACCESSORY_COST, ACCESSORY_COST_PER_SHARE = 0.1, 5.0
# A common stem shorter than this may be a three-way fork that the centreline drew as two.
TRUE_STEM_MM = 7.0
# A stub that has not divided yet stands for its names at this share of what missing them costs.
UNDIVIDED_SHARE = 0.7
MAX_UNDIVIDED_MM = 35.0
USUAL_STEM_COST = 0.5
MOVED_TRUST = 0.9


def angles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Radians between each of `first` (n, 3) and each of `second` (m, 3)."""
    return np.arccos(np.clip(unit(first) @ unit(second).T, -1, 1))


def misfit(angle: np.ndarray, spread: float) -> np.ndarray:
    """Grows as a normal's cost does at first, then slowly, so that one odd branch cannot decide."""
    return 4 * np.log1p((angle / spread) ** 2 / 8)


def expected_axis(pattern: Pattern) -> np.ndarray:
    """The mean bearing of an ordinary tree, as (lateral, anterior, superior)."""
    shares = np.array([name.share for name in pattern.names])
    return shares @ unit(np.array([name.heading for name in pattern.names])) / shares.sum()


def aligned(supply: Supply, pattern: Pattern, frame: np.ndarray, *, has_moved: bool = False) -> np.ndarray:
    """`frame` turned part of the way to this tree's own axis, since whole lobes lean from person to person.

    For a lobe that `has_moved` after an operation it is turned nearly all the way.
    """
    expected = frame @ expected_axis(pattern)
    trust = (
        0.7
        * min(float(np.linalg.norm(expected)), float(np.linalg.norm(supply.axis)))
        * (1 - supply.tip_share.max())
    )
    trust = MOVED_TRUST * min(2 * float(np.linalg.norm(expected)), 1) if has_moved else trust
    turn = np.cross(unit(expected), unit(supply.axis))
    return Rotation.from_rotvec(trust * turn).as_matrix() @ frame


def costs_of(
    supply: Supply,
    pattern: Pattern,
    frame: np.ndarray,
    *,
    tip_costs: np.ndarray | float = 0.0,
    stem_costs: np.ndarray | float = 0.0,
    min_divided_share: float = 0.12,
) -> Costs:
    """The costs of naming `supply` by `pattern`, whose vectors `frame` (3 x 3) takes to RAS.

    `tip_costs` and `stem_costs` (branch, name) add other evidence on what a tip supplies and on where a
    stem starts. Subtrees under `min_divided_share` keep one name.
    """
    tree, names = supply.tree, pattern.names
    count = len(names)
    shares = np.array([name.share for name in names])
    shares = shares / shares.sum()
    missing = np.array([name.missing_cost for name in names])
    headings = unit(np.array([name.heading for name in names]) @ frame.T)
    bearings = supply.bearings
    off_course = np.column_stack(
        [angles(bearings, np.array(name.territory or [name.heading]) @ frame.T).min(axis=1) for name in names]
    )
    territory = tree.summed(
        count * supply.tip_share[:, None] * (misfit(off_course, BEARING_SPREAD) + tip_costs)
    )
    territory += stem_costs
    stem_headings = supply.centre_ras - tree.starts_ras
    size = np.maximum(supply.share, 1e-6)
    is_stub = (supply.tip_share > 0) & (tree.lengths_mm < MAX_UNDIVIDED_MM)

    main = np.full((len(size), 2**count), np.inf)
    common = np.zeros(2**count)
    for bits in range(1, 2**count):
        chosen = list(members(bits))
        if 1 < len(chosen) < count:
            common[bits] = pattern.common_stems.get(
                tuple(names[n].label for n in chosen), pattern.other_stem_cost
            )
        off_heading = angles(stem_headings, (shares[chosen] @ headings[chosen])[None])[:, 0]
        main[:, bits] = (
            territory[:, chosen].min(axis=1)
            + misfit(off_heading, HEADING_SPREAD)
            + np.maximum(off_heading - MAX_OFF_HEADING, 0) / (HEADING_SPREAD / 3)
            + misfit(np.log(size / shares[chosen].sum()), SHARE_SPREAD)
        )
        if len(chosen) > 1:
            undivided = common[bits] + UNDIVIDED_SHARE * (missing[chosen].sum() - missing[chosen].max())
            main[:, bits] += np.where(is_stub & (common[bits] < USUAL_STEM_COST), undivided, np.inf)
    accessory = (
        territory + ACCESSORY_COST + ACCESSORY_COST_PER_SHARE * size[:, None] / np.maximum(shares, 1 / count)
    )
    # Branches that are left out, such as removed ones, take no name of their own and cost nothing.
    main[supply.share == 0], accessory[supply.share == 0] = np.inf, 0.0
    common_by_branch = np.minimum(tree.lengths_mm / TRUE_STEM_MM, 1)[:, None] * common
    common_by_branch[(supply.share < min_divided_share) | (supply.tip_share > 0)] = np.inf
    return Costs(supply.roots, main, accessory, common_by_branch, missing)
