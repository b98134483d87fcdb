"""The irregular part of generated traffic: levels, habits that drift, noise and bursts.

`size` is a column that sets each cell's noise, and `unrest` one that sets how its level moves.
"""

import numpy as np

from celltide.core.arrays import Floats
from celltide.data.draws import Draws
from celltide.data.shapes import peak, wiggle

HABITS = 8  # times of day at which a cell's shape drifts


def level(draw: Draws, unrest: Floats, seasonal: bool) -> Floats:
    """The logarithm of each cell's level: wandering, weather, steps, and seasons."""
    knots = draw.days + 1
    restless_spells = draw.smooth(draw.normal(knots), draw.spread(4, 20)) * draw.uniform(0, 0.7)
    strength = np.exp(restless_spells) * unrest
    total = draw.daily(_wandering(draw, strength))
    weather = draw.heavy(knots) * strength * draw.spread(0.004, 0.06)
    total += weather[:, (draw.hours + 19.5).astype(int) // 24]  # from one dawn to the next
    for _ in range(4):
        total += _step(draw, unrest)
    if seasonal:
        total += _season(draw)
    return 4 * np.tanh(total / 4)


def _wandering(draw: Draws, strength: Floats) -> Floats:
    """A value for each midnight: spells of days, spells of months, and trends."""

    def spells(shortest: float, longest: float) -> Floats:
        return draw.smooth(draw.heavy(draw.days + 1) * strength, draw.spread(shortest, longest))

    total: Floats = spells(0.4, 3) * draw.spread(0.007, 0.07)
    total += spells(10, 100) * draw.spread(0.02, 0.25)
    slope = spells(2, 12) * draw.spread(0.0015, 0.045)
    slope = slope * draw.chance(0.5) + draw.normal() * 0.002
    total += draw.smooth(slope, np.full((draw.cells, 1), 30.0)) * np.sqrt(15)
    return total


def _step(draw: Draws, unrest: Floats) -> Floats:
    """In some cells, a sudden or gradual change that lasts or is undone."""
    days = draw.hours.astype(np.float32) / 24
    start = draw.uniform(0, draw.days)
    size = (draw.normal() + 0.4) * draw.spread(0.1, 0.6)
    ramp = np.where(draw.chance(0.4), 0.01, draw.spread(1, 10))
    back = start + ramp + np.where(draw.chance(0.5), draw.spread(2, 30), np.inf)
    course = np.clip((days - start) / ramp, 0, 1) - np.clip((days - back) / ramp, 0, 1)
    return course * np.clip(size * unrest, -2, 2) * draw.chance(draw.days / 250)


def _season(draw: Draws) -> Floats:
    """Resorts and campuses fill up over days, and empty again more slowly."""
    phase, filling = draw.uniform(0, 30), draw.spread(3, 10)
    cycle = filling * draw.uniform(3, 6)
    since = (draw.hours.astype(np.float32) / 24 + phase) % cycle
    rising = np.minimum(since / filling, 1)
    falling = np.minimum((cycle - since) / (cycle - 1.5 * filling), 1)
    return rising * falling * draw.spread(0.4, 2) * draw.chance(0.15)


def drift(draw: Draws, size: Floats, pattern: Floats) -> Floats:
    """The logarithm of changes to the daily shape: habits at some hour, and quieter nights."""
    knots = draw.days + 1
    clock = draw.hours[: round(24 / draw.step)].astype(np.float32)
    hours = draw.uniform(0, 3) + np.arange(0, 24, 24 // HABITS) + draw.normal(HABITS) * 0.7
    widths = draw.spread(0.8, 2.5) * np.exp(draw.normal(HABITS) * 0.3)
    habits = peak(clock, hours[..., None], widths[..., None])
    habits -= habits.mean(axis=2, keepdims=True) * draw.uniform(0.3, 1)[..., None]

    # One amount for each habit, and a last one for the nights. Each has a fast and a slow part.
    amounts: Floats = np.zeros((draw.cells, knots, HABITS + 1), np.float32)
    for lasts, strength in (((0.5, 3), (0.15, 0.8)), ((6, 60), (0.25, 1.4))):
        days = draw.spread(*lasts)
        spread = size * draw.spread(*strength)
        for part in range(HABITS + 1):
            amounts[..., part] += draw.smooth(draw.heavy(knots), days) * spread
    today = (amounts[:, :-1, :HABITS] @ habits).reshape(draw.cells, -1)
    tomorrow = (amounts[:, 1:, :HABITS] @ habits).reshape(draw.cells, -1)
    share = (draw.hours / 24 - draw.day).astype(np.float32)
    quiet = np.maximum(-np.log(pattern), 0) * draw.uniform(0, 0.6)
    return today * (1 - share) + tomorrow * share + quiet * draw.daily(amounts[..., HABITS])


def noise(draw: Draws, size: Floats, pattern: Floats) -> Floats:
    """A factor of fast, hourly and slow noise, relatively larger where the load is low.

    Quiet cells sum many users, so their noise is also smoother. Its skew runs from a normal's to
    a log-normal's.
    """
    periods = len(draw.hours)

    def lasting_for(shortest: float, longest: float) -> Floats:
        return draw.smooth(draw.heavy(periods), draw.spread(shortest, longest) / draw.step)

    fast = draw.heavy(periods) * draw.spread(0.15, 1.6) * size**0.3
    fast = fast * draw.step ** -draw.uniform(0, 0.4)
    hourly = lasting_for(0.5, 4) * draw.spread(0.4, 1.3)
    slow = lasting_for(3, 16) * draw.spread(0.06, 0.7)
    inertia = draw.spread(0.15, 1.5) / draw.step
    kept = np.exp(-1 / inertia)
    lasting = draw.smooth(hourly + slow, inertia) * ((1 - kept) / (1 + kept)) ** 0.35

    by_day = draw.smooth(draw.normal(draw.days + 1), draw.spread(1, 20)) * draw.uniform(0, 0.25)
    by_hour = wiggle(draw, draw.hours.astype(np.float32) % 24, 3) * draw.uniform(0, 0.2)
    size = size * np.exp(draw.daily(by_day) + by_hour) * pattern ** -draw.uniform(0, 0.5)
    shocks = np.clip(np.minimum(size, 1.4) * (fast + lasting), -8, 5)
    power = draw.uniform(0.05, 0.9)  # of the right tail; the left one always flattens towards 0
    return np.where(shocks > 0, (1 + power * np.abs(shocks)) ** (1 / power), np.exp(shocks))


def bursts(draw: Draws, size: Floats, pattern: Floats) -> Floats:
    """Short spikes and longer events, in units of the cell's mean load."""
    total = np.zeros_like(pattern)
    for per_day, hours, height in (((0.05, 3), (0.1, 0.8), 2.0), ((0.01, 0.3), (1, 4), 2.5)):
        odds = draw.spread(*per_day) * draw.chance(0.6) * (draw.step / 24)
        starts = draw.rng.random(pattern.shape, np.float32) < odds * pattern ** draw.uniform(0, 1.5)
        shocks = np.zeros_like(pattern)
        shocks[starts] = draw.rng.lognormal(0, 0.8, int(starts.sum()))
        steps = draw.spread(*hours) / draw.step
        fading = draw.smooth(shocks, steps) / np.sqrt(1 - np.exp(-2 / steps))
        total += fading * (size + 0.05) * draw.spread(0.4, 2.5) * height
    return total


def disturbed(draw: Draws, pattern: Floats, size: Floats, unrest: Floats, seasonal: bool) -> Floats:
    """`pattern` with all of the above."""
    log_level = level(draw, unrest, seasonal)
    # In some cells, the level moves the busy hours more than the quiet ones.
    busyness = pattern / pattern.max(axis=1, keepdims=True)
    log_level = log_level * busyness ** (draw.uniform(0, 0.4) * draw.chance(0.5))
    noisy = pattern * noise(draw, size, pattern)
    log_drift = np.clip(drift(draw, 0.32 * size**0.7 * unrest**0.5, pattern), -3, 3)
    load = noisy * np.exp(log_level + log_drift)
    load += bursts(draw, size, pattern) * np.exp(log_level)
    return load
