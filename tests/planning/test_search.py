"""The search, on made-up curves whose quickest choice is known by brute force."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from celltide.planning.search import (
    MOST_TRIALS,
    Choice,
    Point,
    Search,
    default_target,
    dependable_errors,
    quickest,
)

ROUNDS = np.unique(np.geomspace(1, 400, 34).round().astype(int)).tolist()
START = Choice(8, 0.25)


def curve(errors):
    return [Point(rounds, error) for rounds, error in enumerate(errors)]


def world(seconds_a_bit):
    """Fewer participants and lower rates learn more slowly, and upload sooner."""

    def run(choice):
        slowness = 2 * (1 + 6 / choice.participants) * (1 + 0.1 / choice.rate)
        bits = choice.participants * choice.rate
        yield Point(0, 2.0)
        for r in ROUNDS:
            yield Point(
                r, 1 + slowness / (slowness + r), r * bits * seconds_a_bit, int(1e4 * r * bits)
            )

    return run


def explored(run, target, **keywords):
    search = Search(run, target, 1.0, ROUNDS[-1], 64, **keywords)
    return search.explore(search.follow(START, run(START)))


@given(st.floats(-3, 1.5), st.floats(1.1, 1.3))
def test_it_lands_near_the_best_of_a_grid(cost, target):
    run = world(10**cost)

    def seconds(choice):
        return next((p.rounds + p.latency_s for p in run(choice) if p.error <= target), math.inf)

    grid = product((1, 2, 4, 8, 16, 32, 64), 0.25 * 4.0 ** np.arange(-3, 4))
    trials = explored(run, target)
    best = quickest(trials)
    assert best.seconds == pytest.approx(seconds(best.choice))
    assert best.seconds <= 1.3 * min(seconds(Choice(*dials)) for dials in grid)
    assert len({trial.choice for trial in trials}) == len(trials) <= MOST_TRIALS


def test_a_slow_radio_gets_smaller_uploads_than_a_fast_one():
    slow, fast = (quickest(explored(world(cost), 1.2)).choice for cost in (10, 0.001))
    assert slow.participants < START.participants < fast.participants
    assert slow.rate < START.rate < fast.rate


def test_trials_stop_early():
    trials = explored(world(1), 1.2)
    assert any(trial.outcome == "slower" for trial in trials)
    assert max(trial.points[-1].rounds for trial in trials) < ROUNDS[-1] / 3


def test_a_target_below_the_floor_is_out_of_reach():
    trials = explored(world(1), 0.8)
    assert quickest(trials) is None
    assert [trial.choice for trial in trials] == [START, Choice(32, 4.0)]
    assert 2 * trials[0].points[-1].rounds < trials[1].points[-1].rounds == ROUNDS[-1]


def test_a_target_that_only_larger_uploads_reach_is_found():
    run = world(1)
    assert list(run(START))[-1].error > 1.008
    assert quickest(explored(run, 1.008)).error <= 1.008


def test_a_codec_without_a_rate_keeps_it():
    assert {trial.choice.rate for trial in explored(world(1), 1.2, codec_has_rate=False)} == {
        START.rate
    }


def test_one_lucky_round_does_not_reach_the_target():
    points = curve([2, 1.5, 0.9, 1.4, 1.4, 1.3, 1.3])
    assert Search(None, 1.0, 1.0, 6, 8).follow(START, iter(points)).rounds is None


def test_dependable_errors_by_hand():
    # The fit pools 1 and 3 at 2, which leaves residuals of 0, 1, 1 and 0.
    assert dependable_errors(curve([9, 4, 1, 3, 0])) == pytest.approx(
        [9, *np.array([4, 2, 2, 0]) + 0.5**0.5]
    )


@pytest.mark.parametrize(
    ("errors", "target"),
    [([5, 3, 2, 2, 2], 2.02), ([1, 0.99, 0.99, 0.99], 0.992), ([1, 1.1, 1.2, 1.3], 1)],
)
def test_the_default_target(errors, target):
    assert default_target(curve(errors)) == pytest.approx(target)
