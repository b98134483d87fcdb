"""Batches to a Panel. What takes all the files to settle is settled here."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from celltide.core.counters import Counter
from celltide.core.errors import CelltideError
from celltide.core.panel import Notes, Panel
from celltide.core.spans import format_span
from celltide.core.wording import counted, listed
from celltide.io import limits
from celltide.io.assemble.availability import as_availability, with_unavailable
from celltide.io.assemble.cadence import MICROSECOND
from celltide.io.assemble.cells import find_sites, number_cells, with_sheets_joined
from celltide.io.assemble.filling import fill
from celltide.io.assemble.jobs import Job, by_job, join_jobs
from celltide.io.assemble.kinds import as_counter, given_kinds
from celltide.io.assemble.mixed_periods import even_out
from celltide.io.assemble.parts import Export, Findings, Part, place_of_time
from celltide.io.assemble.schedules import on_schedule
from celltide.io.assemble.timeline import BadTimeError, Expected, Timeline, lay_out
from celltide.io.assemble.times import number_times
from celltide.io.assemble.values import Measure, find_measures, in_one_unit, with_numbers
from celltide.io.options import SHORTEST_PERIOD, ReadOptions
from celltide.io.parse.batches import Batch, Origin
from celltide.io.parse.columns import may_be_counter
from celltide.io.parse.measures import traffic_first
from celltide.io.parse.table import AVAILABILITY, Layout


def assemble(batches: list[Batch], options: ReadOptions, files: int, remarks: list[str]) -> Panel:
    """Put the rows of `batches` on one grid. `remarks` are those that reading the `files` gave."""
    origins = list(dict.fromkeys(batch.origin for batch in batches))
    where = listed(list(dict.fromkeys(origin.name for origin in origins)), 2)
    findings = Findings([*remarks, *_left_out(batches)])
    rows = sum(len(batch) for batch in batches if set(batch.readings) != {AVAILABILITY})

    measures = find_measures(batches, options)
    batches = [batch for batch in with_numbers(batches) if len(batch)]
    for key in measures:
        batches, measures[key] = in_one_unit(batches, key, measures[key])
    _check_values(batches, measures, where, findings)

    times = number_times(batches, options, where)
    batches = with_sheets_joined(batches, times)
    ids, cells = number_cells(batches, where, findings)
    parts = [Part(*part) for part in zip(batches, cells, times.numbers, strict=True)]
    export = Export(where, parts, ids, times.distinct)
    sites = find_sites(export)

    panels = []
    for job, own in by_job(export, findings).items():
        job = job._replace(ends=job.ends or (times.days_end_at_24 and not job.period))
        panels.append(_panel(own, job, sites, measures, options, findings))
    try:
        panel = trimmed(with_unavailable(join_jobs(panels, options, findings)))
    except CelltideError as error:
        raise CelltideError(f"{where}: {error}") from None
    unread = [column.name for column in origins[0].roles.unread if may_be_counter(column)]
    notes = Notes(
        files=files,
        rows=rows,
        columns=_columns(origins),
        duplicates=findings.duplicates,
        conflicts=findings.conflicts,
        stray_rows=findings.stray_rows,
        empty_cells=panel.notes.empty_cells,
        remarks=tuple(dict.fromkeys(findings.remarks)),
        meaning=options.meaning(),
        other_counters=tuple(traffic_first(unread)),
        reported_by=findings.reported_by,
        zone_is_guessed=times.zone_is_guessed,
    )
    return replace(panel, notes=notes)


def trimmed(panel: Panel) -> Panel:
    """Without the cells that have no value, or periods at either end that have none."""
    empty = np.ones(len(panel.ids), bool)
    for counter in panel.counters:
        values = counter.values
        unsure = np.flatnonzero(np.isnan(values[:, 0]) & np.isnan(values[:, -1]))
        lacks_counter = np.zeros(len(values), bool)
        lacks_counter[[cell for cell in unsure if np.isnan(values[cell]).all()]] = True
        if lacks_counter.all():
            period = format_span(panel.grid.period)
            raise CelltideError(f"no {period} period of {counter.name!r} is fully observed")
        empty &= lacks_counter
    if empty.any():
        names = (*panel.notes.empty_cells, *panel.ids.filter(empty).cast(pl.String))
        notes = replace(panel.notes, empty_cells=names)
        panel = replace(panel.take(np.flatnonzero(~empty)), notes=notes)

    def observed(positions: list[int] | slice) -> np.ndarray:
        gaps = [np.isnan(counter.values[:, positions]).all(axis=0) for counter in panel.counters]
        return ~np.all(gaps, axis=0)

    if observed([0, -1]).all():
        return panel
    first, last = np.flatnonzero(observed(slice(None)))[[0, -1]]
    return panel.until(last + 1).since(first)


def _panel(
    export: Export,
    job: Job,
    sites: pl.Series,
    measures: dict[str, Measure],
    options: ReadOptions,
    findings: Findings,
) -> Panel:
    """One job's rows in their own period, with availability as the last counter."""
    export, timeline = _timeline(export, job, options, findings)
    grid = timeline.grid
    _check_size(export, timeline, options)
    if job.ends and not findings.reported_by:
        grid = grid.moved(-1)
        if not job.period:
            findings.remarks.append(
                "The times mark the ends of periods, and were moved to their starts"
            )
    kinds = given_kinds([measure.name for measure in measures.values()], options)
    counters: list[Counter] = []
    for (key, measure), kind in zip(measures.items(), kinds, strict=True):
        if key == AVAILABILITY:
            values = fill(export, key, timeline, "max", Findings())
            is_given = options.available_col is not None
            counters.append(as_availability(measure.name, values, grid.period, is_given))
        else:
            values = fill(export, key, timeline, options.conflicts or "error", findings)
            counters.append(as_counter(measure, values, kind, job.ends))
    panel = Panel(export.ids, sites, grid, tuple(counters))
    if options.period != grid.period and not job.period:
        even_out(panel, options)
    return panel


