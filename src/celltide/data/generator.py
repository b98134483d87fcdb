"""Generated cell traffic, for the shipped prior, the demo and tests. None of it is measured.

A cell is a product of a daily shape, a weekly pattern, a wandering level and noise at several
time scales, with bursts on top. Each cell draws the strength of every part from a wide range.
"""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from celltide.core.counters import Counter
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.panel import Panel
from celltide.data.draws import Array, Draws

# For each kind: the hours of its peaks, their heights, and the mean log change at weekends.
KINDS = {
    "residential": ((12.5, 21.0), (0.3, 0.9), 0.05),
    "business": ((11.0, 16.0), (1.3, 1.2), -0.7),
    "transit": ((8.0, 18.0), (1.4, 1.5), -0.3),
}
START = datetime(2026, 1, 5)  # a Monday


def _peak(clock: Array, hour: Array, width: Array) -> Array:
    return np.exp((np.cos((clock - hour) * (np.pi / 12)) - 1) * (12 / np.pi / width) ** 2)


def _wiggle(draw: Draws, clock: Array, harmonics: int) -> Array:
    """A smooth random function of the time of day, of about unit size."""
    waves = (
        np.cos(clock * (k * np.pi / 12) + draw.uniform(0, 2 * np.pi)) * draw.normal() / k**0.7
        for k in range(1, harmonics + 1)
    )
    return sum(waves, np.zeros((draw.cells, 1), np.float32))


def _week(draw: Draws, kind: str | None) -> Array:
    """Each cell's mean load, of shape (cells, weekday, quarter hour), with a mean of 1."""
    clock = np.arange(96, dtype=np.float32) / 4
    if kind is None:
        clock = clock + draw.normal() * 0.7 + draw.chance(0.08) * draw.uniform(-9, 9)
        peaks = [
            (draw.uniform(7, 24), draw.spread(0.15, 2) * draw.chance(odds))
            for odds in (1, 0.8, 0.5, 0.3)
        ]
        weekend = np.where(draw.chance(0.3), -draw.spread(0.1, 1.6), draw.normal() * 0.13 + 0.04)
        weekly = draw.spread(0.15, 1.3)
    else:
        hours, heights, change = KINDS[kind]
        peaks = [
            (hour + draw.normal() * 0.4, height * draw.spread(0.8, 1.25))
            for hour, height in zip(hours, heights, strict=True)
        ]
        weekend, weekly = change * draw.spread(0.7, 1.4), draw.spread(0.2, 0.6)
    narrowest, widest = (0.7, 4) if kind is None else (1.2, 2.2)
    widths = [draw.spread(narrowest, widest) for _ in peaks]
    night = draw.spread(0.01, 0.7) if kind is None else draw.spread(0.06, 0.25)
    trough, length, edge = draw.uniform(3, 4.8), draw.uniform(1.8, 4.2), draw.uniform(1, 2.5)
    rough = _wiggle(draw, clock, 11) * draw.spread(0.005, 0.12)
    late, rest_wiggle = weekly * draw.uniform(0, 1.6), _wiggle(draw, clock, 4) * weekly * 0.12
    rest_peaks = [np.exp(weekly * draw.normal() * 0.4 + weekend) for _ in peaks]
    saturday, own = draw.uniform(0.3, 1.1), draw.spread(0.005, 0.1) * weekly
    days = []
    for rest in (0, 0, 0, 0, draw.uniform(-0.05, 0.15), saturday, 1):
        away = np.abs((clock - trough - rest * late + 12) % 24 - 12)
        awake = 1 - np.exp(-((away / length) ** (2 * edge)))
        busy = np.exp(rest * weekend * 0.6) + sum(
            height * change**rest * _peak(clock, hour, width)
            for (hour, height), width, change in zip(peaks, widths, rest_peaks, strict=True)
        )
        variation = rough + rest * rest_wiggle + own * (_wiggle(draw, clock, 4) + draw.normal())
        days.append((night + awake * busy) * np.exp(variation))
    week = np.stack(days, axis=1)
    if kind is None:
        early = draw.chance(0.05)[:, 0]  # a weekend of Friday and Saturday
        week[early] = np.roll(week[early], -1, axis=1)
        event = _peak(clock, draw.uniform(7, 24), draw.spread(0.6, 3)) * draw.spread(0.2, 2)
        week[np.arange(draw.cells), draw.rng.integers(7, size=draw.cells)] *= (
            1 + event * draw.chance(0.12)
        )
    return week / week.mean(axis=(1, 2), keepdims=True)


