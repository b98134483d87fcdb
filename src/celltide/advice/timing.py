"""When advice begins and ends, and whether that time has passed."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import polars as pl

from celltide.core.arrays import Ints
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.panel import Panel
from celltide.core.spans import format_span, parse_span


def now() -> datetime:
    """The time on this machine's clock, with its offset."""
    return datetime.now().astimezone().replace(microsecond=0)


def times_with_offsets(grid: Grid, positions: Ints | list[int]) -> list[datetime]:
    """When each position starts. Data without a time zone are taken to be in this machine's."""
    times = [each if each.tzinfo else each.astimezone() for each in grid.times(positions)]
    # With a fixed offset, the two passes of an hour that the clocks repeat compare rightly.
    return [each.astimezone(timezone(each.utcoffset())) for each in times]


def start_position(panel: Panel, start: str | date | None) -> int:
    """The first whole period from `start` on. By default, the one after the data."""
    if start is None:
        return panel.periods
    position = math.ceil(panel.grid.positions(pl.Series([_parse_start(start, panel.grid)]))[0])
    if position < 1:
        raise CelltideError(f"`start` {start} is not after the data begin, at {panel.grid.start}")
    return position


def _parse_start(start: str | date, grid: Grid) -> datetime:
    clock = now().astimezone(ZoneInfo(grid.timezone)) if grid.timezone else now()
    text = str(start).strip()
    if text.lower() == "now":
        return clock.astimezone(ZoneInfo("UTC")) if grid.timezone else clock.replace(tzinfo=None)
    with suppress(ValueError):
        if re.fullmatch(r"\d?\d:\d\d", text):
            today = datetime.combine(clock.date(), time.fromisoformat(text.zfill(5)))
            return today if today >= clock.replace(tzinfo=None) else today + DAY
        given = datetime.fromisoformat(text)
        if given.tzinfo is None:
            return given
        if grid.timezone is None:
            return given.astimezone().replace(tzinfo=None)
        return given.astimezone(ZoneInfo("UTC"))
    raise CelltideError(
        f"`start` must be a time such as 2026-03-01 22:00, 22:00 or now, not {start!r}"
    )


def check_age(panel: Panel, max_age: str | timedelta | None) -> None:
    """Refuse data that ended more than `max_age` ago."""
    if max_age is None:
        return
    oldest = parse_span(max_age, "`max_age`")
    (end,) = times_with_offsets(panel.grid, [panel.periods])
    if now() - end > oldest:
        raise CelltideError(
            f"the data end at {end:%F %R%z}, {roughly(now() - end)} ago, and `max_age` is "
            f"{format_span(oldest)}; no advice is written"
        )


def roughly(span: timedelta) -> str:
    """`span` for people, in days, hours or minutes."""
    if span >= 2 * DAY:
        return f"{span.days:,} days"
    return f"{span // HOUR} h" if span >= 2 * HOUR else f"{span // timedelta(minutes=1)} min"
