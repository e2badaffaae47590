"""Telling whole scans from crops of nodules, by their headers alone."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lungseg.active.settings import Kind
from lungseg.imaging.io import is_volume_file

# An image wider and deeper than this is a scan, and its middle is the heart rather than a nodule.
MAX_CROP_MM = 160.0
# If this many images from all over a list are alike, the headers of the others are not read.
_SAMPLE = 100


def kinds_shown(images: Sequence[Path]) -> list[Kind]:
    """What each image shows. One that cannot be read is taken to be like most of the others."""
    sample = {image: _kind_shown(image) for image in images[:: max(len(images) // _SAMPLE, 1)]}
    seen = [kind for kind in sample.values() if kind]
    usual = max((Kind.NODULE, Kind.SCAN), key=seen.count)
    if len(set(seen)) < 2:
        return [usual] * len(images)
    return [(sample.get(image) or _kind_shown(image)) or usual for image in images]


def _kind_shown(image: Path) -> Kind | None:
    if not is_volume_file(image):
        return Kind.SCAN if image.is_dir() else None
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(image))
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        return None
    sides = reader.GetDimension()
    steps_mm = np.reshape(reader.GetDirection(), (sides, sides)) * reader.GetSpacing()
    extent_mm = np.abs(steps_mm) @ (np.array(reader.GetSize()) - 1)
    return Kind.SCAN if extent_mm[:2].min() > MAX_CROP_MM else Kind.NODULE
