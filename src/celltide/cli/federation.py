"""`celltide federation`: a real federation, on NVIDIA FLARE."""

from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from celltide.cli.common import Files, Outcome, progress_bars
from celltide.cli.training import outcome, training_lines
from celltide.core.errors import CelltideError
from celltide.flare.options import Patience
from celltide.io.options import ReadOptions
from celltide.settings import Settings

KitFolder = Annotated[Path, typer.Argument(metavar="KIT", help="This party's kit, a folder.")]
StateFolder = Annotated[
    Path | None, typer.Option(help="Where the checkpoint and logs go.  [default: KIT/state]")
]
Tethered = Annotated[bool, typer.Option("--tethered", hidden=True)]
ModelFolder = Annotated[Path, typer.Option(help="The folder to save the model in.")]
Resume = Annotated[bool, typer.Option("--resume", help="Follow, fetch or go on with the last run.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a model in the folder, and an unfinished run.")
]
Holidays = Annotated[
    Path | None, typer.Option(help="A file that lists your own holidays, one date a row.")
]
Locations = Annotated[
    Path | None, typer.Option(help="fedda: a table of site, lon, lat, or a GeoJSON grid.")
]


def _with_holidays(settings: Settings, holidays: Path | None) -> Settings:
    if not holidays:
        return settings
    from celltide.io.holidays import read_holidays

    return replace(settings, holidays=read_holidays(holidays))


def _need_flare() -> None:
    if not find_spec("nvflare"):
        raise CelltideError("a real federation needs NVIDIA FLARE: pip install 'celltide[flare]'")


def _names(sites: str) -> list[str]:
    return [name.strip() for name in sites.split(",")]


def _attendance_lines(facts: dict[str, Any]) -> list[str]:
    from celltide.core.wording import counted, listed

    lines = [f"Site {s} missed {counted(n, 'round')}" for s, n in facts["rounds_missed"].items()]
    if facts["without_model"]:
        lines.append(f"To get the model on logging in again: {listed(facts['without_model'])}")
    return lines


def provision(
    sites: Annotated[str, typer.Option(help="The sites' names, as A,B,C.")],
    out: Annotated[Path, typer.Option(help="The folder of kits: a new one, or one to add to.")],
    host: Annotated[
        str | None, typer.Option(help="The coordinator's host name or IPv4 address.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The coordinator's port.  [default: 8002]")
    ] = None,
    days: Annotated[
        int | None, typer.Option(min=1, max=3650, help="How long the kits last.  [default: 360]")
    ] = None,
) -> Outcome:
    """Write mutual-TLS kits for a coordinator, an admin and sites, or add sites later."""
    _need_flare()
    from celltide.flare import kits

    authority, new = kits.provision(out, _names(sites), host, port, days)
    folders = {site: str(out / kits.identity(site)) for site in authority.sites}
    facts = {"address": authority.address, "expires": authority.expires, "sites": folders}
    owners = {folder: f" for site {site}" for site, folder in folders.items()}
    lines = [f"Wrote {folder}{owners.get(str(folder), '')}" for folder in new]
    lines.append(
        f"The kits are for a coordinator at {authority.address}, until {authority.expires:%F}. "
        f"Hand each to its party alone, and keep {out / kits.AUTHORITY} to add sites"
    )
    return Outcome(facts | {"written": new}, lines)


def server(kit: KitFolder, state: StateFolder = None, tethered: Tethered = False) -> Outcome:
    """Be the coordinator, in the foreground. An unfinished run goes on from its checkpoint."""
    _need_flare()
    from celltide.flare.server import serve

    serve(kit, state, tethered)


def site(
    kit: KitFolder,
    files: Files,
    reading: ReadOptions,
    out: Annotated[
        Path | None, typer.Option(help="Where each run's model goes.  [default: STATE/model]")
    ] = None,
    state: StateFolder = None,
    share_data: Annotated[
        bool,
        typer.Option("--share-data", help="Agree to fedda, which uploads traffic profiles."),
    ] = False,
    locations: Locations = None,
    tethered: Tethered = False,
) -> Outcome:
    """Be a site, in the foreground. With --site-col, hold only the cells of the kit's site."""
    _need_flare()
    from celltide.flare.client import join

    join(kit, files, reading, out, state, share_data, locations, tethered)


def train(
    kit: KitFolder,
    out: ModelFolder,
    settings: Settings,
    patience: Patience,
    sites: Annotated[
        str | None, typer.Option(help="The sites to train on, as A,B.  [default: all in the kit]")
    ] = None,
    holidays: Holidays = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> Outcome:
    """Submit a run with the admin's kit, follow it, and fetch the model."""
    _need_flare()
    from celltide.flare import admin

    names, settings = [] if sites is None else _names(sites), _with_holidays(settings, holidays)
    with progress_bars() as progress:
        facts = admin.train(kit, out, settings, names, patience, resume, overwrite, progress)
    lines = [*training_lines(facts), *_attendance_lines(facts), f"Wrote {out}"]
    return Outcome(facts | {"out": str(out)}, lines)


def local(
    files: Files,
    out: ModelFolder,
    reading: ReadOptions,
    settings: Settings,
    deadline: Annotated[
        float, typer.Option(help="Seconds after which a round goes on without an upload.")
    ] = Patience.deadline,
    holidays: Holidays = None,
    locations: Locations = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> Outcome:
    """Run a whole federation on this machine: a process for each site, over mutual TLS."""
    _need_flare()
    from celltide.data.reading import read
    from celltide.flare import local as machine

    if not reading.site_col:
        raise CelltideError("--site-col must name the column that groups cells into sites")
    settings, panel = _with_holidays(settings, holidays), read(files, **asdict(reading))
    with progress_bars() as progress:
        facts = machine.train(
            panel, files, reading, out, settings, deadline, locations, resume, overwrite, progress
        )
    done = outcome(panel, facts, out)
    return Outcome(done.facts, done.lines + _attendance_lines(facts))
