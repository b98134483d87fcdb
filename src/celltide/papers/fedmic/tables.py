"""From finished runs to the numbers of each table and figure."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from celltide.core.spans import format_span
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


class Run(NamedTuple):
    """One seed of one `row` in one `part` of the paper."""

    series: str
    task: Task
    part: str
    row: str
    seed: int
    result: Result


def _scores(runs: list[Run]) -> pl.DataFrame:
    rows = [
        {"series": run.series, "part": run.part, "row": run.row, "seed": run.seed}
        | run.task.scores(run.result.forecast)
        | {
            "uplink_bytes": int(run.result.uplink_bytes[0]),
            "cluster_sizes": " + ".join(map(str, run.result.cluster_sizes)),
        }
        for run in runs
    ]
    return pl.DataFrame(rows).fill_nan(None)


def _over_seeds(table: pl.DataFrame, keys: list[str], columns: list[str], *more: Any) -> Any:
    """Means and sample standard deviations, which one seed leaves empty."""
    pairs = [(pl.col(c).mean(), pl.col(c).std().round(12).alias(f"{c}_sd")) for c in columns]
    return table.group_by(keys, maintain_order=True).agg(*sum(pairs, ()), *more)


def _summary(scores: pl.DataFrame, part: str, row: str) -> pl.DataFrame:
    more = pl.col("uplink_bytes").mean().round().cast(int), pl.col("cluster_sizes").first()
    chosen = scores.filter(part=part).rename({"row": row})
    return _over_seeds(chosen, ["series", row], COLUMNS, *more)


def _one_cell(runs: list[Run]) -> pl.DataFrame:
    """Figure 5: the first seed's forecasts for a random one of the best observed cells."""
    frames = []
    for series, task in {run.series: run.task for run in runs}.items():
        seen = (~np.isnan(task.truth)).sum(axis=1)
        cell = int(np.random.default_rng(0).choice(np.flatnonzero(seen == seen.max())))
        table = {
            "series": series,
            "unique_id": str(task.panel.ids[cell]),
            "ds": task.panel.grid.times(np.arange(task.split, task.panel.periods)),
            "y": task.truth[cell],
        }
        own = (run for run in runs if run.series == series and run.seed == 0)
        frames.append(pl.DataFrame(table | {run.row: run.result.forecast[cell] for run in own}))
    return pl.concat(frames, how="vertical_relaxed").fill_nan(None)


def _error_cdf(runs: list[Run]) -> pl.DataFrame:
    """Figure 6: quantiles of the absolute errors of all cells and seeds."""
    errors: dict[tuple[str, str], list[np.ndarray]] = {}
    for run in runs:
        error = np.abs(run.task.z(run.result.forecast) - run.task.z(run.task.truth))
        errors.setdefault((run.series, run.row), []).append(error)
    share = np.linspace(0, 1, CDF_POINTS + 1)
    return pl.concat(
        pl.DataFrame(
            {"series": s, "method": m, "share": share, "error_z": np.nanquantile(found, share)}
        )
        for (s, m), found in errors.items()
    )


def _by_round(runs: list[Run]) -> pl.DataFrame:
    """Figure 7. The naive methods have only round 0."""
    rows = [
        {"series": run.series, "method": run.row, "round": int(round), "r2_z": r2}
        for run in runs
        if run.row in FEDERATED | NAIVE
        for round, r2 in run.result.curve.tolist()
    ]
    return _over_seeds(pl.DataFrame(rows), ["series", "method", "round"], ["r2_z"])


def all_tables(runs: list[Run]) -> dict[str, pl.DataFrame]:
    scores, methods = _scores(runs), [run for run in runs if run.part == "table1"]
    return {
        "runs": scores,
        "table1": _summary(scores, "table1", "method"),
        "table2": _summary(scores, "table2", "clustering"),
        "figure5": _one_cell(methods),
        "figure6": _error_cdf(methods),
        "figure7": _by_round(methods),
        "figure8": _summary(scores, "figure8", "clusters"),
    }


def verdict(fedmic: Mapping[str, Any], fedavg: Mapping[str, Any]) -> str:
    """Whether two rows of Table 1 differ by more than the larger of their spreads."""
    gap = fedmic["mse_z"] - fedavg["mse_z"]
    said = f"FedMIC's MSE is {abs(gap):.4f} {'below' if gap < 0 else 'above'} FedAvg's"
    if fedmic["mse_z_sd"] is None:
        return f"{said}; one seed cannot tell whether that is chance."
    spread = max(fedmic["mse_z_sd"], fedavg["mse_z_sd"])
    beyond = "more than" if abs(gap) > spread else "within"
    return f"{said}, which is {beyond} the spread over seeds ({spread:.4f})."


def _entry(row: Mapping[str, Any], column: str) -> str:
    if row[column] is None:
        return ""
    mean, sd = row[column], row[f"{column}_sd"]
    digits = int(np.floor(np.log10(abs(mean) or 1)))  # four are shown
    form = f",.{max(3 - digits, 0)}f" if -5 < digits < 9 else ".3e"
    return f"{mean:{form}}" + (f" ± {sd:{form}}" if sd else "")


def _lines(table: pl.DataFrame, key: str, last: str, title: str) -> list[str]:
    head = [key.title(), "MSE, z", "MAE, z", "R², z", "MSE", "MAE", "R²", title]
    rows = [head, ["---"] * len(head)]
    for row in table.iter_rows(named=True):
        end = f"{row[last]:,}" if last == "uplink_bytes" else row[last]
        rows.append([(METHODS | CLUSTERINGS)[row[key]], *(_entry(row, c) for c in COLUMNS), end])
    return [f"| {' | '.join(row)} |" for row in rows]


def markdown(found: Mapping[str, pl.DataFrame], series: Mapping[str, Task], seeds: int) -> str:
    lines = []
    for name, task in series.items():
        first, second = (found[table].filter(series=name) for table in ("table1", "table2"))
        by_method = {row["method"]: row for row in first.iter_rows(named=True)}
        lines += [
            f"## {name}\n",
            f"{len(task.panel.ids)} cells; {task.split} periods of "
            f"{format_span(task.panel.grid.period)} to train on and {task.truth.shape[1]} to test, "
            f"one step ahead. Mean ± standard deviation over {seeds} seed{'s' * (seeds > 1)}.\n",
            "Table 1: methods\n",
            *_lines(first, "method", "uplink_bytes", "Uplink bytes"),
            f"\n{verdict(by_method['fedmic'], by_method['fedavg'])}\n",
            "Table 2: clusterings in FedMIC\n",
            *_lines(second, "clustering", "cluster_sizes", "Cluster sizes, first seed"),
            "",
        ]
    return "\n".join(lines)
