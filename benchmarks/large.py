"""Time and memory of several counters, of a long output, and of Parquet that is read in parts.

python benchmarks/large.py counters | output | parts [--cells 1000000]
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl
from speed import CELLTIDE, DAYS, measure
from tasks import folder as real_folder
from tasks import row

from celltide import Forecaster
from celltide.data.generator import generate

COPIES_IN_A_FILE = 10  # of 1,000 cells


def counters(folder: Path, cells: int) -> None:
    data = real_folder() / "more/china_lte.parquet"
    names = pl.read_parquet_schema(data).keys() - {"unique_id", "ds", "y"}
    command = [CELLTIDE, "forecast", data, "--level", 80, "--out", folder / "out.parquet"]
    one, _ = measure("one counter", *command, "--value-col", "y")
    three, _ = measure("three", *command, "--value-col", ",".join(["y", *sorted(names)[:2]]))
    row("three over one", three / one)


def network(folder: Path, cells: int) -> list[object]:
    """Write generated cells, repeated at other sizes, and a model. Returns the command for both."""
    panel = generate(1000, DAYS, seed=11)
    Forecaster().fit(panel).save(folder / "model")
    frame = panel.to_frame()

    def copy(number: int) -> pl.DataFrame:
        names = f"{number:04}-" + pl.col("unique_id")
        return frame.with_columns(unique_id=names, y=pl.col("y") * (1 + number / 7))

    numbers = range(cells // len(panel.ids))
    for first in numbers[::COPIES_IN_A_FILE]:
        part = pl.concat(map(copy, numbers[first : first + COPIES_IN_A_FILE]))
        part.write_parquet(folder / f"traffic/{first:04}.parquet", mkdir=True)
    model = ["--model", folder / "model", "--out", folder / "out.parquet"]
    return [CELLTIDE, "forecast", folder / "traffic", "--level", 80, *model]


def output(folder: Path, cells: int) -> None:
    measure("43.9 million rows", *network(folder, 10_000), "--horizon", "183d")


def parts(folder: Path, cells: int) -> None:
    measure(f"{cells:,} cells", *network(folder, cells))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (counters, output, parts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--cells", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs[options.job](Path(scratch), options.cells)
