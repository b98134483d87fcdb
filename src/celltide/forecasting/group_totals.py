"""Forecasts of the totals of groups of cells.

Medians and bands do not add up, but means do, so a group's mean is the sum of its cells' means.
Its bands come from forecasting the group's past total as one series, which shows how far its
cells move together.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.counters import Counter
from celltide.core.events import OFF, Events
from celltide.core.gaps import mean_of
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.forecasting.breaks import since_going_live
from celltide.forecasting.forecasts import CellForecasts, Forecasts, cells_in_a_piece
from celltide.forecasting.groups import Groups, sums_by_group
from celltide.forecasting.means import NODES
from celltide.forecasting.model import Model
from celltide.forecasting.prediction import Predictor
from celltide.models.catalog import is_default
from celltide.models.demand import ordinary_demand
from celltide.models.history import History

GONE_AFTER = 7 * DAY  # a cell that is silent for longer has left its group
KNOWN_SHARE = 0.99  # of a group's usual traffic must be reported for its total to count as known
ESTIMATED_SHARE = 0.5  # and this much, for the model to read an estimate of the total
CELLS_WEIGHT = 0.5  # how far the quantiles move from the total's own mean to the sum of means


class GroupTotals:
    """The `Source` of forecasts for `groups` of the cells of `cells`, which is a panel."""

    def __init__(
        self, model: Model, cells: Panel, ends: Ints, horizon: int, groups: Groups
    ) -> None:
        self.ends = ends
        self.horizon = horizon
        self.panel = reported_totals(cells, groups)
        self._model = model
        self._cells = cells
        # Like the cells' means, a total is of demand. It keeps its events, and learns from them.
        without_events = replace(cells, events=cells.events.of_kind(OFF))
        self._demand = ordinary_demand(without_events, infer_outages=is_default(model.settings))
        self._groups = groups
        self._of_cells = CellForecasts(Predictor.of(model, cells, ends, horizon))

    def forecast(self, rows: Ints, quantiles: Floats, mean: bool, progress: Progress) -> Forecasts:
        counters, chosen = np.divmod(rows, len(self._groups.names))
        counter = self._cells.counters[counters[0]]
        cells = np.flatnonzero(np.isin(self._groups.of_cell, chosen))
        group = np.searchsorted(chosen, self._groups.of_cell[cells])
        values, demand = counter.values, self._demand.counters[counters[0]].values
        if len(cells) < len(values):
            values, demand = values[cells], demand[cells]

        shape = (len(rows), len(self.ends), self.horizon)
        result = np.full((*shape, len(quantiles)), np.nan, self.panel.values.dtype)
        means = np.full(shape, np.nan, result.dtype)
        recent = GONE_AFTER // self._cells.grid.period
        current = np.stack([_seen(values[:, max(end - recent, 0) : end]) for end in self.ends], 1)
        sizes = sums_by_group(current, group, len(rows))
        series = counters[0] * len(self._cells.ids) + cells
        summed = self._summed_means(series, current, group, len(rows), progress)

        for window, end in enumerate(self.ends.tolist()):
            members, size = current[:, window], sizes[:, window, None]
            if not members.any():
                continue
            past = _estimated_sums(self._live(demand[members, :end]), group[members], len(rows))
            divisor = np.where(size == 0, np.nan, 1 if counter.kind.adds_over_cells else size)
            means[:, window] = summed[:, window] / divisor
            totals = replace(counter, values=(past / divisor).astype(result.dtype))
            result[:, window] = self._quantiles(totals, chosen, means[:, window], quantiles)
        return Forecasts(self.ends, quantiles, result, means if mean else None)

    def _live(self, past: Floats) -> Floats:
        """Without test traffic, where the cells' own forecasts leave it out."""
        if not is_default(self._model.settings):
            return past
        history = History(past, self._cells.grid.start, self._cells.grid.period)
        return since_going_live(history, np.full(len(past), past.shape[1])).values

    def _summed_means(
        self, series: Ints, current: Flags, group: Ints, count: int, progress: Progress
    ) -> Floats:
        """`[group, window, lead]`: the sum of the means of the series that are `current`."""
        sums = np.zeros((count, len(self.ends), self.horizon))
        size = cells_in_a_piece(len(self.ends) * self.horizon, len(NODES))
        for first in range(0, len(series), size):
            piece = slice(first, first + size)
            means = self._of_cells.forecast(series[piece], np.array([0.5]), True, silent).means
            assert means is not None
            sums += sums_by_group(np.where(current[piece, :, None], means, 0), group[piece], count)
            progress("Forecasting", min(first + size, len(series)), len(series))
        return sums

    def _quantiles(self, totals: Counter, groups: Ints, means: Floats, quantiles: Floats) -> Floats:
        """Forecast the `totals` of `groups` from their end, and move that towards the `means`."""
        panel = replace(self.panel.take(groups), counters=(totals,))
        predictor = Predictor.of(
            self._model.without_cells(), panel, np.array([panel.periods]), self.horizon
        )
        own = CellForecasts(predictor).forecast(np.arange(len(groups)), quantiles, True, silent)
        assert own.means is not None
        moved = own.values[:, 0] + CELLS_WEIGHT * (means - own.means[:, 0])[..., None]
        lowest, highest = totals.bounds
        was_negative = np.reshape((totals.values < 0).any(axis=1), (-1, 1, 1))
        return np.clip(moved, np.where(was_negative, lowest, 0), highest)


