"""The model on its way down to the sites."""

from functools import lru_cache

import numpy as np

from celltide.codecs import Codec, make_codec
from celltide.federation.methods import Method
from celltide.federation.state import State
from celltide.models.architecture import Params, Vector
from celltide.settings import CompressionSettings


def broadcast_codec(settings: CompressionSettings) -> Codec:
    return make_codec("none" if settings.codec == "none" else "deadzone", settings.broadcast_rate)


def broadcast(method: Method, change: Vector) -> bytes:
    """The payload for one model. It stands alone, so a site need not have seen earlier rounds."""
    if not change.any():
        return b""
    return broadcast_codec(method.settings).encode(change, np.random.default_rng(0))


@lru_cache(maxsize=4)
def received(method: Method, payload: bytes) -> Params:
    """The weights in a broadcast payload."""
    if not payload:
        return method.initial
    change = broadcast_codec(method.settings).decode(payload, method.layout.size)
    return method.layout.unflatten(method.start + change)


def final_weights(method: Method, state: State) -> list[Params]:
    """Each of the coordinator's models as the last broadcast delivers it."""
    method = method.at(state.period)
    return [received(method, broadcast(method, change)) for change in state.changes]
