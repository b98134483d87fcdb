"""The network's inputs for each (cell, origin, lead): the paper's two channels, widened."""

from typing import NamedTuple

import numpy as np

from celltide.models.architecture import Query
from celltide.models.history import Floats, History, Ints
from celltide.models.tide.past import (
    RECENT_DAYS,
    SATURDAY,
    Past,
    blur,
    fading,
    look_back,
    slots_per_day,
)

DAWN = 4.5 / 24  # where one day of traffic ends and the next begins
LONGEST_LEAD_DAYS = 14  # further leads are told to the network as this one


class Inputs(NamedTuple):
    """A forecast is `centre + scale * output`. Arrays are (rows, leads, ...) unless noted."""

    origin: Floats  # (rows, features): what all leads of an origin share
    target: Floats
    offsets: Floats  # rival forecasts less the centre, in units of `scale`; the network mixes them
    centre: Floats
    scale: Floats
    weight: Floats  # `scale` over the cell's typical error, so that losses add up across cells


def _log(values: Floats) -> Floats:
    return np.log(values + 0.02)


class _Targets:
    """Reads tables and runs at the times that are being forecast."""

    def __init__(self, history: History, past: Past, leads: Ints) -> None:
        self.slots = slots_per_day(history)
        self.width = history.per_day / self.slots
        self.rows = np.arange(len(leads))[:, None]
        ahead = (leads + 0.5) / self.width - 0.5
        self.ahead = np.floor(ahead + 1e-6).astype(int)
        self.share = None if self.width == 1 else (ahead - self.ahead).astype(np.float32)
        self.slot = past.slot[:, None] + self.ahead
        self.days = [past.day[:, None] + (self.slot + i) // self.slots for i in (0, 1)]
        self.in_table = [self.rows * self.slots + (self.slot + i) % self.slots for i in (0, 1)]
        self.in_week = [
            (self.rows * 7 + history.weekday(day)) * self.slots + (self.slot + i) % self.slots
            for i, day in enumerate(self.days)
        ]

    def _between(self, values: Floats, sides: list[Ints]) -> Floats:
        left = values.take(sides[0])
        return left if self.share is None else left + (values.take(sides[1]) - left) * self.share

    def table(self, table: Floats) -> Floats:
        return self._between(table, self.in_table if table.ndim == 2 else self.in_week)

    def earlier(self, run: Floats, days: int, times: int) -> Floats:
        """The run at the target's time of day, the `times`-th latest multiple of `days` ago."""
        cycle, length = days * self.slots, run.shape[1]
        first = self.rows * length + length - times * cycle
        return self._between(run, [first + (self.ahead + i) % cycle for i in (0, 1)])


def _typical_error(past: Past, slots: int) -> Floats:
    """The recent mean size of residuals. A short history leans on its spread and its level."""
    runs, weights = past.runs, fading(7 * slots, RECENT_DAYS * slots)
    size = (np.abs(runs["residual"]) + np.abs(runs["calm"])) @ weights / 2
    level = np.abs(past.low / np.where(past.span > 0, past.span, 1))[:, 0].astype(np.float32)
    count = past.count[:, 0]
    guess = (0.15 + np.minimum(level, 30) / count**2) / np.maximum(count / slots, 1)
    return ((size + 2 * guess) / (runs["seen"] @ weights + 2))[:, None]


def _within_slots(past: Past, at: _Targets, leads: Ints) -> tuple[list[Floats], Floats, Floats]:
    """What slot means hide: offsets from the latest periods and from a fixed pattern, the size of
    the noise inside each slot, and how well that pattern repeats."""
    rows, zero = len(leads), np.zeros((len(leads), 1), np.float32)
    if at.width <= 1:
        return [zero] * 3, zero, zero
    per_slot, last = round(at.width), past.runs["load"][:, -1:]
    slope = np.take_along_axis(
        past.tables["usual"], (past.slot[:, None] + np.array([-2, 0])) % at.slots, 1
    )
    latest = []
    for count in (1, max(per_slot // 2, 1)):
        trend = (slope[:, 1:] - slope[:, :1]) / 4 * (1 - count / per_slot)
        latest.append(np.nanmean(past.raw[:, -count:], axis=1, keepdims=True) - last - trend)
    per_day = round(at.width * at.slots)
    days = past.raw[:, -RECENT_DAYS * per_day :]
    bend = np.zeros_like(days)
    bend[:, 1:-1] = days[:, 1:-1] - (days[:, :-2] + days[:, 2:]) / 2
    bend = bend.reshape(rows, RECENT_DAYS, per_day)
    seen = ~np.isnan(bend)
    bend = np.where(seen, bend, 0)
    count = seen.sum(axis=1, dtype=np.float32) + 1
    size, pattern = np.abs(bend).sum(axis=1) / count, bend.sum(axis=1) / count
    odd, even = bend[:, ::2].sum(axis=1), bend[:, 1::2].sum(axis=1)
    repeats = 2 * (odd * even).sum(axis=1) / ((odd**2 + even**2).sum(axis=1) + 1e-9)
    size = (size @ blur(per_day, 1.0))[at.rows, leads % per_day]
    return [*latest, pattern[at.rows, leads % per_day]], size, repeats[:, None]


def _memory(past: Past, slots: int) -> list[Floats]:
    """How long residuals last: their autocorrelation from an hour to a week, and their shape."""
    calm, seen = past.runs["calm"], past.runs["seen"]
    calm = calm * fading(20 * slots, calm.shape[1])
    energy = np.einsum("nt,nt->n", calm, calm) + 1e-12
    lags = [max(round(hours * slots / 24), 1) for hours in (1, 2, 4, 8, 12, 21, 24, 48, 96, 168)]
    memory = [np.einsum("nt,nt->n", calm[:, k:], calm[:, :-k]) / energy for k in lags]
    residual, count = past.runs["residual"], seen.sum(axis=1)
    size = np.abs(residual).sum(axis=1) + 1e-6
    return [
        *(2 * m for m in memory),
        np.log(np.einsum("nt,nt->n", residual, residual) * count / size**2 + 1),
        4 * ((residual > 0).sum(axis=1, dtype=np.float32) / count - 0.5),
        np.abs(np.diff(residual, axis=1)).sum(axis=1) / size,
        2 * ((past.runs["load"] < 1e-4) * seen).sum(axis=1) / count,
    ]


def inputs(history: History, query: Query) -> Inputs:
    """Inputs that do not change when a cell's values are multiplied by a positive number."""
    ends = history.last_seen(query.cells, query.ends) + 1
    leads = query.leads + (query.ends - ends)[:, None]
    past = look_back(history, query.cells, ends)
    at = _Targets(history, past, leads)
    slots, tables, runs = at.slots, past.tables, past.runs
    near, wide = blur(slots, 1.0), blur(slots, 2.0)
    typical = _typical_error(past, slots)

    def mean_size(name: str, smoothing: Floats) -> Floats:
        weight = tables[f"{name}_weight"] @ smoothing
        return at.table((tables[name] @ smoothing + typical) / (weight + 1))

    kind, extra = past.by_weekday["kind"], past.by_weekday["extra"]
    centre, usual = at.table(kind), at.table(tables["usual"])
    detail, noise, repeats = _within_slots(past, at, leads)
    size, new_size = mean_size("size", near), mean_size("new_size", wide)
    scale = 0.4 * size + 0.4 * new_size + 0.2 * typical + 0.3 * noise

    # Adjacent: the latest residuals, as they are and as a share of the expected load.
    hours = np.array([1, 2, 3, 6, 12, 24, 48, 96, 168, 336])
    spans = np.maximum(np.round(hours * slots / 24), 1)
    windows = (np.arange(RECENT_DAYS * slots, 0, -1)[:, None] <= spans).astype(np.float32)
    seen = runs["seen"] @ windows
    residual = runs["residual"] @ windows / seen
    calm = runs["calm"] @ windows / seen
    recent_size = np.abs(runs["residual"]) @ windows / seen
    expected = np.maximum(runs["load"] @ windows / seen - residual, 0)
    floor = 0.1 * tables["usual"].mean(axis=1, keepdims=True) + 0.5 * typical
    share = residual / (expected + floor)
    load = runs["load"]
    step = (load[:, -1:] - load[:, -2:-1]) * runs["seen"][:, -2:-1]
    day_ago = slice(-slots - 1, -slots)
    since_yesterday = (load[:, -1:] - load[:, day_ago]) * runs["seen"][:, day_ago]
    daily = (runs["residual"][:, -4 * slots :].reshape(-1, 4, slots)).mean(axis=2)
    growth = (daily[:, 3:] - daily[:, 2:3]) / (expected[:, 5:6] + floor + np.abs(daily[:, 2:3]))

    # The same against yesterday, which follows a lasting change sooner than a profile does.
    both = runs["seen"][:, slots:] * runs["seen"][:, :-slots]
    before = (load[:, :-slots] * both) @ windows[slots:, 2:6]
    pairs = both @ windows[slots:, 2:6]
    rise = ((load[:, slots:] * both) @ windows[slots:, 2:6] - before) / (
        before + floor * (pairs + 1)
    )
    smoothed = (runs["residual"].reshape(-1, slots) @ wide).reshape(load.shape)
    yesterday = np.maximum(centre + at.earlier(smoothed, 1, 1), 0) + floor

    # A holiday that nobody announced: how far the last hours went towards the other kind of day.
    other = runs["other"]
    towards = (
        (runs["calm"] * other) @ windows[:, 3:6] / (other**2 @ windows[:, 3:6] + 4 * typical**2)
    )
    other_kind = (
        at.table(np.where(np.arange(7)[:, None] < SATURDAY, kind[:, 6:], kind[:, :1])) - centre
    )

    # Periodic: other profiles, apart from their level, and residuals at this time on earlier days.
    level = tables["usual"].mean(axis=1, keepdims=True)

    def level_of(table: Floats) -> Floats:
        return table.mean(axis=1, keepdims=True) + floor

    def shape_of(table: Floats) -> Floats:
        return (table + floor) * ((level + floor) / level_of(table)) - floor - tables["usual"]

    long, fast, median = (shape_of(tables[name]) for name in ("long", "fast", "week1"))
    offsets = [
        usual - centre,
        *(at.table(shape) for shape in (long, long @ near, fast, fast @ near, median)),
        *(
            (level_of(tables[name]) / (level + floor) - 1) * (centre + floor)
            for name in ("long", "fast", "week1")
        ),
        *(at.table(tables[name]) - usual for name in ("plain", "week0", "week2")),
        *(at.table(tables[f"rank{i}"] - tables["rank2"]) for i in (0, 1, 3, 4)),
        at.table(shape_of(tables["rank2"])),
        at.table(tables["rank2"] @ near - tables["usual"] @ near),
        at.table(tables["days_residual"]),
        at.table(tables["days_residual"] @ wide),
        at.table(kind @ wide) - at.table(tables["usual"] @ wide),
        at.table(tables["usual"] @ near) - usual,
        at.table(np.roll(kind, 1, axis=2) - np.roll(kind, -1, axis=2)) / 2,
        at.table(extra),
        at.table(extra @ wide),
        at.table(extra @ blur(slots, 6.0)),
        other_kind,
        *(at.earlier(runs["residual"], *lag) for lag in ((1, 1), (1, 2), (7, 1))),
        *(at.earlier(smoothed, *lag) for lag in ((1, 1), (1, 2), (7, 1), (7, 2))),
        (at.earlier(load, 1, 1) - centre * at.earlier(runs["seen"], 1, 1)),
        *(residual[:, i, None] for i in (0, 1, 3, 5)),
        *(share[:, i, None] * (centre + floor) for i in (0, 2, 3, 4, 5, 6, 7, 8, 9)),
        *(rise[:, i, None] * yesterday for i in (0, 2, 3)),
        growth * (centre + floor),
        load[:, -1:] - centre,
        level - centre,
        step,
        since_yesterday,
        *detail,
    ]

    lead_days = np.minimum((leads + 1) / history.per_day, LONGEST_LEAD_DAYS).astype(np.float32)
    when = history.days(ends[:, None] + leads + 0.5)
    day, turn = np.floor(when).astype(int), (when % 1 * 2 * np.pi).astype(np.float32)
    weekday = history.weekday(day)
    last_rest = history.weekday(past.day)[:, None] >= SATURDAY
    context = [
        np.log(lead_days * 24) / 2 - 1,
        np.exp(-lead_days * 12),
        np.exp(-lead_days * 3),
        1 / (leads + 1).astype(np.float32),
        np.cos(lead_days * np.float32(2 * np.pi)),
        *(wave(k * turn) for k in (1, 2) for wave in (np.sin, np.cos)),
        *(weekday == d for d in (0, 4, 5, 6)),
        history.is_holiday(day),
        (weekday >= SATURDAY) != last_rest,
        np.floor(when - DAWN) == np.floor(history.days(ends) - DAWN)[:, None],
        np.log(scale / typical),
        np.log(new_size / size),
        np.log(mean_size("size", blur(slots, 0.1)) / size),
        noise / scale,
        _log(centre / scale) / 2,
        _log(centre / (level + 1e-6)),
        np.log1p(at.table(tables["count"])) / 2,
        np.log(at.table(past.by_weekday["kind_weight"])) / 2,
        np.log(at.table(past.by_weekday["weekday_weight"])),
        at.earlier(runs["seen"], 1, 1),
        at.earlier(runs["seen"], 7, 1),
    ]

    unit = np.where(past.span > 0, past.span, np.where(past.count > 1, 0, np.abs(past.low)))
    above_zero = (past.low / np.where(unit > 0, unit, 1)).astype(np.float32) / (level + typical)
    origin_turn = (history.days(ends) % 1 * 2 * np.pi)[:, None]
    origin = np.column_stack(
        [
            np.arcsinh(calm / typical),
            np.arcsinh(2 * share),
            np.arcsinh(3 * rise),
            np.arcsinh(2 * towards),
            _log(recent_size[:, [1, 3, 5, 6, 8]] / typical) / 2,
            np.arcsinh(runs["residual"][:, -3:-1] / typical),
            np.arcsinh(daily / typical),
            _log(expected[:, [0, 2, 4]] / (level + 1e-6)),
            seen[:, [2, 5, 8]] / spans[[2, 5, 8]],
            *_memory(past, slots),
            *(np.arcsinh(3 * skill) for skill in past.skills),
            _log(level / typical) / 2,
            _log(tables["usual"].std(axis=1, keepdims=True) / typical) / 2,
            np.arcsinh(np.clip(above_zero, -30, 30)),
            past.low >= 0,
            np.log(past.count / slots) / 2,
            np.minimum(past.count / slots, 2),
            np.full(len(ends), np.log(24 / history.per_day) / 2),
            2 * repeats,
            np.sin(origin_turn),
            np.cos(origin_turn),
            last_rest,
            history.is_holiday(past.day),
        ]
    ).astype(np.float32)

    # Filled feature by feature, which is far quicker than writing across the last axis.
    count = len(offsets)
    target = np.empty((count + len(context), *leads.shape), np.float32)
    for column, values in zip(target, [*offsets, *context], strict=True):
        column[:] = values
    mixed = np.clip(target[:count] / scale, -40, 40)
    np.arcsinh(mixed, out=target[:count])
    return Inputs(
        origin,
        np.moveaxis(target, 0, -1),
        np.moveaxis(mixed, 0, -1),
        past.low + past.span * centre,
        unit * scale,
        scale / typical,
    )
