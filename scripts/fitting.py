"""Training a `models.daily.network` on generated examples, for the daily and capacity weights."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from safetensors.numpy import save_file

from celltide.core.arrays import Floats, Ints
from celltide.data.daily_networks import launched
from celltide.models.architecture import Params
from celltide.models.daily.network import (
    Arrays,
    Features,
    Inputs,
    Names,
    Network,
    knots,
    random_weights,
)
from celltide.models.daily.series import filled
from celltide.models.named import parameter_count
from celltide.models.tide.network import pinball

NEW = 0.08  # the share of cells that go on air after the data begin
BATCH = 192
RATE, WEIGHT_DECAY = 3e-3, 0.1
TRAIT_NOISE, RIVAL_NOISE = 0.15, 0.2


class Examples(NamedTuple):
    """`truth` is the offset from the centre in units of the noise. `weight` is 0 if unknown."""

    given: Arrays
    truth: Floats
    weight: Floats


Drawn = tuple[Inputs, Floats, Floats]  # the inputs, the values that followed, and their weights
Source = Callable[[np.random.Generator], Iterator[Drawn]]


def with_new_cells(rng: np.random.Generator, values: Floats, origin: int, ramp: float) -> Floats:
    """Some cells go on air between the first period and the `origin`."""
    values, new = values.copy(), rng.random(len(values)) < NEW
    ages = (origin ** rng.random(new.sum())).astype(int)
    values[new] = launched(rng, values[new], origin - ages, ramp)
    return values


def drawn_cells(rng: np.random.Generator, latest: Floats, sizes: Ints, most: int) -> Ints:
    """Cells with a `latest` value. Those of large networks, which are alike, are drawn less."""
    odds = ~np.isnan(latest) / np.sqrt(sizes)
    return rng.choice(len(odds), min(most, np.count_nonzero(odds)), False, odds / odds.sum())


def training_set(source: Source, seed: int, draws: int) -> tuple[Examples, Names]:
    """Held as float16, to halve the memory."""
    parts = []
    for index in range(draws):
        for inputs, future, weight in source(np.random.default_rng([seed, index])):
            given = inputs.arrays(inputs.names)
            truth = (inputs.log_scale.logs(future) - inputs.centre) / inputs.noise[:, None]
            # A cell in turmoil has large errors whatever is done, which must not drown the rest.
            turmoil = np.abs(given.levels).mean(axis=1, keepdims=True)
            weight = weight * ~np.isnan(truth) * (inputs.log_scale.unit > 0) / np.sqrt(1 + turmoil)
            part = Examples(given, np.clip(filled(truth), -200, 200), weight)
            parts.append(jax.tree.map(lambda a: np.ascontiguousarray(a, np.float16), part))
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts), inputs.names


def loss(params: Params, batch: Examples) -> jax.Array:
    forecast = knots(jnp, params, Features.of(jnp, batch.given))
    return (pinball(jnp, forecast, batch.truth) * batch.weight).mean()


def blurred(given: Arrays, key: jax.Array) -> Arrays:
    """With noise, which keeps a network from leaning on fine points of the generator.

    Above all, it makes large weights on rivals that nearly cancel each other costly.
    """
    widths = np.cumsum([given.traits.shape[1], given.levels.shape[1], given.rivals.shape[2]])
    traits, levels, rivals = jnp.split(jax.random.normal(key, (BATCH, widths[2])), widths[:2], 1)
    return given._replace(
        traits=given.traits + TRAIT_NOISE * traits,
        levels=given.levels * (1 + RIVAL_NOISE * levels),
        rivals=given.rivals * (1 + RIVAL_NOISE * rivals[:, None]),
    )


def train(data: Examples, names: Names, members: int, steps: int, seed: int) -> Network:
    rising = optax.warmup_constant_schedule(0, RATE, 100)
    falling = optax.linear_schedule(RATE, 0, steps - steps // 5)
    rate = optax.join_schedules([rising, falling], [steps // 5])
    optimiser = optax.contrib.muon(rate, weight_decay=WEIGHT_DECAY)

    @jax.jit
    def step(params: Params, state: optax.OptState, batch: Examples, turn: int) -> tuple:
        batch = jax.tree.map(lambda array: array.astype(np.float32), batch)
        given = blurred(batch.given, jax.random.fold_in(jax.random.key(seed), turn))
        value, gradient = jax.value_and_grad(loss)(params, batch._replace(given=given))
        change, state = optimiser.update(gradient, state, params)
        return optax.apply_updates(params, change), state, value

    rng, trained = np.random.default_rng(seed), []
    for member in range(members):
        params = random_weights(int(rng.integers(2**32)), names)
        state, losses = optimiser.init(params), []
        for done in range(steps):
            rows = rng.integers(len(data.truth), size=BATCH)
            batch = jax.tree.map(lambda array, rows=rows: array[rows], data)
            params, state, value = step(params, state, batch, member * steps + done)
            losses.append(value)
        print(f"member {member}: loss {np.mean(losses[-500:]):.4f}", flush=True)
        trained.append(jax.device_get(params))
    return Network(trained, names)


def main(
    source: Source, description: str | None, out: Path, draws: int, members: int, steps: int
) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--draws", type=int, default=draws, help="of generated countries")
    parser.add_argument("--steps", type=int, default=steps, help="for each member")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=out)
    options = parser.parse_args()
    data, names = training_set(source, options.seed, options.draws)
    print(f"{data.truth.size:,} generated examples after {time.process_time():.0f} CPU seconds")
    weights = train(data, names, members, options.steps, options.seed).stored()
    save_file(weights, options.out, metadata={"format": "1", "data": "generated"})
    print(f"{parameter_count(weights):,} parameters after {time.process_time():.0f} CPU seconds")
