"""The alerts of all counters of a panel, ranked."""

from typing import NamedTuple

import polars as pl

from celltide.alerts.days import Days
from celltide.alerts.detector import Detector
from celltide.alerts.table import alert_table
from celltide.core.panel import Panel
from celltide.forecasting.model import Model


class Found(NamedTuple):
    """The `table` of alerts, and how many cells were judged for drops and surges."""

    table: pl.DataFrame
    judged_cells: int


def find_alerts(panel: Panel, model: Model, listed_periods: int, false_alarms: float) -> Found:
    """Alerts about the whole network come first, and then the most severe."""
    days = Days.ending_at(panel.grid, panel.periods, listed_periods, model.calendar)
    tables, judged_ids = [], []
    for name in panel.names:
        counter = panel.only(name)
        # The rate is that of cells, each of which has a chance with every counter.
        detector = Detector.fit(counter, days, model, false_alarms / len(panel.names))
        found, judged = detector.find()
        table = alert_table(detector, found)
        if len(panel.names) > 1:
            table = table.insert_column(1, pl.lit(name).alias("counter"))
        tables.append(table)
        judged_ids.append(counter.ids.filter(judged))
    order = [pl.col("unique_id").is_not_null(), -pl.col("severity"), "unique_id", "start", "kind"]
    ranked = pl.concat(tables).sort(order, maintain_order=True)
    return Found(ranked, pl.concat(judged_ids).n_unique())
