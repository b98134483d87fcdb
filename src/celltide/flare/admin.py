"""The admin's side: submit a training or an update, follow it, and fetch its model."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import msgspec

from celltide.core.errors import CelltideError, DamagedMessageError
from celltide.core.progress import Progress, silent
from celltide.core.wording import listed
from celltide.flare.agreement import check_settings, initial_digest
from celltide.flare.internals import AdminSession
from celltide.flare.kits import Kit, Role, check_sites, load_kit
from celltide.flare.log import say
from celltide.flare.models import save_shared_model
from celltide.flare.options import Timeouts
from celltide.flare.process import warn_of_expiry
from celltide.flare.protocol import (
    Acknowledge,
    AdminRequest,
    CheckpointFile,
    Failure,
    GetCheckpoint,
    GetStatus,
    OtherVersionError,
    Status,
    SubmitTraining,
    SubmitUpdate,
    decode,
    encode,
    own_version,
)
from celltide.flare.record import StoredRun
from celltide.flare.revocations import Revocations
from celltide.flare.tls import why_unreachable
from celltide.forecasting.folder import check_free
from celltide.forecasting.training import shared_model
from celltide.settings import Settings

POLL = 0.2  # seconds
BRIEF_ABSENCE = 5.0  # seconds for which a site may be away without a word

Reply = TypeVar("Reply", Status, CheckpointFile)


class Attendance(msgspec.Struct, frozen=True):
    """Who took part in a run, beyond what a model's summary says."""

    sites: list[str]
    rounds_missed: dict[str, int]
    without_model: list[str]

    @classmethod
    def of(cls, run: StoredRun) -> "Attendance":
        assert run.state
        missed: Counter[str] = Counter()
        for entry in run.state.ledger:
            missed.update({*entry.missing, *(entry.absent or ())})
        without_model = set(run.state.sites) - set(run.record.served)
        return cls(list(run.state.sites), dict(sorted(missed.items())), sorted(without_model))


