from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading.exports import HOUR, START, refusal, rows_of, traffic

from celltide import read
from celltide.io import limits
from celltide.io.coding import encode
from celltide.io.formats import frames
from celltide.io.formats.frames import like

ROWS = traffic()
FRAME = pl.DataFrame(ROWS, schema=["unique_id", "ds", "y"], orient="row")
NUMBERED = FRAME.with_columns(
    pl.col("unique_id").replace_strict(["007", "0420"], [10, 9], default=2)
)


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.lazy(),
        lambda f: f.to_arrow(),
        lambda f: f.to_pandas(),
        lambda f: f.to_pandas().set_index(["unique_id", "ds"]),
        lambda f: f.to_pandas().astype(object).assign(other=[[1], "a"] * 108),
        lambda f: f.cast({"ds": pl.String, "y": pl.String}),
        lambda f: f.cast({"ds": pl.Datetime("ns"), "y": pl.Decimal(12, 2)}),
        lambda f: f.select(
            cell="unique_id", d=pl.col("ds").dt.date(), t=pl.col("ds").dt.time(), v="y"
        ),
    ],
)
def test_kinds_of_frame(convert):
    assert rows_of(convert(FRAME)) == ROWS


def test_a_wide_frame_and_a_daily_one():
    wide = FRAME.to_pandas().pivot(index="ds", columns="unique_id", values="y")
    assert rows_of(wide.rename_axis(None), wide=True) == ROWS
    daily = pl.DataFrame({"day": [date(2026, 3, 11), date(2026, 3, 12)], "users": [3, 4]})
    assert rows_of(daily) == [("cell", START, 3.0), ("cell", START + 24 * HOUR, 4.0)]


@pytest.mark.parametrize("kind", [pl.UInt8, pl.Int64, pl.UInt64, pl.Float64])
def test_numeric_ids_keep_their_type_and_order(kind):
    ids = read(NUMBERED.cast({"unique_id": kind})).ids
    assert (ids.dtype, ids.to_list()) == (kind, [2, 9, 10])


@pytest.mark.parametrize("kind", ["int32", "Int64", "category", "string", "object", "str"])
@pytest.mark.parametrize("frame", [FRAME, NUMBERED])
def test_pandas_gets_its_id_type_back(frame, kind):
    source = (NUMBERED if "nt" in kind else frame).to_pandas().astype({"unique_id": kind})
    source = source.rename(columns={"unique_id": "Cell"})[::-1]
    back = like(read(source).to_frame(), source)
    assert isinstance(back, pd.DataFrame)
    assert back["unique_id"].dtype == source["Cell"].dtype
    assert (
        len(back.merge(source, left_on=["unique_id", "ds", "y"], right_on=["Cell", "ds", "y"]))
        == 216
    )


def test_precision_is_kept():
    assert read(FRAME).values.dtype == np.float64
    assert read(FRAME.cast({"y": pl.Float32})).values.dtype == np.float32


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 5), st.none() | st.integers(0, 3))),
    st.sampled_from(["first", "last", "sum", "mean", "max"]),
)
def test_conflicts_resolve_like_a_group_by(rows, how):
    rows = [(cell, START + hour * HOUR, y) for cell, hour, y in [("a", 0, 1), ("a", 1, 1), *rows]]
    frame = pl.DataFrame(rows, schema=FRAME.schema, orient="row")
    groups = frame.drop_nulls().group_by("unique_id", "ds").agg(getattr(pl.col("y"), how)())
    assert rows_of(frame, conflicts=how) == sorted(groups.rows())


def test_repeats_collapse_and_conflicts_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "_CHUNK", 1)
    pl.concat([FRAME] * 11).sample(fraction=1, shuffle=True, seed=0).write_parquet(
        tmp_path / "[a].parquet"
    )
    panel = read(tmp_path / "[a].parquet")
    assert (panel.to_frame().rows(), panel.notes.duplicates) == (ROWS, 2160)
    message = refusal(pl.concat([FRAME, FRAME[80].with_columns(y=9.5)]))
    assert all(
        w in message for w in ("'0420'", "2026-03-11 08:00", "row 80", "row 216", "`conflicts`")
    )


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (FRAME.clear(), "no rows"),
        (FRAME.with_columns(y=None), "no row has a value"),
        (FRAME.with_columns(y="ds"), "'y' holds Datetime"),
        (FRAME.with_columns(ds=pl.int_range(216)), "is not a time"),
        (FRAME.drop("ds"), "`time_col`"),
        (FRAME.drop("y"), "`value_col`"),
        (np.zeros(3), "ndarray"),
        ([FRAME], "paths"),
    ],
)
def test_bad_frames(source, words):
    assert words in refusal(source)


@pytest.mark.parametrize(("limit", "size"), [("ROWS", 216), ("CELLS", 3), ("GRID", 216)])
def test_limits(monkeypatch, limit, size):
    assert getattr(limits, limit) > 100_000 * (1 if limit == "CELLS" else 1344)
    monkeypatch.setattr(limits, limit, size)
    assert rows_of(FRAME) == ROWS
    monkeypatch.setattr(limits, limit, size - 1)
    assert "limit" in refusal(FRAME)


@given(
    st.lists(st.none() | st.integers(-(2**63), 2**63 - 1), min_size=1)
    | st.lists(st.none() | st.integers(0, 9).map(lambda n: 60 * n + 7), min_size=1)
    | st.lists(st.none() | st.text(max_size=20), min_size=1),
    st.sampled_from([1, 600]),
)
def test_coding_gives_the_column_back(entries, run):
    column = pl.Series([entry for entry in entries for _ in range(run)])
    coded = encode(column)
    assert coded.distinct.gather(coded.codes).equals(column)
    assert len(coded.distinct) == len(set(entries))
