"""Train the shipped weights of the daily model, on generated networks only."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np
from prior.daily_fitting import Drawn, drawn_cells, main, with_new_cells

from celltide.core.arrays import Ints
from celltide.core.calendar import Calendar
from celltide.core.grid import DAY
from celltide.data.daily_networks import Country, country, demand, recorded
from celltide.models.curves import as_load, group_means, shares
from celltide.models.daily.inputs import CONTEXT_DAYS, LONGEST_LEAD, Origin
from celltide.models.daily.series import at
from celltide.models.history import History

PRIOR = Path(__file__).parent.parent / "src/celltide/models/daily/prior.safetensors"
DAYS, NETWORKS, ORIGINS, ROWS, LEADS = 900, 12, 12, 96, 12
SIZES = (3, 6, 10, 16, 24, 48)  # of networks, in cells
ALONE = 0.25  # the share of rows without a curve
BROKEN = 0.005  # the share of cells that die or go wild, and so mislead the curve


def draw_leads(rng: np.random.Generator, rows: int) -> Ints:
    """Mostly within two weeks, some within a quarter, and a few within a year."""
    longest = rng.choice([3, 14, 92, LONGEST_LEAD + 1], (rows, LEADS), p=[0.1, 0.5, 0.32, 0.08])
    return rng.integers(longest)


def draw_length(rng: np.random.Generator) -> int:
    """How many days of data there are."""
    shortest, longest = [(1, 28), (28, 140), (140, 399), (399, 399)][
        rng.choice(4, p=[0.14, 0.3, 0.34, 0.22])
    ]
    return int(rng.integers(shortest, longest + 1))


def draw_end(rng: np.random.Generator, land: Country, length: int, near_feast: bool) -> int:
    """Where the data end. Feasts are rare and cost much, so they get more than their share."""
    ends = np.arange(length, DAYS - 60)
    if near_feast:
        since = land.days[ends, None] - np.concatenate([feast.starts for feast in land.feasts])
        ends = ends[((since > -7) & (since < 12)).any(axis=1)]
    return int(rng.choice(ends))


def examples(rng: np.random.Generator) -> Iterator[Drawn]:
    """From several origins of the networks of one generated country."""
    land, sizes = country(rng, DAYS), rng.choice(SIZES, NETWORKS)
    load = np.concatenate([recorded(rng, demand(rng, land, size)) for size in sizes])
    network = np.repeat(np.arange(NETWORKS), sizes)
    for _ in range(ORIGINS):
        length = draw_length(rng)
        calendar = land.calendar if rng.random() < 0.68 else Calendar()
        end = draw_end(rng, land, length, near_feast=bool(calendar.holidays) and rng.random() < 0.2)
        values = load[:, end - length : end + LONGEST_LEAD + 1]
        values = with_new_cells(rng, values, length, ramp=30)
        for cell in np.flatnonzero(rng.random(len(values)) < BROKEN):
            first = length - int(length ** rng.random())
            values[cell, first : first + rng.integers(1, 400)] *= rng.choice([0, 0, 0.1, 10, 1e3])
        history = History(values, datetime(1970, 1, 1), DAY)
        cell_shares = shares(history, np.arange(len(values)), length, length)
        curves = History(
            as_load(group_means(cell_shares, network, NETWORKS)[0]), history.start, DAY
        )

        cells = drawn_cells(rng, values[:, length - 1], sizes[network], ROWS)
        ends, window = np.full(len(cells), length), min(CONTEXT_DAYS, 7 * -(-length // 7))
        curve = curves.window(network[cells], ends, window)
        curve[rng.random(len(cells)) < ALONE] = np.nan
        curve[rng.random(len(cells)) < 0.04, -rng.integers(1, 3) :] = np.nan  # a little stale
        leads, today = draw_leads(rng, len(cells)), np.full(len(cells), land.days[end])
        given = Origin(history.window(cells, ends, window), calendar, today, leads).inputs(curve)
        yield given, at(values[cells], length + leads), 1 / np.sqrt(1 + leads / 20)


if __name__ == "__main__":
    main(examples, __doc__, PRIOR, draws=190, members=3, steps=4000)
