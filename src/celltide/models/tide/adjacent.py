"""The adjacent channel: how the hours and days before the origin differed from the usual."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import SATURDAY
from celltide.models.history import History
from celltide.models.tide.days import fading, slots_per_day
from celltide.models.tide.past import RECENT_DAYS, Past

WINDOW_HOURS = (1, 2, 3, 6, 12, 24, 48, 96, 168, 336)


@dataclass(frozen=True)
class Adjacent:
    """One row for each origin. `residual` and `share` have a column for each of `WINDOW_HOURS`."""

    typical: Floats  # the size of the cell's residuals
    level: Floats  # the mean load of a usual day
    floor: Floats  # added to a load before dividing by it
    residual: Floats
    share: Floats  # the residual as a share of the expected load
    rise: Floats  # relative to a day earlier, over the last 3, 6, 12 and 24 hours
    growth: Floats  # of the last day's mean residual over the day before's
    features: Floats


def columns(*hours: int) -> list[int]:
    return [WINDOW_HOURS.index(each) for each in hours]


def soft_log(values: Floats) -> Floats:
    return np.log(values + 0.02)


def _typical_error(past: Past, slots: int) -> Floats:
    """The recent mean size of residuals. A short history leans on its spread and its level."""
    runs, weights = past.runs, fading(7 * slots, RECENT_DAYS * slots)
    size = (np.abs(runs["residual"]) + np.abs(runs["calm"])) @ weights / 2
    level = np.abs(past.days.low / np.where(past.unit > 0, past.unit, 1))[:, 0].astype(np.float32)
    count = past.count[:, 0]
    guess = (0.15 + np.minimum(level, 30) / count**2) / np.maximum(count / slots, 1)
    return ((size + 2 * guess) / (runs["seen"] @ weights + 2))[:, None]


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


def _facts(history: History, past: Past, ends: Ints, size: Floats, repeats: Floats) -> list[Any]:
    """What kind of series this is, how much of it there is, and when it ends."""
    slots, turn = slots_per_day(history), (history.days(ends) % 1 * 2 * np.pi)[:, None]
    above_zero = (past.days.low / np.where(past.unit > 0, past.unit, 1)).astype(np.float32) / size
    return [
        np.arcsinh(np.clip(above_zero, -30, 30)),
        past.days.low >= 0,
        np.log(past.count / slots) / 2,
        np.minimum(past.count / slots, 2),
        np.full(len(ends), np.log(24 / history.per_day) / 2),
        2 * repeats,
        np.sin(turn),
        np.cos(turn),
        history.weekday(past.days.day) >= SATURDAY,
        history.is_holiday(past.days.day),
    ]


def adjacent(history: History, past: Past, ends: Ints, repeats: Floats) -> Adjacent:
    """`repeats` says how well the pattern inside the slots repeats from day to day."""
    slots, runs, usual = slots_per_day(history), past.runs, past.tables["usual"]
    typical, level = _typical_error(past, slots), usual.mean(axis=1, keepdims=True)
    floor = 0.1 * level + 0.5 * typical
    spans = np.maximum(np.round(np.array(WINDOW_HOURS) * slots / 24), 1)
    windows = (np.arange(RECENT_DAYS * slots, 0, -1)[:, None] <= spans).astype(np.float32)
    load, seen = runs["load"], runs["seen"] @ windows
    residual, calm, size = (
        run @ windows / seen for run in (runs["residual"], runs["calm"], np.abs(runs["residual"]))
    )
    expected = np.maximum(load @ windows / seen - residual, 0)
    share = residual / (expected + floor)
    daily = runs["residual"][:, -4 * slots :].reshape(-1, 4, slots).mean(axis=2)
    day_before = daily[:, 2:3]
    growth = (daily[:, 3:] - day_before) / (expected[:, columns(24)] + floor + np.abs(day_before))

    # Against yesterday, which follows a lasting change sooner than a profile does.
    both, within = runs["seen"][:, slots:] * runs["seen"][:, :-slots], windows[slots:, 2:6]
    before, now = (load[:, :-slots] * both) @ within, (load[:, slots:] * both) @ within
    change = np.abs(load[:, slots:] - load[:, :-slots]) * both
    longer = windows[slots:, columns(6, 24, 96)]
    change = (change @ longer + typical) / (both @ longer + 1)
    last_days = np.where(runs["seen"] > 0, load, np.inf)[:, -3 * slots :].reshape(-1, 3, slots)
    troughs = np.nan_to_num(last_days.min(axis=2) - usual.min(axis=1, keepdims=True), posinf=0)
    rise = (now - before) / (before + floor * (both @ within + 1))

    # A holiday that nobody announced: how far the last hours went towards the other kind of day.
    other, within = runs["other"], windows[:, columns(6, 12, 24)]
    towards = (runs["calm"] * other) @ within / (other**2 @ within + 4 * typical**2)

    features = [
        np.arcsinh(calm / typical),
        np.arcsinh(2 * share),
        np.arcsinh(3 * rise),
        np.arcsinh(2 * towards),
        soft_log(change / typical),
        np.arcsinh(2 * troughs / typical),
        soft_log(size[:, columns(2, 6, 24, 48, 168)] / typical) / 2,
        np.arcsinh(runs["residual"][:, -3:-1] / typical),
        np.arcsinh(daily / typical),
        soft_log(expected[:, columns(1, 3, 12)] / (level + 1e-6)),
        (seen / spans)[:, columns(3, 24, 168)],
        *_memory(past, slots),
        *(np.arcsinh(3 * skill) for skill in past.skills),
        soft_log(level / typical) / 2,
        soft_log(usual.std(axis=1, keepdims=True) / typical) / 2,
        *_facts(history, past, ends, level + typical, repeats),
    ]
    stacked = np.column_stack(features).astype(np.float32)
    return Adjacent(typical, level, floor, residual, share, rise, growth, stacked)
