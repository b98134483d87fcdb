from datetime import datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from celltide import CelltideError
from celltide.advice.cells import NO_COVER, UNKNOWN_COVER
from celltide.advice.covers import Covers
from celltide.advice.limits import Limits
from celltide.advice.rules import Rules
from celltide.advice.sleep import plan_sleep, widened
from celltide.advice.status import Status, allowed_periods
from celltide.core.grid import DAY, HOUR, Grid


def planned(load, below, room, cover, shortest=1, may_sleep=True, may_cover=True):
    """For one counter, and cells that are each a site of their own."""
    load, cover, count = np.array(load, float), np.array(cover), len(cover)
    below, room, never = np.array(below, float), np.array(room, float), np.zeros(load.shape, bool)
    no = never[:, 0]
    limits = Limits(below, room, room, np.ones(count))
    covers = Covers(cover, no, cover >= 0, no, np.arange(count), no, np.ones(count))
    status = Status(no, no, ~no, never, never, never | may_cover, never | may_sleep, never)
    return plan_sleep([load], [limits], covers, status, shortest).asleep


def runs(flags):
    return [len(list(run)) for flag, run in groupby(flags) if flag]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 3))
def test_a_plan_breaks_no_rule_and_leaves_no_sleep_unused(seed, count, shortest):
    """Covers are random, so there are chains, cycles and cells that cover themselves."""
    rng, periods = np.random.default_rng(seed), 12
    load, room = rng.integers(0, 9, (count, periods)), rng.integers(6, 20, count)
    allowed, live = rng.random((2, count, periods)) < 0.9
    below = np.where(rng.random(count) < 0.15, np.nan, rng.integers(4, 11, count))
    cover = rng.integers(UNKNOWN_COVER, count, count)
    asleep = planned(load, below, room, cover, shortest, allowed, live)

    def may_sleep(cell, t):
        host = cover[cell]
        if not (allowed[cell, t] and load[cell, t] < below[cell]):
            return False
        if host in (UNKNOWN_COVER, cell) or asleep[cover == cell, t].any():
            return False
        if host == NO_COVER:
            return True
        guests = [c for c in range(count) if c == cell or (cover[c] == host and asleep[c, t])]
        carried = load[host, t] + load[guests, t].sum()
        return live[host, t] and not asleep[host, t] and carried <= room[host]

    for cell in range(count):
        possible = np.array([may_sleep(cell, t) for t in range(periods)])
        assert possible[asleep[cell]].all()
        assert min(runs(asleep[cell]), default=shortest) >= shortest
        assert sum(run for run in runs(possible) if run >= shortest) == asleep[cell].sum()


def test_a_cover_takes_the_lightest_cells_first_and_counts_them_together():
    asleep = planned([[10], [8], [3], [4]], [np.nan, 9, 9, 9], [18] * 4, [NO_COVER, 0, 0, 0])
    assert asleep[:, 0].tolist() == [False, False, True, True]


def test_of_two_cells_that_cover_each_other_the_lighter_sleeps():
    assert planned([[2], [1]], [5, 5], [9, 9], [1, 0])[:, 0].tolist() == [False, True]


def test_the_variance_doubles_in_sixteen_unobserved_weeks():
    upper = widened(np.full(3, 10.0), np.full(3, 13.0), np.array([0, 112, 336]))
    assert upper == pytest.approx([13, 10 + 3 * 2**0.5, 16])


@pytest.mark.parametrize(
    ("text", "forbidden"),
    [
        ("6-9", [6, 7, 8]),
        ("22:30-01:00", [0, 22, 23]),
        ("06:15 - 06:20, 23-24", [6, 23]),
        ("0-24", list(range(24))),
    ],
)
def test_a_period_that_touches_a_forbidden_hour_is_forbidden(text, forbidden):
    grid = Grid(datetime(2026, 1, 5), HOUR)
    allowed = allowed_periods(grid, np.arange(24), Rules(forbidden_hours=text))
    assert np.flatnonzero(~allowed).tolist() == forbidden


def test_forbidden_hours_go_by_the_local_clock():
    rules, rome = Rules(forbidden_hours="2-4"), ZoneInfo("Europe/Rome")
    clocks_go_back = Grid(datetime(2026, 10, 25, tzinfo=rome), HOUR, "Europe/Rome")
    assert np.flatnonzero(~allowed_periods(clocks_go_back, np.arange(9), rules)).tolist() == [
        2,
        3,
        4,
    ]
    assert not allowed_periods(Grid(datetime(2026, 1, 5), DAY), np.arange(3), rules).any()


@pytest.mark.parametrize(
    ("text", "periods"),
    [("2h", 8), ("20min", 2), (3, 3), ("0", 1), ("0h", 1), (timedelta(hours=1), 4)],
)
def test_the_shortest_sleep_rounds_up_to_whole_periods(text, periods):
    assert Rules(min_sleep=text).shortest_sleep(timedelta(minutes=15)) == periods


@pytest.mark.parametrize(
    "bad",
    [
        *({"risk": risk} for risk in (0, 1, 10, float("nan"), "low")),
        *({"forbidden_hours": text} for text in ("6", "6-6", "6-25", "24:30-2", "night", "6-9,")),
        {"min_sleep": "-2"},
        {"sleep_share": 25},
        {"check_every": 1},
        {"sleep_below": "0,5"},
        {"capacity": float("inf")},
    ],
)
def test_a_bad_rule_names_its_option(bad):
    with pytest.raises(CelltideError, match=f"`{next(iter(bad))}`"):
        Rules(**bad)
