"""The daily model as the federation and the forecaster see it."""

from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
from safetensors.numpy import load

from celltide.core.arrays import Floats
from celltide.core.grid import DAY
from celltide.core.stored import grouped, prefixed
from celltide.models.architecture import Params, Query
from celltide.models.daily.inputs import CONTEXT_DAYS, LONGEST_LEAD, Origin
from celltide.models.daily.network import Network
from celltide.models.daily.series import count
from celltide.models.history import History

PREFIX = "daily"  # of this model's names among the default architecture's fixed weights
NEW_DAYS = 14


@cache
def daily_prior() -> Params:
    """The weights that `scripts/train_daily.py` trained on generated networks."""
    return prefixed(PREFIX, load((files(__package__) / "prior.safetensors").read_bytes()))


def serves(base: Params, period: timedelta) -> bool:
    """Whether `Daily` forecasts for the default architecture. Models of format 1 lack it."""
    return period == DAY and PREFIX in grouped(base)


@dataclass(frozen=True, eq=False)
class Daily:
    """Its weights are all fixed. What it gains from a federation is the network's curve."""

    base: Params = field(default_factory=daily_prior)

    @cached_property
    def network(self) -> Network:
        return Network.from_stored(grouped(self.base)[PREFIX])

    def initial(self, seed: int) -> Params:
        return {}

    def train(self, params: Params, history: History, rng: np.random.Generator) -> Params:
        return params

    def validate(self, candidates: list[Params], history: History) -> Floats:
        return np.full(len(candidates), np.nan)

    def calibrate(self, params: Params, history: History, trust: float) -> dict[str, Floats]:
        return {}

    def forecast(
        self,
        params: Params,
        history: History,
        kept: dict[str, Floats],
        trust: float,
        query: Query,
        quantiles: Floats,
    ) -> Floats:
        # A cell that has fallen silent is forecast from its last value, with longer leads.
        ends = history.last_seen(query.cells, query.ends) + 1
        silent = query.ends - ends
        leads = query.leads + silent[:, None]
        length = min(CONTEXT_DAYS, 7 * -(-int(query.ends.max()) // 7))
        values, today = history.window(query.cells, ends, length), history.days(ends).astype(int)
        curve, levels = _network_curve(query, silent, length), np.append(quantiles, 0.5)
        origin = Origin(values, history.calendar, today, leads)
        given = origin.inputs()
        logs = self.network.logs(given, levels)
        if not np.isnan(curve).all():
            joined = self.network.logs(origin.inputs(curve), levels)
            logs += (joined - logs) * _curve_share(values)[:, None, None]
        logs, median = logs[..., :-1], logs[..., -1:]
        # Past the longest lead that the network knows, bands widen as a random walk's do.
        wider = np.sqrt(np.maximum(leads / LONGEST_LEAD, 1))[..., None]
        return given.log_scale.values(median + (logs - median) * wider)


def _curve_share(values: Floats) -> Floats:
    """How far to go from a cell's forecast alone to that with the curve.

    What a whole network does next is one bet for all cells, so the two forecasts' mean is safer
    than either. A new cell has little else to go by.
    """
    return (1 + np.exp(-count(values) / NEW_DAYS)) / 2


def _network_curve(query: Query, silent: np.ndarray, length: int) -> Floats:
    """For each row, the network's load in the `length` days that end `silent` before the origin."""
    if query.peers is None:
        return np.full((len(silent), length), np.nan, np.float32)
    curves, rows = query.peers.curves, query.peers.network
    window = curves.window(np.maximum(rows, 0), curves.values.shape[1] - silent, length)
    has_peers = (rows >= 0) & (query.peers.members[rows] > 1)
    return np.where(has_peers[:, None], window, np.nan)
