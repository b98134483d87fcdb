"""The regular part of generated traffic: each cell's mean load through the week."""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Flags, Floats
from celltide.core.calendar import SUNDAY
from celltide.data.draws import Draws

QUARTERS = 96  # of an hour, in a day


class LandUse(NamedTuple):
    peak_hours: tuple[float, ...]
    peak_heights: tuple[float, ...]
    weekend: float  # the mean change of the load's logarithm


KINDS = {
    "residential": LandUse((12.5, 21.0), (0.3, 0.9), 0.05),
    "business": LandUse((11.0, 16.0), (1.3, 1.2), -0.7),
    "transit": LandUse((8.0, 18.0), (1.4, 1.5), -0.3),
}


class _Habits(NamedTuple):
    """A column of each for the cells, and a list of columns for what each peak has."""

    clock: Floats  # the hours of a day, as the cell keeps them
    peak_hours: list[Floats]
    peak_heights: list[Floats]
    peak_widths: list[Floats]
    weekend: Floats
    weekly: Floats  # how much the days of the week differ
    night: Floats  # the load that is left at night


def peak(clock: Floats, hour: Floats, width: Floats) -> Floats:
    """A bell around `hour` that wraps round the day. Its height is 1."""
    return np.exp((np.cos((clock - hour) * (np.pi / 12)) - 1) * (12 / np.pi / width) ** 2)


def wiggle(draw: Draws, clock: Floats, harmonics: int) -> Floats:
    """A smooth random function of the time of day, of about unit size."""
    total: Floats = np.zeros((draw.cells, 1), np.float32)
    for harmonic in range(1, harmonics + 1):
        phase = draw.uniform(0, 2 * np.pi)
        wave = np.cos(clock * (harmonic * np.pi / 12) + phase)
        total = total + wave * draw.normal() / harmonic**0.7
    return total


def _any_habits(draw: Draws) -> _Habits:
    clock = np.arange(QUARTERS, dtype=np.float32) / 4 + draw.normal() * 0.7
    clock = clock + draw.chance(0.08) * draw.uniform(-9, 9)  # as if in another time zone
    hours, heights = [], []
    for odds in (1, 0.8, 0.5, 0.3):
        hours.append(draw.uniform(7, 24))
        heights.append(draw.spread(0.15, 2) * draw.chance(odds))
    weekend = np.where(draw.chance(0.3), -draw.spread(0.1, 1.6), draw.normal() * 0.13 + 0.04)
    weekly = draw.spread(0.15, 1.3)
    widths = [draw.spread(0.7, 4) for _ in hours]
    return _Habits(clock, hours, heights, widths, weekend, weekly, draw.spread(0.01, 0.7))


def _habits_of(draw: Draws, use: LandUse) -> _Habits:
    clock = np.arange(QUARTERS, dtype=np.float32) / 4
    hours, heights = [], []
    for hour, height in zip(use.peak_hours, use.peak_heights, strict=True):
        hours.append(hour + draw.normal() * 0.4)
        heights.append(height * draw.spread(0.8, 1.25))
    weekend = use.weekend * draw.spread(0.7, 1.4)
    weekly = draw.spread(0.2, 0.6)
    widths = [draw.spread(1.2, 2.2) for _ in hours]
    return _Habits(clock, hours, heights, widths, weekend, weekly, draw.spread(0.06, 0.25))


def _days(draw: Draws, habits: _Habits) -> Floats:
    clock, weekly = habits.clock, habits.weekly
    trough_hour = draw.uniform(3, 4.8)
    night_hours = draw.uniform(1.8, 4.2)
    steepness = draw.uniform(1, 2.5)
    roughness = wiggle(draw, clock, 11) * draw.spread(0.005, 0.12)
    lie_in = weekly * draw.uniform(0, 1.6)
    rest_wiggle = wiggle(draw, clock, 4) * weekly * 0.12
    rest_factors = [
        np.exp(weekly * draw.normal() * 0.4 + habits.weekend) for _ in habits.peak_hours
    ]
    saturday = draw.uniform(0.3, 1.1)
    weekday_size = draw.spread(0.005, 0.1) * weekly
    friday = draw.uniform(-0.05, 0.15)

    days = []
    for rest in (0, 0, 0, 0, friday, saturday, 1):  # how much of a day of rest each is
        from_trough = np.abs((clock - trough_hour - rest * lie_in + 12) % 24 - 12)
        awake = 1 - np.exp(-((from_trough / night_hours) ** (2 * steepness)))
        peaks = zip(
            habits.peak_hours, habits.peak_heights, habits.peak_widths, rest_factors, strict=True
        )
        busy = np.exp(rest * habits.weekend * 0.6) + sum(
            height * factor**rest * peak(clock, hour, width)
            for hour, height, width, factor in peaks
        )
        of_weekday = weekday_size * (wiggle(draw, clock, 4) + draw.normal())
        variation = roughness + rest * rest_wiggle + of_weekday
        days.append((habits.night + awake * busy) * np.exp(variation))
    return np.stack(days, axis=1)


def weeks(draw: Draws, kind: str | None = None) -> Floats:
    """Mean loads of shape (cells, weekday, quarter hour), with a mean of 1.

    `kind` is one of `KINDS`. Without it, shapes range far more widely.
    """
    habits = _any_habits(draw) if kind is None else _habits_of(draw, KINDS[kind])
    week = _days(draw, habits)
    if kind is None:
        early = draw.chance(0.05)[:, 0]  # a weekend of Friday and Saturday
        week[early] = np.roll(week[early], -1, axis=1)
        market = peak(habits.clock, draw.uniform(7, 24), draw.spread(0.6, 3)) * draw.spread(0.2, 2)
        market_day = draw.rng.integers(7, size=draw.cells)
        week[np.arange(draw.cells), market_day] *= 1 + market * draw.chance(0.12)
    return week / week.mean(axis=(1, 2), keepdims=True)


def pattern(draw: Draws, kind: str | None, holidays: Flags) -> Floats:
    """A week for each cell, laid along the time axis. Holidays look like Sundays, more or less."""
    week = weeks(draw, kind)
    weekday = np.broadcast_to(np.arange(draw.days) % 7, (draw.cells, draw.days))
    local_feast = draw.rng.random((draw.cells, draw.days)) < draw.spread(0.002, 0.04)
    off = (local_feast & (kind is None)) | (holidays[: draw.days] & draw.chance(0.9))
    days = np.take_along_axis(week, np.where(off, SUNDAY, weekday)[..., None], axis=1)
    days *= np.exp(off * (draw.normal() * 0.12 + draw.normal(draw.days) * 0.1))[..., None]
    return along_time(draw, days)


def along_time(draw: Draws, days: Floats) -> Floats:
    """From (cells, days, quarter hours) to the middle of each of the draw's periods."""
    quarters = days.reshape(len(days), -1)
    place = (draw.hours + draw.step / 2) * 4 - 0.5
    before = np.clip(place.astype(int), 0, quarters.shape[1] - 2)
    share = np.clip(place - before, 0, 1).astype(np.float32)
    return quarters[:, before] * (1 - share) + quarters[:, before + 1] * share
