"""The bytes that cross the wire. Every message ends in a CRC-32 and starts with its version."""

import json
import struct
import zlib
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from celltide.codecs import Codec, make_codec
from celltide.core.arrays import Floats
from celltide.core.errors import CelltideError, DamagedMessageError
from celltide.settings import Settings

VERSION = 1
_REQUEST = struct.Struct("<BiI")  # version, the site's last accepted round, length of the header
_UPLOAD = struct.Struct("<BHB")  # version, round, number of scores


class Stage(StrEnum):
    PILOT = "pilot"
    TRAIN = "train"
    VALIDATE = "validate"
    DONE = "done"


@dataclass(frozen=True)
class Request:
    """What the coordinator asks of every chosen site in one round.

    `weights` are broadcast payloads, each the change from the architecture's initial weights. An
    empty one means no change. `run` counts updates since the first training.
    """

    stage: Stage
    run: int
    round: int
    settings: Settings
    period: timedelta
    weights: tuple[bytes, ...] = ()
    measure: bool = False
    trust: float = 1.0


@dataclass(frozen=True)
class Upload:
    """A site's answer. `scores` are validation losses relative to the initial weights', less 1."""

    round: int
    payload: bytes = b""
    scores: ArrayLike = ()


def broadcast_codec(settings: Settings) -> Codec:
    return make_codec("none" if settings.codec == "none" else "deadzone", settings.broadcast_rate)


def _sealed(body: bytes) -> bytes:
    return body + struct.pack("<I", zlib.crc32(body))


def _unsealed(message: bytes, head: struct.Struct) -> tuple[tuple[int, ...], bytes]:
    if len(message) < head.size + 4 or _sealed(message[:-4]) != message:
        raise DamagedMessageError("the checksum does not match")
    version, *numbers = head.unpack_from(message)
    if version != VERSION:
        raise DamagedMessageError(f"the message has version {version}, not {VERSION}")
    return tuple(numbers), message[head.size : -4]


@lru_cache(maxsize=8)
def pack_request(request: Request, accepted: int = -1) -> bytes:
    """`accepted` is the last round from which this site's update was used."""
    header = vars(request) | {
        "settings": {k: v for k, v in vars(request.settings).items() if v != getattr(Settings, k)},
        "period": request.period.total_seconds(),
        "weights": [len(payload) for payload in request.weights],
    }
    text = zlib.compress(json.dumps(header, separators=(",", ":")).encode())
    return _sealed(_REQUEST.pack(VERSION, accepted, len(text)) + text + b"".join(request.weights))


@lru_cache(maxsize=8)
def unpack_request(message: bytes) -> tuple[Request, int]:
    (accepted, length), body = _unsealed(message, _REQUEST)
    try:
        header = json.loads(zlib.decompressobj().decompress(body[:length], 1 << 20))
        edges = np.cumsum([length, *header["weights"]])
        header["weights"] = tuple(body[edges[i] : edges[i + 1]] for i in range(len(edges) - 1))
        header["stage"], header["settings"] = Stage(header["stage"]), Settings(**header["settings"])
        header["period"] = timedelta(seconds=header["period"])
        return Request(**header), accepted
    except (CelltideError, ValueError, TypeError, KeyError, zlib.error) as error:
        raise DamagedMessageError(f"the request cannot be read: {error}") from None


def pack_upload(upload: Upload) -> bytes:
    scores = np.clip(upload.scores, -1, 1e4).astype("<f2")
    head = _UPLOAD.pack(VERSION, upload.round % 2**16, len(scores))
    return _sealed(head + scores.tobytes() + upload.payload)


def unpack_upload(message: bytes, round: int, longest: int) -> tuple[bytes, Floats]:
    """The payload and scores of an upload for `round` that is at most `longest` bytes."""
    if len(message) > longest:
        raise DamagedMessageError(f"the upload has {len(message)} bytes, over the limit {longest}")
    (its_round, count), body = _unsealed(message, _UPLOAD)
    if its_round != round % 2**16 or len(body) < 2 * count:
        raise DamagedMessageError("the upload is not for this round")
    return body[2 * count :], np.frombuffer(body, "<f2", count).astype(np.float64)
