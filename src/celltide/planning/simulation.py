"""Training on all but the end of the data, scored on that end as it goes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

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
from celltide.federation.state import State
from celltide.forecasting.forecaster import Forecaster
from celltide.forecasting.model import Model
from celltide.forecasting.scores import daily_change
from celltide.forecasting.training import fitted_model
from celltide.models.history import scattered
from celltide.planning.search import Choice, Point
from celltide.radio import Scenario
from celltide.settings import Faults

HELD_OUT_SHARE, HELD_OUT_DAYS, HELD_OUT_PERIODS = 0.25, 7, 28
SCORED_CELLS = 48
SCORED_VALUES, FEWEST_WINDOWS, MOST_WINDOWS = 144, 4, 24  # for each cell
SPACING = 1.2  # of the rounds after which a run is scored


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Forecasts of `horizon` periods from each of `ends`, for the cells of `panel`."""

    panel: Panel
    ends: Ints
    horizon: int
    scale: Floats

    @classmethod
    def of(cls, panel: Panel, horizon: int) -> "HeldOut":
        week = max(HELD_OUT_DAYS * DAY // panel.grid.period, HELD_OUT_PERIODS)
        held = max(min(int(HELD_OUT_SHARE * panel.periods), week), horizon)
        if 2 * held > panel.periods:
            raise CelltideError(
                f"planning for a horizon of {horizon} periods needs at least {2 * horizon}, "
                f"and the data has {panel.periods}; give more data or a shorter --horizon"
            )
        windows = np.arange(np.clip(SCORED_VALUES // horizon, FEWEST_WINDOWS, MOST_WINDOWS))
        offsets = ((held - horizon + 1) * scattered(windows)).astype(int)
        ends = panel.periods - held + np.unique(offsets)
        scale = daily_change(panel, int(ends[0]))
        truth = panel.values[:, ends[:, None] + np.arange(horizon)]
        cells = np.flatnonzero(np.isfinite(scale) & np.isfinite(truth).any(axis=(1, 2)))
        if not len(cells):
            raise CelltideError(
                f"nothing to judge a plan on: no cell has both values in the last {held} periods "
                "and a change from day to day before them"
            )
        cells = cells[np.unique(np.linspace(0, len(cells) - 1, SCORED_CELLS).astype(int))]
        return cls(panel.take(cells), ends, horizon, scale[cells])

    @property
    def cutoff(self) -> int:
        return int(self.ends[0])

    def error(self, model: Model) -> float:
        """MASE, as a backtest gives it."""
        forecast = model.forecast(self.panel, self.ends, self.horizon, np.array([0.5]))[2]
        truth = self.panel.values[:, self.ends[:, None] + np.arange(self.horizon)]
        errors = mean_of(np.abs(forecast.reshape(truth.shape) - truth), (1, 2))
        return float(np.mean(errors / self.scale))


@dataclass(frozen=True, eq=False)
class Simulation:
    """What all runs share: the sites, and the `model` as it stands once they are clustered."""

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
        method, held_out = forecaster.method, HeldOut.of(panel, horizon)
        check_country(method.settings.country)
        sites = local_sites(method, panel.until(held_out.cutoff), forecaster.locations)
        state = LocalRunner(method, sites).begin()
        if state.stage is Stage.PILOT:
            states = LocalRunner(method, sites).run(state)
            state = next(state for state in states if state.stage is Stage.TRAIN)
        model = fitted_model(method, state, held_out.panel.until(held_out.cutoff))
        start = Point(0, held_out.error(model))
        return cls(
            sites,
            method,
            state,
            model,
            held_out,
            forecaster.radio or Scenario(),
            forecaster.faults,
            start,
        )

    def run(self, choice: Choice, rounds: int) -> Iterator[Point]:
        """Train, and yield the start, then rounds ever further apart, up to `rounds`."""
        settings = replace(self.method.settings, rounds=rounds, **choice._asdict())
        method = replace(self.method, settings=settings)
        runner, due = LocalRunner(method, self.sites, self.faults, self.radio), 1
        yield self.start
        for state in runner.run(replace(self.state, rounds=rounds, ledger=())):
            if state.trained >= min(due, rounds):
                yield self._point(method, state)
                due = round(state.trained * SPACING + 0.5)
            if state.trained == rounds:
                return

    def twin(self) -> "Simulation":
        """The same simulation under another seed."""
        method = self.method
        settings = replace(method.settings, seed=method.settings.seed ^ 2**31)
        return replace(self, method=replace(method, settings=settings))

    def _point(self, method: Method, state: State) -> Point:
        model = replace(self.model, members=final_weights(method, state))
        latency = sum(entry.latency_s or 0 for entry in state.ledger)
        size = sum(entry.uplink_bytes for entry in state.ledger)
        return Point(state.trained, self.held_out.error(model), latency, size)