def reported_totals(cells: Panel, groups: Groups) -> Panel:
    """A panel of each group's total, with a gap where cells that matter to it have one."""
    count, counters = len(groups.names), []
    for counter in cells.counters:
        seen = ~np.isnan(counter.values)
        totals = sums_by_group(np.where(seen, counter.values, 0), groups.of_cell, count)
        if not counter.kind.adds_over_cells:
            totals /= np.maximum(sums_by_group(seen, groups.of_cell, count), 1)
        if not seen.all():
            totals[~_known(counter.values, groups, GONE_AFTER // cells.grid.period)] = np.nan
        counters.append(replace(counter, values=totals.astype(cells.values.dtype)))
    events = _events_of_groups(cells, groups)
    return Panel(groups.names, groups.names, cells.grid, tuple(counters), None, events, cells.notes)


def _known(values: Floats, groups: Groups, gone_after: int) -> Flags:
    """Where a group's cells that are missing usually carry too little of its traffic to matter."""
    seen = ~np.isnan(values)
    reports = np.cumsum(seen, axis=1, dtype=np.int32)
    usual = np.nancumsum(np.abs(values), axis=1) / np.maximum(reports, 1, dtype=values.dtype)
    in_service = reports > 0
    in_service[:, gone_after:] = reports[:, gone_after:] > reports[:, :-gone_after]

    def by_group(array: np.ndarray) -> Floats:
        return sums_by_group(array, groups.of_cell, len(groups.names))

    enough = by_group(usual * seen) >= KNOWN_SHARE * by_group(usual * in_service)
    return enough & (by_group(seen) > 0)


def _estimated_sums(values: Floats, groups: Ints, count: int) -> Floats:
    """Each group's sum, as if the cells that lack a value had carried their usual share of it."""
    seen, weights = ~np.isnan(values), _usual_loads(values)
    sums = sums_by_group(np.where(seen, values, 0), groups, count)
    reported = sums_by_group(seen * weights, groups, count)
    with np.errstate(invalid="ignore"):
        share = reported / sums_by_group(weights, groups, count)
    # A group whose cells are nearly all new still needs a past.
    least = np.minimum(ESTIMATED_SHARE, share.max(axis=1, keepdims=True))
    return sums / np.where((share >= least) & (share > 0), share, np.nan)


def _usual_loads(values: Floats) -> Floats:
    """A column of each row's mean size. It is never quite zero, so that idle cells count too."""
    return np.fmax(mean_of(np.abs(values), 1), 1e-30).astype(values.dtype)[:, None]


def _seen(values: Floats) -> Flags:
    return np.asarray(~np.isnan(values).all(axis=1))


def _events_of_groups(cells: Panel, groups: Groups) -> Events:
    """What happens to a cell happens to its group, but a group is not off because one cell is."""
    table = cells.events.table
    table = table.filter(pl.col("unique_id").is_null() | (pl.col("kind") != OFF))
    names = cells.ids.cast(pl.String)
    table = table.filter(pl.col("unique_id").is_null() | pl.col("unique_id").is_in(names.implode()))
    renamed = pl.col("unique_id").replace(names, groups.names.gather(groups.of_cell))
    return Events(table.with_columns(renamed).unique(maintain_order=True))
