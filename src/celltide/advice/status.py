"""Each cell's state at a cutoff, and what follows from it for the periods ahead."""

from dataclasses import dataclass
from datetime import timedelta
from zlib import crc32

import numpy as np
import polars as pl

from celltide.advice.demand import Network
from celltide.advice.layout import periods_a_day
from celltide.advice.rules import MINUTES_A_DAY, Rules
from celltide.core.arrays import Flags, Ints
from celltide.core.events import CHANGE, NO_END, OFF, Spans
from celltide.core.grid import Grid
from celltide.core.panel import Panel

RECENT_DAYS = 28
OFTEN_OFF_DAYS = 2  # a time of day that was not observed for so long is one at which a cell sleeps
SHORT_GAP = timedelta(hours=2)  # a cell that is silent for no longer may just have a late report
ROUTINE_DAYS_AGO = (1, 2, 7)
ROUTINE_SHARE = 0.75  # of the current off time, which was off that many days ago too


@dataclass(frozen=True, eq=False)
class Status:
    """The first three have an entry for each cell, and the rest one for each period ahead too.

    Attributes:
        off_for: For how many periods the cell has been off. 0 if it is on.
        down: It is off, and that is not its usual or its logged sleep.
        trusted: It has a day's worth of recent values, and is not down.
        age: For how many days that time of day has not been observed, up to `RECENT_DAYS`.
        absent: It may be off whatever the advice says: it is down, is usually off at that time,
            or has an `off` event.
        may_cover: It can be relied on to be awake, and has no event.
        may_sleep: No rule other than its load and its cover's keeps it awake.
        check: It stays awake so that its demand is seen again.
    """

    off_for: Ints
    down: Flags
    trusted: Flags
    age: Ints
    absent: Flags
    may_cover: Flags
    may_sleep: Flags
    check: Flags


def status_at(network: Network, cutoff: int, allowed: Flags, rules: Rules) -> Status:
    """From what was known at position `cutoff`. `allowed` has an entry for each period ahead."""
    panel, horizon = network.reported, len(allowed)
    per_day = periods_a_day(panel.grid)
    ahead = cutoff + np.arange(horizon)

    off_for = _off_for(network, cutoff)
    down = (off_for > 0) & ~_asleep_as_usual(network, cutoff, off_for)
    recent = slice(max(cutoff - RECENT_DAYS * per_day, 0), cutoff)
    reported = ~np.isnan(panel.values[:, recent]) | network.observed[:, recent]
    lastingly_down = down & (off_for > SHORT_GAP / panel.grid.period)
    trusted = (reported.sum(axis=1) >= per_day) & ~lastingly_down

    age = _days_unobserved(network.observed[:, recent], per_day)[:, np.arange(horizon) % per_day]
    often_off = age >= OFTEN_OFF_DAYS
    absent = down[:, None] | often_off | _planned_off(panel, cutoff, horizon)
    eventful = _eventful(panel, cutoff, horizon)
    on_now = trusted & (off_for == 0)
    return Status(
        off_for=off_for,
        down=down,
        trusted=trusted,
        age=age,
        absent=absent,
        may_cover=on_now[:, None] & ~absent & ~eventful,
        may_sleep=(trusted & ~network.covers.layer)[:, None] & allowed & ~eventful,
        check=_check_nights(panel, ahead, rules.check_every, age),
    )


def allowed_periods(grid: Grid, positions: Ints, rules: Rules) -> Flags:
    """The periods that touch no forbidden hour of the local clock."""
    clock = _clock(grid, positions)
    minute = (clock - clock.astype("datetime64[D]")) / np.timedelta64(1, "m")
    period_minutes = grid.period / timedelta(minutes=1)
    allowed = np.ones(len(positions), bool)
    for span in rules.forbidden_spans():
        begins_inside = (minute - span.first_minute) % MINUTES_A_DAY < span.minutes
        holds_its_start = (span.first_minute - minute) % MINUTES_A_DAY < period_minutes
        allowed &= ~begins_inside & ~holds_its_start
    return allowed


def _clock(grid: Grid, positions: Ints) -> np.ndarray:
    return grid.times(positions).dt.replace_time_zone(None).to_numpy()


