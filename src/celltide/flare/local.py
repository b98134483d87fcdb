"""A whole federation on one machine, as separate processes over mutual TLS on loopback."""

import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.flare.admin import Admin, Attendance, training
from celltide.flare.coordinator import CURRENT
from celltide.flare.kits import Role, common_name, load_kit
from celltide.flare.options import Timeouts
from celltide.flare.provisioning import change_port, provision
from celltide.flare.record import StoredRun
from celltide.forecasting.folder import check_free, save_model
from celltide.forecasting.training import fingerprint, fitted_model, stored_state
from celltide.settings import Settings

MAX_SITES = 32
START_WITHIN = 3600.0  # seconds for the sites to get ready; one that ends is noticed at once
WORK = "unfinished"  # the parties' folder inside the model's, until the model is there
FINGERPRINT = "data.txt"  # in that folder: of the data that the run began with

_COMMAND = (sys.executable, "-P", "-c", "from celltide.cli import main; main()", "federation")


@dataclass(frozen=True)
class Parties:
    """The running coordinator and sites, by their kits' names, and an admin's session with them."""

    processes: dict[str, subprocess.Popen[bytes]]
    admin: Admin


@contextmanager
def parties(work: Path, sites: Mapping[str, Sequence[str]]) -> Iterator[Parties]:
    """Start a coordinator and `sites`, each with its own arguments, in the folder `work`.

    They end with the block, or with this process however it ends, since their input then closes.
    """
    kits = work / "kits"
    commands = {str(Role.COORDINATOR): ["server", str(kits / Role.COORDINATOR)]}
    for site, arguments in sites.items():
        commands[common_name(site)] = ["site", str(kits / common_name(site)), *arguments]
    processes: dict[str, subprocess.Popen[bytes]] = {}
    provision(kits, list(sites), "127.0.0.1")  # a resumed run keeps its kits, which signed its keys
    change_port(kits, _free_port())
    with ExitStack() as stack:
        for name, (command, *arguments) in commands.items():
            with (work / f"{name}.log").open("wb") as log:
                process = subprocess.Popen(
                    [*_COMMAND, command, f"--state={work / name}", "--tethered", *arguments],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            processes[name] = stack.enter_context(process)
            stack.callback(process.kill)
        kit = load_kit(kits / Role.ADMIN, Role.ADMIN)
        admin = Admin(kit, START_WITHIN, lambda: _check_alive(processes, work), quiet=True)
        yield Parties(processes, stack.enter_context(closing(admin)))


def train(
    panel: Panel,
    site_arguments: Sequence[str],
    out: Path,
    settings: Settings,
    deadline: float = Timeouts.deadline,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train on `panel`, save in `out` what `celltide train` would, and return the summary.

    `site_arguments` make `celltide federation site` read the same data.
    """
    sites = sorted(set(panel.sites))
    submission = training(settings, sites, Timeouts(deadline, START_WITHIN), resume=True)
    check_free(out, overwrite)
    if len(sites) > MAX_SITES:
        raise CelltideError(
            f"`site_col` names {len(sites):,} sites, and each is a process: the limit is "
            f"{MAX_SITES}. `celltide train` trains the same model in one process"
        )
    work = out.absolute() / WORK
    _prepare(work, fingerprint(panel), resume, overwrite)
    try:
        with parties(work, dict.fromkeys(sites, site_arguments)) as running:
            run = running.admin.run(submission, progress)
        assert run.state
        model = fitted_model(run.record.method(), run.state, panel, progress=progress)
        save_model(model, out, stored_state(run.state))
    except BaseException:
        if not _has_progress(work):
            shutil.rmtree(work)
        raise
    shutil.rmtree(work)
    return {**model.summary(), **msgspec.to_builtins(Attendance.of(run)), "without_model": []}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _check_alive(processes: Mapping[str, subprocess.Popen[bytes]], work: Path) -> None:
    for name, process in processes.items():
        if process.poll() is not None:
            log = (work / f"{name}.log").read_text(errors="replace")
            last_line = log.strip().rpartition("\n")[2]
            raise CelltideError(f"{name} ended with status {process.returncode}: {last_line}")


def _has_progress(work: Path) -> bool:
    checkpoint = work / Role.COORDINATOR / CURRENT
    return checkpoint.exists() and StoredRun.load(checkpoint).state is not None


def _prepare(work: Path, data: str, resume: bool, overwrite: bool) -> None:
    """Keep the unfinished run in `work` if it is to be resumed, and otherwise start it empty."""
    mark = work / FINGERPRINT
    if work.exists() and not mark.exists() and any(work.iterdir()):
        raise CelltideError(f"{work} is in the way; move it, or give another `out`")
    if resume and _has_progress(work):
        if mark.read_text() != data:
            raise CelltideError(
                f"cannot resume: {work} was written with other data; give the same, or start "
                "again with `overwrite`"
            )
        return
    if not overwrite and _has_progress(work):
        raise CelltideError(
            f"{work.parent} holds an unfinished run; use `resume`, or `overwrite` to start again"
        )
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(0o700, parents=True)
    mark.write_text(data)
