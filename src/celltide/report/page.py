"""The report: one HTML file that needs no network."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from celltide.advice.result import Advice
from celltide.alerts.result import Alerts
from celltide.capacity.result import CapacityPlan
from celltide.core.errors import CelltideError
from celltide.core.files import write_bytes
from celltide.core.panel import Panel
from celltide.core.spans import format_span
from celltide.core.wording import counted
from celltide.forecasting.evaluation import Evaluation
from celltide.io.writing import Place, check_place
from celltide.report.cards import Chart, Section
from celltide.report.packing import pack
from celltide.report.sections import accuracy, advice, alerts, capacity, totals
from celltide.report.views import Chapter, View

REPORT = "report.html"
# Each uses only those before it while it loads.
SCRIPTS = (
    *("elements", "numbers", "clock", "chart", "cursor"),
    *("views", "detail", "finder", "map", "main"),
)

Result = Advice | Alerts | CapacityPlan | Evaluation

CHAPTERS: dict[type, Callable[[Any], Chapter]] = {
    Advice: advice.chapter,
    CapacityPlan: capacity.chapter,
    Alerts: alerts.chapter,
    Evaluation: lambda each: (totals if each.group_by else accuracy).chapter(each),
}


def write_report(
    result: Result | Sequence[Result], path: str | Path, *, title: str = "", generated: bool = False
) -> Path:
    """Write a report, as one HTML file that opens offline, and return its path.

    Args:
        result: What `evaluate`, `advise`, `alerts` or `capacity` gave, or a list of such results.
            The first heads the page.
        path: The .html file, or a folder to write report.html in.
        title: Shown at the top, such as the region's name.
        generated: Marks the traffic as generated, not measured.

    Example:
        >>> celltide.write_report(celltide.advise("traffic.csv"), "report.html", title="North")
    """
    path = report_path(path)
    write_page(render(result, title, generated), path)
    return path


def report_path(path: str | Path, inputs: Iterable[Place] = ()) -> Path:
    """Where the report goes: `path`, or report.html in it if it is a folder."""
    path = Path(path) / REPORT if Path(path).is_dir() else Path(path)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise CelltideError(f"cannot write the report to {path}: name a file that ends in .html")
    check_place(path, inputs)
    return path


def write_page(page: str, path: Path) -> None:
    write_bytes(path, page.encode(errors="replace"))


def chapter_on(result: Result) -> Chapter:
    if type(result) not in CHAPTERS:
        kinds = ", ".join(kind.__name__ for kind in CHAPTERS)
        raise CelltideError(f"there is no report on a {type(result).__name__}, only on: {kinds}")
    return CHAPTERS[type(result)](result)


def render(result: Result | Sequence[Result], title: str = "", generated: bool = False) -> str:
    """The page. Its security policy lets only its own script run, and lets nothing load."""
    results = result if isinstance(result, Sequence) else [result]
    chapters = [chapter_on(each) for each in results]
    sections = _sections(chapters)
    if not sections or len({section.id for section in sections}) < len(sections):
        raise CelltideError("a report takes one or more results, each of another kind")
    noun = chapters[0].noun
    cards = [card for section in sections for row in section.rows for card in row]
    cells = pack(_views(chapters))
    left_out = _left_out(len(cells["names"]), cells["total"])
    cells["noun"] = noun
    cells["plural"] = " and ".join(dict.fromkeys(f"{chapter.noun}s" for chapter in chapters))
    data = {"cells": cells, "charts": [card for card in cards if isinstance(card, Chart)]}

    assets = files(__package__) / "assets"
    sources = [(assets / "scripts" / f"{name}.js").read_text("utf-8") for name in SCRIPTS]
    script = "\n".join(['"use strict";', *sources])
    contents = {"cells": f"Each {noun}"} | {section.id: section.name for section in sections[1:]}
    page = _templates().get_template("page.html")
    return page.render(
        subject=chapters[0].subject if len(chapters) == 1 else "report",
        title=title,
        generated=generated,
        source=_source(chapters[0].panel, noun),
        noun=noun,
        contents=contents,
        sections=sections,
        left_out=left_out,
        data=data,
        version=version("celltide"),
        style=Markup((assets / "page.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # msgspec knows the charts' types, and writes NaN as null.
    templates.policies["json.dumps_function"] = lambda data: msgspec.json.encode(data).decode()
    templates.policies["json.dumps_kwargs"] = {}
    return templates


def _sections(chapters: Sequence[Chapter]) -> list[Section]:
    appendices: dict[str, Section] = {}
    for chapter in chapters:
        for appendix in chapter.appendices:
            appendices.setdefault(appendix.id, appendix)
    sections = [section for chapter in chapters for section in chapter.sections]
    return [*sections, *appendices.values()]


def _views(chapters: Sequence[Chapter]) -> list[View]:
    """All views. One whose label is taken gets its chapter's subject added to it."""
    views: dict[str, View] = {}
    for chapter in chapters:
        for view in chapter.views:
            label = f"{view.label} ({chapter.subject})" if view.label in views else view.label
            views[label] = replace(view, label=label)
    return list(views.values())


def _left_out(shown: int, total: int) -> str:
    if shown == total:
        return ""
    return (
        f"To keep the page small, it draws the first {counted(shown, 'cell')} of {total:,}. "
        "The figures and the tables cover them all."
    )


def _source(panel: Panel, noun: str) -> str:
    """The data in one line."""
    first, last = panel.grid.times([0, panel.periods - 1]).dt.strftime("%d %b %Y")
    parts = [counted(len(panel.ids), noun), f"every {format_span(panel.grid.period)}"]
    parts.append(f"{first} to {last}")
    if panel.grid.timezone:
        parts.append(panel.grid.timezone)
    return " · ".join(parts)
