"""The capacity network's inputs, each with a name, from weekly loads.

As in the daily model, three series are read alike: the cell's own, the network's curve, and the
cell relative to the network. Lines over several spans are rivals, and the network has learnt from
their agreement and from the series' roughness how far to trust each.
"""

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import Calendar
from celltide.core.stored import prefixed
from celltide.models.daily.dates import Dates
from celltide.models.daily.network import Inputs
from celltide.models.daily.series import (
    LOG_OFFSET,
    LogScale,
    at,
    averages,
    changes,
    correlation,
    count,
    earlier,
    fading,
    filled,
    limited,
    log_ratio,
    median,
    slope,
    trend,
    triangles,
    usual_size,
)
from celltide.models.named import Named

CONTEXT_WEEKS, LONGEST_LEAD = 160, 157
YEAR = 52  # weeks
TREND_SPANS = (6, 13, 26, 52, 104)


def inputs(
    weeks: Floats, curve: Floats, calendar: Calendar, today: Ints, leads: Ints, monthly: bool
) -> Inputs:
    """The inputs for the weeks that start `leads[row]` weeks after `today[row]`, a day since 1970.

    `weeks[row]` end with a value. `curve[row]` is the network's load in the same weeks, with NaN
    where there is none. `monthly` says that the loads were reported by the month.
    """
    past = Dates.of(calendar, today[:, None] + 7 * np.arange(-weeks.shape[1], 0) + 3)
    future = Dates.of(calendar, today[:, None] + 7 * leads + 3)
    log_scale = LogScale.of(weeks)
    own = log_scale.logs(weeks)
    network = np.log(curve.astype(np.float32) + LOG_OFFSET)
    network[np.isnan(network[:, -1])] = np.nan
    noise = usual_size(changes(own, 1), half_life=16)

    levels: Named = {}
    traits = _cell_traits(own, network, noise) | {"monthly": np.full(len(own), monthly)}
    traits |= prefixed("today", _marks(past, -1))
    rivals = {
        "constant": noise[:, None] * np.sqrt(1 + leads / 4, dtype=np.float32),
        "usual_growth": _damped(leads, 2 * YEAR) / YEAR,
    }
    for name, logs in {"own": own, "network": network, "relative": own - network}.items():
        levels |= prefixed(name, _levels(logs, past))
        traits |= prefixed(name, _roughness(logs, noise))
    for name, logs in {"own": own, "network": network}.items():
        slopes = _slopes(logs)
        traits |= prefixed(name, _steadiness(logs, slopes))
        rivals |= prefixed(name, _lines(slopes, leads))
        rivals |= prefixed(name, _seasons(logs, past, future, leads))
    lead_traits = _marks(future, slice(None)) | {
        "log_lead": np.log1p(leads) - 2,
        "root_lead": np.sqrt(leads) / 4,
        "next_week": np.exp(-leads),
        "turn_of_year": np.cos((leads + 2) * (2 * np.pi / YEAR)),
    }
    centre = np.broadcast_to(_level(own)[:, None], leads.shape)
    return Inputs(log_scale, centre, noise, traits, levels, lead_traits, rivals)


def _marks(dates: Dates, weeks: int | slice) -> Named:
    names = ("feast", "before_feast", "after_feast", "month_before_feast", "year_end")
    return {name: getattr(dates, name)[:, weeks] for name in names}


def _level(logs: Floats) -> Floats:
    return median(logs[:, -3:])


def _levels(logs: Floats, past: Dates) -> Named:
    """Other views of the present level, as offsets from the last three weeks' median."""
    levels = {f"week_{back}": median(logs[:, -back:][:, :1]) for back in (1, 2)}
    levels |= {f"median_{span}": median(logs[:, -span:]) for span in (6, 13, 26, 52)}
    half_lives = (1.5, 4, 10)
    means = averages(logs, fading(logs.shape[1], *half_lives))
    levels |= {f"mean_{life}": mean for life, mean in zip(half_lives, means.T, strict=True)}
    levels["calm"] = averages(logs, fading(logs.shape[1], 2), (1.001 - past.feast) ** 6)[:, 0]
    level = _level(logs)
    return {name: other - level for name, other in levels.items()}


