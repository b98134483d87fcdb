"""The default model as the federation sees it: training, validation, leaning back, forecasts."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from safetensors.numpy import load

from celltide.models.architecture import Params, Query
from celltide.models.history import Floats, History, Ints
from celltide.models.tide.examples import Examples, draw_leads, examples, loss, losses
from celltide.models.tide.features import LONGEST_LEAD_DAYS, Inputs, inputs
from celltide.models.tide.network import interpolation, knots, random_weights

STEPS, ORIGINS, LEADS = 4, 6, 16  # of a one-cell site's round; origins and leads are for each step
LEARNING_RATE = 0.1
HELD_OUT_SHARE, HELD_OUT_DAYS = 0.15, 7
LEANS = np.array([0, 0.5, 1], np.float32)


@cache
def prior() -> Params:
    """The weights that `scripts/train_prior.py` trained on generated traffic."""
    return load((files(__package__) / "prior.safetensors").read_bytes())


@cache
def _optimiser() -> Any:
    import optax

    return optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(LEARNING_RATE))


def _spans(history: History, cells: Ints) -> tuple[Ints, Ints, Ints]:
    """Where each cell's values begin, where training must stop, and where the values end."""
    missing = np.isnan(history.values[cells])
    begin, end = missing.argmin(axis=1), missing.shape[1] - missing[:, ::-1].argmin(axis=1)
    held = np.minimum((end - begin) * HELD_OUT_SHARE, max(HELD_OUT_DAYS * history.per_day, 28))
    return begin, end - held.astype(int), end


def _held_out(history: History, cells: Ints, origins: int) -> Examples:
    """Forecasts of up to a day, from `origins` points in each cell's held-out end."""
    _, split, end = (edge[:, None] for edge in _spans(history, cells))
    # Steps of the golden ratio spread the origins over the hours of the day.
    ends = (split + (end - split) * (np.arange(origins) * 0.618 % 1)).astype(int).ravel()
    reach = np.minimum(np.repeat(end, origins) - ends, max(history.per_day, 7))
    leads = (reach[:, None] * (np.arange(24) + 0.5) / 24).astype(int)
    return examples(history, Query(np.repeat(cells, origins), ends, leads))


def _knots(params: Params, given: Inputs | Examples) -> Floats:
    return knots(np, params, given.origin, given.target, given.offsets)


@dataclass(frozen=True)
class Tide:
    """With `prior`, a forecast is a blend of the prior's and the trained weights', cell by cell."""

    prior: bool = True
    passes: int = 1
    proximal: float = 0.0

    def initial(self, seed: int) -> Params:
        shipped = prior()
        if self.prior:
            return shipped
        widths = len(shipped["origin"]), len(shipped["target"]), len(shipped["mix_bias"])
        return random_weights(seed, *widths)

    def train(self, params: Params, history: History, rng: np.random.Generator) -> Params:
        from celltide.models.descent import descend

        # Larger sites take more and larger steps, in few sizes since each is compiled.
        size = 2 ** min(int(np.log2(len(history.values) * 2) / 2), 3)
        steps, rows = STEPS * size * self.passes, ORIGINS * size
        cells, drawn = np.unique(
            rng.integers(len(history.values), size=steps * rows), return_inverse=True
        )
        begin, split, _ = (edge[drawn] for edge in _spans(history, cells))
        ends = begin + 1 + ((split - begin - 1) * rng.random(len(drawn)) ** 0.6).astype(int)
        query = Query(cells[drawn], ends, draw_leads(rng, history, len(ends), LEADS))
        batch = examples(history, query, split)
        if not batch.weight.any():
            return params
        batches = Examples(*(a.reshape(steps, rows, *a.shape[1:]) for a in batch))
        return descend(loss, _optimiser(), params, batches, self.proximal)

    def validate(self, candidates: list[Params], history: History) -> Floats:
        count = len(history.values)
        cells = np.unique(np.linspace(0, count - 1, 64).astype(int))
        batch = _held_out(history, cells, max(16 // count, 3))
        if not batch.weight.any():
            return np.full(len(candidates), np.nan)
        total = [losses(np, _knots(params, batch), batch).sum() for params in candidates]
        return np.array(total) / batch.weight.sum()

    def calibrate(self, params: Params, history: History, trust: float) -> dict[str, Floats]:
        """How far each cell leans from the prior to `params`: `trust`, moved by its evidence."""
        count, origins = len(history.values), 4
        if not self.prior or params is prior():
            return {"lean": np.full(count, trust if self.prior else 1, np.float32)}
        batch = _held_out(history, np.arange(count), origins)
        start, trained = _knots(prior(), batch), _knots(params, batch)
        before, between, after = (
            losses(np, start + lean * (trained - start), batch).reshape(count, -1).sum(axis=1)
            for lean in LEANS
        )
        # The minimum of the parabola through the three losses, plus one that pulls to `trust`.
        bend = np.maximum(2 * (before - 2 * between + after), 0)
        slope, pull = after - before - bend, 0.1 * before + 1e-9
        lean = (2 * pull * trust - slope) / (2 * (bend + pull))
        return {"lean": np.clip(lean, 0, 1).astype(np.float32)}

    def forecast(
        self,
        params: Params,
        history: History,
        kept: dict[str, Floats],
        trust: float,
        query: Query,
        quantiles: Floats,
    ) -> Floats:
        given = inputs(history, query)
        forecast = _knots(params, given)
        if self.prior:
            lean = np.nan_to_num(kept["lean"][query.cells], nan=trust)[:, None, None]
            forecast = lean * forecast + (1 - lean) * _knots(prior(), given)
        # Past the longest lead that the network knows, bands widen as a random walk's do.
        silent = query.ends - history.last_seen(query.cells, query.ends)
        days = (query.leads + silent[:, None]) / history.per_day
        if days.max() > LONGEST_LEAD_DAYS:
            median = forecast @ interpolation(np.array([0.5]))
            wider = np.sqrt(np.maximum(days / LONGEST_LEAD_DAYS, 1))[..., None]
            forecast = median + (forecast - median) * wider
        return given.centre[..., None] + given.scale[..., None] * (
            forecast @ interpolation(quantiles)
        )
