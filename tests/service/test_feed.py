"""A feed reads only what is new, and still gives what a full read gives."""

from datetime import timedelta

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


def test_no_rows_go_missing_while_a_file_of_their_group_is_written(tmp_path, monkeypatch):
    for number in range(3):
        day(number).head(60).write_csv(tmp_path / f"{number}.csv")
    source = Feed([tmp_path], ReadOptions())
    source.latest()
    day(3).write_csv(tmp_path / "3.csv")
    before, parse = source.latest(), source._parser.parse

    def overtaken(paths):
        day(2).write_csv(tmp_path / "2.csv")
        return parse(paths)

    day(2).head(70).write_csv(tmp_path / "2.csv")
    with monkeypatch.context() as patch:
        patch.setattr(source._parser, "parse", overtaken)
        assert source.latest() is before
    check_equal(source.latest(), read(tmp_path))


def test_the_first_look_waits_for_a_copy_and_survives_its_renaming(tmp_path, monkeypatch):
    day(0).head(9).write_csv(tmp_path / "0.csv")
    copying, sleep, listed = [day(0), day(0).head(30)], feed.time.sleep, feed.files_in

    def pause(seconds):
        sleep(seconds)
        if copying:
            copying.pop().write_csv(tmp_path / "0.csv")

    monkeypatch.setattr(feed, "SETTLE_SECONDS", 0.2)
    monkeypatch.setattr(feed.time, "sleep", pause)
    monkeypatch.setattr(feed, "files_in", lambda paths: [*listed(paths), f"{tmp_path}/1.csv.part"])
    check_equal(Feed([tmp_path], ReadOptions()).latest(), read(tmp_path))
    assert not copying


class Database:
    """A table in SQLite, and a feed on it."""

    def __init__(self, folder, rows):
        self.url, self.query = f"sqlite:///{folder}/kpi.db", "SELECT * FROM kpi; -- all"
        self.feed = Feed([self.url], ReadOptions(query=self.query))
        self.insert(rows)

    def insert(self, rows):
        with transaction(Address.of(self.url), writing=True) as cursor:
            rows = rows.with_columns(pl.col("ds").dt.to_string("%F %T"))
            cursor.adbc_ingest("kpi", rows.to_arrow(), mode="create_append")

    def execute(self, statement):
        with transaction(Address.of(self.url), writing=True) as cursor:
            cursor.execute(statement)

    def check(self):
        check_equal(self.feed.latest(), read(self.url, query=self.query))
        assert self.feed.latest() is self.feed.latest()


def test_a_change_that_reaches_past_the_latest_times_is_read_at_once(tmp_path):
    is_new = pl.col("unique_id") == "007"
    database = Database(tmp_path, TRAFFIC.filter(~is_new))
    database.check()
    database.insert(TRAFFIC.filter(is_new))  # with its history
    database.check()
    database.execute("UPDATE kpi SET y = 2 * y WHERE unique_id = 'macro'")
    database.check()
    database.execute("DELETE FROM kpi")
    with pytest.raises(CelltideError, match="no rows"):
        database.feed.latest()
    database.insert(TRAFFIC)
    database.check()


def test_a_cell_with_a_wrong_clock_does_not_hide_new_rows(tmp_path):
    strays = TRAFFIC.head(30).with_columns(pl.col("ds") + timedelta(days=9000))
    database = Database(tmp_path, pl.concat([*map(day, range(11)), strays]))
    database.check()
    database.insert(day(11))
    database.check()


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
