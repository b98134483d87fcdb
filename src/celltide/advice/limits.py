"""Each cell's thresholds at one cutoff: those given, or else ones from its own past."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from celltide.advice.cells import NO_COVER, Cells
from celltide.advice.rules import Rules
from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import quantile_of
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.io.summary import stale_cells
from celltide.models.glitches import without_glitches

Flags = NDArray[np.bool_]

RECENT_DAYS = 28


@dataclass(frozen=True, eq=False)
class Limits:
    """NaN in `sleep_below` keeps a cell awake, and NaN in `capacity` leaves it unjudged.

    `room` is the most that a cell may carry while it covers others. A cell that is not `trusted`
    neither sleeps nor covers.
    """

    sleep_below: Floats
    capacity: Floats
    room: Floats
    cover: Ints
    stale: Flags
    trusted: Flags
    assumed: tuple[str, ...] = ()


def _filled(given: Floats, default: float | None) -> Floats:
    return given if default is None else np.where(np.isnan(given), default, given)


def limits_at(panel: Panel, end: int, cells: Cells, rules: Rules) -> Limits:
    """From data before position `end` only. A kind of threshold is assumed only if no cell has one,
    since a blank among given ones is more likely meant than forgotten."""
    day = -(-DAY // panel.grid.period)
    recent = panel.values[:, max(end - RECENT_DAYS * day, 0) : end]
    stale, recent = stale_cells(panel.with_values(recent)), without_glitches(recent, day)
    counts, peak = (recent == recent).sum(axis=1), np.fmax.reduce(recent, axis=1)
    sleep_below = _filled(cells.sleep_below, rules.sleep_below)
    capacity, assumed = _filled(cells.capacity, rules.capacity), []
    if np.isnan(sleep_below).all():
        assumed.append("sleep_below")
        sleep_below = rules.sleep_share * quantile_of(recent, 0.95)
        sleep_below[(recent < 0).any(axis=1)] = np.nan  # a share of a z-score means nothing
        if (cells.cover != NO_COVER).any():
            sleep_below[cells.cover == NO_COVER] = np.nan
    trusted = ~stale & (counts >= day)
    if np.isnan(capacity).all():
        assumed.append("capacity")
        capacity = np.where(trusted, peak, np.nan)
    # In the loads' own precision, so that a load equal to a threshold stays equal to it.
    sleep_below, capacity = (limit.astype(recent.dtype) for limit in (sleep_below, capacity))
    room = np.where(np.isnan(capacity), peak, capacity)
    return Limits(sleep_below, capacity, room, cells.cover, stale, trusted, tuple(assumed))
