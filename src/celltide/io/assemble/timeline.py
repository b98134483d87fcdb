"""From the distinct times of an export to a Grid, and each time's position on it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from celltide.core.errors import CelltideError
from celltide.core.grid import Grid
from celltide.core.spans import format_span
from celltide.core.wording import counted
from celltide.io.assemble.cadence import (
    DAY,
    HOUR,
    SECOND,
    Cadence,
    Stamps,
    find_cadence,
    keeping,
    main_span,
)

MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1)


class BadTimeError(CelltideError):
    """Says which time, so that the caller can name its line."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


@dataclass(frozen=True)
class Timeline:
    """`positions` is -1 for a time left out. A time that the clock showed twice has the second
    position in `again`, which is -1 elsewhere."""

    grid: Grid
    periods: int
    positions: Stamps
    again: Stamps
    stray_rows: int
    remarks: list[str]


def _shown(stamp: int) -> datetime:
    return _EPOCH + int(stamp) * MICROSECOND


def _numbers(times: pl.Series) -> Stamps:
    """Microseconds, rounded to the second."""
    physical = times.to_physical()
    exact = (physical.fill_null(0) if times.null_count() else physical).to_numpy()
    return (exact + SECOND // 2) // SECOND * SECOND


def lay_out(
    times: pl.Series, counts: Stamps, zone: str | None, stated: int | None, freq: int | None
) -> Timeline:
    """`counts` is how many values each of `times` has. `stated` is the period, if the files say."""
    instants = None
    if own := getattr(times.dtype, "time_zone", None):
        zone, instants = zone or own, _numbers(times)
        times = times.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    clock, valued = _numbers(times), counts > 0
    distinct, inverse = np.unique(clock[valued], return_inverse=True)
    first, last = main_span(distinct, np.bincount(inverse, counts[valued]).astype(np.int64))
    near = valued & (clock >= first) & (clock <= last)
    if (
        not _EPOCH.replace(1900)
        <= _EPOCH + first * MICROSECOND
        <= _shown(last)
        < _EPOCH.replace(2200)
    ):
        raise BadTimeError("the year is outside 1900 to 2199", int(near.argmax()))
    remarks = []
    cadence = _cadence(clock[near], stated, freq)
    if instants is not None and np.ptp((clock - instants)[near]):
        elapsed = _cadence(instants[near], stated, freq)
        scores = [
            (c.keeps(s[near]).all(), c.period) for c, s in ((cadence, clock), (elapsed, instants))
        ]
        if scores[1] > scores[0] and HOUR % elapsed.period:
            remarks.append(f"Times are in UTC, since the periods do not follow the clock of {zone}")
            zone, clock, cadence = "UTC", instants, elapsed
    kept = near & cadence.keeps(clock)
    period, error = cadence.period, cadence.error(clock)
    every = format_span(period * MICROSECOND)
    if counts[near & ~kept].sum() > max(1, counts[near].sum() / 10):
        odd = int((near & ~kept).argmax())
        raise BadTimeError(f"{_shown(clock[odd])} is not on the others' {every} steps", odd)
    for rows, why in ((valued & ~near, "far from all others"), (near & ~kept, "between periods")):
        if rows.any():
            example = str(np.datetime64(int(clock[rows][0]), "us").astype("M8[s]")).replace(
                "T", " "
            )
            remarks.append(
                f"Left out {counted(counts[rows].sum(), 'row')} dated {why}, as {example}"
            )
    if error[kept].any():
        remarks.append(f"Times that were slightly off were moved to the nearest {every} step")
    stamps = later = clock - error
    elapses = zone is not None and not HOUR % period
    if elapses and instants is not None:
        stamps = later = instants - error
    elif elapses:
        stamps, later = _localised(stamps, kept, str(zone))
    start = int(stamps[kept].min())
    if (uneven := kept & ((stamps - start) % period != 0)).any():
        raise BadTimeError(f"the clocks of {zone} change by part of a period", int(uneven.argmax()))
    positions = np.where(kept, (stamps - start) // period, -1)
    again = np.where(kept & (later != stamps), (later - start) // period, -1)
    begins = _shown(start)
    if zone and elapses:
        begins = begins.replace(tzinfo=UTC).astimezone(ZoneInfo(zone))
    elif zone:
        begins = begins.replace(tzinfo=ZoneInfo(zone))
    periods = int(max(positions.max(), again.max())) + 1
    grid = Grid(begins, period * MICROSECOND, zone)
    return Timeline(grid, periods, positions, again, int(counts[~kept].sum()), remarks)


def _cadence(stamps: Stamps, stated: int | None, freq: int | None) -> Cadence:
    distinct = np.unique(stamps)
    if stated:
        return keeping(stated, distinct)
    if len(distinct) == 1:
        if not freq:
            raise CelltideError("all values are for one time, so give the period with --freq")
        return Cadence(freq, int(distinct[0]))
    cadence = find_cadence(distinct)
    # A few scattered times fit many periods, and --freq says which.
    if freq and cadence.period > freq and (np.diff(distinct) == cadence.period).sum() < 4:
        finer = Cadence(freq, cadence.phase, min(cadence.slack, freq // 10))
        if finer.keeps(distinct).all():
            return finer
    if cadence.period > DAY:
        raise CelltideError(
            f"the times are {format_span(cadence.period * MICROSECOND)} apart, and periods go up "
            "to 1d; if that is because of gaps, give the period with --freq"
        )
    return cadence


def _localised(clock: Stamps, kept: NDArray[np.bool_], zone: str) -> tuple[Stamps, Stamps]:
    """The first and the last instant at which the clocks of `zone` showed each time."""
    times = pl.Series(np.where(kept, clock, 0)).cast(pl.Datetime("us")).dt
    early = times.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    late = times.replace_time_zone(zone, ambiguous="latest", non_existent="null")
    if early.null_count():
        index = int(early.is_null().arg_true()[0])
        raise BadTimeError(
            f"the clocks of {zone} skipped {_shown(clock[index])}; check --timezone", index
        )
    return _numbers(early), _numbers(late)
