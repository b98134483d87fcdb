"""Generated networks of daily traffic, for the shipped weights and tests. None of it is measured.

In logarithms, a cell is a sum of a wandering level, a weekly pattern, holidays, seasons and
growth. Each of them has a part that the network shares and a part that is the cell's own, and
every network draws afresh how strong those are.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import FRIDAY, SATURDAY, SUNDAY, Calendar

SOLAR_YEAR, LUNAR_YEAR = 365.25, 354.37
CHRISTMAS = 358  # days after 1 January 1970


@dataclass(frozen=True)
class Feast:
    """Holidays of `length` days from each of `starts`, for which people travel."""

    starts: Ints
    length: int


@dataclass(frozen=True)
class Country:
    """The `days` since 1970 that a network is generated for, and which of them are special."""

    days: Ints
    calendar: Calendar
    feasts: tuple[Feast, ...]


def country(rng: np.random.Generator, days: int) -> Country:
    """A random span of `days`, with a weekend, single holidays and up to three feasts."""
    span = rng.integers(16_000, 20_000) + np.arange(days)

    def every_year(first: float, year: float) -> Ints:
        turns = np.arange(span[0] // year - 2, span[-1] // year + 2)
        return np.round(first + turns * year).astype(int)

    def any_date() -> Ints:
        return every_year(rng.uniform(0, 354), rng.choice([SOLAR_YEAR, LUNAR_YEAR]))

    feasts = [Feast(any_date(), int(rng.integers(1, 6))) for _ in range(rng.integers(1, 3))]
    holidays = [any_date() for _ in range(rng.integers(4, 14))]
    if rng.random() < 0.5:
        feasts.append(Feast(every_year(CHRISTMAS, SOLAR_YEAR), int(rng.integers(1, 3))))
        holidays.append(every_year(0, SOLAR_YEAR))
    holidays += [feast.starts + day for feast in feasts for day in range(feast.length)]
    weekend = [(SATURDAY, SUNDAY), (FRIDAY, SATURDAY), (SUNDAY,)][rng.choice(3, p=[0.6, 0.3, 0.1])]
    calendar = Calendar(weekend, tuple(np.unique(np.concatenate(holidays)).tolist()))
    return Country(span, calendar, tuple(feasts))


class _Dice:
    """Random numbers, and random series of `days` values."""

    def __init__(self, rng: np.random.Generator, days: int) -> None:
        self.rng = rng
        self.days = days
        self.time = np.arange(days, dtype=np.float32)

    def spread(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return float(low * (high / low) ** self.rng.random())

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def normal(self, rows: int, columns: int = 1) -> Floats:
        return self.rng.standard_normal((rows, columns), np.float32)

    def factors(self, rows: int, log_spread: float) -> Floats:
        """A column of factors around 1."""
        return np.exp(self.normal(rows) * log_spread)

    def wave(self, rows: int, memory: float, tail: float = 0.0) -> Floats:
        """An autoregression of unit variance that forgets over `memory` days."""
        shocks = self.normal(rows, self.days)
        if tail:
            shocks *= np.exp(tail * self.normal(rows, self.days) - tail**2)
        keep = np.exp(-1 / memory)
        start = keep * self.normal(rows)
        wave, _ = lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks, zi=start)
        return wave.astype(np.float32)

    def shocks(self, rows: int, every: float) -> Floats:
        """Zero, but for a shock of either sign and of any size about once in `every` days."""
        shocks = np.zeros(rows * self.days, np.float32)
        hits = self.rng.integers(len(shocks), size=self.rng.poisson(len(shocks) / every))
        shocks[hits] = self.rng.laplace(size=len(hits))
        return shocks.reshape(rows, self.days)


def _decaying(shocks: Floats, days: float) -> Floats:
    return lfilter([1], [1, -np.exp(-1 / days)], shocks).astype(np.float32)


def _wander(dice: _Dice, rows: int, noise: Floats | float, unrest: float) -> Floats:
    """Logarithms that move about: `noise` sets the size of days, `unrest` that of weeks."""
    tail = dice.rng.uniform(0.1, 0.55)
    mood = np.exp(dice.wave(rows, dice.spread(5, 80)) * dice.rng.uniform(0.05, 0.4))
    days = dice.wave(rows, dice.spread(0.2, 1.2), tail)
    days += (
        dice.wave(rows, dice.spread(1.5, 6), tail) * dice.spread(0.2, 1.2) * dice.factors(rows, 0.4)
    )
    odd_days = dice.shocks(rows, dice.spread(15, 200))
    odd_days = np.where(odd_days > 0, dice.spread(0.8, 4), dice.spread(0.5, 4)) * odd_days
    days = days * mood + _decaying(odd_days, dice.spread(0.2, 1.5))

    def strength(low: float, high: float) -> Floats:
        return dice.spread(low, high) * dice.factors(rows, 0.5)

    weeks = dice.wave(rows, dice.spread(8, 50), tail) * strength(0.25, 1.3)
    weeks += dice.wave(rows, dice.spread(80, 800), tail) * strength(1, 4)
    ramp = dice.spread(3, 15)
    weeks += _decaying(dice.wave(rows, dice.spread(5, 40)), ramp) / ramp * strength(0.2, 2)
    for lasts in (dice.spread(4, 30), 2000):  # passing surges, and steps that stay
        steps = _decaying(dice.shocks(rows, dice.spread(50, 500)), lasts) * strength(0.8, 4)
        rise = dice.spread(0.1, 3)
        weeks += _decaying(steps, rise) * (1 - np.exp(-1 / rise))
    spells = dice.shocks(rows, dice.spread(100, 1000))  # steps that are undone at a stroke
    length = round(dice.spread(3, 60))
    spells[:, length:] -= spells[:, :-length].copy()
    weeks += np.cumsum(spells, axis=1) * strength(1, 4)
    return noise * days + unrest * weeks


def _loadings(dice: _Dice, kinds: Floats, shared: float, contrast: float) -> Floats:
    """How each cell answers one cause: all by `shared`, and by their kind up to `contrast`."""
    return shared * dice.factors(len(kinds), 0.25) + contrast * (
        kinds + 0.5 * dice.normal(len(kinds))
    )


def _week(dice: _Dice, land: Country, kinds: Floats, noise: float) -> Floats:
    """The weekly pattern. A holiday is like a Sunday, more or less."""
    cells, size = len(kinds), noise**0.5 * dice.spread(0.1, 1.8)
    rest = np.array([0, 0, 0, 0, dice.rng.uniform(-0.2, 0.4), dice.rng.uniform(0.1, 1.2), 1])
    contrast = size * dice.spread(0.1, 1.0)
    week = _loadings(dice, kinds, dice.rng.normal() * size, contrast) * rest
    week += dice.normal(1, 7) * size * dice.spread(0.05, 0.5)
    week += dice.normal(cells, 7) * contrast * dice.spread(0.05, 0.5)
    week = week.astype(np.float32)
    usual = week[:, Calendar(land.calendar.weekend).roles(land.days)]
    holiday = land.calendar.is_holiday(land.days)
    kept = dice.rng.uniform(0.3, 1.15) + 0.3 * dice.normal(1, dice.days)
    extra = (dice.rng.normal(0.2, 0.7) + 0.7 * dice.normal(1, dice.days)) * size * 0.5
    pattern = usual + holiday * (kept * (week[:, [SUNDAY]] - usual) + extra)
    pattern -= week.mean(axis=1, keepdims=True)
    strength = dice.wave(1, dice.spread(15, 200)) + dice.wave(cells, dice.spread(15, 200))
    return pattern * np.exp(strength * dice.spread(0.03, 0.25))


def _feasts(dice: _Dice, land: Country, kinds: Floats) -> Floats:
    """People leave before a feast and trickle back, so some cells fill as others empty."""
    total = np.zeros((len(kinds), dice.days), np.float32)
    for feast in land.feasts:
        size = dice.spread(0.04, 0.5) * (1 if feast.length > 1 else 0.5)
        rise, stay, ebb = dice.spread(0.7, 5), dice.spread(0.5, 6), dice.spread(1.5, 12)
        season, fast = np.zeros((2, dice.days), np.float32)
        for start in feast.starts:
            since = land.days - start
            away = np.maximum(-since / rise, (since - feast.length - stay + 1) / ebb)
            season += np.exp(-np.maximum(away, 0)) * dice.spread(0.7, 1.4)
            fast += (since < 0) & (since >= -30)
        total += season * _loadings(
            dice, kinds, dice.rng.normal() * size * 0.6, size * dice.spread(0.2, 1.2)
        )
        if dice.chance(0.25):
            total += fast * _loadings(dice, kinds, dice.rng.normal() * size * 0.4, size * 0.2)
    return total


def _seasons(dice: _Dice, land: Country, kinds: Floats) -> Floats:
    """The year's waves, school terms or a tourist season, and pay days."""
    rng, year = dice.rng, land.days / SOLAR_YEAR
    waves = sum(np.cos(2 * np.pi * (k * year + rng.random())) * rng.normal() / k for k in (1, 2, 3))
    size = dice.spread(0.005, 0.12)
    total = waves * _loadings(dice, kinds, size, size * dice.spread(0.2, 1.5))
    if dice.chance(0.5):
        into = (year + rng.random()) % 1 * SOLAR_YEAR
        summer = np.clip(np.minimum(into, rng.uniform(25, 110) - into) / dice.spread(1, 20), 0, 1)
        size = dice.spread(0.02, 0.25)
        total += summer * _loadings(dice, kinds, rng.normal() * size * 0.5, size)
    if dice.chance(0.2):
        dates = land.days.astype("datetime64[D]")
        day = (dates - dates.astype("datetime64[M]")).astype(int)
        paid = np.exp(
            -((day - rng.choice([0, 0, 25, int(rng.integers(30))])) % 31) / dice.spread(3, 20)
        )
        total += paid * _loadings(dice, kinds, dice.spread(0.015, 0.12), 0)
    return total.astype(np.float32)


