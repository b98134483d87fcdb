"""A site's step: (request bytes, its own state) -> (upload bytes, its next state)."""

import zlib
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from celltide.codecs import with_feedback
from celltide.core.arrays import Floats
from celltide.core.errors import CelltideError
from celltide.core.spans import format_span
from celltide.federation.messages import (
    Request,
    Stage,
    Upload,
    broadcast_codec,
    pack_upload,
    unpack_request,
)
from celltide.federation.methods import Method, Site
from celltide.models.architecture import Params, Vector


@dataclass(frozen=True)
class SiteState:
    """What a site remembers within one run.

    `error` is what the codec left out of the upload for `round`. It is carried forward only once
    a request confirms that the upload was used; if not, the site goes back to `carried`.
    """

    round: int = -1
    error: Vector | None = None
    carried: Vector | None = None
    own: Params | None = None  # the weights of a site that trains alone
    share: float = 0.0  # of the last upload's coding error that `error` holds, for the ledger


def site_rng(seed: int, run: int, round: int, name: str) -> np.random.Generator:
    return np.random.default_rng([seed, run, round, zlib.crc32(name.encode())])


@lru_cache(maxsize=4)
def received(method: Method, payload: bytes) -> Params:
    """The weights in a broadcast payload."""
    if not payload:
        return method.initial
    change = broadcast_codec(method.settings).decode(payload, method.layout.size)
    return method.layout.unflatten(method.start + change)


def _scores(method: Method, site: Site, candidates: list[Params]) -> Floats:
    """Only ratios of losses leave the site."""
    start, *others = method.architecture.validate([method.initial, *candidates], site.history)
    return np.array(others) / start - 1 if start > 0 else np.zeros(0)


def _change(method: Method, site: Site, params: Params, rng: np.random.Generator) -> Vector | None:
    """What local training adds to `params`, unless it has nothing to learn from or diverges."""
    trained = method.architecture.train(params, site.history, rng)
    change = method.layout.flatten(trained) - method.layout.flatten(params)
    return change if change.any() and np.isfinite(change).all() else None


def _pilot(method: Method, site: Site, rng: np.random.Generator) -> bytes:
    if method.pilot:
        return method.pilot(site).astype("<f4" if method.shares_data else "<f2").tobytes()
    change = _change(method, site, method.initial, rng)
    return b"" if change is None else method.codec.encode(change, rng)


def _train(
    method: Method, site: Site, request: Request, carried: Vector | None, rng: np.random.Generator
) -> tuple[Upload, SiteState]:
    params = received(method, request.weights[0])
    scores = _scores(method, site, [params]) if request.measure else ()
    if (change := _change(method, site, params, rng)) is None:
        return Upload(request.round, b"", scores), SiteState(request.round, carried, carried)
    residual = np.zeros_like(change) if carried is None else carried
    payload, error, share = with_feedback(method.codec, change, residual, rng)
    state = SiteState(request.round, error if error.any() else None, carried, share=share)
    return Upload(request.round, payload, scores), state


def site_step(
    method: Method, site: Site, message: bytes, state: SiteState
) -> tuple[bytes, SiteState]:
    """Answer one request. `method` is `method_of` the settings in the request."""
    request, accepted = unpack_request(message)
    settings = request.settings
    if request.period != site.history.period:
        raise CelltideError(
            f"site {site.name} has periods of {format_span(site.history.period)}, but the "
            f"federation's are {format_span(request.period)}"
        )
    if settings.country or settings.holidays:
        site = replace(
            site, history=site.history.with_holidays(settings.country, settings.holidays)
        )
    rng = site_rng(settings.seed, request.run, request.round, site.name)
    upload = Upload(request.round)
    if request.stage is Stage.PILOT:
        upload = Upload(request.round, _pilot(method, site, rng))
    elif request.stage is Stage.VALIDATE:
        new, *others = (received(method, payload) for payload in request.weights)
        halfway = {name: (new[name] + method.initial[name]) / 2 for name in new}
        upload = Upload(request.round, b"", _scores(method, site, [halfway, new, *others]))
    elif request.stage is Stage.TRAIN and method.aggregator:
        carried = state.error if accepted == state.round else state.carried
        upload, state = _train(method, site, request, carried if settings.feedback else None, rng)
    elif request.stage is Stage.TRAIN:
        state = SiteState(
            own=method.architecture.train(state.own or method.initial, site.history, rng)
        )
    return pack_upload(upload), state
