"""What the coordinator stores of a run beside its state, and the file that holds both."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from celltide.core.errors import CelltideError
from celltide.federation.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from celltide.federation.methods import Method
from celltide.federation.state import State, UpdateOutcome
from celltide.flare.agreement import agreed_method, initial_digest, weights_digest
from celltide.flare.protocol import Submission, own_version
from celltide.settings import Settings


class RunRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The fields' names are stored, so a new field needs a default."""

    # What the admin submitted
    run: str
    ticket: str  # of the last submission, which may have resumed the run
    version: str
    initial: str  # `initial_digest`, which all parties must share
    weights: str = ""  # `weights_digest`, which a later version must share to update the model
    settings: dict[str, Any]
    sites: tuple[str, ...]
    deadline: float
    wait: float
    is_update: bool = False
    update_rounds: int | None = None

    # What has come of it
    problem: str | None = None  # why it has stopped
    served: tuple[str, ...] = ()  # the sites that have the final model
    fetched: bool = False  # whether the admin has it
    outcome: UpdateOutcome | None = None  # of a finished update, unless no site had new data

    def changed(self, **fields: Any) -> "RunRecord":
        return msgspec.structs.replace(self, **fields)

    def method(self, party: str = "the coordinator") -> Method:
        """The run's method, if `party`, which is this process, can go on with the run."""
        if self.version != own_version():
            raise CelltideError(
                f"{party} has celltide {own_version()}, but the run is for {self.version}"
            )
        return agreed_method(Settings.stored(self.settings), self.initial, party)


def new_record(submission: Submission, settings: Settings) -> RunRecord:
    """The record of a run that starts now, on this build of celltide."""
    return RunRecord(
        run=submission.ticket,
        ticket=submission.ticket,
        version=own_version(),
        initial=initial_digest(settings),
        weights=weights_digest(settings),
        settings=settings.as_dict(),
        sites=tuple(sorted(submission.sites)),
        deadline=submission.timeouts.deadline,
        wait=submission.timeouts.wait,
    )


class StoredRun(NamedTuple):
    """A run has no `state` until its sites have gathered."""

    record: RunRecord
    state: State | None = None

    @property
    def finished(self) -> bool:
        return self.state is not None and self.state.finished

    @classmethod
    def load(cls, path: Path) -> "StoredRun":
        checkpoint = load_checkpoint(path)
        try:
            return cls(msgspec.convert(checkpoint.about, RunRecord), checkpoint.state)
        except msgspec.ValidationError:
            raise CelltideError(f"{path} is not a coordinator's checkpoint") from None

    def save(self, path: Path) -> None:
        save_checkpoint(path, Checkpoint(msgspec.to_builtins(self.record), self.state, {}, {}))
