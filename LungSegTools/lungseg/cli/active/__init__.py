"""Commands for active labelling."""

import typer

from lungseg.cli.active import cases, learning, reading

app = typer.Typer(help="Run an active labelling study.", no_args_is_help=True)
for _group in (cases, reading, learning):
    app.add_typer(_group.app)
