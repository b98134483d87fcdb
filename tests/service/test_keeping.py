"""The service over time: new data, failures, other processes, and a kill."""

import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from unittest.mock import Mock

import httpx
import polars as pl
import pytest
from service.network import CELLS, TRAFFIC, day, serving, setup_in
from typer.testing import CliRunner

from celltide import CelltideError, Forecaster, read, serve
from celltide.cli import app
from celltide.io.options import ReadOptions
from celltide.service import server, worker
from celltide.service.arrival import Arrival
from celltide.service.keeper import Keeper
from celltide.service.setup import Setup


def first_time(client):
    return client.get("/v1/forecast", params={"cell": "007"}).json()[0]["ds"]


def test_new_data_lead_to_new_results_and_a_failing_source_to_none(folder):
    keeper = Keeper(setup_in(folder, out=folder / "out"))
    assert keeper.step() and not keeper.step()
    with serving(keeper) as client:
        (folder / "in" / "10.csv").write_text("unique_id,ds,y\n007,2026-01-15 00:00,<much>\n")
        keeper.step()
        status = client.get("/v1/status").json()
        assert not status["ok"] and "10.csv" in status["problems"]["source"]
        assert status["results"]["forecast"]["data_end"].startswith("2026-01-15T00:00")
        assert first_time(client) == "2026-01-15T00:00:00"
        assert client.get("/v1/schedule").headers["Celltide-Failing"] == "source"
        assert 'celltide_failing{step="source"} 1.0' in client.get("/metrics").text
        page = client.get("/").text
        assert "so this may be old" in page and "<much>" not in page

        day(10).write_csv(folder / "in" / "10.csv")
        keeper.step()
        assert client.get("/v1/status").json()["ok"]
        assert first_time(client) == "2026-01-16T00:00:00"
        assert (folder / "out" / "schedule.json").read_bytes() == client.get("/v1/schedule").content
    assert not (folder / "out" / "schedule.csv").exists()
    assert pl.read_csv(folder / "out" / "forecast.csv")["ds"][0] == "2026-01-16 00:00:00"


def test_the_models_country_settles_the_zone_of_the_data_and_the_events(tmp_path):
    """The data have the winter's offset, and end on the night that the clocks go forward."""
    (tmp_path / "in").mkdir()
    (tmp_path / "cells.csv").write_text(CELLS)
    times = (pl.col("ds") + timedelta(days=71)).dt.to_string("%FT%T+01:00")
    TRAFFIC.with_columns(times).write_csv(tmp_path / "in" / "all.csv")
    (events := tmp_path / "events.csv").write_text("start,end\n2026-03-29 10:00,2026-03-29 11:00\n")
    forecaster = Forecaster(rounds=0, country="IT").fit(tmp_path / "in")
    forecaster.save(tmp_path / "model")
    keeper = Keeper(replace(setup_in(tmp_path), reading=ReadOptions(events=events)))
    keeper.step()
    assert keeper.problems == {}
    expected = forecaster.read(tmp_path / "in", events=events)
    assert keeper._panel.grid == expected.grid
    assert keeper._panel.events.table.equals(expected.events.table)


def test_a_period_that_is_still_arriving_takes_no_cell_out_of_the_schedule(folder):
    keeper = Keeper(setup_in(folder))
    keeper.step()
    hour = day(10).filter(pl.col("ds").dt.hour() == 0)
    hour.filter(unique_id="a/b ?&").write_csv(folder / "in" / "10.csv")
    assert not keeper.step()
    hour.write_csv(folder / "in" / "10.csv")
    assert keeper.step() and len(keeper.results["advice"].tables["schedule"].table) == 1


def test_cells_that_do_not_report_within_the_wait_are_silent():
    arrival, whole = Arrival(timedelta(milliseconds=50)), read(day(0))
    partial = read(pl.concat([day(0), day(1).filter(unique_id="007")]))
    assert [arrival.taken(each) for each in (whole, partial)] == [whole, whole]
    time.sleep(0.06)
    assert arrival.taken(partial) is partial


def test_a_restart_does_not_need_the_database_of_out(folder, postgresql, monkeypatch):
    served = []
    monkeypatch.setattr(server, "_answer_requests", lambda app, listener: served.append(app))
    monkeypatch.setattr(server, "Worker", lambda setup: Mock(results={"forecast": None}))
    away = f"{postgresql}/no-server-here"

    def start():
        serve(folder / "in", folder / "model", port=0, out=away, state=folder / "state")

    with pytest.raises(CelltideError, match="cannot read postgresql"):
        start()
    monkeypatch.setattr(Setup, "state_file", folder / "cells.csv")  # any that exists
    start()
    assert served


