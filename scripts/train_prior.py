"""Train the shipped prior, on generated traffic only: `make prior`."""

import argparse
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import jax
import numpy as np
import optax
from safetensors.numpy import save_file

from celltide.core.arrays import Floats
from celltide.core.calendar import Calendar
from celltide.data.generator import START, traffic
from celltide.models.architecture import Params, Query
from celltide.models.history import History
from celltide.models.tide.examples import Examples, draw_leads, examples, loss
from celltide.models.tide.features import InputNames
from celltide.models.tide.network import random_weights, trunk

PRIOR = Path(__file__).parent.parent / "src/celltide/models/tide/prior.safetensors"
MINUTES = [60] * 19 + [15, 15, 15, 10, 10, 30, 5, 1, 120, 360, 1440, 1440, 1440]
LEADS, BATCH = 12, 128
RATE, WEIGHT_DECAY, INPUT_NOISE = 3e-3, 0.1, 0.12  # the last two help on real traffic only


def recorded(rng: np.random.Generator, load: Floats, per_day: float) -> Floats:
    """Loads as counters report them: saturated, counted, switched off, shifted or with gaps."""
    periods = load.shape[1]

    def stretches(row: Floats, value: float, count: int, longest_days: float) -> None:
        for start in rng.integers(periods, size=count):
            row[start : start + int((longest_days * per_day + 1) ** rng.random())] = value

    for row in load:
        odds = rng.random(9)
        if odds[0] < 0.12:
            ceiling = np.quantile(row, 0.9) * rng.uniform(0.7, 2)
            row[:] = np.tanh(row / ceiling)
        if odds[1] < 0.05:
            row[row < np.quantile(row, rng.uniform(0.05, 0.5))] = 0
        if odds[2] < 0.06:
            row[:] = rng.poisson(row / (row.mean() + 1e-6) * 10 ** rng.uniform(-0.5, 2))
        if odds[3] < 0.15:
            stretches(row, 0, rng.integers(1, 4), 4)
        if odds[4] < 0.2:
            row += row.mean() * rng.uniform(0, 1)
        if odds[5] < 0.15:
            row -= row.mean() * rng.uniform(0.3, 1.3)
        if odds[6] < 0.12:
            row[rng.random(periods) < rng.uniform(0, 0.7) ** 2] = np.nan
        if odds[7] < 0.2:
            stretches(row, np.nan, rng.integers(1, 20), 3)
    return load


def batch_of_cells(seed: int, index: int) -> Iterator[Examples]:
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
                row[: max(start, 0)] = np.nan
                if rng.random() < 0.12:  # a new cell, which takes days to gather its users
                    age = np.maximum(np.arange(len(row)) - start, 0) / per_day / rng.uniform(2, 10)
                    floor = np.fmin.reduce(row, initial=0)
                    row[:] = floor + (row - floor) * (
                        1 - rng.uniform(0.4, 0.9) * np.exp(-(age**1.5))
                    )
        history = History(values, START, period, Calendar(holidays=tuple(holidays.tolist())))
        rows = np.tile(np.arange(cells), 2)
        ends = np.concatenate([ends, ends + rng.integers(1, 2 * per_day + 1, cells)])
        known = history.last_seen(rows, ends) >= 0
        leads = draw_leads(rng, history, int(known.sum()), LEADS)
        yield examples(history, Query(rows[known], ends[known], leads), InputNames.of({}))


def training_set(seed: int, batches: int) -> Examples:
    """Held as float16, to halve the memory."""
    parts = [
        [np.ascontiguousarray(array, np.float16) for array in part]
        for index in range(batches)
        for part in batch_of_cells(seed, index)
    ]
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def train(data: Examples, steps: int, seed: int) -> Params:
    params = random_weights(seed, InputNames.of({}))
    rising = optax.warmup_constant_schedule(0, RATE, 200)
    falling = optax.linear_schedule(RATE, 0, steps - steps // 5)
    rate = optax.join_schedules([rising, falling], [steps // 5])
    optimiser = optax.contrib.muon(rate, weight_decay=WEIGHT_DECAY)

    @jax.jit
    def step(params: Params, state: optax.OptState, batch: Examples, noise: Floats) -> tuple:
        batch = Examples(*(array.astype(np.float32) for array in batch))
        batch = batch._replace(origin=batch.origin + INPUT_NOISE * noise)
        value, gradient = jax.value_and_grad(loss)(params, batch)
        change, state = optimiser.update(gradient, state, params)
        return optax.apply_updates(params, change), state, value

    rng, state, recent = np.random.default_rng(seed), optimiser.init(params), []
    for done in range(1, steps + 1):
        rows = rng.integers(len(data.origin), size=BATCH)
        batch = Examples(*(array[rows] for array in data))
        noise = rng.standard_normal(batch.origin.shape, np.float32)
        params, state, value = step(params, state, batch, noise)
        recent.append(value)
        if done % (steps // 10) == 0:
            print(f"step {done}: loss {np.mean(recent):.4f}", flush=True)
            recent = []
    return jax.device_get(params)


def whitener(samples: Floats) -> Floats:
    """A basis in which the rows of `samples` are about uncorrelated, and of unit length."""
    variances, axes = np.linalg.eigh(samples.T @ samples / len(samples))
    basis = axes / np.sqrt(variances + 0.03 * variances.mean())
    length = np.sqrt(np.square(samples @ basis).sum(axis=1).mean())
    return np.ascontiguousarray(basis / length, np.float32)


def adapter_bases(params: Params, data: Examples) -> Params:
    """Coordinates for the adapter in which plain SGD moves at one speed in every direction."""
    sample = Examples(*(array[:: len(array) // 8000].astype(np.float32) for array in data))
    hidden = trunk(np, params, sample.origin, sample.target).reshape(sample.truth.size, -1)
    return {
        "hidden_basis": whitener(np.column_stack([hidden, np.ones(len(hidden))])),
        "offset_basis": whitener(sample.offsets.reshape(len(hidden), -1).astype(np.float64)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=320, help="of up to 256 generated cells")
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=PRIOR)
    options = parser.parse_args()
    began = time.perf_counter()
    data = training_set(options.seed, options.batches)
    print(f"{data.truth.size:,} generated examples in {time.perf_counter() - began:.0f} s")
    params = train(data, options.steps, options.seed)
    params |= adapter_bases(params, data)
    save_file(params, options.out, metadata={"format": "1", "data": "generated"})
    size = sum(array.size for array in params.values())
    print(f"{size:,} parameters in {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()