def _growth(dice: _Dice, cells: int) -> Floats:
    """Shared growth, which many networks lack, and each cell's own. Both change pace."""
    rng = dice.rng
    none_usual_or_fast = np.array([0, rng.normal(0.15, 0.2), dice.spread(0.3, 1.6)])
    yearly = rng.choice(none_usual_or_fast, p=[0.35, 0.45, 0.2])
    pace = yearly * np.exp(dice.wave(1, dice.spread(100, 1000)) * 0.4)
    pace = pace * dice.factors(cells, dice.spread(0.1, 0.5))
    pace += dice.wave(1, dice.spread(60, 500)) * dice.spread(0.02, 0.25)
    pace += dice.wave(cells, dice.spread(100, 1000)) * dice.spread(0.02, 0.25)
    grown = np.cumsum(pace, axis=1) / SOLAR_YEAR
    return 5 * np.tanh((grown - grown[:, [dice.days // 2]]) / 5)  # no growth lasts for ever


def demand(rng: np.random.Generator, land: Country, cells: int) -> Floats:
    """One network's daily demand, of shape (cells, days), around 1 in size."""
    dice = _Dice(rng, len(land.days))
    noise = dice.spread(0.008, 0.25)
    unrest = noise**0.6 * dice.spread(0.1, 0.6)
    together = dice.spread(0.2, 1.6) * (0.04 / noise) ** 0.3 * dice.chance(0.95)
    kinds = dice.normal(cells) * dice.factors(cells, 0.4)  # from offices to villages
    cell_noise = noise * dice.factors(cells, rng.uniform(0.15, 0.6))
    logs = _wander(dice, cells, cell_noise, unrest * dice.spread(0.5, 1.3))
    shared, contrast = _wander(dice, 2, noise * dice.spread(0.5, 1.3), unrest)
    # Weather, sport and news move a whole network for some days, and pass.
    shared += dice.wave(1, dice.spread(2, 14), tail=0.5)[0] * unrest * dice.spread(0.3, 1.5)
    logs += together * shared * _loadings(dice, kinds, 1, dice.spread(0.05, 0.5))
    logs += together * contrast * kinds * dice.spread(0.1, 0.7)
    logs += _week(dice, land, kinds, noise) + _feasts(dice, land, kinds)
    logs += _seasons(dice, land, kinds) + _growth(dice, cells)
    return np.exp(np.clip(logs, -12, 12), dtype=np.float32)


def recorded(rng: np.random.Generator, load: Floats) -> Floats:
    """`load` as counters report it: saturated, counted or offset, with outages and gaps."""
    dice, load = _Dice(rng, load.shape[1]), load.copy()
    cells, days = load.shape
    typical = np.median(load, axis=1, keepdims=True)

    def stretches(rows: int, every: float, longest: float) -> np.ndarray:
        flags = np.zeros((rows, days), bool)
        for _ in range(rng.poisson(rows * days / every)):
            start = rng.integers(days)
            flags[rng.integers(rows), start : start + int(longest ** rng.random() ** 2)] = True
        return flags

    if dice.chance(0.12):
        load = np.tanh(load / (typical * dice.spread(1, 3))) * typical
    counted = rng.random(cells) < 0.02
    load[counted] = rng.poisson(load[counted] / typical[counted] * dice.spread(0.5, 50))
    down = stretches(cells, dice.spread(200, 10_000), 30) | stretches(
        1, dice.spread(300, 10_000), 3
    )
    left = np.maximum(rng.uniform(-0.6, 0.8, (cells, 1)), 0)
    load = np.where(down, load * left, load)
    if dice.chance(0.08):
        load -= typical * rng.uniform(0.6, 1.3, (cells, 1))
    lost = stretches(cells, dice.spread(60, 5000), 30) | stretches(1, dice.spread(100, 5000), 8)
    if dice.chance(0.05):
        lost |= rng.random(load.shape) < rng.uniform(0, 0.5)
    return np.where(lost, np.nan, load).astype(np.float32)


def launched(rng: np.random.Generator, load: Floats, starts: Ints, ramp: float) -> Floats:
    """Each cell goes on air at its start, and may take up to `ramp` periods to gather its users."""
    age = np.arange(load.shape[1]) - starts[:, None]
    column = (len(load), 1)
    lacking = rng.uniform(0.1, 0.8, column) * (rng.random(column) < 0.5)
    share = 1 - lacking * np.exp(-np.maximum(age, 0) / ramp ** rng.random(column))
    return np.where(age < 0, np.nan, load * share).astype(np.float32)
