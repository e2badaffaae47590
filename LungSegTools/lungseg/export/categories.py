"""The coded category of what a label shows."""

from lungseg.imaging.anatomy import ANATOMICAL_STRUCTURE, LESION, Code, Structure

_ABNORMAL = Code("49755003", "Morphologically Abnormal Structure")


def category_of(structure: Structure) -> Code:
    return _ABNORMAL if structure in LESION.values() else ANATOMICAL_STRUCTURE
