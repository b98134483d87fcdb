import re
import shutil
from base64 import b64decode
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from advice.networks import days, panel_of
from report.browser import Browser

from celltide import Forecaster, advise, evaluate, write_report
from celltide.core.grid import DAY
from celltide.data.generator import generate
from celltide.forecasting.forecasts import FAN, Forecasts
from celltide.report import fans
from celltide.report.series import shapes

NAMES = sorted(["007", "</script><!--", "<img src=x>", 'a&amp;b "q" + 50% #1', "{{ 7*7 }}", "北京"])


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("there is no Chromium on PATH")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def advice():
    loads = {name: days(seed=i) * (i + 1) for i, name in enumerate(NAMES)}
    loads["{{ 7*7 }}"][-30:] = np.nan
    cells = {
        "unique_id": NAMES,
        "capacity": [2000, 2000, 400, 2000, 2000, 2000],
        "sleep_below": [30.0, 60, 90, 120, 150, None],
        "covered_by": ["北京", *[None] * 5],
        "lon": np.arange(6.0),
        "lat": np.zeros(6),
    }
    return advise(panel_of(loads), Forecaster(rounds=0), cells=pl.DataFrame(cells))


@pytest.fixture
def page(browser, advice, tmp_path):
    browser.open(write_report(advice, tmp_path, title="<b>export</b>.csv"))
    yield browser
    assert not browser.complaints()


def sound(browser):
    """Every chart is drawn, and nothing that should be a number is not."""
    assert not browser.complaints()
    assert len(browser.texts(".chart")) == len(browser.texts(".chart svg")) >= 2
    html = browser.value("document.querySelector('main').innerHTML")
    assert not re.findall(r"NaN|\bnan\b|\binf\b|undefined|Infinity|>None<|Invalid", html)
    assert browser.value("document.documentElement.scrollWidth <= innerWidth")


def test_it_leads_with_the_answer_and_loads_nothing(page, advice):
    sound(page)
    assert page.texts("h1 em") == ["4 cells", "1 cell"]
    assert page.texts(".bars b")[:3] == [
        f"{e:.2f}" for e in advice.evaluation.accuracy["mase"].values()
    ]
    assert page.texts("#sleep td")[:4] == ["007", "Mon 01:00–06:00", "北京", "5"]
    assert len(page.seen("Network.requestWillBeSent")) == 1


def test_names_stay_text(page):
    assert sorted(page.texts("#matches bdi")) == NAMES
    assert page.texts("#congestion a") == ["<img src=x>"]
    assert page.texts("#problems a") == ["{{ 7*7 }}"]
    assert page.texts("header bdi") == ["<b>export</b>.csv"]
    assert (page.texts("img"), len(page.texts("script"))) == ([], 2)


def test_searching_links_and_the_map_choose_a_cell(page):
    assert page.texts("#name") == ["<img src=x>"]  # the one at risk
    page.type("#search", "SCRIPT")
    assert page.texts("#matches bdi") == page.texts("#name") == ["</script><!--"]
    page.type("#search", "(no such")
    assert page.texts("#count") == ["No cell has that name"]
    page.point("#sleep tr:last-child a", click=True)
    assert page.texts("#name") == ['a&amp;b "q" + 50% #1']
    page.point("#map svg", 0.99, click=True)
    assert page.texts("#name") == ["北京"]


def test_a_link_takes_effect_once_and_back_returns_to_it(page):
    settle = "new Promise((done) => setTimeout(done, 100))"
    page.value("$('sleep').querySelector('a').click(), $('matches').children[0].click()")
    page.value(settle)
    assert page.texts("#name") == ["<img src=x>"]
    page.point("#problems a", click=True)
    assert page.texts("#name") == ["{{ 7*7 }}"]
    page.value("new Promise((done) => (addEventListener('hashchange', done), history.back()))")
    assert page.texts("#name") == ["007"]


def test_a_fan_shows_the_forecast_at_its_time(page, advice):
    page.type("#search", "007")
    assert "next busy hour Mon 26 Jan 20:00 · covered by 北京" in page.texts("#facts")[0]
    assert len(page.texts("#fan .shade")) == 2  # last night's sleep and tonight's
    page.point("#fan svg", 0.995)
    time, band, median = page.texts("#fan .tip > *")
    low, high = band.removeprefix("80% band: ").split(" to ")
    shown = [float(low), float(median.removeprefix("median: ")), float(high)]
    assert time == "Mon 26 Jan 23:00"
    assert shown == pytest.approx(
        [advice.ahead.at(q)[0, 0, -1] for q in FAN], rel=0.005
    )  # 3 digits


