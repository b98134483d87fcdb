"""Advice on networks whose cells are really off: asleep, locked or down."""

from collections import Counter as Tally
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from advice.networks import (
    AT_NIGHT,
    DAY_OF,
    HOUR_OF,
    NIGHT,
    advice_for,
    at,
    days,
    events,
    panel_of,
    prior,
)

from celltide import advise
from celltide.advice.backtest import wrong_share
from celltide.advice.cells import Cells, read_cells
from celltide.advice.demand import Network

ON_MACRO = {"unique_id": ["a", "b"], "covered_by": ["macro", "macro"]}


def three_cells(macro_at_night=40):
    return {"a": days(seed=1), "b": days(seed=2), "macro": days(night=macro_at_night, seed=3)}


def at_sites(panel, sites):
    return replace(panel, sites=pl.Series(list(sites)))


@pytest.mark.parametrize(
    ("reading", "hours", "state"), [(0, 48, "down"), (np.nan, 20, "silent"), (0, 1, "down")]
)
def test_a_cover_that_is_down_or_silent_covers_nobody_and_is_listed_first(reading, hours, state):
    loads = three_cells()
    assert len(advice_for(loads, ON_MACRO).schedule.windows) == 2
    loads["macro"][-hours:] = reading
    advice = advice_for(loads, ON_MACRO, start=at(21, 0))
    assert advice.sleep.is_empty()
    assert advice.down.rows() == [("macro", state, at(21, -hours), hours, 2)]
    assert f"macro ({state} for {hours} h)" in advice.lines()[1]  # after the note on the date


def test_a_cover_that_has_recovered_covers_again_and_a_dead_one_never_does():
    loads = three_cells()
    loads["macro"][-96:-48] = 0
    assert len(advice_for(loads, ON_MACRO).sleep) == 2
    loads["macro"][:] = 0
    assert advice_for(loads, ON_MACRO, capacity=500).sleep.is_empty()


def test_a_cover_that_is_off_every_night_or_will_be_covers_nobody_then():
    loads = three_cells()
    planned = events(("macro", at(21, 0), at(21, 3), "off"))
    assert advice_for(loads, ON_MACRO, events=planned).sleep["start"].to_list() == [at(21, 3)] * 2
    loads["macro"][AT_NIGHT] = 0
    advice = advice_for(loads, ON_MACRO)
    assert not advice.schedule.windows and advice.down.is_empty()


def test_a_cell_that_is_asleep_as_usual_is_not_down():
    loads = three_cells()
    loads["a"][AT_NIGHT & (DAY_OF > 15)] = 0
    advice = advice_for(loads, ON_MACRO, start=at(20, 3), check_every=0)
    assert advice.down.is_empty()
    assert advice.sleep.row(0) == ("a", at(20, 3), at(20, 6))


def test_a_guest_that_is_down_fills_its_cover():
    """The cover has room for one of two guests, and the one that is down takes it."""
    loads = {"a": days(night=10), "b": days(night=12), "macro": days(night=40)}
    cells = pl.DataFrame(ON_MACRO).extend(pl.DataFrame({"unique_id": "macro", "covered_by": None}))
    assert advice_for(loads, cells, capacity=57).sleep["unique_id"].to_list() == ["a"]
    loads["macro"][-72:] += loads["b"][-72:]
    loads["b"][-72:] = 0
    advice = advice_for(loads, cells, capacity=57)
    assert advice.sleep.is_empty()
    assert advice.ahead.at(0.5)[2, 0, 3] == pytest.approx(52, rel=0.05)


@pytest.mark.parametrize("feedback", ["zero", "blank", "logged", "unavailable"])
def test_slept_hours_are_unobserved_demand_and_unchecked(feedback):
    """The cell is too busy to sleep, but was switched off for two weeks all the same."""
    slept = AT_NIGHT & (DAY_OF >= 7)
    readings = {"zero": 0, "blank": np.nan, "logged": 0.5, "unavailable": 0.5}
    panel = panel_of({"a": np.where(slept, readings[feedback], days(night=40))})
    options = {}
    if feedback == "logged":
        options["events"] = events(*(("a", at(d, 1), at(d, 6), "off") for d in range(7, 21)))
    if feedback == "unavailable":
        panel = replace(panel, unavailable=slept[None])
    assert advice_for(panel, check_every=0, **options).sleep.is_empty()

    ours = advice_for(panel, sleep_below=70, windows=5, check_every=0, **options)
    result = ours.record.results[0]
    assert (result.slept_hours, result.unchecked_hours, result.wrong_share) == (25, 25, None)
    assert any("cannot tell" in line for line in ours.lines())


