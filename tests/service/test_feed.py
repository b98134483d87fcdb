"""A feed reads only what is new, and still gives what a full read gives."""

import numpy as np
import polars as pl
import pytest
from service.network import TRAFFIC, day

from celltide import CelltideError, read
from celltide.io.options import ReadOptions
from celltide.io.sql.address import Address
from celltide.io.sql.connection import transaction
from celltide.service import feed
from celltide.service.feed import Feed


def check_equal(panel, expected):
    assert (panel.ids.to_list(), panel.grid) == (expected.ids.to_list(), expected.grid)
    np.testing.assert_array_equal(panel.values, expected.values)


def spy_on(monkeypatch, owner, name):
    """The list to which each call of a function adds its arguments and its result."""
    calls, real = [], getattr(owner, name)

    def spy(*arguments):
        calls.append((arguments, real(*arguments)))
        return calls[-1][1]

    monkeypatch.setattr(owner, name, spy)
    return calls


def test_running_totals_in_files_that_split_a_period(tmp_path, monkeypatch):
    totals = TRAFFIC.with_columns(pl.col("y").cum_sum().over("unique_id")).sort("ds")
    options = {"kind": "cumulative", "freq": "3h"}
    source = Feed([tmp_path], ReadOptions(**options))
    reads = spy_on(monkeypatch, source._parser, "parse")
    for number, part in enumerate(totals.iter_slices(3 * 100)):
        part.write_csv(tmp_path / f"{number}.csv")
        check_equal(source.latest(), read(tmp_path, **options))
    assert source.latest() is source.latest()
    assert [len(paths) for (paths,), _ in reads] == [1, 1, 1]

    (tmp_path / "0.csv").unlink()
    totals.slice(600, 30).write_csv(tmp_path / "2.csv")
    check_equal(source.latest(), read(tmp_path, **options))
    assert len(reads) == 4


def test_a_file_is_left_until_it_has_stopped_changing(tmp_path, monkeypatch):
    day(0).write_csv(tmp_path / "0.csv")
    source = Feed([tmp_path], ReadOptions())
    first = source.latest()
    monkeypatch.setattr(feed, "SETTLE_SECONDS", 60)
    day(1).write_csv(tmp_path / "1.csv")
    assert source.latest() is first
    monkeypatch.setattr(feed, "SETTLE_SECONDS", 0)
    assert source.latest().periods == 48


@pytest.mark.parametrize(
    ("dialect", "time", "incremental"),
    [("sqlite", "%F %T", True), ("sqlite", "%d %b %Y %H:%M", False), ("postgresql", None, True)],
)
def test_a_database_is_asked_for_its_latest_times(
    request, tmp_path, monkeypatch, dialect, time, incremental
):
    url = f"sqlite:///{tmp_path}/kpi.db" if time else request.getfixturevalue(dialect)
    query = "SELECT * FROM growing;"

    def insert(rows):
        rows = rows.with_columns(pl.col("ds").dt.to_string(time)) if time else rows
        with transaction(Address.of(url), writing=True) as cursor:
            cursor.adbc_ingest("growing", rows.to_arrow(), mode="create_append")

    fetches, source = spy_on(monkeypatch, feed, "fetch"), Feed([url], ReadOptions(query=query))
    insert(pl.concat([day(0), day(1), day(2)]))
    assert source.latest() is source.latest()
    is_late = (pl.col("unique_id") == "007") & (pl.col("ds").dt.hour() > 10)
    for rows in (day(3).filter(~is_late), day(3).filter(is_late), day(4)):
        insert(rows)
        check_equal(source.latest(), read(url, query=query))
    assert source.latest() is source.latest()
    assert len(fetches[-1][1]) == 3 * (24 if incremental else 120)

    with transaction(Address.of(url), writing=True) as cursor:
        cursor.execute("DROP TABLE growing")
    with pytest.raises(CelltideError, match="growing"):
        source.latest()
