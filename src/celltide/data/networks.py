"""Generated networks, whose cells share shapes, weather, holidays and trends. None is measured.

Each network draws how much its cells have in common, from nothing to nearly everything. It has a
few kinds of land use, and each cell is a mix of them with something of its own.
"""

from datetime import timedelta
from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.calendar import SUNDAY
from celltide.data import shapes, variation
from celltide.data.draws import Draws
from celltide.data.generator import in_periods, step_hours

LAND_USES = 3
FACTORS = 1 + LAND_USES  # what all of a network's cells share, and what each land use does


class Networks(NamedTuple):
    """A row for each cell: its `load` of about 1, and the numbers of its `network` and `site`."""

    load: Floats
    network: Ints
    site: Ints


class _Levels(NamedTuple):
    """Draws with a row for each network, for each of its factors, and for each cell."""

    networks: Draws
    factors: Draws
    cells: Draws
    network: Ints  # of each cell

    def for_cells(self, of_networks: np.ndarray) -> np.ndarray:
        return of_networks[self.network]

    def for_factors(self, of_networks: Floats) -> Floats:
        return np.repeat(of_networks, FACTORS, axis=0)

    def mixed(self, of_factors: Floats, weights: Floats) -> Floats:
        """For each cell, the sum of its network's factors by its row of `weights`."""
        spread = np.zeros((len(weights), self.networks.cells, FACTORS), np.float32)
        spread[np.arange(len(weights)), self.network] = weights
        return np.tensordot(spread.reshape(len(weights), -1), of_factors, axes=1)


def networks(
    rng: np.random.Generator, sizes: Ints, days: int, period: timedelta, holidays: Flags
) -> Networks:
    """Networks of `sizes` cells, from a Monday's midnight. `holidays` flags each day."""
    hours, count = step_hours(days, period), len(sizes)
    network = np.repeat(np.arange(count), sizes)
    nets, cells = Draws(rng, count, hours), Draws(rng, len(network), hours)
    levels = _Levels(nets, Draws(rng, count * FACTORS, hours), cells, network)

    purity = levels.for_cells(nets.spread(0.7, 5))
    land_use = np.exp(cells.normal(LAND_USES) * purity + levels.for_cells(nets.normal(LAND_USES)))
    land_use /= land_use.sum(axis=1, keepdims=True)
    regular = _pattern(levels, _weeks(levels, land_use), holidays)

    typical_size = nets.spread(0.03, 0.7)
    size = levels.for_cells(typical_size) * np.exp(
        cells.normal() * levels.for_cells(nets.uniform(0.1, 0.6))
    )
    size = np.minimum(size, 0.9)
    unrest = levels.for_cells(nets.spread(0.2, 1.8)) * cells.spread(0.6, 1.7) * (size / 0.15) ** 0.3
    unrest *= np.where(cells.chance(0.08), cells.spread(2, 6), 1).astype(np.float32)
    load = variation.disturbed(cells, regular, size, unrest, seasonal=False)
    load *= np.exp(_shared_change(levels, land_use, typical_size))

    site = _sites(levels)
    return Networks(
        in_periods(_with_site_in_common(levels, load, regular, site), period), network, site
    )


def _weeks(levels: _Levels, land_use: Floats) -> Floats:
    """Each cell's week: in logarithms, a mix of its network's, its land uses' and its own."""
    nets, cells = levels.networks, levels.cells
    own_share = np.minimum(levels.for_cells(nets.spread(0.08, 1)) * cells.spread(0.5, 2), 1)
    use_share = (1 - own_share) * levels.for_cells(nets.uniform(0.1, 0.8))
    weights = np.column_stack([1 - own_share - use_share, use_share * land_use])
    log_week = levels.mixed(np.log(shapes.weeks(levels.factors)), weights)
    log_week += (own_share * cells.uniform(1, 1.5))[..., None] * np.log(shapes.weeks(cells))
    depth = np.exp(cells.normal() * levels.for_cells(nets.uniform(0.05, 0.3)) + 0.1)
    week = np.exp(log_week * depth[..., None])
    early = levels.for_cells(nets.chance(0.06))[:, 0]  # a weekend that the calendar does not know
    week[early] = np.roll(week[early], -1, axis=1)
    return week / week.mean(axis=(1, 2), keepdims=True)


