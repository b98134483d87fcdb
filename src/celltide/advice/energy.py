"""What sleep saves: from the table of cells, or from an energy counter in the export."""

from dataclasses import dataclass

import numpy as np

from celltide.advice.covers import Covers
from celltide.advice.demand import Network
from celltide.advice.layout import over_groups, periods_a_day
from celltide.advice.limits import Limits
from celltide.advice.status import RECENT_DAYS
from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.counters import Kind
from celltide.core.grid import HOUR
from celltide.models.glitches import without_glitches

# Medians over the stations of the ITU 5G energy data, as shares of the draw without load.
# benchmarks/energy.py measures them.
FULL_LOAD_SHARE = 1.0  # what a full load adds
SLEEP_SHARE = 0.73  # what is still drawn asleep

LEAST_PERIODS = 6  # awake, for a fit
LEAST_OFF_PERIODS = 3  # with a reading, to measure what sleep saves


@dataclass(frozen=True, eq=False)
class Fit:
    """The watts that each cell's station draws: `idle + slope * load - saved * cells_off`.

    NaN where the data do not tell. `cells` counts the cells that share the station's meter.
    """

    idle: Floats
    slope: Floats
    saved: Floats
    cells: Ints


@dataclass(frozen=True, eq=False)
class Savings:
    """A sleeping cell saves `fixed_w + per_load_w * load`. NaN where its draw is not known.

    `counter` is the place of the counter that the draw follows. Where `assumed`, nothing says
    what the cell draws asleep.
    """

    fixed_w: Floats
    per_load_w: Floats
    counter: int
    assumed: Flags
    hours: float  # of one period

    @property
    def known(self) -> bool:
        return not np.isnan(self.fixed_w).all()

    def kwh(self, loads: list[Floats]) -> Floats:
        """What each cell would save in each period, net of its cover's extra draw."""
        load = np.fmax(loads[self.counter], 0)
        return (self.fixed_w[:, None] + self.per_load_w[:, None] * load) * self.hours / 1000


def fit_draw(watts: Floats, load: Floats, off: Flags, site: Ints) -> Fit:
    """Fit each station's `watts` to its load by least squares, on the time with all its cells on.

    A station is a cell, or a whole site whose cells all show one meter's readings.
    """
    watts = np.where(watts > 0, watts, np.nan)  # exports fill gaps with zeros
    highest, lowest = (over_groups(extreme, watts, site) for extreme in (np.fmax, np.fmin))
    one_meter = (highest > lowest).sum(axis=1) == 0
    own_meter = site.max() + 1 + np.arange(len(site))
    station = np.unique(np.where(one_meter[site], site, own_meter), return_inverse=True)[1]

    watts = over_groups(np.fmax, watts, station)
    load = over_groups(np.add, np.where(off, 0, np.nan_to_num(load)), station)
    cells_off = over_groups(np.add, off.astype(np.int32), station)
    metered = ~np.isnan(watts)
    awake = metered & (cells_off == 0)

    mean_watts, mean_load = (_mean(each, awake, LEAST_PERIODS) for each in (watts, load))
    spread = load - mean_load
    variance = _mean(spread**2, awake, LEAST_PERIODS)
    covariance = _mean(spread * (watts - mean_watts), awake, LEAST_PERIODS)
    # No station draws less for carrying more, or less than nothing without load.
    steepest = mean_watts / np.where(mean_load > 0, mean_load, np.inf)
    slope = np.clip(covariance / np.where(variance > 0, variance, np.inf), 0, steepest)
    idle = mean_watts - slope * mean_load

    sleeping = metered & ~awake
    shortfall = idle + slope * load - watts
    saved = _mean(shortfall, sleeping, LEAST_OFF_PERIODS) / _mean(cells_off, sleeping, 1)
    sharing = np.bincount(station)
    return Fit(idle[station, 0], slope[station, 0], saved[station, 0], sharing[station])


def savings_at(
    network: Network, cutoff: int, limits: list[Limits], watts: Floats | None
) -> Savings:
    """From `watts` before position `cutoff` where a cell has them, else from the table of cells."""
    panel, cells = network.reported, network.cells
    kinds = [counter.kind for counter in panel.counters]
    # The draw follows the share of the radio that is in use more closely than it does bytes.
    counter = kinds.index(Kind.PERCENT) if Kind.PERCENT in kinds else 0

    unknown = np.full(len(panel.ids), np.nan)
    fit = Fit(unknown, unknown, unknown, np.ones(len(panel.ids), int))
    if watts is not None:
        per_day = periods_a_day(panel.grid)
        recent = np.s_[:, max(cutoff - RECENT_DAYS * per_day, 0) : cutoff]
        load = panel.counters[counter].values[recent]
        plausible = without_glitches(watts[recent], per_day)
        fit = fit_draw(plausible, load, network.off[recent], network.covers.site)

    awake_w = _first_known(fit.idle / fit.cells, cells.power_w)
    stated = _first_known(fit.saved, awake_w - cells.sleep_w)
    fixed_w = _first_known(stated, (1 - SLEEP_SHARE) * awake_w)
    full_load = 100 if kinds[counter] is Kind.PERCENT else limits[counter].room
    extra_w = _cover_draw(network.covers, fit, awake_w, np.broadcast_to(full_load, awake_w.shape))
    # Some cell carries the load of one without a known cover, presumably at the same cost.
    per_load_w = np.nan_to_num(fit.slope) - extra_w * limits[counter].transfer
    per_load_w[~network.covers.guests] = 0
    assumed = np.isnan(stated) & ~np.isnan(fixed_w)
    return Savings(fixed_w, per_load_w, counter, assumed, panel.grid.period / HOUR)


def _cover_draw(covers: Covers, fit: Fit, awake_w: Floats, full_load: Floats) -> Floats:
    """The watts that each cell's cover draws for one more unit of load."""
    host = covers.row.clip(0)
    full = np.where(full_load[host] > 0, full_load[host], np.inf)
    typical = FULL_LOAD_SHARE * _first_known(awake_w[host], awake_w) / full
    return _first_known(fit.slope[host], typical)


def _first_known(preferred: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(preferred), otherwise, preferred)


def _mean(values: np.ndarray, where: Flags, least: int) -> Floats:
    """A column of each row's mean `where`, and NaN if that is fewer than `least` values."""
    count = where.sum(axis=1, keepdims=True)
    total = values.sum(axis=1, where=where, keepdims=True, dtype=np.float64)
    return total / np.where(count >= least, count, np.nan)