def _slopes(logs: Floats) -> Named:
    """Growth for a week, measured in several ways."""
    slopes = {f"trend_{span}": trend(logs[:, -span:]) for span in TREND_SPANS}
    slopes["trend_before_last_month"] = trend(earlier(logs, 4)[:, -YEAR:])
    weekly = changes(logs, 1)[:, -2 * YEAR :]
    without_jumps = limited(weekly, 2 * median(np.abs(weekly)))
    slopes["steady_growth"] = filled(without_jumps).sum(axis=1) / (count(weekly) + 4)
    slopes["usual_month"] = median(changes(logs, 4)[:, -2 * YEAR :]) / 4
    slopes["year_on_year"] = median(changes(logs, YEAR)[:, -13:]) / YEAR
    return slopes


def _damped(leads: Ints, weeks: float) -> Floats:
    """For how many weeks a trend acts if it dies away over `weeks`. The level is 2 weeks old."""
    return (-weeks * np.expm1(-(leads + 2) / weeks)).astype(np.float32)


def _lines(slopes: Named, leads: Ints) -> Named:
    """A short trend is carried on for a short while only."""
    lasting = {"trend_6": 6, "trend_13": 26}
    return {
        name: rate[:, None] * _damped(leads, lasting.get(name, 2 * YEAR))
        for name, rate in slopes.items()
    }


def _smoothed(logs: Floats, reach: float) -> Floats:
    time = np.arange(logs.shape[1])
    return averages(logs, triangles(time, time, reach))


def _seasons(logs: Floats, past: Dates, future: Dates, leads: Ints) -> Named:
    """How the series moved from this time of year on in earlier years, apart from its growth."""
    length, line = logs.shape[1], _smoothed(logs, reach=3)
    growth = changes(line, YEAR) / YEAR
    ahead = leads % YEAR
    rivals = {}
    for years in (1, 2):
        then = np.full((len(logs), 1), length - years * YEAR)
        moved = at(line, then + ahead) - at(line, then - 1)
        rivals[f"years_ago_{years}"] = moved - at(growth, then + YEAR - 1) * (ahead + 1)
    spikes = logs - _smoothed(logs, reach=6)
    rivals["year_ago_week"] = at(spikes, length - YEAR + ahead)
    rivals["lunar_year_ago_week"] = at(spikes, np.round(length - 50.6 + leads % 50.6).astype(int))
    rivals["feast"] = slope(spikes, past.feast, ridge=0.3)[:, None] * future.feast
    return rivals


def _roughness(logs: Floats, unit: Floats) -> Named:
    """How far the series moves over various spans, which tells noise from lasting change."""
    length = logs.shape[1]
    steady = logs - trend(logs[:, -YEAR:])[:, None] * np.arange(length, dtype=np.float32)
    sizes = {"moves_lately": averages(np.abs(changes(logs, 1)), fading(length, 2))[:, 0]}
    for lag in (1, 2, 4, 8, 16):
        moves = np.abs(changes(steady, lag))
        sizes[f"moves_{lag}"] = averages(moves, fading(length, 26))[:, 0]
        sizes[f"usual_moves_{lag}"] = median(moves[:, -YEAR:])
    return {name: log_ratio(size, unit) for name, size in sizes.items()}


def _steadiness(logs: Floats, slopes: Named) -> Named:
    """How fast and how steadily the series has grown, and whether its years repeat."""
    traits = {name: np.arcsinh(2 * YEAR * rate) for name, rate in slopes.items()}
    for lag in (2, 4, 8):
        moves = changes(logs, lag)[:, -YEAR:]
        traits[f"one_way_{lag}"] = 2 * correlation(moves, np.abs(moves))
        traits[f"rising_{lag}"] = 2 * correlation(np.sign(moves), np.ones_like(moves))
    swings = changes(logs, 6)
    swings -= median(swings)[:, None]
    return traits | {"yearly": 2 * correlation(swings, earlier(swings, YEAR))}


def _cell_traits(own: Floats, network: Floats, noise: Floats) -> Named:
    traits = {
        "log_noise": np.log(noise) + 3,
        "log_level": _level(own),
        "weeks": np.log(count(own)) - 3,
        "has_a_year": count(own[:, : -YEAR + 1]) > 1,
        "has_curve": count(network) > 0,
        "curve_weeks": np.log1p(count(network)) / 2,
    }
    for lag in (1, 4, 13):
        moves = changes(own, lag), changes(network, lag)
        traits[f"follows_{lag}"] = correlation(*moves)
        traits[f"gain_{lag}"] = np.arcsinh(slope(*moves, ridge=1e-3))
    return traits
