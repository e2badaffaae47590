"""Commands for vessels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lungseg.errors import InputError
from lungseg.vessels.learning.options import Method, Options

if TYPE_CHECKING:
    from lungseg.imaging.volume import Box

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
Classes = Annotated[
    str | None,
    typer.Option(metavar="NAME=VALUE,...", help="What the values stand for, such as artery=1,vein=2."),
]
Level = Annotated[int, typer.Option(metavar="N", help="The resolution level; 0 is the finest.")]
BoxText = Annotated[
    str | None, typer.Option("--box", metavar="X0:X1,Y0:Y1,Z0:Z1", help="Only these voxels of that level.")
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or mps.")]


def _voxel_um(text: str | None) -> tuple[float, ...] | None:
    from lungseg.vessels.stores.source import parse_voxel

    return None if text is None else parse_voxel(text)


def _box(text: str | None) -> "Box | None":
    from lungseg.vessels.stores.parts import parse_box

    return None if text is None else parse_box(text)


def _print_values(columns: dict[str, dict]) -> None:
    """A line for each value, under the names of the columns if there are several."""

    def shown(value: float | None) -> str:
        return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.4g}"

    rows = [["class", *columns]] if len(columns) > 1 else []
    rows += [
        [name, *(shown(each[name]) for each in columns.values())] for name in next(iter(columns.values()))
    ]
    for name, *cells in rows:
        print(f"{name:<27}{''.join(f'{cell:<11} ' for cell in cells).rstrip()}")


@app.command()
def train(
    volumes: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGE LABELS [IMAGE LABELS]...",
            help="Labels: 0 not annotated, 1 vessel, 2 background; a plain mask; or named classes.",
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
    classes: Classes = None,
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
        classes=classes,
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
    classes: Classes = None,
    level: Level = 0,
    box: BoxText = None,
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
        classes=classes,
        level=level,
        box=_box(box),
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
    level: Level = 0,
    box: BoxText = None,
    voxel_size: VoxelSize = None,
    mask: Annotated[
        bool, typer.Option("--mask", help="Coarser levels keep thin structures, not averages.")
    ] = False,
) -> None:
    """Write a volume in another format, such as multiscale OME-Zarr."""
    from lungseg.vessels.stores.opening import open_source
    from lungseg.vessels.stores.parts import at_level, cropped
    from lungseg.vessels.stores.writing import check_output, write_source

    check_output(output, image)
    source = open_source(image, voxel_um=_voxel_um(voxel_size))
    mask = mask or "classes" in source.metadata
    write_source(cropped(at_level(source, level, is_mask=mask), _box(box)), output, is_mask=mask)
    print(output)


@app.command()
def measure(
    mask: Mask,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="For tables, plots and the graph.")
    ] = None,
    image: Annotated[
        str | None, typer.Option("--image", metavar="IMAGE", help="Densities refer to the sample found here.")
    ] = None,
    tissue: TissueMask = None,
    whole_box: Annotated[
        bool, typer.Option("--whole-box", help="Densities refer to the whole volume, all of which is tissue.")
    ] = False,
    mesh: Annotated[
        bool, typer.Option("--mesh", help="Also write the surface of each class, as STL.")
    ] = False,
    classes: Classes = None,
    level: Level = 0,
    box: BoxText = None,
    voxel_size: VoxelSize = None,
    scheduler: Scheduler = None,
) -> None:
    """The graph of the vessels, with lengths, radii, orders, angles and densities."""
    from lungseg.vessels.measures import morphometry

    options: dict = {
        "voxel_um": _voxel_um(voxel_size),
        "image": image,
        "tissue": tissue,
        "whole_box": whole_box,
    }
    options |= {"classes": classes, "level": level, "box": _box(box), "scheduler": scheduler}
    if output:
        from lungseg.vessels.measures.report import measure_to_folder

        _print_values(measure_to_folder(mask, output, mesh=mesh, **options).summaries())
    elif mesh:
        raise InputError("The mesh needs a place; give a folder with -o.")
    else:
        _print_values(morphometry.measure(mask, **options).summaries())


@app.command()
def graph(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that measure wrote.")],
    root: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="Start its tree here; or X,Y,Z in micrometres.")
    ] = None,
    cut: Annotated[list[str] | None, typer.Option(metavar="BRANCH", help="Take it away; or X,Y,Z.")] = None,
    join: Annotated[
        list[str] | None, typer.Option(metavar="NODE,NODE", help="Join a free end to a node; or X,Y,Z:X,Y,Z.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last edit.")] = False,
) -> None:
    """Set a root, or cut or join branches, and write the tables and the graph anew. Options are repeatable."""
    from lungseg.vessels.graph.edits import Action, parse_edit
    from lungseg.vessels.measures import saved
    from lungseg.vessels.measures.report import edit_folder

    numbered = saved.load(folder).graph
    wanted = {Action.JOIN: join, Action.CUT: cut, Action.ROOT: root}
    edits = [parse_edit(action, text, numbered) for action, texts in wanted.items() for text in texts or ()]
    _print_values(edit_folder(folder, edits, undo=undo).summaries())


@app.command()
def score(
    mask: Mask, labels: Annotated[str, typer.Argument(metavar="LABELS")], classes: Classes = None
) -> None:
    """Dice, centreline Dice and recall by radius, on the annotated voxels only, and the number of pieces."""
    from lungseg.vessels.scores import score_mask
    from lungseg.vessels.stores.opening import open_source

    _print_values({"all": score_mask(open_source(mask), open_source(labels), classes)})


@app.command()
def sample(output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR")]) -> None:
    """Write a generated image.tif, its truth.tif, and labels.tif with every tenth slice, to try things on."""
    from lungseg.vessels.phantom import write_sample

    write_sample(output)
    print(output)