def _timeline(
    export: Export, job: Job, options: ReadOptions, findings: Findings
) -> tuple[Export, Timeline]:
    def microseconds(span: timedelta | None) -> int | None:
        return span // MICROSECOND if span else None

    expected = Expected(
        options.timezone, microseconds(job.period), microseconds(options.period), job.ends
    )
    counts = export.rows_per_time()
    scheduled, expected = on_schedule(export, counts, expected, findings)
    if scheduled is not export:
        export, counts = scheduled, scheduled.rows_per_time()
    try:
        timeline = lay_out(export.times, counts, expected)
    except BadTimeError as error:
        batches = [part.batch for part in export.parts]
        numbers = [part.times for part in export.parts]
        place, _ = place_of_time(batches, numbers, np.array([error.index]))
        raise CelltideError(f"{place}: {error}") from None
    except CelltideError as error:
        raise CelltideError(f"{export.name}: {error}") from None
    findings.remarks += timeline.remarks
    findings.stray_rows += timeline.stray_rows
    return export, timeline


def _check_values(
    batches: list[Batch], measures: dict[str, Measure], where: str, findings: Findings
) -> None:
    for key, measure in measures.items():
        readings = [batch.readings[key] for batch in batches if key in batch.readings]
        if key != AVAILABILITY and all(np.isnan(each.values).all() for each in readings):
            which = f" of {measure.name!r}" if len(measures) > 1 else ""
            raise CelltideError(
                ". ".join([f"{where}: no row has a value{which}", *findings.remarks])
            )


def _check_size(export: Export, timeline: Timeline, options: ReadOptions) -> None:
    period = timeline.grid.period
    if not SHORTEST_PERIOD <= (options.period or period) <= timedelta(days=1):
        raise CelltideError(
            f"{export.name}: the data's period is {format_span(period)}, outside 1min to 1d; "
            "shorter ones can be joined with `freq`"
        )
    cells = len(export.ids)
    advice = (
        f"that is {counted(cells, 'cell')} x {timeline.periods:,} periods of {format_span(period)} "
        f"from {timeline.grid.start}, so look for wrong times or read it in parts"
    )
    limits.check(cells * timeline.periods, limits.GRID, "grid values", export.name, advice)


def _left_out(batches: list[Batch]) -> list[str]:
    """A remark for each reason for which rows were left out, with the first of them."""
    counts: dict[str, int] = {}
    places: dict[str, str] = {}
    for each in (each for batch in batches for each in batch.left_out):
        counts[each.reason] = counts.get(each.reason, 0) + each.count
        places.setdefault(each.reason, each.first_place)
    return [
        f"{reason.format(counted(count, 'row'))}, as {places[reason]}"
        for reason, count in counts.items()
    ]


def _columns(origins: list[Origin]) -> dict[str, list[str]]:
    """For each role, the names of the columns that had it."""
    found: dict[str, list[str]] = {}
    for roles in {id(origin.roles): origin.roles for origin in origins}.values():
        counters = dict(roles.counters)
        availability = counters.pop(AVAILABILITY, None)
        columns = {
            "id": roles.ids,
            "time": roles.time.columns,
            "value": [*counters.values(), *roles.across],
            "site": roles.sites,
            "availability": [availability] if availability else [],
        }
        names = {role: [column.name for column in group] for role, group in columns.items()}
        if roles.layout is Layout.TIMES_ACROSS:
            names["time"].append("(the header)")
        elif roles.layout is Layout.CELLS_ACROSS:
            names["id"] = ["(the header)"]
        names["id"] = names["id"] or ["(the file's name)"]
        for role, own in names.items():
            if own:
                found[role] = list(dict.fromkeys([*found.get(role, []), *own]))
    return found
