"""How well faults are found: put made-up ones into the last days, and look for them each day."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from celltide.alerts.days import slots_in_day
from celltide.alerts.search import find_alerts
from celltide.core.arrays import Flags, Floats
from celltide.core.gaps import mean_of, quantile_of
from celltide.core.grid import HOUR
from celltide.core.panel import Panel
from celltide.core.progress import Progress
from celltide.core.wording import counted
from celltide.forecasting.model import Model


class Fault(NamedTuple):
    factor: float
    fewest_hours: int
    most_hours: int


FAULTS = {"outage": Fault(0.0, 3, 6), "drop": Fault(0.3, 8, 14), "surge": Fault(4.0, 4, 8)}
_SHARE_SPOILT = 0.25
_STEADY = 0.95  # only a cell that carried traffic in this share of the last week takes part
_Z_SCORE, _Z_SCORE_DAYS = 3.5, 14


class Detection(msgspec.Struct, frozen=True):
    """The share of each kind of fault that was found, and of the other cells that were listed.

    None stands where there were no cases.
    """

    outage: float | None
    drop: float | None
    surge: float | None
    false_alarms: float | None


class Backtest(msgspec.Struct, frozen=True):
    """`faults` made up on `days`, found by `celltide` and by the baseline, a `z_score`."""

    days: int
    faults: int
    celltide: Detection
    z_score: Detection

    def lines(self) -> list[str]:
        lines = [
            f"Backtest: {counted(self.faults, 'made-up fault')} in {counted(self.days, 'day')}",
            f"{'':10}{'outages':>9}{'drops':>9}{'surges':>9}{'others listed':>15}",
        ]
        for name, each in (("celltide", self.celltide), ("z-score", self.z_score)):
            shares = ["-" if x is None else f"{x:.1%}" for x in msgspec.structs.astuple(each)]
            lines.append(f"{name:10}{shares[0]:>9}{shares[1]:>9}{shares[2]:>9}{shares[3]:>15}")
        return lines


def backtest(
    panel: Panel, model: Model, days: int, false_alarms: float, progress: Progress
) -> Backtest:
    """On each day a quarter of the steady cells get one fault, in all their counters."""
    slots = slots_in_day(panel.grid)
    rng = np.random.default_rng(0)
    cases = []
    for back in range(days):
        known = panel.until(panel.periods - back * slots)
        kinds, factors = _draw_faults(known, rng)
        spoilt = _spoilt(known, factors)
        alerts = find_alerts(spoilt, model, slots, false_alarms).table
        listings = {"celltide": _listed(alerts, spoilt), "z_score": listed_by_z_score(spoilt)}
        # A fault is found if one of its periods is listed. Any period counts against the others.
        counted = (factors != 1) | (kinds == "false_alarms")[:, None]
        hits = {name: (listed & counted).any(axis=1) for name, listed in listings.items()}
        cases.append(pl.DataFrame({"kind": kinds.tolist(), **hits}))
        progress("Backtesting", back + 1, days)
    table = pl.concat(cases)

    def detection(method: str) -> Detection:
        shares = dict(table.group_by("kind").agg(pl.col(method).mean()).rows())
        return Detection(*(shares.get(kind) for kind in Detection.__struct_fields__))

    faults = int(table["kind"].is_in(list(FAULTS)).sum())
    return Backtest(days, faults, detection("celltide"), detection("z_score"))


def _draw_faults(panel: Panel, rng: np.random.Generator) -> tuple[np.ndarray, Floats]:
    """Each cell's field of `Detection`, or "" for none, and factors for the last day's periods."""
    slots = slots_in_day(panel.grid)
    is_steady = (panel.values[:, -7 * slots :] > 0).mean(axis=1) >= _STEADY
    kinds = np.where(is_steady, "false_alarms", "")
    factors = np.ones((len(kinds), slots))
    steady = rng.permutation(np.flatnonzero(is_steady))
    first_turn = int(rng.integers(len(FAULTS)))  # so that a small network sees every kind
    for turn, cell in enumerate(steady[: int(len(steady) * _SHARE_SPOILT)], first_turn):
        kinds[cell] = list(FAULTS)[turn % len(FAULTS)]
        fault = FAULTS[kinds[cell]]
        hours = int(rng.integers(fault.fewest_hours, fault.most_hours + 1))
        length = max(round(hours * HOUR / panel.grid.period), 1)
        first = rng.integers(slots - length + 1)
        factors[cell, first : first + length] = fault.factor
    return kinds, factors


def _spoilt(panel: Panel, factors: Floats) -> Panel:
    counters = []
    for counter in panel.counters:
        values = counter.values.copy()
        last_day = values[:, -factors.shape[1] :]
        last_day[:] = np.clip(last_day * factors, *counter.bounds)
        counters.append(replace(counter, values=values))
    return replace(panel, counters=tuple(counters))


def _listed(alerts: pl.DataFrame, panel: Panel) -> Flags:
    """`[cell, period of the last day]`: whether an alert about that cell covers it."""
    slots = slots_in_day(panel.grid)
    alerts = alerts.drop_nulls("unique_id")
    rows = panel.ids.search_sorted(alerts["unique_id"]).to_numpy()
    first, end = (panel.grid.positions(alerts[name])[:, None] for name in ("start", "end"))
    positions = np.arange(panel.periods - slots, panel.periods)
    listed = np.zeros((len(panel.ids), slots), bool)
    np.logical_or.at(listed, rows, (positions >= first) & (positions < end))
    return listed


def listed_by_z_score(panel: Panel) -> Flags:
    """The plain baseline: a period that lies far, in logs, from that time of day's median."""
    slots = slots_in_day(panel.grid)
    days = min(_Z_SCORE_DAYS + 1, panel.periods // slots)
    listed = np.zeros((len(panel.ids), slots), bool)
    for counter in panel.counters:
        recent = counter.values[:, -days * slots :]
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(recent + 0.02 * mean_of(recent, axis=1)[:, None])
            logs = logs.reshape(len(logs), days, slots)
            by_slot = logs[:, :-1].swapaxes(1, 2).reshape(-1, days - 1)
            residuals = logs - quantile_of(by_slot, 0.5).reshape(-1, 1, slots)
        spread = np.sqrt(mean_of(residuals[:, :-1].reshape(len(logs), -1) ** 2, axis=1))
        listed |= np.abs(residuals[:, -1]) > _Z_SCORE * spread[:, None]
    return listed
