"""A small network's traffic, and ways to save it."""

from datetime import datetime, timedelta
from math import sin

import polars as pl
import pytest

from celltide import CelltideError, read

START = datetime(2026, 3, 11)
HOUR = timedelta(hours=1)
CELLS = ("007", "0420", "Forlì-3")


def traffic(cells=CELLS, periods=72, start=START, period=HOUR):
    return [
        (cell, start + step * period, 1000.25 + 500 * number + 3 * step)
        for number, cell in enumerate(cells)
        for step in range(periods)
    ]


def wavy(cells=CELLS, periods=72):
    """Traffic that rises and falls, always with two decimals."""
    rows = traffic(cells, periods)
    return [(cell, time, y + round(400 * sin(time.hour / 4))) for cell, time, y in rows]


def frame_of(rows):
    schema = ["unique_id", "ds", "y"]
    return pl.DataFrame(rows, schema=schema, orient="row", infer_schema_length=None)


def as_csv(rows, header="unique_id,ds,y", time=str, number=str, separator=","):
    lines = (separator.join((cell, time(when), number(y))) for cell, when, y in rows)
    return "\n".join((header.replace(",", separator), *lines)) + "\n"


def saved(folder, text, name="export.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding) if isinstance(text, str) else text)
    return path


def rows_of(source, **options):
    return read(source, **options).to_frame().rows()


def refusal(source, **options):
    with pytest.raises(CelltideError) as caught:
        read(source, **options)
    return str(caught.value)
