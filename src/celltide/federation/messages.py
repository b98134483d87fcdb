"""The bytes that cross the wire. Every message starts with its version and ends in a CRC-32."""

import struct
import zlib
from datetime import datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from celltide.core.arrays import Floats
from celltide.core.calendar import Calendar
from celltide.core.errors import CelltideError, DamagedMessageError
from celltide.models.curves import Curves
from celltide.settings import LARGEST_GROUP, Settings

VERSION = 2
_UPLOAD_HEAD = struct.Struct("<HB")  # the round's last 16 bits, and the number of scores
_CHECKSUM = struct.Struct("<I")

Count = Annotated[int, Meta(ge=0, lt=2**31)]
Positive = Annotated[int, Meta(ge=1, lt=2**31)]
LocalTime = Annotated[datetime, Meta(tz=False)]


class Stage(StrEnum):
    """What a round is for, in the order of a run."""

    PILOT = "pilot"
    TRAIN = "train"
    VALIDATE = "validate"
    CURVES = "curves"
    DONE = "done"


class Phase(StrEnum):
    """The exchanges of a round with masks, in their order. Any other round has only `NUMBERS`."""

    KEYS = "keys"
    NUMBERS = "numbers"
    CONFIRM = "confirm"
    UNMASK = "unmask"


class Member(msgspec.Struct, frozen=True, array_like=True):
    name: str
    advert: bytes  # its signed public keys


class Group(msgspec.Struct, frozen=True):
    """The sites whose numbers are added up. The sum is read only if `fewest` of them are in it."""

    members: tuple[Member, ...]
    size: Annotated[int, Meta(ge=1, le=2 * LARGEST_GROUP)]  # that the numbers have room for
    fewest: Positive
    masked: bool
    cluster: int = -1  # that it stands for


class Window(msgspec.Struct, frozen=True):
    """The `length` periods before `end` that a counter's curve covers."""

    counter: str
    end: LocalTime
    length: Positive


class PackedCurves(msgspec.Struct, frozen=True):
    """One counter's `Curves`, with their shares as float16."""

    counter: str
    start: LocalTime
    shares: bytes
    sites: tuple[Positive, ...]

    @classmethod
    def of(cls, counter: str, start: datetime, shares: Floats, sites: list[int]) -> "PackedCurves":
        return cls(counter, start, shares.astype("<f2").tobytes(), tuple(sites))

    def unpacked(self, period: timedelta) -> Curves:
        if not self.sites or len(self.shares) % (2 * len(self.sites)):
            raise DamagedMessageError("the curves are not all of one length")
        shares = np.frombuffer(self.shares, "<f2").reshape(len(self.sites), -1)
        bounded = np.clip(shares.astype(np.float32), 0, 1)
        return Curves(self.start, period, bounded, np.array(self.sites))


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the coordinator asks of a site.

    `weights` are broadcast payloads, each the change from the architecture's initial weights. An
    empty one means no change.
    """

    stage: Stage
    run: Count  # counts updates since the first training
    round: Count
    settings: Settings
    period: timedelta
    weights: tuple[bytes, ...] = ()
    calendar: Calendar = Calendar()
    measure: bool = False  # also score the weights, for the ledger
    trust: Annotated[float, Meta(ge=0, le=1)] = 1.0
    accepted: int = -1  # the last round from which this site's update was used
    seen_until: LocalTime | None = None  # in an update: where the earlier training's data ended

    # For a sum.
    phase: Phase = Phase.NUMBERS
    group: Group | None = None
    survivors: tuple[Count, ...] = ()  # by their place in the group
    signatures: tuple[bytes, ...] = ()  # of each survivor, on the list of survivors
    typical: tuple[Annotated[float, Meta(ge=1e-12, le=1e12)], ...] = ()  # see `State`
    turns: Positive = 1  # training rounds over which a site spreads its privacy budget
    window: Window | None = None

    packed_curves: tuple[PackedCurves, ...] = ()  # with the final model

    @property
    def curves(self) -> dict[str, Curves]:
        """The network's curves, by counter."""
        return {each.counter: each.unpacked(self.period) for each in self.packed_curves}


class Upload(msgspec.Struct, frozen=True):
    """A site's answer. `scores` are validation losses relative to the initial weights', less 1."""

    round: int
    payload: bytes = b""
    scores: tuple[float, ...] = ()


def sealed(body: bytes) -> bytes:
    """`body` between the version and the checksum."""
    versioned = bytes([VERSION]) + body
    return versioned + _CHECKSUM.pack(zlib.crc32(versioned))


def unsealed(message: bytes) -> bytes:
    """The inverse of `sealed`."""
    versioned, checksum = message[: -_CHECKSUM.size], message[-_CHECKSUM.size :]
    if not versioned or _CHECKSUM.pack(zlib.crc32(versioned)) != checksum:
        raise DamagedMessageError("the checksum does not match")
    if versioned[0] != VERSION:
        raise DamagedMessageError(f"the message has version {versioned[0]}, not {VERSION}")
    return versioned[1:]


# A request is two MessagePack maps in a list: the few keywords of its settings, and its other
# fields. The first is the same throughout a run, so it is made and checked once.
_PARTS = msgspec.msgpack.Decoder(tuple[msgspec.Raw, dict[str, Any]])


@lru_cache(maxsize=4)
def _packed_settings(settings: Settings) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(settings.keywords()))


@lru_cache(maxsize=4)
def _unpacked_settings(packed: bytes) -> Settings:
    return Settings(**msgspec.msgpack.decode(packed, type=dict[str, Any]))


@lru_cache(maxsize=16)
def pack_request(request: Request) -> bytes:
    bare = msgspec.structs.replace(request, settings=None)
    return sealed(msgspec.msgpack.encode((_packed_settings(request.settings), bare)))


@lru_cache(maxsize=16)
def unpack_request(message: bytes) -> Request:
    """The request in `message`, or `DamagedMessageError`."""
    try:
        packed, fields = _PARTS.decode(unsealed(message))
        settings = _unpacked_settings(bytes(packed))
        request = msgspec.convert(fields | {"settings": {}}, Request)
    except (msgspec.MsgspecError, CelltideError, UnicodeError, RecursionError) as error:
        raise DamagedMessageError(f"the request cannot be read: {error}") from None
    weekend = set(request.calendar.weekend)
    if not (weekend and weekend < set(range(7))):
        raise DamagedMessageError("the request's weekend is not some days of the week")
    return msgspec.structs.replace(request, settings=settings)


def pack_upload(upload: Upload) -> bytes:
    scores = np.clip(upload.scores, -1, 1e4).astype("<f2").tobytes() if len(upload.scores) else b""
    head = _UPLOAD_HEAD.pack(upload.round % 2**16, len(upload.scores))
    return sealed(head + scores + upload.payload)


def unpack_upload(message: bytes, round: int, longest: int) -> Upload:
    """The upload in `message`, if it is for `round` and has at most `longest` bytes."""
    if len(message) > longest:
        raise DamagedMessageError(f"the upload has {len(message)} bytes, over the limit {longest}")
    body = unsealed(message)
    try:
        its_round, count = _UPLOAD_HEAD.unpack_from(body)
        scores = struct.unpack_from(f"<{count}e", body, _UPLOAD_HEAD.size)
    except struct.error:
        raise DamagedMessageError("the upload is cut short") from None
    if its_round != round % 2**16:
        raise DamagedMessageError("the upload is not for this round")
    return Upload(round, body[_UPLOAD_HEAD.size + 2 * count :], scores)
