"""The report: one HTML file that needs no network."""

from base64 import b64encode
from collections.abc import Iterable
from datetime import datetime, timedelta
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from celltide.advice.cells import NO_COVER
from celltide.advice.result import Advice, hours, percent
from celltide.advice.sleep import spans
from celltide.data.grid import HOUR
from celltide.data.spans import format_span
from celltide.data.summary import summarise
from celltide.data.wording import counted
from celltide.data.writing import check_place
from celltide.errors import CelltideError
from celltide.evaluation import FORECASTERS, Evaluation
from celltide.files import replacing
from celltide.models.history import Floats, Ints
from celltide.report import series
from celltide.report.fans import LONGEST_NAME, Fan, pack_fans

REPORT = "report.html"
SCRIPTS = ("charts.js", "page.js", "cells.js")
TABLE_ROWS, PROBLEM_NAMES = 6, 12


def report_path(path: str | Path, inputs: Iterable[Path] = ()) -> Path:
    """Where the report goes: `path`, or report.html in it if it is a folder."""
    path = Path(path) / REPORT if Path(path).is_dir() else Path(path)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise CelltideError(f"cannot write the report to {path}: name a file that ends in .html")
    check_place(path, inputs)
    return path


def _amount(value: float) -> str:
    if not 1e-3 <= abs(value) < 1e7:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _bytes(count: float) -> str:
    power = min(int(np.log10(max(count, 1)) // 3), 3)
    return f"{_amount(count / 1000**power)} {('B', 'kB', 'MB', 'GB')[power]}"


def _when(time: datetime, form: str = "%a %H:%M") -> str:
    return time.strftime(form)


def _span(span: timedelta) -> str:
    """`span` in words, with up to two days in hours."""
    if span % HOUR:
        return format_span(span).replace("min", " min")
    if span <= 48 * HOUR or span % (24 * HOUR):
        return counted(span // HOUR, "hour")
    return counted(span.days, "day")


def _numbers(result: Advice | Evaluation, evaluation: Evaluation | None) -> dict[str, Floats]:
    """What the page shows beside each cell's fan."""
    clusters = series.cell_clusters(result.panel, result.model)
    numbers = {"cluster": np.where(clusters < 0, np.nan, clusters)}
    if evaluation:
        numbers["mase"] = evaluation.scores["mase", "celltide"]
        numbers["naive"] = evaluation.scores["mase", "seasonal_naive"]
    if isinstance(result, Advice):
        numbers["chance"] = np.full(len(clusters), np.nan)
        numbers["chance"][_congested(result)] = result.congested["peak_probability"].to_numpy()
        numbers["sleep"] = result.asleep.sum(axis=1) * (result.panel.grid.period / HOUR)
        numbers |= {"capacity": result.limits.capacity, "below": result.limits.sleep_below}
        if np.isfinite(result.cells.lon + result.cells.lat).any():
            numbers |= {"lon": result.cells.lon, "lat": result.cells.lat}
    return numbers


def _congested(advice: Advice) -> Ints:
    """The rows of the ranked cells."""
    row = {name: row for row, name in enumerate(advice.panel.ids.to_list())}
    return np.array([row[name] for name in advice.congested["unique_id"].to_list()], int)


def _order(result: Advice | Evaluation, numbers: dict[str, Floats]) -> Ints:
    """Cells by how much they need a look: congestion, then sleep; or else by name."""
    if not isinstance(result, Advice):
        return np.arange(len(result.panel.ids))
    rank = np.full(len(result.panel.ids), np.inf)
    rank[_congested(result)] = np.arange(len(result.congested))
    return np.lexsort((-numbers["sleep"], rank))


def _sleepers(advice: Advice, slept: Floats) -> list[dict[str, Any]]:
    rows = []
    for cell in np.argsort(-slept, kind="stable")[: min(TABLE_ROWS, np.count_nonzero(slept))]:
        _, starts, ends = spans(advice.asleep[[cell]])
        longest = (ends - starts).argmax()
        edges = advice.panel.periods + np.array([starts[longest], ends[longest]])
        start, end = advice.panel.grid.times(edges)
        cover = int(advice.limits.cover[cell])
        rows.append(
            {"name": advice.panel.ids[int(cell)], "start": start, "end": end}
            | {"more": len(starts) - 1, "hours": slept[cell]}
            | {"cover": advice.panel.ids[cover] if cover >= 0 else None}
        )
    return rows


def _content(result: Advice | Evaluation) -> dict[str, Any]:
    """The template's variables. `charts` is what its script gets."""
    advice = result if isinstance(result, Advice) else None
    evaluation = result.evaluation if isinstance(result, Advice) else result
    panel, fans = result.panel, []
    if evaluation:
        advised = advice.record.asleep[:, -1] if advice and advice.record else None
        fans.append(Fan("backtest", evaluation.forecasts, advised))
    if advice:
        fans.append(Fan("forecast", advice.ahead, advice.asleep))
    numbers, horizon = _numbers(result, evaluation), fans[0].forecasts.horizon
    cover = advice.limits.cover if advice else np.full(len(panel.ids), NO_COVER)
    packed, shown = pack_fans(panel, fans, numbers, cover, _order(result, numbers))
    accuracy = evaluation.accuracy if evaluation else None
    charts = {
        "cells": packed,
        "now": panel.periods,
        "clock": series.clock(panel.grid, packed["first"], fans[-1].start + horizon),
        "limit": advice and advice.limit_name,
        "outlook": advice and series.outlook(advice),
        "leads": accuracy and series.thinned(accuracy["by_lead"]),
        "coverage": accuracy and accuracy["coverage"],
        "shapes": series.shapes(panel, series.cell_clusters(panel, result.model)),
        "training": series.training(result.model),
    }
    first, last, ahead = panel.grid.times([0, panel.periods - 1, panel.periods])
    return {
        "charts": charts,
        "data": summarise(panel),
        "times": {"first": first, "last": last, "ahead": ahead},
        "period": panel.grid.period,
        "horizon": horizon * panel.grid.period,
        "model": result.model.summary(),
        "accuracy": accuracy,
        "windows": len(evaluation.forecasts.ends) if evaluation else 0,
        "advice": advice,
        "summary": advice and advice.summary,
        "congested": advice.congested.head(TABLE_ROWS).to_dicts() if advice else [],
        "sleepers": _sleepers(advice, numbers["sleep"]) if advice else [],
        "shown": len(shown),
        "mapped": "lon" in numbers,
    }


def render(result: Advice | Evaluation, title: str = "", generated: bool = False) -> str:
    """The page. Its security policy lets only its own script run, and lets nothing load."""
    pages = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"allow_nan": False}
    pages.filters |= {"amount": _amount, "bytes": _bytes, "when": _when, "span": _span}
    pages.filters |= {"percent": percent, "hours": hours, "counted": counted}
    pages.globals["longest_name"] = LONGEST_NAME
    assets = files(__package__) / "assets"
    script = "".join((assets / name).read_text("utf-8") for name in SCRIPTS)
    return pages.get_template("page.html").render(
        _content(result),
        title=title,
        generated=generated,
        version=version("celltide"),
        forecasters=FORECASTERS,
        problem_names=PROBLEM_NAMES,
        style=Markup((assets / "page.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def write_page(page: str, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(page.encode(errors="replace"))


def write_report(
    result: Advice | Evaluation, path: str | Path, *, title: str = "", generated: bool = False
) -> Path:
    """Write the report on what `celltide.advise` or `celltide.evaluate` gave; return its path."""
    write_page(render(result, title, generated), path := report_path(path))
    return path
