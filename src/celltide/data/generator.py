"""Generated cell traffic, for the shipped prior, the demo and tests. None of it is measured.

A cell is a product of a daily shape, a weekly pattern, a wandering level and noise at several
time scales, with bursts on top. Each cell draws the strength of every part from a wide range.
"""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from celltide.data.grid import DAY, HOUR, Grid
from celltide.data.panel import Panel

Array = NDArray[np.floating]

# For each kind: the hours of its peaks, their heights, and the mean log change at weekends.
KINDS = {
    "residential": ((12.5, 21.0), (0.3, 0.9), 0.05),
    "business": ((11.0, 16.0), (1.3, 1.2), -0.7),
    "transit": ((8.0, 18.0), (1.4, 1.5), -0.3),
}
START = datetime(2026, 1, 5)  # a Monday


class _Draws:
    """Random columns with one row for each cell, and random processes along the time axis."""

    def __init__(self, rng: np.random.Generator, cells: int, hours: Array) -> None:
        self.rng, self.cells, self.hours = rng, cells, hours
        self.step = float(hours[1] - hours[0])
        self.day = (hours // 24).astype(int)
        self.days = int(self.day[-1]) + 1

    def uniform(self, low: float, high: float) -> Array:
        return self.rng.uniform(low, high, (self.cells, 1)).astype(np.float32)

    def spread(self, low: float, high: float) -> Array:
        """Uniform in the logarithm."""
        return np.exp(self.uniform(np.log(low), np.log(high)))

    def chance(self, probability: float) -> NDArray[np.bool_]:
        return self.uniform(0, 1) < probability

    def normal(self, columns: int = 1) -> Array:
        return self.rng.standard_normal((self.cells, columns), np.float32)

    def smooth(self, shocks: Array, steps: Array) -> Array:
        """A first-order autoregression that forgets over `steps` and keeps the shocks' variance."""
        keep = np.exp(-1 / steps[:, 0])
        out = np.ascontiguousarray(shocks.T * np.sqrt(1 - keep**2))
        out[0] = shocks[:, 0]
        for t in range(1, len(out)):
            out[t] += keep * out[t - 1]
        return out.T

    def heavy(self, columns: int) -> Array:
        """Shocks whose tails are heavier than a normal's, by a different amount in each cell."""
        tail = self.uniform(0, 0.6)
        return self.normal(columns) * np.exp(tail * self.normal(columns) - tail**2)

    def daily(self, values: Array) -> Array:
        """Join one value a day by straight lines."""
        share = (self.hours / 24 - self.day).astype(np.float32)
        return values[:, self.day] * (1 - share) + values[:, self.day + 1] * share


def _peak(clock: Array, hour: Array, width: Array) -> Array:
    return np.exp((np.cos((clock - hour) * (np.pi / 12)) - 1) * (12 / np.pi / width) ** 2)


def _wiggle(draw: _Draws, clock: Array, harmonics: int) -> Array:
    """A smooth random function of the time of day, of about unit size."""
    waves = (
        np.cos(clock * (k * np.pi / 12) + draw.uniform(0, 2 * np.pi)) * draw.normal() / k**0.7
        for k in range(1, harmonics + 1)
    )
    return sum(waves, np.zeros((draw.cells, 1), np.float32))


def _week(draw: _Draws, kind: str | None) -> Array:
    """Each cell's mean load, of shape (cells, weekday, quarter hour), with a mean of 1."""
    clock = np.arange(96, dtype=np.float32) / 4
    if kind is None:
        clock = clock + draw.normal() * 0.7 + draw.chance(0.08) * draw.uniform(-9, 9)
        peaks = [
            (draw.uniform(7, 24), draw.spread(0.15, 2) * draw.chance(odds))
            for odds in (1, 0.8, 0.5, 0.3)
        ]
        weekend = np.where(draw.chance(0.35), -draw.spread(0.1, 1.6), draw.normal() * 0.1)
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
    rough = _wiggle(draw, clock, 11) * draw.spread(0.01, 0.12)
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


def _pattern(draw: _Draws, kind: str | None, holidays: NDArray[np.bool_]) -> Array:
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


def _level(draw: _Draws, unrest: Array) -> Array:
    """The log of each cell's level: wandering, growth, steps, and seasons that come and go."""
    n, time = draw.days + 1, draw.hours.astype(np.float32) / 24
    level: Array = draw.smooth(draw.heavy(n), draw.spread(0.4, 4)) * draw.spread(0.01, 0.1) * unrest
    level += draw.smooth(draw.heavy(n), draw.spread(8, 80)) * draw.spread(0.02, 0.25) * unrest
    slope = draw.smooth(draw.heavy(n), draw.spread(1.5, 12)) * draw.spread(0.002, 0.04) * unrest
    slope = slope * draw.chance(0.5) + draw.normal() * 0.002
    level += draw.smooth(slope, np.full((draw.cells, 1), 30.0)) * np.sqrt(15)
    level = draw.daily(level)
    for _ in range(3):
        when, size = draw.uniform(0, draw.days), draw.normal() * draw.spread(0.1, 0.6) * unrest
        ramp = np.where(draw.chance(0.5), 0.01, draw.spread(1, 8))
        back = when + ramp + np.where(draw.chance(0.5), draw.spread(1, 20), np.inf)
        shape = np.clip((time - when) / ramp, 0, 1) - np.clip((time - back) / ramp, 0, 1)
        level += shape * np.clip(size, -2, 2) * draw.chance(draw.days / 280)
    return level


def _drift(draw: _Draws, size: Array) -> Array:
    """The log of changes to the daily shape, each of which lasts some days."""
    clock, drift = draw.hours.astype(np.float32), np.zeros((), np.float32)
    for lasts, strength in (((0.5, 4), (0.15, 0.9)), ((5, 60), (0.15, 1.1))):
        days, each = draw.spread(*lasts), size * draw.spread(*strength) * 0.5
        for k in (1, 2, 3, 5):
            for wave in (np.cos, np.sin):
                amount = draw.smooth(draw.normal(draw.days + 1), days) * each / k**0.6
                drift = drift + draw.daily(amount) * wave(clock * (k * np.pi / 12))
    return drift


def _noise(draw: _Draws, size: Array, pattern: Array) -> Array:
    """The log of the noise: fast, hourly and slow, and relatively larger where load is low."""
    n = len(draw.hours)
    fast = draw.heavy(n) * draw.spread(0.35, 1.2) * draw.step ** -draw.uniform(0, 0.35)
    hourly = draw.smooth(draw.heavy(n), draw.spread(0.6, 4) / draw.step) * draw.spread(0.3, 1.2)
    slow = draw.smooth(draw.heavy(n), draw.spread(4, 30) / draw.step) * draw.spread(0.08, 0.8)
    mood = draw.smooth(draw.normal(draw.days + 1), draw.spread(1, 20)) * draw.uniform(0, 0.3)
    by_hour = _wiggle(draw, draw.hours.astype(np.float32) % 24, 3) * draw.uniform(0, 0.2)
    size = size * np.exp(draw.daily(mood) + by_hour) * pattern ** -draw.uniform(-0.05, 0.45)
    noise = np.minimum(size, 1.2) * (fast + hourly + slow)
    skew = draw.uniform(-0.25, 0.25)
    return np.clip(noise + skew * (np.sqrt(1 + noise**2) - 1), -6, 3.5)


def _bursts(draw: _Draws, size: Array, pattern: Array) -> Array:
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
    draw = _Draws(rng, cells, np.arange(periods * parts) * (period / parts / HOUR))
    pattern = _pattern(draw, kind, np.zeros(draw.days, bool) if holidays is None else holidays)
    size = draw.spread(0.03, 0.6) if kind is None else draw.spread(0.05, 0.15)
    unrest = draw.spread(0.4, 2.5) * (size / 0.15) ** 0.3 * (1 if kind is None else 0.4)
    level = _level(draw, unrest) * (pattern / pattern.max(axis=1, keepdims=True)) ** (
        draw.uniform(0, 0.4) * draw.chance(0.5)
    )
    load = pattern * np.exp(level + _drift(draw, size**0.7 * 0.4) + _noise(draw, size, pattern))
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
    return Panel(ids, ids, Grid(START, period), values)
