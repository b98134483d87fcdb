"""Quantiles from a model's architecture, for any of a panel's series, on all cores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.events import CHANGE, EVERY_CELL, Spans
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.core.threads import parallel_map
from celltide.forecasting.breaks import after_changes, since_going_live
from celltide.forecasting.inputs import history_for, neighbours_for
from celltide.forecasting.lifts import Lifts
from celltide.io.clocks import check_clock_ahead
from celltide.models.architecture import Query
from celltide.models.catalog import is_default
from celltide.models.curves import Peers
from celltide.models.history import History, clock_of, windows_on_clock
from celltide.models.neighbours import Neighbourhood

if TYPE_CHECKING:
    from celltide.forecasting.model import Model

# One call of the architecture stays within both of these, which keeps its arrays small.
BATCH_PERIODS = 12288  # forecasts times their horizon
BATCH_FORECASTS = 256


@dataclass(frozen=True, eq=False)
class Predictor:
    """`model`, ready to forecast `horizon` periods of `panel` from each of the positions `ends`.

    What all series share is worked out once, so a forecast does not depend on which other rows
    are asked for with it. `member` and `kept` have a row for each series of `history`.
    """

    model: "Model"
    panel: Panel
    ends: Ints
    horizon: int
    history: History
    member: Ints
    kept: dict[str, Floats]
    neighbourhoods: list[Neighbourhood]  # one for each of `ends`, or none
    changes: Spans  # the declared ones, on the clock of `history`
    lifts: list[Lifts]  # one for each kind of event that recurs

    @classmethod
    def of(cls, model: "Model", panel: Panel, ends: Ints, horizon: int) -> "Predictor":
        check_clock_ahead(panel, int(ends.max()) + horizon - panel.periods, model.settings.country)
        model = model.ready_for(panel, int(ends.min()))
        member, kept = model.state_of(panel)
        history = history_for(model, panel)
        neighbours = neighbours_for(model, panel, history)
        clock_ends, _ = windows_on_clock(panel.grid, ends, horizon)
        neighbourhoods = parallel_map(neighbours.at, clock_ends.tolist()) if neighbours else []
        changes = panel.events.of_kind(CHANGE).spans(panel.ids, panel.grid)
        changes = changes._replace(first=clock_of(panel.grid, changes.first))
        lifts = [Lifts.of(panel, history, kind, ends) for kind in panel.events.recurring_kinds]
        return cls(
            model, panel, ends, horizon, history, member, kept, neighbourhoods, changes, lifts
        )

    def quantiles(self, rows: Ints, quantiles: Floats, progress: Progress = silent) -> Floats:
        """`values[row, window, lead, quantile]` of one counter, NaN before a series begins."""
        ends = self.ends
        counters, cells = np.divmod(rows, len(self.panel.ids))
        counter = self.panel.counters[counters[0]]
        values = counter.values[cells]
        clock_ends, targets = windows_on_clock(self.panel.grid, ends, self.horizon)
        leads = np.maximum(targets - clock_ends[:, None], 0)

        shape = (len(rows), len(ends), self.horizon, len(quantiles))
        result = np.full(shape, np.nan, self.history.values.dtype)
        places, windows = np.nonzero(_first(~np.isnan(values))[:, None] < ends)

        def forecast_batch(_: int, batch: Ints) -> None:
            place, window = places[batch], windows[batch]
            query = Query(
                rows[place], clock_ends[window], leads[window], self._peers(rows[place], window[0])
            )
            result[place, window] = self._ordinary(query, quantiles)

        # A batch has one set of weights and, if it reads curves, one origin.
        groups = self.member[rows[places]]
        if self.neighbourhoods:
            groups = groups * len(ends) + windows
        length = max(self.horizon, round(self.history.per_day))
        size = min(max(BATCH_PERIODS // length, 1), BATCH_FORECASTS)
        in_batches("Forecasting", groups, size, forecast_batch, progress)

        for lifts in self.lifts:
            for window, end in enumerate(ends.tolist()):
                factors = lifts.factors(rows, end, self.horizon, quantiles)
                result[:, window] += np.maximum(result[:, window], 0) * (factors - 1)
        _keep_within_bounds(result, values, ends, counter.bounds[1])
        return np.maximum.accumulate(result, axis=3, out=result)

    def _peers(self, rows: Ints, window: int) -> Peers | None:
        peers = self.neighbourhoods[window].peers(rows) if self.neighbourhoods else None
        if peers is None:
            return None
        # A change that was declared for every cell is one in their curves too.
        count, length = peers.curves.values.shape
        start = self.neighbourhoods[window].end - length
        changes = self.changes._replace(first=self.changes.first - start)
        curves = after_changes(
            peers.curves, np.full(count, EVERY_CELL), np.full(count, length), changes
        )
        return replace(peers, curves=curves)

    def _ordinary(self, query: Query, quantiles: Floats) -> Floats:
        """The architecture's forecast, from what each series' past means since its last break."""
        model, rows = self.model, query.cells
        history = self.history.take(rows)
        if is_default(model.settings):
            history = since_going_live(history, query.ends)
        history = after_changes(history, rows % len(self.panel.ids), query.ends, self.changes)
        kept = {name: values[rows] for name, values in self.kept.items()}
        weights = model.members[self.member[rows[0]]]
        query = replace(query, cells=np.arange(len(rows)))
        return model.architecture.forecast(weights, history, kept, model.trust, query, quantiles)


def in_batches(
    label: str, groups: Ints, size: int, work: Callable[[int, Ints], None], progress: Progress
) -> None:
    """Call `work(group, indices)` on all cores, with at most `size` indices of one group each."""
    order = np.argsort(groups, kind="stable")
    whole_groups = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    batches = [
        indices[first : first + size]
        for indices in whole_groups
        for first in range(0, len(indices), size)
    ]

    def run(number: int) -> None:
        batch = batches[number]
        work(int(groups[batch[0]]), batch)
        progress(label, number + 1, len(batches))

    parallel_map(run, range(len(batches)))


def _keep_within_bounds(forecasts: Floats, values: Floats, ends: Ints, ceiling: float) -> None:
    """In place: a series that has never been below 0, or above `ceiling`, is not forecast to be."""
    floors = np.where(_first(values < 0)[:, None] < ends, -np.inf, 0)
    np.maximum(forecasts, floors[..., None, None], out=forecasts)
    if ceiling < np.inf:
        ceilings = np.where(_first(values > ceiling)[:, None] < ends, np.inf, ceiling)
        np.minimum(forecasts, ceilings[..., None, None], out=forecasts)


def _first(flags: Flags) -> Ints:
    """The first true column of each row, or the number of columns."""
    first = flags.argmax(axis=1)
    return np.where(flags[np.arange(len(flags)), first], first, flags.shape[1])
