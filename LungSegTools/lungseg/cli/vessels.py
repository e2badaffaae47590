"""Commands for vessels."""

from pathlib import Path
from typing import Annotated

import typer

from lungseg.errors import InputError
from lungseg.vessels.learning.options import Method, Options

app = typer.Typer(help="Segment and measure vessels in very large volumes.", no_args_is_help=True)

# Text and not a Path, which would spoil a URL.
Image = Annotated[
    str, typer.Argument(metavar="IMAGE", help="Folder of slices, TIFF, NIfTI, NRRD, Zarr, N5 or URL.")
]
Mask = Annotated[
    str, typer.Argument(metavar="MASK", help="A vessel mask, in any format that IMAGE can have.")
]
Output = Annotated[
    Path, typer.Option("-o", "--output", metavar="OUT", help="Ends in .ome.zarr, .tif, .nrrd or .nii.gz.")
]
VoxelSize = Annotated[str | None, typer.Option(metavar="UM", help="In micrometres: 2.5, or 1x1x5 (x, y, z).")]
TissueMask = Annotated[
    str | None, typer.Option(metavar="MASK", help="Your own mask of the sample, at any resolution.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this dask scheduler's workers.")
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or mps.")]


def _voxel_um(text: str | None) -> tuple[float, ...] | None:
    from lungseg.vessels.stores.source import parse_voxel

    return None if text is None else parse_voxel(text)


def _print_values(values: dict) -> None:
    for name, value in values.items():
        print(f"{name:<27}{'-' if value is None else value if isinstance(value, int) else f'{value:.4g}'}")


@app.command()
def train(
    volumes: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGE LABELS [IMAGE LABELS]...",
            help="Labels: 0 not annotated, 1 vessel, 2 background; or a two-valued mask.",
        ),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL")],
    method: Annotated[
        Method | None, typer.Option(help=f"By default {Options.method}, or that of --from.")
    ] = None,
    unlabelled: Annotated[
        list[str] | None, typer.Option(metavar="IMAGE", help="More unlabelled data; repeatable.")
    ] = None,
    minutes: Annotated[float, typer.Option(help="The time budget.")] = Options.minutes,
    steps: Annotated[
        int | None, typer.Option(help="Stop after this many steps, if that comes first.")
    ] = None,
    validation: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="IMAGE LABELS", help="Keep the weights that score best here."),
    ] = None,
    initial: Annotated[
        Path | None, typer.Option("--from", metavar="MODEL", help="Fine-tune this model.")
    ] = None,
    fixed_threshold: Annotated[
        bool, typer.Option("--fixed-threshold", help="SegPL cuts at 0.5 and does not learn where to.")
    ] = False,
    tracing: Annotated[
        bool, typer.Option(help="Teach that what runs on is a vessel, and what ends soon is not.")
    ] = Options.tracing,
    alpha: Annotated[float | None, typer.Option(help="Weight of the unlabelled loss.")] = None,
    unlabelled_ratio: Annotated[
        float, typer.Option(help="Unlabelled patches for each labelled one.")
    ] = Options.unlabelled_ratio,
    vessel_share: Annotated[
        float, typer.Option(help="Share of patches centred on a vessel.")
    ] = Options.vessel_share,
    depth: Annotated[
        int | None, typer.Option(help="1 or 2; by default from the painted vessels' width.")
    ] = None,
    coarsen: Annotated[float, typer.Option(help="Learn on voxels this many times as large.")] = 1.0,
    memory_gb: Annotated[float, typer.Option(help="For annotated voxels.")] = Options.memory_gb,
    voxel_size: VoxelSize = None,
    seed: int = 0,
    device: Device = "auto",
) -> None:
    """Learn vessels from sparse labels. After an interruption, the same command resumes."""
    if len(volumes) % 2:
        raise InputError("Each image needs its labels; give them in pairs, as IMAGE LABELS.")
    if output.is_dir() or any(
        Path(given).resolve() == output.resolve()
        for given in [*volumes, *(validation or ()), *(unlabelled or ())]
    ):
        raise InputError(
            f"{output} is a folder or an input; name a file for the model, such as vessels.safetensors."
        )
    from lungseg.vessels.learning.model import Model
    from lungseg.vessels.training import train_to_file

    start = Model.load(initial) if initial else None
    options = Options(
        method=method or (start.method if start else Options.method),
        minutes=minutes,
        steps=Options.steps if steps is None else steps,
        fixed_threshold=fixed_threshold,
        tracing=tracing,
        alpha=alpha,
        unlabelled_ratio=unlabelled_ratio,
        vessel_share=vessel_share,
        depth=depth,
        coarsen=coarsen,
        memory_gb=memory_gb,
        seed=seed,
        device=device,
    )
    summary = train_to_file(
        list(zip(volumes[::2], volumes[1::2], strict=True)),
        output,
        options,
        unlabelled=unlabelled or (),
        validation=[validation] if validation else (),
        initial=initial,
        voxel_um=_voxel_um(voxel_size),
    )
    print(summary)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL")],
    image: Image,
    output: Output,
    probability: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write it, as 0 to 255.")
    ] = None,
    entropy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write it; 255 is one bit.")
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            "--labels", metavar="LABELS", help="The mask keeps to this paint, and leans towards it nearby."
        ),
    ] = None,
    threshold: float = 0.5,
    keep_specks: Annotated[bool, typer.Option("--keep-specks", help="Only threshold.")] = False,
    tissue: TissueMask = None,
    keep_background: Annotated[
        bool, typer.Option("--keep-background", help="Also predict around the sample.")
    ] = False,
    voxel_size: VoxelSize = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
) -> None:
    """Segment a volume of any size. After an interruption, the same command resumes."""
    from lungseg.vessels.prediction import predict_volume

    predict_volume(
        model,
        image,
        output,
        probability=probability,
        uncertainty=entropy,
        labels=labels,
        threshold=threshold,
        clean=not keep_specks,
        tissue=tissue,
        keep_background=keep_background,
        voxel_um=_voxel_um(voxel_size),
        scheduler=scheduler,
        device=device,
    )
    print(output)


