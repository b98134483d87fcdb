"""The daily network's inputs, each with a name.

Three series are read alike: the cell's own, the network's curve, and the cell relative to the
network. From each come rivals, which are guesses at how far the future will lie from the cell's
level, and traits, which tell the network how far to trust each rival.
"""

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import SATURDAY, SUNDAY, Calendar
from celltide.core.stored import prefixed
from celltide.models.daily.dates import Dates
from celltide.models.daily.network import Inputs
from celltide.models.daily.parts import Parts, daily_line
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
)
from celltide.models.named import Named

CONTEXT_DAYS = 57 * 7
LONGEST_LEAD = 366
STALE_DAYS = 3  # a curve without a value in this many last days is not read
YEARS = {"year": 364, "lunar_year": 354}


class Origin:
    """Some cells at their origins, for forecasts of `leads[row]` days after `today[row]`.

    `today` counts days since 1970. `values[row]` are whole weeks that end with a value on the day
    before it.
    """

    def __init__(self, values: Floats, calendar: Calendar, today: Ints, leads: Ints) -> None:
        self.leads = leads
        self.past = Dates.of(calendar, _once(today)[:, None] + np.arange(-values.shape[1], 0))
        self.future = Dates.of(calendar, _once(today[:, None] + leads))
        self.log_scale = LogScale.of(values)
        self.own = own = Parts(self.log_scale.logs(values), self.past)
        today_marks = {name: mark[:, -1] for name, mark in self.past.marks().items()}
        self.levels = prefixed("own", _levels(own))
        self.traits = _cell_traits(own, self.log_scale) | prefixed("today", today_marks)
        self.traits |= prefixed("own", _roughness(own, own.noise) | _regularity(own, own.noise))
        self.lead_traits = _lead_traits(self.past, self.future, leads)
        self.rivals = prefixed("own", self._rivals(own)) | {
            "constant": own.noise[:, None] * np.sqrt(1 + leads / 7, dtype=np.float32),
            "usual_growth": _damped(leads, 365) / 365,
        }

    def inputs(self, curve: Floats | None = None) -> Inputs:
        """`curve[row]` is the network's load on the same days, with NaN where there is none."""
        own = self.own
        if curve is None:
            curve = np.full(self.past.role.shape, np.nan)
        elif len(self.past.role) == 1:
            curve = _once(curve)
        fresh = count(curve[:, -STALE_DAYS:]) > 0
        curve_logs = np.log(curve.astype(np.float32) + LOG_OFFSET)
        network = Parts(np.where(fresh[:, None], curve_logs, np.nan), self.past)
        relative = Parts(own.logs - network.logs, self.past) if fresh.any() else network

        levels = self.levels | {"through_network": relative.level + network.level - own.level}
        traits = self.traits | _likeness(own, network) | {"has_curve": fresh}
        traits |= prefixed("network", _regularity(network, own.noise))
        for name, parts in {"network": network, "relative": relative}.items():
            levels |= prefixed(name, _levels(parts))
            traits |= prefixed(name, _roughness(parts, own.noise))
        rivals = self.rivals | prefixed("network", self._rivals(network))
        centre = own.level[:, None] + at(own.trusted_pattern, self.leads % 7)
        return Inputs(self.log_scale, centre, own.noise, traits, levels, self.lead_traits, rivals)

    def _rivals(self, parts: Parts) -> Named:
        future, leads = self.future, _once(self.leads)
        return (
            _weekdays(parts, future, leads)
            | _holidays(parts, future)
            | _homecomings(parts, future, leads)
            | _growth(parts, leads)
            | _seasons(parts, future, leads)
        )


def _once(rows: np.ndarray) -> np.ndarray:
    """One row in place of many equal ones, so that what all cells share is worked out once."""
    first = np.broadcast_to(rows[:1], rows.shape)
    return rows[:1] if np.array_equal(rows, first, equal_nan=True) else rows


