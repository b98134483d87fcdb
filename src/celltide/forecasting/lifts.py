"""Events that recur, such as matches: what past ones did to the load, the next ones will too."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.events import EVERY_CELL, Spans
from celltide.core.panel import Panel
from celltide.forecasting.usual import ratio_to_usual
from celltide.models.history import History, clock_of

LARGEST_LIFT = 100
SPREAD_GUESS = 0.25  # of a lift's logarithm from one event to the next; it counts as one event


@dataclass(frozen=True, eq=False)
class Lifts:
    """One kind of event: its `spans` on a panel's grid, and what each past one did to a series.

    The other arrays have an entry for each series and past event: the `row` of the series, the
    position from which the outcome is `known`, and the logarithm of the load over the usual one.
    An event that is `under_way` at an origin has an entry of its part so far, for that one alone.
    """

    spans: Spans
    cells: int
    row: Ints
    known: Ints
    under_way: Flags
    log_ratio: Floats

    @classmethod
    def of(cls, panel: Panel, ordinary: History, kind: str, origins: Ints) -> "Lifts":
        """For forecasts from `origins`. `ordinary` is the demand of `panel` without its events."""
        spans, cells = panel.events.of_kind(kind).spans(panel.ids, panel.grid), len(panel.ids)
        off = panel.known_off()
        rows, known = [np.zeros(0, int)], [np.zeros(0, int)]
        ratios: list[Floats] = [np.zeros(0)]
        under_way = [np.zeros(0, bool)]
        for cell, first, end, is_part in _observed(spans, origins):
            chosen = np.arange(cells) if cell == EVERY_CELL else np.array([cell])
            first_on_clock = int(clock_of(panel.grid, np.array([first]))[0])
            for number, counter in enumerate(panel.counters):
                observed = counter.values[chosen, first:end]
                if off is not None:
                    observed = np.where(off[chosen, first:end], np.nan, observed)
                rows.append(number * cells + chosen)
                known.append(np.full(len(chosen), end))
                under_way.append(np.full(len(chosen), is_part))
                ratios.append(ratio_to_usual(ordinary, rows[-1], first_on_clock, observed))
        ratio = np.clip(np.concatenate(ratios), 1 / LARGEST_LIFT, LARGEST_LIFT)
        seen = ~np.isnan(ratio)
        return cls(
            spans,
            cells,
            np.concatenate(rows)[seen],
            np.concatenate(known)[seen],
            np.concatenate(under_way)[seen],
            np.log(ratio[seen]),
        )

    def factors(self, rows: Ints, end: int, horizon: int, quantiles: Floats) -> Floats:
        """What to multiply `[row, lead, quantile]` by, for one counter's forecasts from `end`.

        A series that has seen no such event goes by the other cells that have.
        """
        during = self.spans.flags(self.cells, end, end + horizon)[rows % self.cells]
        usable = np.where(self.under_way, self.known == end, self.known <= end)
        usable &= self.row // self.cells == rows[0] // self.cells
        if not during.any() or not usable.any():
            return np.ones((1, 1, 1))
        cell, logs = self.row[usable] % self.cells, self.log_ratio[usable]
        count, total, squares = (
            np.bincount(cell, values, self.cells)[rows % self.cells]
            for values in (np.ones_like(logs), logs, logs**2)
        )
        mean = np.where(count > 0, total / np.maximum(count, 1), np.median(logs))
        own_variance = (squares - count * mean**2 + SPREAD_GUESS**2) / np.maximum(count, 1)
        variance = np.where(count > 0, own_variance, logs.var() + SPREAD_GUESS**2)
        scores = np.array([NormalDist().inv_cdf(quantile) for quantile in quantiles])
        log_factors = mean[:, None] + np.sqrt(variance)[:, None] * scores
        return np.exp(during[..., None] * log_factors[:, None])


def _observed(spans: Spans, origins: Ints) -> Iterator[tuple[int, int, int, bool]]:
    """The cell, first and end of what is seen of each event, and whether that is only a part."""
    origins = np.unique(origins)
    for cell, first, end in np.column_stack(spans)[spans.first > 0].tolist():
        if end <= origins[-1]:
            yield cell, first, end, False
        for origin in origins[(first < origins) & (origins < end)].tolist():
            yield cell, first, origin, True
