"""`celltide federation`: a real federation, on NVIDIA FLARE."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from celltide.cli.common import Files, Outcome, progress_bars, with_flags
from celltide.cli.training import outcome, training_lines, update_lines
from celltide.core.errors import CelltideError
from celltide.core.options import flag, option
from celltide.core.wording import counted, listed
from celltide.federation.privacy.floor import Floor
from celltide.flare.options import Timeouts
from celltide.io.options import ReadOptions
from celltide.settings import Settings

if TYPE_CHECKING:
    from celltide.flare.provisioning import Provisioned

KitFolder = Annotated[Path, typer.Argument(metavar="KIT", help="This party's kit, a folder.")]
StateFolder = Annotated[
    Path | None, typer.Option(help="Where the checkpoint and logs go.  [default: KIT/state]")
]
Tethered = Annotated[bool, typer.Option("--tethered", hidden=True)]  # ends when its input does
ModelFolder = Annotated[Path, typer.Option(help="The folder to save the model in.")]
Sites = Annotated[
    str | None, typer.Option(help="The sites to train on, as A,B.  [default: all of them]")
]
Resume = Annotated[bool, typer.Option("--resume", help="Follow, fetch or go on with the last run.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a model in the folder, and an unfinished run.")
]
Locations = Annotated[
    Path | None, typer.Option(help="fedda: a table of site, lon, lat, or a GeoJSON grid.")
]


@dataclass(frozen=True)
class HolidayFile:
    holidays: Path | None = option(None, "A file that lists your own holidays, one date a row.")

    def added_to(self, settings: Settings) -> Settings:
        if not self.holidays:
            return settings
        from celltide.io.holidays import read_holidays

        return settings.changed(holidays=read_holidays(self.holidays))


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
    from celltide.flare import provisioning

    done = provisioning.provision(out, _names(sites), host, port, days)
    advice = (
        f"The kits are for a coordinator at {done.authority.address}, until "
        f"{done.authority.expires:%F}. Hand each to its party alone, and keep "
        f"{out / 'authority'} to add sites and revoke kits"
    )
    return _kits_outcome(done, out, advice)


def revoke(
    kits: Annotated[
        list[Path],
        typer.Argument(
            metavar="KIT", help="Where `provision` wrote the lost kit, such as kits/site-north."
        ),
    ],
    remove: Annotated[
        bool, typer.Option("--remove", help="The site leaves for good, and gets no new kit.")
    ] = False,
) -> Outcome:
    """Revoke a kit that was lost, and write a new one in its place."""
    from celltide.flare import provisioning

    out = kits[0].parent
    if any(kit.parent != out for kit in kits):
        raise CelltideError("the kits must be of one federation, and so in one folder")
    names = [kit.name for kit in kits]
    done = provisioning.revoke(out, names, remove)
    readers = "every party's kit" if "coordinator" in names else "the coordinator's kit"
    advice = (
        f"Revoked {listed(names)}. That takes effect once {out / 'authority' / 'revoked.json'} "
        f"is copied into {readers}"
    )
    return _kits_outcome(done, out, advice)


def server(kit: KitFolder, state: StateFolder = None, tethered: Tethered = False) -> Outcome:
    """Be the coordinator, in the foreground. An unfinished run goes on from its checkpoint."""
    _stay_in_foreground(tethered)
    from celltide.flare.server import serve

    serve(kit, state)


def site(
    kit: KitFolder,
    files: Files,
    reading: ReadOptions,
    floor: Floor,
    out: Annotated[
        Path | None, typer.Option(help="Where each run's model goes.  [default: STATE/model]")
    ] = None,
    state: StateFolder = None,
    locations: Locations = None,
    tethered: Tethered = False,
) -> Outcome:
    """Be a site, in the foreground. With --site-col, hold only the cells of the kit's site."""
    _stay_in_foreground(tethered)
    from celltide.flare.client import join

    join(kit, files, reading, out, state, floor, locations)