def _levels(parts: Parts) -> Named:
    """Other views of the present level, as offsets from the last week's median."""
    days = parts.logs.shape[1]
    levels = {f"day_{back}": parts.adjusted[:, -back] for back in (1, 2)}
    levels |= {f"median_{span}": median(parts.adjusted[:, -span:]) for span in (3, 14, 28)}
    levels |= {f"median_{7 * span}": median(parts.weeks[:, -span:]) for span in (9, 26)}
    half_lives = (1.5, 4, 10, 25, 70)
    means = averages(parts.tamed, fading(days, *half_lives))
    levels |= {f"mean_{life}": mean for life, mean in zip(half_lives, means.T, strict=True)}
    calm = (1.001 - np.maximum(parts.dates.feast, parts.dates.holiday)) ** 6
    levels["calm_3"], levels["calm_14"] = averages(parts.tamed, fading(days, 3, 14), calm).T
    return {name: level - parts.level for name, level in levels.items()}


def _weekdays(parts: Parts, future: Dates, leads: Ints) -> Named:
    weekday = leads % 7
    # A holiday is like a Sunday, and a weekend day that is worked like a Wednesday.
    alike = (parts.dates.usual_role[:, None, -7:] == future.role[..., None]).argmax(axis=2)
    alike = np.where(future.role == future.usual_role, weekday, alike)
    return {
        "weekday": at(parts.pattern, weekday),
        "weekday_lately": at(parts.weekdays(half_life=2) - parts.pattern, weekday),
        "weekday_always": at(parts.weekdays(half_life=40) - parts.pattern, weekday),
        "like_another_day": at(parts.pattern, alike) - at(parts.pattern, weekday),
    }


def _holidays(parts: Parts, future: Dates) -> Named:
    """What holidays and feasts did before, on the days that are such again."""
    past = parts.dates
    on_holidays = slope(parts.surprises, past.holiday * (1 - past.feast), ridge=1.0)
    at_feasts = slope(parts.swells, past.feast, ridge=1.0)
    feast_now = past.feast[:, -7:].mean(axis=1, keepdims=True)
    return {
        "holiday": on_holidays[:, None] * future.holiday,
        "feast": at_feasts[:, None] * (future.feast - feast_now),
    }


def _homecomings(parts: Parts, future: Dates, leads: Ints) -> Named:
    """In a season of travel, the way back to the level before it."""
    kernel = fading(parts.logs.shape[1], 10)
    rivals = {}
    for name in ("feast", "year_end"):
        season, ahead = getattr(parts.dates, name), getattr(future, name)
        calm = averages(parts.tamed, kernel, (1.01 - season) ** 10)
        depth = np.minimum(2 * season[:, -7:].max(axis=1, keepdims=True), 1)
        ebbed = -np.expm1(-(leads + 1) / 4) * (1 - ahead**2)
        rivals[f"back_from_{name}"] = (calm - parts.level[:, None]) * depth * ebbed
    return rivals


def _damped(leads: Ints, days: float) -> Floats:
    """For how many days a trend acts if it dies away over `days`. The level is 4 days old."""
    return (-days * np.expm1(-(leads + 4) / days)).astype(np.float32)


def _growth(parts: Parts, leads: Ints) -> Named:
    """Lines through the last weeks, each trusted for about as long as it has lasted."""
    rivals = {
        f"trend_{7 * span}": trend(parts.weeks[:, -span:])[:, None] / 7 * _damped(leads, 7 * span)
        for span in (4, 13, 57)
    }
    weekly = changes(parts.weeks, 1)
    without_jumps = limited(weekly, 2 * median(np.abs(weekly)))
    steady = filled(without_jumps).sum(axis=1) / (count(weekly) + 8)
    return rivals | {"steady_growth": steady[:, None] / 7 * _damped(leads, 365)}


def _seasons(parts: Parts, future: Dates, leads: Ints) -> Named:
    """What the day of the month adds, and how the series moved a year ago."""
    past, days = parts.dates, parts.logs.shape[1]
    monthly: Floats = np.zeros((1, 1), np.float32)
    for before, ahead in ((past.month_cos, future.month_cos), (past.month_sin, future.month_sin)):
        wave = ahead - before[:, -7:].mean(axis=1, keepdims=True)
        monthly = monthly + slope(parts.swells, before, ridge=30.0)[:, None] * wave
    rivals: Named = {"day_of_month": monthly}
    line = daily_line(parts.weeks, reach=1.5)
    for name, year in YEARS.items():
        then = at(line, np.full((1, 1), days - year - 4))
        rivals[f"{name}_ago"] = at(line, days - year + leads) - then
        rivals[f"{name}_ago_day"] = at(parts.tamed - line, days - year + leads)
    return rivals


