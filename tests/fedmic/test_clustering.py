import tracemalloc
import warnings
from dataclasses import replace
from datetime import datetime, timedelta
from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from celltide import Forecaster
from celltide.data.generator import generate
from celltide.federation.clustering import cluster, laplacian, mutual_information, nearest
from celltide.federation.kmeans import centres_of, kmeans
from celltide.models.history import History
from celltide.models.probe import probe
from celltide.settings import CHOICES, Settings

HOUR = timedelta(hours=1)


def probes(panel):
    history = History.of(panel)
    return np.stack([probe(history.take(slice(i, i + 1))) for i in range(len(panel.ids))])


def blobs(count, size, seed=0):
    rng, kinds = np.random.default_rng(seed), np.arange(size) % count
    return rng.normal(size=(count, 14))[kinds] + rng.normal(0, 0.05, (size, 14)), kinds


def test_mutual_information_by_hand():
    """The first row correlates 0.8 with the second, 0 with the third and 1 with the fourth."""
    rows = np.array([[1.0, 2, 3, 4], [1, 3, 2, 4], [1, -1, -1, 1], [12, 14, 16, 18]])
    found = mutual_information(rows)
    np.testing.assert_allclose(found[0, :3], [0, -log(1 - 0.64) / 2, 0], atol=1e-12)
    assert 10 < found[0, 3] < np.inf
    np.testing.assert_allclose(found, found.T)


def test_laplacians_by_hand():
    affinity = np.array([[0.0, 1, 3], [1, 0, 0], [3, 0, 0]])
    assert laplacian(affinity, "plain").tolist() == [[4, -1, -3], [-1, 1, 0], [-3, 0, 3]]
    half = 3**0.5 / 2
    expected = [[1, -0.5, -half], [-0.5, 1, 0], [-half, 0, 1]]
    np.testing.assert_allclose(laplacian(affinity, "normalised"), expected)


@pytest.mark.parametrize("seed", range(5))
def test_the_default_recovers_planted_kinds(seed):
    found = (
        Forecaster(seed=seed, rounds=1, participants=1).fit(generate(90, 28, seed=seed)).clusters
    )
    kinds = [name.split("-")[1] for name in found]
    assert adjusted_rand_score(kinds, list(found.values())) >= 0.9


@pytest.mark.parametrize("clustering", CHOICES["clustering"])
@pytest.mark.parametrize("count", [2, 4])
def test_every_clustering_finds_clear_groups(clustering, count):
    vectors, kinds = blobs(count, 60)
    for options in ({}, {"clusters": count, "laplacian": "plain"}):
        labels = cluster(vectors, Settings(clustering=clustering, **options))
        assert adjusted_rand_score(kinds, labels) == 1


def test_kmeans_is_as_tight_as_scikit_learns():
    points = probes(generate(60, 14)).astype(float)
    labels = kmeans(points, 4, np.random.default_rng(0))
    scatter = np.square(points - centres_of(points, labels)[labels]).sum()
    assert scatter <= 1.02 * KMeans(4, n_init=10, random_state=0).fit(points).inertia_


@pytest.mark.parametrize("size", [7, 60, 1000])
def test_nearest_agrees_with_cluster(size):
    vectors = np.random.default_rng(size).normal(size=(size, 14)).astype(np.float32)
    labels = cluster(vectors, Settings(clusters=3))
    assert np.array_equal(nearest(vectors, centres_of(vectors, labels)), labels)


def test_ten_thousand_sites_need_no_matrix_of_pairs():
    vectors, kinds = blobs(3, 10_000)
    tracemalloc.start()
    labels = cluster(vectors, Settings())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adjusted_rand_score(kinds, labels) == 1
    assert peak < len(vectors) ** 2 / 5  # bytes: a fifth of the smallest such matrix


@given(
    st.integers(1, 9).flatmap(
        lambda n: arrays(np.float32, (n, 4), elements=st.sampled_from([0, 1, -2, 60_000]))
    ),
    st.sampled_from(CHOICES["clustering"]),
    st.sampled_from(CHOICES["laplacian"]),
    st.sampled_from(["auto", 1, 2, 64]),
)
def test_degenerate_vectors_are_clustered_silently(vectors, clustering, kind, count):
    with warnings.catch_warnings(action="error"):
        labels = cluster(vectors, Settings(clustering=clustering, laplacian=kind, clusters=count))
    assert len(labels) == len(vectors)
    assert set(labels) == set(range(labels.max() + 1))
    assert labels.max() < (8 if count == "auto" else count)


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 60)).flatmap(
        lambda shape: arrays(float, shape, elements=st.sampled_from([np.nan, 0, 0.1, -3, 1e200]))
    ),
    st.sampled_from([HOUR / 60, HOUR, 7 * HOUR, 24 * HOUR, 24 * 90 * HOUR]),
)
def test_any_history_has_a_small_finite_probe(values, period):
    with warnings.catch_warnings(action="error"):
        vector = probe(History(values, datetime(2026, 1, 2, 17), period))
    assert vector.shape == (14,)
    assert np.abs(vector).max() <= 12


def test_the_probe_hides_the_level_and_the_time_of_the_peaks():
    rng = np.random.default_rng(0)
    days = np.where(np.arange(28)[:, None] % 7 < 5, rng.random(24), rng.random(24) / 2)
    noise = rng.normal(0, 0.05, (28, 24))
    for kind in (np.arange(28) % 7 < 5, np.arange(28) % 7 >= 5):
        noise[kind] -= noise[kind].mean(axis=0)
    first, moved, mirrored = (
        probe(History(values.reshape(1, -1), datetime(2026, 1, 5), HOUR))
        for values in (
            days + noise,
            40 * (np.roll(days, 7, 1) + noise) + 900,
            days[:, ::-1] + noise,
        )
    )
    assert first.all()
    np.testing.assert_allclose([moved, mirrored], [first, first], atol=1e-6)


def test_the_probe_follows_a_change_of_kind():
    history = History.of(generate(2, 56))
    changed = np.r_[history.values[0, :672], history.values[1, 672:]][None]
    assert np.array_equal(probe(replace(history, values=changed)), probe(history.take(slice(1, 2))))
