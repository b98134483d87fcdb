"""Makes a whole architecture of any model that predicts one step from the paper's window."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models import error_bands
from celltide.models.architecture import Params, Query
from celltide.models.history import History, scattered
from celltide.models.lags import (
    MOST_EXAMPLES,
    Window,
    examples,
    fill_gaps,
    for_validation,
    scaler,
    z_scores,
)
from celltide.models.stand_in import Step, stand_in

_PAST_FORECASTS = 28  # a cell's errors are measured in this many,
_PAST_SEASONS = 14  # spread over its last seasons,
_MOST_MEASURED_LEADS = 96  # each a season long or this long
_FITTED_WINDOWS = 24  # of a cell, to which the regressor's stand-in is fitted
_FEWEST_VALUES = 8  # a cell with fewer has no errors worth measuring
_MOST_STEPS = 7 * 96  # a longer forecast repeats its last season
_FILLING_SEASONS = 7  # how far back a missing input looks for a value
_VALIDATED_PER_CELL, _VALIDATED_CELLS = 48, 4
_LARGEST_Z = 1e15  # so that float32 does not overflow


class Regressor(Protocol):
    """Maps z-scored lags `x[example, lag]` to the next z-scored value `y[example]`."""

    def initial(self, seed: int) -> Params:
        """The weights that every party starts from."""

    def fit(self, params: Params, x: Floats, y: Floats, rng: np.random.Generator) -> Params:
        """One round of local training. It must not change `params` in place."""

    def predict(self, params: Params, x: Floats) -> Floats:
        """One value for each row of `x`."""


@dataclass(frozen=True)
class Windowed:
    """An `Architecture` that adds scaling, gaps, longer horizons and intervals to a `Regressor`.

    Each step's forecast is fed back as an input. Intervals come from each cell's past errors.

    Args:
        regressor: The model of one step.
        window: The lags that it reads.
        most_examples: A site with more trains on a random sample of this many.
        hold_out: Leave the validation's values out of training. The paper does not.
        quick_bands: Measure the errors of a cell that was not in the training with a straight line
            in the regressor's place.

    Example:
        >>> from celltide.models.baselines import Repeat
        >>> same_time_yesterday = Windowed(Repeat(), Window(adjacent=0, periodic=1))
    """

    regressor: Regressor
    window: Window = field(default_factory=Window)
    most_examples: int = MOST_EXAMPLES
    hold_out: bool = True
    quick_bands: bool = False

    def initial(self, seed: int) -> Params:
        return self.regressor.initial(seed)

    def train(self, params: Params, history: History, rng: np.random.Generator) -> Params:
        among = ~for_validation(self.window, history) if self.hold_out else True
        x, y = examples(self.window, history, rng, self.most_examples, among)
        if not len(y):
            return params
        trained = self.regressor.fit(params, x, y, rng)
        diverged = not all(np.isfinite(array).all() for array in trained.values())
        return params if diverged else trained

    def validate(self, candidates: list[Params], history: History) -> Floats:
        """One-step MSE in z units, on a sample of the last week."""
        rng = np.random.default_rng(0)
        x, y = examples(self.window, history, rng, among=for_validation(self.window, history))
        if not len(y):
            return np.full(len(candidates), np.nan)
        sample_size = _VALIDATED_PER_CELL * min(len(history.values), _VALIDATED_CELLS)
        chosen = rng.permutation(len(y))[:sample_size]
        errors = [self.regressor.predict(params, x[chosen]) - y[chosen] for params in candidates]
        return np.array([np.mean(each**2) for each in errors])

    def calibrate(self, params: Params, history: History, trust: float) -> dict[str, Floats]:
        """Each cell's `scaler` (mean and deviation), and the `spread` and `shape` of its errors.

        A cell that is constant or too short keeps NaN, and is measured again when it is forecast.
        """
        kept = self._measure(params, history)
        is_constant = kept["scaler"][:, 1] == 0
        is_unsure = is_constant | np.isnan(kept["spread"][:, 0])
        return {name: np.where(is_unsure[:, None], np.nan, rows) for name, rows in kept.items()}

    def forecast(
        self,
        params: Params,
        history: History,
        kept: dict[str, Floats],
        trust: float,
        query: Query,
        quantiles: Floats,
    ) -> Floats:
        wants_bands = bool(np.any(quantiles != 0.5))
        kept = {name: rows[query.cells] for name, rows in kept.items()}
        new = np.flatnonzero(np.isnan(kept["scaler"][:, 0]))
        if len(new):
            is_known = np.arange(history.values.shape[1]) < query.ends[new, None]
            known = np.where(is_known, history.values[query.cells[new]], np.nan)
            if wants_bands:
                measured = self._measure(params, replace(history, values=known), self.quick_bands)
                for name, rows in measured.items():
                    kept[name][new] = rows
            else:
                kept["scaler"][new] = np.column_stack(scaler(known))

        mean, scale = kept["scaler"].T
        points, leads = self._point_forecasts(self._step(params), history, query, mean, scale)
        if not wants_bands:
            return np.repeat(points[..., None], len(quantiles), axis=2)
        guess = np.maximum(scale, np.abs(mean) / 2)[:, None]  # for a cell with no errors yet
        spread = np.where(np.isnan(kept["spread"]), guess, kept["spread"])
        measured_leads = self._measured_leads(history)
        offsets = error_bands.offsets(spread, kept["shape"], leads, measured_leads, quantiles)
        return points[..., None] + offsets

    def _step(self, params: Params) -> Step:
        return lambda x: self.regressor.predict(params, np.clip(x, -_LARGEST_Z, _LARGEST_Z))

    def _inputs_before(
        self, history: History, cells: Ints, origins: Ints, mean: Floats, scale: Floats
    ) -> Floats:
        """The z-scores up to each origin, without gaps, from well before the longest lag."""
        season = self.window.season(history)
        longest_lag = int(self.window.lags(history).max())
        known = min(longest_lag + _FILLING_SEASONS * season, history.values.shape[1] + 1)
        return fill_gaps(z_scores(history.window(cells, origins, known), mean, scale), season)

    def _point_forecasts(
        self, step: Step, history: History, query: Query, mean: Floats, scale: Floats
    ) -> tuple[Floats, Ints]:
        """The forecasts, and how many periods lie between each and the last observation."""
        lags = self.window.lags(history)
        season = self.window.season(history)
        origins = history.last_seen(query.cells, query.ends) + 1
        silence = (query.ends - origins)[:, None]
        # Whole seasons of silence are skipped, and a long forecast repeats its last season.
        steps = silence % season + query.leads
        most_steps = max(_MOST_STEPS, season)
        in_last_season = most_steps - season + (steps - most_steps) % season
        steps = np.where(steps < most_steps, steps, in_last_season)

        past = self._inputs_before(history, query.cells, origins, mean, scale)
        known = past.shape[1]
        z = np.pad(past, ((0, 0), (0, steps.max() + 1)))
        for position in range(known, z.shape[1]):
            z[:, position] = step(z[:, np.maximum(position - lags, 0)])
        wanted = np.nan_to_num(np.take_along_axis(z, known + steps, axis=1), posinf=0, neginf=0)
        return mean[:, None] + scale[:, None] * wanted, silence + query.leads

    def _measured_leads(self, history: History) -> int:
        return min(max(self.window.season(history), 7), _MOST_MEASURED_LEADS)

    def _measure(self, params: Params, history: History, quick: bool = False) -> dict[str, Floats]:
        """What `calibrate` keeps, by forecasting each cell's own past."""
        values = history.values
        mean, scale = scaler(values)
        query = self._past_query(history)
        step = self._step(params)
        if quick:
            step = stand_in(step, self._recent_windows(history, mean, scale), query.cells)
        forecasts, _ = self._point_forecasts(
            step, history, query, mean[query.cells], scale[query.cells]
        )
        targets = query.ends[:, None] + query.leads
        last = values.shape[1] - 1
        truth = values[query.cells[:, None], np.minimum(targets, last)]
        errors = np.where(targets <= last, np.abs(forecasts - truth), np.nan)
        errors = errors.reshape(len(values), _PAST_FORECASTS, -1)
        errors[(~np.isnan(values)).sum(axis=1) < _FEWEST_VALUES] = np.nan
        spread, shape = error_bands.measure(errors)
        return {"scaler": np.column_stack([mean, scale]), "spread": spread, "shape": shape}

    def _recent_windows(self, history: History, mean: Floats, scale: Floats) -> Floats:
        """`x[cell, example, lag]`, from all over the seasons before each cell's last value."""
        cell_count, length = history.values.shape
        cells = np.arange(cell_count)
        ends = history.last_seen(cells, np.full(cell_count, length)) + 1
        z = self._inputs_before(history, cells, ends, mean, scale)
        span = _FILLING_SEASONS * self.window.season(history)
        targets = z.shape[1] - (span * scattered(np.arange(_FITTED_WINDOWS))).astype(int)
        return z[:, np.maximum(targets[:, None] - self.window.lags(history), 0)]

    def _past_query(self, history: History) -> Query:
        """Forecasts of each cell from origins over its last seasons, or its last three quarters."""
        cell_count, length = history.values.shape
        cells = np.arange(cell_count)
        first = np.isnan(history.values).argmin(axis=1)
        end = history.last_seen(cells, np.full(cell_count, length)) + 1
        seasons = _PAST_SEASONS * max(self.window.season(history), 7)
        span = np.minimum((end - first) * 0.75, seasons)
        periods_back = (span[:, None] * scattered(np.arange(_PAST_FORECASTS))).astype(int) + 1
        ends = np.maximum(end[:, None] - periods_back, first[:, None] + 1).ravel()
        leads = np.tile(np.arange(self._measured_leads(history)), (len(ends), 1))
        return Query(np.repeat(cells, _PAST_FORECASTS), ends, leads)
