"""How accurate forecasts were, for each series and over all of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NotRequired, TypedDict

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import mean_of
from celltide.core.panel import Panel
from celltide.core.wording import counted
from celltide.forecasting.forecasts import DECILES, Forecasts
from celltide.forecasting.naive import naive_forecasts
from celltide.models.history import History

BANDS = (20, 40, 60, 80, 95)
FORECASTERS = {
    "celltide": "celltide",
    "seasonal_naive": "seasonal naive",
    "last_value": "last value",
}


class Accuracy(TypedDict):
    """Means over the series that could be scored. `mase` and `by_lead` are by `FORECASTERS`."""

    cells: int  # with several counters, a cell counts once for each
    windows: int
    mase: dict[str, float]
    by_lead: dict[str, list[float | None]]
    sql: float  # the scaled quantile loss
    coverage: dict[str, float]  # by band, such as "80"
    cells_better: int  # than seasonal naive
    counters: NotRequired[dict[str, "Accuracy | None"]]  # if there are several


@dataclass(frozen=True, eq=False)
class Scores:
    """The measures of `Accuracy` with a row for each series, NaN for one that has no score."""

    mase: dict[str, Floats]
    by_lead: dict[str, Floats]
    sql: Floats
    coverage: dict[str, Floats]

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        """The rows of `parts`, one after another."""

        def join(measures: list[dict[str, Floats]]) -> dict[str, Floats]:
            return {key: np.concatenate([each[key] for each in measures]) for key in measures[0]}

        return cls(
            join([part.mase for part in parts]),
            join([part.by_lead for part in parts]),
            np.concatenate([part.sql for part in parts]),
            join([part.coverage for part in parts]),
        )

    def take(self, rows: Ints) -> "Scores":
        """Of these series alone."""

        def pick(measure: dict[str, Floats]) -> dict[str, Floats]:
            return {key: values[rows] for key, values in measure.items()}

        return Scores(pick(self.mase), pick(self.by_lead), self.sql[rows], pick(self.coverage))

    def accuracy(self, windows: int) -> Accuracy | None:
        """The means over all series, or None if none has a score."""
        scored = int(np.isfinite(self.sql).sum())
        if not scored:
            return None
        return Accuracy(
            cells=scored,
            windows=windows,
            mase={name: float(mean_of(rows, 0)) for name, rows in self.mase.items()},
            by_lead={name: _with_nulls(mean_of(rows, 0)) for name, rows in self.by_lead.items()},
            sql=float(mean_of(self.sql, 0)),
            coverage={band: float(mean_of(rows, 0)) for band, rows in self.coverage.items()},
            cells_better=int((self.mase["celltide"] < self.mase["seasonal_naive"]).sum()),
        )


def _with_nulls(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.tolist()]


def daily_change(panel: Panel, end: int) -> Floats:
    """Each series' mean absolute day-to-day change before `end`. NaN if it has none."""
    before = tuple(replace(each, values=each.values[:, :end]) for each in panel.counters)
    history = History.of(replace(panel, counters=before))
    day = max(round(history.per_day), 1)
    change = mean_of(np.abs(history.values[:, day:] - history.values[:, :-day]), 1)
    return np.where(change > 0, change, np.nan)


def known_demand(panel: Panel, positions: Ints) -> Floats:
    """What forecasts are scored against. A cell that is known to be off shows no demand."""
    truth = panel.values[:, positions]
    off = panel.known_off()
    if off is not None:
        truth[off[:, positions]] = np.nan
    return truth


def cell_scores(panel: Panel, forecasts: Forecasts, bands: Iterable[float]) -> Scores:
    """Score `forecasts` of one counter. They must hold the deciles and the edges of `bands`."""
    truth = known_demand(panel, forecasts.positions)
    scale = daily_change(panel, int(forecasts.ends[0])).astype(truth.dtype)[:, None, None]

    points = {"celltide": forecasts.at(0.5)}
    points |= naive_forecasts(panel, forecasts.ends, forecasts.horizon)
    errors = {name: np.abs(truth - point) / scale for name, point in points.items()}
    scored = ~np.isnan(errors["celltide"])

    pinball = sum(pinball_loss(truth, forecasts.at(decile), decile) for decile in DECILES.tolist())
    coverage = {}
    for band in bands:
        low, high = forecasts.at(0.5 - band / 200), forecasts.at(0.5 + band / 200)
        held = (low <= truth) & (truth <= high) & scored
        with np.errstate(invalid="ignore"):
            coverage[f"{band:.15g}"] = held.sum((1, 2)) / scored.sum((1, 2))
    return Scores(
        mase={name: mean_of(error, (1, 2)) for name, error in errors.items()},
        by_lead={name: mean_of(error, 1) for name, error in errors.items()},
        sql=mean_of(pinball / scale, (1, 2)) * 2 / len(DECILES),
        coverage=coverage,
    )


def pinball_loss(truth: Floats, forecast: Floats, quantile: float | Floats) -> Floats:
    error = truth - forecast
    return np.maximum(quantile * error, (quantile - 1) * error)


def accuracy_lines(accuracy: Accuracy | None, of: str = "") -> list[str]:
    """`accuracy` as a small table for people, or as one for each counter."""
    if not accuracy:
        return [
            f"Accuracy{of} is not scored: no cell changes from day to day before the first cutoff"
        ]
    lines = []
    if "counters" in accuracy:
        for name, own in accuracy["counters"].items():
            lines += accuracy_lines(own, f" of {name}")
        return lines
    lines.append(
        f"Accuracy{of} over {counted(accuracy['windows'], 'window')} of "
        f"{counted(accuracy['cells'], 'cell')} (lower is better):"
    )
    lines.append(f"  {'':15}{'MASE':>8}{'first lead':>12}{'last lead':>11}{'quantile loss':>15}")
    for key, name in FORECASTERS.items():
        mase = accuracy["mase"][key]
        leads = [error for error in accuracy["by_lead"][key] if error is not None]
        # For a point forecast the loss over symmetric quantiles equals the absolute error.
        sql = accuracy["sql"] if key == "celltide" else mase
        lines.append(f"  {name:15} {mase:7.3f} {leads[0]:11.3f} {leads[-1]:10.3f} {sql:14.3f}")
    held = ", ".join(f"{band}% holds {share:.0%}" for band, share in accuracy["coverage"].items())
    return [*lines, f"  Bands: {held}"]
