"""Theorem 1 and Algorithm 1, as printed and corrected."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from celltide.core.errors import CelltideError
from celltide.papers.uplink.convergence import Quadratics
from celltide.radio.rounds import (
    Assumptions,
    best_participants,
    certified_rounds,
    gap_bound,
    printed_participants,
    printed_rounds,
)

SMALL = Assumptions(
    smoothness=1,
    convexity=1,
    gradient_squared=0.25,
    gradient_variance=8,
    heterogeneity=0,
    local_steps=1,
    devices=4,
    initial_squared=1,
    independent_error=2,
)
scales = st.floats(-3, 2).map(lambda exponent: 10**exponent)
settings_drawn = st.builds(
    Assumptions,
    smoothness=st.floats(1, 10),
    convexity=st.floats(0.2, 1),
    gradient_squared=scales,
    gradient_variance=scales,
    heterogeneity=scales,
    local_steps=st.sampled_from([1, 2, 5, 20, 100]),
    devices=st.just(50),
    initial_squared=scales,
    independent_error=scales,
    shared_error=st.just(0) | scales,
)


def test_equation_nine_by_hand():
    # a = 8, U1 = 1, U2 = 2, U3 = 8 - 8 + 16: R = ceil((6 + sqrt(36 + 64)) / 2) for a gap of 4.
    assert printed_rounds(SMALL, 1, 4) == 8
    assert printed_rounds(SMALL, 1, 40) > 8  # its fault: an easier target takes longer
    assert printed_rounds(replace(SMALL, gradient_squared=100), 1, 4) is None
    assert printed_rounds(replace(SMALL, independent_error=0), 1, 4) is None


@settings(derandomize=True, max_examples=200, deadline=None)
@given(settings_drawn, st.integers(1, 50))
def test_the_bound_covers_the_recursion_that_it_solves(known, k):
    """Lemmas 1-3 and 5 of Li et al. (2020), with the upload's error added after each round."""
    steps, g2 = known.local_steps, known.gradient_squared
    b = known.gradient_variance / 50 + 6 * known.smoothness * known.heterogeneity
    b += 8 * (steps - 1) ** 2 * g2
    sampling = 4 * steps**2 * g2 * (50 - k) / (49 * k)
    squared = known.initial_squared
    for round in range(60):
        assert known.smoothness / 2 * squared <= gap_bound(known, k, round) * (1 + 1e-12)
        for step in range(round * steps, (round + 1) * steps):
            rate = known.learning_rate(step)
            squared = (1 - rate * known.convexity) * squared + rate**2 * b
        squared += rate**2 * sampling + known.shared_error + known.independent_error / k


@pytest.mark.parametrize("participants", [2, 100])
def test_the_bound_covers_a_simulation(participants):
    rng = np.random.default_rng(0)
    problem = Quadratics.draw(rng)
    known = problem.assumptions
    gaps = known.smoothness / 2 * problem.distances(participants, 100, 8, False, rng) ** 2
    assert all(gap <= gap_bound(known, participants, r + 1) for r, gap in enumerate(gaps))


@pytest.mark.parametrize("error", [0, 1e-4, 0.01, 2])
@pytest.mark.parametrize("gap", [0.02, 0.1, 0.6, 4, 40])
def test_certified_rounds_are_the_first_within_the_bound(error, gap):
    known = replace(SMALL, independent_error=error)
    first = next((r for r in range(3000) if gap_bound(known, 2, r) <= gap), None)
    assert certified_rounds(known, 2, gap) == first


def test_algorithm_one_as_printed_misses_the_minimum():
    rounds = [None, 50, 10, 30, 20]
    assert printed_participants(rounds) == 5
    assert best_participants(rounds) == 3
    assert best_participants(rounds, [1, 1, 6, 7, 8]) == 2
    assert best_participants([None, None]) is None


def test_impossible_constants_are_refused():
    with pytest.raises(CelltideError):
        replace(SMALL, convexity=2)
    with pytest.raises(CelltideError):
        certified_rounds(SMALL, 5, 1)
