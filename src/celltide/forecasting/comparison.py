"""Whether federating pays on the user's own data, beside working alone and pooling."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, NamedTuple, TypedDict

import numpy as np
import polars as pl

from celltide.core.arrays import Floats
from celltide.core.gaps import mean_of
from celltide.core.panel import Panel
from celltide.forecasting.model import Model
from celltide.forecasting.scores import Scores
from celltide.models.catalog import base_of
from celltide.settings import Settings

WAYS = {
    "cell": "each cell alone",
    "site": "each site alone",
    "federation": "the federation",
    "pooled": "pooled data",
}
SMALLEST_GAIN = 0.005  # a smaller difference is not worth a verdict, however sure it is


class Way(TypedDict):
    """How one of the `WAYS` did. Pooling uploads the data itself."""

    sql: float
    mase: float
    coverage80: float
    uplink_bytes: int


class Comparison(TypedDict):
    """`gain` is the share by which the federation's quantile loss is below that of `best_alone`."""

    ways: dict[str, Way]
    best_alone: Literal["cell", "site"]
    gain: float
    margin: float | None  # of `gain`: two standard errors over sites. None for a single site
    gain_over_pooling: float
    verdict: Literal["pays", "unclear", "costs"]


class Trial(NamedTuple):
    scores: Scores
    uplink_bytes: int


def other_ways(model: Model, panel: Panel) -> dict[str, tuple[Settings, Panel]]:
    """The settings and the data with which to backtest each way but the federation of `model`."""
    # The other ways upload no updates, so there is nothing for these two to hide.
    keywords = model.settings.keywords()
    settings = Settings(**{k: v for k, v in keywords.items() if k not in ("secure", "epsilon")})
    alone = settings.changed(method="local")
    # A model without a prior has to learn from the cell itself.
    cell_alone = settings.changed(rounds=0) if base_of(model.architecture) else alone
    return {
        "cell": (cell_alone, replace(panel, sites=panel.ids.cast(pl.String))),
        "site": (alone, panel),
        "pooled": (settings.changed(method="pooled"), panel),
    }


def comparison_of(trials: Mapping[str, Trial], sites: pl.Series) -> Comparison:
    """From a trial of each of the `WAYS`. `sites` has the site of each series that was scored."""
    ways = {
        name: Way(
            sql=float(mean_of(trials[name].scores.sql, 0)),
            mase=float(mean_of(trials[name].scores.mase["celltide"], 0)),
            coverage80=float(mean_of(trials[name].scores.coverage["80"], 0)),
            uplink_bytes=trials[name].uplink_bytes,
        )
        for name in WAYS
    }
    best: Literal["cell", "site"] = "cell" if ways["cell"]["sql"] <= ways["site"]["sql"] else "site"
    federated = trials["federation"].scores.sql
    gain, margin = _gain(trials[best].scores.sql, federated, sites)
    verdict: Literal["pays", "unclear", "costs"] = "unclear"
    if margin is not None and abs(gain) > max(margin, SMALLEST_GAIN):
        verdict = "pays" if gain > 0 else "costs"
    over_pooling, _ = _gain(trials["pooled"].scores.sql, federated, sites)
    return Comparison(
        ways=ways,
        best_alone=best,
        gain=gain,
        margin=margin,
        gain_over_pooling=over_pooling,
        verdict=verdict,
    )


def _gain(other: Floats, federated: Floats, sites: pl.Series) -> tuple[float, float | None]:
    """The share of the `other` loss that is saved, and its margin. A site's cells err together."""
    losses = pl.DataFrame({"site": sites, "other": other, "saved": other - federated}).drop_nans()
    by_site = losses.group_by("site", maintain_order=True).sum()
    before, saved = by_site["other"].to_numpy(), by_site["saved"].to_numpy()
    if not before.sum():
        return 0.0, None
    gain = float(saved.sum() / before.sum())
    if len(by_site) < 2:
        return gain, None
    standard_error = np.std(saved - gain * before, ddof=1) / np.sqrt(len(by_site)) / before.mean()
    return gain, float(2 * standard_error)


def verdict_sentence(comparison: Comparison) -> str:
    """One sentence on whether federating pays."""
    opening = {
        "pays": "Federating pays on this data",
        "unclear": "Federating makes no clear difference on this data",
        "costs": "Federating does not pay on this data",
    }[comparison["verdict"]]
    margin = comparison["margin"]
    give_or_take = "" if margin is None else f" (give or take {margin:.1%})"
    return (
        f"{opening}: its quantile loss is {_above_or_below(comparison['gain'])} that of "
        f"{WAYS[comparison['best_alone']]}{give_or_take}, and "
        f"{_above_or_below(comparison['gain_over_pooling'])} that of pooled data."
    )


def _above_or_below(gain: float) -> str:
    return f"{abs(gain):.1%} {'above' if gain < 0 else 'below'}"


def comparison_lines(comparison: Comparison) -> list[str]:
    """`comparison` as a small table for people."""
    lines = [
        "The same backtest in four ways (lower is better):",
        f"  {'':15}{'MASE':>8}{'quantile loss':>15}{'80% holds':>11}{'bytes up':>15}",
    ]
    for name, way in comparison["ways"].items():
        lines.append(
            f"  {WAYS[name]:15} {way['mase']:7.3f} {way['sql']:14.3f} "
            f"{way['coverage80']:10.0%} {way['uplink_bytes']:14,}"
        )
    return [*lines, verdict_sentence(comparison)]
