"""Commands that train, predict and report."""

import math
from typing import Annotated

import typer

from lungseg import progress
from lungseg.active import summaries
from lungseg.active.settings import (
    Kind,
    Policy,
    Settings,
)
from lungseg.active.summaries import describe_counts, describe_round
from lungseg.cli.active.shared import (
    BatchSize,
    Cases,
    Characteristics,
    Classes,
    Columns,
    Device,
    KindOption,
    LabelColumn,
    Minutes,
    NetworkOption,
    Output,
    Positive,
    Scheduler,
    StudyFolder,
    TableKind,
    TaughtPart,
    learnt_columns,
    open_study,
    print_state,
    read_listed,
)
from lungseg.files import check_spares, check_writable

app = typer.Typer()


@app.command("round")
def round_(
    study: StudyFolder,
    fresh: Annotated[bool, typer.Option("--fresh", help="Train from scratch.")] = False,
    policy: Annotated[Policy | None, typer.Option(help="Change the study's policy from now on.")] = None,
    minutes: Minutes = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
) -> None:
    """Train on the labels so far and refill the queue."""
    with open_study(study) as opened:
        from lungseg.active.rounds import RoundOptions, run_round

        if policy:
            opened.change(policy=policy)
        for done in run_round(opened, RoundOptions(fresh, minutes or math.inf, device, scheduler)):
            print(describe_round(done, opened.settings))
        print(describe_counts(opened.counts()))


@app.command()
def status(study: StudyFolder) -> None:
    """Show the counts, the readers' work and agreement, and every round's test figures."""
    from lungseg.active.agreement import agreements, workloads

    with open_study(study) as opened:
        settings = opened.settings
        print(
            f"{summaries.describe_settings(settings)} Network: {settings.network}. Policy: {settings.policy}."
        )
        print_state(opened)
        for work in workloads(opened):
            print(summaries.describe_workload(work))
        for agreement in agreements(opened):
            print(summaries.describe_agreement(agreement))
        for done in opened.rounds():
            print(describe_round(done, settings))
        if Kind.CHEST in opened.kinds():
            print(*opened.trials(), summaries.describe_taught(), sep="\n")


@app.command()
def export(study: StudyFolder, output: Output) -> None:
    """Write the labels, the readers' agreement, the predictions and the rounds as CSV files in a folder."""
    from lungseg.active.exports import export_study

    with open_study(study) as opened:
        print(f"Wrote {', '.join(export_study(opened, output))} to {output}.")


@app.command()
def predict(
    study: StudyFolder,
    cases: Cases,
    output: Output,
    kind: Annotated[
        TableKind | None, typer.Option(help="What the images show; else as in the study.")
    ] = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
) -> None:
    """Write the latest model's probabilities and entropy for any cases."""
    from lungseg.active.case_table import read_cases
    from lungseg.active.exports import prediction_columns
    from lungseg.tables import check_table_output, write_table

    check_spares(output, cases, "the table of cases")
    check_table_output(output)
    with open_study(study) as opened:
        usual = [shown for shown in opened.kinds() if shown.is_classified]
        listed = read_cases(cases, kind=Kind(kind) if kind else usual[0] if len(usual) == 1 else None)
        from lungseg.active.prediction import predict_cases

        rows = predict_cases(opened, listed, device=device, scheduler=scheduler)
        write_table(output, prediction_columns(opened.settings), rows)
    for row in [row for row in rows if row.get("reason", "").startswith("No nodule")][:20]:
        progress.note(f"{row['case']} gets no score. {row['reason']}")
    print(f"Predicted {sum('entropy' in row for row in rows):,} of {len(rows):,} cases in {output}.")


@app.command()
def teach(study: StudyFolder, minutes: Minutes = None, device: Device = "auto") -> None:
    """Teach the lobe network and the naming costs from the reviewed chests, and adopt what does better."""
    with open_study(study) as opened:
        from lungseg.active import teaching

        for trial in teaching.teach(opened, minutes=minutes or math.inf, device=device):
            print(trial)
    print(summaries.describe_taught())


@app.command("go-back")
def go_back(part: Annotated[TaughtPart, typer.Argument(help="The model to take back.")]) -> None:
    """Stop using the taught model that was adopted last on this computer."""
    from lungseg.networks import taught

    taught.go_back(part.value)
    print(summaries.describe_taught())


@app.command()
def simulate(
    cases: Cases,
    output: Output,
    arms: Annotated[
        list[str] | None, typer.Option("--policy", help="A policy or semi-supervised; all by default.")
    ] = None,
    starts: Annotated[
        list[float] | None, typer.Option("--start", help="A first share of labels; 0.05, 0.25 and 0.5.")
    ] = None,
    rounds: int = 10,
    batch_size: BatchSize = Settings.batch_size,
    seeds: int = 5,
    folds: Annotated[int, typer.Option(help="How many of each seed's five folds to test on.")] = 5,
    kind: KindOption = None,
    classes: Classes = "",
    positive: Positive = "",
    label_column: LabelColumn = None,
    network: NetworkOption = Settings.network,
    characteristics: Characteristics = False,
    columns: Columns = None,
    minutes: Minutes = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
) -> None:
    """Replay the paper's experiment on a table with known labels, and write tables and curves to a folder."""
    check_writable(output)
    learnt = learnt_columns(characteristics, columns)
    listed = read_listed(cases, kind, label_column, learnt)
    from lungseg.active import saved_runs, simulation
    from lungseg.active.intake import settings_for
    from lungseg.active.simulation_report import describe_rows, write_report

    settings = settings_for(
        listed, classes, positive=positive, network=network, characteristics=learnt, batch_size=batch_size
    )
    chosen = tuple(arms or simulation.Plan.arms), tuple(starts or simulation.Plan.starts)
    plan = simulation.Plan(*chosen, rounds, seeds, folds, minutes or math.inf, device)
    result = simulation.simulate(
        listed, settings, plan, scheduler=scheduler, saved_in=output / saved_runs.FOLDER
    )
    print(describe_rows(write_report(result, output)))
    saved_runs.remove_saved_runs(output / saved_runs.FOLDER)