def _pattern(draw: Draws, kind: str | None, holidays: NDArray[np.bool_]) -> Array:
    """The week laid along the time axis. Holidays look like Sundays, more or less."""
    week = _week(draw, kind)
    weekday = np.broadcast_to(np.arange(draw.days) % 7, (draw.cells, draw.days))
    local = draw.rng.random((draw.cells, draw.days)) < draw.spread(0.002, 0.04) * (kind is None)
    off = local | (holidays[: draw.days] & draw.chance(0.9))
    days = np.take_along_axis(week, np.where(off, 6, weekday)[..., None], axis=1)
    days *= np.exp(off * (draw.normal() * 0.12 + draw.normal(draw.days) * 0.1))[..., None]
    flat, at = days.reshape(draw.cells, -1), (draw.hours + draw.step / 2) * 4 - 0.5
    left = np.clip(at.astype(int), 0, flat.shape[1] - 2)
    share = np.clip(at - left, 0, 1).astype(np.float32)
    return flat[:, left] * (1 - share) + flat[:, left + 1] * share


def _level(draw: Draws, unrest: Array, seasonal: bool) -> Array:
    """The log of each cell's level: wandering, growth, steps, and seasons that come and go."""
    n, time = draw.days + 1, draw.hours.astype(np.float32) / 24
    swell = np.exp(draw.smooth(draw.normal(n), draw.spread(4, 20)) * draw.uniform(0, 0.7)) * unrest
    level: Array = draw.smooth(draw.heavy(n) * swell, draw.spread(0.4, 3)) * draw.spread(
        0.007, 0.07
    )
    level += draw.smooth(draw.heavy(n) * swell, draw.spread(10, 100)) * draw.spread(0.02, 0.25)
    slope = draw.smooth(draw.heavy(n) * swell, draw.spread(2, 12)) * draw.spread(0.0015, 0.045)
    slope = slope * draw.chance(0.5) + draw.normal() * 0.002
    level += draw.smooth(slope, np.full((draw.cells, 1), 30.0)) * np.sqrt(15)
    level = draw.daily(level)
    weather = draw.heavy(n) * swell * draw.spread(0.004, 0.06)  # lasts from one dawn to the next
    level += weather[:, (draw.hours + 19.5).astype(int) // 24]
    for _ in range(4):
        when, size = draw.uniform(0, draw.days), (draw.normal() + 0.4) * draw.spread(0.1, 0.6)
        ramp = np.where(draw.chance(0.4), 0.01, draw.spread(1, 10))
        back = when + ramp + np.where(draw.chance(0.5), draw.spread(2, 30), np.inf)
        shape = np.clip((time - when) / ramp, 0, 1) - np.clip((time - back) / ramp, 0, 1)
        level += shape * np.clip(size * unrest, -2, 2) * draw.chance(draw.days / 250)
    if seasonal:  # resorts, campuses and new cells fill up over days, and empty again more slowly
        when, rise = draw.uniform(0, 30), draw.spread(3, 10)
        since = (time + when) % (cycle := rise * draw.uniform(3, 6))
        season = np.minimum(since / rise, 1) * np.minimum((cycle - since) / (cycle - 1.5 * rise), 1)
        level += season * draw.spread(0.4, 2) * draw.chance(0.15)
    return 4 * np.tanh(level / 4)


def _drift(draw: Draws, size: Array, pattern: Array) -> Array:
    """The log of changes to the daily shape: habits at some hour, and how quiet the nights are."""
    n, per_day = draw.days + 1, round(24 / draw.step)
    clock = draw.hours[:per_day].astype(np.float32)
    hours = draw.uniform(0, 3) + np.arange(0, 24, 3) + draw.normal(8) * 0.7
    habits = _peak(
        clock, hours[..., None], (draw.spread(0.8, 2.5) * np.exp(draw.normal(8) * 0.3))[..., None]
    )
    habits -= habits.mean(axis=2, keepdims=True) * draw.uniform(0.3, 1)[..., None]
    amounts: Array = np.zeros((draw.cells, n, 9), np.float32)
    for lasts, strength in (((0.5, 3), (0.15, 0.8)), ((6, 60), (0.25, 1.4))):
        days, each = draw.spread(*lasts), size * draw.spread(*strength)
        for part in range(9):
            amounts[..., part] += draw.smooth(draw.heavy(n), days) * each
    today, tomorrow = (
        (amounts[:, i : i + n - 1, :8] @ habits).reshape(draw.cells, -1) for i in (0, 1)
    )
    share = (draw.hours / 24 - draw.day).astype(np.float32)
    quiet = np.maximum(-np.log(pattern), 0) * draw.uniform(0, 0.6)
    return today * (1 - share) + tomorrow * share + quiet * draw.daily(amounts[..., 8])


def _noise(draw: Draws, size: Array, pattern: Array) -> Array:
    """A factor of fast, hourly and slow noise, relatively larger where load is low.

    Quiet cells sum many users, so their noise is also smoother. Its skew runs from a normal's to
    a log-normal's.
    """
    n = len(draw.hours)
    fast = draw.heavy(n) * draw.spread(0.15, 1.6) * size**0.3 * draw.step ** -draw.uniform(0, 0.4)
    hourly = draw.smooth(draw.heavy(n), draw.spread(0.5, 4) / draw.step) * draw.spread(0.4, 1.3)
    slow = draw.smooth(draw.heavy(n), draw.spread(3, 16) / draw.step) * draw.spread(0.06, 0.7)
    inertia = draw.spread(0.15, 1.5) / draw.step
    keep = np.exp(-1 / inertia)
    lasting = draw.smooth(hourly + slow, inertia) * ((1 - keep) / (1 + keep)) ** 0.35
    mood = draw.smooth(draw.normal(draw.days + 1), draw.spread(1, 20)) * draw.uniform(0, 0.25)
    by_hour = _wiggle(draw, draw.hours.astype(np.float32) % 24, 3) * draw.uniform(0, 0.2)
    size = size * np.exp(draw.daily(mood) + by_hour) * pattern ** -draw.uniform(0, 0.5)
    noise = np.clip(np.minimum(size, 1.4) * (fast + lasting), -8, 5)
    power = draw.uniform(0.05, 0.9)  # of the right tail; the left one always flattens towards 0
    return np.where(noise > 0, (1 + power * np.abs(noise)) ** (1 / power), np.exp(noise))


def _bursts(draw: Draws, size: Array, pattern: Array) -> Array:
    """Short spikes and longer events, in units of the cell's mean load."""
    total = np.zeros_like(pattern)
    for per_day, hours, height in (((0.05, 3), (0.1, 0.8), 2.0), ((0.01, 0.3), (1, 4), 2.5)):
        odds = draw.spread(*per_day) * draw.chance(0.6) * (draw.step / 24)
        starts = draw.rng.random(pattern.shape, np.float32) < odds * pattern ** draw.uniform(0, 1.5)
        shocks = np.zeros_like(pattern)
        shocks[starts] = draw.rng.lognormal(0, 0.8, int(starts.sum()))
        steps = draw.spread(*hours) / draw.step
        burst = draw.smooth(shocks, steps) / np.sqrt(1 - np.exp(-2 / steps))
        total += burst * (size + 0.05) * draw.spread(0.4, 2.5) * height
    return total


def traffic(
    rng: np.random.Generator,
    cells: int,
    days: int,
    period: timedelta,
    kind: str | None = None,
    holidays: NDArray[np.bool_] | None = None,
) -> Array:
    """Loads of shape (cells, periods) from a Monday's midnight, around 1 in size.

    `kind` is one of `KINDS`; without it, shapes and noise range far more widely. `holidays` flags
    each day.
    """
    parts = -(-period // HOUR)
    periods = days * DAY // period
    draw = Draws(rng, cells, np.arange(periods * parts) * (period / parts / HOUR))
    pattern = _pattern(draw, kind, np.zeros(draw.days, bool) if holidays is None else holidays)
    size = draw.spread(0.03, 0.8) if kind is None else draw.spread(0.05, 0.15)
    unrest = draw.spread(0.4, 2.5) * (size / 0.15) ** 0.3 * (1 if kind is None else 0.4)
    if kind is None:  # resorts, campuses, new cells
        unrest *= np.where(draw.chance(0.15), draw.spread(2, 6), 1).astype(np.float32)
    level = _level(draw, unrest, kind is None) * (pattern / pattern.max(axis=1, keepdims=True)) ** (
        draw.uniform(0, 0.4) * draw.chance(0.5)
    )
    drift = 0.32 * size**0.7 * unrest**0.5
    load = (
        pattern
        * _noise(draw, size, pattern)
        * np.exp(level + np.clip(_drift(draw, drift, pattern), -3, 3))
    )
    load += _bursts(draw, size, pattern) * np.exp(level)
    return load.reshape(cells, periods, parts).mean(axis=2, dtype=np.float32)


def generate(
    cells: int,
    days: int,
    period: timedelta = HOUR,
    seed: int = 0,
    holidays: tuple[date, ...] = (),
) -> Panel:
    """A generated network whose cells take the `KINDS` in turn, and are named after them."""
    rng, kinds = np.random.default_rng(seed), list(KINDS)
    off = np.isin(np.arange(days), [(day - START.date()).days for day in holidays])
    values = np.empty((cells, days * DAY // period), np.float32)
    block = len(kinds) * max(1_000_000 // values.shape[1], 1)
    for first in range(0, cells, block):
        for turn, kind in enumerate(kinds):
            rows = values[first + turn : first + block : len(kinds)]
            if len(rows):
                size = rng.lognormal(5, 0.7, (len(rows), 1))
                rows[:] = traffic(rng, len(rows), days, period, kind, off) * size
    ids = pl.Series("unique_id", [f"{i:06}-{kinds[i % len(kinds)]}" for i in range(cells)])
    return Panel(ids, ids, Grid(START, period), (Counter("y", values),))
