"""Makes a whole architecture of any model that predicts one step from the paper's window."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.architecture import Params, Query
from celltide.models.history import History, scattered
from celltide.models.lags import (
    MOST_EXAMPLES,
    Window,
    examples,
    filled,
    for_validation,
    scaler,
    z_scores,
)

ORIGINS, SEASONS = 28, 14  # past errors come from this many forecasts over this many seasons
LONGEST_ERROR, LONGEST_ROLL = 96, 7 * 96  # steps measured, and steps before the last season repeats
LEADS = np.array([0, 1, 2, 4, 8, 16, 32, 64])  # where each group of leads begins
LEVELS = np.array([0, 0.5, 0.8, 0.9, 0.95, 0.99])
FEWEST_ERRORS = 8
VALIDATED = 48  # examples for each of up to four cells
LARGEST_Z = 1e15  # so that float32 does not overflow


class Regressor(Protocol):
    """Maps z-scored lags `x[example, lag]` to the next z-scored value `y[example]`."""

    def initial(self, seed: int) -> Params:
        """The weights that every party starts from."""

    def fit(self, params: Params, x: Floats, y: Floats, rng: np.random.Generator) -> Params:
        """One round of local training. It must not change `params` in place."""

    def predict(self, params: Params, x: Floats) -> Floats:
        """One value for each row of `x`."""


def _tail(level: Floats) -> Floats:
    """The scale on which the quantiles of an exponential tail are a straight line."""
    return -np.log1p(-np.minimum(level, 1 - 1e-16))


def _interpolation(wanted: Floats, known: Floats) -> Floats:
    """Weights of shape (known, wanted), which go on from the origin past the last known point."""
    weights = np.stack([np.interp(wanted, known, unit) for unit in np.eye(len(known))])
    return weights * np.maximum(wanted / known[-1], 1)


@dataclass(frozen=True)
class Windowed:
    """Forecasts feed on themselves step by step. Intervals come from each cell's past errors."""

    regressor: Regressor
    window: Window = field(default_factory=Window)
    most_examples: int = MOST_EXAMPLES
    hold_out: bool = True  # the paper trains on everything, which flatters validation

    def initial(self, seed: int) -> Params:
        return self.regressor.initial(seed)

    def train(self, params: Params, history: History, rng: np.random.Generator) -> Params:
        among = ~for_validation(self.window, history) if self.hold_out else True
        x, y = examples(self.window, history, rng, self.most_examples, among)
        trained = self.regressor.fit(params, x, y, rng) if len(y) else params
        return trained if all(np.isfinite(array).all() for array in trained.values()) else params

    def validate(self, candidates: list[Params], history: History) -> Floats:
        """One-step MSE in z units, on a sample of the last week."""
        rng, cells = np.random.default_rng(0), min(len(history.values), 4)
        x, y = examples(self.window, history, rng, among=for_validation(self.window, history))
        if not len(y):
            return np.full(len(candidates), np.nan)
        chosen = rng.permutation(len(y))[: VALIDATED * cells]
        x, y = x[chosen], y[chosen]
        return np.array([np.mean((self.regressor.predict(p, x) - y) ** 2) for p in candidates])

    def _roll(
        self, params: Params, history: History, query: Query, mean: Floats, scale: Floats
    ) -> tuple[Floats, Ints]:
        """Point forecasts, and how many periods lie between each and the last observation."""
        lags, season = self.window.lags(history), self.window.season(history)
        origins = history.last_seen(query.cells, query.ends) + 1
        silent = (query.ends - origins)[:, None]
        steps, longest = silent % season + query.leads, max(LONGEST_ROLL, season)
        steps = np.where(steps < longest, steps, longest - season + (steps - longest) % season)
        span = min(int(lags.max()) + 7 * season, history.values.shape[1] + 1)
        past = z_scores(history.window(query.cells, origins, span), mean, scale)
        z = np.pad(filled(past, season), ((0, 0), (0, steps.max() + 1)))
        for at in range(span, z.shape[1]):
            x = np.clip(z[:, np.maximum(at - lags, 0)], -LARGEST_Z, LARGEST_Z)
            z[:, at] = self.regressor.predict(params, x)
        z = np.nan_to_num(np.take_along_axis(z, span + steps, axis=1), posinf=0, neginf=0)
        return mean[:, None] + scale[:, None] * z, silent + query.leads

    def _reach(self, history: History) -> int:
        return min(max(self.window.season(history), 7), LONGEST_ERROR)

    def calibrate(self, params: Params, history: History, trust: float) -> dict[str, Floats]:
        """Each cell's scaler, its mean absolute error by lead, and quantiles of errors over that.

        A cell that is constant or too short keeps NaN, and is measured again when it is forecast.
        """
        kept = self._measure(params, history)
        unsure = (kept["scaler"][:, 1] == 0) | np.isnan(kept["spread"][:, 0])
        return {name: np.where(unsure[:, None], np.nan, rows) for name, rows in kept.items()}

    def _measure(self, params: Params, history: History) -> dict[str, Floats]:
        values, reach = history.values, self._reach(history)
        mean, scale = scaler(values)
        count, length = values.shape
        begin = np.isnan(values).argmin(axis=1)
        end = history.last_seen(np.arange(count), np.full(count, length)) + 1
        room = np.minimum((end - begin) * 0.75, SEASONS * max(self.window.season(history), 7))
        back = (room[:, None] * scattered(np.arange(ORIGINS))).astype(int) + 1
        ends = np.maximum(end[:, None] - back, begin[:, None] + 1).ravel()
        cells, leads = np.repeat(np.arange(count), ORIGINS), np.arange(reach)
        query = Query(cells, ends, np.tile(leads, (len(cells), 1)))
        forecast = self._roll(params, history, query, mean[cells], scale[cells])[0]
        at = ends[:, None] + leads
        truth = np.where(at < length, values[cells[:, None], np.minimum(at, length - 1)], np.nan)
        errors = np.abs(forecast - truth).reshape(count, ORIGINS, reach)
        group = np.searchsorted(LEADS, leads, side="right") - 1
        member = group[:, None] == np.arange(len(LEADS))
        sums, counts = np.nansum(errors, axis=1) @ member, (errors == errors).sum(axis=1) @ member
        # Errors do not shrink with the lead; where they seem to, it is chance.
        spread = np.maximum.accumulate(sums / np.maximum(counts, 1), axis=1)
        relative = (errors / np.maximum(spread[:, None, group], 1e-300)).reshape(count, -1)
        sure = (np.sum(values == values, axis=1) >= FEWEST_ERRORS) & counts.any(axis=1)
        shape = np.tile(_tail(LEVELS), (count, 1))
        for cell in np.flatnonzero(sure):
            shape[cell, 1:] = np.nanquantile(relative[cell], LEVELS[1:])
        spread[~sure] = np.nan
        return {"scaler": np.c_[mean, scale], "spread": spread, "shape": shape}

    def forecast(
        self,
        params: Params,
        history: History,
        kept: dict[str, Floats],
        trust: float,
        query: Query,
        quantiles: Floats,
    ) -> Floats:
        kept = {name: rows[query.cells] for name, rows in kept.items()}
        if len(new := np.flatnonzero(np.isnan(kept["scaler"][:, 0]))):
            before = np.arange(history.values.shape[1]) < query.ends[new, None]
            seen = replace(
                history, values=np.where(before, history.values[query.cells[new]], np.nan)
            )
            for name, rows in self._measure(params, seen).items():
                kept[name][new] = rows
        mean, scale = kept["scaler"].T
        point, leads = self._roll(params, history, query, mean, scale)
        guess = np.maximum(scale, np.abs(mean) / 2)[:, None]  # for a cell with no errors yet
        spread = np.where(np.isnan(kept["spread"]), guess, kept["spread"])
        reach = self._reach(history)
        group = np.searchsorted(LEADS, np.minimum(leads, reach - 1), side="right") - 1
        width = np.take_along_axis(spread, group, axis=1) * np.maximum(leads / reach, 1) ** 0.15
        levels = _tail(np.abs(2 * quantiles - 1))
        offsets = kept["shape"] @ _interpolation(levels, _tail(LEVELS)) * np.sign(quantiles - 0.5)
        return point[..., None] + width[..., None] * offsets[:, None]
