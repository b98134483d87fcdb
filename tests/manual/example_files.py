"""Small generated files, under the names that the manual's examples use."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl

from celltide import Forecaster
from celltide.core.grid import DAY, HOUR, Grid
from celltide.data.generator import generate

CELLS = ["A", "B", "C"]
IN_UTC = "%Y-%m-%dT%H:%M:%SZ"  # with "+00:00", examples would fail before London's clocks change


def traffic(days, period=HOUR):
    """It ends now, as an export does for an example with `--max-age`."""
    end = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    if period == DAY:
        end = end.replace(hour=0)
    grid = Grid(end - timedelta(days), period, "UTC")
    panel = replace(generate(len(CELLS), days, period), ids=pl.Series(CELLS), grid=grid)
    return panel.to_frame().with_columns(
        pl.col("ds").dt.to_string(IN_UTC), pl.col("y").cast(pl.Float64).round(2)
    )


def percent_of_peak():
    return (90 * pl.col("y") / pl.col("y").max().over("unique_id")).round(1)


def write_example_files(folder):
    hourly, daily = traffic(15), traffic(140, DAY)
    hourly.write_csv(folder / "traffic.csv")
    daily.write_csv(folder / "daily.csv")
    daily.with_columns(y=percent_of_peak()).write_csv(folder / "busy_hours.csv")
    _write_exports(hourly, folder)
    _write_side_tables(hourly, folder)
    _write_database(hourly, folder / "kpi.db")
    _write_telecom_italia(folder)


def write_model(traffic_file, folder):
    """A day behind the traffic, so that it can be updated, and with a version to restore."""
    hourly = pl.read_csv(traffic_file, try_parse_dates=True)
    earlier = hourly.filter(pl.col("ds") < pl.col("ds").max() - DAY)
    Forecaster(rounds=0).fit(earlier).save(folder)
    Forecaster().fit(earlier).save(folder, overwrite=True)


def _write_exports(hourly, folder):
    load, users = pl.col("y"), (percent_of_peak() / 3).round(1)
    counters = {
        "DL volume": load,
        "Volume": load,
        "Users": users,
        "prb_util": percent_of_peak(),
        "PRB %": percent_of_peak(),
    }
    hourly.with_columns(**counters).drop("y").write_csv(folder / "kpi.csv")
    export = hourly.with_columns(**{"DL Traffic (MB)": load, "Avg Users": users})
    for name in ("exports", "last-eight-weeks"):
        (folder / name).mkdir()
        export.write_csv(folder / name / "export.csv")


def _write_side_tables(hourly, folder):
    busy = hourly.group_by("unique_id", maintain_order=True).agg(pl.col("y").quantile(0.95))
    cells = busy.select(
        "unique_id",
        capacity=2 * pl.col("y"),
        covered_by=pl.Series([None, "A", None]),
        region=pl.Series(["north", "north", "south"]),
    )
    cells.write_csv(folder / "cells.csv")
    times = hourly["ds"]
    match = {"unique_id": "A", "start": times[100], "end": times[103], "kind": "match"}
    pl.DataFrame([match]).write_csv(folder / "events.csv")


def _write_database(hourly, path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE kpi (cell TEXT, time TEXT, traffic REAL)")
        database.executemany("INSERT INTO kpi VALUES (?, ?, ?)", hourly.rows())


def _write_telecom_italia(folder):
    """One made-up square for a day, in the published layout."""
    midnight_ms = 1_383_260_400_000
    rows = [f"1\t{midnight_ms + slot * 600_000}\t39\t1\t2\t3\t4\t{slot}\n" for slot in range(144)]
    (folder / "milan").mkdir()
    (folder / "milan" / "sms-call-internet-mi-2013-11-01.txt").write_text("".join(rows))
    corners = [[9.0, 45.3], [9.1, 45.3], [9.1, 45.4], [9.0, 45.4]]
    square = {"properties": {"cellId": 1}, "geometry": {"coordinates": [corners]}}
    (folder / "milano-grid.geojson").write_text(json.dumps({"features": [square]}))