def test_a_cover_s_borrowed_load_is_not_its_own():
    loads, truth = three_cells(), np.array(list(three_cells().values()))
    for guest, first_night in (("a", 5), ("b", 9)):
        slept = AT_NIGHT & (first_night <= DAY_OF)
        loads["macro"][slept] += loads[guest][slept]
        loads[guest][slept] = 0
    panel = panel_of(loads)
    network = Network.of(panel, read_cells(pl.DataFrame(ON_MACRO), panel), panel.periods)
    expected = np.where(panel.values == 0, np.nan, truth)
    assert network.demand.values == pytest.approx(expected, rel=0.02, nan_ok=True)


def test_load_that_the_cover_never_got_does_not_make_a_guest_look_quiet():
    loads = three_cells() | {"a": days(night=40) * ~(AT_NIGHT & (DAY_OF >= 7))}
    assert advice_for(loads, ON_MACRO, check_every=0).sleep["unique_id"].to_list() == ["b"]


def test_estimates_from_the_cover_are_not_scored_as_if_observed():
    loads = three_cells()
    loads["a"][HOUR_OF < 6] = np.nan
    scores = advice_for(loads, ON_MACRO, windows=2, horizon=6).evaluation.scores
    assert np.isnan(scores.mase["celltide"]).tolist() == [True, False, False]


def test_growth_that_only_the_cover_sees_ends_the_sleep_when_it_is_full():
    loads = {"a": days(night=20), "macro": days(night=20, seed=1)}
    slept = AT_NIGHT & (DAY_OF >= 7)
    loads["a"][slept] = 0
    cells = {"unique_id": ["a"], "covered_by": ["macro"]}
    for growth, windows in ((1, 1), (2, 0)):
        loads["macro"][slept] = 2 * growth * days(night=20)[slept]
        assert len(advice_for(loads, cells, check_every=0, capacity=70).sleep) == windows


def test_each_sleeping_cell_stays_awake_on_its_own_night_and_not_all_at_once():
    slept = AT_NIGHT & (DAY_OF >= 7)
    panel = panel_of({f"cell-{n:02}": np.where(slept, 0, days(seed=n)) for n in range(30)})
    advice = advice_for(panel, horizon="10d", check_every=10)
    awake = advice.plan.checking[:, 3::24]
    assert (awake.sum(axis=1) == 1).all() and awake.sum(axis=0).max() <= 7
    assert (advice.figures.check_hours, advice.figures.sleep_hours) == (30 * 5, 30 * 45)


def test_the_wrong_share_comes_from_check_nights_if_there_are_enough():
    few = Tally(slept=9000, unchecked=9000, sampled=100, sampled_wrong=5, sampled_windows=20)
    many = Tally(slept=9000, unchecked=9000, sampled=3000, sampled_wrong=150, sampled_windows=600)
    assert (wrong_share(few), wrong_share(many)) == (None, 0.05)
    assert wrong_share(Tally(slept=100, unchecked=2, wrong=49)) == 0.5


@pytest.mark.parametrize("reading", [0, np.nan])
def test_where_others_are_locked_the_always_on_cell_is_the_coverage_layer(reading):
    loads = {name: days(night=4, seed=seed) for seed, name in enumerate(["a1", "a2", "a3"])}
    for locked in ("a2", "a3"):
        loads["a1"][AT_NIGHT] += loads[locked][AT_NIGHT]
        loads[locked][AT_NIGHT] = reading
    advice = advice_for(at_sites(panel_of(loads), "aaa"), check_every=0)
    windows = [(each.cell, each.cover, each.cover_inferred) for each in advice.schedule.windows]
    assert windows == [("a2", "a1", True), ("a3", "a1", True)]
    assert advice.sleep.rows() == [("a2", *NIGHT), ("a3", *NIGHT)]
    assert advice.ahead.at(0.5)[1:, 0, 3].max() < 6
    assert any("coverage layer" in remark for remark in advice.remarks)


