"""What counters and roll-outs do to generated loads."""

import numpy as np

from celltide.core.arrays import Floats


def recorded(rng: np.random.Generator, load: Floats, per_day: float) -> Floats:
    """Loads as counters report them: saturated, counted, switched off, shifted or with gaps."""
    periods = load.shape[1]

    def stretches(row: Floats, value: float, count: int, longest_days: float) -> None:
        for start in rng.integers(periods, size=count):
            row[start : start + int((longest_days * per_day + 1) ** rng.random())] = value

    for row in load:
        odds = rng.random(9)
        if odds[0] < 0.12:  # saturates, as PRB use does
            ceiling = np.quantile(row, 0.9) * rng.uniform(0.7, 2)
            row[:] = np.tanh(row / ceiling)
        if odds[1] < 0.05:  # sleeps when it is quiet
            row[row < np.quantile(row, rng.uniform(0.05, 0.5))] = 0
        if odds[2] < 0.06:  # counts a few users or calls
            row[:] = rng.poisson(row / (row.mean() + 1e-6) * 10 ** rng.uniform(-0.5, 2))
        if odds[3] < 0.15:  # has outages
            stretches(row, 0, rng.integers(1, 4), 4)
        if odds[4] < 0.2:  # has a base load
            row += row.mean() * rng.uniform(0, 1)
        if odds[5] < 0.15:  # is standardised
            row -= row.mean() * rng.uniform(0.3, 1.3)
        if odds[6] < 0.12:  # loses single values
            row[rng.random(periods) < rng.uniform(0, 0.7) ** 2] = np.nan
        if odds[7] < 0.2:  # loses whole files
            stretches(row, np.nan, rng.integers(1, 20), 3)
    return load


def launch(rng: np.random.Generator, row: Floats, start: int, per_day: float) -> None:
    """Put a cell on air at `start`. Some take days to gather their users."""
    row[: max(start, 0)] = np.nan
    if rng.random() < 0.12:
        age = np.maximum(np.arange(len(row)) - start, 0) / per_day / rng.uniform(2, 10)
        floor = np.fmin.reduce(row, initial=0)
        missing = rng.uniform(0.4, 0.9) * np.exp(-(age**1.5))
        row[:] = floor + (row - floor) * (1 - missing)


def put_to_sleep(rng: np.random.Generator, row: Floats, end: int, per_day: int) -> None:
    """Hide a cell's quietest hours for some weeks before `end`, but for a night now and then."""
    by_day = row.reshape(-1, per_day)
    usual = np.nansum(by_day, axis=0) / np.maximum((by_day == by_day).sum(axis=0), 1)
    quiet = usual <= np.quantile(usual, rng.uniform(0.1, 0.35))
    nights = rng.random(len(by_day)) > rng.uniform(0.04, 0.3)
    asleep = (nights[:, None] & quiet).ravel()
    first = max(end - int(rng.uniform(3, 60) * per_day), 0)
    row[first:end][asleep[first:end]] = np.nan
