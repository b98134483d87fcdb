"""Examples for the peer network, from generated networks."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import compress, count
from typing import NamedTuple

import numpy as np
from prior.recording import launch, put_to_sleep, recorded

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import Calendar
from celltide.data.generator import START
from celltide.data.networks import Networks, networks
from celltide.federation.clustering import cluster
from celltide.models.architecture import Params, Query
from celltide.models.history import History
from celltide.models.named import Named
from celltide.models.neighbours import Neighbours
from celltide.models.probe import probe
from celltide.models.tide.examples import draw_leads, scaled_truth
from celltide.models.tide.features import Features, InputNames
from celltide.models.tide.peers import Alone, absent_inputs, peer_features, peer_inputs
from celltide.settings import Settings

MINUTES = [60] * 14 + [15, 15, 10, 30, 120, 360]
DAYS, ORIGINS, ROWS, LEADS = 63, 8, 96, 10


class PeerExamples(NamedTuple):
    """What the peer network reads, the forecast that it corrects, and what then happened."""

    origin: Floats
    target: Floats
    offsets: Floats
    knots: Floats
    truth: Floats
    weight: Floats


def peer_input_names(base: Params) -> InputNames:
    """All inputs that there are: those of the first generated query that has every role."""
    queries = (query for index in count() for query in generated_queries(0, index))
    history, query, _ = next(
        each
        for each in queries
        if min(each[1].peers.own.max(), each[1].peers.clusters.max(initial=-1)) >= 0
    )
    return peer_features(base, history, query, query.peers, Alone.of(base, history, query)).names


def with_zeros(features: Features, names: InputNames) -> Features:
    """With the inputs of the roles that they leave out, since examples must all be alike."""

    def filled(given: Named, wanted: list[str]) -> Named:
        absent = compress(wanted, absent_inputs(features, wanted))
        return given | dict.fromkeys(absent, np.zeros((), np.float32))

    return Features(
        filled(features.origin, names.origin),
        filled(features.offsets, names.offsets),
        filled(features.context, names.context),
        features.scale,
    )


def peer_examples(
    base: Params, names: InputNames, history: History, query: Query, error_unit: Floats
) -> PeerExamples:
    """Errors count in each row's `error_unit`, which a new cell's own few hours cannot tell."""
    alone = Alone.of(base, history, query)
    features = peer_features(base, history, query, query.peers, alone)
    truth, known = scaled_truth(history, query, alone.ahead)
    weight = np.minimum(alone.ahead.data_scale / error_unit[:, None], 10) * known
    inputs = peer_inputs(with_zeros(features, names), names, alone.hidden)
    return PeerExamples(*inputs, alone.knots, truth, np.nan_to_num(weight))


def generated_queries(seed: int, index: int) -> Iterator[tuple[History, Query, Floats]]:
    """Forecasts in a batch of fresh networks, and the day-to-day change of each one's cell."""
    rng = np.random.default_rng([seed, 1, index])
    period = timedelta(minutes=MINUTES[index % len(MINUTES)])
    per_day = round(timedelta(days=1) / period)
    sizes = np.exp(rng.uniform(np.log(3), np.log(70), 8 if per_day <= 24 else 3)).astype(int)
    holidays = _holidays(rng)
    generated = networks(rng, sizes, DAYS, period, holidays)
    load = _as_recorded(rng, generated, per_day)
    first_day = (START - START.replace(year=1970, day=1)).days
    announced = first_day + np.flatnonzero(holidays & (rng.random() < 0.6))
    calendar = Calendar(holidays=tuple(announced.tolist()))
    clusters = _clusters(rng, History(load, START, period, calendar), generated.network)

    for _ in range(ORIGINS):
        end = int(rng.integers(8 * per_day, (DAYS - 4) * per_day))
        values, young = _with_ages(rng, load, generated.network, end, per_day)
        history = History(values, START, period, calendar)
        known = ~np.isnan(values[:, max(end - 7 * per_day, 0) : end]).all(axis=1)
        odds = known * np.where(young, 1.5, 1) / np.sqrt(sizes[generated.network])
        rows = rng.choice(len(odds), min(ROWS, known.sum()), replace=False, p=odds / odds.sum())
        first = np.isnan(values).all(axis=0).argmin()
        history = replace(history, values=values[:, first:], start=START + int(first) * period)
        cells = np.arange(len(load))
        near = Neighbours(history, generated.network, cells, generated.site, clusters)
        found = near.at(end - first).peers(rows)
        if found is None:
            continue
        _make_some_stale(rng, found.curves.values, found.own, per_day)
        leads = np.tile(draw_leads(rng, history, 1, LEADS), (len(rows), 1))
        query = Query(rows, np.full(len(rows), end - first), leads, found)
        around = load[rows, max(end - 14 * per_day, 0) : end + 4 * per_day]
        change = np.abs(around[:, per_day:] - around[:, :-per_day])
        with np.errstate(invalid="ignore"):
            unit = np.nansum(change, axis=1) / (change == change).sum(axis=1)
        yield history, query, np.where(unit > 0, unit, np.nan)


