"""The alerts of one counter.

A sample of the cells shows how the network moved, and how much evidence its past days reached. All
cells are then compared with their own usual days, which is quick. The model forecasts only the
few that stand out, and a drop or surge is listed if it stands out from that forecast too.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from celltide.alerts import veto
from celltide.alerts.baseline import (
    FEWEST_PEERS,
    Profiles,
    network_median,
    network_weights,
    shared_change,
)
from celltide.alerts.days import PAST_DAYS, Days
from celltide.alerts.downtime import downtime
from celltide.alerts.findings import (
    NETWORK,
    AlertKind,
    findings,
    joined_when_touching,
    without_parts_of_shifts,
)
from celltide.alerts.loads import Loads
from celltide.alerts.network import Movement, folded
from celltide.alerts.runs import OF_NETWORK, Noise, StrongestRuns
from celltide.alerts.shifts import Shifts, daily_levels, strongest_shifts
from celltide.alerts.thresholds import threshold
from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.panel import Panel
from celltide.core.threads import parallel_map
from celltide.forecasting.model import Model

_FEWEST_SAMPLED, _MOST_SAMPLED = 160, 2000  # cells
_FOR_A_MEDIAN = 32  # cells
_PAST_ALARMS = 40  # the sample should hold about this many days that pass a threshold
_SHARE_OF_SHIFTS, _SHARE_OF_SHIFTS_IF_DAILY = 0.15, 0.5  # in the false alarms
_NETWORK_RATE = 0.02  # of days, on which the network as a whole is listed by chance
_BLOCK_VALUES = 1 << 18  # judged in one go, so that they stay in the cache


@dataclass(frozen=True, eq=False)
class Detector:
    """What is the same for all cells of one counter.

    `weights` make the usual day of earlier ones. `change[day, slot]` and `level[day]` are what the
    cells have in common. `of_network` has the findings about the network as a whole.
    """

    panel: Panel
    days: Days
    model: Model
    sample: Ints
    weights: Floats
    change: Floats
    level: Floats
    run_threshold: float
    shift_threshold: float
    of_network: pl.DataFrame

    @classmethod
    def fit(cls, panel: Panel, days: Days, model: Model, false_alarms: float) -> "Detector":
        shift_rate = false_alarms * (
            _SHARE_OF_SHIFTS_IF_DAILY if days.slots == 1 else _SHARE_OF_SHIFTS
        )
        run_rate = false_alarms - shift_rate
        size = np.clip(_PAST_ALARMS / run_rate / PAST_DAYS, _FEWEST_SAMPLED, _MOST_SAMPLED)
        sample = spread_rows(len(panel.ids), int(size))
        sampled = panel.take(sample)
        profiles = Profiles.of(Loads.of(sampled, days).logs, days)
        weights = network_weights(profiles, days)
        residuals = profiles.residuals(weights)

        # A site with too few cells to show the network has it from the federation's sums.
        summed = None
        if len(sample) < FEWEST_PEERS:
            own_name = model.conformed(panel).names[0]
            summed = Movement.of_federation(model.curves.get(own_name), days)
        movement = summed or Movement.of_cells(profiles, days)
        change = np.nan_to_num(summed.residuals) if summed else shared_change(residuals)
        level = np.nan_to_num(movement.levels)
        residuals -= change

        noise = Noise.of(residuals, days)
        rows = _worth_forecasting(noise, residuals, run_rate)
        forecast = veto.forecast_errors(model, sampled.take(rows), days, days.first_compared)
        errors = residuals[:, days.first_compared :].copy()  # the other rows get no veto
        errors[rows] = forecast - shared_change(forecast)
        past_days = days.past - days.first_compared
        # Nothing forecasts the federation's curve.
        network_errors = (
            summed.residuals[days.past :] if summed else network_median(forecast)[past_days:]
        )

        past_runs = veto.past_runs(noise, residuals, errors[:, :past_days])
        levels = daily_levels(profiles.deviations) - level
        shift_evidence = strongest_shifts(levels, days, days.first_compared).evidence[:, :past_days]
        return cls(
            panel,
            days,
            model,
            sample,
            weights,
            change,
            level,
            run_threshold=threshold(past_runs.evidence, run_rate),
            shift_threshold=threshold(shift_evidence, shift_rate),
            of_network=_network_findings(movement, network_errors, days),
        )

    def find(self) -> tuple[pl.DataFrame, Flags]:
        """The findings, and which cells had enough history to be judged for drops and surges."""
        days, cell_count = self.days, len(self.panel.ids)
        size = max(_BLOCK_VALUES // days.positions.size, 1)
        blocks = np.split(np.arange(cell_count), range(size, cell_count, size))
        parts, all_evidence = zip(*parallel_map(self._screen, blocks), strict=True)
        evidence = np.concatenate(all_evidence)
        suspects = np.flatnonzero(evidence > self.run_threshold)
        found = pl.concat([*parts, self._confirmed_runs(suspects), self.of_network])
        found = found.filter(pl.col("end") > days.first_listed)
        found = without_parts_of_shifts(joined_when_touching(found))
        found = joined_when_touching(folded(found, cell_count, days.positions.size))
        return found, np.isfinite(evidence)

    def _screen(self, rows: Ints) -> tuple[pl.DataFrame, Floats]:
        """These cells' downtime and shifts, and the most evidence that each has for a run."""
        days = self.days
        loads = Loads.of(self.panel.take(rows), days)
        profiles = Profiles.of(loads.logs, days)
        residuals = profiles.residuals(self.weights) - self.change
        runs = Noise.of(residuals, days).judged_runs(residuals[:, days.past :])

        down = downtime(loads, profiles.mean, days, self.panel.unavailable is not None)
        shifts = strongest_shifts(daily_levels(profiles.deviations) - self.level, days, days.past)
        found = pl.concat([down, _shift_findings(shifts, self.shift_threshold, days)])
        return found.with_columns(pl.col("row") + rows[0]), runs.evidence.max(axis=1)

    def _confirmed_runs(self, suspects: Ints) -> pl.DataFrame:
        """The drops and surges of `suspects` that the model's forecast does not explain."""
        if not len(suspects):
            return self.of_network.clear()
        days = self.days
        rows = np.union1d(self.sample, suspects)
        cells = self.panel.take(rows)
        loads = Loads.of(cells, days)
        residuals = Profiles.of(loads.logs, days).residuals(self.weights) - self.change
        errors = veto.forecast_errors(self.model, cells, days, days.past)
        errors -= shared_change(errors[np.isin(rows, self.sample)])
        noise = Noise.of(residuals, days)
        runs = veto.judged_runs(noise, residuals, errors)
        found = _run_findings(runs, self.run_threshold, days)
        return found.with_columns(row=rows[found["row"].to_numpy()])


