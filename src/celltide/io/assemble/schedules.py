"""Exports whose times only look like a finer period with gaps.

A busy-hour report has one row a day, at whichever hour was busiest. A poller visits each cell at
its own offset. A monthly total is dated on a single day.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from celltide.core.arrays import Ints
from celltide.core.spans import format_span
from celltide.io.assemble.cadence import (
    DAY,
    MICROSECOND,
    MINUTE,
    SECOND,
    USUAL_PERIODS,
    Stamps,
    stamps_of,
    usual_slack,
)
from celltide.io.assemble.parts import Export, Findings, Part
from celltide.io.assemble.timeline import Expected, local_clock
from celltide.io.coding import Coded, encode, merge
from celltide.io.parse.zones import zone_of

_SAMPLED_CELLS = 64


def on_schedule(
    export: Export, counts: Stamps, expected: Expected, findings: Findings
) -> tuple[Export, Expected]:
    """`export` with each time at the start of its real period, and `expected` with that period."""
    clock = local_clock(export.times, expected.zone)
    stamps = np.unique(clock[counts > 0])
    daily = replace(expected, period=DAY)
    findings.reported_by = _long_period(stamps, expected.period)
    if findings.reported_by:
        starts = _first_days(export.times, findings.reported_by, expected)
        return replace(export, times=starts), daily
    if expected.period or len(stamps) < 3:
        return export, expected
    rows = int(counts.sum())
    if expected.freq in (None, DAY) and _is_once_a_day(export, clock, stamps, rows):
        findings.remarks.append("Each cell has one row a day at varying hours, read as daily data")
        return replace(export, times=_truncated(export.times, expected.zone, "1d")), daily
    # With two or more offsets, a cell has rows at half of all times at most.
    is_dense = rows > 0.55 * len(export.ids) * len(stamps)
    period = None if is_dense else _polling_period(export, clock)
    if period is None:
        return export, expected
    findings.remarks.append(
        f"Cells are polled every {format_span(period * MICROSECOND)} at their own offsets, and "
        "each poll was moved to the start of its period"
    )
    return _without_offsets(export, clock, period), replace(expected, period=period)


def _first_days(times: pl.Series, length: str, expected: Expected) -> pl.Series:
    """The day on which each week or month starts."""
    if length == "month":
        inside = times.dt.offset_by("-1d") if expected.ends else times
        return _truncated(inside, expected.zone, "1mo")
    return _truncated(times.dt.offset_by("-1w") if expected.ends else times, expected.zone, "1d")


def _truncated(times: pl.Series, zone: str | None, every: str) -> pl.Series:
    local = times.dt.convert_time_zone(zone) if zone and zone_of(times) else times
    return local.dt.truncate(every)


def _long_period(stamps: Stamps, stated: int | None) -> str | None:
    """The word week or month, if that is how often values come."""
    if stated:
        return {7: "week", 28: "month", 29: "month", 30: "month", 31: "month"}.get(stated // DAY)
    steps = (np.diff(stamps) + DAY // 2) // DAY  # in whole days, whatever the clocks did
    if not len(steps) or steps.min() < 1:
        return None
    if steps.min() >= 28 and np.median(steps) <= 31:
        return "month"
    is_weekly = np.median(steps) == 7 and np.mean(steps % 7 == 0) >= 0.7
    return "week" if is_weekly else None


def _cells_and_times(export: Export, cells: Ints | None = None) -> pl.DataFrame:
    """The distinct `cell` and `time` numbers of the rows that have a value, of `cells` or all."""
    frames = []
    for part in export.parts:
        is_wanted = part.cells >= 0 if cells is None else np.isin(part.cells, cells)
        rows = np.flatnonzero(is_wanted[part.batch.cell.codes] & part.batch.has_value())
        cell, time = (
            part.cells[part.batch.cell.codes[rows]],
            part.times[part.batch.time.codes[rows]],
        )
        frames.append(pl.DataFrame({"cell": cell.astype(np.int64), "time": time.astype(np.int64)}))
    return pl.concat(frames).unique()


def _sample(export: Export, clock: Stamps) -> pl.DataFrame:
    """The distinct `cell` and `stamp` of some cells' rows, in order."""
    cells = np.linspace(0, len(export.ids) - 1, _SAMPLED_CELLS).astype(np.int64)
    rows = _cells_and_times(export, cells)
    return rows.select("cell", stamp=clock[rows["time"].to_numpy()]).unique().sort("cell", "stamp")


