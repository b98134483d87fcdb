"""A backtest of the totals of sites, regions or the whole network."""

from dataclasses import replace

import numpy as np

from celltide.core.gaps import mean_of
from celltide.core.wording import counted
from celltide.forecasting.evaluation import Evaluation
from celltide.report.cards import CellLink, Column, Section, Strong, Table, Text
from celltide.report.sections import accuracy, comparison
from celltide.report.views import Chapter, view_label
from celltide.report.wording import amount, duration, percent, score

LISTED = 10


def chapter(evaluation: Evaluation) -> Chapter:
    panel, scores = evaluation.panel, evaluation.accuracy
    views, tables = [], []
    for counter in panel.names:
        own, label = evaluation.only(counter), view_label("totals", counter, panel)
        views.append(replace(accuracy.view_of(own), label=label, history_name="real total"))
        tables.append(_table(own, label))

    title: Text = f"Totals by {evaluation.group_by}"
    if scores:
        held = Strong(percent(scores["coverage"]["80"]), "good")
        title = [f"{title}: the 80% band held ", held, " of them"]
    windows = counted(len(evaluation.forecasts.ends), "forecast")
    horizon = duration(evaluation.forecasts.horizon * panel.grid.period)
    section = Section(
        "totals",
        "Totals",
        title,
        [[table] for table in tables],
        lead=f"{windows} of {horizon} for {counted(len(panel.ids), 'group')}, each made of its "
        "cells' forecasts. The bands allow for cells that move together.",
        notes=[] if scores else [accuracy.NOT_SCORED],
    )
    sections = [section, *comparison.sections(evaluation)]
    return Chapter("totals", panel, sections, views, accuracy.trust(evaluation), noun="group")


def _table(evaluation: Evaluation, label: str) -> Table:
    """The largest groups of one counter."""
    panel, forecasts, scores = evaluation.panel, evaluation.forecasts, evaluation.scores
    truth = panel.values[:, forecasts.positions]
    middle = forecasts.at(0.5) if forecasts.means is None else forecasts.means
    real = mean_of(truth, (1, 2))
    forecast = mean_of(np.where(np.isnan(truth), np.nan, middle), (1, 2))
    rows = np.argsort(-real, kind="stable")[:LISTED]
    columns = [
        Column("Group", [CellLink(name, label) for name in panel.ids.gather(rows)]),
        Column("Real, per period", [amount(each) for each in real[rows]], numeric=True),
        Column("Forecast", [amount(each) for each in forecast[rows]], numeric=True),
        Column("MASE", [score(each) for each in scores.mase["celltide"][rows]], numeric=True),
        Column("Seasonal naive", list(map(score, scores.mase["seasonal_naive"][rows])), True),
        Column("80% band held", list(map(percent, scores.coverage["80"][rows])), numeric=True),
    ]
    count = len(panel.ids)
    footnote = f"The largest {len(rows)} of {count:,} groups." if count > len(rows) else ""
    return Table(f"groups-{panel.names[0]}", label[0].upper() + label[1:], columns, footnote)
