"""The command line. Commands import their work when they run, so that `--help` is quick."""

import typer

from celltide.cli import federation
from celltide.cli.advise import advise
from celltide.cli.common import command
from celltide.cli.demo import demo
from celltide.cli.forecasting import backtest, forecast
from celltide.cli.inspect import inspect
from celltide.cli.plan import plan
from celltide.cli.reproduce_fedmic import reproduce_fedmic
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


app = group("Federated traffic forecasting for mobile networks.")
for body in (demo, inspect, train, forecast, backtest, advise, update, restore):
    app.command()(command(body))

real = group("Run a real federation across machines, on NVIDIA FLARE.")
for name in ("provision", "server", "site", "train", "local"):
    real.command()(command(getattr(federation, name)))
app.add_typer(real, name="federation")

uplink = group("Plan the radio uplink that carries the uploads.")
uplink.command()(command(allocate))
uplink.command()(command(plan))
app.add_typer(uplink, name="uplink")

reproduce = group("Rerun the experiments of the papers that celltide implements.")
reproduce.command("fedmic")(command(reproduce_fedmic))
reproduce.command("uplink")(command(reproduce_uplink))
app.add_typer(reproduce, name="reproduce")


def main() -> None:
    app()