def _is_once_a_day(export: Export, clock: Stamps, stamps: Stamps, rows: int) -> bool:
    """`stamps` are the sorted, distinct times of `clock` at which the `rows` have values."""
    days = np.count_nonzero(np.diff(stamps // DAY)) + 1
    if days < 3 or rows > 3 * days * len(export.ids):  # some rows may have been sent twice
        return False
    quarter = 15 * MINUTE
    times_of_day = np.unique((stamps + quarter // 2) % DAY // quarter)
    if len(times_of_day) < 2 or not np.ptp(np.diff(stamps)):  # equal steps are a period
        return False
    sample = _sample(export, clock)
    cell_days = sample.select("cell", pl.col("stamp") // DAY).n_unique()
    return len(sample) <= 1.05 * cell_days and cell_days >= 1.5 * sample["cell"].n_unique()


def _polling_period(export: Export, clock: Stamps) -> int | None:
    """The step that each cell keeps, if the cells keep it at different offsets."""
    rows = _sample(export, clock)
    steps = rows.select(pl.col("stamp").diff().over("cell")).to_series().drop_nulls().to_numpy()
    if len(steps) < 2 * rows["cell"].n_unique() or not len(steps):
        return None
    typical = float(np.quantile(steps, 0.4))
    period = min(USUAL_PERIODS, key=lambda usual: abs(usual - typical))
    if abs(period - typical) > period / 20:
        period = max(round(typical / (10 * SECOND)), 1) * 10 * SECOND
    multiples = np.round(steps / period)
    keeps_step = (multiples > 0) & (np.abs(steps - multiples * period) <= period / 5)
    if period > DAY or keeps_step.mean() < 0.95:
        return None
    stamps = rows["stamp"].to_numpy()
    for phase in (0, stamps[0]):  # the cells may share one offset, give or take some jitter
        distance = np.abs((stamps - phase + period // 2) % period - period // 2)
        if np.mean(distance <= usual_slack(period)) >= 0.99:
            return None
    return period


def _without_offsets(export: Export, clock: Stamps, period: int) -> Export:
    rows = _cells_and_times(export)
    cells, stamps = rows["cell"].to_numpy(), clock[rows["time"].to_numpy()]
    # Offsets are averaged as angles, since a cell's polls may fall on both sides of a period's end.
    angles = np.exp(2j * np.pi * (stamps % period) / period)
    sums = np.zeros(len(export.ids), complex)
    np.add.at(sums, cells, angles)
    offsets = (np.angle(sums) / (2 * np.pi) * period).round().astype(np.int64) % period
    latest = np.zeros(len(export.ids), np.int64)
    np.maximum.at(latest, cells, (stamps - offsets[cells] + period // 2) % period - period // 2)
    offsets[offsets + latest >= period - SECOND // 2] -= period  # due on the mark, and often early
    instants = stamps_of(export.times)
    batches = []
    for part in export.parts:
        times = part.time_of_rows()
        start = (clock[times] - offsets[part.cell_of_rows()] + period // 2) // period * period
        coded = encode(pl.Series(instants[times] + start - clock[times]))
        time = Coded(coded.distinct.cast(export.times.dtype), coded.codes)
        batches.append(replace(part.batch, time=time))
    distinct, numbers = merge([batch.time.distinct for batch in batches])
    moved = zip(batches, export.parts, numbers, strict=True)
    return replace(
        export, parts=[Part(b, part.cells, own) for b, part, own in moved], times=distinct
    )