def _pattern(levels: _Levels, week: Floats, holidays: Flags) -> Floats:
    """The weeks along the time axis. Each network has its own way of keeping holidays."""
    nets, cells = levels.networks, levels.cells
    days = week[:, np.arange(cells.days) % 7]
    unannounced = nets.rng.random((nets.cells, nets.days)) < nets.spread(0.003, 0.04)
    feast = holidays[: nets.days] | unannounced
    rest = np.minimum(nets.uniform(0.3, 1.6) + nets.normal(nets.days) * 0.15, 1.1) * feast
    days *= (week[:, [SUNDAY]] / days) ** levels.for_cells(rest)[..., None]

    clock = np.arange(shapes.QUARTERS, dtype=np.float32) / 4
    custom = (nets.normal() + 0.5 * shapes.wiggle(nets, clock, 3)) * nets.spread(0.03, 0.2)
    custom = levels.for_cells(custom) + cells.normal() * 0.1
    this_time = levels.for_cells(nets.normal(nets.days) * 0.06) + cells.normal(cells.days) * 0.05
    days *= np.exp(levels.for_cells(feast)[..., None] * (custom[:, None] + this_time[..., None]))
    return shapes.along_time(cells, days)


def _shared_change(levels: _Levels, land_use: Floats, typical_size: Floats) -> Floats:
    """The logarithm of what each cell takes from its network's weather, trends and odd hours."""
    nets, factors, cells = levels.networks, levels.factors, levels.cells
    unrest = levels.for_factors(nets.spread(0.5, 2.5))
    size = levels.for_factors(nets.spread(0.02, 0.12) * (typical_size / 0.15) ** 0.3)
    flat = np.ones((factors.cells, len(factors.hours)), np.float32)
    change = np.log(
        np.maximum(variation.disturbed(factors, flat, size, unrest, seasonal=True), 1e-3)
    )
    change -= change.mean(axis=1, keepdims=True)

    # Most networks are calm as a whole. Some, such as a resort's at Christmas, move as one.
    strength = np.where(nets.chance(0.25), nets.spread(0.7, 2), nets.spread(0.07, 0.7))
    with_network = 1 + cells.normal() * levels.for_cells(nets.spread(0.1, 0.8))
    with_land_use = land_use * levels.for_cells(nets.spread(0.1, 1.2))
    weights = np.column_stack([with_network, with_land_use]) * levels.for_cells(strength)
    return np.clip(levels.mixed(change, weights), -3, 3)


def _sites(levels: _Levels) -> Ints:
    """In a third of the networks, sites have several cells."""
    nets, cells = levels.networks, levels.cells
    joins = levels.for_cells(nets.uniform(0.4, 0.85) * nets.chance(0.35))
    starts_site = (cells.uniform(0, 1) >= joins)[:, 0] | (np.diff(levels.network, prepend=-1) > 0)
    return np.cumsum(starts_site) - 1


def _with_site_in_common(levels: _Levels, load: Floats, regular: Floats, site: Ints) -> Floats:
    """Draw a site's series towards its first: a little like sectors, or far like counters."""
    first = np.searchsorted(site, site)
    pull = levels.for_cells(levels.networks.uniform(0, 0.9)) * levels.cells.uniform(0.7, 1.1)
    shape_pull = pull * levels.for_cells(levels.networks.uniform(0.3, 1))
    irregular = np.maximum(load / regular, 1e-4)
    drawn = load * (irregular[first] / irregular) ** pull * (regular[first] / regular) ** shape_pull
    return drawn.astype(np.float32)