class Admin:
    """A session with the coordinator, which outlasts its being gone for up to `wait` seconds.

    `check` is called before each attempt, and raises if waiting is in vain. A `quiet` admin does
    not report whom it is waiting for.
    """

    def __init__(
        self, kit: Kit, wait: float, check: Callable[[], None] = lambda: None, quiet: bool = False
    ) -> None:
        self._kit = kit
        self._wait = wait
        self._check = check
        self._say: Callable[[str], None] = (lambda _: None) if quiet else say
        self._revocations = Revocations(kit)
        self._session: AdminSession | None = None

    def run(
        self, submission: SubmitTraining | SubmitUpdate, progress: Progress = silent
    ) -> StoredRun:
        """Submit a run, and return it once it has finished."""
        check_sites(submission.sites)
        status = self._ask(submission, Status)
        self._follow(status, progress)
        with TemporaryDirectory() as scratch:
            path = Path(scratch) / "checkpoint"
            path.write_bytes(self._ask(GetCheckpoint(status.run), CheckpointFile).content)
            return StoredRun.load(path)

    def acknowledge(self, run: StoredRun) -> None:
        """Let another run replace this one."""
        self._ask(Acknowledge(run.record.run), Status)

    def close(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    def _follow(self, status: Status, progress: Progress) -> None:
        report = _AbsenceReport(self._say)
        while not status.finished:
            if status.problem:
                raise CelltideError(status.problem)
            progress("Training", status.trained, max(status.rounds, 1))
            report.update(status)
            time.sleep(POLL)
            status = self._ask(GetStatus(status.run), Status)

    def _ask(self, request: AdminRequest, expected: type[Reply]) -> Reply:
        try:
            reply: Reply | Failure = decode(self._deliver(request), expected | Failure)
        except OtherVersionError as error:
            raise CelltideError(
                f"the coordinator has celltide {error.found}, and the admin {own_version()}"
            ) from None
        except DamagedMessageError as error:
            raise CelltideError(f"the coordinator's reply is damaged: {error}") from None
        if isinstance(reply, Failure):
            raise CelltideError(reply.reason)
        return reply

    def _deliver(self, request: AdminRequest) -> bytes:
        """Send `request` until a reply comes."""
        until = time.monotonic() + self._wait
        reported = False
        while True:
            self._check()
            reason = None if self._session else why_unreachable(self._kit, self._revocations)
            reply = None if reason else self._send(encode(request))
            if reply is not None:
                return reply
            reason = reason or (
                f"the coordinator at {self._kit.address} does not answer, or this kit is revoked"
            )
            if time.monotonic() > until:
                if not isinstance(request, SubmitTraining | SubmitUpdate):
                    reason += ". The run goes on once it is back"
                raise CelltideError(reason)
            if not reported:
                self._say(f"Waiting up to {self._wait:g} s: {reason}")
                reported = True
            time.sleep(POLL)

    def _send(self, message: bytes) -> bytes | None:
        """One attempt, which logs in if need be."""
        logged_in = self._session is not None
        if self._session is None:
            self._session = AdminSession(self._kit, self._revocations)
            logged_in = self._session.open()
        reply = self._session.send(message) if logged_in else None
        if reply is None:
            self.close()
        return reply


class _AbsenceReport:
    """Says once that a site stays away or is back, and who is logged in without being asked."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._away_since: dict[str, float] = {}
        self._reported_away: set[str] = set()
        self._reported_others: set[str] = set()

    def update(self, status: Status) -> None:
        now = time.monotonic()
        self._away_since = {site: self._away_since.get(site, now) for site in status.away}
        lasting = {site for site, since in self._away_since.items() if now > since + BRIEF_ABSENCE}
        for site in sorted(self._reported_away - lasting):
            self._say(f"Site {site} takes part")
        for site in sorted(lasting - self._reported_away):
            self._say(f"Site {site} is away: {status.away[site]}")
        self._reported_away = lasting
        if others := sorted(set(status.others) - self._reported_others):
            self._say(f"Logged in, but not among this run's sites: {listed(others)}")
            self._reported_others.update(others)


def training(
    settings: Settings,
    sites: Sequence[str],
    timeouts: Timeouts,
    resume: bool = False,
    overwrite: bool = False,
) -> SubmitTraining:
    """What to submit for a training."""
    check_settings(settings)
    initial = initial_digest(settings)
    return SubmitTraining(
        _ticket(), tuple(sites), timeouts, initial, settings.as_dict(), resume, overwrite
    )


def train(
    kit_folder: Path,
    out: Path,
    settings: Settings,
    sites: Sequence[str] = (),
    timeouts: Timeouts = Timeouts(),  # noqa: B008  (frozen)
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train with `settings`, save the model in `out`, and return its summary and the attendance.

    `sites` are by default all that the admin's kit lists. With `resume`, the coordinator's last
    run is followed, fetched or taken up again. With `overwrite`, it and a model in `out` give way.
    The model knows no cell, and calibrates on the data that it forecasts.
    """
    kit = load_kit(kit_folder, Role.ADMIN)
    check_free(out, overwrite)
    submission = training(settings, sites or kit.sites, timeouts, resume, overwrite)
    return _run_and_save(kit, submission, out, progress)[1]


def update(
    kit_folder: Path,
    out: Path | None = None,
    rounds: int | None = None,
    sites: Sequence[str] = (),
    timeouts: Timeouts = Timeouts(),  # noqa: B008  (frozen)
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train the coordinator's last model a few more `rounds`, on the sites' latest files.

    The weights change unless they validate worse, and the network's curves are refreshed. Every
    site gets the model, and `out` a copy. Returns what `train` does, and the `outcome`: adopted,
    rejected or, if no site has new data, unchanged.
    """
    kit = load_kit(kit_folder, Role.ADMIN)
    if out:
        check_free(out, overwrite=True)
    submission = SubmitUpdate(_ticket(), tuple(sites or kit.sites), timeouts, rounds)
    run, facts = _run_and_save(kit, submission, out, progress)
    if run.record.outcome:
        return facts | msgspec.to_builtins(run.record.outcome)
    nothing_sent = {"uplink_bytes": 0, "downlink_bytes": 0, "rounds_missed": {}}
    return facts | nothing_sent | {"outcome": "unchanged"}


def _run_and_save(
    kit: Kit, submission: SubmitTraining | SubmitUpdate, out: Path | None, progress: Progress
) -> tuple[StoredRun, dict[str, Any]]:
    warn_of_expiry(kit)
    with closing(Admin(kit, submission.timeouts.wait)) as admin:
        run = admin.run(submission, progress)
        assert run.state
        method = run.record.method("the admin")
        if out:
            save_shared_model(method, run.state, out)
        admin.acknowledge(run)
    summary = shared_model(method, run.state).summary()
    return run, {**summary, **msgspec.to_builtins(Attendance.of(run))}


def _ticket() -> str:
    return secrets.token_hex(8)
