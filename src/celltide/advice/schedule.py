"""`schedule.json`: the windows that an operator hands to a SON or an rApp.

schedule.schema.json, beside this file, is `msgspec.json.schema(Schedule)` with a `$schema` line.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

import msgspec
import numpy as np
import polars as pl

from celltide.advice.situation import Situation
from celltide.advice.timing import times_with_offsets
from celltide.core.arrays import Flags, Floats
from celltide.core.runs import over_runs, runs

WAKE_SHARE = 0.8  # of the cover's room, which leaves it time to wake a cell

Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Window(msgspec.Struct, frozen=True):
    """`cell` sleeps from `start` up to `end`, and `cover` carries its traffic.

    Wake the cell early if the cover goes down, or if the cover's load in one period passes
    `wake_above` in any counter. `cover_inferred` is true if the cover was taken from the traffic
    and not named. `kwh` is the expected saving, net of the cover's extra draw.
    """

    cell: str
    cover: str
    start: Time
    end: Time
    wake_above: dict[str, float]
    cover_inferred: bool
    kwh: float | None


class Schedule(msgspec.Struct, frozen=True):
    """Sleep windows whose cover was checked. A schedule replaces all earlier ones.

    From `expires_at` on, no cell may sleep by it. `expired` is true if that time had passed when it
    was issued. `timezone` is null if the data had none; the offsets are then those of the machine
    that issued it. Loads are in the data's units, for a period of `period_seconds`.
    """

    version: Literal[1]
    issued_at: Time
    data_until: Time
    starts_at: Time
    expires_at: Time
    expired: bool
    timezone: str | None
    period_seconds: int
    risk: float
    kwh: float | None
    windows: list[Window]


def window_table(situation: Situation, asleep: Flags, kwh: Floats) -> pl.DataFrame:
    """A row for each run of `asleep`. It is `scheduled` if the cell's cover is certain."""
    panel, covers = situation.network.reported, situation.network.covers
    cells, firsts, ends = runs(asleep)
    times = panel.grid.times(panel.periods + np.arange(asleep.shape[1] + 1))
    scheduled = pl.Series(covers.certain[cells])
    return pl.DataFrame(
        {
            "unique_id": panel.ids.gather(cells),
            "start": times.gather(firsts),
            "end": times.gather(ends),
            "covered_by": panel.ids.gather(pl.Series(covers.row[cells]).set(~scheduled, None)),
            "scheduled": scheduled,
            "kwh": pl.Series(over_runs(np.add, kwh, asleep).round(3), nan_to_null=True),
        }
    )


def total_kwh(kwh: Sequence[float | None] | pl.Series) -> float:
    return round(float(pl.Series(kwh, dtype=pl.Float64).sum()), 3)


def build_schedule(
    situation: Situation,
    asleep: Flags,
    uppers: list[Floats],
    kwh: Floats | None,
    issued_at: datetime,
) -> Schedule:
    """The schedule of the cells in `asleep` whose cover is certain. `uppers` are their loads."""
    panel, covers = situation.network.reported, situation.network.covers
    times = times_with_offsets(panel.grid, panel.periods + np.arange(asleep.shape[1] + 1))
    scheduled = asleep & covers.certain[:, None]
    cells, firsts, ends = runs(scheduled)
    wake_loads = _wake_loads(situation, asleep, scheduled, uppers).T.tolist()
    saved = np.full(len(cells), np.nan) if kwh is None else over_runs(np.add, kwh, scheduled)
    savings = pl.Series(saved.round(3), nan_to_null=True).to_list()
    names = panel.ids.cast(pl.String).to_list()
    windows = [
        Window(
            cell=names[cell],
            cover=names[covers.row[cell]],
            start=times[first],
            end=times[end],
            wake_above={
                name: load
                for name, load in zip(panel.names, loads, strict=True)
                if np.isfinite(load)
            },
            cover_inferred=bool(covers.inferred[cell]),
            kwh=saving,
        )
        for cell, first, end, loads, saving in zip(
            cells, firsts, ends, wake_loads, savings, strict=True
        )
    ]
    return Schedule(
        version=1,
        issued_at=issued_at,
        data_until=times[0],
        starts_at=times[situation.lead],
        expires_at=times[-1],
        expired=times[-1] <= issued_at,
        timezone=panel.grid.timezone,
        period_seconds=int(panel.grid.period.total_seconds()),
        risk=float(situation.rules.risk),
        kwh=None if kwh is None else total_kwh(savings),
        windows=windows,
    )


def _wake_loads(
    situation: Situation, asleep: Flags, scheduled: Flags, uppers: list[Floats]
) -> Floats:
    """`[counter, window]`: a share of the cover's room, or the planned load if that is more."""
    cover = situation.network.covers.row
    hosts = cover[runs(scheduled).row]
    borrowed = situation.borrowed_loads(uppers, asleep)
    levels = []
    for own, extra, limits in zip(uppers, borrowed, situation.limits, strict=True):
        planned = over_runs(np.maximum, (own + extra)[cover.clip(0)], scheduled)
        room = limits.room[hosts].astype(float)
        levels.append(np.minimum(np.maximum(planned, WAKE_SHARE * room), room))
    return np.array(levels)


def as_table(schedule: Schedule) -> pl.DataFrame:
    """The windows for a database, each with the expiry, and with `wake_above` as JSON text."""
    time = pl.Datetime(time_zone="UTC")
    columns = {"unique_id": pl.String(), "cover": pl.String(), "start": time, "end": time}
    columns |= {"wake_above": pl.String(), "expires_at": time}
    rows = []
    for each in schedule.windows:
        wake_above = msgspec.json.encode(each.wake_above).decode()
        rows.append((each.cell, each.cover, each.start, each.end, wake_above, schedule.expires_at))
    return pl.DataFrame(rows, columns, orient="row")


def as_json(schedule: Schedule) -> bytes:
    return msgspec.json.format(msgspec.json.encode(schedule)) + b"\n"
