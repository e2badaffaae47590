"""volumes.csv and measures.csv."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lungseg.bronchi.measures import Measure
from lungseg.imaging import anatomy
from lungseg.tables import write_table

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

# Each figure's column and its decimals.
LUNG_FIGURES = {
    "volume_ml": 2,
    "share_percent": 2,
    "parenchyma_ml": 2,
    "mean_hu": 1,
    "laa950_percent": 2,
    "perc15_hu": 0,
}
VESSEL_FIGURES = {"artery_ml": 2, "vein_ml": 2, "small_vessel_percent": 1, "artery_bronchus_ratio": 2}
FIGURES = LUNG_FIGURES | VESSEL_FIGURES


def _figures(measure: Measure) -> dict[str, float]:
    values = {column: getattr(measure, column) for column in FIGURES}
    return {column: round(value, FIGURES[column]) for column, value in values.items() if value is not None}


def write_measures(path: Path, measures: Sequence[Measure]) -> None:
    """One row for each structure of every kind."""
    rows = [
        {"kind": m.kind, "label": m.structure.label, "structure": m.structure.key, "name": m.structure.name}
        | _figures(m)
        for m in measures
    ]
    write_table(path, ["kind", "label", "structure", "name", *FIGURES], rows)


def write_segment_volumes(path: Path, measures: Sequence[Measure], case: "Case") -> None:
    """One row for each segment, the absent ones too."""
    rows = []
    for measure in (m for m in measures if m.kind == "segments"):
        segment, bronchus = measure.structure, case.naming.segments[measure.structure.label]
        rows.append(
            {
                "label": segment.label,
                "segment": segment.key,
                "name": segment.name,
                "lobe": anatomy.LOBES[segment.lobe].key,
                "status": "resected" if segment.label in case.resected else bronchus.status,
                "confidence": round(float(bronchus.confidence), 2),
                "reviewed": "yes" if segment.lobe in case.reviewed else "no",
            }
            | _figures(measure)
        )
    write_table(
        path,
        [
            "label",
            "segment",
            "name",
            "lobe",
            *LUNG_FIGURES,
            "status",
            "confidence",
            "reviewed",
            *VESSEL_FIGURES,
        ],
        rows,
    )
