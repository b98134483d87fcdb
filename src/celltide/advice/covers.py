"""Who carries a cell's traffic while it is off, and which cells share a site."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from celltide.advice.cells import NO_COVER, Cells
from celltide.advice.layout import by_day, over_groups, periods_a_day
from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.counters import Counter, Kind
from celltide.core.panel import Panel

LOOK_BACK_DAYS = 14
LOCKED_SHARE = 0.5  # a cell that is dark at one time of day on this share of days is locked then
LOCKED_DAYS = 3  # but on no fewer days than these
ALWAYS_ON_SHARE = 0.25  # an always-on cell is dark at no time of day on this share of days


@dataclass(frozen=True, eq=False)
class Covers:
    """One entry for each cell. A cell that is covered is a *guest* of its cover.

    Attributes:
        row: The cover's row, `NO_COVER` or `UNKNOWN_COVER`.
        inferred: The cover comes from the site's coverage layer, and not from the table of cells.
        certain: The cover is named, or is the only cell of that layer.
        layer: The cell is taken for its site's coverage layer, and never sleeps.
        site: The number of the cell's site.
        guards_site: The cell stays awake if no other at its site is.
        bandwidth: NaN where not given.
    """

    row: Ints
    inferred: Flags
    certain: Flags
    layer: Flags
    site: Ints
    guards_site: Flags
    bandwidth: Floats

    @property
    def guests(self) -> Flags:
        """The cells that another cell in the traffic covers."""
        return (self.row >= 0) & (self.row != np.arange(len(self.row)))

    def transfer(self, counter: Counter) -> Floats:
        """What one unit of each cell's load adds to its cover's.

        Bytes and users move as they are. A share of 20 MHz is twice that share of 10 MHz.
        """
        if counter.kind is not Kind.PERCENT:
            return np.ones(len(self.row))
        ratio = self.bandwidth / self.bandwidth[self.row]
        return np.where(self.guests & ~np.isnan(ratio), ratio, 1)

    def moved_load(self, load: Floats, away: Flags, transfer: Floats) -> Floats:
        """What each cell gets from its guests, where they are `away`."""
        cells, periods = np.nonzero(away & self.guests[:, None])
        places = self.row[cells] * load.shape[1] + periods
        moved = np.fmax(load[cells, periods], 0) * transfer[cells]
        return np.bincount(places, moved, load.size).astype(load.dtype).reshape(load.shape)

    def hosting(self, away: Flags) -> Flags:
        """Where a cell has a guest that is `away`."""
        cells, periods = np.nonzero(away & self.guests[:, None])
        hosting = np.zeros(away.shape, bool)
        hosting[self.row[cells], periods] = True
        return hosting


def find_covers(panel: Panel, cells: Cells, dark: Flags, end: int) -> Covers:
    """The covers that `cells` names, and those that the traffic before `end` shows.

    `dark` flags where a cell carried nothing. At a site for which no cover is named, and at which
    some cells are locked every night, those that are always on cover the others.
    """
    site_names = cells.site.fill_null(panel.sites)
    site = site_names.rank("dense").cast(pl.Int64).to_numpy() - 1
    shares_site = np.bincount(site)[site] > 1
    # By default each cell is a site of its own, which says nothing about the network.
    site_is_named = (site_names != panel.ids.cast(pl.String)).to_numpy()
    guards_site = shares_site | (site_is_named & (cells.cover == NO_COVER))

    per_day = periods_a_day(panel.grid)
    recent = slice(max(end - LOOK_BACK_DAYS * per_day, 0), end)
    undescribed = shares_site & ~np.isin(site, site[cells.cover != NO_COVER])
    layer = np.zeros(len(site), bool)
    if undescribed.any():
        layer = _coverage_layer(dark[:, recent], site, per_day) & undescribed

    row = cells.cover.copy()
    inferred = np.isin(site, site[layer]) & ~layer
    row[inferred] = _likeliest_cover(panel.values[:, recent], np.flatnonzero(inferred), layer, site)
    layer_size = np.bincount(site, layer)[site]
    certain = (row >= 0) & (~inferred | (layer_size == 1))
    return Covers(row, inferred, certain, layer, site, guards_site, cells.bandwidth)


def _coverage_layer(dark: Flags, site: Ints, per_day: int) -> Flags:
    """The cells that are always on, at sites where another is locked at the same time daily."""
    site_on = over_groups(np.logical_or, ~dark, site)[site]  # a gap in the export locks nothing
    days_dark = by_day(dark & site_on, per_day).sum(axis=1)
    share_dark = days_dark / np.maximum(by_day(site_on, per_day).sum(axis=1), 1)
    dark_daily = (share_dark >= LOCKED_SHARE) & (days_dark >= LOCKED_DAYS)
    locked = dark_daily.any(axis=1) & ~dark_daily.all(axis=1)
    always_on = (share_dark < ALWAYS_ON_SHARE).all(axis=1)
    return always_on & np.isin(site, site[locked])


def _likeliest_cover(loads: Floats, guests: Ints, layer: Flags, site: Ints) -> Ints:
    """For each of `guests`, the cell of its site's `layer` whose load moves most like its own."""
    hosts = np.flatnonzero(layer)
    pairs = pl.DataFrame({"guest": guests, "site": site[guests]}).join(
        pl.DataFrame({"host": hosts, "site": site[hosts]}), on="site"
    )
    guest, host = (_standardised(loads[pairs[name].to_numpy()]) for name in ("guest", "host"))
    pairs = pairs.with_columns(likeness=np.einsum("pt,pt->p", guest, host))
    best = pairs.sort("guest", "likeness", "host").unique("guest", keep="last", maintain_order=True)
    return best["host"].to_numpy()


def _standardised(loads: Floats) -> Floats:
    """Each row with a mean of 0 and a length of 1, and 0 where it carried nothing."""
    on = loads > 0
    mean = loads.sum(axis=1, where=on, keepdims=True) / np.maximum(on.sum(axis=1, keepdims=True), 1)
    centred = np.where(on, loads - mean, 0)
    length = np.linalg.norm(centred, axis=1, keepdims=True)
    return centred / np.where(length > 0, length, 1)
