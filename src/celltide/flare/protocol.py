"""The messages between the parties, as MessagePack. Each carries its sender's version of celltide.

A run is one training or one update, and is known by a random id.
"""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from celltide.core.errors import DamagedMessageError
from celltide.federation.site import Coverage
from celltide.flare.log import printable
from celltide.flare.options import Timeouts
from celltide.flare.revocations import RevocationList


class Message(msgspec.Struct, frozen=True, tag=True):
    """Its class's name travels with it."""


# From the coordinator to a site


class Greeting(Message, frozen=True):
    """Get ready for a run. `initial` is the digest of the weights that it starts from."""

    run: str
    initial: str
    settings: dict[str, Any]
    site_count: int
    is_update: bool = False
    revocations: RevocationList = RevocationList()


class Task(Message, frozen=True):
    """Do the site's step for `request`."""

    run: str
    initial: str
    request: bytes


# From a site to the coordinator. It sends nothing else, and no `reason` holds anything from data.


class Ready(Message, frozen=True):
    """`has_new_data` is whether its data has changed since the last run that gave it a model."""

    coverage: Coverage
    has_new_data: bool = True


class Uploaded(Message, frozen=True):
    message: bytes


class Refusal(Message, frozen=True):
    """It will not join this run."""

    reason: str


class Unavailable(Message, frozen=True):
    """It cannot take part now, and may later."""

    reason: str


# From the admin to the coordinator


class Submission(Message, frozen=True):
    """The `ticket` lets the coordinator know a submission that is sent again."""

    ticket: str
    sites: tuple[str, ...]
    timeouts: Timeouts


class SubmitTraining(Submission, frozen=True):
    initial: str
    settings: dict[str, Any]
    resume: bool = False
    overwrite: bool = False


class SubmitUpdate(Submission, frozen=True):
    rounds: int | None = None


class GetStatus(Message, frozen=True):
    run: str


class GetCheckpoint(Message, frozen=True):
    run: str


class Acknowledge(Message, frozen=True):
    """The admin has the run's model, so another run may replace it."""

    run: str


# From the coordinator to the admin


class Status(Message, frozen=True):
    run: str
    trained: int  # rounds, of `rounds`
    rounds: int
    finished: bool
    problem: str | None  # why the run has stopped
    away: dict[str, str]  # why each of these sites cannot be asked
    others: list[str]  # logged in, but not among the run's sites


class CheckpointFile(Message, frozen=True):
    content: bytes


class Failure(Message, frozen=True):
    reason: str


SiteRequest = Greeting | Task
SiteReply = Ready | Uploaded | Refusal | Unavailable
AdminRequest = SubmitTraining | SubmitUpdate | GetStatus | GetCheckpoint | Acknowledge
AdminReply = Status | CheckpointFile | Failure


class OtherVersionError(DamagedMessageError):
    """The sender has the version `found` of celltide, whose messages may mean something else."""

    def __init__(self, found: str) -> None:
        self.found = printable(found)
        super().__init__(f"the sender has celltide {self.found}, and this is {own_version()}")


@cache
def own_version() -> str:
    return version("celltide")


def encode(message: Message) -> bytes:
    return msgspec.msgpack.encode((own_version(), message))


def decode(content: bytes, expected: Any) -> Any:
    """The message in `content`, which must be of the type `expected`, or `DamagedMessageError`."""
    if not content:  # the first release sent no bytes, but FLARE's own encoding
        raise OtherVersionError("in an older version")
    try:
        found, body = msgspec.msgpack.decode(content, type=tuple[str, msgspec.Raw])
        if found != own_version():
            raise OtherVersionError(found)
        return msgspec.msgpack.decode(body, type=expected)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DamagedMessageError(f"the message cannot be read: {printable(error)}") from None


def decode_site_reply(content: bytes) -> SiteReply:
    """A reply that cannot be read is a reason to go on without its site."""
    try:
        reply: SiteReply = decode(content, SiteReply)
    except OtherVersionError as error:
        return Refusal(f"it has celltide {error.found}, but the run is for {own_version()}")
    except DamagedMessageError:
        return Unavailable("its answer cannot be read")
    return reply
