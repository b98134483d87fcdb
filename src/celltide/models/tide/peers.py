"""The peer network, which corrects a cell's forecast by what the curves of other cells show.

It sits on top of the network that forecasts a cell alone, and reads that one's hidden state. So
where there are no curves, a cell is forecast exactly as it would be alone.
"""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.models.architecture import Params, Query
from celltide.models.curves import Peers
from celltide.models.history import History
from celltide.models.named import Named
from celltide.models.tide import network
from celltide.models.tide.features import Features, InputNames, Inputs, Outlook, outlook
from celltide.models.tide.link import Axis, link
from celltide.models.tide.memory import remembered
from celltide.models.tide.reference import (
    Reference,
    choice_weights,
    curves_as_reference,
    likeness_weights,
    series_of,
)

PREFIX = "peers."  # of the peer network's weights among the fixed ones
ROLES = ("network", "cluster", "own")  # in which a cell reads a curve

# Peers tell a settled cell less in real networks than in generated ones. So a cell takes all of the
# correction at first, and only this share of it some time after it has seen that many days.
SETTLED_SHARE, SETTLING_DAYS = 0.6, 10


class Alone(NamedTuple):
    """What the cell network makes of series from their own past."""

    ahead: Outlook
    offsets: Floats
    hidden: Floats
    knots: Floats

    @classmethod
    def of(cls, weights: Params, history: History, query: Query) -> "Alone":
        ahead = outlook(history, query)
        inputs = ahead.features.inputs(InputNames.of(weights))
        hidden = network.trunk(np, weights, inputs.origin, inputs.target)
        return cls(ahead, inputs.offsets, hidden, network.head(np, weights, hidden, inputs.offsets))


def peer_features(
    base: Params, history: History, query: Query, peers: Peers, alone: Alone
) -> Features:
    """How each cell relates to the curves of its network, of the clusters like it, and of its own.

    A role in which no row has a curve is left out.
    """
    count, leads = len(peers.members), query.leads[0]
    curves = _forecast_curves(base, peers, leads)
    cells = series_of(history, alone.ahead, alone.knots)
    axis = Axis(history, int(query.ends[0]), leads)
    by_role = {
        "network": choice_weights(peers.network, count),
        "cluster": likeness_weights(
            cells, curves.series, peers.clusters, peers.members, axis.slots
        ),
        "own": choice_weights(peers.own, count),
    }
    features = Features({}, {"past_holidays": cells.holiday}, {}, alone.ahead.features.scale)
    for role, weights in by_role.items():
        if weights.any():
            linked = link(alone.ahead, cells, curves.mixed(weights), axis)
            features.origin.update(_of_role(role, linked.origin))
            features.offsets.update(_of_role(role, linked.offsets))
            features.context.update(_of_role(role, linked.context))
    return features


def _forecast_curves(base: Params, peers: Peers, leads: Ints) -> Reference:
    """Most batches of a large network read the same curves, which are then forecast once."""
    curves = peers.curves
    count, length = curves.values.shape

    def forecast() -> Reference:
        query = Query(np.arange(count), np.full(count, length), np.tile(leads, (count, 1)))
        alone = Alone.of(base, curves, query)
        return curves_as_reference(curves, alone.ahead, alone.knots, peers.members)

    if (peers.own >= 0).any():
        return forecast()
    return remembered(forecast, base, curves, peers.members, leads)


def peer_inputs(features: Features, names: InputNames, hidden: Floats) -> Inputs:
    """What the peer network reads."""
    inputs = features.inputs(names)
    return inputs._replace(target=np.concatenate([hidden, inputs.target], axis=2))


def absent_inputs(features: Features, names: list[str]) -> Flags:
    """Which of `names` belong to a role that `features` leave out. Such inputs stand for 0."""
    roles = tuple(f"{role}." for role in ROLES if f"{role}.present" not in features.origin)
    return np.array([name.startswith(roles) for name in names])


def _for_roles_in(features: Features, weights: Params) -> tuple[Params, InputNames]:
    """The peer network without the inputs of absent roles, and the names of those that are left."""
    names = InputNames.of(weights)
    origin, offsets, context = present = [~absent_inputs(features, group) for group in names]
    hidden = np.ones(len(weights["target"]) - len(offsets) - len(context), bool)
    narrowed = weights | {
        "origin": weights["origin"][origin],
        "target": weights["target"][np.concatenate([hidden, offsets, context])],
        "mix": weights["mix"][:, offsets],
        "mix_bias": weights["mix_bias"][offsets],
    }
    kept = (list(compress(group, flags)) for group, flags in zip(names, present, strict=True))
    return narrowed, InputNames(*kept)


def corrected(xp: Any, weights: Any, inputs: Any, knots: Any) -> Any:
    """`knots`, with the median moved by a mix of the offsets and each gap stretched."""
    hidden = network.trunk(xp, weights, inputs.origin, inputs.target)
    shift, stretch = network.mix_and_stretch(xp, weights, hidden, inputs.offsets)
    gaps = (knots[..., 1:] - knots[..., :-1]) * stretch
    return knots[..., network.MEDIAN, None] + shift + network.along_knots(gaps, network.FROM_MEDIAN)


def peer_weights(base: Params) -> Params:
    """Empty for a model of format 1, which has no peer network."""
    return {name.removeprefix(PREFIX): base[name] for name in base if name.startswith(PREFIX)}


def with_peers(base: Params, history: History, query: Query, alone: Alone, knots: Floats) -> Floats:
    """`knots` as the peer network corrects them, in the rows that have been seen beside a curve."""
    weights = peer_weights(base)
    if query.peers is None or not weights:
        return knots
    features = peer_features(base, history, query, query.peers, alone)
    weights, names = _for_roles_in(features, weights)
    inputs = peer_inputs(features, names, alone.hidden)
    has_curve = np.count_nonzero(inputs.origin, axis=1, keepdims=True) > 0
    days_seen = alone.ahead.past.slots_seen / alone.ahead.at.slots
    share = SETTLED_SHARE + (1 - SETTLED_SHARE) / (1 + (days_seen / SETTLING_DAYS) ** 4)
    share *= alone.ahead.past.slots_seen > 1  # one value cannot show how a cell follows a curve
    return knots + (has_curve * share)[..., None] * (corrected(np, weights, inputs, knots) - knots)


def _of_role(role: str, inputs: Named) -> Named:
    return {f"{role}.{name}": values for name, values in inputs.items()}
