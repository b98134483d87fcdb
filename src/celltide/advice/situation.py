"""Advice at one cutoff: for tonight, or for one step of the backtest."""

from dataclasses import dataclass, replace

import numpy as np

from celltide.advice.demand import Network
from celltide.advice.energy import Savings
from celltide.advice.limits import Limits, limits_at
from celltide.advice.rules import Rules
from celltide.advice.sleep import SleepPlan, plan_sleep, widened
from celltide.advice.status import Status, allowed_periods, status_at
from celltide.core.arrays import Flags, Floats
from celltide.forecasting.forecasts import Forecasts


@dataclass(frozen=True, eq=False)
class Situation:
    """All that is known at a cutoff, apart from the forecast.

    Loads, here and as arguments, are a list with an array of cells by periods for each counter.

    Attributes:
        advised: The periods after the cutoff that the advice is for.
        allowed: Those of them that touch no forbidden hour.
    """

    network: Network
    rules: Rules
    advised: Flags
    allowed: Flags
    status: Status
    limits: list[Limits]

    @classmethod
    def at(
        cls, network: Network, cutoff: int, lead: int, horizon: int, rules: Rules
    ) -> "Situation":
        """For the `horizon` periods from position `cutoff` on, without the first `lead`."""
        advised = np.arange(horizon) >= lead
        positions = cutoff + np.arange(horizon)
        allowed = advised & allowed_periods(network.reported.grid, positions, rules)
        status = status_at(network, cutoff, allowed, rules)
        limits = limits_at(network, cutoff, status.trusted, rules)
        return cls(network, rules, advised, allowed, status, limits)

    @property
    def lead(self) -> int:
        """How many periods lie between the cutoff and the start of the advice."""
        return int(self.advised.argmax())

    def by_counter(self, series: Floats) -> list[Floats]:
        """Loads, from an array with a row for each counter and cell."""
        return np.split(series, len(self.limits))

    def upper_loads(self, forecasts: Forecasts, window: int = 0) -> list[Floats]:
        """The loads that are passed with the accepted risk, allowing for what was not observed."""
        medians = self.by_counter(forecasts.at(0.5)[:, window])
        uppers = self.by_counter(forecasts.at(1 - self.rules.risk)[:, window])
        pairs = zip(medians, uppers, strict=True)
        return [widened(median, upper, self.status.age) for median, upper in pairs]

    def borrowed_loads(self, loads: list[Floats], asleep: Flags | bool = False) -> list[Floats]:
        """What each cell gets from guests that are `asleep`, or that are off anyway."""
        away, covers = self.status.absent | asleep, self.network.covers
        pairs = zip(loads, self.limits, strict=True)
        return [covers.moved_load(load, away, limits.transfer) for load, limits in pairs]

    def plan_sleep(self, loads: list[Floats], savings: Savings) -> SleepPlan:
        """Sleep by the rules, but not where the cover would draw more than the cell saves."""
        wasteful = savings.kwh(loads) < 0
        status = replace(self.status, may_sleep=self.status.may_sleep & ~wasteful)
        shortest = self.rules.shortest_sleep(self.network.reported.grid.period)
        return plan_sleep(loads, self.limits, self.network.covers, status, shortest)
