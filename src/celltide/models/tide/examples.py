"""Inputs paired with what then happened."""

from typing import Any, NamedTuple

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.architecture import Query
from celltide.models.history import History
from celltide.models.tide.features import inputs
from celltide.models.tide.network import head, pinball, trunk


class Examples(NamedTuple):
    """As `Inputs`, with the truth in units of the scale. `weight` is 0 where it is unknown."""

    origin: Floats
    target: Floats
    offsets: Floats
    truth: Floats
    weight: Floats


def draw_leads(rng: np.random.Generator, history: History, rows: int, count: int) -> np.ndarray:
    """Mostly within a day, with extra weight on the first hours, and some up to two weeks."""
    per_day, share = history.per_day, rng.random((rows, count))
    leads = np.choose(
        rng.choice(4, (rows, count), p=[0.66, 0.2, 0.12, 0.02]),
        [
            share * per_day,
            (per_day / 2 + 1) ** share - 1,
            share * 7 * per_day,
            share * 14 * per_day,
        ],
    )
    return leads.astype(int)


def examples(history: History, query: Query) -> Examples:
    given = inputs(history, query)
    positions = query.ends[:, None] + query.leads
    last = history.values.shape[1] - 1
    truth = history.values[query.cells[:, None], np.minimum(positions, last)]
    known = (positions <= last) & ~np.isnan(truth) & (given.scale > 0)
    truth = np.divide(truth - given.centre, given.scale, out=np.zeros(truth.shape), where=known)
    truth = np.clip(truth, -100, 100).astype(np.float32)
    return Examples(given.origin, given.target, given.offsets, truth, given.weight * known)


def losses(xp: Any, forecast: Any, batch: Examples) -> Any:
    """The quantile loss of each (row, lead), in units of the cell's typical error."""
    return pinball(xp, forecast, batch.truth) * batch.weight


def loss(params: Any, batch: Examples) -> Any:
    import jax.numpy as jnp

    hidden = trunk(jnp, params, batch.origin, batch.target)
    return losses(jnp, head(jnp, params, hidden, batch.offsets), batch).mean()
