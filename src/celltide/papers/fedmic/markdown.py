"""Tables 1 and 2 as Markdown."""

from collections.abc import Mapping
from math import floor, log10
from typing import Any

import polars as pl

from celltide.core.spans import format_span
from celltide.core.wording import counted
from celltide.papers.fedmic.protocol import Task
from celltide.papers.fedmic.tables import CLUSTERINGS, COLUMNS, METHODS

_HEADINGS = ("MSE, z", "MAE, z", "R², z", "MSE", "MAE", "R²")  # of `COLUMNS`


def markdown(tables: Mapping[str, pl.DataFrame], series: Mapping[str, Task], seeds: int) -> str:
    lines = []
    for name, task in series.items():
        methods = tables["table1"].filter(series=name).rows(named=True)
        clusterings = tables["table2"].filter(series=name).rows(named=True)
        by_method = {row["method"]: row for row in methods}
        lines += [
            f"## {name}\n",
            f"{len(task.panel.ids)} cells; {task.split} periods of "
            f"{format_span(task.panel.grid.period)} to train on and {task.truth.shape[1]} to test, "
            f"one step ahead. Mean ± standard deviation over {counted(seeds, 'seed')}.\n",
            "Table 1: methods\n",
            *_head("Method", "Uplink bytes"),
            *(_row(row["method"], row, f"{row['uplink_bytes']:,}") for row in methods),
            f"\n{verdict(by_method['fedmic'], by_method['fedavg'])}\n",
            "Table 2: clusterings in FedMIC\n",
            *_head("Clustering", "Cluster sizes, first seed"),
            *(_row(row["clustering"], row, row["cluster_sizes"]) for row in clusterings),
            "",
        ]
    return "\n".join(lines)


def verdict(fedmic: Mapping[str, Any], fedavg: Mapping[str, Any]) -> str:
    """Whether two rows of Table 1 differ by more than the larger of their spreads."""
    gap = fedmic["mse_z"] - fedavg["mse_z"]
    said = f"FedMIC's MSE is {abs(gap):.4f} {'below' if gap < 0 else 'above'} FedAvg's"
    if fedmic["mse_z_sd"] is None:
        return f"{said}; one seed cannot tell whether that is chance."
    spread = max(fedmic["mse_z_sd"], fedavg["mse_z_sd"])
    beyond = "more than" if abs(gap) > spread else "within"
    return f"{said}, which is {beyond} the spread over seeds ({spread:.4f})."


def _head(first: str, last: str) -> list[str]:
    headings = [first, *_HEADINGS, last]
    return [_line(headings), _line(["---"] * len(headings))]


def _row(name: str, scores: Mapping[str, Any], last: str) -> str:
    entries = [_entry(scores[column], scores[f"{column}_sd"]) for column in COLUMNS]
    return _line([(METHODS | CLUSTERINGS)[name], *entries, last])


def _line(entries: list[str]) -> str:
    return f"| {' | '.join(entries)} |"


def _entry(mean: float | None, deviation: float | None) -> str:
    """The mean to four digits, and the deviation to as many places."""
    if mean is None:
        return ""
    exponent = floor(log10(abs(mean) or 1))
    form = f",.{max(3 - exponent, 0)}f" if -5 < exponent < 9 else ".3e"
    return f"{mean:{form}} ± {deviation:{form}}" if deviation else f"{mean:{form}}"
