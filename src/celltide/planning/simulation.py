"""Training on all but the end of the data, scored on that end as it goes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import check_country
from celltide.core.errors import CelltideError
from celltide.core.gaps import mean_of
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.federation.broadcast import final_weights
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.messages import Stage
from celltide.federation.methods import Method
from celltide.federation.site import Site
from celltide.federation.state import State, stages_of
from celltide.forecasting.forecaster import Forecaster
from celltide.forecasting.model import Model
from celltide.forecasting.scores import daily_change, known_demand
from celltide.forecasting.training import fitted_model
from celltide.models.history import scattered
from celltide.planning.search import Choice, Point
from celltide.radio import Scenario
from celltide.settings import Faults

_HELD_OUT_DAYS, _FEWEST_HELD_OUT = 7, 28  # a week is held out, or this many periods if more,
_MOST_HELD_OUT = 0.25  # but no more than this share of the data
_SCORED_CELLS = 48
_SCORED_VALUES = 144  # of each cell,
_FEWEST_WINDOWS, _MOST_WINDOWS = 4, 24  # in this many forecasts
_SPACING = 1.2  # of the rounds after which a trial is scored


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Forecasts of `horizon` periods from each of `ends`, for the cells of `panel`."""

    panel: Panel
    ends: Ints
    horizon: int
    scale: Floats

    @classmethod
    def of(cls, panel: Panel, horizon: int) -> "HeldOut":
        week = max(_HELD_OUT_DAYS * DAY // panel.grid.period, _FEWEST_HELD_OUT)
        held = max(min(int(_MOST_HELD_OUT * panel.periods), week), horizon)
        if 2 * held > panel.periods:
            raise CelltideError(
                f"planning for a horizon of {horizon} periods needs at least {2 * horizon}, "
                f"and the data has {panel.periods}; give more data or a shorter `horizon`"
            )
        windows = np.clip(_SCORED_VALUES // horizon, _FEWEST_WINDOWS, _MOST_WINDOWS)
        offsets = ((held - horizon + 1) * scattered(np.arange(windows))).astype(int)
        ends = panel.periods - held + np.unique(offsets)
        scale = daily_change(panel, int(ends[0]))
        truth = known_demand(panel, ends[:, None] + np.arange(horizon))
        cells = np.flatnonzero(np.isfinite(scale) & np.isfinite(truth).any(axis=(1, 2)))
        if not len(cells):
            raise CelltideError(
                f"nothing to judge a plan on: no cell has both values in the last {held} periods "
                "and a change from day to day before them"
            )
        cells = cells[np.unique(np.linspace(0, len(cells) - 1, _SCORED_CELLS).astype(int))]
        return cls(panel.take(cells), ends, horizon, scale[cells])

    @property
    def cutoff(self) -> int:
        return int(self.ends[0])

    def error(self, model: Model) -> float:
        """MASE, as a backtest gives it."""
        _, _, medians = model.forecast(self.panel, self.ends, self.horizon, np.array([0.5]))
        truth = known_demand(self.panel, self.ends[:, None] + np.arange(self.horizon))
        errors = mean_of(np.abs(medians.reshape(truth.shape) - truth), (1, 2))
        return float(np.mean(errors / self.scale))


@dataclass(frozen=True, eq=False)
class Simulation:
    """What all trials share: the sites, and the `state` and `model` once those are clustered.

    All counters are trained on, and the first is scored.
    """

    sites: dict[str, Site]
    method: Method
    state: State
    model: Model
    held_out: HeldOut
    radio: Scenario
    faults: Faults
    start: Point

    @classmethod
    def of(cls, forecaster: Forecaster, panel: Panel, horizon: int) -> "Simulation":
        method = forecaster.method
        if Stage.TRAIN not in stages_of(method.at(panel.grid.period)):
            raise CelltideError(
                "on daily data the default model trains no weights, so there is nothing to plan; "
                "pass hourly data, give `no_prior`, or choose another `architecture`"
            )
        held_out = HeldOut.of(panel.only(panel.names[0]), horizon)
        check_country(method.settings.country)
        sites = local_sites(method, panel.until(held_out.cutoff), forecaster.locations)
        runner = LocalRunner(method, sites)
        state = runner.begin()
        if state.stage is not Stage.TRAIN:
            state = next(after for after in runner.run(state) if after.stage is Stage.TRAIN)
        model = fitted_model(method, state, held_out.panel.until(held_out.cutoff))
        start = Point(0, held_out.error(model))
        radio = forecaster.radio or Scenario()
        return cls(sites, method, state, model, held_out, radio, forecaster.faults, start)

    def run(self, choice: Choice, rounds: int) -> Iterator[Point]:
        """Train, and yield the start, then rounds ever further apart, up to `rounds`."""
        method = self._method_with(rounds=rounds, **choice._asdict())
        runner = LocalRunner(method, self.sites, self.faults, self.radio)
        yield self.start
        next_scored = 1
        for state in runner.run(replace(self.state, rounds=rounds, ledger=())):
            if state.trained >= min(next_scored, rounds):
                yield self._point(method, state)
                next_scored = round(state.trained * _SPACING + 0.5)
            if state.trained == rounds:
                return

    def with_other_seed(self) -> "Simulation":
        return replace(self, method=self._method_with(seed=self.method.settings.seed ^ 2**31))

    def _method_with(self, **settings: Any) -> Method:
        return replace(self.method, settings=self.method.settings.changed(**settings))

    def _point(self, method: Method, state: State) -> Point:
        model = replace(self.model, members=final_weights(method, state))
        latency_s = sum(entry.latency_s or 0 for entry in state.ledger)
        uplink_bytes = sum(entry.uplink_bytes for entry in state.ledger)
        return Point(state.trained, self.held_out.error(model), latency_s, uplink_bytes)
