"""A whole federation on one machine, as separate processes over mutual TLS on loopback."""

import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from celltide.core.errors import CelltideError
from celltide.core.options import flag
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.federation.checkpoint import load_checkpoint
from celltide.flare.admin import Session, attendance, run_to_end
from celltide.flare.kits import ADMIN, COORDINATOR, identity, load_kit, provision
from celltide.flare.options import Patience
from celltide.flare.terms import Note, federated
from celltide.forecasting.folder import CHECKPOINT, check_free, save_model
from celltide.forecasting.training import fingerprint, fitted_model, stored_state
from celltide.io.options import ReadOptions
from celltide.settings import Settings

MAX_SITES = 32
START = 3600.0  # seconds for the sites to get ready; one that ends is noticed at once
WORK = "unfinished"  # inside the model's folder, until the model is there
_COMMAND = (sys.executable, "-P", "-c", "from celltide.cli import main; main()", "federation")

Processes = dict[str, subprocess.Popen[bytes]]


@contextmanager
def parties(work: Path, sites: dict[str, list[str]]) -> Iterator[Processes]:
    """Start a coordinator and `sites`, each with its own arguments. Kits go to `work/kits`.

    They end with the block, or with this process however it ends, since their input then closes.
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shutil.rmtree(kits := work / "kits", ignore_errors=True)
    commands = {COORDINATOR: ["server", str(kits / COORDINATOR)]}
    commands |= {identity(s): ["site", str(kits / identity(s)), *more] for s, more in sites.items()}
    processes: Processes = {}
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, kits, ignore_errors=True)
        provision(kits, list(sites), "127.0.0.1", port)
        for name, arguments in commands.items():
            with (work / f"{name}.log").open("wb") as log:
                processes[name] = process = subprocess.Popen(
                    [*_COMMAND, *arguments, f"--state={work / name}", "--tethered"],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            stack.enter_context(process)
            stack.callback(process.kill)
        yield processes


def watcher(work: Path, processes: Processes) -> Callable[[], None]:
    """A check that raises once one of `processes` has ended."""

    def check() -> None:
        for name, process in processes.items():
            if (code := process.poll()) is not None:
                last = (work / f"{name}.log").read_text(errors="replace").splitlines()[-1:]
                raise CelltideError(f"{name} ended with status {code}: {''.join(last)}")

    return check


def _has_progress(work: Path) -> bool:
    path = work / COORDINATOR / CHECKPOINT
    return path.exists() and load_checkpoint(path).state is not None


def _prepare(work: Path, data: str, resume: bool, overwrite: bool) -> None:
    mark = work / "data.txt"
    if work.exists() and not mark.exists() and any(work.iterdir()):
        raise CelltideError(f"{work} is in the way; move it, or give another --out")
    if work.exists() and (resume or not overwrite) and _has_progress(work):
        if not resume:
            raise CelltideError(
                f"{work.parent} holds an unfinished run; use --resume, or "
                "--overwrite to start again"
            )
        if mark.read_text() != data:
            raise CelltideError(
                f"cannot resume: {work} was written with other data; give the same, or start "
                "again with --overwrite"
            )
        return
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(0o700, parents=True)
    mark.write_text(data)


def train(
    panel: Panel,
    files: Sequence[Path],
    reading: ReadOptions,
    out: Path,
    settings: Settings,
    deadline: float = Patience.deadline,
    locations: Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Note:
    """Train on `panel`, which is `files` as read, and save what `celltide train` would save."""
    method, names, data = federated(settings), sorted(set(panel.sites)), fingerprint(panel)
    patience = Patience(deadline, START)
    check_free(out, overwrite)
    if len(names) > MAX_SITES:
        raise CelltideError(
            f"--site-col names {len(names):,} sites, and each is a process: the limit is "
            f"{MAX_SITES}. `celltide train` trains the same model in one process"
        )
    given = asdict(reading) | {"locations": locations}
    chosen = {flag(k): v for k, v in given.items() if v}
    arguments = [word if v is True else f"{word}={v}" for word, v in chosen.items()]
    arguments += [str(path.absolute()) for path in files]
    arguments += ["--share-data"] * method.aggregation.shares_data  # there is one owner
    _prepare(work := out.absolute() / WORK, data, resume, overwrite)
    try:
        with parties(work, dict.fromkeys(names, arguments)) as processes:
            kit, check = load_kit(work / "kits" / ADMIN, ADMIN), watcher(work, processes)
            with closing(Session(kit, patience.wait, check, tell=False)) as session:
                plan, state = run_to_end(session, settings, names, patience, True, False, progress)
        model = fitted_model(method, state, panel, progress=progress)
        save_model(model, out, stored_state(state))
    except BaseException:
        if not _has_progress(work):
            shutil.rmtree(work)
        raise
    shutil.rmtree(work)
    return {**model.summary(), **attendance(plan, state), "without_model": []}
