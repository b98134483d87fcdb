"""Eq. 5-7 and FedDA's rule, on examples worked by hand."""

from dataclasses import replace
from datetime import datetime, timedelta
from math import e, log

import numpy as np
import pytest

from celltide.federation import fedda
from celltide.federation.aggregation import Updates, attention, fedatt, hierarchical
from celltide.models.history import History
from celltide.settings import Settings

# Two tensors. The sites lie 5 and 4 away in the first, and ln 3 and 0 in the second.
TWO = Updates(
    np.array([[3, 4, log(3)], [0, -4, 0]], np.float32),
    np.zeros(2, int),
    [np.s_[0:2], np.s_[2:3]],
    False,
)
FAR = e / (e + 1)


def test_the_farther_model_weighs_more_in_each_tensor():
    np.testing.assert_allclose(attention(TWO), [[FAR, 3 / 4], [1 - FAR, 1 / 4]], rtol=1e-6)
    expected = [3 * FAR, 4 * FAR - 4 * (1 - FAR), 3 / 4 * log(3)]
    np.testing.assert_allclose(fedatt(TWO).change, expected, rtol=1e-6)


def test_clusters_are_combined_inside_and_then_across():
    changes = np.array([[log(3)], [0], [log(2)]], np.float32)
    change, shares = hierarchical(Updates(changes, np.array([7, 7, 2]), [np.s_[0:1]], False))
    first = 3**0.75 / (3**0.75 + 2)  # cluster 7 moves by 3/4 ln 3, and cluster 2 by ln 2
    assert change[0] == pytest.approx(first * 0.75 * log(3) + (1 - first) * log(2))
    np.testing.assert_allclose(shares, [0.75 * first, 0.25 * first, 1 - first], rtol=1e-6)


def test_a_broken_site_takes_over_only_as_printed():
    broken = Updates(
        np.array([[1], [1], [1000]], np.float32), np.zeros(3, int), [np.s_[0:1]], False
    )
    assert fedatt(broken).shares[2] == pytest.approx(1)
    assert fedatt(replace(broken, bounded=True)).shares[2] == pytest.approx(1 / 3)


def test_fedda_pulls_towards_the_warm_up_model_at_both_levels():
    anchor = np.array([0, log(4), 0], np.float32)  # the softmax over tensors is 4/5 and 1/5
    pull = 0.2 * 4 / 5 * anchor
    found = fedda.dual_attention(replace(TWO, to_anchor=anchor)).change
    np.testing.assert_allclose(found, fedatt(TWO).change + 2 * pull, rtol=1e-6)


def test_fedda_shares_z_scored_means_by_week_and_hour():
    values = np.random.default_rng(0).gamma(2, size=(1, 2 * 168 + 5))
    history = History(values, datetime(2026, 1, 5), timedelta(hours=1))
    means = values[0, :336].reshape(2, 7, 24).mean(axis=1).ravel()
    profile = fedda.shared_profile(history, None)[: -fedda.TAIL]
    np.testing.assert_allclose(profile, (means - means.mean()) / means.std(), atol=1e-6)


@pytest.mark.parametrize("places", [[0, 0, 1, 1], [0, 1, 0, 1]])
def test_fedda_starts_from_geography(places):
    """Four profiles at the corners of a square, so that both pairings are equally good."""
    hours = np.arange(168) * np.pi / 12
    shapes = [np.cos(hours), np.sin(hours), -np.sin(hours), -np.cos(hours)]
    sites = [History(shape[None], datetime(2026, 1, 5), timedelta(hours=1)) for shape in shapes]
    vectors = [fedda.shared_profile(s, (9 + p, 45)) for s, p in zip(sites, places, strict=True)]
    labels = fedda.cluster_profiles(np.stack(vectors), Settings(clusters=2))
    assert (labels == labels[0]).tolist() == [place == 0 for place in places]
