import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from advice.networks import days, panel_of
from playwright.sync_api import sync_playwright
from report.pages import NAMES
from typer.testing import CliRunner

from celltide import Forecaster, advise, write_report
from celltide.cli import app


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's folder and its figures."""
    folder = tmp_path_factory.mktemp("demo")
    done = CliRunner().invoke(app, ["demo", "--out", str(folder), "--json"], catch_exceptions=False)
    return folder, json.loads(done.stdout)


@pytest.fixture(scope="session")
def advice():
    """Advice on six cells with awkward names: one at risk, one stale, and four that can sleep."""
    loads = {name: days(seed=i) * (i + 1) for i, name in enumerate(NAMES)}
    loads["{{ 7*7 }}"][-30:] = np.nan
    cells = {
        "unique_id": NAMES,
        "capacity": [2000, 2000, 400, 2000, 2000, 2000],
        "sleep_below": [30.0, 60, 90, 120, 150, None],
        "covered_by": ["北京", *[None] * 5],
        "power_w": [500.0] * 6,
        "sleep_w": [100.0] * 6,
        "lon": np.arange(6.0),
        "lat": np.zeros(6),
    }
    return advise(panel_of(loads), Forecaster(rounds=0), cells=pl.DataFrame(cells))


@pytest.fixture(scope="package")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        context = browser.new_context(has_touch=True)
        yield context.new_page()
        browser.close()


@pytest.fixture
def visit(chromium, tmp_path):
    """Opens a file, or the report on a result. The page must not complain or load anything."""
    complaints = []
    listeners = {
        "pageerror": lambda error: complaints.append(error),
        "console": lambda message: complaints.append(message.text),
        "dialog": lambda dialog: complaints.append(dialog.message),
        "request": lambda request: request.is_navigation_request() or complaints.append(request),
    }
    for event, listener in listeners.items():
        chromium.on(event, listener)

    def open_report(report, width=1200, **options):
        path = report if isinstance(report, Path) else write_report(report, tmp_path, **options)
        chromium.emulate_media(media="screen")
        chromium.set_viewport_size({"width": width, "height": 900})
        chromium.goto(path.as_uri())
        return chromium

    yield open_report
    for event, listener in listeners.items():
        chromium.remove_listener(event, listener)
    assert not complaints
