"""The command line. Commands import their work when they run, so that `--help` is quick."""

from typing import Annotated

import typer

from celltide.cli import federation
from celltide.cli.advise import advise
from celltide.cli.alerts import alerts
from celltide.cli.capacity import capacity
from celltide.cli.common import Body, command, forgiving_console
from celltide.cli.demo import demo
from celltide.cli.forecasting import backtest, forecast
from celltide.cli.help import SectionedCommand
from celltide.cli.inspect import inspect
from celltide.cli.plan import plan
from celltide.cli.reproduce_fedmic import reproduce_fedmic
from celltide.cli.serve import serve
from celltide.cli.training import restore, train, update
from celltide.cli.uplink import allocate, reproduce_uplink


def group(text: str) -> typer.Typer:
    return typer.Typer(
        help=text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def add(parent: typer.Typer, body: Body, name: str | None = None) -> None:
    """Make the function `body` a command of `parent`, by default under its own name."""
    parent.command(name, cls=SectionedCommand)(command(body))


app = group("Federated traffic forecasting for mobile networks.")
add(app, demo)
add(app, inspect)
add(app, train)
add(app, forecast)
add(app, backtest)
add(app, advise)
add(app, capacity)
add(app, alerts)
add(app, update)
add(app, restore)
add(app, serve)

real = group("Run a real federation across machines, on NVIDIA FLARE.")
for name in ("provision", "revoke", "server", "site", "train", "update", "local", "job"):
    add(real, getattr(federation, name))
app.add_typer(real, name="federation")

uplink = group("Plan the radio uplink that carries the uploads.")
add(uplink, allocate)
add(uplink, plan)
app.add_typer(uplink, name="uplink")

reproduce = group("Rerun the experiments of the papers that celltide implements.")
add(reproduce, reproduce_fedmic, "fedmic")
add(reproduce, reproduce_uplink, "uplink")
app.add_typer(reproduce, name="reproduce")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"celltide {version('celltide')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    with forgiving_console():
        app()
