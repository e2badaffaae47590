"""Commands for readers and adjudicators."""

from pathlib import Path
from typing import Annotated

import typer

from lungseg import progress
from lungseg.active import summaries
from lungseg.active.records import Listing
from lungseg.cli.active.shared import (
    CaseName,
    Comment,
    LabelColumn,
    Name,
    StudyFolder,
    open_study,
    print_cases,
)
from lungseg.errors import InputError

app = typer.Typer()


@app.command()
def queue(
    study: StudyFolder,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="0 lists them all.")] = 10,
    show: Annotated[Listing, typer.Option(help="Which cases to list.")] = Listing.QUEUE,
    guess: Annotated[bool, typer.Option("--guess", help="Show the model's guesses.")] = False,
    annotator: Name = None,
) -> None:
    """List the cases most worth labelling."""
    from lungseg.active.annotator import Annotator

    with open_study(study) as opened:
        person = Annotator(opened, annotator)
        if cases := opened.cases(show, limit=limit or -1, annotator=person.name):
            print_cases(cases, guess=guess)
        else:
            progress.note(person.why_no_case() if show == Listing.QUEUE else f"There are no {show} cases.")


@app.command("next")
def next_(
    study: StudyFolder,
    annotator: Name = None,
    listing: Annotated[
        Listing, typer.Option("--from", metavar="queue|test|disputed", help="Which list.")
    ] = Listing.QUEUE,
) -> None:
    """Claim the next case, so that nobody else is given it, and print its name and image."""
    from lungseg.active.annotator import Annotator

    with open_study(study) as opened:
        person = Annotator(opened, annotator)
        if case := person.next_case(listing):
            print(f"{case.name}\t{opened.source(case).image}")
        else:
            progress.note(
                person.why_no_case() if listing == Listing.QUEUE else f"No {listing} case is left for you."
            )


@app.command()
def label(
    study: StudyFolder,
    case: Annotated[str | None, typer.Argument(metavar="CASE")] = None,
    label: Annotated[str | None, typer.Argument(metavar="LABEL")] = None,
    table: Annotated[Path | None, typer.Option(help="Many labels: a table with case and label.")] = None,
    label_column: LabelColumn = None,
    comment: Comment = "",
    annotator: Name = None,
) -> None:
    """Give or revise your label: a class, or "cannot tell"."""
    from lungseg.active.annotator import Annotator

    with open_study(study) as opened:
        person = Annotator(opened, annotator)
        if table and not case:
            from lungseg.active.intake import import_labels

            labelled = import_labels(person, table, label_column=label_column)
            print(f"Saved {len(labelled)} labels by {person.name}.")
            if differing := sum(map(person.is_contradicted, labelled)):
                print(f"Other readers disagree on {differing}; see `lungseg active queue --show disputed`.")
        elif case and label and not table:
            own = person.own_reading(opened.case(case))
            person.label(case, label, comment=comment)
            print(summaries.describe_reading(person, opened.case(case), own))
        else:
            raise InputError("Give either a case and its label, or --table with a file of labels.")


@app.command()
def adjudicate(
    study: StudyFolder,
    case: CaseName,
    label: Annotated[str, typer.Argument(metavar="LABEL")],
    comment: Comment = "",
    annotator: Name = None,
) -> None:
    """Give a case its final label, whatever its readers said."""
    from lungseg.active.annotator import Annotator

    with open_study(study) as opened:
        before = Annotator(opened, annotator).adjudicate(case, label, comment=comment)
        print(f"{before.name}: {opened.case(case).status_text}.")


@app.command()
def undo(
    study: StudyFolder,
    case: Annotated[str | None, typer.Argument(metavar="CASE")] = None,
    annotator: Name = None,
) -> None:
    """Withdraw your latest label, or your label of one case."""
    from lungseg.active.annotator import Annotator

    with open_study(study) as opened:
        after = Annotator(opened, annotator).undo(case)
        print(f"Undone. {after.name}: {after.status_text}.")


@app.command()
def skip(study: StudyFolder, case: CaseName, annotator: Name = None) -> None:
    """Leave a case to the other annotators."""
    from lungseg.active.annotator import Annotator

    with open_study(study) as opened:
        Annotator(opened, annotator).skip(case)
