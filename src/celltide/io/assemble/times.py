"""The times of all batches, parsed together since the whole column settles how they are written."""

from typing import NamedTuple

import numpy as np
import polars as pl

from celltide.core.arrays import Ints
from celltide.core.errors import CelltideError
from celltide.io.assemble.parts import place_of_time, rows_per_time
from celltide.io.coding import merge
from celltide.io.options import ReadOptions
from celltide.io.parse.batches import Batch
from celltide.io.parse.names import plain
from celltide.io.parse.times import parse_times, range_starts
from celltide.io.parse.zones import zone_of


class Times(NamedTuple):
    distinct: pl.Series
    numbers: list[Ints]  # for each batch, where its times are among `distinct`
    days_end_at_24: bool = False  # they run from 1:00 to 24:00, so they count their periods' ends
    zone_is_guessed: bool = False


def number_times(batches: list[Batch], options: ReadOptions, where: str) -> Times:
    written, numbers = merge([batch.time.distinct for batch in batches])
    if written.dtype != pl.String:
        return Times(written.cast(pl.Datetime("us", zone_of(written))), numbers)
    has_rows = rows_per_time(batches, numbers, len(written)) > 0
    # A time without values has no say in how the others are written.
    text = written.set(pl.Series(~has_rows), None)
    # NetAct, which calls its times so, writes dates with dots and the month first.
    names = {plain(column.name) for batch in batches for column in batch.origin.roles.time.date}
    trust_dots = "periodstarttime" not in names
    try:
        times = parse_times(text, options.time_format, options.timezone, trust_dots=trust_dots)
    except CelltideError as error:
        raise CelltideError(f"{where}: {error}") from None
    impossible = np.flatnonzero(times.is_null().to_numpy() & has_rows)
    if len(impossible):
        place, index = place_of_time(batches, numbers, impossible)
        raise CelltideError(f"{place}: {text[index]!r} is not a time; see `time_format`")
    starts = range_starts(written)
    has_24, has_0 = (starts.str.contains(rf"[ t]{hour}:00(:00)?$").any() for hour in ("24", "0?0"))
    has_offsets = bool(zone_of(times)) and starts.str.contains(r"[ t].*[+-]\d|\d{12}[+-]").any()
    return Times(times, numbers, has_24 and not has_0, has_offsets and not options.timezone)
