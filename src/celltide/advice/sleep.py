"""Which cells sleep when. Arrays have a row for each cell and a column for each period."""

import numpy as np

from celltide.advice.cells import NO_COVER
from celltide.advice.limits import Flags, Limits
from celltide.advice.rules import MINUTES_A_DAY, Rules
from celltide.core.arrays import Floats, Ints
from celltide.core.grid import Grid


def spans(flags: Flags) -> tuple[Ints, Ints, Ints]:
    """Each run of true columns: its row, its start and its exclusive end."""
    rows, edges = np.nonzero(np.diff(flags, axis=1, prepend=False, append=False))
    return rows[::2], edges[::2], edges[1::2]


def lasting(flags: Flags, shortest: int) -> Flags:
    """`flags` without the runs that are shorter than `shortest`."""
    if shortest <= 1:
        return flags
    _, starts, ends = spans(flags)
    kept = flags.copy()
    kept[flags] = np.repeat(ends - starts >= shortest, ends - starts)
    return kept


def allowed_periods(grid: Grid, positions: Ints, rules: Rules) -> Flags:
    """The periods that touch no forbidden hour of the local clock."""
    clock = grid.times(positions).dt.replace_time_zone(None).to_numpy()
    minute = (clock - clock.astype("datetime64[D]")) / np.timedelta64(1, "m")
    allowed, length = np.ones(len(positions), bool), grid.period.total_seconds() / 60
    for start, minutes in rules.forbidden():
        allowed &= (minute - start) % MINUTES_A_DAY >= minutes
        allowed &= (start - minute) % MINUTES_A_DAY >= length
    return allowed


def _turns(cells: Ints, cover: Ints) -> list[Ints]:
    """`cells` in groups that share no cell or cover, so that deciding a group at once is the same
    as deciding its cells one after another."""
    last, turns = [0] * len(cover), list[list[int]]()
    for cell, host in zip(cells.tolist(), cover[cells].tolist(), strict=True):
        turn = max(last[cell], last[host])
        last[cell] = last[host] = turn + 1
        if turn == len(turns):
            turns.append([])
        turns[turn].append(cell)
    return [np.array(turn) for turn in turns]


def plan_sleep(load: Floats, limits: Limits, allowed: Flags, shortest: int) -> Flags:
    """Put cells to sleep where `load` is under their threshold.

    A covering cell stays awake, and carries its own `load` and that of every cell asleep on it.
    Cells that cover few others choose first, and among those the lightest.
    """
    cover, own = limits.cover, np.arange(len(load))
    quiet = (load < limits.sleep_below[:, None]) & allowed & limits.trusted[:, None]
    covered = (cover >= 0) & (cover != own)
    guests = np.bincount(cover[covered], minlength=len(load))
    wanting = np.flatnonzero(covered & limits.trusted[np.maximum(cover, 0)] & quiet.any(axis=1))
    weight = np.where(quiet[wanting], load[wanting], 0).sum(axis=1) / quiet[wanting].sum(axis=1)
    asleep, hosting, carried = np.zeros_like(quiet), np.zeros_like(quiet), load.astype(float)
    for cells in _turns(wanting[np.lexsort((weight, guests[wanting]))], cover):
        hosts, extra = cover[cells], np.maximum(load[cells], 0)
        fits = ~asleep[hosts] & (carried[hosts] + extra <= limits.room[hosts, None])
        asleep[cells] = sleeping = lasting(quiet[cells] & ~hosting[cells] & fits, shortest)
        hosting[hosts] |= sleeping
        carried[hosts] += np.where(sleeping, extra, 0)
    alone = cover == NO_COVER
    asleep[alone] = lasting(quiet[alone] & ~hosting[alone], shortest)
    return asleep


def overloaded(truth: Floats, asleep: Flags, limits: Limits) -> Flags:
    """Where a covering cell, with the cells asleep on it, would really have passed its room."""
    cells, periods = np.nonzero(asleep & (limits.cover >= 0)[:, None])
    place = limits.cover[cells] * truth.shape[1] + periods
    hosting = np.bincount(place, minlength=truth.size).reshape(truth.shape) > 0
    extra = np.bincount(place, np.fmax(truth[cells, periods], 0), truth.size).reshape(truth.shape)
    return hosting & (truth + extra > limits.room[:, None])
