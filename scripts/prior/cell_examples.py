"""Examples for the cell network, from generated cells that have nothing in common."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np
from prior.recording import launch, recorded

from celltide.core.calendar import Calendar
from celltide.data.generator import START, traffic
from celltide.models.architecture import Query
from celltide.models.history import History
from celltide.models.tide.examples import Examples, draw_leads, examples
from celltide.models.tide.features import InputNames

MINUTES = [60] * 19 + [15, 15, 15, 10, 10, 30, 5, 1, 120, 360, 1440, 1440, 1440]
LEADS = 12


def batch_of_cells(seed: int, index: int, names: InputNames) -> Iterator[Examples]:
    """Examples from freshly generated cells, with histories from one period to ten weeks."""
    rng = np.random.default_rng([seed, index])
    period = timedelta(minutes=MINUTES[index % len(MINUTES)])
    days, per_day = 84, timedelta(days=1) / period
    cells = int(256 * min(1, 48 / per_day))
    off = rng.random(days) < 0.03
    load = recorded(rng, traffic(rng, cells, days, period, holidays=off), per_day)
    first_day = int(History(load, START, period).days(np.zeros(1))[0])
    holidays = first_day + np.flatnonzero(off & (rng.random() < 0.5))
    for short in (False, True, True, False, True, False):
        values, ends = load.copy(), rng.integers(30 * per_day, 80 * per_day, cells)
        if short:  # each cell begins shortly before its origins
            kept = np.where(
                rng.random(cells) < 0.1,
                rng.uniform(0, 1.2, cells) ** 2,
                35 ** rng.uniform(0.1, 1, cells),
            )
            for row, start in zip(values, ends - 1 - (kept * per_day).astype(int), strict=True):
                launch(rng, row, start, per_day)
        history = History(values, START, period, Calendar(holidays=tuple(holidays.tolist())))
        rows = np.tile(np.arange(cells), 2)
        ends = np.concatenate([ends, ends + rng.integers(1, 2 * per_day + 1, cells)])
        known = history.last_seen(rows, ends) >= 0
        leads = draw_leads(rng, history, int(known.sum()), LEADS)
        yield examples(history, Query(rows[known], ends[known], leads), names)
