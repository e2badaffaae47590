"""The results folder of a measured mask: tables, figures, and the graph in every format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lungseg import progress
from lungseg.errors import InputError
from lungseg.files import staged_folder
from lungseg.files.locking import opened_folder
from lungseg.tables import write_table
from lungseg.vessels.graph import exports
from lungseg.vessels.graph.edits import Edit
from lungseg.vessels.meanings import MaskClasses
from lungseg.vessels.measures import plots, saved
from lungseg.vessels.measures.columns import branch_columns, fork_columns, radius_columns
from lungseg.vessels.measures.morphometry import Morphometry, measure, open_mask
from lungseg.vessels.stores.opening import Location
from lungseg.vessels.stores.parts import at_level, cropped
from lungseg.vessels.stores.source import Source
from lungseg.vessels.stores.writing import temporarily_in_chunks


def measure_to_folder(mask: Location, folder: Path, *, mesh: bool = False, **options: Any) -> Morphometry:
    """`measure`, written to `folder`. The edits that were made there before are made again."""
    with opened_folder(folder, create=True):
        edits = saved.load_edits(folder)
        measured = replace(measure(mask, scratch=folder, **options), edits=edits)
        if edits:
            progress.note(f"Making the {len(edits)} edits in {saved.EDITS} again.")
        stale = [file.name for file in folder.glob("surface-*.stl")]
        with staged_folder(folder, removing=stale) as staging:
            write_measures(measured, staging)
            if mesh:
                source = open_mask(mask, *map(options.get, ("voxel_um", "image", "classes")))
                source = cropped(at_level(source, options.get("level", 0), is_mask=True), options.get("box"))
                _write_surfaces(source, measured, staging)
    return measured


def edit_folder(folder: Path, edits: Sequence[Edit] = (), *, undo: bool = False) -> Morphometry:
    """Take back the last edit if asked, make these, and write the folder anew."""
    with opened_folder(folder):
        measured = saved.load(folder)
        if undo and not measured.edits:
            raise InputError("The graph has no edit to undo.")
        measured = replace(measured, edits=measured.edits[:-1]) if undo else measured
        for edit in edits:
            measured = measured.with_edit(edit)
        write_measures(measured, folder)
    return measured


def write_measures(measured: Morphometry, folder: Path | str) -> None:
    progress.report("Writing the results")
    branches, forks, radii = branch_columns(measured), fork_columns(measured), radius_columns(measured)
    names, summaries = list(measured.names.values()), list(measured.summaries().values())
    summary = {"class": names} | {key: [each[key] for each in summaries] for key in summaries[0]}
    tables: dict[str, Any] = {"summary": summary, "branches": branches, "forks": forks, "radii": radii}
    with staged_folder(folder) as staging:
        for name, columns in tables.items():
            rows = (
                dict(zip(columns, map(_cell, row), strict=True))
                for row in zip(*columns.values(), strict=True)
            )
            write_table(staging / f"{name}.csv", list(columns), rows)
        plots.distributions(names, branches, radii).savefig(staging / "measures.png", dpi=110)
        plots.murray(names, forks).savefig(staging / "murray.png", dpi=110)
        exports.write_amira(measured.graph, staging / "graph.am")
        exports.write_swc(measured.graph, staging / "graph.swc")
        exports.write_vtp(measured.graph, measured.to_lps, staging / "graph.vtp")
        exports.write_graphml(measured.graph, branches, staging / "graph.graphml")
        saved.save(measured, staging)


def _write_surfaces(mask: Source, measured: Morphometry, folder: Path) -> None:
    from lungseg.export.stl import write_stl
    from lungseg.vessels.measures.surface import surface_of

    with progress.listening(None):
        renamed = MaskClasses.of(mask).renamed
    with temporarily_in_chunks(mask, folder.parent) as chunked:
        for label, name in measured.names.items():
            plain = name if re.fullmatch(r"[a-z0-9_]{1,30}", name) else f"label_{label}"
            write_stl(surface_of(chunked, renamed, label), folder / f"surface-{plain}.stl")


def _cell(value: Any) -> Any:
    """Counts and names as they are, other numbers to seven digits, and nothing for what is undefined."""
    if isinstance(value, float):
        return None if np.isnan(value) else float(f"{value:.7g}")
    return value
