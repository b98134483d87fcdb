"""Panels are cut and joined without losing or moving a value, and events land on their periods."""

from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from celltide import CelltideError
from celltide.core.counters import Counter, Kind
from celltide.core.events import Events
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.panel import Panel

ROME = "Europe/Rome"
BEFORE_CLOCKS_GO_BACK = datetime(2026, 10, 24, tzinfo=ZoneInfo(ROME))
IDS = pl.Series("unique_id", ["a", "b", "c"])


def panel_of(seed=0, period=HOUR):
    rng = np.random.default_rng(seed)
    volume, load = rng.random((2, 3, 60))
    volume[0, :30] = load[0, :30] = load[2] = np.nan
    counters = Counter("volume", volume), Counter("load", load, Kind.PERCENT)
    grid = Grid(BEFORE_CLOCKS_GO_BACK, period, ROME)
    return Panel(IDS, IDS, grid, counters, unavailable=volume < 0.2)


@given(st.integers(1, 59), st.integers(0, 10), st.sampled_from([HOUR, DAY]))
def test_a_panel_cut_in_two_and_joined_is_the_same(cut, overlap, period):
    whole = panel_of(cut, period)
    early, late = whole.until(cut), whole.since(max(cut - overlap, 0))
    for joined in (early.append(late), late.append(early)):
        assert_frame_equal(joined.to_frame(), whole.to_frame())
        np.testing.assert_array_equal(joined.unavailable, whole.unavailable)


def test_later_values_replace_earlier_ones_but_gaps_do_not():
    whole = panel_of()
    resent = whole.since(58).with_values(np.array([[7, np.nan]] * 3))
    joined = whole.append(resent).values
    assert joined[:, 58].tolist() == [7, 7, 7]
    np.testing.assert_array_equal(joined[:, 59], whole.values[:, 59])


def test_other_counters_and_periods_cannot_be_appended():
    with pytest.raises(CelltideError, match="cannot append 'load' to 'volume'"):
        panel_of().only("volume").append(panel_of().only("load"))
    with pytest.raises(CelltideError, match="periods of 1d"):
        panel_of().append(panel_of(period=DAY))


def test_one_counter_has_only_the_cells_that_report_it():
    load = panel_of().only("load")
    assert load.ids.to_list() == ["a", "b"]
    assert load.counters[0].bounds == (0, 100)


def test_an_event_covers_every_period_that_it_touches():
    midnight = datetime(2026, 10, 25)  # this day has 25 hours
    rows = [
        ("b", midnight + timedelta(minutes=90), midnight + timedelta(hours=4, minutes=1), "off"),
        (None, midnight + timedelta(hours=33), None, "off"),
        ("unknown", midnight, None, "off"),
        ("a", midnight, None, "match"),
    ]
    table = pl.DataFrame(rows, schema=["unique_id", "start", "end", "kind"], orient="row")
    off = replace(panel_of(), unavailable=None, events=Events(table)).known_off()
    assert np.flatnonzero(off[0]).tolist() == [58, 59]
    assert np.flatnonzero(off[1]).tolist() == [25, 26, 27, 28, 29, 58, 59]
