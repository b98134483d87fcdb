"""Forecasts of totals over long periods, such as each day's volume from hourly data.

The sum of the hours' quantiles would be the day's if all hours erred alike. They partly cancel, so
the day's quantiles lie nearer to its mean. How much nearer is measured on the days before the
first cutoff.
"""

from collections.abc import Callable
from math import ceil

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.forecasting.forecasts import Forecasts, Source, cells_in_a_piece
from celltide.forecasting.long_periods import LongPeriods, combined
from celltide.forecasting.means import NODES
from celltide.forecasting.series import rows_of

BAND = np.array([0.1, 0.9])  # the one that is made to hold as it should
SAMPLED_SERIES, PAST_DAYS, MEASURED_DAYS = 48, 21, 7  # of past forecasts, and their longest lead
USUAL_WIDTH, USUAL_WEIGHT = 0.7, 10  # what is assumed, and as how many past errors that counts


class PeriodTotals:
    """The `Source` of forecasts for `horizon` long periods from the long positions `ends`.

    `short_source(ends, horizon)` forecasts in the data's own periods, of which there are `known`.
    """

    def __init__(
        self,
        short_source: Callable[[Ints, int], Source],
        periods: LongPeriods,
        ends: Ints,
        horizon: int,
        known: int,
    ) -> None:
        self.ends = ends
        self.horizon = horizon
        self._short_source = short_source
        self._periods = periods
        self._known = known
        self._ahead = self._source_at(ends, horizon)
        count = max(int(periods.position_of(known)), int(ends.max()))
        self.panel: Panel = periods.totals(self._ahead.panel, count)
        self._widths: dict[int, Floats] = {}

    def forecast(self, rows: Ints, quantiles: Floats, mean: bool, progress: Progress) -> Forecasts:
        counter = int(rows[0]) // len(self.panel.ids)
        if counter not in self._widths:
            self._widths[counter] = self._measured_widths(counter)
        summed, means = self._summed(self._ahead, self.ends, self.horizon, rows, quantiles)
        progress("Forecasting", 1, 1)
        widths = self._widths[counter].astype(summed.dtype)[:, None]
        values = means[..., None] + widths * (summed - means[..., None])
        return Forecasts(self.ends, quantiles, values, means if mean else None)

    def _edges(self, ends: Ints, horizon: int) -> tuple[Ints, Ints]:
        """The short cutoffs, and the leads from each at which its long periods start and end."""
        edges = self._periods.starts(ends[:, None] + np.arange(horizon + 1))
        cutoffs = np.minimum(edges[:, 0], self._known)
        return cutoffs, edges - cutoffs[:, None]

    def _source_at(self, ends: Ints, horizon: int) -> Source:
        cutoffs, leads = self._edges(ends, horizon)
        return self._short_source(cutoffs, int(leads.max()))

    def _summed(
        self, source: Source, ends: Ints, horizon: int, rows: Ints, quantiles: Floats
    ) -> tuple[Floats, Floats]:
        """The short periods' quantiles and means, each combined over the long periods."""
        kind = source.panel.counters[rows[0] // len(source.panel.ids)].kind
        _, leads = self._edges(ends, horizon)

        def over_periods(values: Floats) -> Floats:
            windows = [combined(values[:, at], edges, kind) for at, edges in enumerate(leads)]
            return np.stack(windows, axis=1)

        summed, means = [], []
        size = cells_in_a_piece(len(ends) * source.horizon, len(quantiles) + len(NODES))
        for first in range(0, len(rows), size):
            short = source.forecast(rows[first : first + size], quantiles, True, silent)
            assert short.means is not None
            summed.append(over_periods(short.values))
            means.append(over_periods(short.means))
        return np.concatenate(summed), np.concatenate(means)

    def _measured_widths(self, counter: int) -> Floats:
        """For each lead, the share of the summed band that past totals needed to stay inside it."""
        cutoff, per_day = int(self.ends.min()), DAY // self._periods.long.period
        ends = cutoff - per_day * np.arange(PAST_DAYS, 0, -1)
        ends = ends[ends >= 2 * per_day]
        if not len(ends):
            return np.full(self.horizon, USUAL_WIDTH)
        horizon = min(self.horizon, MEASURED_DAYS * per_day)
        sample = slice(None, None, ceil(len(self.panel.ids) / SAMPLED_SERIES))
        rows = rows_of(self.panel, counter, sample)
        band, means = self._summed(self._source_at(ends, horizon), ends, horizon, rows, BAND)

        positions = ends[:, None] + np.arange(horizon)
        past = self.panel.counters[counter].values[sample]
        truth = np.where(positions < cutoff, past[:, np.minimum(positions, cutoff - 1)], np.nan)
        reach = np.where(truth < means, means - band[..., 0], band[..., 1] - means)
        needed = np.abs(truth - means) / np.where(reach > 0, reach, np.nan)

        widths = np.empty(self.horizon)
        for lead in range(horizon):
            cases = needed[..., lead][~np.isnan(needed[..., lead])]
            measured = np.quantile(cases, BAND[1] - BAND[0]) if len(cases) else USUAL_WIDTH
            trust = len(cases) / (len(cases) + USUAL_WEIGHT)
            widths[lead:] = trust * min(measured, 1) + (1 - trust) * USUAL_WIDTH
        return widths
