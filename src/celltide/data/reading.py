"""Files and frames to a Panel.

Each format gives batches of rows (`batches`), and `assembly` puts them on one grid.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import fields
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import polars as pl

from celltide.data import limits
from celltide.data.assembly import assemble, wanted_period
from celltide.data.batches import Batch, origin_of, pack
from celltide.data.columns import find_roles
from celltide.data.frames import frame_table, parquet_table
from celltide.data.options import ReadOptions
from celltide.data.panel import Panel
from celltide.data.tables import NoRowsError, Table
from celltide.data.wording import counted
from celltide.data.zones import check_zone
from celltide.errors import CelltideError

if TYPE_CHECKING:
    from celltide.data.sources import Source

Job = Callable[[], Batch]


def read(source: Any, **options: Any) -> Panel:
    """Read traffic from a path, a list of paths, or a pandas or Polars frame.

    A path is a file, an archive or a folder. `options` are the fields of `ReadOptions`; a column
    option may also be a list of names. A Panel is returned as it is.
    """
    if isinstance(source, Panel):
        return source
    chosen = _options(options)
    passed: list[NoRowsError] = []
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, list | tuple | Iterator):
        jobs = _file_jobs(list(paths), chosen, passed)
    else:
        jobs = _table_jobs(frame_table(source), chosen)
    batches, rows = [], 0
    for batch in _done(jobs):
        batches.append(batch)
        rows += len(batch.time.codes)
        limits.check(rows, limits.ROWS, "rows", batch.origin.name)
    if not batches:
        raise CelltideError(str(passed[0]) if passed else "there are no files to read")
    remarks = [f"Passed over {counted(len(passed), 'file')}: {why}" for why in passed[:1]]
    return assemble(batches, chosen, remarks)


def _options(given: dict[str, Any]) -> ReadOptions:
    known = [field.name for field in fields(ReadOptions)]
    for name in given.keys() - known:
        raise CelltideError(f"there is no option {name!r}; reading takes {', '.join(known)}")
    lists = {k: ",".join(v) for k, v in given.items() if isinstance(v, list | tuple)}
    options = ReadOptions(**given | lists)
    wanted_period(options)
    if options.timezone is not None:
        check_zone(options.timezone)
    return options


def _done(jobs: Iterator[Job]) -> Iterator[Batch]:
    """Run `jobs` on a few threads, in order, and hold only a few at a time."""
    first = list(islice(jobs, 2))
    if len(first) < 2:
        yield from (job() for job in first)
        return
    workers = min(pl.thread_pool_size(), 4)
    running: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for job in chain(first, jobs):
            running.append(pool.submit(job))
            if len(running) > workers:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _table_jobs(table: Table, options: ReadOptions) -> Iterator[Job]:
    roles = find_roles(table.columns, options, table.name)
    origin = origin_of(table, roles)

    def job(load: Callable[[], pl.DataFrame], first: int) -> Batch:
        return pack(load(), first, table, roles, origin, options)

    return (partial(job, *chunk) for chunk in table.chunks(roles.used))


def _file_jobs(paths: list[Any], options: ReadOptions, passed: list[NoRowsError]) -> Iterator[Job]:
    from celltide.data.sources import sources

    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise CelltideError("a list must hold paths; join frames into one before reading")
    try:
        for source in sources(paths):
            try:
                yield from _source_jobs(source, options)
            except NoRowsError as error:
                passed.append(error)
    except OSError as error:
        raise CelltideError(f"cannot read: {error}") from error


def _source_jobs(source: "Source", options: ReadOptions) -> Iterator[Job]:
    """A format is told by its content, and its reader is loaded when first needed."""
    from celltide.data.sources import is_workbook, is_xml

    if source.head.startswith(b"PAR1"):
        yield from _table_jobs(parquet_table(source.whole(), source.name, source.stem), options)
    elif is_workbook(source):
        from celltide.data.workbooks import workbook_tables

        for table in workbook_tables(source, options):
            yield from _table_jobs(table, options)
    elif is_xml(source):
        from celltide.data.pm_xml import xml_batches

        yield from _finished(xml_batches(source, options))
    else:
        from celltide.data import delimited, telecom_italia, text

        rest = text.blocks(source, options.encoding)
        first = next(rest, b"")
        if telecom_italia.separator_of(first):
            series = [telecom_italia.chosen_series(options, source.name)]
            sums = telecom_italia.activity_batches(source.name, first, rest, series, options)
            yield from _finished(chain.from_iterable(sums))
        else:
            yield from _table_jobs(delimited.delimited_table(source, first, rest, options), options)


def _finished(batches: Iterable[Batch]) -> Iterator[Job]:
    return (partial(lambda batch: batch, batch) for batch in batches)
