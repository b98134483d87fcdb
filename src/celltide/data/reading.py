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
from typing import Any

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import counted
from celltide.data.activity import DailyFile, activity_batches, chosen_series, is_activity
from celltide.data.contents import contents
from celltide.io import limits
from celltide.io.assemble.assembly import assemble, wanted_period
from celltide.io.batches import Batch, origin_of, pack
from celltide.io.formats.frames import frame_table
from celltide.io.formats.pm_xml import xml_batches
from celltide.io.formats.sources import Source, sources
from celltide.io.formats.tables import NoRowsError, Table
from celltide.io.options import ReadOptions
from celltide.io.parse.columns import find_roles
from celltide.io.parse.zones import check_zone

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
        jobs = _jobs(frame_table(source), chosen)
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
    lists: dict[str, Any] = {
        k: ",".join(v) for k, v in given.items() if isinstance(v, list | tuple)
    }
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
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise CelltideError("a list must hold paths; join frames into one before reading")
    try:
        for source in sources(paths):
            try:
                for content in contents(source, options):
                    yield from _jobs(content, options)
            except NoRowsError as error:
                passed.append(error)
    except OSError as error:
        raise CelltideError(f"cannot read: {error}") from error


def _jobs(content: Table | DailyFile | Source, options: ReadOptions) -> Iterator[Job]:
    if isinstance(content, Source):
        return _finished(xml_batches(content, options))
    if isinstance(content, Table) and not is_activity(content):
        return _table_jobs(content, options)
    sums = activity_batches(content, [chosen_series(options, content.name)], options)
    return _finished(chain.from_iterable(sums))


def _finished(batches: Iterable[Batch]) -> Iterator[Job]:
    return (partial(lambda batch: batch, batch) for batch in batches)
