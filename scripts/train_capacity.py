"""Train the shipped weights of capacity plans, on generated networks only."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np
from prior.daily_fitting import Drawn, drawn_cells, main, with_new_cells

from celltide.capacity.inputs import CONTEXT_WEEKS, LONGEST_LEAD, inputs
from celltide.capacity.loads import weekly_loads
from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import Calendar
from celltide.core.gaps import mean_of
from celltide.core.grid import DAY
from celltide.data.daily_networks import country, demand, recorded
from celltide.models.curves import as_load, group_means, shares
from celltide.models.daily.series import at
from celltide.models.history import History

PRIOR = Path(__file__).parent.parent / "src/celltide/capacity/prior.safetensors"
WEEKS, NETWORKS, ORIGINS, ROWS, LEADS = 220, 12, 14, 56, 10
SIZES = (3, 6, 10, 16, 32)  # of networks, in cells
ALONE, MONTHLY = 0.12, 0.08  # the shares of rows without a curve, and of origins in monthly data


def draw_leads(rng: np.random.Generator, rows: int) -> Ints:
    longest = rng.choice([4, 27, 53, LONGEST_LEAD], (rows, LEADS), p=[0.08, 0.52, 0.28, 0.12])
    return rng.integers(longest)


def by_month(days: Floats) -> Floats:
    """Every day holds the mean of its 30 days, as in a monthly report."""
    padded = np.pad(days, ((0, 0), (-days.shape[1] % 30, 0)), constant_values=np.nan)
    months = mean_of(padded.reshape(len(days), -1, 30), 2)
    return np.repeat(months, 30, axis=1)[:, -days.shape[1] :]


def examples(rng: np.random.Generator) -> Iterator[Drawn]:
    """From several origins of the networks of one generated country."""
    land, sizes = country(rng, 7 * WEEKS), rng.choice(SIZES, NETWORKS)
    load = np.concatenate([recorded(rng, demand(rng, land, size)) for size in sizes])
    load[load == 0] = np.nan  # as `off_periods` has it
    network, weekly = np.repeat(np.arange(NETWORKS), sizes), weekly_loads(load)
    for _ in range(ORIGINS):
        shortest, longest = [(2, 8), (8, 30), (30, 60), (60, CONTEXT_WEEKS)][
            rng.choice(4, p=[0.04, 0.38, 0.3, 0.28])
        ]
        length = int(rng.integers(shortest, longest + 1))
        end, monthly = int(rng.integers(length, WEEKS - 40)), rng.random() < MONTHLY
        past = weekly[:, end - length : end]
        if monthly:
            past = weekly_loads(by_month(load[:, 7 * (end - length) : 7 * end]))
        values = with_new_cells(rng, np.hstack([past, weekly[:, end:]]), length, ramp=4)
        history = History(values, datetime(1970, 1, 1), 7 * DAY)
        cell_shares = shares(history, np.arange(len(values)), length, length)
        cells = drawn_cells(rng, values[:, length - 1], sizes[network], ROWS)
        curve = as_load(group_means(cell_shares, network, NETWORKS)[0])[network[cells]]
        curve[rng.random(len(cells)) < ALONE] = np.nan
        calendar = land.calendar if rng.random() < 0.4 else Calendar()
        leads, today = draw_leads(rng, len(cells)), np.full(len(cells), land.days[7 * end])
        given = inputs(values[cells, :length], curve, calendar, today, leads, monthly)
        yield given, at(values[cells], length + leads), 1 / np.sqrt(1 + leads / 8)


if __name__ == "__main__":
    main(examples, __doc__, PRIOR, draws=300, members=2, steps=5000)
