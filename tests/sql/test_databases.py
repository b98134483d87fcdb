"""Reading from and writing to SQLite and a real PostgreSQL server."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from advice.networks import days, panel_of
from hypothesis import given
from hypothesis import strategies as st
from sql.server import PASSWORD
from typer.testing import CliRunner

from celltide import CelltideError, read
from celltide.cli import app
from celltide.core.counters import Counter
from celltide.data.generator import generate
from celltide.io.sql.address import Address, shown
from celltide.io.sql.connection import identifier, transaction
from celltide.io.sql.reading import fetch
from celltide.io.sql.writing import write_tables

NAMES = ["007", "=1+1", "x'); DROP TABLE kpi; --"]
PANEL = panel_of({name: days(4, seed=i).round(2) for i, name in enumerate(NAMES)})
QUERY = "SELECT * FROM kpi;"


def execute(url, statement):
    with transaction(Address.of(url), writing=True) as cursor:
        cursor.execute(statement)


def rows(url, table="result"):
    return fetch(Address.of(url), f"SELECT * FROM {identifier(table)}")


def run(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """A database that holds `PANEL` in the table kpi, and nothing else."""
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path}/k p#i?.db"
    else:
        url = request.getfixturevalue("postgresql")
        execute(url, "DROP SCHEMA public CASCADE")
        execute(url, "CREATE SCHEMA public")
    with transaction(Address.of(url), writing=True) as cursor:
        cursor.adbc_ingest("kpi", PANEL.to_frame().to_arrow())
    return url


def test_a_query_gives_what_the_frame_gives(url):
    cast = "SELECT unique_id, ds, CAST(y AS NUMERIC) AS y FROM kpi -- a remark"
    for query in (QUERY, cast, f"{QUERY} -- all rows\n/* of all cells */\n"):
        assert read(url, query=query).to_frame().equals(PANEL.to_frame())


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_postgresqls_own_types_are_read(url):
    unused = "interval '1h' AS granularity, 'infinity'::timestamptz AS z, '-infinity'::date AS d"

    def ids(cell):
        query = f"SELECT {cell} AS unique_id, ds, y, {unused} FROM kpi WHERE unique_id = '007'"
        return read(url, query=query).ids.to_list()

    uuid, number = "0a000000-0000-4000-8000-00000000000b", "123456789012345678901"
    assert ids("unique_id::char(20)") == ["007"]
    assert ids(f"'{uuid}'::uuid") == [uuid]
    assert ids(number) == [number]


def test_a_query_cannot_change_the_database(url):
    with pytest.raises(CelltideError, match="cannot read"):
        read(url, query="DELETE FROM kpi RETURNING *")
    assert len(rows(url, "kpi")) == 3 * 96


def test_sqlite_may_mix_whole_numbers_fractions_and_blanks_in_a_column(tmp_path):
    loads = [*[5] * 1500, 1234.5, "", None, 7]
    times = pl.datetime_range(datetime(2026, 1, 1), datetime(2026, 4, 1), "1h", eager=True)
    with closing(sqlite3.connect(tmp_path / "kpi.db")) as database, database:
        database.execute("CREATE TABLE kpi (cell, time, traffic)")
        table = zip(map(str, times), loads, strict=False)
        database.executemany("INSERT INTO kpi VALUES ('a', ?, ?)", table)
    values = read(tmp_path / "kpi.db", query=QUERY).values[0]
    np.testing.assert_equal(values[1499:], [5, 1234.5, np.nan, np.nan, 7])


def test_a_forecast_goes_from_database_to_database(url, tmp_path):
    name = 'my "forecast"; DROP TABLE kpi'
    common = ["forecast", url, "--query", QUERY, "--rounds", 0]
    assert run(*common, "--level", 80, "--out", tmp_path / "f.parquet").exit_code == 0
    for more in ([], ["--level", 80]):  # the rerun adds bands to the table
        assert run(*common, *more, "--out", url, "--table", name).exit_code == 0
    stored, expected = rows(url, name), pl.read_parquet(tmp_path / "f.parquet")
    assert stored.select(expected.drop("ds").columns).equals(expected.drop("ds"))
    assert [str(time) for time in stored["ds"]] == [str(time) for time in expected["ds"]]
    assert {str(end) for end in stored["data_end"]} == {"2026-01-09 00:00:00"}
    assert set(stored["counter"]) == {"y"} and stored["issued"].n_unique() == 1


def test_advice_goes_into_tables_that_share_a_prefix(url, tmp_path):
    (tmp_path / "cells.csv").write_text("unique_id,covered_by,capacity\n007,=1+1,\n=1+1,,900\n")
    words = ["advise", url, "--query", QUERY, "--rounds", 0, "--cells", tmp_path / "cells.csv"]
    for _ in range(2):
        assert run(*words, "--timezone", "Asia/Dhaka", "--out", url, "--table", "a").exit_code == 0
    [window] = rows(url, "a_schedule").to_dicts()
    assert (window["unique_id"], window["cover"]) == ("007", "=1+1")
    assert str(window["start"]) == "2026-01-08 19:00:00+00:00"  # 01:00 in Dhaka
    assert list(json.loads(window["wake_above"])) == ["y"]
    assert len(rows(url, "a_thresholds")) == 3


def test_advice_and_a_capacity_plan_share_a_database(tmp_path):
    url = f"sqlite:///{tmp_path}/results.db"
    PANEL.to_frame().write_csv(hourly := tmp_path / "hourly.csv")
    generate(3, 140, timedelta(days=1)).to_frame().write_csv(daily := tmp_path / "daily.csv")
    assert run("advise", hourly, "--rounds", 0, "--out", url).exit_code == 0
    assert run("capacity", daily, "--out", url).exit_code == 0
    assert "error" in rows(url, "celltide_capacity_backtest").columns
    assert "slept_hours" in rows(url, "celltide_backtest").columns


def result(panel, value):
    return pl.DataFrame({"unique_id": panel.ids, "celltide": float(value)})


def test_a_long_table_is_written_whole_in_several_steps(url, monkeypatch):
    monkeypatch.setattr("celltide.io.sql.writing.ROWS_AT_ONCE", 2)
    for value in (1, 2):
        write_tables({"result": result(PANEL, value)}, url, PANEL)
    assert rows(url).select("unique_id", "celltide").equals(result(PANEL, 2))


def test_a_rerun_replaces_its_own_rows_and_no_others(url):
    start = datetime(2026, 1, 5, tzinfo=ZoneInfo("Europe/Rome"))
    north = panel_of({1: days(2), 2: days(2)}, start=start, timezone="Europe/Rome")
    south = replace(north, ids=north.ids + 2)
    users = replace(north, counters=(Counter("it's users", north.values),))
    for value, panel in enumerate([north, south, users, north.until(30)]):
        write_tables({"result": result(panel, value)}, url, panel)
    write_tables({"result": result(north, 9).head(1)}, url, north)  # cell 2 now has no row
    assert sorted(rows(url)["celltide"]) == [1, 1, 2, 2, 3, 3, 9]
    write_tables({"result": result(north, 7)}, url, north, keep=timedelta(hours=17))
    assert sorted(rows(url)["celltide"]) == [1, 1, 2, 2, 7, 7]


def test_overlapping_reruns_leave_one_set_of_rows(url):
    def write(value):
        write_tables({"result": result(PANEL, value)}, url, PANEL)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert len(rows(url)) == 3 and rows(url)["celltide"].n_unique() == 1


def test_a_write_that_fails_changes_no_table(url):
    def failing():
        yield result(PANEL, 2)
        raise KeyboardInterrupt

    write_tables({"result": result(PANEL, 1)}, url, PANEL)
    with pytest.raises(KeyboardInterrupt):
        write_tables({"result": result(PANEL, 2), "new": failing()}, url, PANEL)
    assert rows(url)["celltide"].to_list() == [1, 1, 1]
    with pytest.raises(CelltideError, match="new"):
        rows(url, "new")


def test_tables_of_other_data_are_left_alone(url):
    done = run("forecast", url, "--query", QUERY, "--out", url, "--table", "kpi")
    assert done.exit_code == 2 and "was not written by celltide" in done.stderr
    write_tables({"result": result(PANEL, 1)}, url, PANEL)
    with pytest.raises(CelltideError, match="another kind of result"):
        write_tables({"result": result(PANEL, 1).with_columns(y=1)}, url, PANEL)


def test_a_table_that_was_renamed_makes_room_for_a_new_one(url):
    write_tables({"result": result(PANEL, 1)}, url, PANEL)
    execute(url, "ALTER TABLE result RENAME TO archive")
    write_tables({"result": result(PANEL, 2)}, url, PANEL)
    assert rows(url)["celltide"].to_list() == [2, 2, 2]


def test_kwh_may_come_and_go_with_the_cells_power(url):
    plain = result(PANEL, 1)
    for table, kwh in ((plain, None), (plain.with_columns(kwh=0.5), 0.5), (plain, None)):
        write_tables({"result": table}, url, PANEL)
        assert rows(url).to_dicts()[0].get("kwh") == kwh


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_postgresql_gets_nothing_that_it_would_change_in_silence(url):
    zone = "Asia/Dhaka"
    zoned = panel_of({1: days(2)}, start=datetime(2026, 1, 5, tzinfo=ZoneInfo(zone)), timezone=zone)
    write_tables({"result": result(PANEL, 1)}, url, PANEL)
    with pytest.raises(CelltideError, match="'data_end' as timestamp without time zone"):
        write_tables({"result": result(zoned, 1)}, url, zoned)
    execute(url, "ALTER TABLE result ALTER celltide TYPE bigint")
    with pytest.raises(CelltideError, match="'celltide' as bigint"):
        write_tables({"result": result(PANEL, 1)}, url, PANEL)
    with pytest.raises(CelltideError, match="63 bytes"):
        write_tables({"long": result(PANEL, 1).rename({"celltide": "é" * 32})}, url, PANEL)


def test_postgresql_takes_a_schema_before_the_table(postgresql):
    execute(postgresql, 'CREATE SCHEMA "Plans"')
    for _ in range(2):
        write_tables({"Plans.result": result(PANEL, 1)}, postgresql, PANEL)
    assert len(fetch(Address.of(postgresql), 'SELECT * FROM "Plans".result')) == 3


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_the_password_is_in_no_message_and_no_file(url, tmp_path):
    source = [url, "--query", QUERY, "--rounds", 0]
    runs = [
        run("train", *source, "--out", tmp_path / "model", "--json"),
        run("backtest", *source, "--out", url, "--table", "b", "--report", tmp_path / "r.html"),
        run("inspect", *source[:3], "--out", url, "--table", "clean", "--json"),
        run("inspect", url, "--query", "SELECT nothing"),
        run("inspect", url.replace("s3cr3t", "s3cr3t-wrong"), "--query", QUERY),
        run("inspect", url.replace(quote(PASSWORD, safe=""), PASSWORD), "--query", QUERY),
        run("train", *source, "--out", url),
        run("inspect", *source[:3], "--events", url),
        run("inspect", f"jdbc:{url}"),
    ]
    assert [done.exit_code for done in runs] == [0, 0, 0, 2, 2, 2, 2, 2, 2]
    assert json.loads(runs[2].stdout)["out"] == "postgresql:///postgres"
    assert not any("s3cr3t" in done.output for done in runs)
    assert not any(b"s3cr3t" in file.read_bytes() for file in tmp_path.rglob("*.*"))


def test_a_url_in_the_place_of_a_file_is_refused_without_its_password():
    with pytest.raises(CelltideError, match="not a database") as refusal:
        read(PANEL.to_frame(), events="postgresql://kpi:s3cr3t@localhost/kpi")
    assert "s3cr3t" not in str(refusal.value)


def test_a_connection_is_probed_unless_the_url_says_otherwise(postgresql):
    assert "keepalives_idle=30" in Address.of(postgresql).target
    own = Address.of(f"{postgresql}&keepalives_idle=5")
    assert own.target.count("keepalives_idle") == 1 and "keepalives_idle=5" in own.target
    assert fetch(own, "SELECT 1").item() == 1


@given(st.text("@/?#&=:%[], 1+", max_size=4), st.sampled_from(["u:{}@h/d", "h/d?password={}"]))
def test_no_spelling_of_a_password_is_shown(marks, form):
    try:
        text = shown("postgresql://" + form.format(f"SECRET{marks}SECRET"))
    except CelltideError as error:
        text = str(error)
    assert "SECRET" not in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sqlite:///none.db", "--query", QUERY], "no such file"),
        (["sqlite:///none.db"], "needs a --query"),
        (["mysql://user:secret@localhost/kpi"], "mysql:// is not supported"),
        (["a.csv", "--query", QUERY], "--query needs a database"),
        (["a.csv", "--out", "sqlite:///out.db"], "needs a --table"),
        (["a.csv", "--out", "b.csv", "--table", "t"], "--table needs a database"),
    ],
)
def test_mistakes_are_named_and_make_no_file(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    done = run("inspect", *words)
    assert done.exit_code == 2 and message in done.stderr
    assert not list(tmp_path.iterdir())
