"""Quantiles of each cell's weekly busy-hour load, for the months ahead."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import numpy as np
from safetensors.numpy import load

from celltide.capacity.inputs import CONTEXT_WEEKS, YEAR, inputs
from celltide.capacity.loads import weekly_loads
from celltide.capacity.saturation import Saturation
from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.calendar import Calendar
from celltide.core.counters import Counter, Kind
from celltide.core.events import CHANGE
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.core.threads import parallel_map
from celltide.forecasting.breaks import after_changes, since_going_live
from celltide.forecasting.lifts import Lifts
from celltide.models.curves import as_load, group_means, shares
from celltide.models.daily.network import Network
from celltide.models.daily.series import count
from celltide.models.demand import ordinary_demand
from celltide.models.history import History
from celltide.models.tide.network import KNOTS, MEDIAN

SILENT_WEEKS = 13  # a cell without a load for this long has no outlook
CURVE_CELLS = 1024  # more would change the network's curve little
BATCH_WEEKS = 8192  # cells times leads in one piece of work


@cache
def network() -> Network:
    """The weights that `scripts/train_capacity.py` trained on generated networks."""
    return Network.from_stored(load((files(__package__) / "prior.safetensors").read_bytes()))


@dataclass(frozen=True, eq=False)
class Outlook:
    """One counter's `knots[cell, week, quantile]`, at `KNOTS`. They are NaN for a silent cell.

    `through_volume` flags the cells whose load was mapped from a forecast of their volume.
    """

    knots: Floats
    through_volume: Flags

    @property
    def median(self) -> Floats:
        return self.knots[..., MEDIAN]

    def quantile(self, share: float) -> Floats:
        """One of `KNOTS`."""
        return self.knots[..., np.isclose(KNOTS, share).argmax()]


def outlooks(
    daily: Panel, end: int, weeks: int, calendar: Calendar, growth: float | None = None
) -> dict[str, Outlook]:
    """Each counter's next `weeks`, from the `daily` busy hours before day `end`.

    `growth` is a scenario for a year, such as 0.3, which replaces the trend of each cell.
    """
    cells = np.arange(len(daily.ids))
    volume = next((each for each in daily.counters if each.kind.adds_over_periods), None)
    past, knots, found = {}, {}, {}
    for counter in sorted(daily.counters, key=lambda each: each is not volume):
        alone = replace(daily, counters=(counter,))
        ordinary = replace(
            History.of(ordinary_demand(alone, infer_outages=False)), calendar=calendar
        )
        history = _weekly_history(alone, ordinary, end)
        forecast = _forecast(history, daily, weeks)
        if growth is not None:
            forecast = _with_growth(forecast, growth, history.values)
        for kind in daily.events.recurring_kinds:
            factors = Lifts.of(alone, ordinary, kind, np.array([end])).factors(
                cells, end, 7 * weeks, KNOTS[[MEDIAN]]
            )
            by_day = np.broadcast_to(factors, (len(cells), 7 * weeks, 1))
            forecast *= by_day.reshape(len(cells), weeks, 7, 1).mean(axis=2)
        past[counter.name], knots[counter.name] = ordinary.values[:, :end], forecast

        mapped = np.zeros(len(cells), bool)
        if counter.kind is Kind.PERCENT and volume is not None:
            curve = Saturation.of(past[volume.name], past[counter.name])
            mapped = curve.fits & ~np.isnan(knots[volume.name][:, 0, 0] + forecast[:, 0, 0])
            forecast[mapped] = curve.loads(knots[volume.name], mapped)
        found[counter.name] = Outlook(_bounded(forecast, counter, end), mapped)
    return {name: found[name] for name in daily.names}


def _weekly_history(daily: Panel, ordinary: History, end: int) -> History:
    """The live weeks before day `end`, all at the level that any declared change has left."""
    cells = np.arange(len(daily.ids))
    changes = daily.events.of_kind(CHANGE).spans(daily.ids, daily.grid)
    ends = np.full(len(cells), end)
    known = since_going_live(replace(ordinary, values=ordinary.values[:, :end]), ends)
    days = after_changes(known, cells, ends, changes).values
    weeks = weekly_loads(days[:, -7 * CONTEXT_WEEKS :])
    start = ordinary.start + (end - 7 * weeks.shape[1]) * DAY
    return History(weeks, start, 7 * DAY, ordinary.calendar)


def network_curve(history: History, sites: Ints) -> Floats:
    """The mean over sites of what each would contribute to a federation. NaN for a lone cell."""
    cells, weeks = history.values.shape
    rows = np.linspace(0, cells - 1, min(cells, CURVE_CELLS)).astype(int)
    by_cell = shares(history, rows, weeks, weeks)
    if np.count_nonzero(count(by_cell)) < 2:
        return np.full(weeks, np.nan)
    names, site = np.unique(sites[rows], return_inverse=True)
    by_site, _ = group_means(by_cell, site, len(names))
    return as_load(group_means(by_site, np.zeros(len(names), int), 1)[0][0])


def _forecast(history: History, daily: Panel, weeks: int) -> Floats:
    cells, length = history.values.shape
    curve = network_curve(history, daily.sites.rank("dense").to_numpy())
    curves = replace(history, values=curve[None])
    # A cell that has fallen silent is forecast from its last load, with longer leads.
    ends = history.last_seen(np.arange(cells), np.full(cells, length)) + 1
    live = np.flatnonzero((ends > 0) & (length - ends < SILENT_WEEKS))
    knots = np.full((cells, weeks, len(KNOTS)), np.nan, np.float32)

    def forecast_batch(rows: Ints) -> None:
        given = inputs(
            history.window(rows, ends[rows], length),
            curves.window(np.zeros_like(rows), ends[rows], length),
            history.calendar,
            np.round(history.days(ends[rows])).astype(int),
            np.arange(weeks) + (length - ends[rows, None]),
            monthly=daily.notes.reported_by == "month",
        )
        knots[rows] = given.log_scale.values(network().logs(given, KNOTS))

    size = BATCH_WEEKS // weeks
    parallel_map(forecast_batch, [live[i : i + size] for i in range(0, len(live), size)])
    return knots


def _with_growth(knots: Floats, growth: float, past: Floats) -> Floats:
    """Each cell's median grows by `growth` a year from its first week. Bands keep their ratios."""
    years = np.arange(knots.shape[1]) / YEAR
    with np.errstate(divide="ignore", invalid="ignore"):
        path = knots[..., MEDIAN] / knots[:, :1, MEDIAN]
        season = path / path[:, [YEAR]] ** years
        # Without a year of history, what bends a path is the damping of its trend, and no season.
        season[count(past) < YEAR] = 1
        factors = season * (1 + growth) ** years / path
    usable = np.isfinite(factors) & (factors > 0)
    return knots * np.where(usable, factors, (1 + growth) ** years).astype(np.float32)[..., None]


def _bounded(knots: Floats, counter: Counter, end: int) -> Floats:
    """Within the counter's bounds, and not negative where the cell has never been."""
    floor = np.where((counter.values[:, :end] < 0).any(axis=1), -np.inf, 0).astype(np.float32)
    return np.clip(np.maximum(knots, floor[:, None, None]), *counter.bounds)
