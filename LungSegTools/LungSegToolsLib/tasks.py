"""What the module runs in a child process or in the background."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungseg.errors import InputError
from lungseg.imaging.anatomy import LOBES
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case
    from lungseg.export.source import Source


def fetch_weights(names: list[str]) -> None:
    from lungseg.networks import registry, weights

    for name in names:
        weights.fetch(registry.MODELS[name])


def doubted_lobes(warnings: Iterable[str]) -> set[int]:
    """The lobes that warnings of the form "Check RUL, RML: ..." name."""
    keys = {
        key
        for line in warnings
        if (found := re.match(r"Check ([A-Z, ]+):", line))
        for key in found[1].split(", ")
    }
    return {label for label, lobe in LOBES.items() if lobe.key in keys}


def segment(ct: Volume, models: dict[str, str], resected: list[int] | None, vessels: bool) -> dict[str, Any]:
    """The result is plain data, since unpickling the pipeline's own classes would load torch into Slicer."""
    from lungseg.bronchi.measures import measure
    from lungseg.chest.pipeline import Models, segment_chest
    from lungseg.imaging.ct import as_hounsfield

    ct = as_hounsfield(ct, name="The selected volume")
    chest = segment_chest(ct, models=Models(**models), resected=resected, vessels=vessels)
    masks = {"lungs": chest.lungs, "lobes": chest.lobes, "airways": chest.airways}
    # These stay with the vessels' nodes, since a case that takes the other masks judges its vessels itself.
    of_vessels = [line for line in chest.warnings if chest.arteries and re.search("(?i)arter|vessel", line)]
    return {
        "masks": masks,
        "models": dict(chest.models),
        "vessels": {
            kind: mask for kind in ("arteries", "veins") if (mask := getattr(chest, kind)) is not None
        },
        "warnings": [line for line in chest.warnings if line not in of_vessels],
        "vessel_warnings": of_vessels,
        "fissures": {label: seen.seen_share for label, seen in chest.fissures.items()},
        "measures": measure(masks, ct),
    }


def measure_in_ct(masks: dict[str, Volume], ct: Volume | None, case: "Case | None" = None) -> list[Any]:
    from lungseg.bronchi.measures import measure
    from lungseg.imaging.ct import as_hounsfield

    return measure(masks, ct and as_hounsfield(ct), case=case)


def make_phantom(spacing_mm: float) -> dict[str, Volume]:
    from lungseg.chest import phantom

    made = phantom.make_phantom(spacing_mm=spacing_mm)
    return {"ct": made.ct, "lobes": made.lobes, "airways": made.airways, "segments": made.segments}


def _on_grid_of(ct: Volume, masks: dict[str, Volume]) -> dict[str, Volume]:
    from lungseg.imaging.resample import resample

    return {kind: resample(mask, ct.grid) for kind, mask in masks.items()}


def export_results(masks: dict[str, Volume], folder: Path, ct: Volume, **details: Any) -> None:
    from lungseg.export.results import write_chest_results
    from lungseg.imaging.ct import as_hounsfield

    write_chest_results(_on_grid_of(ct, masks), folder, ct=as_hounsfield(ct), **details)


def export_as(
    format: str, masks: dict[str, Volume], folder: Path, ct: Volume, source: Path | None
) -> list[Path]:
    return export_masks(_on_grid_of(ct, masks), format, folder, ct, source)


def export_masks(
    masks: dict[str, Volume],
    format: str,
    folder: Path,
    ct: Volume | None,
    source: Path | None,
    series: str | None = None,
) -> list[Path]:
    from lungseg.export import formats

    described = dicom_source(ct, source, series) if formats.FORMATS[format].needs_dicom else None
    return formats.export_masks(masks, format, folder, kinds=list(masks), source=described)


def dicom_source(ct: Volume | None, source: Path | None, series: str | None) -> "Source":
    """DICOM objects refer to the series at `source`, provided that it is still the CT in the scene."""
    from lungseg.export.source import describe_source
    from lungseg.imaging.ct import as_hounsfield
    from lungseg.imaging.io import is_volume_file

    if ct is None or source is None or is_volume_file(source):
        raise InputError(
            "DICOM export must refer to the CT's own series; load the CT through Slicer's DICOM module, "
            "or choose a format that is not DICOM."
        )
    described = describe_source(as_hounsfield(ct), source, series)
    if not described.is_same(replace(described, probes=[]).read()):
        raise InputError(
            "The CT in the scene was moved or filtered, so it no longer matches its DICOM files; "
            "segment the series as it is loaded, or choose a format that is not DICOM."
        )
    return described
