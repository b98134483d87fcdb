"""The command line. Commands import their work when they run, so that `--help` is quick."""

import typer

from celltide.cli.common import command
from celltide.cli.inspect import inspect


def group(text: str) -> typer.Typer:
    return typer.Typer(
        help=text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


app = group("Federated traffic forecasting for mobile networks.")
app.command()(command(inspect))


@app.callback()
def commands() -> None:
    """Keep each command under its name."""


def main() -> None:
    app()
