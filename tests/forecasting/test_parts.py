"""Parquet that is too large for memory gives the forecast that reading it whole would."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from celltide import CelltideError, Forecaster
from celltide.cli import app
from celltide.data import parts
from celltide.data.generator import generate
from celltide.io import limits

CELL, TIME = pl.col("unique_id"), pl.col("ds")
NUMBER = CELL.str.head(6).cast(int)
# The first cells end early, and they fill a part.
TRAFFIC = generate(9, 4).to_frame().filter((NUMBER > 3) | (TIME.max().dt.offset_by("-5h") > TIME))
LAYOUTS = {
    "cells": NUMBER // 2,
    "scattered cells": NUMBER % 3,
    "days": TIME.dt.day(),
    "one file": pl.lit(0),
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "LARGE_ROWS", 500)
    monkeypatch.setattr(parts, "PART_ROWS", 200)


def saved(folder, layout, ids=CELL):
    frame = TRAFFIC.with_columns(ids, key=LAYOUTS[layout])
    for (key,), rows in frame.partition_by("key", as_dict=True, include_key=False).items():
        rows.write_parquet(folder / f"key={key}/0.parquet", mkdir=True, row_group_size=50)
    return frame.drop("key")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "ids", [CELL, NUMBER, CELL.cast(pl.Categorical)], ids=["text", "int", "cat"]
)
def test_any_partitioning_gives_the_forecast_of_the_whole(tmp_path, layout, ids):
    whole = saved(tmp_path, layout, ids)
    assert len(parts.CellParts.of(tmp_path, {})) == 5
    forecaster = Forecaster(method="seasonal-naive").fit(whole)
    assert_frame_equal(
        forecaster.predict(tmp_path, level=80).with_columns(CELL.cast(pl.String)),
        forecaster.predict(level=80).with_columns(CELL.cast(pl.String)),
        check_row_order=False,
    )


@pytest.mark.parametrize("ids", [CELL, NUMBER, CELL.cast(pl.Categorical)])
def test_data_in_order_of_time_is_dealt_into_scratch_files(tmp_path, ids):
    whole = TRAFFIC.with_columns(ids).sort(TIME)
    whole.write_parquet(export := tmp_path / "in.parquet", row_group_size=50)
    with parts.CellParts.of(export, {}).quick_to_read() as quick:
        assert [len(pl.read_parquet(file)["unique_id"].unique()) for file in quick.files] == [
            2
        ] * 4 + [1]
    assert not quick.files[0].exists()
    forecaster = Forecaster(method="seasonal-naive").fit(whole)
    assert forecaster.predict(export).rows() == forecaster.predict().rows()


def test_the_command_trains_on_a_sample_and_sums_up_all_parts(tmp_path):
    saved(tmp_path / "in", "cells")
    words = f"forecast {tmp_path}/in --rounds 0 --json --out {tmp_path}/out.parquet"
    facts = json.loads(CliRunner().invoke(app, words.split()).stdout)
    assert (facts["cells"], facts["observations"], facts["files"]) == (9, len(TRAFFIC), 5)
    written = pl.read_parquet(tmp_path / "out.parquet")
    expected = Forecaster(rounds=0).fit(TRAFFIC).predict()
    assert written.select(CELL, TIME).equals(expected.select(CELL, TIME))


def test_training_takes_a_sample_only_past_the_limit_on_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "SAMPLE_RUNS", 2)
    saved(tmp_path / "in", "cells")
    words = f"train {tmp_path}/in --rounds 0 --json --overwrite --out {tmp_path}/model".split()
    assert json.loads(CliRunner().invoke(app, words).stdout)["cells"] == 9
    monkeypatch.setattr(limits, "ROWS", 600)
    facts = json.loads(CliRunner().invoke(app, words).stdout)
    assert facts["cells"] == 3 and "a sample of 9 cells" in facts["remarks"][-1]


def test_a_mistake_in_a_late_part_names_it(tmp_path):
    saved(tmp_path, "cells")
    TRAFFIC.tail(1).with_columns(pl.col("y") + 1).write_parquet(tmp_path / "more.parquet")
    with pytest.raises(CelltideError, match="in the cells from '000008"):
        Forecaster(rounds=0).fit(TRAFFIC).predict(tmp_path)
