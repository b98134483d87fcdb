"""Findings as the table that users see, with times, and what was expected and observed."""

import numpy as np
import polars as pl

from celltide.alerts.baseline import Profiles, calendar_weights
from celltide.alerts.days import Days
from celltide.alerts.detector import Detector
from celltide.alerts.findings import NETWORK, AlertKind
from celltide.alerts.loads import Loads
from celltide.core.arrays import Floats, Ints
from celltide.core.counters import Kind
from celltide.core.gaps import mean_of

_BLOCK_CELLS = 2048


def alert_table(detector: Detector, found: pl.DataFrame) -> pl.DataFrame:
    """`unique_id` is null in an alert about the whole network."""
    panel, days = detector.panel, detector.days
    of_cells = found.filter(pl.col("row") != NETWORK)
    of_network = found.filter(pl.col("row") == NETWORK)
    amounts = [*_cell_amounts(detector, of_cells), *_network_amounts(detector, of_network)]
    expected, observed = np.array(amounts, np.float64).reshape(-1, 2).T
    found = pl.concat([of_cells, of_network])
    return pl.DataFrame(
        {
            "unique_id": panel.ids.gather(of_cells["row"]).extend_constant(None, len(of_network)),
            "start": days.start_times(found["first"].to_numpy()),
            "end": days.end_times(found["end"].to_numpy()),
            "kind": found["kind"],
            "severity": found["severity"].round(2),
            "expected": pl.Series(expected, nan_to_null=True).round_sig_figs(6),
            "observed": pl.Series(observed, nan_to_null=True),
        }
    )


def _cell_amounts(detector: Detector, found: pl.DataFrame) -> list[tuple[float, float]]:
    if not len(found):
        return []
    rows, places = np.unique(found["row"].to_numpy(), return_inverse=True)
    usual, values = _usual_and_reported(detector, rows, detector.weights, detector.change)
    kind = detector.panel.counters[0].kind
    amounts = []
    for place, first, end in zip(places, found["first"], found["end"], strict=True):
        expected, observed = _during(usual[[place]], values[[place]], first, end, detector.days)
        amounts.append((_total(expected, kind), _total(observed, kind)))
    return amounts


def _network_amounts(detector: Detector, found: pl.DataFrame) -> list[tuple[float, float]]:
    if not len(found):
        return []
    days, cell_count = detector.days, len(detector.panel.ids)
    spans = found.select("first", "end").rows()
    pieces: list[list[tuple[Floats, Floats]]] = [[] for _ in spans]
    for rows in np.split(np.arange(cell_count), range(_BLOCK_CELLS, cell_count, _BLOCK_CELLS)):
        usual, values = _usual_and_reported(detector, rows, calendar_weights(days), 0.0)
        for of_alert, (first, end) in zip(pieces, spans, strict=True):
            of_alert.append(_during(usual, values, first, end, days))
    kind = detector.panel.counters[0].kind
    amounts = []
    for of_alert, alert_kind in zip(pieces, found["kind"], strict=True):
        expected, observed = np.concatenate(of_alert, axis=1)
        if alert_kind != AlertKind.MISSING:
            expected[np.isnan(observed)] = np.nan
        amounts.append((_total(expected, kind), _total(observed, kind)))
    return amounts


def _usual_and_reported(
    detector: Detector, rows: Ints, weights: Floats, change: Floats | float
) -> tuple[Floats, Floats]:
    loads = Loads.of(detector.panel.take(rows), detector.days)
    usual_logs = Profiles.of(loads.logs, detector.days).usual(weights) + change
    usual = np.where(loads.should_run, loads.scale.values(usual_logs), np.nan)
    return usual, np.where(loads.should_run, loads.values, np.nan)


def _during(
    usual: Floats, values: Floats, first: int, end: int, days: Days
) -> tuple[Floats, Floats]:
    """`[cell, period]` of an alert. What it brought about itself does not count as usual."""
    day, slot = np.divmod(np.arange(first, end), days.slots)
    first_day_with_slot = np.where(slot < slot[0], day[0] + 1, day[0])
    return usual[:, first_day_with_slot, slot], values[:, day, slot]


def _total(by_cell_and_period: Floats, kind: Kind) -> float:
    """Over the cells and periods that have values, as the kind of counter combines them."""
    by_period = mean_of(by_cell_and_period, axis=0)
    if kind.adds_over_cells:
        by_period = by_period * (~np.isnan(by_cell_and_period)).sum(axis=0)
    known = by_period[~np.isnan(by_period)]
    if not known.size:
        return np.nan
    return float(known.sum() if kind.adds_over_periods else known.mean())
