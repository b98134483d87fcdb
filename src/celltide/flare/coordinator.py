"""The coordinator between runs: what the admin can ask of it. It holds one run at a time."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from celltide.core.errors import CelltideError, DamagedMessageError
from celltide.flare.agreement import check_settings, weights_digest
from celltide.flare.driver import RunDriver
from celltide.flare.kits import check_sites, common_name
from celltide.flare.log import say
from celltide.flare.protocol import (
    Acknowledge,
    AdminReply,
    AdminRequest,
    CheckpointFile,
    Failure,
    GetCheckpoint,
    Status,
    Submission,
    SubmitTraining,
    SubmitUpdate,
    decode,
    encode,
)
from celltide.flare.record import RunRecord, StoredRun, new_record
from celltide.flare.revocations import RevocationList
from celltide.flare.roster import Connections
from celltide.settings import Settings

CURRENT = "checkpoint.safetensors"  # the present run
EARLIER = "earlier.safetensors"  # the last finished run before it, which an update goes on from


class Logins(Connections, Protocol):
    def logged_in(self) -> set[str]:
        """The names in the certificates of all sites that are logged in."""


class Coordinator:
    """Keeps its runs in the folder `state`.

    Each request is safe to repeat, since the admin cannot tell whether it or the reply was lost.
    """

    def __init__(
        self,
        state: Path,
        connections: Logins,
        revocations: Callable[[], RevocationList] = RevocationList,
    ) -> None:
        self._current = state / CURRENT
        self._earlier = state / EARLIER
        self._connections = connections
        self._revocations = revocations
        self._lock = threading.Lock()
        self._driver: RunDriver | None = None
        if self._current.exists():
            self._driver = self._driver_of(StoredRun.load(self._current))

    def start(self) -> None:
        """Go on with the stored run, if there is one."""
        if self._driver:
            self._driver.start()

    def answer(self, message: bytes) -> bytes:
        """The reply to one message from the admin."""
        with self._lock:
            try:
                return encode(self._reply(decode(message, AdminRequest)))
            except (CelltideError, DamagedMessageError, OSError) as error:
                return encode(Failure(str(error)))

    def _reply(self, request: AdminRequest) -> AdminReply:
        if isinstance(request, Submission):
            check_sites(request.sites)
            if self._driver and self._driver.run.record.ticket == request.ticket:
                return self._status(self._driver)
            if isinstance(request, SubmitUpdate):
                return self._status(self._update(request))
            return self._status(self._train(request))
        if not self._driver or self._driver.run.record.run != request.run:
            raise CelltideError("the coordinator no longer has this run")
        if isinstance(request, GetCheckpoint):
            return CheckpointFile(self._current.read_bytes())
        if isinstance(request, Acknowledge):
            self._driver.save(fetched=True)
        return self._status(self._driver)

    def _status(self, driver: RunDriver) -> Status:
        record, state = run = driver.run
        members = {common_name(site) for site in record.sites}
        return Status(
            run=record.run,
            trained=state.trained if state else 0,
            rounds=state.rounds if state else 0,
            finished=run.finished,
            problem=record.problem,
            away=driver.away,
            others=sorted(self._connections.logged_in() - members),
        )

    def _train(self, request: SubmitTraining) -> RunDriver:
        settings = Settings.stored(request.settings)
        check_settings(settings)
        record = new_record(request, settings).changed(initial=request.initial)
        record.method()  # refuses an admin whose build differs
        old = self._driver
        if old and _is_at_stake(old.run):
            if request.resume:
                return self._resume(old, record)
            if not (request.overwrite or old.run.record.fetched):
                held = (
                    "a model that nobody has fetched" if old.run.finished else "an unfinished run"
                )
                raise CelltideError(
                    f"the coordinator holds {held}; use `resume`, or `overwrite` to start again"
                )
        return self._replace_run(StoredRun(record))

    def _resume(self, old: RunDriver, wanted: RunRecord) -> RunDriver:
        record = old.run.record
        record.method()  # refuses a run that another version began
        differ = [name for name, value in wanted.settings.items() if record.settings[name] != value]
        if wanted.sites != record.sites:
            differ.append("sites")
        if differ:
            names = ", ".join(f"`{name}`" for name in differ)
            raise CelltideError(
                f"cannot resume: the coordinator's run has other settings ({names}); "
                "give the same ones, or start again with `overwrite`"
            )
        if not record.problem and (record.deadline, record.wait) == (wanted.deadline, wanted.wait):
            return old
        old.cancel()  # before its state is read, which can change until then
        record = old.run.record.changed(
            ticket=wanted.ticket, deadline=wanted.deadline, wait=wanted.wait, problem=None
        )
        return self._replace_run(StoredRun(record, old.run.state))

    def _update(self, request: SubmitUpdate) -> RunDriver:
        """Follow an update that is under way. One that has stopped is dropped for a new one."""
        old = self._driver
        if old and not old.run.finished:
            if old.run.record.is_update and not old.run.record.problem:
                return old
            if not old.run.record.is_update and _is_at_stake(old.run):
                raise CelltideError(
                    "the coordinator holds an unfinished training; finish it with "
                    "`celltide federation train` and `resume`"
                )
        earlier = old.run if old and old.run.finished else self._load_earlier()
        settings = Settings.stored(earlier.record.settings)
        if earlier.record.weights != weights_digest(settings):
            raise CelltideError(
                f"the model was trained by a celltide ({earlier.record.version}) that started from "
                "other weights; train it again"
            )
        if request.rounds is not None:
            settings.changed(rounds=request.rounds)  # refuses too many
        record = new_record(request, settings).changed(is_update=True, update_rounds=request.rounds)
        return self._replace_run(StoredRun(record))

    def _replace_run(self, run: StoredRun) -> RunDriver:
        old, self._driver = self._driver, None
        try:
            if old:
                old.cancel()
                if old.run.finished and old.run.record.run != run.record.run:
                    old.run.save(self._earlier)
            run.save(self._current)
        finally:  # if the disk is full, the old run is still on it
            if self._current.exists():
                self._driver = self._driver_of(StoredRun.load(self._current))
                self._driver.start()
        assert self._driver
        kind = "Update" if run.record.is_update else "Training"
        say(f"{kind} {run.record.run} {'goes on' if run.state else 'starts'}")
        return self._driver

    def _driver_of(self, run: StoredRun) -> RunDriver:
        needs_earlier = run.record.is_update and not run.finished
        earlier = self._load_earlier() if needs_earlier else None
        return RunDriver(run, self._current, self._connections, earlier, self._revocations)

    def _load_earlier(self) -> StoredRun:
        if not self._earlier.exists():
            raise CelltideError(
                "the coordinator holds no model to update; run `celltide federation train` first"
            )
        return StoredRun.load(self._earlier)


def _is_at_stake(run: StoredRun) -> bool:
    """Nothing is lost with a run that stopped before its first round."""
    return run.state is not None or not run.record.problem
