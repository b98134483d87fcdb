"""The sections on alerts, totals, capacity and the comparison, in a real browser."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from advice.networks import days, panel_of
from report.pages import check_sound, texts
from typer.testing import CliRunner

from celltide import Forecaster, alerts, capacity, evaluate
from celltide.cli import app
from celltide.core.counters import Counter
from celltide.core.grid import DAY
from celltide.forecasting.comparison import verdict_sentence
from celltide.report.wording import amount

NETWORK = panel_of({name: days(seed=seed) for seed, name in enumerate("abcdefg")})


def test_an_alert_leads_to_its_cell_and_its_time(visit, tmp_path):
    loads = NETWORK.values.copy()
    loads[2, -12:-6] = 0
    NETWORK.with_values(loads).to_frame().write_csv(tmp_path / "traffic.csv")
    words = ["--out", tmp_path / "a.csv", "--report", tmp_path / "a.html", "--windows", 1]
    CliRunner().invoke(app, ["alerts", str(tmp_path / "traffic.csv"), *map(str, words)])
    page = visit(tmp_path / "a.html", width=390)
    check_sound(page)
    assert page.text_content("h1") == "1 cell behaved abnormally"
    usual = amount(pl.read_csv(tmp_path / "a.csv")["expected"].item())
    assert texts(page, "#alert-list td")[:5] == ["c", "outage", "Sun 12:00–18:00", "0", usual]
    assert page.text_content("#facts").startswith("outage Sun 25 Jan 12:00–18:00")
    assert texts(page, "#alert-backtest td:first-child") == ["celltide", "z-score"]


@pytest.mark.parametrize(("factor", "headline"), [(1, "No cell"), (0, "The whole network")])
def test_alerts_on_no_single_cell_of_two_counters(visit, factor, headline):
    loads = NETWORK.values * np.where(np.arange(21 * 24) >= 21 * 24 - 6, factor, 1)
    page = visit(alerts(replace(NETWORK, counters=(Counter("y", loads), Counter("z", loads)))))
    check_sound(page)
    assert page.text_content("h1") == f"{headline} behaved abnormally"


def test_totals_are_shown_by_group(visit):
    cells = pl.DataFrame({"unique_id": NETWORK.ids, "region": [*"NNNNNSS"]})
    page = visit(evaluate(NETWORK, Forecaster(rounds=0), group_by="region", cells=cells))
    check_sound(page)
    assert page.text_content("h1").startswith("Totals by region")
    assert page.text_content("#count") == "2 groups"
    name, real, forecast = texts(page, "#totals td")[:3]
    assert (name, real) == ("N", amount(NETWORK.values[:5, -24:].sum(axis=0).mean()))
    assert float(forecast) == pytest.approx(float(real), rel=0.05)


def test_one_sentence_says_whether_federating_pays(visit):
    result = evaluate(NETWORK.take(np.arange(3)), Forecaster(rounds=1), compare=True)
    page = visit(result)
    assert page.text_content("#comparison .lead") == verdict_sentence(result.comparison)
    losses = [f"{way['sql']:.3f}" for way in result.comparison["ways"].values()]
    assert texts(page, "#ways td:nth-child(2)") == losses


def test_a_capacity_plan_shows_each_cells_month_in_its_table_and_its_chart(visit):
    growing = 50 * 1.5 ** (np.arange(200) / 365) * np.random.default_rng(0).normal(1, 0.02, 200)
    panel = panel_of({"calm": np.full(200, 9.0), "growing": growing}, DAY)
    plan = capacity(panel, capacity=70)
    page = visit(plan, width=390)
    check_sound(page)
    month = f"{plan.crossings['month'][0]:%b %Y}"
    assert page.text_content("h1") == "1 cell is likely to run out of capacity within 12 months"
    assert texts(page, "#crossings td")[:2] == ["growing", month]
    assert page.text_content("#facts").startswith(f"likely to run out in {month}")
    page.press("#fan svg", "End")
    last = plan.outlook.filter(unique_id="growing").row(-1, named=True)
    week, _, median = texts(page, "#fan .tip > *")
    assert week == f"{last['ds']:%a} {last['ds'].day} {last['ds']:%b %Y}"
    assert median == f"median: {amount(last['celltide'])}"


def test_a_short_plan_without_capacities_gives_a_sound_page(visit):
    page = visit(capacity(NETWORK, months=1))
    check_sound(page)
    assert page.text_content("h1") == "The outlook for 7 cells"
