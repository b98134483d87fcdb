"""Inputs paired with what then happened."""

from typing import Any, NamedTuple

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.models.architecture import Query
from celltide.models.history import History
from celltide.models.tide.features import InputNames, Outlook, outlook
from celltide.models.tide.network import head, pinball, trunk


class Examples(NamedTuple):
    """As `Inputs`, with the truth in units of the scale. `weight` is 0 where it is unknown."""

    origin: Floats
    target: Floats
    offsets: Floats
    truth: Floats
    weight: Floats


def draw_leads(rng: np.random.Generator, history: History, rows: int, count: int) -> Ints:
    """Mostly within a day, with extra weight on the first hours, and some up to two weeks."""
    share = rng.random((rows, count))
    within_a_day = share * history.per_day
    first_hours = (history.per_day / 2 + 1) ** share - 1
    within_a_week = share * 7 * history.per_day
    within_two_weeks = share * 14 * history.per_day
    choice = rng.choice(4, (rows, count), p=[0.66, 0.2, 0.12, 0.02])
    leads = np.choose(choice, [within_a_day, first_hours, within_a_week, within_two_weeks])
    return leads.astype(int)


def scaled_truth(history: History, query: Query, ahead: Outlook) -> tuple[Floats, Flags]:
    """What happened, as the network's output would state it, and where that is known."""
    positions = query.ends[:, None] + query.leads
    last = history.values.shape[1] - 1
    truth = history.values[query.cells[:, None], np.minimum(positions, last)]
    scale = ahead.data_scale
    known = (positions <= last) & ~np.isnan(truth) & (scale > 0)
    truth = np.divide(truth - ahead.data_centre, scale, out=np.zeros(truth.shape), where=known)
    return np.clip(truth, -100, 100).astype(np.float32), known


def examples(history: History, query: Query, names: InputNames) -> Examples:
    ahead = outlook(history, query)
    truth, known = scaled_truth(history, query, ahead)
    return Examples(*ahead.features.inputs(names), truth, ahead.loss_weight * known)


def losses(xp: Any, forecast: Any, batch: Any) -> Any:
    """The quantile loss of each (row, lead), in units of the cell's typical error."""
    return pinball(xp, forecast, batch.truth) * batch.weight


def loss(params: Any, batch: Examples) -> Any:
    import jax.numpy as jnp

    hidden = trunk(jnp, params, batch.origin, batch.target)
    return losses(jnp, head(jnp, params, hidden, batch.offsets), batch).mean()
