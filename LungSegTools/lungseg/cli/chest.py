"""Commands for lungs, lobes, airways, bronchi and segments."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lungseg import progress
from lungseg.bronchi.settings import Settings
from lungseg.chest.stage_table import STAGES, Stage
from lungseg.cli.options import Device, Model, with_models, with_settings
from lungseg.errors import InputError
from lungseg.files import check_spares, check_writable

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case
    from lungseg.bronchi.corrections import Correction

app = typer.Typer()

CT = Annotated[Path, typer.Argument(metavar="CT", help="A DICOM folder, or a NIfTI, NRRD or MetaImage file.")]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results.")]
File = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Its ending picks the format.")]
Series = Annotated[str | None, typer.Option(metavar="NUMBER", help="The series to use of a DICOM folder.")]
Lobes = Annotated[Path | None, typer.Option(metavar="MASK", help="Your own lobes.")]
Arteries = Annotated[Path | None, typer.Option(metavar="MASK", help="Your own pulmonary arteries.")]
Veins = Annotated[Path | None, typer.Option(metavar="MASK", help="Your own pulmonary veins.")]
Resected = Annotated[
    str | None, typer.Option(metavar="RUL,LS6", help="Lobes or segments that an operation took out, or none.")
]
Corrections = Annotated[Path | None, typer.Option(metavar="FILE", help="A corrections file or a case.json.")]


@app.command()
def demo(output: Folder = Path("demo-output"), seed: int = 0) -> None:
    """Run the main job on a generated chest phantom."""
    check_writable(output)
    from lungseg.chest.phantom import make_phantom
    from lungseg.chest.pipeline import segment_case
    from lungseg.export.folder import earlier_results
    from lungseg.export.rerun import write_rerun
    from lungseg.export.single_files import writing_into
    from lungseg.imaging.io import write_volume

    progress.report("Generating the phantom")
    ct, file = make_phantom(seed=seed).ct, output / "phantom.nrrd"
    # One demonstration may take the place of another, but not of a patient.
    is_demo = file.exists()
    earlier_results(output, ct, replace_other=is_demo)
    case = segment_case(ct)
    with writing_into(output) as staging:
        write_volume(ct, staging / file.name)
    _print_case(write_rerun(case, output, ct=ct, source=file, replace_other=is_demo), output)


@app.command()
@with_models
@with_settings
def segments(
    ct: CT,
    output: Folder,
    lobes: Lobes = None,
    airways: Annotated[Path | None, typer.Option(metavar="MASK", help="Your own airways.")] = None,
    arteries: Arteries = None,
    veins: Veins = None,
    vessels: Annotated[bool, typer.Option(help="Find and name the arteries and veins.")] = True,
    corrections: Corrections = None,
    resected: Resected = None,
    device: Device = "auto",
    series: Series = None,
    *,
    settings: Settings,
    models: dict[str, str],
) -> None:
    """From a chest CT to lungs, lobes, named bronchi, arteries and veins, and the 18 segments."""
    _check(output, ct, lobes, airways, arteries, veins)
    fixes = _corrections(corrections)
    from lungseg.arteries_veins.supplied import read_vessel_mask
    from lungseg.chest.pipeline import Models, segment_case
    from lungseg.export.folder import earlier_results
    from lungseg.export.rerun import resected_in, write_rerun
    from lungseg.imaging.ct import read_ct
    from lungseg.imaging.dicom import choose_series
    from lungseg.imaging.io import is_volume_file
    from lungseg.imaging.masks import read_airways, read_lobes

    chosen = None if is_volume_file(ct) else choose_series(ct, series)
    scan = read_ct(ct, series=chosen)
    earlier_results(output, scan)
    case = segment_case(
        scan,
        models=Models(**models, device=device),
        lobes=read_lobes(lobes) if lobes else None,
        airways=read_airways(airways) if airways else None,
        vessels=vessels,
        arteries=read_vessel_mask(arteries, "arteries") if arteries else None,
        veins=read_vessel_mask(veins, "veins") if veins else None,
        corrections=fixes or (),
        settings=settings,
        resected=resected_in(output) if resected is None else resected,
    )
    case = write_rerun(
        case, output, ct=scan, source=ct, series=chosen, corrections=fixes, keep_resected=resected is None
    )
    _print_case(case, output)


@app.command()
@with_settings
def bronchi(
    airways: Annotated[Path, typer.Argument(metavar="AIRWAY_MASK", help="Any non-zero voxel is airway.")],
    output: Folder,
    lobes: Lobes = None,
    arteries: Arteries = None,
    veins: Veins = None,
    corrections: Corrections = None,
    *,
    settings: Settings,
) -> None:
    """Name the bronchi of an airway mask, and derive the segments if lobes are given."""
    _check(output, airways, lobes, arteries, veins)
    if (arteries or veins) and not lobes:
        raise InputError("Vessels are named within their lobes; give --lobes too.")
    fixes = _corrections(corrections)
    from lungseg.arteries_veins.supplied import read_vessel_mask, with_own_vessels
    from lungseg.bronchi.case import build_case
    from lungseg.export.rerun import write_rerun
    from lungseg.imaging.masks import read_airways, read_lobes

    models = dict.fromkeys(["airways", "lobes"] if lobes else ["airways"], "supplied")
    case = build_case(
        read_airways(airways),
        read_lobes(lobes) if lobes else None,
        corrections=fixes or (),
        settings=settings,
        models=models,
    )
    if arteries or veins:
        case = with_own_vessels(
            case,
            read_vessel_mask(arteries, "arteries") if arteries else None,
            read_vessel_mask(veins, "veins") if veins else None,
        )
    _print_case(write_rerun(case, output, corrections=fixes), output)


def _stage_command(stage: Stage) -> None:
    @app.command(stage.name, help=stage.summary)
    def command(
        ct: CT, output: File, model: Model = "auto", device: Device = "auto", series: Series = None
    ) -> None:
        _check(output.parent, ct)
        import numpy as np

        from lungseg.chest import pipeline
        from lungseg.export.single_files import writing_into
        from lungseg.imaging.anatomy import TABLES
        from lungseg.imaging.ct import read_ct
        from lungseg.imaging.io import check_output
        from lungseg.imaging.masks import write_labels

        check_output(output)
        check_spares(output, ct, "the CT")
        scan = read_ct(ct, series=series)
        mask = getattr(pipeline, f"segment_{stage.name}")(scan, model=model, device=device)
        with writing_into(output.parent) as staging:
            write_labels(mask, staging / output.name, stage.name)
        for label, structure in TABLES[stage.name].items():
            print(
                f"{structure.title:<24}{np.count_nonzero(mask.array == label) * mask.grid.voxel_ml:8.0f} mL"
            )
        for warning in mask.warnings:
            progress.note(f"Warning: {warning}")


for _stage in STAGES.values():
    _stage_command(_stage)


@app.command("train-lobes")
def train_lobes(
    files: Annotated[
        list[Path], typer.Argument(metavar="CT MASK [CT MASK]...", help="Each CT, then its lobes.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="Ends in .safetensors.")],
    minutes: Annotated[float, typer.Option(min=0.001, help="How long to train.")] = 10,
    device: Device = "auto",
) -> None:
    """Train the lobe V-Net on your own CTs and lobe masks, for use with --lobes-model."""
    if len(files) % 2 or output.suffix.lower() != ".safetensors":
        raise InputError("Give a lobe mask after each CT, and a MODEL that ends in .safetensors.")
    _check(output.parent, *files)
    from lungseg.chest.learning.lobes import train_on_scans

    train_on_scans(list(zip(files[::2], files[1::2], strict=True)), output, minutes=minutes, device=device)
    print(output)


def _check(folder: Path, *inputs: Path | None) -> None:
    """Refuse at once what would otherwise fail after the slow imports or the work."""
    for path in inputs:
        if path is not None and not path.exists():
            raise InputError(f"There is no file or folder {path}; check the path.")
    check_writable(folder)


def _corrections(path: Path | None) -> "tuple[Correction, ...] | None":
    from lungseg.bronchi.corrections import read_corrections

    return read_corrections(path) if path else None


def _print_case(case: "Case", folder: Path) -> None:
    from lungseg.imaging.anatomy import SEGMENTS

    print(f"{'Segment':<28}{'mL':>6}{'Bronchus mm':>13}{'Confidence':>12}  Status")
    for label, bronchus in case.naming.segments.items():
        volume = f"{case.volumes_ml[label]:.0f}" if case.volumes_ml else "-"
        print(
            f"{SEGMENTS[label].title:<28}{volume:>6}{bronchus.length_mm:13.0f}"
            f"{bronchus.confidence:12.2f}  {bronchus.status}"
        )
    print(f"Airway tree: {case.tree.length_mm:.0f} mm, {case.tree.generations} generations")
    print(f"Report: {folder / 'report.html'}")
    for warning in case.warnings:
        progress.note(f"Warning: {warning}")
