"""The report in a real browser."""

from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from advice.networks import days, panel_of
from playwright.sync_api import expect
from report.pages import NAMES, check_sound, point_at, texts

from celltide import Forecaster, advise, evaluate
from celltide.core.counters import Counter
from celltide.core.grid import DAY, HOUR, Grid
from celltide.data.generator import generate
from celltide.forecasting.forecasts import FAN
from celltide.report import packing, wording
from celltide.report import page as pages
from celltide.report.cards import Section
from celltide.report.views import Chapter, Fact, Fan, View

A4_WIDTH = 703  # pixels between the margins
LONG_NAME = "SubNetwork=North,ManagedElement=eNB{:05},ENodeBFunction=1,EUtranCellFDD={}".format


@pytest.fixture
def page(visit, advice):
    return visit(advice, title="<b>export</b>.csv")


def test_it_leads_with_the_answer(page, advice):
    check_sound(page)
    assert texts(page, "h1 strong") == ["4 cells", "1 cell"]
    errors = advice.evaluation.accuracy["mase"].values()
    assert texts(page, ".bars b")[-3:] == [f"{error:.2f}" for error in errors]
    kwh = wording.amount(advice.schedule.kwh)
    assert texts(page, "#sleep td") == ["007", "Mon 01:00–06:00", "北京", "5", kwh]
    assert f"{kwh} kWh saved" in texts(page, ".headline")
    assert texts(page, "#quiet a") == ["</script><!--", "<img src=x>", 'a&amp;b "q" + 50% #1']


def test_an_expired_schedule_and_a_silent_cell_come_first(page):
    expired, silent = texts(page, "#advice > .alarm")
    assert "its schedule is expired" in expired and "{{ 7*7 }} (silent for 30 h)" in silent
    assert "expired 27 Jan 2026 00:00" in page.text_content(".lead")
    assert texts(page, "#down td") == ["{{ 7*7 }}", "silent", "Sat 24 Jan 18:00", "30", "0"]


def test_advice_on_two_counters_links_to_the_one_at_risk(visit):
    panel = panel_of({"a": days()})
    panel = replace(panel, counters=(*panel.counters, Counter("users", panel.values / 10)))
    limits = {"capacity": {"y": 500, "users": 12}, "start": "2026-01-26 03:00", "windows": 2}
    page = visit(advise(panel, Forecaster(rounds=0), **limits))
    check_sound(page)
    page.click("#congestion a")
    assert texts(page, "#views [aria-pressed=true]") == ["users"]
    assert "capacity 12" in texts(page, "#fan .legend span")


def test_names_stay_text(page):
    assert sorted(texts(page, "#matches bdi")) == NAMES
    assert texts(page, "#congestion a") == ["<img src=x>"]
    assert texts(page, "#problems a") == ["{{ 7*7 }}"]
    assert texts(page, "header bdi") == ["<b>export</b>.csv"]
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_every_way_to_choose_a_cell_changes_the_address(page):
    visited = [(page.url, "{{ 7*7 }}")]  # the silent one

    def arrived_at(name):
        assert page.text_content("#name") == name
        visited.append((page.url, name))

    page.locator("#matches button", has_text="007").click()
    arrived_at("007")
    page.locator("#search").press_sequentially("SCRIPT")
    assert texts(page, "#matches bdi") == ["</script><!--"]
    arrived_at("</script><!--")
    page.click("#quiet tbody tr:last-child a")
    arrived_at('a&amp;b "q" + 50% #1')
    page.click("#map svg", position=point_at(page, "#map svg", 0.99))
    page.click("nav a:last-child")  # a section's link keeps the cell
    arrived_at("北京")

    for _, name in reversed(visited[:-1]):
        page.go_back()
        expect(page.locator("#name")).to_have_text(name)
    for address, name in visited[-2:]:
        page.goto("about:blank")
        page.goto(address)
        assert page.text_content("#name") == name


def test_an_unknown_cell_is_not_taken_for_another(page):
    page.fill("#search", "(no such")
    assert page.text_content("#count") == "No cell has that name"
    page.goto(page.url + "#cell=00")
    page.wait_for_selector("#warnings >> text=no chart of a cell with that name")
    assert (page.text_content("#name"), page.locator("#fan svg").count()) == ("00", 0)