def test_one_job_can_fail_alone_and_the_table_of_cells_is_watched(folder):
    keeper = Keeper(setup_in(folder))
    keeper.step()
    before = keeper.results
    (folder / "cells.csv").write_text("unique_id,capacity\n007,plenty\n")
    keeper.step()
    assert list(keeper.problems) == ["advice"]
    assert keeper.results["advice"] is before["advice"]
    assert keeper.results["forecast"] is not before["forecast"]


def test_another_process_may_replace_or_damage_the_model(folder):
    keeper = Keeper(setup_in(folder))
    keeper.step()
    other = Forecaster(rounds=0, holidays="2026-01-15").fit(folder / "in")
    other.save(folder / "model", overwrite=True)
    assert keeper.step()
    served = keeper.results["forecast"].tables["forecast"].table
    assert served.equals(other.predict(level=80))

    (folder / "model" / "model.json").write_text("{")
    day(10).write_csv(folder / "in" / "10.csv")
    assert keeper.step() and list(keeper.problems) == ["model"]


def test_the_model_is_updated_once_for_a_day_of_data(folder):
    keeper = Keeper(setup_in(folder))
    updated = []
    for hours in (23, 24, 24):
        day(10).filter(pl.col("ds").dt.hour() < hours).write_csv(folder / "in" / "10.csv")
        keeper.step()
        updated.append(keeper.update_model())
    assert updated == [False, True, False] and keeper.problems == {}
    assert Forecaster.load(folder / "model").summary["trained_until"].startswith("2026-01-15 23")


def test_its_update_never_overwrites_a_newer_model(folder, monkeypatch):
    keeper, update = Keeper(setup_in(folder)), Forecaster.update

    def overtaken(forecaster, panel):
        newer = Forecaster(rounds=0, weekend="Fri").fit(panel)
        newer.save(folder / "model", overwrite=True)
        return update(forecaster, panel)

    monkeypatch.setattr(Forecaster, "update", overtaken)
    day(10).write_csv(folder / "in" / "10.csv")
    keeper.step()
    assert not keeper.update_model()
    keeper.step()
    assert keeper.forecaster.settings.weekend == "Fri"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@contextmanager
def process_in(folder):
    """Yield a client of `celltide serve`, which is killed afterwards."""
    words = ["serve", "in", "--model", "model", "--port", "0", "--poll", "0.1s"]
    command = [sys.executable, "-c", "from celltide.cli import main; main()", *words]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            addresses = (re.search(r"http://127.0.0.1:\d+", line) for line in process.stderr)
            address = next(filter(None, addresses))[0]
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.send_signal(signal.SIGKILL)
            process.stderr.read()  # which ends only once the worker has ended too


def test_after_a_kill_it_serves_its_last_results_even_without_its_source(folder):
    with process_in(folder) as client:
        answer = client.get("/v1/forecast?cell=007")
    (folder / "in").rename(folder / "away")
    with process_in(folder) as client:
        again = client.get("/v1/forecast?cell=007")
        assert again.json() == answer.json()
        assert again.headers["Celltide-Issued"] == answer.headers["Celltide-Issued"]
        day(10).head(3).write_csv(folder / "away" / "10.csv")
        (folder / "away").rename(folder / "in")
        wait_until(lambda: first_time(client) == "2026-01-15T03:00:00")


def test_a_worker_that_dies_is_started_again(folder, monkeypatch):
    monkeypatch.setattr(worker, "RESTART_SECONDS", 0)
    current = worker.Worker(setup_in(folder))
    try:
        current._process.kill()
        current.wait_for_news()
        assert list(current.problems) == ["worker"]
        wait_until(lambda: "forecast" in current.results and not current.problems)
    finally:
        current.stop()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--token-file", "cells.csv"], "needs a token"),
        (["--horizon", "90min"], "--horizon 90min"),
        (["--out", "in/results"], "inside the input folder"),
        (["--keep", "7d"], "--keep needs a database"),
    ],
)
def test_a_mistake_ends_it_before_it_serves(folder, monkeypatch, words, message):
    monkeypatch.chdir(folder)
    monkeypatch.delenv("CELLTIDE_TOKEN", raising=False)
    done = CliRunner().invoke(app, ["serve", "in", "--model", "model", "--port", "0", *words])
    assert done.exit_code == 2 and message in done.stderr
