"""Batches to a Panel. What takes all the files to settle is settled here."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import reduce

import numpy as np
import polars as pl

from celltide.core.counters import Counter, Kind
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY
from celltide.core.panel import Notes, Panel
from celltide.core.spans import format_span
from celltide.core.wording import counted, listed
from celltide.io import limits
from celltide.io.assemble.availability import as_share, least_share
from celltide.io.assemble.coarsening import coarsen, even_out
from celltide.io.assemble.filling import Index, Placed, fill
from celltide.io.assemble.timeline import MICROSECOND, BadTimeError, Timeline, lay_out
from celltide.io.batches import Batch
from celltide.io.coding import Coded, merge
from celltide.io.options import ReadOptions
from celltide.io.parse.measures import kind_of, same_measure
from celltide.io.parse.names import matching
from celltide.io.parse.numerals import assumed_mark
from celltide.io.parse.times import parse_times

MINUTE = timedelta(minutes=1)


def wanted_period(options: ReadOptions) -> timedelta | None:
    return options.period


def assemble(batches: list[Batch], options: ReadOptions, remarks: list[str]) -> Panel:
    origins = list(dict.fromkeys(batch.origin for batch in batches))
    where = listed([origin.name for origin in origins], 2)
    freq, rows = (
        wanted_period(options),
        sum(len(b.time.codes) for b in batches if not b.origin.counter),
    )
    remarks = [*remarks, *_skipped(batches)]
    batches = [b for b in _with_numbers(batches) if len(b.values)]
    if all(np.isnan(batch.values).all() for batch in batches):
        raise CelltideError(f"{where}: no row has a value")
    for number in {batch.origin.counter for batch in batches}:
        _check_agreement([batch for batch in batches if batch.origin.counter == number])
    batches = _in_one_period(batches, freq, options.aggregate or "sum")
    ids, cells = _cells(batches, where)
    timeline, times = _timeline(batches, options, freq, where)
    grid = timeline.grid
    _check_period(grid.period, freq, where)
    size = (
        f"{counted(len(ids), 'cell')} x {timeline.periods:,} periods of {format_span(grid.period)}"
    )
    advice = f"that is {size} from {grid.start}, so look for wrong times or read it in parts"
    limits.check(len(ids) * timeline.periods, limits.GRID, "grid values", where, advice)
    parts = [Placed(*part) for part in zip(batches, cells, times, strict=True)]
    remarks = remarks + timeline.remarks
    if batches[0].origin.ends or _days_end_at_24(batches):
        grid = replace(grid, start=grid.times([-1])[0])
        remarks.append("The times mark the ends of periods, and were moved to their starts")
    counters, unavailable, fine, duplicates, conflicts = [], None, grid, 0, 0
    for number in sorted({batch.origin.counter for batch in batches}):
        own = [part for part in parts if part.batch.origin.counter == number]
        filled = fill(own, ids, timeline, options.conflicts or "error")
        values, name = filled.values, own[0].batch.origin.measure or "y"
        duplicates, conflicts = max(duplicates, filled.duplicates), conflicts + filled.conflicts
        remarks += filled.remarks
        kind = chosen_kind(name, values, options)
        how = options.aggregate or ("sum" if kind.adds_over_periods else "mean")
        if number < 0:
            values, how = as_share(values, fine.period), "mean"
        elif freq != fine.period and batches[0].period is None:
            even_out(values, fine, ids, freq, how)
        if freq and freq != fine.period:
            joined = f"Joined {format_span(fine.period)} periods by {how}"
            values, grid, partial = coarsen(values, fine, freq, how)
            remarks.append(
                f"{joined}; {partial:,} partly observed count as gaps" if partial else joined
            )
        if number < 0:
            unavailable = values < least_share(grid.period)
        else:
            counters.append(Counter(name, values, kind))
    columns: dict[str, dict[str, None]] = {}
    for origin in origins:
        for role, names in origin.columns.items():
            columns.setdefault(role, {}).update(dict.fromkeys(names))
    notes = Notes(
        files=len({origin.name for origin in origins}),
        rows=rows,
        columns={role: list(names) for role, names in columns.items()},
        duplicates=duplicates,
        conflicts=conflicts,
        stray_rows=timeline.stray_rows,
        remarks=tuple(dict.fromkeys(remarks)),
        meaning=options.meaning(),
    )
    return _trimmed(
        Panel(ids, _sites(parts, ids), grid, tuple(counters), unavailable, notes=notes), where
    )


def chosen_kind(name: str, values: np.ndarray, options: ReadOptions) -> Kind:
    """The kind given for a counter, or else the one that its name and its values suggest."""
    kinds = options.kinds()
    given = next((kinds[typed] for typed in kinds if matching(typed, [[name]])), kinds.get(""))
    if given:
        return Kind(given)
    kind = kind_of(name)
    if kind is Kind.PERCENT and ((values < 0) | (values > 100)).any():
        return Kind.LEVEL
    return kind


def _days_end_at_24(batches: list[Batch]) -> bool:
    """Days that run from 1:00 to 24:00, and never from 0:00, count their periods' ends."""
    texts = [b.time.distinct for b in batches if b.time.distinct.dtype == pl.String]
    last, first = (
        any(text.str.contains(rf"[ Tt]{hour}:00(:00)?$").any() for text in texts)
        for hour in ("24", "0?0")
    )
    return last and not first


