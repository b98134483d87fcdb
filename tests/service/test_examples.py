"""The Grafana dashboard and the rApp-style client in examples/, against a running service."""

import json
import runpy
import subprocess
import sys
from datetime import datetime, timedelta
from http.client import IncompleteRead
from pathlib import Path
from unittest.mock import Mock

import promql_parser
from prometheus_client.parser import text_string_to_metric_families
from service.network import setup_in

from celltide.io.sql.address import Address
from celltide.io.sql.reading import fetch
from celltide.service.keeper import Keeper

EXAMPLES = Path(__file__).parents[2] / "examples"
DASHBOARD = json.loads((EXAMPLES / "grafana-dashboard.json").read_text())
TARGETS = [(panel["title"], panel["targets"][0]) for panel in DASHBOARD["panels"]]


def test_the_dashboard_asks_prometheus_for_metrics_that_are_served(client):
    client.get("/v1/status")
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    selectors = []

    def collect(node):
        if isinstance(node, promql_parser.VectorSelector):
            selectors.append(node)

    expressions = [target["expr"] for _, target in TARGETS if "expr" in target]
    for expression in expressions:
        promql_parser.walk(promql_parser.parse(expression), pre_visit=collect)
    assert (len(expressions), len(selectors)) == (8, 9)
    for selector in selectors:
        labels = {matcher.name: matcher.value for matcher in selector.matchers.matchers}
        assert any(s.name == selector.name and labels.items() <= s.labels.items() for s in samples)


def test_the_dashboard_asks_prometheus_about_the_present():
    """Its range ends tomorrow, for the forecast, and Prometheus has no values there."""
    for panel in DASHBOARD["panels"]:
        assert ("timeFrom" in panel) == (panel["datasource"]["type"] == "prometheus")


def test_the_dashboards_sql_runs_on_what_the_service_writes(folder, postgresql):
    (folder / "cells.csv").write_text("unique_id,capacity\n007,120\n")
    keeper = Keeper(setup_in(folder, out=postgresql))
    keeper.step()
    assert keeper.problems == {}
    macros = {
        "${cell:sqlstring}": "'007'",
        "${counter:sqlstring}": "'y'",
        "$__timeFilter(ds)": "true",
    }

    def rows(sql):
        for macro, meaning in macros.items():
            sql = sql.replace(macro, meaning)
        return fetch(Address.of(postgresql), sql)

    found = {title: rows(each["rawSql"]) for title, each in TARGETS if "rawSql" in each}
    assert found["Forecast of $cell"].shape == (24, 4)
    assert found["Alerts"]["cell"].to_list() == ["a/b ?&"]
    assert found["At risk of congestion"]["cell"].to_list() == ["007"]
    assert rows("SELECT * FROM celltide_schedule").is_empty()  # no cell has a cover
    cells, counters = (rows(each["query"]) for each in DASHBOARD["templating"]["list"][2:])
    assert (len(cells), counters.item()) == (3, "y")


class Network:
    def __init__(self):
        self.cover_loads, self.asleep = {"y": 0}, set()

    def loads(self, cell):
        assert cell == "macro"
        return self.cover_loads

    def set_asleep(self, cell, asleep):
        self.asleep = self.asleep | {cell} if asleep else self.asleep - {cell}


def test_the_rapp_follows_the_schedule_and_wakes_a_cell_in_doubt(client, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    rapp = runpy.run_path(EXAMPLES / "rapp.py")["Client"]
    [window] = client.get("/v1/schedule").json()["windows"]
    start = datetime.fromisoformat(window["start"])

    def night(*steps, expires_after=None):
        """Whether the cell sleeps after each step of (hours from its start, its cover's loads)."""
        network, states = Network(), []
        follower = rapp(f"{client.base_url}/v1/schedule", network)
        follower.fetch()
        if expires_after:
            follower.schedule["expires_at"] = (start + expires_after).isoformat()
        for hours, network.cover_loads in steps:
            follower.act(start + timedelta(hours=hours))
            states.append(network.asleep == {"007"})
        return states

    calm, busy = {"y": 0}, {"y": window["wake_above"]["y"] + 1}
    assert night((-0.1, calm), (0, calm), (4.9, calm), (5, calm)) == [False, True, True, False]
    assert night((0, calm), (1, busy), (2, calm)) == [True, False, False]
    assert night((0, calm), (1, None)) == [True, False]
    assert night((0, calm), (1, calm), expires_after=timedelta(hours=1)) == [True, False]


def test_the_rapp_keeps_its_schedule_when_an_answer_breaks_off(monkeypatch):
    monkeypatch.setattr("urllib.request.urlopen", Mock(side_effect=IncompleteRead(b"{")))
    follower = runpy.run_path(EXAMPLES / "rapp.py")["Client"]("http://127.0.0.1/", Network())
    follower.schedule = last = {"version": 1}
    follower.fetch()
    assert follower.schedule is last


def test_the_rapp_wakes_its_cells_when_a_supervisor_stops_it(tmp_path):
    past, future = "2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z"
    window = {"cell": "a", "cover": "b", "start": past, "end": future, "wake_above": {}}
    schedule = {"version": 1, "expires_at": future, "windows": [window]}
    (path := tmp_path / "schedule.json").write_text(json.dumps(schedule))
    command = [sys.executable, EXAMPLES / "rapp.py", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        first = process.stdout.readline()
        process.terminate()
        assert (first, process.stdout.read()) == ("sleep a\n", "wake a\n")
