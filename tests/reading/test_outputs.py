import csv
import json
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading.exports import HOUR, START, as_csv, rows_of, saved, traffic
from typer.testing import CliRunner

from celltide import CelltideError, read
from celltide.cli import app
from celltide.core.spans import format_span, parse_span, periods_in
from celltide.io.side_tables import read_side_table
from celltide.io.writing import check_output, write_table


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)])


def test_inspect_names_what_is_wrong(tmp_path):
    good, stale = traffic(["good"], 96), traffic(["stale"], 60)
    dead = [("dead", time, 0) for _, time, _ in good]
    rows = [*good[:5], *good[8:], *good[-2:], *stale, *dead]
    rows += [("short", START + 95 * HOUR, 1), ("empty", START, "NIL")]
    path, out = saved(tmp_path, as_csv(rows, "Cell,Time,Traffic")), tmp_path / "clean.parquet"
    facts = json.loads(inspect(path, "--json", "--out", out).stdout)
    expected = {
        "cells": 4,
        "period": "1h",
        "end": "2026-03-14 23:00:00",
        "gaps": 3,
        "duplicates": 2,
    }
    expected |= {f"{kind}_cells": [kind] for kind in ("dead", "short", "stale", "empty")}
    assert expected.items() <= facts.items()
    assert len(pl.read_parquet(out)) == facts["observations"] == 93 + 60 + 96 + 1
    assert "id = Cell; time = Time; value = Traffic" in inspect(path).stdout


@pytest.mark.parametrize("name", ["clean.csv", "clean.parquet", "clean.db"])
def test_several_counters_come_back_from_inspects_table(tmp_path, name):
    counters = ["DL Volume, total (MB)", 'PRB "used" (%)']
    frame = pl.DataFrame(traffic(["007", "b"], 48), ["Cell", "Time", counters[0]], orient="row")
    with_gaps = pl.when(pl.col("Time").dt.hour() != 3).then(50.5)
    frame.with_columns(with_gaps.alias(counters[1])).write_csv(path := tmp_path / "export.csv")
    is_database = name.endswith(".db")
    words = [f"--value-col={each}" for each in counters] + (["--table=kpi"] if is_database else [])
    assert inspect(path, *words, "--out", tmp_path / name).exit_code == 0
    query = "SELECT * FROM kpi" if is_database else None
    again = read(tmp_path / name, value_col=counters, query=query)
    assert again.to_frame().equals(read(path, value_col=counters).to_frame())


def test_inspect_refuses_a_counter_that_is_named_like_its_own_columns(tmp_path):
    path = saved(tmp_path, "cell,time,ds,users\na,2026-01-01 00:00,1,2\na,2026-01-01 01:00,1,2\n")
    done = inspect(path, "--value-col=ds,users", "--out", tmp_path / "out.csv")
    assert done.exit_code == 2 and "the counter 'ds'" in done.stderr


def test_inspect_leaves_no_output_after_a_mistake(tmp_path):
    path = saved(tmp_path, "unique_id,ds,y\n")
    for out in (tmp_path / "out.csv", path):
        assert inspect(path, "--out", out).exit_code == 2
    assert [p.read_text() for p in tmp_path.iterdir()] == ["unique_id,ds,y\n"]


def test_outputs_that_are_refused(tmp_path):
    given = saved(tmp_path, "")
    (tmp_path / "link.csv").symlink_to(given)
    (tmp_path / "folder.csv").mkdir()
    for name in ("out.txt", "folder.csv", "export.csv", "link.csv", "export.csv/a.csv"):
        with pytest.raises(CelltideError, match=name):
            check_output(tmp_path / name, [given])
    with pytest.raises(CelltideError, match="input folder"):
        check_output(tmp_path / "new.csv", [tmp_path])


@given(st.sets(st.text("=+-@'\",;a1 é", min_size=1).filter(lambda t: t == t.strip()), min_size=1))
def test_ids_stay_text_and_come_back(tmp_path_factory, ids):
    rows = traffic(sorted(ids), 3)
    path = tmp_path_factory.getbasetemp() / "out.csv"
    write_table(pl.DataFrame(rows, ["unique_id", "ds", "y"], orient="row"), path)
    with path.open(encoding="utf-8", newline="") as stream:
        assert not any(row[0].startswith(tuple("=+-@")) for row in csv.reader(stream))
    assert rows_of(path) == rows


def test_every_real_set_reads_unchanged(real_data):
    paths = list(real_data.glob("*.parquet"))
    assert paths
    for path in paths:
        expected = pl.read_parquet(path).drop_nulls().drop_nans().sort("unique_id", "ds")
        assert read(path).to_frame().equals(expected)


@pytest.mark.parametrize(("span", "count"), [(24, 24), ("24", 24), ("36h", 144), ("1d 1.5H", 102)])
def test_spans(span, count):
    assert periods_in(span, timedelta(minutes=15), "--horizon") == count


@pytest.mark.parametrize("span", [0, "-3", "", "1.5", "20min", "0h", "1month", "999999999w", True])
def test_bad_spans(span):
    with pytest.raises(CelltideError, match="--horizon"):
        periods_in(span, timedelta(minutes=15), "--horizon")


@given(st.integers(1, 10**7))
def test_a_formatted_span_parses(seconds):
    assert parse_span(format_span(timedelta(seconds=seconds)), "").total_seconds() == seconds


def test_a_side_table(tmp_path):
    text = "Cells\r\n\r\nCell ID;Capacity (MB);Since\r\n007;1.500,5;13/03/2026\r\n"
    text += "Forlì;NIL;\r\nTotal;9;\r\n"
    table = read_side_table(saved(tmp_path, text, encoding="cp1252"), ["cell_id"])
    assert table.ids(table.find("unique_id", "cell_id")).to_list() == ["007", "Forlì"]
    assert table.numbers(table.find("capacity")).to_list() == [1500.5, None]
    assert table.times("Since").to_list() == [datetime(2026, 3, 13), None]
    with pytest.raises(CelltideError, match="line 4: '13/03/2026' is not a number"):
        table.numbers("Since")


def test_a_bare_list_of_dates(tmp_path):
    table = read_side_table(saved(tmp_path, "# holidays\n2026-01-01\n\n25 Dec 2026\n"))
    assert table.times("column_1").to_list() == [datetime(2026, 1, 1), datetime(2026, 12, 25)]
    with pytest.raises(CelltideError, match="day or the month"):
        read_side_table(saved(tmp_path, "01/05/2026\n02/05/2026\n")).times("column_1")
