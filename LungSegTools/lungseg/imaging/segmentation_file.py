"""Slicer's .seg.nrrd header: what each segment is, where it is stored and how it looks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from lungseg.imaging import anatomy
from lungseg.imaging.anatomy import Code, Structure
from lungseg.imaging.relabel import labels_in
from lungseg.imaging.volume import Volume, bounding_box

LABEL_TAG = "lungseg.label"
_TYPE_CONTEXT = "Segmentation category and type - 3D Slicer General Anatomy list"
_REGION_CONTEXT = "Anatomic codes - DICOM master list"
_SIDE_WORDS = {"right": anatomy.RIGHT, "r": anatomy.RIGHT, "left": anatomy.LEFT, "l": anatomy.LEFT}
_LEVEL_WORDS = {"upper": "U", "superior": "U", "middle": "M", "lower": "L", "inferior": "L"}
_AIRWAY_WORDS = re.compile(r"airway|trache|bronch(us|i\b|ial tree)")
_NOT_LUMEN_OR_LOBE = re.compile(
    r"wall|arter|vein|vessel|aort|heart|sophag|nodule|tumou?r|lesion|mass|fissure|emphysema|infiltr"
)


@dataclass(frozen=True)
class Segment:
    """A segment as a header describes it."""

    name: str
    layer: int = 0
    value: int = 1
    tag: str = ""
    terminology: str = ""

    @property
    def is_other_tissue(self) -> bool:
        """Whether its name rules out both a lobe and an airway's lumen."""
        return bool(_NOT_LUMEN_OR_LOBE.search(self.name.lower()))

    @property
    def identity(self) -> tuple[str, int] | None:
        """The kind of label map and the label that it stands for: by tag, else name, else terminology."""
        kind, _, label = self.tag.partition(":")
        if label.isdecimal() and int(label) in anatomy.TABLES.get(kind, ()):
            return kind, int(label)
        if self.is_other_tissue:
            return None
        meanings = " ".join(part.rpartition("^")[2] for part in self.terminology.split("~")[2:4])
        return _named(self.name) or _named(meanings)


def _named(text: str) -> tuple[str, int] | None:
    for kind, table in anatomy.TABLES.items():
        for structure in table.values():
            if text.strip().lower() in (structure.key.lower(), structure.title.lower()):
                return kind, structure.label
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    if _NOT_LUMEN_OR_LOBE.search(" ".join(words)):
        return None
    if _AIRWAY_WORDS.search(" ".join(words)):
        return "airways", 1
    side = next((_SIDE_WORDS[word] for word in words if word in _SIDE_WORDS), 0)
    level = next((_LEVEL_WORDS[word] for word in words if word in _LEVEL_WORDS), "")
    if set(words) - {*_SIDE_WORDS, *_LEVEL_WORDS, "lobe", "lung", "of", "the", "mask", "label"}:
        return None
    key = ("R", "R", "L")[side] + level + "L"
    if side or level == "M":
        for lobe in anatomy.LOBES.values():
            if lobe.key == key:
                return "lobes", lobe.label
    return ("lungs", side) if side and not level and "lung" in words else None


def parse_segments(metadata: Mapping[str, str]) -> list[Segment]:
    """The segments that a header lists; none for a plain label map."""
    segments: list[Segment] = []
    while f"{(prefix := f'Segment{len(segments)}_')}ID" in metadata:
        tags = dict(tag.partition(":")[::2] for tag in metadata.get(prefix + "Tags", "").split("|"))
        segments.append(
            Segment(
                name=metadata.get(prefix + "Name", ""),
                # Before Slicer 4.11 each segment had a layer of its own, and the header did not say so.
                layer=int(metadata.get(prefix + "Layer", len(segments))),
                value=int(metadata.get(prefix + "LabelValue", 1)),
                tag=tags.get(LABEL_TAG, ""),
                terminology=tags.get("TerminologyEntry", ""),
            )
        )
    return segments


def terminology_entry(structure: Structure) -> str:
    """The value of a segment's TerminologyEntry tag."""

    def coded(code: Code | None) -> str:
        return f"SCT^{code.value}^{code.meaning}" if code else "^^"

    codes = anatomy.ANATOMICAL_STRUCTURE, structure.code, structure.modifier
    return "~".join([_TYPE_CONTEXT, *map(coded, codes), _REGION_CONTEXT, coded(None), coded(None)])


def describe_segments(labels: Volume, kind: str) -> dict[str, str]:
    """The header fields that make Slicer open `labels` as named, coloured and coded segments."""
    table = anatomy.TABLES[kind]
    fields = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    # As in Slicer's own files, the segments of one layer share its extent.
    box = bounding_box(labels.array)
    present = labels_in(labels.array[box]).tolist()
    if unknown := [label for label in present if label not in table]:
        raise ValueError(f"{unknown} are not labels of {kind}.")
    for index, label in enumerate(present):
        structure = table[label]
        segment = {
            "ID": f"{kind}_{label}",
            "Name": structure.title,
            "NameAutoGenerated": "0",
            "Color": " ".join(f"{part / 255:.6f}" for part in structure.colour),
            "ColorAutoGenerated": "0",
            "LabelValue": str(label),
            "Layer": "0",
            "Extent": " ".join(f"{side.start} {side.stop - 1}" for side in box[::-1]),
            "Tags": f"{LABEL_TAG}:{kind}:{label}|TerminologyEntry:{terminology_entry(structure)}|",
        }
        fields.update({f"Segment{index}_{key}": value for key, value in segment.items()})
    return fields
