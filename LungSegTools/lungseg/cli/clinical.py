"""Commands for export and cohorts."""

import re
from pathlib import Path
from typing import Annotated

import typer

from lungseg.cli.options import Device, Results, Subsegments, with_models
from lungseg.errors import InputError
from lungseg.export.format_table import DOCUMENTS, FORMATS
from lungseg.files import check_spares

app = typer.Typer()

MovedCT = Annotated[Path | None, typer.Option("--ct", help="The CT, if it has moved since DIR was written.")]
SeriesOfCT = Annotated[str | None, typer.Option(help="The series to use of the DICOM folder in --ct.")]


def parse_point(point: str) -> tuple[float, float, float]:
    from lungseg.bronchi.corrections import as_point

    try:
        return as_point(re.split(r"[,;\s]+", point.replace("\N{MINUS SIGN}", "-").strip("()[] ")))
    except ValueError as error:
        raise InputError(
            "Give a point as three numbers in RAS millimetres, such as 62.5,-20,-140."
        ) from error


@app.command()
def territory(
    folder: Results,
    point: Annotated[str, typer.Option(metavar="R,A,S", help="A point on the branch, in RAS mm.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The mask to write.")],
) -> None:
    """Write the lung that one branch and all beyond it supply."""
    point_ras = parse_point(point)
    from lungseg.bronchi.case_file import read_case
    from lungseg.export.single_files import writing_into
    from lungseg.export.source import find_source
    from lungseg.imaging.io import check_output, write_volume

    check_output(output)
    check_spares(output, find_source(folder).path, "the CT")
    mask = read_case(folder).territory(point_ras)
    with writing_into(output.parent) as staging:
        write_volume(mask, staging / output.name)
    print(f"{mask.array.sum() * mask.grid.voxel_ml:.0f} mL")


@app.command()
def export(
    folder: Results,
    format: Annotated[str, typer.Option(metavar="|".join(FORMATS | DOCUMENTS), help="What to write.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="A file or a folder.")],
    structures: Annotated[
        list[str] | None,
        typer.Option(
            help="lungs, lobes, airways, bronchi, segments, subsegments, arteries, veins, lesion, resection or "
            "all. [default: segments]"
        ),
    ] = None,
    parenchyma: Annotated[
        bool, typer.Option("--parenchyma", help="Leave airways and vessels out of lungs, lobes and segments.")
    ] = False,
    name: Annotated[
        str | None, typer.Option(help="The one lesion whose plan to export. [default: all]")
    ] = None,
    ct: MovedCT = None,
    series: SeriesOfCT = None,
) -> None:
    """Export results for theatre, a PACS, a planning system, an analysis tool or a 3D printer."""
    from lungseg.export.formats import export_folder

    for file in export_folder(
        folder,
        format.lower(),
        output,
        kinds=structures,
        only_parenchyma=parenchyma,
        ct=ct,
        series=series,
        plan=name,
    ):
        print(file)


@app.command()
@with_models
def batch(
    folder: Annotated[Path, typer.Argument(help="A folder of CT files or DICOM studies, at any depth.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Run again to resume.")],
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A dask scheduler.")] = None,
    subsegments: Subsegments = False,
    device: Device = "auto",
    *,
    models: dict[str, str],
) -> None:
    """Segment every scan in a folder; write one table and a list of the cases to review first."""
    from lungseg.cohort.batch import run_batch

    outcome = run_batch(
        folder, output, scheduler=scheduler, subsegments=subsegments, models=models, device=device
    )
    print(f"{outcome.done} done, {outcome.failed} failed, {outcome.to_review} to review first.")
    print(outcome.table, outcome.review_list, sep="\n")
    if not outcome.done:
        raise InputError(f"No scan could be segmented; {outcome.table.name} gives the reason for each.")


Either = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder, or a cohort.")]


@app.command()
def where(folder: Either, ct: MovedCT = None, series: SeriesOfCT = None) -> None:
    """Look up the scan of a results folder, or of each case of a cohort. With --ct, record its new place."""
    from lungseg.cohort.ledger import LEDGER_FILE
    from lungseg.cohort.sharing import scans_of
    from lungseg.export.folder import has_results, record_place
    from lungseg.export.source import find_source

    if (folder / LEDGER_FILE).is_file():
        if ct is not None:
            raise InputError("To record where a cohort's scans are now, run lungseg batch on them again.")
        for name, path in scans_of(folder).items():
            print(name, path or "not known on this computer", sep="\t")
        return
    if not has_results(folder):
        raise InputError(f"{folder} holds no results; give a folder that lungseg segments or batch wrote.")
    source = find_source(folder) if ct is None else record_place(folder, ct, series)
    if source.path is None:
        raise InputError(
            "It is not known on this computer where the CT of these results is; give it with --ct."
        )
    print(*filter(None, [source.path, source.series]), sep="\t")


@app.command()
def upgrade(folder: Either) -> None:
    """Take the paths and case names, which may name patients, out of a folder from release 0.2 or earlier."""
    from lungseg.cohort import sharing

    paths, cases = sharing.upgrade(folder)
    print(f"Paths moved to the key: {paths}. Cases renamed: {cases}. lungseg where looks them up.")