def test_the_clock_follows_summer_time(browser, tmp_path):
    start = datetime(2026, 3, 20, tzinfo=ZoneInfo("Europe/Rome"))
    panel = panel_of({"a": days(9)}, start=start, timezone="Europe/Rome")
    browser.open(write_report(advise(panel, Forecaster(rounds=0)), tmp_path))
    times = [browser.value(f"timeAt({9 * 24 + lead})") for lead in (1, 2, 23)]
    assert times == ["Sun 29 Mar 01:00", "Sun 29 Mar 03:00", "Mon 30 Mar 00:00"]


@pytest.mark.parametrize(
    "make",
    [
        lambda f: advise(panel_of({"one value": [3]}), f),
        lambda f: advise(panel_of({"zero": np.zeros(200)}), f, horizon=1),
        lambda f: advise(panel_of({"z": (days() - 90) * 1e9}), f, horizon="7d"),
        lambda f: advise(generate(2, 60, DAY), f),
        lambda f: evaluate(generate(3, 5, timedelta(minutes=1)), f),
        lambda f: evaluate(panel_of({1: np.arange(40)}), f),
    ],
)
def test_odd_data_give_a_sound_page_on_a_phone(browser, tmp_path, make):
    browser.open(write_report(make(Forecaster(rounds=0)), tmp_path), width=390)
    sound(browser)


def test_cells_that_do_not_fit_are_the_calm_ones(browser, advice, tmp_path, monkeypatch):
    monkeypatch.setattr(fans, "BUDGET", 700)
    browser.open(write_report(advice, tmp_path))
    sound(browser)
    assert browser.texts("#matches bdi") == ["<img src=x>", "007"]
    assert "the first 2 cells of 6" in browser.texts(".detail")[0]


def test_ten_thousand_cells_fit_in_five_megabytes(browser, tmp_path):
    """One real backtest at 15 minutes, repeated under long names."""
    quarter, count = timedelta(minutes=15), 10_000
    one = evaluate(generate(1, 5, quarter), Forecaster(rounds=0))
    name = "SubNetwork=North,ManagedElement=eNB{0:05},ENodeBFunction=1,EUtranCellFDD={0:05}".format
    many = type(one)(
        panel_of({name(i): one.panel.values[0] for i in range(count)}, quarter),
        one.model,
        Forecasts(one.forecasts.ends, np.array(FAN), one.forecasts.values.repeat(count, axis=0)),
        one.accuracy,
        one.scores.take(np.arange(len(one.scores.sql)).repeat(count)),
        one.columns,
    )
    browser.open(path := write_report(many, tmp_path))
    assert path.stat().st_size < 5_000_000
    assert browser.texts("#count") == ["The first 100 of 10,000 cells"]
    browser.type("#search", "enb09999")
    assert browser.texts("#name") == [name(9999)]
    sound(browser)


@pytest.mark.parametrize("name", ["{:05}".format, ("小区<{:05}>" + "&" * 300).format])
def test_packed_fans_keep_to_the_budget_and_to_the_values(name):
    count, ends = 10_000, np.array([72])
    panel = panel_of({name(i): days(3) for i in range(count)})
    forecasts = Forecasts(ends, np.array(FAN), np.ones((count, 1, 24, 3)))
    two = [fans.Fan("", forecasts, np.ones((count, 24), bool))] * 2
    packed, shown = fans.pack_fans(panel, two, {}, np.full(count, -1), np.arange(count))
    assert len(fans.htmlsafe_json_dumps(packed)) < fans.BUDGET + 1000
    assert (len(shown) == count) == (len(name(0)) == 5)
    codes = np.frombuffer(b64decode(packed["codes"]), np.uint8)[: packed["history"]]
    top = np.frombuffer(b64decode(packed["numbers"]["top"]), "<f4")[0]
    means = days(3)[packed["first"] :].reshape(-1, packed["stride"]).mean(axis=1)
    assert top * ((codes - 1) / 254) ** 2 == pytest.approx(means, rel=0.025)


def test_a_clusters_shape_is_its_cells_usual_day_by_the_clock():
    loads = {"a": days()[7:], "b": 9 * days()[7:], "c": np.ones(21 * 24 - 7)}
    found = shapes(panel_of(loads, start=datetime(2026, 1, 5, 7)), np.array([0, 0, 1]))["lines"]
    assert [line["name"] for line in found] == ["Cluster 0 (2)", "Cluster 1 (1)"]
    assert found[0]["values"] == pytest.approx(days(1) / 160, rel=0.04)
    assert found[1]["values"] == [1] * 24


def test_the_demo_shows_every_chart(browser, demo):
    browser.open(demo[0] / "report.html")
    sound(browser)
    charts = browser.value("[...document.querySelectorAll('.chart')].map((chart) => chart.id)")
    assert " ".join(charts) == "fan outlook map leads calibration shapes curve bytes airtime"
    assert browser.texts(".badge") == ["Generated traffic, not measurements"]
