"""The command line. Commands import their work when they run, so that `--help` is quick."""

import gc
import sys
from pkgutil import resolve_name
from typing import Annotated

import typer

from celltide.cli.common import command, forgiving_console
from celltide.cli.help import SectionedCommand

# Each command, in the order of `--help`, and its function in this package.
COMMANDS = {
    "demo": "demo:demo",
    "inspect": "inspect:inspect",
    "train": "training:train",
    "forecast": "forecasting:forecast",
    "backtest": "forecasting:backtest",
    "advise": "advise:advise",
    "capacity": "capacity:capacity",
    "alerts": "alerts:alerts",
    "update": "training:update",
    "restore": "training:restore",
    "serve": "serve:serve",
    "federation provision": "federation:provision",
    "federation revoke": "federation:revoke",
    "federation server": "federation:server",
    "federation site": "federation:site",
    "federation train": "federation:train",
    "federation update": "federation:update",
    "federation local": "federation:local",
    "federation job": "federation:job",
    "uplink allocate": "uplink:allocate",
    "uplink plan": "plan:plan",
    "reproduce fedmic": "reproduce_fedmic:reproduce_fedmic",
    "reproduce uplink": "uplink:reproduce_uplink",
}
GROUPS = {
    "federation": "Run a real federation across machines, on NVIDIA FLARE.",
    "uplink": "Plan the radio uplink that carries the uploads.",
    "reproduce": "Rerun the experiments of the papers that celltide implements.",
}

app: typer.Typer  # with every command; built when it is first asked for


def application(first_word: str = "") -> typer.Typer:
    """With only the commands that begin with `first_word`, if any do: building all is slow."""
    wanted = [name for name in COMMANDS if name.split()[0] == first_word] or list(COMMANDS)
    root = _group("Federated traffic forecasting for mobile networks.")
    root.callback()(_options)
    groups = {"": root}
    for name in wanted:
        group, _, last_word = name.rpartition(" ")
        if group not in groups:
            groups[group] = _group(GROUPS[group])
            root.add_typer(groups[group], name=group)
        body = resolve_name(f"{__name__}.{COMMANDS[name]}")
        groups[group].command(last_word, cls=SectionedCommand)(command(body))
    return root


def __getattr__(name: str) -> typer.Typer:
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return application()


def _group(text: str) -> typer.Typer:
    return typer.Typer(
        help=text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"celltide {version('celltide')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports make many objects and no garbage. Searching them for cycles, on the way and once
    # more at the exit, is a tenth of a small run.
    gc.set_threshold(100_000)
    try:
        with forgiving_console():
            application(*sys.argv[1:2])()
    finally:
        gc.freeze()
