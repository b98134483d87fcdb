"""The numbers behind the report's smaller charts, ready for JSON."""

from typing import Any

import numpy as np

from celltide.advice.result import Advice
from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import mean_of
from celltide.core.grid import DAY, Grid
from celltide.core.panel import Panel
from celltide.forecasting.model import Model
from celltide.models.history import History
from celltide.report.fans import binned

MOST_POINTS = 336
MOST_CLUSTERS, CLUSTER_SAMPLE, SHAPE_DAYS = 6, 300, 28


def listed_numbers(values: Any) -> list[float | None]:
    return [float(f"{v:.5g}") if np.isfinite(v) else None for v in np.asarray(values, float)]


def thinned(tracks: dict[str, Any]) -> dict[str, Any]:
    """Tracks of one length, as means of `stride` entries where they are long."""
    rows = np.array(list(tracks.values()), float)
    stride = max(-(-rows.shape[1] // MOST_POINTS), 1)
    points = map(listed_numbers, binned(rows, stride))
    return dict(zip(tracks, points, strict=True)) | {"stride": stride}


def clock(grid: Grid, first: int, end: int) -> dict[str, Any]:
    """The local clock in milliseconds at `first`, and wherever it jumps before `end`."""
    times = grid.times(np.arange(first, end + 1)).dt.replace_time_zone(None).dt.epoch("ms")
    period, shown = round(grid.period.total_seconds() * 1000), times.to_numpy()
    jumps = [0, *(np.flatnonzero(np.diff(shown) != period) + 1).tolist()]
    return {"period": period, "anchors": [[first + i, int(shown[i])] for i in jumps]}


def outlook(advice: Advice) -> dict[str, Any]:
    """How many cells are asleep, and how many at risk, in each period ahead."""
    over = advice.ahead.at(1 - advice.rules.risk)[:, 0] > advice.limits.capacity[:, None]
    return thinned({"asleep": advice.asleep.sum(axis=0), "risk": over.sum(axis=0)})


def cell_clusters(panel: Panel, model: Model) -> Ints:
    known = dict(zip(model.state.sites, model.state.clusters.tolist(), strict=True))
    return np.array([known.get(site, -1) for site in panel.sites.to_list()])


def _shape(panel: Panel, cycle: int, unit: float) -> Floats:
    """The mean over cells of the load in each of `cycle` slots, as a share of the cell's peak.

    Slots are `unit` days long, and slot 0 starts on a Monday's midnight.
    """
    history = History.of(panel)
    positions = np.arange(history.values.shape[1])[-round(SHAPE_DAYS * history.per_day) :]
    slots = np.floor((history.days(positions) - 4) / unit + 1e-6).astype(int) % cycle
    recent = history.values[:, positions]
    profile = np.stack([mean_of(recent[:, slots == slot], 1) for slot in range(cycle)], axis=1)
    profile -= np.fmin(np.fmin.reduce(profile, axis=1), 0)[:, None]
    peak = np.fmax.reduce(profile, axis=1)[:, None]
    return mean_of(profile / np.where(peak > 0, peak, np.nan), 0)


def shapes(panel: Panel, clusters: Ints) -> dict[str, Any]:
    """The largest clusters' usual day, or their week if a day has under four periods."""
    per_day = DAY // panel.grid.period
    weekly = per_day < 4
    cycle = 7 if weekly else min(per_day, 48)
    labels, sizes = np.unique(clusters[clusters >= 0], return_counts=True)
    largest = np.sort(labels[np.argsort(-sizes, kind="stable")[:MOST_CLUSTERS]]).tolist() or [-1]
    lines = []
    for label in largest:
        cells = np.flatnonzero(clusters == label)
        sample = panel.take(cells[:: -(-len(cells) // CLUSTER_SAMPLE)])
        values = listed_numbers(_shape(sample, cycle, 1 if weekly else 1 / cycle))
        name = "All cells" if label < 0 else f"Cluster {label}"
        lines.append({"name": f"{name} ({len(cells):,})", "values": values})
    return {"weekly": weekly, "lines": lines, "clusters": len(labels)}


def training(model: Model) -> dict[str, Any] | None:
    """Loss, bytes and airtime in each training round."""
    rounds = [entry.as_dict() for entry in model.state.ledger if entry.stage == "train"]
    if not rounds:
        return None
    keys = ("loss", "uplink_bytes", "downlink_bytes", "airtime_s", "latency_s")
    tracks = {key: [record.get(key) for record in rounds] for key in keys}
    sizes = [size for record in rounds for size in record["uploads"].values()]
    found = {key: track for key, track in tracks.items() if any(track)}
    return (thinned(found) if found else {}) | {"upload": float(np.mean(sizes or [0]))}
