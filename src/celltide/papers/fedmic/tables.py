"""From finished runs to the numbers of each table and figure."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from celltide.papers.fedmic.protocol import SCORES, Result, Task

NAIVE = {"last-value": "Last value", "seasonal-naive": "Seasonal naive"}
FEDERATED = {"fedavg": "FedAvg", "fedatt": "FedAtt", "fedda": "FedDA", "fedmic": "FedMIC"}
METHODS = {
    **NAIVE,
    "svr": "SVR, each site alone",
    "local": "Each site alone",
    "pooled": "Pooled",
    "fedprox": "FedProx",
    **FEDERATED,
}
CLUSTERINGS = {
    "kmeans": "K-means",
    "gmm": "Gaussian mixture",
    "spectral": "Spectral",
    "mi": "Spectral on mutual information",
}
COLUMNS = [f"{score}_{unit}" for unit in ("z", "real") for score in SCORES]
CDF_POINTS = 200


class PlacedResult(NamedTuple):
    """A result where it appears: as one seed of one `row`, in one `part` of the paper."""

    series: str
    task: Task
    part: str
    row: str
    seed: int
    result: Result


def all_tables(results: list[PlacedResult]) -> dict[str, pl.DataFrame]:
    scores = _scores(results)
    methods = [each for each in results if each.part == "table1"]
    return {
        "runs": scores,
        "table1": _mean_scores(scores, "table1", "method"),
        "table2": _mean_scores(scores, "table2", "clustering"),
        "figure5": _one_cell(methods),
        "figure6": _error_cdf(methods),
        "figure7": _by_round(methods),
        "figure8": _mean_scores(scores, "figure8", "clusters"),
    }


def _scores(results: list[PlacedResult]) -> pl.DataFrame:
    rows = [
        {
            "series": each.series,
            "part": each.part,
            "row": each.row,
            "seed": each.seed,
            **each.task.scores(each.result.forecast),
            "uplink_bytes": each.result.uplink_bytes,
            "cluster_sizes": " + ".join(map(str, each.result.cluster_sizes)),
        }
        for each in results
    ]
    return pl.DataFrame(rows).fill_nan(None)


def _over_seeds(columns: list[str]) -> Iterator[pl.Expr]:
    """Each column's mean, and its sample standard deviation, which one seed leaves empty."""
    for column in columns:
        yield pl.col(column).mean()
        yield pl.col(column).std().round(12).alias(f"{column}_sd")


def _mean_scores(scores: pl.DataFrame, part: str, row_name: str) -> pl.DataFrame:
    of_part = scores.filter(part=part).rename({"row": row_name})
    return of_part.group_by("series", row_name, maintain_order=True).agg(
        *_over_seeds(COLUMNS),
        pl.col("uplink_bytes").mean().round().cast(int),
        pl.col("cluster_sizes").first(),
    )


def _one_cell(results: list[PlacedResult]) -> pl.DataFrame:
    """Figure 5: the first seed's forecasts for a random one of the best observed cells."""
    frames = []
    for series, task in {each.series: each.task for each in results}.items():
        seen = (~np.isnan(task.truth)).sum(axis=1)
        cell = int(np.random.default_rng(0).choice(np.flatnonzero(seen == seen.max())))
        columns = {
            "series": series,
            "unique_id": str(task.panel.ids[cell]),
            "ds": task.panel.grid.times(np.arange(task.split, task.panel.periods)),
            "y": task.truth[cell],
        }
        for each in results:
            if each.series == series and each.seed == 0:
                columns[each.row] = each.result.forecast[cell]
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames, how="vertical_relaxed").fill_nan(None)


def _error_cdf(results: list[PlacedResult]) -> pl.DataFrame:
    """Figure 6: quantiles of the absolute errors of all cells and seeds."""
    errors = defaultdict(list)
    for each in results:
        error = each.task.z(each.result.forecast) - each.task.z(each.task.truth)
        errors[each.series, each.row].append(np.abs(error))
    shares = np.linspace(0, 1, CDF_POINTS + 1)
    frames = []
    for (series, method), of_method in errors.items():
        quantiles = np.nanquantile(of_method, shares)
        columns = {"series": series, "method": method, "share": shares, "error_z": quantiles}
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


def _by_round(results: list[PlacedResult]) -> pl.DataFrame:
    """Figure 7. The naive methods have only round 0."""
    rows = [
        {"series": each.series, "method": each.row, "round": int(round), "r2_z": r2}
        for each in results
        if each.row in FEDERATED | NAIVE
        for round, r2 in each.result.curve.tolist()
    ]
    by_round = pl.DataFrame(rows).group_by("series", "method", "round", maintain_order=True)
    return by_round.agg(*_over_seeds(["r2_z"]))