def _skipped(batches: list[Batch]) -> list[str]:
    found = [(batch.origin, line) for batch in batches for line in batch.skipped]
    return [
        f"Skipped {counted(len(found), 'row')} of totals or notes, as "
        f"{origin.name}, {origin.unit} {line}"
        for origin, line in found[:1]
    ]


def _with_numbers(batches: list[Batch]) -> list[Batch]:
    """Read numbers such as 1,234 by the mark that their file proves, or else its sister files."""
    proven: dict[object, set[str]] = {}
    for batch in batches:
        if batch.mark:
            proven.setdefault(batch.origin, set()).add(batch.mark)
            proven.setdefault(batch.origin.separator, set()).add(batch.mark)
            if len(proven[batch.origin]) > 1:
                raise CelltideError(f"{batch.origin.name} mixes decimal points and commas")

    def decided(batch: Batch, text: pl.Series) -> Batch:
        origin = batch.origin
        for marks in (proven.get(origin), {origin.fallback} - {None}, proven.get(origin.separator)):
            if marks and len(marks) == 1:
                return batch.with_values(text, next(iter(marks)))
        return batch.with_values(text, assumed_mark(text, origin.separator, origin.name))

    return [b if b.undecided is None else decided(b, b.undecided) for b in batches]


def _check_agreement(batches: list[Batch]) -> None:
    first = batches[0].origin
    for other in dict.fromkeys(batch.origin for batch in batches):
        if other.ends != first.ends:
            raise CelltideError(f"{first.name} and {other.name} differ: start times and end times")
        if first.measure and other.measure and not same_measure(first.measure, other.measure):
            raise CelltideError(
                f"{first.name} holds {first.measure!r} and {other.name} holds {other.measure!r}; "
                "give files of one measure, under one name"
            )


def _in_one_period(batches: list[Batch], freq: timedelta | None, how: str) -> list[Batch]:
    """Where files state several periods, spread the longer over the shortest, for --freq."""
    periods = sorted({batch.period for batch in batches if batch.period})
    if len(periods) < 2:
        return batches
    spans = [period * MICROSECOND for period in periods]
    if not freq or any(freq % span or span % spans[0] for span in spans):
        raise CelltideError(
            f"the counter comes in periods of {listed([format_span(s) for s in spans])}; "
            "give a --freq that holds them all"
        )
    spread = []
    for batch in batches:
        count = (batch.period or periods[0]) // periods[0]
        values = batch.values / (count if how == "sum" else 1)
        starts = [datetime.fromisoformat(str(time)) for time in batch.time.distinct]
        for step in range(count):
            later = [(start + step * spans[0]).isoformat() for start in starts]
            time = Coded(pl.Series(later), batch.time.codes)
            spread.append(replace(batch, time=time, values=values, period=periods[0]))
    return spread


def _first_valued(batch: Batch, coded: Coded, entries: Index) -> int | None:
    """The first row that has a value and one of the `entries` of `coded`."""
    rows = np.flatnonzero(np.isin(coded.codes, entries) & ~np.isnan(batch.values))
    return int(rows[0]) if len(rows) else None


def _cells(batches: list[Batch], where: str) -> tuple[pl.Series, list[Index]]:
    names = [batch.cell.distinct for batch in batches]
    for batch, these in zip(batches, names, strict=True):
        if these.null_count():
            row = _first_valued(batch, batch.cell, these.is_null().arg_true().to_numpy())
            if row is not None:
                raise CelltideError(f"{batch.place(row)}: the value has no cell id")
    if any(these.dtype != names[0].dtype for these in names):
        names = [these.cast(pl.String) for these in names]
    ids, cells = merge(names)
    if ids.null_count():  # it sorts first, and its rows have no values to place
        ids, cells = ids.drop_nulls(), [these - 1 for these in cells]
    limits.check(len(ids), limits.CELLS, "cells", where)
    return ids.alias("unique_id"), cells


