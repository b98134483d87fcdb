"""What the whole network shares: taken out of each cell's load, and reported as one alert."""

from typing import NamedTuple

import numpy as np
import polars as pl

from celltide.alerts.baseline import FEWEST_PEERS, Profiles, calendar_weights, network_median
from celltide.alerts.days import Days
from celltide.alerts.findings import DOWN_KINDS, NETWORK, findings
from celltide.alerts.shifts import daily_levels
from celltide.core.arrays import Floats
from celltide.models import curves

_FEWEST_CELLS = 6
_SHARE_DOWN, _SHARE_CHANGED = 0.5, 0.2  # of the cells at once, from which it is the network's doing


class Movement(NamedTuple):
    """How the network's load moved, in logs, with NaN where that is not known.

    `residuals[day, slot]` are from its usual day by the calendar. `levels` has one for each day.
    """

    residuals: Floats
    levels: Floats

    @classmethod
    def of_cells(cls, profiles: Profiles, days: Days) -> "Movement":
        """That of the median cell."""
        residuals = network_median(profiles.residuals(calendar_weights(days)))
        return cls(residuals, network_median(daily_levels(profiles.deviations)))

    @classmethod
    def of_federation(cls, summed: curves.Curves | None, days: Days) -> "Movement | None":
        """That of the curve which all sites summed, if enough of them did."""
        if summed is None or summed.sites[curves.NETWORK] < FEWEST_PEERS:
            return None
        load = curves.as_load(summed.shares[curves.NETWORK])
        local_times = days.grid.times(days.positions.ravel()).dt.replace_time_zone(None)
        places = (local_times - summed.start).to_numpy() // np.timedelta64(summed.period)
        is_covered = (places >= 0) & (places < len(load))
        load = np.where(is_covered, np.take(load, places, mode="clip"), np.nan)
        logs = np.log(np.where(load > 0, load, np.nan), dtype=np.float32)
        profiles = Profiles.of(logs.reshape(1, days.count, days.slots), days)
        return cls(
            profiles.residuals(calendar_weights(days))[0], daily_levels(profiles.deviations)[0]
        )


def folded(found: pl.DataFrame, cell_count: int, period_count: int) -> pl.DataFrame:
    """Replace the alerts of a kind that many cells have at the same time by one for the network.

    A cell keeps an alert that lies mostly outside that time.
    """
    parts = [found.filter(pl.col("row") == NETWORK)]
    for (kind,), of_kind in found.filter(pl.col("row") != NETWORK).group_by("kind"):
        first, end = of_kind["first"].to_numpy(), of_kind["end"].to_numpy()
        begun = np.bincount(first, minlength=period_count + 1)
        ended = np.bincount(end, minlength=period_count + 1)
        at_once = np.cumsum(begun - ended)
        many = max(
            (_SHARE_DOWN if kind in DOWN_KINDS else _SHARE_CHANGED) * cell_count, _FEWEST_CELLS
        )
        stays = np.ones(len(of_kind), bool)
        # A shared time runs for as long as half as many cells are affected.
        edges = np.flatnonzero(np.diff(at_once >= many / 2, prepend=False, append=False))
        for shared_first, shared_end in edges.reshape(-1, 2):
            if at_once[shared_first:shared_end].max() < many:
                continue
            overlap = np.minimum(end, shared_end) - np.maximum(first, shared_first)
            is_shared = 2 * overlap >= end - first
            stays &= ~is_shared
            severity = np.median(of_kind["severity"].to_numpy()[overlap > 0])
            parts.append(findings(NETWORK, shared_first, shared_end, kind, severity))
        parts.append(of_kind.filter(stays))
    return pl.concat(parts)
