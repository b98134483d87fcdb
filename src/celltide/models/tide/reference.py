"""Cells and the curves that they are compared with, on one time axis that ends at the origin."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.history import History
from celltide.models.named import Named
from celltide.models.tide.days import AGE, fading, smoothed
from celltide.models.tide.features import Outlook
from celltide.models.tide.network import KNOTS, MEDIAN
from celltide.models.tide.profiles import on_each_day

# What a curve's rival forecasts are worth to a cell that moves with it.
LENT_OFFSETS = (
    *("carry_share_1h", "carry_share_3h", "carry_share_12h", "carry_share_24h", "carry_share_96h"),
    *("carry_growth", "carry_rise_24h", "day_ago_smooth", "week_ago_smooth"),
    *("weekday_smooth", "other_kind_of_day"),
)
# What a cell is told of a curve's own state.
LENT_INPUTS = (
    *("share_1h", "share_6h", "share_24h", "share_96h", "rise_24h", "towards_other_kind_24h"),
    *("autocorrelation_2h", "autocorrelation_24h", "level_over_error", "log_days_seen"),
)
CURVE_FLOOR = 0.05  # added to a curve before dividing by it
_LOW, _HIGH = (int(np.abs(KNOTS - quantile).argmin()) for quantile in (0.1, 0.9))


class Series(NamedTuple):
    """Loads above the data's zero. Recent ones are (rows, slots) and 0 where `seen` is."""

    seen: Floats
    load: Floats
    residual: Floats
    forecast: Floats  # (rows, leads): the median from the series' own past
    centre: Floats
    holiday: Floats  # what past holidays had over the centre, at targets that are holidays


@dataclass(frozen=True)
class Reference:
    """Curves, or for each cell the one that it is compared with. Their loads are about 1."""

    series: Series
    offsets: Named  # (rows, leads), as shares of the curve's centre
    inputs: Named  # columns
    width: Floats  # (rows, leads): of the 80% band, as a share of the forecast

    @property
    def nbytes(self) -> int:
        arrays = (*self.series, *self.offsets.values(), *self.inputs.values(), self.width)
        return sum(array.nbytes for array in arrays)

    def mixed(self, weights: Floats) -> "Reference":
        """For each row of `weights`, which sum to 1 or 0, that mix of the curves.

        It counts as seen only where nearly all of it was, and means nothing elsewhere.
        """
        if (weights == weights[0]).all():
            weights = weights[:1]  # one row then serves all
        series = Series(*(weights @ values for values in self.series))
        return Reference(
            series._replace(seen=(series.seen > 0.9).astype(np.float32)),
            {name: weights @ values for name, values in self.offsets.items()},
            {name: weights @ values for name, values in self.inputs.items()},
            weights @ self.width,
        )


def series_of(history: History, ahead: Outlook, knots: Floats) -> Series:
    """In the units of `ahead`. `knots` are the forecast from the series' own past."""
    recent, zero = ahead.past.recent, np.maximum(ahead.past.lowest, 0)
    silent_slots = np.round(ahead.silent / ahead.at.periods_in_slot).astype(int)
    median = ahead.centre + ahead.features.scale * knots[..., MEDIAN]
    return Series(
        seen=_delayed(recent.seen, silent_slots),
        load=_delayed(recent.load + zero * recent.seen, silent_slots),
        residual=_delayed(recent.calm_residual, silent_slots),
        forecast=np.maximum(median + zero, 0),
        centre=ahead.centre + zero,
        holiday=_holiday_residual(history, ahead) * ahead.features.context["holiday"],
    )


def curves_as_reference(
    history: History, ahead: Outlook, knots: Floats, members: Ints
) -> Reference:
    unit = ahead.past.unit.astype(np.float32)
    seen, *loads = series_of(history, ahead, knots)
    series = Series(seen, *(values * unit for values in loads))
    as_share = unit / (series.centre + CURVE_FLOOR)
    offsets = {name: ahead.features.offsets[name] * as_share for name in LENT_OFFSETS}
    offsets["forecast"] = (series.forecast - series.centre) / (series.centre + CURVE_FLOOR)
    offsets["holiday"] = series.holiday / (series.centre + CURVE_FLOOR)
    inputs = {name: ahead.features.origin[name] for name in LENT_INPUTS}
    inputs["log_members"] = np.log(np.minimum(members, 64), dtype=np.float32)[:, None] / 2
    inputs["stale"] = np.log1p(ahead.silent * 24 / history.per_day, dtype=np.float32)[:, None] / 2
    width = (knots[..., _HIGH] - knots[..., _LOW]) * ahead.features.scale * unit
    return Reference(series, offsets, inputs, width / (series.forecast + CURVE_FLOOR))


def choice_weights(choices: Ints, count: int) -> Floats:
    """Weights over `count` curves that pick each row's choice, or nothing for -1."""
    return (choices[:, None] == np.arange(count)).astype(np.float32)


def likeness_weights(
    cells: Series, curves: Series, choices: Ints, members: Ints, slots: int
) -> Floats:
    """Weights over the curves among each row's `choices`, by how well they fit its recent loads.

    A few hours tell little, so a new cell starts from the curves that stand for most sites.
    """
    weights = cells.seen * fading(7 * slots, cells.seen.shape[1])
    weighted_load = weights * cells.load
    products = weighted_load @ curves.load.T
    own_squares = (weighted_load * cells.load) @ curves.seen.T
    curve_squares = weights @ np.square(curves.load).T
    misfit = 1 - products**2 / (own_squares * curve_squares + 1e-12)
    hours = weights.sum(axis=1, keepdims=True) * 24 / slots
    evidence = np.minimum(hours, 48) / 6
    likelihood = np.log(members, dtype=np.float32) - evidence * np.log(
        np.maximum(misfit, 0) + 0.003
    )
    allowed = (choices[..., None] == np.arange(len(members))).any(axis=1)
    odds = np.exp(likelihood - likelihood.max(axis=1, keepdims=True), dtype=np.float64) * allowed
    return (odds / np.maximum(odds.sum(axis=1, keepdims=True), 1e-300)).astype(np.float32)


def _delayed(recent: Floats, slots: Ints) -> Floats:
    """Rows that end that many `slots` before the origin, moved so that they end at it."""
    if not slots.any():
        return recent
    source = np.arange(recent.shape[1]) + slots[:, None]
    inside = source < recent.shape[1]
    return np.take_along_axis(recent, source * inside, axis=1) * inside


def _holiday_residual(history: History, ahead: Outlook) -> Floats:
    days = ahead.past.days
    holidays = history.is_holiday(days.day[:, None] - AGE.astype(int)).astype(np.float32)
    if not holidays.any() or not ahead.features.context["holiday"].any():
        return np.zeros_like(ahead.centre)
    residual = (days.load - on_each_day(ahead.past.kind.mean, days.kind)) * days.seen
    total = smoothed(np.vecmat(holidays, residual), 1.5)
    count = smoothed(np.vecmat(holidays, days.seen), 1.5)
    return ahead.at.profile(total / (count + 0.3))