def _worth_forecasting(noise: Noise, residuals: Floats, rate: float) -> Ints:
    """Of a large sample, the rows with a past day near the threshold, and enough for a median."""
    if len(residuals) < _FEWEST_SAMPLED:
        return np.arange(len(residuals))
    days = noise.days
    evidence = noise.past_runs(residuals[:, days.first_compared : days.past]).evidence
    near = np.flatnonzero(evidence.max(axis=1) > threshold(evidence, min(2 * rate, 0.5)))
    return np.union1d(near, spread_rows(len(residuals), _FOR_A_MEDIAN))


def spread_rows(count: int, most: int) -> Ints:
    """Up to `most` of `count` rows, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _network_findings(movement: Movement, forecast_errors: Floats, days: Days) -> pl.DataFrame:
    """The network is judged like one more cell, but for smaller changes."""
    residuals = movement.residuals[None]
    noise = Noise.of(residuals, days, OF_NETWORK)
    runs = veto.judged_runs(noise, residuals, forecast_errors[None])
    past_evidence = noise.past_runs(residuals[:, days.first_compared : days.past]).evidence
    shifts = strongest_shifts(movement.levels[None], days, days.past)
    needed = threshold(past_evidence, _NETWORK_RATE)
    found = [_run_findings(runs, needed, days), _shift_findings(shifts, needed, days)]
    return pl.concat(found).with_columns(row=pl.lit(NETWORK, pl.Int64))


def _run_findings(runs: StrongestRuns, needed: float, days: Days) -> pl.DataFrame:
    passes = runs.evidence > needed
    rows, judged_day = np.nonzero(passes)
    day_start = (days.past + judged_day) * days.slots
    kinds = np.where(runs.is_surge[passes], AlertKind.SURGE, AlertKind.DROP)
    first, end = day_start + runs.first[passes], day_start + runs.end[passes]
    return findings(rows, first, end, kinds, runs.evidence[passes] / needed)


def _shift_findings(shifts: Shifts, needed: float, days: Days) -> pl.DataFrame:
    passes = shifts.evidence > needed
    rows, judged_day = np.nonzero(passes)
    first = shifts.first_day[passes] * days.slots
    end = (days.past + judged_day + 1) * days.slots
    return findings(rows, first, end, AlertKind.SHIFT, shifts.evidence[passes] / needed)
