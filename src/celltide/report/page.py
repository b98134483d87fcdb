"""The report: one HTML file that needs no network."""

from base64 import b64encode
from collections.abc import Iterable
from datetime import datetime, timedelta
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from celltide.advice.result import Advice, hours, percent
from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.core.grid import HOUR
from celltide.core.spans import format_span
from celltide.core.wording import counted
from celltide.forecasting.evaluation import Evaluation
from celltide.forecasting.scores import FORECASTERS
from celltide.io.writing import check_place
from celltide.report.content import content
from celltide.report.fans import LONGEST_NAME

REPORT = "report.html"
SCRIPTS = ("charts.js", "page.js", "cells.js")
PROBLEM_NAMES = 12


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
        content(result),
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