def _off_for(network: Network, cutoff: int) -> Ints:
    """The length of each cell's current dark run, unless that is just a few idle periods."""
    cells = np.flatnonzero(network.dark[:, cutoff - 1])
    newest_first = np.s_[cells, cutoff - 1 :: -1]
    in_run = np.logical_and.accumulate(network.dark[newest_first], axis=1)
    length = in_run.sum(axis=1)
    idle = (network.observed[newest_first] | ~in_run).all(axis=1)
    idle &= length < periods_a_day(network.reported.grid)
    off_for = np.zeros(len(network.dark), int)
    off_for[cells] = np.where(idle, 0, length)
    return off_for


def _asleep_as_usual(network: Network, cutoff: int, off_for: Ints) -> Flags:
    """The cells whose current off time is a logged window, or repeats that of an earlier day."""
    panel = network.reported
    per_day = periods_a_day(panel.grid)
    logged = panel.events.of_kind(OFF).spans(panel.ids, panel.grid)
    windows = _chosen(logged, logged.end < NO_END).flags(len(panel.ids), cutoff - 1, cutoff)
    usual = windows[:, 0] & (off_for < per_day)

    cells = np.flatnonzero(off_for)
    length = off_for[cells]
    for days in ROUTINE_DAYS_AGO:
        then = cutoff - days * per_day
        if then <= 0:
            break
        newest_first = network.dark[cells, max(then - days * per_day, 0) : then][:, ::-1]
        dark_then = newest_first & (np.arange(newest_first.shape[1]) < length[:, None])
        repeats = dark_then.sum(axis=1) >= ROUTINE_SHARE * length
        usual[cells] |= repeats & (length < days * per_day)
    return usual


def _days_unobserved(observed: Flags, per_day: int) -> Ints:
    """For each cell and each period of the day that follows `observed`."""
    age = np.zeros((len(observed), per_day), np.int16)
    unseen = np.ones(age.shape, bool)
    for days in range(RECENT_DAYS):
        end = max(observed.shape[1] - days * per_day, 0)
        day = observed[:, max(end - per_day, 0) : end]
        unseen[:, per_day - day.shape[1] :] &= ~day
        if not unseen.any():
            break
        age += unseen
    return age


def _chosen(spans: Spans, keep: Flags) -> Spans:
    return Spans(*(part[keep] for part in spans))


def _planned_off(panel: Panel, cutoff: int, horizon: int) -> Flags:
    spans = panel.events.of_kind(OFF).spans(panel.ids, panel.grid)
    if cutoff < panel.periods:  # in a backtest, what was logged later was not yet known
        spans = _chosen(spans, spans.first < cutoff)
    return spans.flags(len(panel.ids), cutoff, cutoff + horizon)


def _eventful(panel: Panel, cutoff: int, horizon: int) -> Flags:
    """During an event, and after a change of level that is yet to be seen."""
    events = panel.events.of_kind(*panel.events.recurring_kinds).spans(panel.ids, panel.grid)
    changes = panel.events.of_kind(CHANGE).spans(panel.ids, panel.grid)
    changes = _chosen(changes, changes.first >= cutoff)
    changes = changes._replace(end=np.full_like(changes.end, NO_END))
    where = (len(panel.ids), cutoff, cutoff + horizon)
    return events.flags(*where) | changes.flags(*where)


def _check_nights(panel: Panel, positions: Ints, every: int, age: Ints) -> Flags:
    """Each cell's own night in `every`, from noon to noon, without the times seen lately.

    The night follows from the cell's name and the date, so one run need not remember another.
    """
    check = np.zeros(age.shape, bool)
    if not every:
        return check
    due = age >= min(every // 2, RECENT_DAYS)
    cells = np.flatnonzero(due.any(axis=1))
    names = panel.ids.gather(cells).cast(pl.String)
    turn = np.array([crc32(name.encode()) for name in names], np.int64)
    night = (_clock(panel.grid, positions) - np.timedelta64(12, "h")).astype("datetime64[D]")
    check[cells] = due[cells] & ((turn[:, None] + night.astype(np.int64)) % every == 0)
    return check
