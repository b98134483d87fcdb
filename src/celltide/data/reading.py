"""Files and frames to a Panel.

Each format gives batches of rows (`batches`), and `assembly` puts them on one grid.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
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
from celltide.io.assemble.assembly import assemble
from celltide.io.batches import Batch, origin_of, pack
from celltide.io.events import read_events
from celltide.io.formats.frames import frame_table
from celltide.io.formats.pm_xml import xml_batches
from celltide.io.formats.sources import Source, sources
from celltide.io.formats.tables import NoRowsError, Table
from celltide.io.options import ReadOptions, names_in
from celltide.io.parse.columns import find_roles
from celltide.io.parse.names import UnknownNameError, split_names
from celltide.io.parse.zones import check_zone
from celltide.io.sql.address import is_database
from celltide.io.sql.reading import query_table

Job = Callable[[], Batch]


def read(source: Any, **options: Any) -> Panel:
    """Read traffic from a path, a list of paths, a pandas or Polars frame, or a Panel.

    A path is a file, an archive, a folder or a SQL URL. `options` are the fields of `ReadOptions`.
    """
    chosen = ReadOptions.of(**options)
    if chosen.timezone is not None:
        check_zone(chosen.timezone)
    panel = _reread(source, chosen) if isinstance(source, Panel) else _read(source, chosen)
    if chosen.events is None:
        return panel
    return replace(panel, events=read_events([panel.events, chosen.events], panel.grid.timezone))


def read_as(meaning: Mapping[str, Any], source: Any, /, **options: Any) -> Panel:
    """Read `source` as the data was whose `notes.meaning` is `meaning`. Given `options` win.

    A remembered column or sheet that `source` lacks is looked for afresh, and a Panel is taken to
    be read already. So the caller still has to compare the counters' names.
    """
    given = ReadOptions.of(**options).given()
    remembered = {name: value for name, value in meaning.items() if name not in given}
    if isinstance(source, Panel):
        remembered = {}
    if isinstance(source, Iterator):
        source = list(source)
    while True:
        try:
            return read(source, **remembered, **given)
        except UnknownNameError as error:
            if error.option not in remembered or error.option == "site_col":
                raise
            del remembered[error.option]


def _reread(panel: Panel, options: ReadOptions) -> Panel:
    for name, value in options.given().items():
        if name not in ("events", "value_col") and value != panel.notes.meaning.get(name):
            raise CelltideError(f"`{name}` cannot apply to a Panel; give it to the first `read`")
    names = split_names(names_in(options.value_col), lambda name: name in panel.names)
    if not names or names == panel.names:
        return panel
    counters = {counter.name: counter for counter in panel.counters}
    for name in names:
        panel.only(name)
    return replace(panel, counters=tuple(counters[name] for name in names)).since(0)


def _read(source: Any, chosen: ReadOptions) -> Panel:
    passed: list[NoRowsError] = []
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, list | tuple | Iterator):
        jobs = _file_jobs(list(paths), chosen, passed)
    elif chosen.query:
        raise CelltideError("`query` needs a database to read, not a frame")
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
    each = [roles] if roles.wide else [replace(roles, values=[c]) for c in roles.values]
    parts = [(one, origin_of(table, one, number)) for number, one in enumerate(each)]
    if roles.available:
        one = replace(roles, values=[roles.available])
        parts.append((one, origin_of(table, one, -1)))
    for load, first in table.chunks(roles.used):
        chunk = load() if len(parts) > 1 else None
        for one, origin in parts:
            yield partial(_packed, load, chunk, first, table, one, origin, options)


def _packed(load: Callable[[], pl.DataFrame], chunk: pl.DataFrame | None, *rest: Any) -> Batch:
    return pack(load() if chunk is None else chunk, *rest)


def _file_jobs(paths: list[Any], options: ReadOptions, passed: list[NoRowsError]) -> Iterator[Job]:
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise CelltideError("a list must hold paths; join frames into one before reading")
    databases = [path for path in paths if is_database(path)]
    if options.query and not databases:
        raise CelltideError("`query` needs a database to read, such as sqlite:///kpi.db")
    for database in databases:
        yield from _jobs(query_table(database, options.query), options)
    try:
        for source in sources([path for path in paths if not is_database(path)]):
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
