"""Which class each segment of a Slicer segmentation is, or whether it is background, by its name."""

import re

from lungseg.errors import InputError
from lungseg.vessels.classes import AIRWAY, ARTERY, BACKGROUND, VEIN, VESSEL
from lungseg.vessels.stores.source import Source

_ANY_VESSEL = r"vessel|vascul"
_BLOOD = {ARTERY: r"arter", VEIN: r"vein|\bven(ous|ul|a\b)"}
_VESSEL = rf"{_ANY_VESSEL}|capillar|{'|'.join(_BLOOD.values())}"
_AIRWAY = r"air ?way|bronch|trache"
_NEGATED = rf"\b(no[nt]?|without)\W*(an? )?(blood )?({_VESSEL}|{_AIRWAY})\w*"
_BACKGROUND = r"back ?ground|\bbg\b|tissue|parenchym|alveol|\b(negative|other|outside|rest|no[nt]?)$"
_SLICER_DEFAULT = r"segment \d+( \d+)?"


def segment_names(source: Source) -> dict[float, str]:
    """By label value; empty for a file without segments."""
    return {
        float(source.metadata.get(key.replace("_Name", "_LabelValue"), 1)): name
        for key, name in source.metadata.items()
        if re.fullmatch(r"Segment\d+_Name", key)
    }


def classes_by_name(source: Source, values: set[float]) -> dict[float, int]:
    """For the `values` that are painted and the segments that say what they are; empty if no name tells."""
    names = segment_names(source)
    words = {value: _words(names.get(value, "Segment_0")) for value in values | names.keys()}
    known = {value: said for value, text in words.items() if (said := class_named(text))}
    unclear = sorted(values - known.keys())
    unnamed = all(re.fullmatch(_SLICER_DEFAULT, words[value]) for value in unclear)
    if not unclear or (not known and (unnamed or len(values) == 1)):
        return known
    if set(known.values()) == {BACKGROUND} and len(unclear) == 1:
        return known | {unclear[0]: VESSEL}
    # Beside "Vessel" the only other segment is the background; beside "Artery" it may be a vein.
    if len(words) == 2 and unnamed and all(re.search(_ANY_VESSEL, words[value]) for value in known):
        return known | {unclear[0]: BACKGROUND}
    listing = " and ".join(f"'{names.get(value, value)}'" for value in unclear)
    raise InputError(
        f"In {source.name}, {listing} could be vessel or background; rename each segment so that it says which."
    )


def class_named(name: str) -> int | None:
    """None if the name says neither a class nor background, or both. A bronchial artery is an artery."""
    rest, negations = re.subn(_NEGATED, " ", _words(name))
    blood = [label for label, pattern in _BLOOD.items() if re.search(pattern, rest)]
    found = VESSEL if re.search(_VESSEL, rest) else AIRWAY if re.search(_AIRWAY, rest) else None
    if negations or re.search(_BACKGROUND, rest):
        return None if found else BACKGROUND
    return blood[0] if len(blood) == 1 else found


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower().strip()
