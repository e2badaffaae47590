"""A generated volume that looks like HiP-CT of a lung, with the vessels that are hard to find.

Labels cover wall and lumen. A few wide vessels hold most of the labelled voxels, so Dice says little about the rest.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

SHAPE = (80, 160, 160)
# How many of each kind, the range of their radii in voxels, and of width over thickness.
KINDS = {
    "wide": (3, (8, 14), (1, 1.2)),
    "middle": (8, (2.5, 5), (1, 1.3)),
    "collapsed": (10, (3, 7), (3, 6)),
    "thin": (24, (1, 2), (1, 1)),
}
_LUMEN, _TISSUE, _WALL, _NOISE = -1.0, 0.0, 1.0, 0.3


@dataclass(frozen=True)
class Generated:
    """`numbers` gives each vessel's voxels its number, from 1, and `kinds` says what each is."""

    image: np.ndarray
    numbers: np.ndarray
    kinds: list[str]

    def recalls(self, mask: np.ndarray, counted: np.ndarray) -> dict[str, float]:
        """The mean over the vessels of each kind of the share found, and how many are at least half found."""
        numbers = self.numbers * counted
        sizes, hits = (
            np.bincount(n.ravel(), minlength=len(self.kinds) + 1)[1:] for n in (numbers, numbers * mask)
        )
        shares, kinds = (hits / np.maximum(sizes, 1))[sizes > 0], np.array(self.kinds)[sizes > 0]
        return {f"recall_{kind}": shares[kinds == kind].mean() for kind in KINDS} | {
            "found": (shares >= 0.5).mean()
        }


def generate(seed: int) -> Generated:
    rng = np.random.default_rng(seed)

    def noise(blur: float) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.standard_normal(SHAPE, np.float32), blur)
        return field / field.std()

    # Airspaces between septa, and dense specks that look like a thin vessel on one slice.
    image = _TISSUE - 0.6 * (abs(noise(3)) > 0.45) + 0.12 * noise(1.5) + 0.9 * (noise(1.2) > 3.2)
    numbers, kinds = np.zeros(SHAPE, np.uint8), []
    for kind, (count, radii, ratios) in KINDS.items():
        for _ in range(count):
            radius, ratio = rng.uniform(*radii), rng.uniform(*ratios)
            voxels, inside_wall = bent_tube(rng, SHAPE, radius, ratio, 40 if kind == "wide" else 32)
            free = numbers[*voxels.T] == 0
            kinds.append(kind)
            numbers[*voxels[free].T] = len(kinds)
            image[*voxels[free].T] = np.where(inside_wall[free], _LUMEN, _WALL * rng.uniform(0.7, 1.1))
    image = (
        ndimage.gaussian_filter(image, 0.7) * (1 + 0.15 * noise(25)) + 0.25 * noise(25) + _NOISE * noise(0.4)
    )
    return Generated((30_000 + 2000 * image).astype(np.uint16), numbers, kinds)


def bent_tube(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    radius: float,
    ratio: float,
    half_length: int,
    *,
    bend: float = 14,
) -> tuple[np.ndarray, np.ndarray]:
    """The voxels of a tube with the perimeter of a circle of `radius`, and which of them are lumen."""
    along, wide, narrow = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    t = np.arange(-half_length, half_length, 0.25)[:, None]
    line = rng.uniform(0.15, 0.85, 3) * shape + t * along + rng.uniform(2, 5) * np.sin(t / bend) * narrow
    major = radius * np.sqrt(2 / (1 + ratio**-2))
    minor, wall = max(major / ratio, 1), 1.2 + 0.12 * radius
    near = np.zeros(shape, bool)
    near[*np.rint(line).astype(int).clip(0, np.array(shape) - 1).T] = True
    voxels = np.argwhere(ndimage.maximum_filter(near, 2 * int(major + 1) + 1))
    offsets = voxels - line[KDTree(line).query(voxels)[1]]
    across = offsets @ wide
    through = np.sqrt(np.maximum((offsets**2).sum(axis=1) - across**2, 0))
    inside = np.hypot(across / major, through / minor) <= 1
    lumen = np.hypot(across / max(major - wall, 0.01), through / max(minor - wall, 0.01)) <= 1
    return voxels[inside], lumen[inside]
