"""Training a `models.daily.network` on generated examples, for the daily and capacity weights."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from prior.fitting import collected, fitted
from safetensors.numpy import save_file

from celltide.core.arrays import Floats, Ints
from celltide.data.daily_networks import launched
from celltide.models.architecture import Params
from celltide.models.daily.network import (
    Arrays,
    Features,
    Inputs,
    Network,
    knots,
    random_weights,
)
from celltide.models.daily.series import filled
from celltide.models.named import parameter_count
from celltide.models.tide.network import pinball

NEW = 0.08  # the share of cells that go on air after the data begin
BATCH = 192
TRAIT_NOISE, RIVAL_NOISE = 0.15, 0.2


class Examples(NamedTuple):
    """As `Arrays`, with the `truth` as an offset from the centre. `weight` is 0 if unknown."""

    traits: Floats
    levels: Floats
    lead_traits: Floats
    rivals: Floats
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


def examples_of(drawn: Drawn) -> Examples:
    inputs, future, weight = drawn
    given = inputs.arrays(inputs.names)
    truth = (inputs.log_scale.logs(future) - inputs.centre) / inputs.noise[:, None]
    # A cell in turmoil has large errors whatever is done, which must not drown the rest.
    turmoil = np.abs(given.levels).mean(axis=1, keepdims=True)
    weight = weight * ~np.isnan(truth) * (inputs.log_scale.unit > 0) / np.sqrt(1 + turmoil)
    return Examples(*given, np.clip(filled(truth), -200, 200), weight)


def loss(params: Params, batch: Examples) -> jax.Array:
    given = Arrays(batch.traits, batch.levels, batch.lead_traits, batch.rivals)
    forecast = knots(jnp, params, Features.of(jnp, given))
    return (pinball(jnp, forecast, batch.truth) * batch.weight).mean()


def blurred(batch: Examples, key: jax.Array) -> Examples:
    """With noise, which keeps a network from leaning on fine points of the generator.

    Above all, it makes large weights on rivals that nearly cancel each other costly.
    """
    widths = np.cumsum([batch.traits.shape[1], batch.levels.shape[1], batch.rivals.shape[2]])
    traits, levels, rivals = jnp.split(jax.random.normal(key, (BATCH, widths[2])), widths[:2], 1)
    return batch._replace(
        traits=batch.traits + TRAIT_NOISE * traits,
        levels=batch.levels * (1 + RIVAL_NOISE * levels),
        rivals=batch.rivals * (1 + RIVAL_NOISE * rivals[:, None]),
    )


def trained(source: Source, draws: int, members: int, steps: int, seed: int) -> Network:
    """`members` networks, each from its own start, on the examples of `draws` countries."""
    names = next(source(np.random.default_rng(seed)))[0].names
    countries = (source(np.random.default_rng([seed, index])) for index in range(draws))
    data = collected(examples_of(drawn) for country in countries for drawn in country)
    print(f"{data.truth.size:,} generated examples after {time.process_time():.0f} CPU seconds")
    seeds = range(seed * members, (seed + 1) * members)
    weights = [
        fitted(loss, random_weights(each, names), data, steps, each, blurred, BATCH)
        for each in seeds
    ]
    return Network(weights, names)


def main(
    source: Source, description: str | None, out: Path, draws: int, members: int, steps: int
) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--draws", type=int, default=draws, help="of generated countries")
    parser.add_argument("--steps", type=int, default=steps, help="for each member")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=out)
    options = parser.parse_args()
    weights = trained(source, options.draws, members, options.steps, options.seed).stored()
    save_file(weights, options.out, metadata={"format": "1", "data": "generated"})
    print(f"{parameter_count(weights):,} parameters after {time.process_time():.0f} CPU seconds")
