"""What the panel says."""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from HiPCTVesselsLib.graph_view import RAMP
from lungseg.imaging.volume import Box
from lungseg.vessels.classes import BACKGROUND, CLASSES
from lungseg.vessels.learning.options import Method

START = "Choose a folder of slices, a TIFF, NIfTI or NRRD file, or a Zarr or N5 folder or address."
IMPORT_QUESTION = (
    "If this mask has no background: is every vessel painted on the slices that it annotates?\n\n"
    "Yes makes the rest of those slices background. No imports only the paint."
)
VIEWS = {"Red": "Red view", "Green": "Green view", "Yellow": "Yellow view", "": "Whole region"}
METHODS = {
    Method.SEGPL.value: "SegPL",
    Method.MISMATCH.value: "MisMatch",
    Method.SUPERVISED.value: "Supervised",
    Method.NNUNET.value: "nnU-Net (needs a GPU)",
}
_MEASURES = {
    "length_mm": ("Length", "{:,.2f} mm"),
    "volume_fraction": ("Volume fraction", "{:.2%}"),
    "length_density_mm_per_mm3": ("Length density", "{:,.1f} mm/mm³"),
    "radius_median_um": ("Median radius", "{:.1f} µm"),
    "flattening": ("Flattening", "{:.2f}"),
    "branches": ("Branches", "{:,}"),
    "unsure_branches": ("Of them unsure", "{:,}"),
    "branch_points": ("Branch points", "{:,}"),
    "tortuosity": ("Tortuosity", "{:.2f}"),
    "trees": ("Separate trees", "{:,}"),
    "highest_strahler_order": ("Strahler orders", "{}"),
}


def place(box: Box) -> str:
    return ", ".join(
        f"{axis} {part.start}-{part.stop - 1}" for axis, part in zip("xyz", box[::-1], strict=True)
    )


def warnings(image: Any) -> list[str]:
    return (
        []
        if image.geometry.voxel_um
        else ["The file gives no voxel size; type it in step 1 before you measure."]
    )


def about_region(region: Any) -> str:
    if region is None:
        return "This is an overview. Pick a region to paint at full resolution."
    counts = np.bincount(region.labels[region.labels > 0], minlength=max(CLASSES) + 1)
    painted = [f"{counts[label]:,} {each.name}" for label, each in CLASSES.items() if counts[label]] or [
        "0 vessel"
    ]
    return (
        f"{place(region.box)}\nSaved here: {', '.join(painted)} and {counts[BACKGROUND]:,} background voxels"
    )


def about_suggestions(logic: Any) -> str:
    suggester = logic.suggester
    if not logic.suggesting:
        return (
            "Paint a few vessels and some background first."
            if logic.region and not logic.region.labels.any()
            else "Off"
        )
    if suggester.error:
        return suggester.error
    if not suggester.running:
        return "Up to date; paint more to improve it."
    return f"Learning from your paint (update {suggester.overlays})" if suggester.overlays else "Starting"


def about_measures(summaries: Mapping[str, Mapping[str, float | None]]) -> str:
    rows = [["", *(f"<b>{escape(name)}</b>" for name in summaries)]] if len(summaries) > 1 else []
    for key, (title, form) in _MEASURES.items():
        if any(each[key] is not None for each in summaries.values()):
            rows.append(
                [title, *("" if each[key] is None else form.format(each[key]) for each in summaries.values())]
            )
    table = "".join(f"<tr><td>{'&nbsp;&nbsp;</td><td>'.join(row)}</td></tr>" for row in rows)
    no_tissue = any(each["tissue_mm3"] is None for each in summaries.values())
    hint = "<p>No sample outline, so no densities. If all is tissue, tick that and measure again.</p>"
    return f"<table>{table}</table>{hint * no_tissue}"


def legend(colouring: str, ends: tuple[float, float] | None) -> str:
    if ends is None:
        return ""
    squares = "".join(f'<span style="color: rgb{colour}">■</span>' for colour in RAMP)
    return f"{ends[0]:.3g} {squares} {ends[1]:.3g}{' µm' * colouring.endswith('_um')}"


def model_name(path: Path) -> str:
    return METHODS.get(path.stem, path.name).split(" (")[0] if path.parent.name == "models" else path.name


def about_comparison(agreement: tuple[float, int, int] | None, models: int) -> str:
    if agreement:
        dice, first, second = agreement
        return (
            f"Dice between them {dice:.3f}. White: both. Magenta: only the first ({first:,} voxels)."
            f" Cyan: only the second ({second:,})."
        )
    return "" if models > 1 else "Train with two methods, or add a model from a file."
