"""The advice from the end of the data: one forecast, and all that is decided from it."""

from dataclasses import replace

import numpy as np

from celltide.advice import peaks, timing
from celltide.advice.console import remarks_on
from celltide.advice.energy import savings_at
from celltide.advice.layout import periods_a_day
from celltide.advice.result import Advice, Outlook, joined_counters
from celltide.advice.schedule import build_schedule, window_table
from celltide.advice.situation import Situation
from celltide.core.arrays import Floats
from celltide.core.progress import Progress
from celltide.forecasting.forecasts import FAN, Forecasts
from celltide.forecasting.model import Model
from celltide.forecasting.series import part_of, rows_of


def advise_ahead(
    situation: Situation, model: Model, watts: Floats | None, progress: Progress
) -> Advice:
    """Advice without a backtest. `watts` are the readings of the export's meter."""
    network, status, risk = situation.network, situation.status, situation.rules.risk
    panel, lead, length = network.reported, situation.lead, len(situation.advised)
    cutoff = np.array([panel.periods])

    # The busy hour is looked for in whole days, which may end after the horizon.
    midnights = peaks.day_edges(panel.grid, panel.periods + lead, length - lead)
    quantiles = np.round([*peaks.QUANTILES, 1 - risk], 12)
    reach = midnights[-1] - panel.periods
    whole_days = Forecasts.of(model, network.demand, cutoff, reach, quantiles, progress)
    demand = replace(whole_days, values=whole_days.values[:, :, :length])

    medians = situation.by_counter(demand.at(0.5)[:, 0])
    uppers = situation.upper_loads(demand)
    savings = savings_at(network, panel.periods, situation.limits, watts)
    plan = situation.plan_sleep(uppers, savings)
    kwh = savings.kwh(medians)
    known_kwh = kwh if savings.known else None
    schedule = build_schedule(situation, plan.asleep, uppers, known_kwh, timing.now())

    stale = status.down & (status.off_for >= periods_a_day(panel.grid))
    borrowed = situation.borrowed_loads(medians)
    outlooks, congested, busiest = {}, {}, {}
    for place, name in enumerate(panel.names):
        rows, limits = rows_of(panel, place), situation.limits[place]
        carried = demand.values[rows] + borrowed[place][:, None, :, None]
        from_cutoff = Forecasts(cutoff, demand.quantiles, carried)
        from_start = Forecasts(cutoff + lead, demand.quantiles, carried[:, :, lead:])
        outlooks[name] = Outlook(from_cutoff.only(np.unique([*FAN, 1 - risk])), limits)
        congested[name] = peaks.congestion(panel, from_start, limits.capacity, stale, risk)
        median = whole_days.at(0.5)[rows, 0]
        busiest[name] = peaks.busy_hours(part_of(panel, place), median, midnights)

    return Advice(
        situation=situation,
        model=model,
        outlooks=outlooks,
        plan=plan,
        schedule=schedule,
        windows=window_table(situation, plan.asleep, kwh),
        congested=peaks.ranked(joined_counters(congested)),
        busiest=joined_counters(busiest),
        evaluation=None,
        record=None,
        remarks=tuple(remarks_on(situation, savings, schedule)),
    )