def _holidays(rng: np.random.Generator) -> np.ndarray:
    """Single days, and now and then several in a row."""
    flags = rng.random(DAYS) < 0.035
    for start in np.flatnonzero(flags & (rng.random(DAYS) < 0.3)):
        flags[start : start + rng.integers(2, 6)] = True
    return flags


def _as_recorded(rng: np.random.Generator, generated: Networks, per_day: int) -> Floats:
    """Most networks report most cells cleanly. Some are standardised as a whole."""
    load, total = generated.load, generated.network.max() + 1
    untidy_share = rng.random(total) ** 3
    untidy = rng.random(len(load)) < untidy_share[generated.network]
    load[untidy] = recorded(rng, load[untidy], per_day)
    standardised = (rng.random(total) < 0.1)[generated.network]
    load[standardised] -= np.nanmean(load[standardised], axis=1, keepdims=True)
    return load


def _clusters(rng: np.random.Generator, history: History, network: Ints) -> Ints:
    """FedMIC's clusters in each network, from its first weeks."""
    early = replace(history, values=history.values[:, : round(21 * history.per_day)])
    probes = np.stack([probe(early.take(slice(row, row + 1))) for row in range(len(network))])
    found = [cluster(probes[network == each], Settings()) for each in np.unique(network)]
    return np.concatenate(found)


def _with_ages(
    rng: np.random.Generator, load: Floats, network: Ints, end: int, per_day: int
) -> tuple[Floats, np.ndarray]:
    """The loads, with from two days to eight weeks of history, and some younger or sleeping."""
    values = load.copy()
    days = 2 * 28 ** rng.random() ** 0.6
    values[:, : max(end - int(days * per_day), 0)] = np.nan
    sleeping_share = rng.random(network.max() + 1) * (rng.random(network.max() + 1) < 0.12)
    for row in np.flatnonzero(rng.random(len(load)) < sleeping_share[network]):
        put_to_sleep(rng, values[row], end, per_day)
    young = rng.random(len(load)) < 0.2
    for row in np.flatnonzero(young):
        age = rng.uniform(0, 3) if rng.random() < 0.6 else 0.04 * 400 ** rng.random()
        launch(rng, values[row], end - 1 - int(age * per_day), per_day)
    return values, young


def _make_some_stale(rng: np.random.Generator, curves: Floats, own: Ints, per_day: int) -> None:
    """At a real site, the federation's curves end at their last refresh. Its own never do."""
    if rng.random() < 0.15:
        stale = min(int(2 * per_day * rng.random() ** 2) + 1, curves.shape[1] // 3)
        shared = np.setdiff1d(np.arange(len(curves)), own)
        trimmed = curves[shared, : curves.shape[1] - stale]
        curves[shared[~np.isnan(trimmed).all(axis=1)], curves.shape[1] - stale :] = np.nan
