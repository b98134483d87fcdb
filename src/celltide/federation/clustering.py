"""Grouping sites by their pilot vectors: FedMIC's Algorithm 2, and its rivals in Table 2."""

from collections.abc import Callable

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.threads import one_blas_thread
from celltide.federation.kmeans import centres_of, kmeans, nearest, settle
from celltide.settings import Settings

__all__ = ["Clusterer", "cluster", "eigengap", "laplacian", "mutual_information", "nearest"]

Clusterer = Callable[[Floats, Settings], Ints]

LANDMARKS = 400  # sites that are compared in pairs; the others join the nearest cluster
NEIGHBOUR_SHARE = 0.2  # of all sites, those that a site is linked to
FEWEST_NEIGHBOURS = 4
MOST_CLUSTERS = 8  # that `auto` chooses
SMALLEST_CLUSTER = 3  # sites on average, for `auto`
MIXTURE_AXES = 8  # the principal axes on which a mixture is fitted


def mutual_information(vectors: Floats) -> Floats:
    """Eq. 2 between all pairs of rows, with ρ as their correlation, and a zero diagonal."""
    unit = vectors - vectors.mean(axis=1, keepdims=True, dtype=np.float64)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True) + 1e-300
    squared_correlation = np.minimum((unit @ unit.T) ** 2, 1 - 1e-12)
    information = -0.5 * np.log1p(-squared_correlation)
    np.fill_diagonal(information, 0)
    return information


def _principal(vectors: Floats) -> Floats:
    """The rows on their principal axes, widest first, which keeps their distances."""
    centred = vectors - vectors.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(centred @ centred.T)  # the widest comes last
    kept = variances > 1e-10 * variances[-1]
    kept[-1] = True
    points = axes[:, kept] * np.sqrt(np.maximum(variances[kept], 0))
    return points[:, ::-1]


def _gaussian(vectors: Floats) -> Floats:
    """The usual affinity of spectral clustering, with the mean squared distance as its width."""
    points = _principal(vectors)
    lengths = np.square(points).sum(axis=1)
    squares = np.maximum(lengths[:, None] + lengths - 2 * points @ points.T, 0)
    affinity = np.exp(-squares / (squares.mean() + 1e-300))
    np.fill_diagonal(affinity, 0)
    return affinity


def laplacian(affinity: Floats, kind: str) -> Floats:
    """The paper's `plain` D - W, or I - D^-½ W D^-½ on the links to each site's closest fifth."""
    if kind == "plain":
        return np.diag(affinity.sum(axis=1)) - affinity
    count = min(max(int(NEIGHBOUR_SHARE * len(affinity)), FEWEST_NEIGHBOURS), len(affinity))
    weakest_link = np.sort(affinity, axis=1)[:, -count, None]
    links = np.where(affinity >= weakest_link, affinity, 0)
    links = links + links.T
    root_degree = np.sqrt(links.sum(axis=1)) + 1e-150
    return np.eye(len(links)) - links / root_degree / root_degree[:, None]


def eigengap(affinity: Floats) -> int:
    """The number of eigenvalues before the widest gap among the smallest."""
    most = min(MOST_CLUSTERS, len(affinity) // SMALLEST_CLUSTER)
    if most <= 1:
        return 1
    smallest = np.linalg.eigvalsh(laplacian(affinity, "normalised"))[: most + 1]
    return int(np.diff(smallest).argmax()) + 1


def _spectral(affinity: Floats, kind: str, count: int, rng: np.random.Generator) -> Ints:
    """Algorithm 2, lines 4-8."""
    rows = np.linalg.eigh(laplacian(affinity, kind)).eigenvectors[:, :count]
    if kind == "normalised":
        rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
    return kmeans(rows, count, rng)


def _mixture(points: Floats, start: Ints) -> Ints:
    """The labels of a Gaussian mixture whose means begin at those of the clusters in `start`."""
    from sklearn.mixture import GaussianMixture

    points = points[:, :MIXTURE_AXES] / (points.std() + 1e-300)
    means = centres_of(points, start)
    if len(means) == 1:
        return start
    mixture = GaussianMixture(
        len(means),
        covariance_type="diag",
        reg_covar=1e-3,
        max_iter=1000,
        means_init=means,
        random_state=0,
    )
    return mixture.fit_predict(points)


def _landmark_labels(vectors: Floats, settings: Settings, rng: np.random.Generator) -> Ints:
    affinity = mutual_information(vectors) if settings.clustering == "mi" else _gaussian(vectors)
    count = eigengap(affinity) if settings.clusters == "auto" else int(settings.clusters)
    if settings.clustering in ("mi", "spectral"):
        return _spectral(affinity, settings.laplacian, count, rng)
    points = _principal(vectors)
    labels = kmeans(points.round(12), count, rng)
    return _mixture(points, labels) if settings.clustering == "gmm" else labels


def cluster(vectors: Floats, settings: Settings) -> Ints:
    """A label from 0 up for each row, in time and memory that grow linearly with the rows.

    K-means and the normalised Laplacian end with every row in the cluster that `nearest` gives.
    """
    rng = np.random.default_rng(settings.seed)
    landmarks = np.sort(rng.permutation(len(vectors))[:LANDMARKS])
    spectral = settings.clustering in ("mi", "spectral")
    settles = settings.clustering == "kmeans" or (spectral and settings.laplacian == "normalised")
    with one_blas_thread():
        found = _landmark_labels(vectors[landmarks], settings, rng)
        labels = nearest(vectors, centres_of(vectors[landmarks], found))
        labels[landmarks] = np.unique(found, return_inverse=True)[1]
        if settles:
            labels = settle(vectors, labels)
    return np.unique(labels, return_inverse=True)[1]
