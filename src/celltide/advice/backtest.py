"""The same advice at past cutoffs, judged by what happened."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import ceil, sqrt

import msgspec
import numpy as np
import polars as pl

from celltide.advice.demand import Network
from celltide.advice.energy import Savings, savings_at
from celltide.advice.rules import Rules
from celltide.advice.situation import Situation
from celltide.advice.sleep import SleepPlan, quiet
from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.grid import DAY, HOUR
from celltide.core.panel import Panel
from celltide.core.runs import runs
from celltide.core.spans import periods_in
from celltide.forecasting.forecasts import Forecasts
from celltide.forecasting.naive import naive_forecasts
from celltide.forecasting.request import Span, check_request, window_ends

CELLTIDE, BASELINE = "celltide", "same as yesterday"
WINDOWS = 7
LARGEST_PAST = 1 / 3  # of the data is backtested by default
LARGEST_MARGIN = 0.03  # a wrong share that may be further off than this is not given
CONFIDENCE_Z = 1.96


class Result(msgspec.Struct, frozen=True):
    """One adviser's row of `backtest.csv`. docs/advice.md explains each column."""

    adviser: str
    slept_hours: float
    wrong_hours: float
    unchecked_hours: float
    quiet_hours: float
    found_hours: float
    cover_overloaded_hours: float
    congested_hours: float
    missed_hours: float
    false_alarm_hours: float
    wrong_share: float | None
    found_share: float | None
    missed_share: float | None
    kwh: float | None


@dataclass(frozen=True, eq=False)
class Record:
    """Each adviser's `results`, and celltide's advice as `asleep[cell, window, lead]`."""

    results: list[Result]
    asleep: Flags

    @property
    def table(self) -> pl.DataFrame:
        return results_table(self.results)


def results_table(results: list[Result]) -> pl.DataFrame:
    schema = dict.fromkeys(Result.__struct_fields__, pl.Float64) | {"adviser": pl.String}
    return pl.DataFrame([msgspec.structs.astuple(each) for each in results], schema, orient="row")


def past_cutoffs(panel: Panel, horizon: int, windows: int | None, step: Span) -> Ints:
    """By default whole days apart, so that each is at the same time of day as the data's end."""
    day = ceil(DAY / panel.grid.period)
    if step is None:
        length = apart = ceil(horizon / day) * day
    else:
        length, apart = horizon, periods_in(step, panel.grid.period, "`step`")
    if windows is None:
        fitting = int(panel.periods * LARGEST_PAST - length) // apart + 1
        windows = min(max(fitting, 0), WINDOWS)
    if windows == 0:
        return np.zeros(0, int)
    check_request(panel, horizon, (50, 80), windows)
    return window_ends(panel, length, windows, step)


def track_record(
    network: Network, past: Forecasts, lead: int, rules: Rules, watts: Floats | None = None
) -> Record:
    """Advise at each cutoff of `past`: once from the upper forecast, once from yesterday's load."""
    yesterday = naive_forecasts(network.demand, past.ends, past.horizon)["seasonal_naive"]
    tallies = {CELLTIDE: Counter[str](), BASELINE: Counter[str]()}
    advised, savings = [], None
    for window, positions in enumerate(past.positions):
        situation = Situation.at(network, positions[0], lead, past.horizon, rules)
        savings = savings or savings_at(network, positions[0], situation.limits, watts)
        expected = {
            CELLTIDE: situation.upper_loads(past, window),
            BASELINE: situation.by_counter(yesterday[:, window]),
        }
        medians = situation.by_counter(past.at(0.5)[:, window])
        for adviser, loads in expected.items():
            plan = situation.plan_sleep(loads, savings)
            tallies[adviser].update(_judge_sleep(situation, positions, plan, medians, savings))
            tallies[adviser].update(_judge_congestion(situation, positions, loads))
            if adviser == CELLTIDE:
                advised.append(plan.asleep)
    assert savings
    period = network.reported.grid.period
    results = [_result(name, tally, period, savings.known) for name, tally in tallies.items()]
    return Record(results, np.stack(advised, axis=1))


