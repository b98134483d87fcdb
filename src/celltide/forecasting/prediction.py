"""Quantiles from a model's architecture, for any of a panel's series, on all cores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.core.threads import parallel_map
from celltide.forecasting.inputs import history_for
from celltide.models.architecture import Query
from celltide.models.history import History, windows_on_clock

if TYPE_CHECKING:
    from celltide.forecasting.model import Model

# One call of the architecture stays within both of these, and so within the processor's cache.
BATCH_PERIODS = 3072  # forecasts times their horizon
BATCH_FORECASTS = 128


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

    @classmethod
    def of(cls, model: "Model", panel: Panel, ends: Ints, horizon: int) -> "Predictor":
        model = model.ready_for(panel, int(ends.min()))
        member, kept = model.state_of(panel)
        return cls(model, panel, ends, horizon, history_for(model.calendar, panel), member, kept)

    def quantiles(self, rows: Ints, quantiles: Floats, progress: Progress = silent) -> Floats:
        """`values[row, window, lead, quantile]` of one counter, NaN before a series begins."""
        model, ends = self.model, self.ends
        counters, cells = np.divmod(rows, len(self.panel.ids))
        values = self.panel.counters[counters[0]].values[cells]
        begun = _first(~np.isnan(values))[:, None] < ends
        # A series that has never been negative is not forecast to be.
        floors = np.where(_first(values < 0)[:, None] < ends, -np.inf, 0)
        clock_ends, targets = windows_on_clock(self.panel.grid, ends, self.horizon)
        leads = np.maximum(targets - clock_ends[:, None], 0)

        shape = (len(rows), len(ends), self.horizon, len(quantiles))
        result = np.full(shape, np.nan, self.history.values.dtype)
        places, windows = np.nonzero(begun)

        def forecast_batch(member: int, batch: Ints) -> None:
            place, window = places[batch], windows[batch]
            query = Query(rows[place], clock_ends[window], leads[window])
            forecast = model.architecture.forecast(
                model.members[member], self.history, self.kept, model.trust, query, quantiles
            )
            forecast = np.maximum(forecast, floors[place, window, None, None])
            result[place, window] = np.maximum.accumulate(forecast, axis=2)

        length = max(self.horizon, round(self.history.per_day))
        size = min(max(BATCH_PERIODS // length, 1), BATCH_FORECASTS)
        in_batches("Forecasting", self.member[rows[places]], size, forecast_batch, progress)
        return result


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


def _first(flags: Flags) -> Ints:
    """The first true column of each row, or the number of columns."""
    first = flags.argmax(axis=1)
    return np.where(flags[np.arange(len(flags)), first], first, flags.shape[1])
