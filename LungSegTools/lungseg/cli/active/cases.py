"""Commands that create a study and keep its cases."""

from pathlib import Path
from typing import Annotated

import typer

from lungseg.active import summaries
from lungseg.active.settings import (
    REGIONS_AT_ONCE,
    Kind,
    Policy,
    Settings,
)
from lungseg.active.summaries import describe_counts
from lungseg.cli.active.shared import (
    CASES_HELP,
    BatchSize,
    CaseName,
    Cases,
    Characteristics,
    Classes,
    Columns,
    DoubleRead,
    KindOption,
    LabelColumn,
    NetworkOption,
    Positive,
    Readers,
    Seed,
    StudyFolder,
    TableKind,
    learnt_columns,
    open_study,
    print_cases,
    print_state,
    read_listed,
    reading_plan,
)
from lungseg.errors import InputError

app = typer.Typer()


@app.command()
def example(folder: Path) -> None:
    """Write generated nodules and their tables to a new folder, to try the other commands on."""
    from lungseg.active.example import write_example

    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; give a new folder.")
    print(f"Wrote {write_example(folder)}, and every label in answers.csv beside it.")


@app.command()
def init(
    study: StudyFolder,
    cases: Annotated[Path | None, typer.Argument(metavar="[CASES]", help=CASES_HELP)] = None,
    kind: KindOption = None,
    classes: Classes = "",
    positive: Positive = "",
    label_column: LabelColumn = None,
    readers: Readers = None,
    double_read: DoubleRead = None,
    network: NetworkOption = Settings.network,
    characteristics: Characteristics = False,
    columns: Columns = None,
    policy: Policy = Settings.policy,
    batch_size: BatchSize = Settings.batch_size,
    test_share: Annotated[float, typer.Option(help="The share of patients kept for testing.")] = 0.2,
    passes: Annotated[int, typer.Option(min=1, max=200, help="Dropout passes.")] = Settings.passes,
    seed: Seed = 0,
) -> None:
    """Create a study from a table of cases or a folder of images, or an empty one."""
    from lungseg.active.intake import create_study, settings_for

    if cases and (cases / "batch.json").is_file():
        raise InputError(
            f"{cases.name} is a cohort; run init without it, and then `lungseg active add-cohort`."
        )
    learnt = learnt_columns(characteristics, columns)
    listed = read_listed(cases, kind, label_column, learnt) if cases else []
    settings = settings_for(
        listed,
        classes,
        network=network,
        characteristics=learnt,
        positive=positive,
        policy=policy,
        batch_size=batch_size,
        test_share=test_share,
        passes=passes,
        seed=seed,
        **reading_plan(readers, double_read),
    )
    with create_study(study, listed, settings) as created:
        print_state(created)
    print(f"{summaries.describe_settings(settings)} `lungseg active round` puts the queue in order.")


@app.command("set")
def set_(
    study: StudyFolder,
    readers: Readers = None,
    double_read: DoubleRead = None,
    positive: Positive = "",
    batch_size: Annotated[int | None, typer.Option(min=1, help="Cases to label between rounds.")] = None,
) -> None:
    """Change who reads what, the positive class or the batch size."""
    with open_study(study) as opened:
        given = {name: value for name, value in (("positive", positive), ("batch_size", batch_size)) if value}
        opened.change(**given, **reading_plan(readers, double_read, opened.settings.readers))
        print(summaries.describe_settings(opened.settings))
        print(describe_counts(opened.counts()))


@app.command()
def add(study: StudyFolder, cases: Cases, kind: KindOption = None, label_column: LabelColumn = None) -> None:
    """Add the cases of a table or a folder."""
    from lungseg.active.intake import add_cases

    with open_study(study) as opened:
        add_cases(opened, read_listed(cases, kind, label_column, opened.settings.characteristics))
        print_state(opened)