def _judge_sleep(
    situation: Situation, positions: Ints, plan: SleepPlan, medians: list[Floats], savings: Savings
) -> dict[str, float]:
    """Counts of cell-periods, and the kWh saved."""
    network, limits = situation.network, situation.limits
    demand = [counter.values[:, positions] for counter in network.demand.counters]
    truth = [np.where(network.observed[:, positions], load, np.nan) for load in demand]
    was_quiet = quiet(truth, limits)
    was_busy = _anywhere(np.greater_equal, truth, [each.sleep_below for each in limits])
    checked = was_quiet | was_busy

    borrowed = situation.borrowed_loads(demand, plan.asleep)
    carried = [own + extra for own, extra in zip(demand, borrowed, strict=True)]
    overloaded = _anywhere(np.greater, carried, [each.room for each in limits])
    likely = [np.where(np.isnan(a), b, a) for a, b in zip(demand, medians, strict=True)]
    flags = {
        "slept": plan.asleep,
        "wrong": plan.asleep & was_busy,
        "unchecked": plan.asleep & ~checked,
        "quiet": was_quiet & situation.allowed,
        "found": plan.asleep & was_quiet,
        "cover_overloaded": overloaded & network.covers.hosting(plan.asleep),
        "sampled": plan.checking & checked,
        "sampled_wrong": plan.checking & was_busy,
    }
    return {name: int(np.count_nonzero(each)) for name, each in flags.items()} | {
        "sampled_windows": len(runs(flags["sampled"]).row),
        "kwh": float(np.nansum(savings.kwh(likely), where=plan.asleep)),
    }


def _judge_congestion(situation: Situation, positions: Ints, loads: list[Floats]) -> dict[str, int]:
    """Counts of cell-periods. A cell is congested by what it carried, for whomever."""
    network = situation.network
    judged = ~network.off[:, positions] & situation.advised
    congested, missed, false_alarm = np.zeros((3, *judged.shape), bool)
    borrowed = situation.borrowed_loads(loads)
    for place, counter in enumerate(network.reported.counters):
        truth = np.where(judged, counter.values[:, positions], np.nan)
        capacity = situation.limits[place].capacity[:, None]
        warned = loads[place] + borrowed[place] > capacity
        congested |= truth > capacity
        missed |= (truth > capacity) & ~warned
        false_alarm |= (truth <= capacity) & warned
    flags = {"congested": congested, "missed": missed, "false_alarm": false_alarm}
    return {name: int(np.count_nonzero(each)) for name, each in flags.items()}


def _anywhere(compare: np.ufunc, loads: Sequence[Floats], levels: list[Floats]) -> Flags:
    """Where `compare(load, level)` holds for some counter."""
    pairs = zip(loads, levels, strict=True)
    return np.asarray(np.any([compare(load, level[:, None]) for load, level in pairs], axis=0))


def _result(adviser: str, tally: Counter[str], period: timedelta, has_power: bool) -> Result:
    counts = [name for name in Result.__struct_fields__ if name.endswith("_hours")]
    return Result(
        adviser,
        **{name: tally[name.removesuffix("_hours")] * period / HOUR for name in counts},
        wrong_share=wrong_share(tally),
        found_share=tally["found"] / tally["quiet"] if tally["quiet"] else None,
        missed_share=tally["missed"] / tally["congested"] if tally["congested"] else None,
        kwh=round(tally["kwh"], 3) if has_power else None,
    )


def wrong_share(tally: Counter[str]) -> float | None:
    """The share of slept periods that were wrong, or None if too many were not observed to tell.

    Periods that were both advised and observed are no fair sample of those in which the cell was
    really off. Check nights are, since their dates have nothing to do with the load.
    """
    if not tally["slept"]:
        return None
    checked = tally["slept"] - tally["unchecked"]
    unchecked_share = tally["unchecked"] / tally["slept"]
    if unchecked_share <= LARGEST_MARGIN:
        return tally["wrong"] / checked
    if not tally["sampled"]:
        return None
    sampled_share = tally["sampled_wrong"] / tally["sampled"]
    # Agresti and Coull's interval. The periods of one window go wrong together, so they count once.
    count = tally["sampled_windows"] + CONFIDENCE_Z**2
    centre = (sampled_share * tally["sampled_windows"] + CONFIDENCE_Z**2 / 2) / count
    margin = abs(centre - sampled_share) + CONFIDENCE_Z * sqrt(centre * (1 - centre) / count)
    if unchecked_share * margin > LARGEST_MARGIN:
        return None
    return tally["wrong"] / tally["slept"] + unchecked_share * sampled_share
