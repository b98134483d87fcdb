"""Time in which a cell was off is told from time in which it was idle."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from celltide.core.counters import Counter
from celltide.core.grid import HOUR, Grid
from celltide.core.outages import off_periods
from celltide.core.panel import Panel

DAY, HOUR_OF_DAY = np.divmod(np.arange(8 * 7 * 24), 24)
NIGHT = HOUR_OF_DAY < 5
CURVE = np.where(NIGHT, 0.1, 1.0)


def panel_of(*rows):
    ids = pl.Series("unique_id", [f"cell-{row}" for row in range(len(rows))])
    counter = Counter("volume", np.array(rows, float))
    return Panel(ids, ids, Grid(datetime(2026, 3, 2), HOUR), (counter,))


def traffic(seed=0):
    return 50 * CURVE * np.random.default_rng(seed).lognormal(0, 0.3, len(CURVE))


def test_a_cell_slept_every_night_for_weeks_is_still_known_to_be_asleep():
    slept = NIGHT & (DAY >= 3)
    off = off_periods(panel_of(np.where(slept, 0, traffic()), np.where(slept, np.nan, traffic())))
    assert np.array_equal(off, [slept, slept])


def test_nights_awake_are_evidence_enough_when_the_data_begin_asleep():
    slept = NIGHT & (DAY % 5 != 2)
    off = off_periods(panel_of(np.where(slept, 0, traffic())))
    assert np.array_equal(off[0, DAY > 7], slept[DAY > 7])


def test_an_outage_is_found_in_constant_traffic_and_blanks_before_launch_are_none():
    down = (DAY == 20) | (DAY == 21)
    off = off_periods(panel_of(np.where(down, 0, 80), np.where(DAY < 9, np.nan, traffic())))
    assert np.array_equal(off[0], down)
    assert not off[1].any()


def test_the_zeros_of_counted_quiet_and_standardised_cells_are_their_own():
    rng = np.random.default_rng(1)
    counted = [rng.poisson(mean * CURVE) for mean in (0.3, 2, 20)]
    fading = np.where(NIGHT, rng.lognormal(-3, 2, len(DAY)) * (rng.random(len(DAY)) < 0.5), 50)
    always_idle_at_night = np.where(NIGHT, 0, traffic())
    standardised = (traffic() / 50 - 1).round(1)
    panel = panel_of(*counted, fading, always_idle_at_night, standardised)
    assert (panel.values == 0).any(axis=1).all()
    assert not off_periods(panel).any()


def test_an_office_that_is_empty_every_weekend_is_not_off_after_the_first():
    panel = panel_of(np.where(DAY % 7 >= 5, 0, traffic()))
    assert not off_periods(panel)[0, DAY >= 7].any()
    assert np.array_equal(off_periods(panel, cautious=True)[0], DAY % 7 >= 5)


def test_availability_counts_whatever_the_load_and_a_counter_can_be_named():
    down = (DAY == 30)[None]
    panel = panel_of(traffic())
    assert np.array_equal(off_periods(replace(panel, unavailable=down)), down)
    both = replace(panel, counters=(*panel.counters, Counter("users", traffic() * ~down)))
    assert not off_periods(both).any()
    assert np.array_equal(off_periods(both, "users"), down)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, len(DAY)))
def test_no_flag_depends_on_a_later_value(seed, end):
    rng = np.random.default_rng(seed)
    rows = np.array([traffic(seed), traffic(seed).round(), traffic(seed) ** 4])
    rows[rng.random(rows.shape) < 0.1] = 0
    rows[rng.random(rows.shape) < 0.05] = np.nan
    whole, part = off_periods(panel_of(*rows)), off_periods(panel_of(*rows[:, :end]))
    assert np.array_equal(whole[:, :end], part)
