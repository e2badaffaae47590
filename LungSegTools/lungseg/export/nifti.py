"""A NIfTI label map with a colour table in the CSV form that Slicer reads."""

import re
from pathlib import Path

from lungseg.export.categories import category_of
from lungseg.imaging import anatomy
from lungseg.imaging.anatomy import Structure
from lungseg.imaging.masks import write_labels
from lungseg.imaging.volume import Volume
from lungseg.tables import write_table


def write_nifti(labels: Volume, kind: str, path: Path) -> None:
    """Write `labels` to `path`, and the names, colours and codes beside it in `<name>-colours.csv`."""
    write_labels(labels, path, kind)
    rows = [_colour_row(structure) for structure in anatomy.TABLES[kind].values()]
    write_table(path.with_name(re.sub(r"(?i)\.nii(\.gz)?$", "-colours.csv", path.name)), list(rows[0]), rows)


def _colour_row(structure: Structure) -> dict[str, object]:
    row: dict[str, object] = {"LabelValue": structure.label, "Name": structure.title}
    row |= zip(("Color_R", "Color_G", "Color_B", "Color_A"), (*structure.colour, 255), strict=True)
    codes = {
        "Category": category_of(structure),
        "Type": structure.code,
        "TypeModifier": structure.modifier,
    }
    for role, code in codes.items():
        row[f"{role}_CodingScheme"] = code and "SCT"
        row[f"{role}_CodeValue"] = code and code.value
        row[f"{role}_CodeMeaning"] = code and code.meaning
    return row