def _timeline(
    batches: list[Batch], o: ReadOptions, freq: timedelta | None, where: str
) -> tuple[Timeline, list[Index]]:
    written = [batch.time.distinct for batch in batches]
    if any(these.dtype != written[0].dtype for these in written):
        written = [these.cast(pl.String) for these in written]
    text, indices = merge(written)
    counts = np.zeros(len(text), np.int64)
    for batch, index in zip(batches, indices, strict=True):
        missing = np.isnan(batch.values)
        codes = batch.time.codes[~missing] if missing.any() else batch.time.codes
        np.add.at(counts, index, np.bincount(codes, minlength=len(index)))
    try:
        if text.dtype == pl.String:
            # A time without values has no say in how the others are written.
            times = parse_times(text.set(pl.Series(counts == 0), None), o.time_format, o.timezone)
        else:
            times = text.cast(pl.Datetime("us", getattr(text.dtype, "time_zone", None)))
        if times.null_count() and (wrong := times.is_null().to_numpy() & (counts > 0)).any():
            at = int(wrong.argmax())
            raise BadTimeError(f"{text[at]!r} is not a time; see --time-format", at)
        stated = next((batch.period for batch in batches if batch.period), None)
        wanted = freq // MICROSECOND if freq else None
        return lay_out(times, counts, o.timezone, stated, wanted), indices
    except BadTimeError as error:
        for batch, index in zip(batches, indices, strict=True):
            row = _first_valued(batch, batch.time, np.flatnonzero(index == error.index))
            if row is not None:
                where = batch.place(row)
                break
        raise CelltideError(f"{where}: {error}") from None
    except CelltideError as error:
        raise CelltideError(f"{where}: {error}") from None


def _check_period(period: timedelta, freq: timedelta | None, where: str) -> None:
    found = f"{where}: the data's period is {format_span(period)}"
    if freq and freq % period:
        raise CelltideError(f"{found}, and --freq {format_span(freq)} is not a multiple of it")
    if not MINUTE <= (freq or period) <= DAY:
        raise CelltideError(f"{found}, outside 1min to 1d; shorter ones can be joined with --freq")


def _sites(parts: list[Placed], ids: pl.Series) -> pl.Series:
    sited = [(part, part.batch.site) for part in parts if part.batch.site]
    if not sited:
        return ids.cast(pl.String).alias("site")
    names, indices = merge([site.distinct for _, site in sited])
    unnamed = names.null_count()
    of_cell = np.full(len(ids), -1, np.int64)
    for (part, site), index in zip(sited, indices, strict=True):
        cells, sites = part.cells[part.batch.cell.codes], index[site.codes]
        rows = np.flatnonzero((sites >= unnamed) & (cells >= 0))
        cells, sites = cells[rows], sites[rows]
        new = of_cell[cells] < 0
        of_cell[cells[new][::-1]] = sites[new][::-1]
        if (moved := of_cell[cells] != sites).any():
            at = int(moved.argmax())
            raise CelltideError(
                f"{part.batch.place(rows[at])}: cell {ids[int(cells[at])]!r} is at site "
                f"{names[int(sites[at])]!r} and at {names[int(of_cell[cells[at]])]!r}; if sites "
                "number their own cells, give --id-col SITE,CELL"
            )
    if (of_cell < 0).any():
        nowhere = listed(ids.filter(of_cell < 0).to_list())
        raise CelltideError(f"--site-col gives no site for {nowhere}")
    return names.gather(of_cell).alias("site")


def _trimmed(panel: Panel, where: str) -> Panel:
    """Without the cells that have no value, or periods at either end that have none."""
    values, grid = reduce(np.fmax, (counter.values for counter in panel.counters)), panel.grid
    unsure = np.flatnonzero(np.isnan(values[:, 0]) & np.isnan(values[:, -1]))
    empty = np.array([c for c in unsure if np.isnan(values[c]).all()], np.int64)
    if len(empty) == len(values):
        raise CelltideError(f"{where}: no {format_span(grid.period)} period is fully observed")
    if len(empty):
        notes = replace(panel.notes, empty_cells=tuple(panel.ids.gather(empty).cast(pl.String)))
        panel = replace(panel.take(np.setdiff1d(np.arange(len(values)), empty)), notes=notes)
    if not np.isnan(values[:, [0, -1]]).all(axis=0).any():
        return panel
    first, last = np.flatnonzero(~np.isnan(values).all(axis=0))[[0, -1]]
    return panel.until(last + 1).since(first)
