"""Telecom Italia's sets for Milan and Trentino: Barlacchi et al., Scientific Data 2:150055 (2015).

`celltide.read` gives one series of these files. This module gives all three, and the grid.
"""

import json
import os
from collections.abc import Iterable
from itertools import islice

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.data.activity import SERIES, activity_batches, is_activity
from celltide.data.contents import contents
from celltide.io.assemble.assembly import assemble
from celltide.io.batches import Batch
from celltide.io.formats.sources import Source, sources
from celltide.io.options import ReadOptions
from celltide.io.parse.names import plain

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def read_activity(paths: Paths, freq: str | None = None) -> dict[str, Panel]:
    """The `sms`, `call` and `internet` panels of daily files, in one pass; hourly by default."""
    options = ReadOptions(freq=freq)
    found: dict[str, list[Batch]] = {series: [] for series in SERIES}
    for source in sources([paths] if isinstance(paths, str | os.PathLike) else paths):
        for content in contents(source, options):
            if isinstance(content, Source) or not is_activity(content):
                raise CelltideError(f"{source.name} is not one of Telecom Italia's daily files")
            for batches in activity_batches(content, list(SERIES), options):
                for series, batch in zip(SERIES, batches, strict=True):
                    found[series].append(batch)
    if not found["sms"]:
        raise CelltideError("there are no files to read")
    return {series: assemble(found.pop(series), options, []) for series in SERIES}


def is_activity_file(path: str | os.PathLike[str]) -> bool:
    """Whether `path`, or the first file in it, is one of the daily files."""
    try:
        firsts = (contents(source, ReadOptions())[0] for source in sources([path]))
        return any(map(is_activity, islice(firsts, 1)))
    except CelltideError:
        return False


def read_squares(path: str | os.PathLike[str]) -> pl.DataFrame:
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
