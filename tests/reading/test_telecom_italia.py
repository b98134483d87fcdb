import json
import random
from collections import defaultdict

import polars as pl
import pytest
from reading.exports import refusal, rows_of, saved

from celltide import CelltideError, read
from celltide.data import activity
from celltide.data.telecom_italia import is_activity_file, read_activity, read_squares
from celltide.io.formats import text

MIDNIGHT = 1_383_260_400_000
HEADER = "GridID,TimeInterval,countrycode,smsin,smsout,callin,callout,internet\n"


def day(number):
    chance = random.Random(number)
    return [
        (square, MIDNIGHT + (144 * number + slot) * 600_000, country, *values)
        for square in (1, 20, 3)
        for slot in range(144)
        for country in chance.sample([0, 33, 39], chance.randint(0, 3))
        for values in [chance.choices(["", 0.25, 1.5, 4.0], k=5)]
    ]


def written(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def summed(rows, fields, period=3_600_000):
    sums = defaultdict(float)
    for row in rows:
        sums[str(row[0]), row[1] - row[1] % period] += sum(row[at] or 0 for at in fields)
    return sorted((*key, total) for key, total in sums.items())


def stamped(panel):
    return panel.to_frame().with_columns(pl.col("ds").dt.epoch("ms")).rows()


def test_three_series_in_one_pass(tmp_path):
    saved(tmp_path, written(day(0)), "a.txt")
    saved(tmp_path, written(day(0)), "a again.txt")
    saved(tmp_path, HEADER + written(day(1)[::-1] + day(1)[:50], ","), "b.csv")
    panels = read_activity(tmp_path)
    for series, fields in (("sms", (3, 4)), ("call", (5, 6)), ("internet", (7,))):
        assert stamped(panels[series]) == summed(day(0) + day(1), fields)
        assert panels[series].to_frame().rows() == rows_of(tmp_path, value_col=series)
    assert panels["sms"].grid.timezone == "Europe/Rome"
    assert is_activity_file(tmp_path)


def test_copies_that_were_saved_again(tmp_path):
    rows = [HEADER.strip().split(","), *day(0)]
    report = "Milan\n\n" + written([row[::-1] for row in rows], ";").replace(".", ",")
    frame = pl.read_csv(written(rows, ",").encode())
    for source in (saved(tmp_path, report), frame):
        assert stamped(read(source, value_col="call")) == summed(day(0), (5, 6))


def test_days_joined_in_one_file(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 2000)
    monkeypatch.setattr(activity, "_HELD_ROWS", 700)
    rows = day(0) + day(1) + day(2)
    panel = read(saved(tmp_path, written(rows)), value_col="internet", freq="10min")
    assert stamped(panel) == summed(rows, (7,), 600_000)


def test_refusals(tmp_path):
    assert "'sms', 'call', 'internet'" in refusal(saved(tmp_path, written(day(0))))
    rows = day(0)
    for bad in ((1, MIDNIGHT, 39, "x", 1, 1, 1, 1), (1,)):
        path = saved(tmp_path, written([*rows[:99], bad, *rows[99:]]))
        assert "line 100" in refusal(path, value_col="sms")
    path = saved(tmp_path, written([*rows, (*rows[0][:3], 9, 9, 9, 9, 9)]))
    assert "different rows" in refusal(path, value_col="sms")


def test_the_grid(tmp_path):
    ring = [[9.0, 45.0], [9.2, 45.0], [9.2, 45.4], [9.0, 45.4], [9.0, 45.0]]
    square = {"id": 0, "properties": {"cellId": 1}, "geometry": {"coordinates": [ring]}}
    squares = read_squares(saved(tmp_path, json.dumps({"features": [square]}), "grid.geojson"))
    assert squares.rows() == [("1", pytest.approx(9.1), pytest.approx(45.2))]
    with pytest.raises(CelltideError, match="cellId"):
        read_squares(saved(tmp_path, "[1]"))


def test_the_published_files(real_data):
    path = real_data / "raw" / "sms-call-internet-mi-2013-11-01.txt"
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    total = sum(float(row[7] or 0) for row in rows)
    assert read(path, value_col="internet").to_frame()["y"].sum() == pytest.approx(total)
