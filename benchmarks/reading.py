"""Time and memory of reading generated exports. Each figure comes from a fresh process.

python benchmarks/reading.py [small] [parquet] [csv] [xml] [many_csv] [many_xml] [coding] [telecom]

`telecom_all` (20 GB on disk) and `huge` (100,000 cells) run only when named. NODES=20 in the
environment makes a tenth of the small files.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

NODES = int(os.environ.get("NODES", "200"))
HOURS = 8 * 7 * 24
START = np.datetime64("2026-01-05", "us")


def long_table(cells: int, first: int = 0) -> pl.DataFrame:
    ids = pl.Series([f"ENB{cell // 3:06d}_Cell{cell % 3}" for cell in range(first, first + cells)])
    return pl.DataFrame(
        {
            "unique_id": ids.gather(np.repeat(np.arange(cells), HOURS)),
            "ds": np.tile(START + np.arange(HOURS) * np.timedelta64(1, "h"), cells),
            "y": (np.random.default_rng(first).random(cells * HOURS) * 1e4).round(2),
        }
    )


def child(how: str, path: str) -> None:
    from celltide.data.reading import read
    from celltide.data.telecom_italia import read_activity
    from celltide.io.summary import summarise

    jobs: dict[str, Callable[[], object]] = {
        "read": lambda: summarise(read(path)),
        "xml": lambda: summarise(read(path, value_col="C7")),
        "bare": lambda: pl.read_csv(
            f"{path}/*.csv" if Path(path).is_dir() else path, try_parse_dates=True
        ),
        "telecom": lambda: read_activity(path),
    }
    began = time.perf_counter()
    jobs[how]()
    seconds = time.perf_counter() - began
    status = Path("/proc/self/status")  # on Linux, getrusage would count the parent's peak too
    if status.exists():
        peak = int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, peak]))


def measure(label: str, how: str, path: Path) -> float:
    command = [sys.executable, __file__, "--child", how, str(path)]
    seconds, peak = json.loads(subprocess.check_output(command))
    size = sum(p.stat().st_size for p in (path.iterdir() if path.is_dir() else [path])) / 1e6
    print(f"{label:48} {seconds:6.2f} s {size / seconds:5.0f} MB/s {peak / 1e6:6.0f} MB peak")
    return float(seconds)


def small(_: Path) -> None:
    from celltide.data.reading import read

    frame = long_table(25)
    for label, source in (("Polars", frame), ("pandas", frame.to_pandas())):
        times = []
        for _repeat in range(50):
            began = time.perf_counter()
            read(source)
            times.append(time.perf_counter() - began)
        print(f"{label + ' frame, 25 cells x 8 weeks':48} {np.median(times) * 1e3:6.2f} ms")


def parquet(folder: Path) -> None:
    frame, path = long_table(10_000), folder / "long.parquet"
    frame.write_parquet(path)
    measure("Parquet, 10,000 cells x 8 weeks, sorted", "read", path)
    frame[np.random.default_rng(0).permutation(len(frame))].write_parquet(path)
    measure("Parquet, 10,000 cells x 8 weeks, shuffled", "read", path)


def csv(folder: Path) -> None:
    path = folder / "long.csv"
    frame = long_table(7_441).head(10_000_000)
    hours = frame["ds"].head(HOURS).dt.to_string("%F %T")
    frame.with_columns(ds=hours.gather(np.arange(len(frame)) % HOURS)).write_csv(path)
    ours = measure("CSV, 10 million rows, read and checked", "read", path)
    bare = measure("  polars.read_csv with date parsing", "bare", path)
    print(f"  ratio {ours / bare:.2f}")


def xml(folder: Path) -> None:
    names = "".join(f'<measType p="{p}">C{p}</measType>' for p in range(1, 41))
    results = "".join(f'<r p="{p}">{p * 1234}</r>' for p in range(1, 41))
    cells = "".join(f'<measValue measObjLdn="Cell={c}">{results}</measValue>\n' for c in range(300))
    for periods in (48, 384):
        with (path := folder / "pm.xml").open("w") as stream:
            stream.write('<measCollecFile><measData><managedElement localDn="ME=1"/>')
            for end in START + np.arange(periods) * np.timedelta64(15, "m"):
                period = f'<granPeriod duration="PT900S" endTime="{end}Z"/>'
                stream.write(f"<measInfo>{period}{names}{cells}</measInfo>")
            stream.write("</measData></measCollecFile>")
        measure(f"XML, {path.stat().st_size / 1e6:.0f} MB, one counter of 40", "xml", path)


def _small_files(folder: Path, suffix: str, text: Callable[[int, np.datetime64], str]) -> Path:
    """A day of 200 nodes, each of which writes a file every quarter of an hour."""
    (folder := folder / "files").mkdir()
    for quarter in range(96):
        start = (START + quarter * np.timedelta64(15, "m")).astype("M8[s]")
        for node in range(NODES):
            (folder / f"A{quarter:02}_{node:03}.{suffix}").write_text(text(node, start))
    return folder


def many_csv(folder: Path) -> None:
    random = np.random.default_rng(0)

    def text(node: int, start: np.datetime64) -> str:
        values = (random.random(6) * 1e4).round(2)
        rows = (f"ENB{node:06}_Cell{cell},{start},{y}\n" for cell, y in enumerate(values))
        return "unique_id,ds,y\n" + "".join(rows)

    folder = _small_files(folder, "csv", text)
    ours = measure(f"{96 * NODES:,} CSV files of 6 rows", "read", folder)
    bare = measure("  polars.read_csv of the folder", "bare", folder)
    print(f"  ratio {ours / bare:.2f}")


def many_xml(folder: Path) -> None:
    names = "".join(f'<measType p="{p}">C{p}</measType>' for p in range(1, 21))
    results = "".join(f'<r p="{p}">{p * 1234}</r>' for p in range(1, 21))
    cells = "".join(f'<measValue measObjLdn="Cell={c}">{results}</measValue>\n' for c in range(6))

    def text(node: int, end: np.datetime64) -> str:
        return (
            f'<measCollecFile><measData><managedElement localDn="ME={node}"/><measInfo>'
            f'<granPeriod duration="PT900S" endTime="{end}Z"/>{names}{cells}'
            "</measInfo></measData></measCollecFile>"
        )

    folder = _small_files(folder, "xml", text)
    measure(f"{96 * NODES:,} XML files, 6 cells x 20 counters", "xml", folder)


def coding(_: Path) -> None:
    """`celltide.io.coding` against the quickest ways to number a column with Polars alone."""
    from celltide.io.coding import encode

    def by_categories(column: pl.Series) -> object:
        coded = column.cast(pl.Categorical(pl.Categories.random()))
        return coded.unique(), coded.to_physical().to_numpy()

    def by_lookup(column: pl.Series) -> object:
        distinct = column.unique()
        numbers = pl.int_range(len(distinct), eager=True)
        return distinct, column.replace_strict(distinct, numbers).to_numpy()

    def by_search(column: pl.Series) -> object:
        distinct = column.unique().sort()
        return distinct, distinct.search_sorted(column).to_numpy()

    frame = long_table(780)
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    for order, rows in (("sorted", frame), ("shuffled", shuffled)):
        for name, peer in (("unique_id", by_categories), ("ds", by_search)):
            ours, *theirs = (
                min(timeit.repeat(partial(way, rows[name]), number=1, repeat=3))
                for way in (encode, peer, by_lookup)
            )
            label = f"Numbering {name}, {len(rows):,} {order} rows"
            print(f"{label:48} {ours * 1e3:6.1f} ms, {min(theirs) / ours:.1f} times Polars' speed")


def telecom(folder: Path, days: int = 3) -> None:
    """Days of the published size: 10,000 squares, about 4.8 million rows and 330 MB each."""
    random = np.random.default_rng(0)
    countries = np.array([0, 1, 33, 39, 44, 49, 86])
    square, slot, country = np.nonzero(random.random((10_000, 144, len(countries))) < 0.48)
    columns = {"square": square + 1, "time": slot * 600_000, "country": countries[country]}
    for name in ("smsin", "smsout", "callin", "callout", "internet"):
        columns[name] = np.where(random.random(len(slot)) < 0.5, random.random(len(slot)), np.nan)
    frame = pl.DataFrame(columns).fill_nan(None)
    (folder := folder / "days").mkdir()
    for day in range(days):
        dated = frame.with_columns(pl.col("time") + 1_383_260_400_000 + day * 86_400_000)
        dated.write_csv(folder / f"{day}.txt", separator="\t", include_header=False)
    measure(f"Telecom Italia, {days} days, three series", "telecom", folder)


def telecom_all(folder: Path) -> None:
    telecom(folder, 62)


def huge(folder: Path) -> None:
    import pyarrow.parquet

    parts = (long_table(2_000, first).to_arrow() for first in range(0, 100_000, 2_000))
    first = next(parts)
    with pyarrow.parquet.ParquetWriter(path := folder / "huge.parquet", first.schema) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)
    measure("Parquet, 100,000 cells x 8 weeks", "read", path)


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--child"]:
        child(*arguments[1:])
        return
    parts: dict[str, Callable[[Path], None]] = {
        part.__name__: part
        for part in (
            small,
            parquet,
            csv,
            xml,
            many_csv,
            many_xml,
            coding,
            telecom,
            telecom_all,
            huge,
        )
    }
    for name in arguments or list(parts)[:-2]:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