def test_with_several_always_on_cells_the_cover_is_a_guess_and_not_scheduled():
    evening = np.where(HOUR_OF > 17, 3, 1)
    loads = {"a": days(), "b": days() * evening, "locked": days() * evening * ~AT_NIGHT}
    advice = advice_for(at_sites(panel_of(loads), "sss"), check_every=0)
    assert advice.cover.tolist() == [-1, -1, 1]
    assert advice.quiet_hours.rows() == [("locked", *NIGHT)] and not advice.schedule.windows


def test_a_site_s_last_live_cell_stays_awake():
    loads = {"a": days(night=3), "b": days(night=9), "c": days(night=6), "lone": days()}
    sites = {"unique_id": list(loads), "site": ["s", "s", "s", "t"]}
    assert advice_for(loads, sites).sleep["unique_id"].to_list() == ["a", "c"]
    loads["b"][-30:] = 0
    assert advice_for(at_sites(panel_of(loads), "ssst")).sleep["unique_id"].to_list() == ["a"]


@pytest.mark.parametrize(("cell", "sleepers"), [("a", ["b"]), ("macro", []), (None, [])])
def test_no_cell_sleeps_during_its_own_event_or_its_cover_s(cell, sleepers):
    concert = events((cell, at(21, 0), at(21, 5), "concert"))
    advice = advice_for(three_cells(), ON_MACRO, events=concert, capacity=5000)
    assert advice.sleep["unique_id"].to_list() == sleepers


def test_demand_depends_on_nothing_later_than_the_cutoff():
    loads = three_cells()
    loads["a"][AT_NIGHT & (DAY_OF % 4 < 3)] = 0
    panel = at_sites(panel_of(loads), "sss")
    cutoff = 12 * 24
    whole = Network.of(panel, Cells.blank(panel), cutoff)
    part = Network.of(panel.until(cutoff + 50), Cells.blank(panel), cutoff)
    assert whole.covers.guests.any()
    np.testing.assert_array_equal(whole.demand.values[:, : cutoff + 50], part.demand.values)


def test_no_sleeping_cell_is_left_without_a_live_cover_that_has_room():
    assert sum(hours_slept_safely(seed) for seed in range(40)) > 300


def hours_slept_safely(seed):
    """Random covers, sites and outages, judged by the true loads, which repeat every day."""
    rng, count = np.random.default_rng(seed), 10
    names = [f"cell-{number}" for number in range(count)]
    truth = np.array([days(8, rng.uniform(3, 25), seed=rng.integers(999)) for _ in names])
    cover, site = rng.integers(0, count, count), rng.integers(0, 6, count)
    capacity = rng.uniform(30, 70, count)
    down = rng.random(count) < 0.25
    reported = truth.copy()
    for cell in np.flatnonzero(down):
        first = -rng.integers(1, 60)
        if not down[cover[cell]]:
            reported[cover[cell], first:] += truth[cell, first:]
        reported[cell, first:] = rng.choice([0, np.nan])
    cells = {
        "unique_id": names,
        "covered_by": [names[row] for row in cover],
        "site": site,
        "capacity": capacity,
    }
    panel = panel_of(dict(zip(names, reported, strict=True)))
    advice = advise(panel, prior(), cells=pl.DataFrame(cells), sleep_below=28, windows=0)

    assert sorted(advice.figures.down_cells) == list(np.array(names)[down])
    load = truth[:, :24]
    for cell, hour in zip(*np.nonzero(advice.asleep), strict=True):
        off, host = advice.asleep[:, hour] | down, cover[cell]
        assert not off[host]
        assert load[host, hour] + load[off & (cover == host), hour].sum() < 1.05 * capacity[host]
        assert not (off & (cover == cell)).any()
        assert (site == site[cell]).sum() == 1 or not off[site == site[cell]].all()
    return advice.asleep.sum()
