"""The command line on awkward consoles, its help, and the formats that it writes."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from celltide.cli import app
from celltide.io.writing import write_table

CELLTIDE = Path(sys.executable).with_name("celltide")
TABLE = pl.DataFrame(
    {"unique_id": ["=a", "b", "c"], "ds": datetime(2026, 1, 1, tzinfo=UTC), "y": [1.5, None, 3]}
)


def test_the_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"celltide {version('celltide')}\n"


def test_help_shows_everyday_options_first():
    text = CliRunner().invoke(app, ["forecast", "--help"]).stdout
    order = ["--horizon", "--value-col", "Calendar:", "--country", "Reading the export:", "--sheet"]
    order += ["Training", "--momentum", "--deadline"]
    places = [text.index(f" {word}" if word[0] == "-" else word) for word in order]
    assert places == sorted(places)


def test_a_latin1_console_and_a_name_that_is_not_utf8(tmp_path):
    rows = "".join(f"基站,2026-01-01 0{hour}:00,0\n" for hour in range(4))
    (tmp_path / "in.csv").write_text("cell,time,traffic\n" + rows, encoding="utf-8")
    done = subprocess.run(
        [CELLTIDE, "inspect", "in.csv", "--out", b"caf\xe9.parquet"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "latin-1"},
        capture_output=True,
        check=True,
    )
    assert rb"\u57fa" in done.stdout and (tmp_path / os.fsdecode(b"caf\xe9.parquet")).exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no full device here")
def test_a_full_stdout_is_one_line():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([CELLTIDE, "--version"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2
    assert done.stderr == b"celltide: cannot write to standard output: No space left on device\n"


@pytest.mark.parametrize(
    ("suffix", "reader"),
    [("csv", pl.read_csv), ("parquet", pl.read_parquet), ("jsonl", pl.read_ndjson)],
)
@pytest.mark.parametrize("at_once", [1, 1000])
def test_pieces_give_the_file_that_the_whole_table_does(
    tmp_path, monkeypatch, suffix, reader, at_once
):
    write_table(TABLE, tmp_path / f"whole.{suffix}")
    monkeypatch.setattr("celltide.io.writing.ROWS_AT_ONCE", at_once)
    write_table(TABLE.iter_slices(1), tmp_path / f"pieces.{suffix}")
    whole = reader(tmp_path / f"whole.{suffix}")
    assert whole.equals(reader(tmp_path / f"pieces.{suffix}"))
    assert whole["y"].equals(TABLE["y"])
    assert whole["unique_id"][0] == ("'=a" if suffix == "csv" else "=a")
