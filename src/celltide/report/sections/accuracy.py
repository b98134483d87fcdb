"""A backtest: how large the errors were, and how often the bands held."""

from dataclasses import replace

import numpy as np

from celltide.core.grid import Grid
from celltide.core.spans import format_span
from celltide.core.wording import counted
from celltide.forecasting.evaluation import Evaluation
from celltide.forecasting.forecasts import FAN, Forecasts
from celltide.forecasting.scores import FORECASTERS, Accuracy, Scores
from celltide.report.cards import (
    Bar,
    Card,
    Chart,
    Colour,
    Column,
    Figure,
    Section,
    Series,
    Strong,
    Table,
    Text,
)
from celltide.report.sections import comparison, federation, problems
from celltide.report.thinning import stride_for, thinned
from celltide.report.views import Chapter, Fact, Fan, View
from celltide.report.wording import duration, percent, score

NOT_SCORED = "Accuracy is not scored: no cell changes from day to day before the first cutoff."
COLOURS: dict[str, Colour] = {"celltide": "good", "seasonal_naive": "gold", "last_value": "rival"}


def chapter(evaluation: Evaluation) -> Chapter:
    panel, accuracy = evaluation.panel, evaluation.accuracy
    views = [view_of(evaluation.only(counter)) for counter in panel.names]
    figures: list[Card] = []
    if accuracy:
        figures.append(_error_figure(accuracy))
        figures += [_bands_figure(accuracy), _cells_figure(accuracy, len(evaluation.scores.sql))]
    windows = counted(len(evaluation.forecasts.ends), "forecast")
    horizon = duration(evaluation.forecasts.horizon * panel.grid.period)
    answer = Section(
        "backtest",
        "Backtest",
        _headline(evaluation),
        [figures],
        lead=f"{windows} of {horizon} for each cell, each from what was known at its cutoff.",
        notes=[*problems.stale_notes(panel), *([] if accuracy else [NOT_SCORED])],
    )
    appendices = [*trust(evaluation), federation.section(panel, evaluation.model)]
    appendices.append(problems.section(panel))
    return Chapter("backtest", panel, [answer, *comparison.sections(evaluation)], views, appendices)


def view_of(evaluation: Evaluation) -> View:
    """Of the backtest of one counter."""
    panel, counter = evaluation.panel, evaluation.panel.names[0]
    facts = [problems.stale_fact(panel), *score_facts(evaluation.scores, tagged=True)]
    facts.append(federation.cluster_fact(panel, evaluation.model))
    fans = [last_fan("backtest", evaluation.forecasts)]
    return View(counter, counter, panel.ids, panel.grid, panel.values, fans, facts=facts)


def last_fan(name: str, forecasts: Forecasts) -> Fan:
    return Fan(name, int(forecasts.ends[-1]), forecasts.only(FAN).values[:, -1])


def score_facts(scores: Scores, tagged: bool = False) -> list[Fact]:
    ours = scores.mase["celltide"]
    naive = scores.mase["seasonal_naive"]
    tag = "{}" if tagged else None
    return [
        Fact(ours, "score", sentence="MASE {}", tag=tag, order="Largest error first"),
        Fact(naive, "score", sentence="seasonal naive {}"),
    ]


def _gain_over_naive(accuracy: Accuracy, better: str, worse: str) -> Strong | None:
    """Such as "42% smaller". None if seasonal naive made no error."""
    if not accuracy["mase"]["seasonal_naive"]:
        return None
    gain = 1 - accuracy["mase"]["celltide"] / accuracy["mase"]["seasonal_naive"]
    if gain > 0:
        return Strong(f"{percent(gain)} {better}", "good")
    return Strong(f"{percent(abs(gain))} {worse}", "risk")


def gain_figure(accuracy: Accuracy) -> Figure:
    """For a page whose title is not already the gain over seasonal naive."""
    figure, gain = _error_figure(accuracy), _gain_over_naive(accuracy, "less", "more")
    return replace(figure, headline=[gain, " than seasonal naive"]) if gain else figure


