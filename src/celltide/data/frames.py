"""Frames in and out: pandas or Polars comes in, and the same kind goes back."""

import sys
from typing import Any

import polars as pl

from celltide.errors import CelltideError


def is_pandas(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def to_polars(source: Any) -> pl.DataFrame:
    """Any frame as a Polars frame. A pandas index that is named or holds times becomes columns."""
    if isinstance(source, pl.DataFrame):
        return source
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    return pl.from_pandas(source)


def like(result: pl.DataFrame, source: Any) -> Any:
    """`result` as the kind of frame that `source` is; Polars for anything but pandas."""
    if not is_pandas(source):
        return result
    if not isinstance(result, pl.DataFrame):
        raise CelltideError("not a frame")
    return result.to_pandas()
