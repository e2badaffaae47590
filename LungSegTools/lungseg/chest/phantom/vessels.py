"""Pulmonary vessels: an artery beside each bronchus, and veins between the territories."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lungseg.bronchi.vasculature.named import BORDER_VEINS
from lungseg.chest.phantom.airway import Airway, Hila, lumen_radius_mm
from lungseg.chest.phantom.growth import Growth, Tube
from lungseg.imaging import anatomy
from lungseg.trees.vectors import unit

Vessel = tuple[np.ndarray, np.ndarray, float, int]  # start and end in RAS, radius in millimetres, and label
_VEIN_HALVINGS = 4
ARTERIOLE_RADIUS_MM = 0.45
_ACINI_PER_ARTERIOLE = 5


def wall_mm(lumen_mm: float) -> float:
    """The thickness of a bronchial wall around a lumen of this radius."""
    return min(0.55 + 0.24 * lumen_mm, 2.0)


def _main_arteries(hila: Hila) -> list[Vessel]:
    """The right one passes in front of its bronchus, and the left one arches over its own."""
    fork = hila.trachea[-1] + (-10, 24, -16)
    right, left = np.add(hila.right_main, (2, 19, -12)), np.add(hila.left_main, (5, 1, 19))
    courses = [
        (np.add(fork, (-4, 24, -22)), fork, 11.5),
        (fork, right, 9.0),
        (right, np.add(hila.intermedius, (11, 8, 6)), 6.0),
        (fork, left, 8.5),
        (left, np.add(hila.left_main, (-11, -13, 2)), 6.0),
    ]
    return [(*course, anatomy.CENTRAL) for course in courses]


def arteries(airway: Airway, hila: Hila) -> list[Vessel]:
    """From the trunk, an artery as wide as each bronchus, lying against its wall."""
    vessels = _main_arteries(hila)
    main = np.concatenate([np.linspace(start, end, 12) for start, end, *_ in vessels[1:]])
    shifted: dict[bytes, np.ndarray] = {}  # a bronchus's end -> its artery's end
    for tube in airway.tubes:
        if tube.generation < -1:
            continue
        radius_mm = lumen_radius_mm(tube.share)
        axis = unit(tube.end_ras - tube.start_ras)
        start = shifted.get(tube.start_ras.tobytes())
        # Keeping to the parent's side stops the artery from crossing its own bronchus.
        side = np.array((np.sign(tube.end_ras[0]), 0.5, 0.7)) if start is None else start - tube.start_ras
        offset = unit(side - (side @ axis) * axis) * (2 * radius_mm + 0.7 * wall_mm(radius_mm))
        end = shifted[tube.end_ras.tobytes()] = tube.end_ras + offset
        if start is None:
            start = main[np.linalg.norm(main - end, axis=1).argmin()]
        vessels.append((start, end, 1.1 * radius_mm, tube.label))
    return vessels


def arterioles(airway: Airway, rng: np.random.Generator) -> np.ndarray:
    """The ends (n, 2, 3) of thin vessels from the terminal branches out towards the pleura."""
    index = np.argwhere(airway.acini.array)
    index = index[rng.random(len(index)) < 1 / _ACINI_PER_ARTERIOLE]
    targets = airway.acini.grid.to_ras(index) + rng.uniform(-1, 1, index.shape)
    tubes = [tube for tube in airway.tubes if tube.generation > 3]
    nearest = KDTree([tube.end_ras for tube in tubes]).query(targets)[1]
    is_own = np.array([tube.subsegment for tube in tubes])[nearest] == airway.acini.array[tuple(index.T)]
    starts = np.array([tube.end_ras for tube in tubes])[nearest]
    return np.stack([starts + part * (targets - starts) for part in (0.25, 0.9)], axis=1)[is_own]


def veins(airway: Airway, hila: Hila) -> list[Vessel]:
    """From the left atrium, a tree in each sheet where two territories meet."""
    acini = airway.acini
    vessels = []
    for lobe, hub in hila.lobar.items():
        own = np.where(np.isin(acini.array // 10, anatomy.segments_of(lobe)), acini.array, 0)
        neighbour = ndimage.maximum_filter(own, 2)
        between = (own > 0) & (neighbour != own)
        points = acini.grid.to_ras(np.argwhere(between))
        sheets = own[between].astype(int) // 10 * 100 + neighbour[between] // 10
        growth = Growth(points, 0.2 / len(points))
        root = np.add(hub, (0, 10, -12) if lobe in (anatomy.RUL, anatomy.LUL) else (0, -6, -22))
        vessels.append((hila.trachea[-1] + (0, 12, -62), root, 5.0, anatomy.CENTRAL))
        for sheet in np.unique(sheets):
            served = np.flatnonzero(sheets == sheet)
            end = root + 0.55 * (points[served].mean(axis=0) - root)
            pair = min(divmod(int(sheet), 100)), max(divmod(int(sheet), 100))
            label = BORDER_VEINS.get(pair, pair)[0]
            growth.add(Tube(root, end, growth.point_share * served.size, 0, label), served)
        for _ in range(_VEIN_HALVINGS):
            growth.halve()
        vessels += [
            (tube.start_ras, tube.end_ras, 1.15 * lumen_radius_mm(tube.share), tube.label)
            for tube in growth.tubes
        ]
    return vessels