def _error_figure(accuracy: Accuracy) -> Figure:
    errors = {name: accuracy["mase"][key] for key, name in FORECASTERS.items()}
    return Figure(
        "Forecast error",
        [Strong(score(errors["celltide"]), "good"), " of the usual day-to-day change"],
        caption=f"Scaled error (MASE) at {counted(accuracy['windows'], 'past cutoff')}",
        bars=[Bar(name, error, score(error)) for name, error in errors.items()],
    )


def trust(evaluation: Evaluation) -> list[Section]:
    """The section on errors and bands, if the backtest could be scored."""
    if not evaluation.accuracy:
        return []
    charts = [
        _leads_chart(evaluation.accuracy, evaluation.panel.grid),
        _calibration_chart(evaluation.accuracy),
    ]
    by_counter = [_counters_table(evaluation.accuracy)] if "counters" in evaluation.accuracy else []
    return [Section("accuracy", "Accuracy", "How far to trust it", [by_counter, charts])]


def _counters_table(accuracy: Accuracy) -> Table:
    scored = {name: own for name, own in accuracy["counters"].items() if own}
    columns = [Column("Counter", list(scored))]
    for key, name in FORECASTERS.items():
        errors = [score(own["mase"][key]) for own in scored.values()]
        columns.append(Column(f"MASE of {name}", errors, numeric=True))
    held = [percent(own["coverage"]["80"]) for own in scored.values()]
    columns.append(Column("The 80% band held", held, numeric=True))
    footnote = "All other figures on accuracy pool the counters, and count a cell once for each."
    return Table("counters", "Each counter", columns, footnote)


def _headline(evaluation: Evaluation) -> Text:
    gain = evaluation.accuracy and _gain_over_naive(evaluation.accuracy, "smaller", "larger")
    if not gain:
        return f"Forecasts for {counted(len(evaluation.panel.ids), 'cell')}"
    return ["Forecast errors are ", gain, " than seasonal naive's"]


def _bands_figure(accuracy: Accuracy) -> Figure:
    # For a point forecast the quantile loss equals the absolute error.
    losses = {"celltide": accuracy["sql"], "seasonal naive": accuracy["mase"]["seasonal_naive"]}
    return Figure(
        "Bands",
        [Strong(percent(accuracy["coverage"]["80"]), "good"), " of loads fell in the 80% band"],
        caption="Scaled quantile loss over the nine deciles",
        bars=[Bar(name, loss, score(loss)) for name, loss in losses.items()],
    )


def _cells_figure(accuracy: Accuracy, cells: int) -> Figure:
    scored, better = accuracy["cells"], accuracy["cells_better"]
    caption = "By MASE"
    if scored < cells:
        caption += f"; {counted(cells - scored, 'cell')} could not be scored"
    counts = {"better": better, "no better": scored - better}
    return Figure(
        "Cell by cell",
        [Strong(f"{better:,} of {scored:,}", "good"), " beat seasonal naive"],
        caption=caption,
        bars=[Bar(name, count, f"{count:,}") for name, count in counts.items()],
    )


def _leads_chart(accuracy: Accuracy, grid: Grid) -> Chart:
    errors = accuracy["by_lead"]
    leads = np.arange(1, len(errors["celltide"]) + 1)
    return Chart(
        "leads",
        "Error by lead time",
        "MASE: 1 is a cell's usual change from one day to the next. Lower is better.",
        [format_span(int(lead) * grid.period) for lead in leads[:: stride_for(len(leads))]],
        [Series(name, COLOURS[key], thinned(errors[key])) for key, name in FORECASTERS.items()],
        point="{} ahead",
        unit="score",
    )


def _calibration_chart(accuracy: Accuracy) -> Chart:
    bands = sorted(accuracy["coverage"], key=float)
    promised = [float(band) / 100 for band in bands]
    held = [accuracy["coverage"][band] for band in bands]
    return Chart(
        "calibration",
        "Calibration",
        "How often each band held the real load. Under the diagonal it is too narrow.",
        [f"{band}%" for band in bands],
        [Series("as promised", "rival", promised, "guide"), Series("held", "good", held, "dots")],
        x=promised,
        point="The {} band",
        unit="percent",
    )
