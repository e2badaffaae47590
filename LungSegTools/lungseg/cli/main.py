"""The `lungseg` command: puts the groups together, shows progress and turns mistakes into one sentence."""

import io
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Annotated

import typer

from lungseg import __version__, progress
from lungseg.cli import active, chest, clinical, compare, models, theatre, vessels
from lungseg.errors import explain

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.add_typer(chest.app)
app.add_typer(theatre.app)
app.add_typer(clinical.app)
app.add_typer(compare.app)
app.add_typer(models.app, name="models")
app.add_typer(vessels.app, name="vessels")
app.add_typer(active.app, name="active")


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Lung anatomy from chest CT and HiP-CT. Research software, not a medical device."""


@contextmanager
def _progress_bar() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    task = bar.add_task("")

    def show(text: str, fraction: float | None) -> None:
        if fraction is None:
            console.print(text)
        else:
            bar.update(task, description=text, completed=100 * fraction)
            bar.start()

    try:
        with progress.listening(show):
            yield
    finally:
        bar.stop()


def _progress_log() -> AbstractContextManager[None]:
    """A line when a stage starts and at each quarter."""
    last_step: tuple[str, int] | None = None

    def show(text: str, fraction: float | None) -> None:
        nonlocal last_step
        if fraction is None:
            print(text, file=sys.stderr)
        elif fraction < 1 and (step := (text, int(4 * fraction))) != last_step:
            last_step = step
            print(f"{text} {fraction:.0%}" if step[1] else text, file=sys.stderr)

    return progress.listening(show)


def main(arguments: list[str] | None = None) -> None:
    """Run the command line and exit: 0 on success, 2 for a mistake that the user can fix."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A redirected stdout on Windows cannot encode every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _progress_bar() if sys.stderr.isatty() else _progress_log():
            sys.exit(app(args=arguments, prog_name="lungseg", standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
        # A group called without a command answers with its help.
        is_help = message.startswith("Usage:")
        command = getattr(getattr(error, "ctx", None), "command_path", "lungseg")
        print(message if is_help else f"{message} See {command} --help.", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        if (sentence := explain(error)) is None:
            raise
        print(sentence, file=sys.stderr)
        sys.exit(2)
