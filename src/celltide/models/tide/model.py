"""The default model as the federation sees it: training, validation, leaning back, forecasts."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import numpy as np
from safetensors.numpy import load

from celltide.core.arrays import Floats
from celltide.models.architecture import Params, Query
from celltide.models.history import History
from celltide.models.tide import adapter
from celltide.models.tide.adapter import adapted, blank_adapter
from celltide.models.tide.context import LONGEST_LEAD_DAYS
from celltide.models.tide.encoded import Encoded, encode, encode_once
from celltide.models.tide.examples import Examples, loss, losses
from celltide.models.tide.features import InputNames
from celltide.models.tide.network import (
    MEDIAN,
    along_knots,
    head,
    interpolation,
    random_weights,
)
from celltide.models.tide.peers import PREFIX, Alone, peer_weights, with_peers
from celltide.models.tide.split import BLOCKS, Draw, for_training, held_out
from celltide.settings import Settings

STEPS, ORIGINS, LEADS = 2, 10, 24  # of a one-cell site's round; origins and leads are for each step
DRAWS = 3  # sets of examples at a site; with two, what is learnt depends more on the seed
WEIGHT_FILES = ("prior.safetensors", "peers.safetensors")
ENOUGH_DAYS = 18
SIZES = (1, 3, 8, 32)  # larger sites take larger batches, in few sizes since each is compiled
SCRATCH_RATE = 8e-4
TRUST_PULL = 0.1  # how strongly a cell is drawn to the network's verdict, in its own losses


@cache
def prior() -> Params:
    """The weights that `scripts/train_prior.py` trained on generated traffic."""
    cell, peers = (load((files(__package__) / name).read_bytes()) for name in WEIGHT_FILES)
    return cell | {PREFIX + name: array for name, array in peers.items()}


@cache
def _scratch_optimiser() -> Any:
    """One object, so that the training loop is compiled once."""
    import optax

    return optax.adam(SCRATCH_RATE)


@dataclass(frozen=True, eq=False)
class Tide:
    """With a `base`, the federation trains only an adapter: a change to the base's head.

    Each cell then blends the base's forecast and the adapted one. Without a base, every weight is
    trained, from a random start.
    """

    base: Params = field(default_factory=prior)
    passes: int = 1
    proximal: float = 0.0
    judged_days: int = Settings.judged_days

    @cached_property
    def _names(self) -> InputNames:
        return InputNames.of(self.base)

    @cached_property
    def _is_format_1(self) -> bool:
        """Its base has no peer network. A run of that format ends as it would have."""
        return bool(self.base) and not peer_weights(self.base)

    @property
    def draws(self) -> int | None:
        """After how many rounds a site goes over the same examples again, if it does.

        Fresh ones would teach an adapter no more, but training from scratch needs them.
        """
        return DRAWS if self.base and not self._is_format_1 else None

    def initial(self, seed: int) -> Params:
        if self.base:
            return blank_adapter(self.base)
        return random_weights(seed, *self._names.widths)

    def _knots(self, params: Params, batch: Encoded) -> Floats:
        weights = adapted(self.base, params) if self.base else params
        return head(np, weights, batch.hidden, batch.offsets)

    def train(self, params: Params, history: History, rng: np.random.Generator) -> Params:
        size = max(size for size in SIZES if size <= len(history.values))
        steps, rows = STEPS * self.passes, ORIGINS * size
        draw = for_training(history, rng, steps * rows, LEADS)
        if not self.base:
            return self._train_from_scratch(params, history, draw, steps)
        drawn = encode_once(self.base, history, draw)
        if not drawn.weight.any():
            return params
        # Cells share their good and bad days, so a few days tell little.
        days = history.values.shape[1] / history.per_day
        drawn = drawn._replace(weight=drawn.weight * min(days / ENOUGH_DAYS, 1) ** 2)
        batches = [drawn.take(slice(step * rows, (step + 1) * rows)) for step in range(steps)]
        return adapter.trained(self.base, params, batches, self.proximal)

    def _train_from_scratch(
        self, params: Params, history: History, draw: Draw, steps: int
    ) -> Params:
        from celltide.models.descent import descend

        drawn = draw.examples(history, self._names)
        if not drawn.weight.any():
            return params
        by_step = Examples(*(array.reshape(steps, -1, *array.shape[1:]) for array in drawn))
        return descend(loss, _scratch_optimiser(), params, by_step, self.proximal)

    def validate(self, candidates: list[Params], history: History) -> Floats:
        count = len(history.values)
        cells = np.unique(np.linspace(0, count - 1, 64).astype(int))
        draw = held_out(history, cells, BLOCKS * max(4 // count, 1))
        if self.base:
            batches = [encode_once(self.base, history, draw)] * len(candidates)
        else:
            examples = draw.examples(history, self._names)
            batches = [Encoded.of(params, examples) for params in candidates]
        weight = batches[0].weight.sum()
        if not weight:
            return np.full(len(candidates), np.nan)
        totals = [
            losses(np, self._knots(params, batch), batch).sum()
            for params, batch in zip(candidates, batches, strict=True)
        ]
        return np.array(totals) / weight

    def calibrate(self, params: Params, history: History, trust: float) -> dict[str, Floats]:
        """How far each cell leans from the base to `params`: `trust`, moved by its evidence."""
        count = len(history.values)
        if not self._adapts(params):
            return {"lean": np.zeros(count, np.float32)}
        draw = held_out(history, np.arange(count), self.judged_days)
        batch = encode(self.base, history, draw)
        start, trained = self._knots(self.initial(0), batch), self._knots(params, batch)
        before, halfway, after = (
            losses(np, knots, batch).reshape(count, -1).sum(axis=1)
            for knots in (start, (start + trained) / 2, trained)
        )
        # The minimum of the parabola through the three losses, plus one that pulls to `trust`.
        bend = np.maximum(2 * (before - 2 * halfway + after), 0)
        slope = after - before - bend
        pull = TRUST_PULL * before
        lean = (2 * pull * trust - slope) / (2 * (bend + pull) + 1e-12)
        # No cell leans so far that it validates worse than it did on the base.
        if not self._is_format_1:
            lean = np.minimum(lean, -slope / (bend + 1e-12))
        return {"lean": np.clip(lean, 0, 1).astype(np.float32)}

    def _adapts(self, params: Params) -> bool:
        return bool(self.base) and any(array.any() for array in params.values())

    def forecast(
        self,
        params: Params,
        history: History,
        kept: dict[str, Floats],
        trust: float,
        query: Query,
        quantiles: Floats,
    ) -> Floats:
        alone = Alone.of(self.base or params, history, query)
        knots = alone.knots
        if self._adapts(params):
            trained = head(np, adapted(self.base, params), alone.hidden, alone.offsets)
            lean = np.nan_to_num(kept["lean"][query.cells], nan=trust)[:, None, None]
            knots = knots + lean * (trained - knots)
        knots = with_peers(self.base, history, query, alone, knots)

        # Past the longest lead that the network knows, bands widen as a random walk's do.
        ahead = alone.ahead
        days = (ahead.at.leads + 1) / history.per_day
        if days.max() > LONGEST_LEAD_DAYS:
            median = knots[..., [MEDIAN]]
            wider = np.sqrt(np.maximum(days / LONGEST_LEAD_DAYS, 1))[..., None]
            knots = median + (knots - median) * wider
        offsets = along_knots(knots, interpolation(quantiles))
        return ahead.data_centre[..., None] + ahead.data_scale[..., None] * offsets