def _roughness(parts: Parts, unit: Floats) -> Named:
    """How far the series moves over various spans, which tells noise from lasting change."""
    days, weeks = parts.logs.shape[1], parts.weeks.shape[1]
    sizes = {"noise": np.where(np.isnan(parts.level), np.nan, parts.noise)}
    lately, always = averages(np.abs(parts.steps), fading(days, 4, 120)).T
    sizes |= {"steps_lately": lately, "steps_always": always}
    for lag in (2, 4, 7):
        moves = np.abs(changes(parts.tamed, lag))
        sizes[f"moves_{lag}"] = averages(moves, fading(days, 60))[:, 0]
    for lag in (1, 2, 4, 10):
        moves = np.abs(changes(parts.weeks, lag))
        sizes[f"weekly_moves_{lag}"] = averages(moves, fading(weeks, 20))[:, 0]
        sizes[f"usual_weekly_moves_{lag}"] = median(moves)
    sizes["weekly_moves_lately"] = averages(np.abs(changes(parts.weeks, 1)), fading(weeks, 2))[:, 0]
    return {name: log_ratio(size, unit) for name, size in sizes.items()}


def _regularity(parts: Parts, unit: Floats) -> Named:
    """How well the patterns have repeated, and which way odd days lean."""
    year = YEARS["year"]
    monthly = (correlation(parts.swells, w) for w in (parts.dates.month_cos, parts.dates.month_sin))
    leaning = (parts.surprises * np.abs(parts.surprises))[:, -112:]
    return {
        "pattern_size": log_ratio(np.abs(parts.pattern).mean(axis=1), unit),
        "pattern_trust": parts.pattern_trust,
        "pattern_drift": correlation(
            parts.surprises[:, -56:], earlier(parts.surprises, 7)[:, -56:]
        ),
        "monthly": 3 * np.hypot(*monthly),
        "yearly": correlation(parts.swells, earlier(parts.swells, year)),
        "skew": correlation(leaning, np.abs(leaning)),
    }


def _likeness(own: Parts, network: Parts) -> Named:
    """How closely the cell follows the network."""
    weekly = [changes(parts.weeks, 2) for parts in (own, network)]
    return {
        "follows_days": correlation(own.surprises, network.surprises),
        "follows_weeks": correlation(*weekly),
        "follows_pattern": correlation(own.pattern, network.pattern),
        "gain_on_days": np.arcsinh(slope(own.surprises, network.surprises, ridge=1e-3)),
        "gain_on_weeks": np.arcsinh(slope(weekly[0], weekly[1], ridge=1e-3)),
        "curve_days": np.log1p(count(network.logs)) / 3,
    }


def _cell_traits(own: Parts, log_scale: LogScale) -> Named:
    idle = np.where(np.isnan(own.logs), np.nan, own.logs < np.log(1.5 * LOG_OFFSET))
    idle_lately, idle_always = averages(idle.astype("f"), fading(idle.shape[1], 2, 60)).T
    return {
        "log_noise": np.log(own.noise) + 3,
        "log_level": own.level,
        "negative": log_scale.floor[:, 0] < 0,
        "days": np.log(count(own.logs)) / 2 - 2,
        "days_in_last_week": count(own.logs[:, -7:]) / 7,
        "days_in_last_month": count(own.logs[:, -28:]) / 28,
        "idle_lately": idle_lately,
        "idle_always": np.sqrt(idle_always),
        "holidays_seen": np.log1p(np.where(np.isnan(own.logs), 0, own.dates.holiday).sum(axis=1)),
        "feasts_seen": np.log1p(np.where(np.isnan(own.logs), 0, own.dates.feast).sum(axis=1)) / 2,
    }


def _lead_traits(past: Dates, future: Dates, leads: Ints) -> Named:
    ahead = np.minimum(leads, LONGEST_LEAD).astype(np.float32)
    traits = future.marks() | {
        "log_lead": np.log1p(ahead) - 2,
        "root_lead": np.sqrt(ahead) / 6,
        "tomorrow": np.exp(-ahead),
        "this_week": np.exp(-ahead / 5),
        "saturday": future.role == SATURDAY,
        "sunday": future.role == SUNDAY,
        "weekday_of_origin": np.cos((leads + 1) * (2 * np.pi / 7)),
    }
    for name, year in YEARS.items():
        then = at(past.feast, past.feast.shape[1] - year + leads)
        traits[f"feast_{name}_ago"] = then
    return traits