@app.command("add-point")
def add_point(
    study: StudyFolder,
    ct: Annotated[Path, typer.Argument(metavar="CT", help="A scan file or DICOM folder.")],
    ras: Annotated[tuple[float, float, float], typer.Option(help="The nodule in mm, as Slicer shows it.")],
    patient: Annotated[str, typer.Option(help="The patient's code; else one is made from DICOM's ID.")] = "",
    case: Annotated[str, typer.Option(help="The case's name; else the patient's and a number.")] = "",
    series: Annotated[str | None, typer.Option(help="The DICOM series, by number or UID.")] = None,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Add it even if it seems to be no nodule.")
    ] = False,
) -> None:
    """Add the nodule at a point of a scan."""
    from lungseg.active import intake
    from lungseg.imaging.ct import read_ct

    with open_study(study) as opened:
        volume = read_ct(ct, series=series)
        print_cases(
            [intake.add_point(opened, volume, ras, patient=patient, name=case, scan=ct, anyway=anyway)]
        )


@app.command("add-cohort")
def add_cohort(
    study: StudyFolder, cohort: Annotated[Path, typer.Argument(help="The folder that `lungseg batch` wrote.")]
) -> None:
    """Add a cohort's results, to be reviewed in BronchialSegments, the most doubtful first."""
    with open_study(study) as opened:
        from lungseg.active import chests

        print(f"Chests added: {chests.add_cohort(opened, cohort):,}.")
        chests.update_ranking(opened)
        print_state(opened)


@app.command("add-regions")
def add_regions(
    study: StudyFolder,
    image: Annotated[Path, typer.Argument(help="A HiP-CT volume.")],
    model: Annotated[Path, typer.Option(help="The vessel model that ranks the regions.")],
    labels: Annotated[
        Path | None, typer.Option(help="Earlier labels of the image; else its HiPCTVessels project's.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="How many regions to draw.")] = REGIONS_AT_ONCE,
) -> None:
    """Add regions of a HiP-CT volume, to be painted in the HiPCTVessels module."""
    with open_study(study) as opened:
        from lungseg.active import regions

        regions.add_regions(opened, image, model, labels=labels, count=count)
        print_state(opened)


@app.command()
def edit(
    study: StudyFolder,
    case: CaseName,
    name: Annotated[str | None, typer.Option(help="Its new name.")] = None,
    patient: Annotated[str | None, typer.Option(help="The patient's code.")] = None,
    image: Annotated[Path | None, typer.Option(help="Its image.")] = None,
    ras: Annotated[tuple[float, float, float] | None, typer.Option(help="The nodule in mm.")] = None,
    kind: Annotated[TableKind | None, typer.Option(help="What the image shows.")] = None,
) -> None:
    """Put right what was entered for a case."""
    from lungseg.active.case_edits import edit_case

    if all(value is None for value in (name, patient, image, ras, kind)):
        raise InputError("Say what to change, with --name, --patient, --image, --ras or --kind.")
    with open_study(study) as opened:
        shows = Kind(kind) if kind else Kind.NODULE if ras else None
        print_cases(
            [edit_case(opened, case, new_name=name, patient=patient, image=image, point_ras=ras, kind=shows)]
        )


@app.command()
def remove(
    study: StudyFolder,
    cases: Annotated[list[str], typer.Argument(metavar="CASE...")],
    reason: Annotated[str, typer.Option(help="Why, for the record.")] = "",
) -> None:
    """Take cases out of the study. Their labels stay on record, and restore brings them back."""
    from lungseg.active.case_edits import remove_cases

    with open_study(study) as opened:
        remove_cases(opened, cases, reason=reason)
        print(describe_counts(opened.counts()))


@app.command()
def restore(study: StudyFolder, case: CaseName) -> None:
    """Bring back a case that was removed."""
    from lungseg.active.case_edits import restore_case

    with open_study(study) as opened:
        print_cases([restore_case(opened, case)])


@app.command()
def relink(study: StudyFolder, old: Path, new: Path) -> None:
    """Tell the study that images that were in the folder OLD are now in NEW."""
    with open_study(study) as opened:
        print(f"Relinked {opened.relink(old, new):,} cases.")
