"""The demo's generated network: a year of growing traffic, a few faults, and a table of cells."""

from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl

from celltide.core.arrays import Floats
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.panel import Panel
from celltide.data.generator import generate

CELLS = 60
SITE_CELLS = 4  # of which the largest covers the others
WEEKS = 52
YEARLY_GROWTH = (0.1, 0.5)  # the least and the most of a cell

# In the last day: (cell, first hour, end hour, factor).
FAULTS = (
    (9, 19, 24, 0.0),  # an outage that still lasts
    (21, 8, 18, 0.25),
    (35, 13, 18, 4.0),
)


def year_of_traffic(today: date) -> Panel:
    """It ends on the next Monday, so that its advice is never for a time that has passed."""
    panel, rng = generate(CELLS, 7 * WEEKS), np.random.default_rng(0)
    years_to_end = np.arange(-panel.periods, 0) * (HOUR / (365 * DAY))
    values = panel.values * (1 + rng.uniform(*YEARLY_GROWTH, (CELLS, 1))) ** years_to_end
    last_day = values[:, -24:]
    for cell, first, end, factor in FAULTS:
        last_day[cell, first:end] *= factor
    monday = datetime.combine(today + timedelta(days=7 - today.weekday()), time(), UTC)
    grid = Grid(monday - timedelta(weeks=WEEKS), HOUR, "UTC")
    return replace(panel.with_values(values.round(2)), grid=grid)


def cell_table(panel: Panel) -> pl.DataFrame:
    """Each cell's limits, cover, power and place, set from the first three weeks of `panel`."""
    rng = np.random.default_rng(0)
    busy = np.percentile(panel.values[:, : 21 * 24], 95, axis=1)
    site = np.arange(CELLS) // SITE_CELLS
    largest_of_site = busy.reshape(-1, SITE_CELLS).argmax(axis=1)
    cover = site * SITE_CELLS + largest_of_site[site]
    is_cover = cover == np.arange(CELLS)
    lon, lat = _places(rng, site).T
    columns = {
        "unique_id": panel.ids,
        "capacity": (busy * rng.uniform(1.0, 2.2, CELLS)).round(),
        "sleep_below": np.where(is_cover, np.nan, (busy / 4).round()),
        "covered_by": panel.ids.gather(pl.Series(cover).set(pl.Series(is_cover), None)),
        "power_w": np.where(is_cover, 900, 450),
        "sleep_w": np.where(is_cover, 180, 90),
        "region": np.array(["North", "Centre", "South"])[site % 3],
        "lon": lon,
        "lat": lat,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _places(rng: np.random.Generator, site: np.ndarray) -> Floats:
    of_site = rng.uniform((-0.09, -0.025), (0.09, 0.025), (site.max() + 1, 2))
    return np.asarray(of_site[site] + rng.normal(0, 0.004, (len(site), 2))).round(4)
