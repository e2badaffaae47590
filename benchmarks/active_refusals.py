"""How many points that are no nodule get a score: python benchmarks/active_refusals.py RESULTS SCAN...

RESULTS holds what `lungseg segments` wrote for each SCAN, under its name. Give scans without gross disease: points
are drawn by density and place alone, and nobody has looked at them.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from lungseg.active.nodules import find_nodule
from lungseg.imaging.ct import read_ct
from lungseg.imaging.io import read_volume
from lungseg.imaging.resample import resample, upright
from lungseg.imaging.volume import Volume

EACH, STEP_MM = 20, 2.0


def points_by_place(ct: Volume, lungs: Volume) -> Iterator[tuple[str, np.ndarray]]:
    sides = upright(lungs.trimmed(30), STEP_MM)
    hu, lung = resample(ct, sides.grid, linear=True, outside=-1000).array, sides.array > 0
    near = ndimage.binary_dilation(lung, iterations=3)
    deep = ndimage.binary_erosion(ndimage.binary_closing(lung, iterations=2), iterations=3)
    right, left = (
        np.maximum.accumulate(part, axis=2) for part in (sides.array[..., ::-1] == 1, sides.array == 2)
    )
    between, soft = right[..., ::-1] & left & ~lung, (hu > 0) & (hu < 400)
    is_axis = hu == ndimage.maximum_filter(hu, (1, 3, 3))
    places = {
        "heart and great vessels": between & ndimage.binary_erosion(soft, iterations=2),
        "bone": ~near & ~between & (hu > 400),
        "chest wall and diaphragm, at the pleura": near & ~lung & ~between & soft,
        "air": ~near & (hu < -900),
        "lung": deep & (ndimage.maximum_filter(hu, 3) < -700),
        "vessel in the lung": deep & is_axis & (hu > -150),
    }
    random = np.random.default_rng(0)
    for place, mask in places.items():
        if len(voxels := np.argwhere(mask)):
            yield from ((place, point) for point in sides.grid.to_ras(random.choice(voxels, EACH)))


def main(results: Path, scans: list[Path]) -> None:
    tried, refused = Counter[str](), Counter[str]()
    for scan in scans:
        ct = read_ct(scan)
        lungs = read_volume(results / scan.name.split(".")[0].removesuffix("-dicom") / "lungs.seg.nrrd")
        for place, point in points_by_place(ct, lungs):
            tried[place] += 1
            refused[place] += bool(find_nodule(ct, point).refusal)
    for place, count in tried.items():
        print(f"{place}: {refused[place]} of {count} turned away")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [*map(Path, sys.argv[2:])])
