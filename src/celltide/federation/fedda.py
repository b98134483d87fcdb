"""FedDA (Zhang et al., INFOCOM 2021): shared profiles, a warm-up model and dual attention."""

from datetime import datetime, timedelta

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.federation.aggregation import Aggregate, Updates, fedatt, hierarchical
from celltide.federation.clustering import cluster
from celltide.federation.kmeans import settle
from celltide.models.architecture import Architecture, Params, Vector
from celltide.models.history import History
from celltide.models.lags import Window, scaler, z_scores
from celltide.settings import Settings

WEEKS = 7  # the last ones, at most, make a profile
WARM_UP_ROUNDS = 5
PULL = 0.2  # ρ, towards the warm-up model
# A shared vector ends with the period in days, whether the location is known, and the location.
# They are shrunk, so as to count for nothing in the distance between two vectors.
TAIL = 4
SHRUNK = 2.0**-20


def shared_profile(history: History, location: tuple[float, float] | None) -> Vector:
    """The site's z-scored means by week and time of day, z-scored again, then the tail."""
    season = Window().season(history)
    count, length = history.values.shape
    weeks = min(max(length // (7 * season), 1), WEEKS)
    # Whole days, so that the profiles of sites whose data start at different hours line up.
    into_last_day = round(float(history.days(np.array(length))) * history.per_day) % season
    ends = np.full(count, max(length - into_last_day, 0))
    values = history.window(np.arange(count), ends, weeks * 7 * season)
    z = z_scores(values, *scaler(values)).reshape(-1, weeks, 7, season)
    observations = np.count_nonzero(~np.isnan(z), axis=(0, 2))
    means = (np.nansum(z, axis=(0, 2)) / np.maximum(observations, 1)).reshape(1, -1)
    [profile] = z_scores(means, *scaler(means))
    tail = np.array([1 / history.per_day, location is not None, *(location or (0, 0))])
    return np.concatenate([profile, tail * SHRUNK]).astype(np.float32)


def cluster_profiles(vectors: Floats, settings: Settings) -> Ints:
    """K-means on the profiles, which starts from k-means on the locations if all are known."""
    profiles = vectors[:, :-TAIL]
    _, known, lon, lat = vectors[:, -TAIL:].T / SHRUNK
    labels = cluster(profiles, settings.changed(clustering="kmeans"))
    if not known.all():
        return labels
    places = np.column_stack([lon * np.cos(np.radians(lat.mean())), lat])
    by_place = settings.changed(clustering="kmeans", clusters=int(labels.max()) + 1)
    return settle(profiles, cluster(places, by_place))


def warm_up(architecture: Architecture, start: Params, vectors: Floats, seed: int) -> Params:
    """w_Q, trained centrally on the profiles. Each runs twice, so that every value has lags."""
    days = np.clip(np.median(vectors[:, -TAIL]) / SHRUNK, 1 / 86_400, 366)
    period = timedelta(seconds=round(float(days) * 86_400))
    history = History(np.tile(vectors[:, :-TAIL], 2), datetime(2001, 1, 1), period)
    rng = np.random.default_rng(seed)
    for _ in range(WARM_UP_ROUNDS):
        start = architecture.train(start, history, rng)
    return start


def _anchored(updates: Updates) -> Aggregate:
    """Attention over inputs, plus a pull to w_Q that a softmax over tensors shares out."""
    change, shares = fedatt(updates)
    to_anchor = updates.to_anchor
    if to_anchor is not None:
        distances = np.array([np.linalg.norm(to_anchor[tensor]) for tensor in updates.tensors])
        weights = np.exp(distances - distances.max())
        for tensor, weight in zip(updates.tensors, weights / weights.sum(), strict=True):
            change[tensor] += PULL * weight * to_anchor[tensor]
    return Aggregate(change, shares)


def dual_attention(updates: Updates) -> Aggregate:
    """FedDA's step: anchored attention inside each cluster, and then across the clusters."""
    return hierarchical(updates, _anchored)