def test_a_mouse_a_finger_and_the_keyboard_show_the_values_of_the_table(page, advice):
    page.fill("#search", "007")
    low, median, high = (wording.amount(advice.ahead.at(q)[0, 0, -1]) for q in FAN)
    last = ["Mon 26 Jan 23:00", f"80% band: {low} to {high}", f"median: {median}"]
    for act in (page.hover, page.tap):
        act("#fan svg", position=point_at(page, "#fan svg", 0.995))
        assert page.is_visible("#fan .tip") and texts(page, "#fan .tip > *") == last
        page.mouse.move(0, 0)
    page.press("#fan svg", "Home")
    page.press("#fan svg", "ArrowRight")
    load = wording.amount(advice.panel.values[0, 17 * 24 + 1])
    assert texts(page, "#fan .tip > *") == ["Thu 22 Jan 01:00", f"real load: {load}"]


def test_the_script_rounds_as_the_tables_do(page):
    rng = np.random.default_rng(0)
    edges = [0, 0.5, 99.96, 100.5, 101.5, 1.125, 999_999.5, 999.6e6, -1234.5, 1e-3, 9.996e-4]
    loads = np.float32([*edges, *10 ** rng.uniform(-6, 17, 300)]).tolist()
    assert page.evaluate("(all) => all.map(amount)", loads) == list(map(wording.amount, loads))
    shares = np.arange(2001) / 2000
    shown = page.evaluate("(all) => all.map(percent)", np.float32(shares).tolist())
    assert shown == list(map(wording.percent, shares))


def test_a_cell_has_its_sleep_times_and_is_marked_if_stale(page):
    page.fill("#search", "007")
    facts = "asleep Mon 26 Jan 01:00–06:00 · next busy hour Mon 26 Jan 20:00 · covered by 北京"
    assert page.text_content("#facts").startswith(facts)
    assert page.locator("#fan .shade").count() == 2  # last night's sleep and tonight's
    page.fill("#search", "7*7")
    assert texts(page, "#matches span") == ["stale"]
    assert texts(page, "#warnings p")[0] == "Stale: its last value is from Sat 24 Jan 17:00."


def test_the_map_names_its_dots_and_keeps_them_on_paper(page):
    page.hover("#map svg", position=point_at(page, "#map svg", 0.01))
    assert texts(page, "#map .tip > *") == ["007", "Sleeps"]
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_WIDTH, "height": 900})
    check_sound(page)
    edges = "(all) => all.map((dot) => dot.getBoundingClientRect()).map((b) => [b.left, b.right])"
    dots = page.locator("#map circle").evaluate_all(edges)
    assert len(dots) == 6 and all(0 < left < right < A4_WIDTH for left, right in dots)


def test_redrawing_the_charts_for_paper_adds_no_sheet(page):
    """The browser has counted its sheets by then, and would leave the last ones out."""
    height = "document.body.offsetHeight"
    before = page.evaluate(f"document.body.style.width = '{A4_WIDTH}px', {height}")
    assert page.evaluate(f"drawAll(), {height}") == before


def test_each_counter_has_its_own_view_and_scores(visit):
    panel = panel_of({"a": days(), "b": days(seed=1)})
    users = Counter("users", np.array([np.full(21 * 24, np.nan), days(seed=2) / 50]))
    result = evaluate(replace(panel, counters=(*panel.counters, users)), Forecaster(rounds=0))
    page = visit(result)
    check_sound(page)
    assert texts(page, "#views button") == []  # cell a has no users
    error = result.accuracy["counters"]["users"]["mase"]["celltide"]
    assert texts(page, "#counters tr:last-child td")[:2] == ["users", f"{error:.2f}"]
    page.fill("#search", "b")
    page.click("#views >> text=users")
    page.reload()
    page.press("#fan svg", "End")
    assert texts(page, "#fan .tip span")[-1] == f"real load: {users.values[1, -1]:.3g}"


