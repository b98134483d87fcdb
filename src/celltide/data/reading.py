"""Files and frames to a Panel."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from celltide.data.frames import to_polars
from celltide.data.grid import Grid
from celltide.data.options import ReadOptions
from celltide.data.panel import Panel


def read(source: Any, **options: Any) -> Panel:
    """Read a long table from files or a frame."""
    if isinstance(source, Panel):
        return source
    o = ReadOptions(**options)
    i, t, v = o.id_col or "unique_id", o.time_col or "ds", o.value_col or "y"
    if isinstance(source, str | Path | list | tuple):
        frame = pl.concat(
            pl.read_parquet(p)
            if Path(p).suffix == ".parquet"
            else pl.read_csv(p, try_parse_dates=True, schema_overrides={i: pl.String})
            for p in (source if isinstance(source, list | tuple) else [source])
        )
    else:
        frame = to_polars(source)
    frame = frame.filter(pl.col(v).cast(pl.Float64).is_not_nan())
    when = frame[t].cast(pl.Datetime("us")) if frame[t].dtype == pl.Date else frame[t]
    stamps = when.dt.epoch("us").to_numpy()
    step = int(np.gcd.reduce(stamps - stamps.min())) or 3_600_000_000
    positions = (stamps - stamps.min()) // step
    cells = frame.unique(i).sort(i)
    kind = np.float32 if frame[v].dtype == pl.Float32 else np.float64
    values = np.full((len(cells), positions.max() + 1), np.nan, kind)
    values[frame[i].rank("dense").to_numpy() - 1, positions] = frame[v].to_numpy()
    zone = getattr(when.dtype, "time_zone", None)
    grid = Grid(when[int(stamps.argmin())], timedelta(microseconds=step), zone)
    return Panel(cells[i], cells[o.site_col or i].cast(pl.String), grid, values)
