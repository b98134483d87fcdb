"""The admin's side: submit a run, follow it, and fetch its model."""

import base64
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from nvflare.apis.fl_exception import FLCommunicationError
from nvflare.fuel.hci.client.api import AdminAPI
from nvflare.fuel.hci.client.api_status import APIStatus

from celltide.core.errors import CelltideError
from celltide.core.progress import Progress, silent
from celltide.core.wording import listed
from celltide.federation.checkpoint import load_checkpoint
from celltide.federation.state import State
from celltide.flare import host
from celltide.flare.kits import ADMIN, COORDINATOR, Kit, check_sites, load_kit, obstacle
from celltide.flare.options import Patience
from celltide.flare.terms import Note, federated, say, terms_of
from celltide.forecasting.folder import CHECKPOINT, check_free, save_model
from celltide.forecasting.training import shared_model, stored_state
from celltide.settings import Settings

POLL = 0.25  # seconds
BRIEF = 5.0  # seconds for which a site may be away without a word


class _QuietAPI(AdminAPI):
    def _print_hci(self, msg: str) -> None:
        """FLARE would greet on stdout."""


def log_in(kit: Kit, modules: list[object] | None = None) -> AdminAPI | None:
    """A FLARE admin session, if the coordinator grants one now."""
    if not (logger := logging.getLogger("nvflare")).handlers:
        logger.addHandler(logging.NullHandler())
    config = dict(zip(("ca_cert", "client_cert", "client_key"), kit.files, strict=True)) | {
        "project_name": host.PROJECT,
        "server_identity": COORDINATOR,
        "scheme": host.SCHEME,
        "connection_security": "mtls",
        "host": kit.host,
        "port": kit.port,
        "uid_source": "cert",
    }
    api = _QuietAPI(ADMIN, config, modules or [], auto_login_max_tries=1)
    api.set_command_timeout(15)
    granted = False
    try:
        with suppress(FLCommunicationError):
            api.connect(5.0)
            granted = api.login().get("status") == APIStatus.SUCCESS
    finally:
        if not granted:
            api.close()
    return api if granted else None


class Session:
    """Outlasts a coordinator that is gone for up to `wait` seconds, unless `check` raises."""

    def __init__(self, kit: Kit, wait: float, check: Callable[[], None], tell: bool) -> None:
        self.kit, self.wait, self.check, self.tell = kit, wait, check, tell
        self.api: AdminAPI | None = None

    def _try(self, note: Note) -> Note | str:
        """The coordinator's answer, or why there is none."""
        if not self.api:
            if why := obstacle(self.kit):
                return why
            self.api = log_in(self.kit)
        reply = self.api.do_command(host.COMMAND, note) if self.api else {}
        for item in reply.get("data", ()):
            if item["type"] == "dict":
                return dict(item["data"])
        self.close()
        return f"the coordinator at {self.kit.address} does not answer"

    def ask(self, what: str, **details: object) -> Note:
        until, tell = time.monotonic() + self.wait, self.tell
        while True:
            self.check()
            if isinstance(answer := self._try({"ask": what, **details}), dict):
                if "error" in answer:
                    raise CelltideError(answer["error"])
                return answer
            if time.monotonic() > until:
                later = ". The run goes on once it is back, and --resume follows it again"
                raise CelltideError(answer + ("" if what == "submit" else later))
            if tell:
                say(f"Waiting up to {self.wait:g} s: {answer}")
            tell = False
            time.sleep(POLL)

    def close(self) -> None:
        if self.api:
            self.api.close()
        self.api = None


def _follow(session: Session, status: Note, rounds: int, progress: Progress) -> None:
    """Report on the run until it has finished."""
    since: dict[str, float] = {}
    told: set[str] = set()
    others: set[str] = set()
    while not status["finished"]:
        if status["problem"]:
            raise CelltideError(status["problem"])
        progress("Training", status["trained"], rounds)
        away, now = status["away"], time.monotonic()
        since = {site: since.get(site, now) for site in away}
        for site in sorted(told - away.keys()):
            say(f"Site {site} takes part")
        lasting = {site for site in away if now > since[site] + BRIEF}
        for site in sorted(lasting - told) if session.tell else ():
            say(f"Site {site} is away: {away[site]}")
        if new := sorted(set(status["others"]) - others):
            say(f"Logged in, but not among this run's --sites: {listed(new)}")
        told, others = lasting if session.tell else told, others | set(new)
        time.sleep(POLL)
        status = session.ask("status", run=status["run"])


def run_to_end(
    session: Session,
    settings: Settings,
    sites: Sequence[str],
    patience: Patience,
    resume: bool,
    overwrite: bool,
    progress: Progress,
) -> tuple[Note, State]:
    """The coordinator's checkpoint at the end of the run."""
    check_sites(sites)
    ticket = secrets.token_hex(8)
    plan = {"run": ticket, "ticket": ticket, "settings": settings.as_dict(), "sites": sorted(sites)}
    plan |= terms_of(federated(settings)) | asdict(patience)
    status = session.ask("submit", plan=plan, resume=resume, overwrite=overwrite)
    _follow(session, status, settings.rounds, progress)
    content = base64.b64decode(session.ask("fetch", run=status["run"])["checkpoint"])
    with TemporaryDirectory() as scratch:
        (path := Path(scratch) / CHECKPOINT).write_bytes(content)
        plan, state, *_ = load_checkpoint(path)
    assert state
    return plan, state


def attendance(plan: Note, state: State) -> Note:
    """Who took part, beyond what a model's summary says."""
    missed = [site for r in state.ledger for site in (*r.missing, *(r.absent or ()))]
    return {
        "sites": list(state.sites),
        "rounds_missed": {site: missed.count(site) for site in sorted(set(missed))},
        "without_model": sorted(set(state.sites) - set(plan["served"])),
    }


def train(
    kit_folder: Path,
    out: Path,
    settings: Settings,
    sites: Sequence[str] = (),
    patience: Patience | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Note:
    """Train on `sites`, by default all that the kit lists, and save the model in `out`.

    That model knows no cell, and calibrates on the data that it forecasts. Returns its summary.
    """
    kit, patience = load_kit(kit_folder, ADMIN), patience or Patience()
    check_free(out, overwrite)
    with closing(Session(kit, patience.wait, lambda: None, tell=True)) as session:
        plan, state = run_to_end(
            session, settings, sites or kit.sites, patience, resume, overwrite, progress
        )
        model = shared_model(federated(settings), state)
        save_model(model, out, stored_state(state))
        session.ask("fetched", run=plan["run"])
    return {**model.summary(), **attendance(plan, state)}
