"""Telecom Italia's sets for Milan and Trentino: Barlacchi et al., Scientific Data 2:150055 (2015).

`celltide.read` reads the daily files. This module gives each series as a Panel, and the grid.
"""

import json
import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.data.activity import SERIES, TelecomItalia, is_copy, published_separator
from celltide.data.reading import read
from celltide.io.formats.contents import file_tables
from celltide.io.formats.folders import PathLike
from celltide.io.formats.sources import sources
from celltide.io.formats.text import blocks
from celltide.io.options import ReadOptions
from celltide.io.parse.names import plain


def read_activity(
    paths: PathLike | Iterable[PathLike], freq: str | None = None
) -> dict[str, Panel]:
    """The `sms`, `call` and `internet` panels of daily files, in one pass.

    `paths` are files, archives or folders. `freq` is the period, from "10min"; by default an hour.

    >>> read_activity("milan/")["internet"].to_frame()
    """
    files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if files and Path(files[0]).exists() and not is_activity_file(files[0]):
        raise CelltideError(f"{files[0]} is not one of Telecom Italia's daily files")
    panel = read(files, value_col=list(SERIES), freq=freq)
    return {series: panel.only(series) for series in SERIES}


def is_activity_file(path: PathLike) -> bool:
    """Whether `path`, or the first file in it, is one of the daily files."""
    try:
        for source in sources([path]):
            is_text = not source.is_parquet and not source.is_workbook
            if is_text and published_separator(next(blocks(source, None), b"")):
                return True
            break
        tables = file_tables([path], ReadOptions(), TelecomItalia(), passed_over=[])
        return any(map(is_copy, islice(tables, 1)))
    except CelltideError:
        return False


def read_squares(path: PathLike) -> pl.DataFrame:
    """`unique_id`, `lon` and `lat` of each square's centre, from the grid's GeoJSON."""
    rows = []
    try:
        for source in sources([path]):
            for feature in json.load(source.stream)["features"]:
                properties = {plain(k): v for k, v in feature["properties"].items()}
                corners = np.asarray(feature["geometry"]["coordinates"], float)
                corners = corners.reshape(-1, corners.shape[-1])[:, :2]
                lon, lat = (corners.min(axis=0) + corners.max(axis=0)) / 2
                if not (abs(lon) <= 180 and abs(lat) <= 90):
                    raise ValueError("the corners are not longitudes and latitudes")
                rows.append((str(int(properties["cellid"])), lon, lat))
        if not rows:
            raise ValueError("it has no squares; if it is an archive, unpack it")
    except CelltideError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise CelltideError(
            f"{path} is not a GeoJSON grid of polygons that each have a cellId: {error}"
        ) from error
    schema = {"unique_id": pl.String, "lon": pl.Float64, "lat": pl.Float64}
    return pl.DataFrame(rows, schema=schema, orient="row").sort("unique_id")
