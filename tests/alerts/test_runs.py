"""The search for runs against brute force, and thresholds against the rate that they promise."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from celltide.alerts.runs import strongest_runs
from celltide.alerts.thresholds import threshold


def log_likelihood(residuals, persistence, scale):
    innovations = residuals - persistence * np.r_[0, residuals[:-1]]
    return stats.t.logpdf(innovations / scale, 6).sum()


@given(st.integers(0, 2**32), st.integers(1, 7), st.sampled_from([0, 0.4, 0.9]))
def test_the_strongest_run_is_the_best_of_all_likelihood_ratios(seed, slots, persistence):
    rng = np.random.default_rng(seed)
    residuals, scale = rng.normal(0, 1, slots), rng.uniform(0.2, 1, slots)
    unchanged = log_likelihood(residuals, persistence, scale)
    ratios = {}
    for first, end in combinations(range(slots + 1), 2):
        for change in (-np.log(3), np.log(3)):
            mended = residuals - change * np.isin(np.arange(slots), range(first, end))
            ratios[first, end, change > 0] = log_likelihood(mended, persistence, scale) - unchanged
    run = strongest_runs(residuals[None], np.array([[persistence]]), scale[None], {3.0: 0.0})
    assert run.evidence[0] == pytest.approx(max(ratios.values()))
    assert (run.first[0], run.end[0], run.is_surge[0]) == max(ratios, key=ratios.get)


def test_a_run_may_cross_a_gap_but_not_end_in_one():
    residuals = np.array([[0, np.nan, -2, np.nan, -2, np.nan, 0], [np.nan] * 7])
    run = strongest_runs(residuals, np.zeros((2, 1)), np.full((2, 7), 0.2), {8.0: 0.0})
    assert (run.first[0], run.end[0], run.evidence[1]) == (2, 5, -np.inf)


@pytest.mark.parametrize("days", [400, 5000])
def test_a_new_day_passes_the_threshold_at_the_chosen_rate(days):
    past = np.random.default_rng(0).exponential(3, (300, days))
    chances = [np.exp(-threshold(each, 0.01) / 3) for each in past]
    assert np.mean(chances) == pytest.approx(0.01, rel=0.1)


def test_one_fault_in_a_short_past_does_not_set_the_threshold():
    assert 8 < threshold(np.r_[np.zeros(19), 50, -np.inf], 0.01) < 14