def train(
    kit: KitFolder,
    out: ModelFolder,
    settings: Settings,
    timeouts: Timeouts,
    holidays: HolidayFile,
    sites: Sites = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> Outcome:
    """Submit a training with the admin's kit, follow it, and fetch the model."""
    _need_flare()
    from celltide.flare import admin

    settings = holidays.added_to(settings)
    with progress_bars() as progress:
        facts = admin.train(
            kit, out, settings, _names(sites), timeouts, resume, overwrite, progress
        )
    lines = [*training_lines(facts), *_attendance_lines(facts), f"Wrote {out}"]
    return Outcome(facts | {"out": str(out)}, lines)


def update(
    kit: KitFolder,
    timeouts: Timeouts,
    out: Annotated[Path | None, typer.Option(help="Keep a copy of the model here.")] = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, help="By default a sixth of the first training's.")
    ] = None,
    sites: Sites = None,
    every: Annotated[
        str | None, typer.Option(help="Stay in the foreground and update this often, such as 1d.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(help="With --every: a local time to count from.  [default: 00:00]")
    ] = None,
) -> Outcome | Iterator[Outcome]:
    """Bring the federation's model and curves up to date, with the admin's kit."""
    if at and not every:
        raise CelltideError("`at` needs `every`, such as `every=1d`")
    _need_flare()
    from celltide.flare import admin
    from celltide.flare.kits import Role, load_kit
    from celltide.flare.schedule import Schedule

    def update_once() -> Outcome:
        with progress_bars() as progress:
            facts = admin.update(kit, out, rounds, _names(sites), timeouts, progress)
        if facts["outcome"] == "unchanged":
            return Outcome(facts, ["No site has new data; nothing changed"])
        lines = [*training_lines(facts), *_attendance_lines(facts), *update_lines(facts)]
        return Outcome(facts, lines)

    if not every:
        return update_once()
    schedule = Schedule(every, at)
    load_kit(kit, Role.ADMIN)  # a mistake shows now, and not at the first update
    _stay_in_foreground()
    return schedule.repeat(update_once)


def local(
    files: Files,
    out: ModelFolder,
    reading: ReadOptions,
    settings: Settings,
    holidays: HolidayFile,
    deadline: Annotated[
        float, typer.Option(help="Seconds after which a round goes on without an upload.")
    ] = Timeouts.deadline,
    locations: Locations = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> Outcome:
    """Run a whole federation on this machine: a process for each site, over mutual TLS."""
    _need_flare()
    from celltide.data.reading import read, read_in
    from celltide.flare import local as machine

    if not reading.site_col:
        raise CelltideError("`site_col` must name the column that groups cells into sites")
    settings = holidays.added_to(settings)
    panel = read_in(settings.country, read, files, reading.given())
    # All data has one owner and nothing leaves the machine, so the sites set no floor.
    options = reading.given() | {
        "locations": locations,
        "share_data": True,
        "no_require_secure": True,
    }
    arguments = [*_as_arguments(options), "--", *map(str, files)]
    with progress_bars() as progress:
        facts = machine.train(
            panel, arguments, out, settings, deadline, resume, overwrite, progress
        )
    done = outcome(panel, facts, out)
    return Outcome(done.facts, done.lines + _attendance_lines(facts))


def job(
    out: Annotated[Path, typer.Option(help="The folder to write the job into.")],
    settings: Settings,
    timeouts: Timeouts,
    holidays: HolidayFile,
    sites: Sites = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a job there.")] = False,
) -> Outcome:
    """Write a training job for a FLARE system that you already run."""
    from celltide.flare.job import CONTROLLER, EXECUTOR, write_job

    write_job(out, holidays.added_to(settings), _names(sites), timeouts, overwrite)
    lines = [
        f"Wrote {out}",
        f"The server's class_allow_list must have {CONTROLLER}",
        f"Each client's must have {EXECUTOR}, and its local/celltide.json must name its files",
    ]
    return Outcome({"out": str(out), "controller": CONTROLLER, "executor": EXECUTOR}, lines)


def _need_flare() -> None:
    if not find_spec("nvflare"):
        raise CelltideError("a real federation needs NVIDIA FLARE: pip install 'celltide[flare]'")


def _stay_in_foreground(tethered: bool = False) -> None:
    """What a command does that runs until it is stopped."""
    _need_flare()
    from celltide.flare import log, process

    process.exit_when_stopped(with_stdin=tethered)
    log.spell_options_with(with_flags)


def _names(sites: str | None) -> list[str]:
    return [] if sites is None else [name.strip() for name in sites.split(",")]


def _as_arguments(options: dict[str, Any]) -> list[str]:
    """The command line that gives these options."""
    arguments = []
    for name, given in options.items():
        if given is True:
            arguments.append(flag(name))
        elif given:
            values = given if isinstance(given, list | tuple) else [given]
            arguments += [f"{flag(name)}={value}" for value in values]
    return arguments


def _kits_outcome(done: "Provisioned", out: Path, advice: str) -> Outcome:
    from celltide.flare.kits import common_name

    authority = done.authority
    site_in = {out / common_name(site): site for site in authority.sites}
    lines = [
        f"Wrote {folder} for site {site_in[folder]}" if folder in site_in else f"Wrote {folder}"
        for folder in done.written
    ]
    facts = {
        "address": authority.address,
        "expires": authority.expires,
        "sites": {site: str(folder) for folder, site in site_in.items()},
        "written": done.written,
    }
    return Outcome(facts, [*lines, advice])


def _attendance_lines(facts: dict[str, Any]) -> list[str]:
    missed = facts["rounds_missed"]
    lines = [f"Site {site} missed {counted(count, 'round')}" for site, count in missed.items()]
    if facts["without_model"]:
        lines.append(f"To get the model on logging in again: {listed(facts['without_model'])}")
    return lines
