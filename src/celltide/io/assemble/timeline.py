"""From the distinct times of an export to a Grid, and each time's position on it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from celltide.core.arrays import Flags
from celltide.core.errors import CelltideError
from celltide.core.grid import Grid
from celltide.core.spans import format_span
from celltide.core.wording import counted
from celltide.io.assemble.cadence import (
    DAY,
    HOUR,
    MICROSECOND,
    SECOND,
    Cadence,
    Stamps,
    find_cadence,
    stamps_of,
    stated_cadence,
)
from celltide.io.assemble.strays import main_span
from celltide.io.parse.zones import zone_of

_EPOCH = datetime(1970, 1, 1)
_EARLIEST, _LATEST = ((datetime(year, 1, 1) - _EPOCH) // MICROSECOND for year in (1900, 2200))


class BadTimeError(CelltideError):
    """Says which time, so that the caller can name its line."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


@dataclass(frozen=True)
class Expected:
    """What is known of the times beforehand. Periods are in microseconds."""

    zone: str | None
    period: int | None  # as the files state it
    freq: int | None
    ends: bool  # the times mark the ends of periods


@dataclass(frozen=True)
class Timeline:
    """`positions` is -1 for a time left out.

    A time that the clock showed twice has its second position in `again`, which is -1 elsewhere.
    """

    grid: Grid
    periods: int
    positions: Stamps
    again: Stamps
    stray_rows: int
    remarks: list[str]


def lay_out(times: pl.Series, counts: Stamps, expected: Expected) -> Timeline:
    """`counts` is how many rows with a value each of `times` has."""
    zone = expected.zone or zone_of(times)
    instants = stamps_of(times) if zone_of(times) else None
    clock = local_clock(times, zone)
    near = _near_the_others(clock, counts)
    cadence = _cadence(clock[near], expected)
    remarks = []
    if instants is not None and np.ptp((clock - instants)[near]):  # the clocks changed
        in_utc = _cadence(instants[near], expected)
        fits_better = _fit(in_utc, instants[near]) > _fit(cadence, clock[near])
        if fits_better and HOUR % in_utc.period:
            remarks.append(f"Times are in UTC, since the periods do not follow the clock of {zone}")
            zone, clock, cadence = "UTC", instants, in_utc
    kept = near & cadence.keeps(clock)
    remarks += _remarks(clock, counts, near, kept, cadence)

    period = cadence.period
    error = cadence.error(clock)
    steps_in_elapsed_time = zone is not None and HOUR % period == 0  # as a Grid does
    if not steps_in_elapsed_time:
        first_showing = last_showing = clock - error
    elif instants is not None:
        first_showing = last_showing = instants - error
    else:
        first_showing, last_showing = _instants(clock - error, kept, str(zone), expected.ends)
    origin = int(first_showing[kept].min())
    uneven = kept & ((first_showing - origin) % period != 0)
    if uneven.any():
        raise BadTimeError(f"the clocks of {zone} change by part of a period", int(uneven.argmax()))
    positions = np.where(kept, (first_showing - origin) // period, -1)
    again = np.where(kept & (last_showing != first_showing), (last_showing - origin) // period, -1)

    start = _EPOCH + origin * MICROSECOND
    if zone and steps_in_elapsed_time:
        start = start.replace(tzinfo=UTC).astimezone(ZoneInfo(zone))
    elif zone:
        start = start.replace(tzinfo=ZoneInfo(zone))
    periods = int(max(positions.max(), again.max())) + 1
    grid = Grid(start, period * MICROSECOND, zone)
    return Timeline(grid, periods, positions, again, int(counts[~kept].sum()), remarks)


def local_clock(times: pl.Series, zone: str | None) -> Stamps:
    """What the clocks of `zone`, or else of their own zone, showed at `times`."""
    if not zone_of(times):
        return stamps_of(times)
    local = times.dt.convert_time_zone(zone) if zone else times
    return stamps_of(local.dt.replace_time_zone(None))


def _shown(stamp: int) -> str:
    return str(np.datetime64(int(stamp) // SECOND, "s")).replace("T", " ")


def _near_the_others(clock: Stamps, counts: Stamps) -> Flags:
    has_rows = counts > 0
    distinct, which = np.unique(clock[has_rows], return_inverse=True)
    first, last = main_span(distinct, np.bincount(which, counts[has_rows]).astype(np.int64))
    near = has_rows & (clock >= first) & (clock <= last)
    if first < _EARLIEST or last >= _LATEST:
        raise BadTimeError("the year is outside 1900 to 2199", int(near.argmax()))
    return near


def _fit(cadence: Cadence, stamps: Stamps) -> tuple[bool, int]:
    is_close = np.abs(cadence.error(stamps)) <= min(cadence.slack, cadence.period // 10)
    return bool(is_close.all()), cadence.period


def _cadence(stamps: Stamps, expected: Expected) -> Cadence:
    distinct = np.unique(stamps)
    freq = expected.freq
    if expected.period:
        return stated_cadence(expected.period, distinct)
    if len(distinct) == 1:
        if not freq:
            raise CelltideError("all values are for one time, so give the period with `freq`")
        return Cadence(freq, int(distinct[0]))
    cadence = find_cadence(distinct)
    # A few scattered times fit many periods, and `freq` says which.
    if freq and cadence.period > freq and (np.diff(distinct) == cadence.period).sum() < 4:
        finer = Cadence(freq, cadence.phase, min(cadence.slack, freq // 10))
        if finer.keeps(distinct).all():
            return finer
    if cadence.period > DAY:
        raise CelltideError(
            f"the times are {format_span(cadence.period * MICROSECOND)} apart, and periods go up "
            "to 1d; if that is because of gaps, give the period with `freq`"
        )
    return cadence


def _remarks(
    clock: Stamps, counts: Stamps, near: Flags, kept: Flags, cadence: Cadence
) -> list[str]:
    """What became of the times that are off the grid. Too many of them are an error."""
    period = format_span(cadence.period * MICROSECOND)
    between = near & ~kept
    if counts[between].sum() > max(1, counts[near].sum() / 10):
        index = int(between.argmax())
        raise BadTimeError(f"{_shown(clock[index])} is not on the others' {period} steps", index)
    left_out = {"far from all others": (counts > 0) & ~near, "between periods": between}
    remarks = [
        f"Left out {counted(counts[times].sum(), 'row')} dated {how}, as {_shown(clock[times][0])}"
        for how, times in left_out.items()
        if times.any()
    ]
    if cadence.error(clock[kept]).any():
        remarks.append(f"Times that were slightly off were moved to the nearest {period} step")
    return remarks


def _instants(clock: Stamps, kept: Flags, zone: str, ends: bool) -> tuple[Stamps, Stamps]:
    """The first and the last instant at which the clocks of `zone` showed each time."""
    times = pl.Series(np.where(kept, clock, 0)).cast(pl.Datetime("us"))
    first = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    last = times.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
    if ends:  # a period may end at 02:00 on the night that the clocks go from there to 03:00
        second = SECOND * MICROSECOND
        before = (times - second).dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
        first, last = first.fill_null(before + second), last.fill_null(before + second)
    if first.null_count():
        index = int(first.is_null().arg_true()[0])
        message = f"the clocks of {zone} skipped {_shown(clock[index])}; check `timezone`"
        raise BadTimeError(message, index)
    return stamps_of(first), stamps_of(last)
