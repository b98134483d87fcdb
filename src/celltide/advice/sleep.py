"""Which cells sleep when. `loads` and `limits` have an entry for each counter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from celltide.advice.cells import NO_COVER
from celltide.advice.covers import Covers
from celltide.advice.layout import over_groups
from celltide.advice.limits import Limits
from celltide.advice.status import Status
from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.runs import lasting

DOUBT_DAYS = 112  # unobserved for so long, a forecast's variance counts twice


@dataclass(frozen=True, eq=False)
class SleepPlan:
    """Where cells are `asleep`, and where they would be but for a check night (`checking`)."""

    asleep: Flags
    checking: Flags


def widened(median: Floats, upper: Floats, age: Ints) -> Floats:
    """The `upper` forecast, further from the median at times of day not seen for `age` days.

    Demand drifts like a random walk, so the variance grows in step with the age.
    """
    growth = np.sqrt(1 + age / DOUBT_DAYS, dtype=upper.dtype) - 1
    return upper + growth * np.abs(upper - median)


def quiet(loads: Sequence[Floats], limits: Sequence[Limits]) -> Flags:
    """Where a cell has a sleep threshold, and every counter that has one is under it."""
    undecided = np.array([np.isnan(each.sleep_below) for each in limits])[..., None]
    under = [load < each.sleep_below[:, None] for load, each in zip(loads, limits, strict=True)]
    return np.all(under | undecided, axis=0) & ~undecided.all(axis=0)


def carried_load(load: Floats, limits: Limits, covers: Covers, away: Flags) -> Floats:
    """Each cell's own `load`, and that of its guests where they are `away`."""
    return load + covers.moved_load(load, away, limits.transfer)


def plan_sleep(
    loads: Sequence[Floats],
    limits: Sequence[Limits],
    covers: Covers,
    status: Status,
    shortest: int,
) -> SleepPlan:
    """Put cells to sleep, for at least `shortest` periods, where `loads` are under their limits.

    A sleeping cell's cover is live and awake, and has room for all its guests. So that this holds,
    cells decide in turn: those that cover few others first, and among those the lightest.
    """
    wanted = quiet(loads, limits) & status.may_sleep
    weight = np.sum(loads[0], axis=1, where=wanted & ~np.isnan(loads[0]))
    weight = weight / np.maximum(wanted.sum(axis=1), 1)

    asleep = _place_guests(wanted, weight, loads, limits, covers, status, shortest)
    uncovered = covers.row == NO_COVER
    hosting = covers.hosting(asleep | status.absent)
    asleep[uncovered] = lasting((wanted & ~hosting)[uncovered], shortest)

    # Waking a cell breaks no rule, so what follows needs no second look at the covers.
    planned = lasting(asleep & ~_last_of_site(asleep, weight, covers, status), shortest)
    asleep = lasting(planned & ~status.check, shortest)
    return SleepPlan(asleep, planned & ~asleep)


def _place_guests(
    wanted: Flags,
    weight: Floats,
    loads: Sequence[Floats],
    limits: Sequence[Limits],
    covers: Covers,
    status: Status,
    shortest: int,
) -> Flags:
    """Where the cells that have a cover sleep."""
    candidates = np.flatnonzero(covers.guests & wanted.any(axis=1))
    guest_count = np.bincount(covers.row[covers.guests], minlength=len(wanted))
    in_order = candidates[np.lexsort((weight[candidates], guest_count[candidates]))]

    # These are [counter, cell, period]. An absent guest is on its cover from the start.
    pairs = list(zip(loads, limits, strict=True))
    carried = np.array([carried_load(load, each, covers, status.absent) for load, each in pairs])
    brought = np.array([np.fmax(load, 0) * each.transfer[:, None] for load, each in pairs])
    added = np.where(status.absent, 0, brought)
    room = np.array([each.room for each in limits])[..., None]
    unreported = np.isnan(loads)

    asleep = np.zeros_like(wanted)
    hosting = covers.hosting(status.absent)
    for cells in _turns(in_order, covers.row):
        hosts = covers.row[cells]
        fits = carried[:, hosts] + added[:, cells] <= room[:, hosts]
        fits |= unreported[:, hosts] & unreported[:, cells]
        taken_on = fits.all(axis=0) & status.may_cover[hosts] & ~asleep[hosts]
        sleeping = lasting(wanted[cells] & ~hosting[cells] & taken_on, shortest)
        asleep[cells] = sleeping
        hosting[hosts] |= sleeping
        carried[:, hosts] += np.where(sleeping, added[:, cells], 0)
    return asleep


def _turns(cells: Ints, cover: Ints) -> list[Ints]:
    """`cells` in groups that share no cell or cover.

    Deciding a group at once is then the same as deciding its cells one after another.
    """
    next_free = [0] * len(cover)
    turns: list[list[int]] = []
    for cell, host in zip(cells.tolist(), cover[cells].tolist(), strict=True):
        turn = max(next_free[cell], next_free[host])
        next_free[cell] = next_free[host] = turn + 1
        if turn == len(turns):
            turns.append([])
        turns[turn].append(cell)
    return [np.array(turn) for turn in turns]


def _last_of_site(asleep: Flags, weight: Floats, covers: Covers, status: Status) -> Flags:
    """The sleeping cell to wake wherever its site would be left without a live one.

    That is the heaviest of those that can be relied on. If none can, all are woken.
    """
    if not covers.guards_site.any():
        return np.zeros_like(asleep)
    site = covers.site
    served = over_groups(np.logical_or, status.may_cover & ~asleep, site)[site]
    rank = np.argsort(np.argsort(weight, kind="stable"))[:, None] + 1
    fitness = np.where(asleep & status.may_cover, rank, 0)
    fittest = fitness == over_groups(np.maximum, fitness, site)[site]
    return asleep & fittest & ~served & covers.guards_site[:, None]