@app.command()
def convert(
    image: Image,
    output: Output,
    voxel_size: VoxelSize = None,
    mask: Annotated[
        bool, typer.Option("--mask", help="Coarser levels keep thin structures, not averages.")
    ] = False,
) -> None:
    """Write a volume in another format, such as multiscale OME-Zarr."""
    from lungseg.vessels.stores.opening import open_source
    from lungseg.vessels.stores.writing import check_output, write_source

    check_output(output, image)
    write_source(open_source(image, voxel_um=_voxel_um(voxel_size)), output, is_mask=mask)
    print(output)


@app.command()
def measure(
    mask: Mask,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="For tables and plots.")
    ] = None,
    image: Annotated[
        str | None, typer.Option("--image", metavar="IMAGE", help="Densities refer to the sample found here.")
    ] = None,
    tissue: TissueMask = None,
    coarsen: Annotated[float, typer.Option(help="Measure on voxels this many times as large.")] = 1.0,
    voxel_size: VoxelSize = None,
    scheduler: Scheduler = None,
) -> None:
    """Volume fraction, length density, radii, branch points and tortuosity."""
    from lungseg.vessels.measures.report import measure_to_folder

    _print_values(
        measure_to_folder(
            mask,
            output,
            voxel_um=_voxel_um(voxel_size),
            image=image,
            tissue=tissue,
            coarsen=coarsen,
            scheduler=scheduler,
        )
    )


@app.command()
def score(mask: Mask, labels: Annotated[str, typer.Argument(metavar="LABELS")]) -> None:
    """Dice and centreline Dice, on the annotated voxels only."""
    from lungseg.vessels.scores import score_mask
    from lungseg.vessels.stores.opening import open_source

    _print_values(score_mask(open_source(mask), open_source(labels)))


@app.command()
def sample(output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR")]) -> None:
    """Write a generated image.tif, its truth.tif, and labels.tif with every tenth slice, to try things on."""
    from lungseg.vessels.phantom import write_sample

    write_sample(output)
    print(output)