def test_the_clock_follows_summer_time(visit):
    start = datetime(2026, 3, 20, tzinfo=ZoneInfo("Europe/Rome"))
    panel = panel_of({"a": days(9)}, start=start, timezone="Europe/Rome")
    page = visit(advise(panel, Forecaster(rounds=0)))
    times = [page.evaluate(f"views[0].clock.name({9 * 24 + lead})") for lead in (1, 2, 23)]
    assert times == ["Sun 29 Mar 01:00", "Sun 29 Mar 03:00", "Mon 30 Mar 00:00"]


@pytest.mark.parametrize(
    "make",
    [
        lambda f: advise(panel_of({"one value": [3]}), f),
        lambda f: advise(panel_of({"zero": np.zeros(200)}), f, horizon=1),
        lambda f: advise(panel_of({LONG_NAME(1, 1): (days() - 90) * 1e9}), f, horizon="7d"),
        lambda f: advise(generate(2, 60, DAY), f),
        lambda f: evaluate(generate(3, 5, timedelta(minutes=1)), f),
        lambda f: evaluate(panel_of({1: np.arange(40)}), f),
    ],
)
def test_odd_data_give_a_sound_page_on_a_phone(visit, make):
    check_sound(visit(make(Forecaster(rounds=0)), width=390))


def test_cells_that_do_not_fit_are_the_calm_ones(visit, advice, monkeypatch):
    monkeypatch.setattr(packing, "BUDGET", 650)
    page = visit(advice)
    check_sound(page)
    assert texts(page, "#matches bdi") == ["{{ 7*7 }}", "<img src=x>"]
    assert "the first 2 cells of 6" in page.text_content(".detail")


@pytest.fixture
def many_cells(monkeypatch):
    """A result of a new kind: `count` cells under 3GPP names, whose load is their number plus 1."""

    def chapter(count):
        panel = panel_of({LONG_NAME(i // 3, i % 3): np.full(300, i + 1.0) for i in range(count)})
        fan = Fan("forecast", 300, panel.values[:, :96, None] * [0.5, 1, 2])
        size = Fact(panel.values[:, 0], order="Largest first")
        grid = Grid(panel.grid.start, HOUR / 4)
        view = View("y", "y", panel.ids, grid, panel.values, [fan], facts=[size])
        return Chapter("test", panel, [Section("top", "Top", "Top", [])], [view])

    monkeypatch.setitem(pages.CHAPTERS, int, chapter)


def test_the_list_reaches_every_cell_in_both_directions(visit, many_cells):
    page = visit(250)
    assert texts(page, "#matches bdi")[:2] == ["eNB00000 / 0", "eNB00000 / 1"]
    for last in (199, 249):
        page.eval_on_selector("#matches", "(list) => (list.scrollTop = list.scrollHeight)")
        page.wait_for_selector(f"#matches button[value='{last}']")
    page.select_option("#sort", "Largest first")
    assert page.eval_on_selector("#matches", "(list) => list.scrollTop") == 0
    assert texts(page, "#matches span")[:2] == ["250", "249"]
    page.click("#reverse")
    assert texts(page, "#matches span")[:2] == ["1", "2"]


def test_ten_thousand_cells_fit_in_five_megabytes(visit, many_cells, tmp_path):
    page = visit(10_000)
    assert (tmp_path / "report.html").stat().st_size < 5_000_000
    assert page.text_content("#count") == "10,000 cells"
    page.fill("#search", "enb03333")
    assert page.text_content("#name") == LONG_NAME(3333, 0)
    page.press("#fan svg", "End")
    median = texts(page, "#fan .tip span")[1].removeprefix("median: about ")
    assert float(median.replace(",", "")) == pytest.approx(10_000, rel=0.01)
    check_sound(page)


def test_the_demo_shows_every_chart_on_a_phone_and_on_paper(visit, demo):
    page = visit(demo[0] / "report.html", width=390)
    check_sound(page)
    charts = page.locator(".chart").evaluate_all("(all) => all.map((chart) => chart.id)")
    assert charts[:4] == ["fan", "outlook", "map", "running-out"]
    assert charts[4:] == ["leads", "calibration", "shapes", "curve", "bytes", "airtime"]
    assert texts(page, "#views button") == ["load", "alerts", "capacity"]
    assert texts(page, ".badge") == ["Generated traffic, not measurements"]
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_WIDTH, "height": 900})
    check_sound(page)
