"""How outlooks would have fared on the data's own past, beside a flat forecast and a line."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from celltide.capacity.inputs import YEAR
from celltide.capacity.loads import weekly_means
from celltide.capacity.outlook import Outlook, outlooks
from celltide.core.arrays import Floats
from celltide.core.calendar import Calendar
from celltide.core.gaps import mean_of
from celltide.core.panel import Panel
from celltide.models.daily.series import count, filled, median, slope

LEAST_PAST, LEAST_AHEAD, MOST_AHEAD = 8, 4, 26  # weeks
MOST_CELLS = 500
METHODS = ("celltide", "flat", "line")


@dataclass(frozen=True)
class Score:
    """`error` is the mean absolute error over a cell's size, averaged over cells and cutoffs.

    `coverage80` is the share of weeks inside the 80% band, which only celltide has.
    """

    counter: str
    method: str
    error: float
    coverage80: float | None
    cutoffs: int
    weeks: int


def backtest(daily: Panel, calendar: Calendar, windows: int) -> list[Score]:
    """From up to `windows` cutoffs, on up to `MOST_CELLS` cells. Short data gives no scores."""
    cells = len(daily.ids)
    daily = daily.take(np.linspace(0, cells - 1, min(cells, MOST_CELLS)).astype(int))
    weeks = daily.periods // 7
    ahead = min((weeks - LEAST_PAST) // 2, MOST_AHEAD)
    if ahead < LEAST_AHEAD:
        return []
    earliest = max(LEAST_PAST, weeks - ahead - YEAR)
    cuts = np.unique(np.linspace(weeks - ahead, earliest, windows).round().astype(int))
    figures: dict[str, list[list[float]]] = {name: [] for name in daily.names}
    for cut in cuts:
        end = daily.periods - 7 * (weeks - cut)
        forecasts = outlooks(daily, end, ahead, calendar)
        for counter in daily.counters:
            past = weekly_means(counter.values[:, :end])
            truth = weekly_means(counter.values[:, end : end + 7 * ahead])
            figures[counter.name].append(list(_figures(forecasts[counter.name], past, truth)))

    scores = []
    for name, rows in figures.items():
        *errors, held = mean_of(np.reshape(rows, (-1, len(METHODS) + 1)), 0).tolist()
        if not np.isnan(held):
            for method, error in zip(METHODS, errors, strict=True):
                coverage = held if method == "celltide" else None
                scores.append(Score(name, method, error, coverage, len(cuts), ahead))
    return scores


def flat(past: Floats, weeks: int) -> Floats:
    """The median of the last three weeks."""
    return np.repeat(median(past[:, -3:])[:, None], weeks, axis=1)


def line(past: Floats, weeks: int) -> Floats:
    """The least-squares line through the last year."""
    past = past[:, -YEAR:]
    time = np.where(np.isnan(past), np.nan, np.arange(-past.shape[1], 0))
    middle = mean_of(time, 1)[:, None]
    rate = slope(past, time - middle, ridge=1e-9)[:, None]
    return mean_of(past, 1)[:, None] + rate * (np.arange(weeks) - middle)


def _figures(outlook: Outlook, past: Floats, truth: Floats) -> Iterator[float]:
    """The error of each of `METHODS`, and then the band's coverage."""
    weeks = truth.shape[1]
    forecasts = outlook.median, flat(past, weeks), line(past, weeks)
    size = (mean_of(np.abs(truth), 1) + mean_of(np.abs(past[:, -LEAST_PAST:]), 1)) / 2
    judged = (
        (count(past) >= LEAST_PAST) & (filled(size) > 0) & ~np.isnan(np.sum(forecasts, 0)[:, 0])
    )
    for forecast in forecasts:
        yield float(mean_of(mean_of(np.abs(forecast - truth), 1)[judged] / size[judged], 0))
    inside = (outlook.quantile(0.1) <= truth) & (truth <= outlook.quantile(0.9))
    yield float(mean_of(np.where(np.isnan(truth), np.nan, inside)[judged], (0, 1)))
