"""`celltide.serve`."""

import os
import socket
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from celltide.advice.rules import Rules
from celltide.core.errors import CelltideError
from celltide.forecasting.request import Levels, Span
from celltide.io.options import ReadOptions
from celltide.io.results import check_results
from celltide.io.sql.address import is_database
from celltide.io.sql.connection import DatabaseError
from celltide.io.writing import Place, check_place
from celltide.service.jobs import FILES, TABLES, Jobs
from celltide.service.keeper import log
from celltide.service.options import Serving
from celltide.service.setup import Setup
from celltide.service.worker import Worker

try:
    import uvicorn

    from celltide.service.app import app_for
    from celltide.service.guard import MOST_HEADER_BYTES, token_for
except ModuleNotFoundError as missing:
    raise CelltideError(f"serving needs {missing.name}: pip install '.[serve]'") from None

MOST_CONNECTIONS = 512


def serve(
    data: Place | Sequence[Place],
    model: str | os.PathLike[str],
    *,
    horizon: Span = None,
    level: Levels = None,
    cells: Place | None = None,
    start: str | None = None,
    out: Place | None = None,
    table: str | None = None,
    **options: Any,
) -> None:
    """Keep forecasts, advice and alerts current, and serve them over HTTP until interrupted.

    Args:
        data: Files, folders or a SQL URL, to which another program adds.
        model: A saved model's folder. The service updates it, and notices when others do.
        horizon: Of the forecasts and the advice, in periods or as a span. By default one day.
        level: The forecasts' central bands in percent, such as [80, 95].
        cells: The table of cells for the advice. It is read again when it changes.
        start: When the advice begins, such as "22:00" or "now". By default where the data end.
        out: A folder or a SQL URL in which the results are also kept current.
        table: With a URL as `out`, the start of the tables' names.
        **options: Fields of `Serving`, such as `port`; the rules of `celltide.advise`, such as
            `sleep_below`; and options of `celltide.read`, such as `query`.

    Example:
        celltide.serve("exports/", "model", port=8080, level=80, cells="cells.csv")
    """
    serving = Serving(**_taken(options, Serving))
    rules = _taken(options, Rules)
    Rules(**rules)  # which refuses a wrong one now, and not in every refresh
    places = [data] if isinstance(data, str | os.PathLike) else list(data)
    jobs = Jobs(horizon, level, rules | {"cells": cells, "start": start})
    setup = Setup(places, Path(model), ReadOptions.of(**options), jobs, serving, out, table)
    token = token_for(serving)
    _check_places(setup)
    with _listener(serving) as listener:
        worker = Worker(setup)
        try:
            worker.wait_for_news()
            if "forecast" not in worker.results:  # most likely for a mistake in the options
                raise CelltideError(next(iter(worker.problems.values())))
            _answer_requests(app_for(worker, token), listener)
        finally:
            worker.stop()


def _answer_requests(app: Any, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        http="h11",  # the parser that limits the size of headers
        h11_max_incomplete_event_size=MOST_HEADER_BYTES,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=5,
        ws="none",
        access_log=False,
        log_config=None,
        log_level="warning",
    )
    host, port = listener.getsockname()[:2]
    log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    uvicorn.Server(config).run([listener])


def _taken(options: dict[str, Any], group: Any) -> dict[str, Any]:
    """Move the fields of the dataclass `group` out of `options`."""
    names = [field.name for field in fields(group) if field.name in options]
    return {name: options.pop(name) for name in names}


def _check_places(setup: Setup) -> None:
    inputs = [*setup.data, *setup.side_files]
    if setup.out is not None:
        try:
            check_results(TABLES, FILES, setup.out, setup.table, inputs)
        except DatabaseError:
            if not setup.state_file.exists():  # a restart serves its last results, and tries again
                raise
    elif setup.table is not None:
        raise CelltideError("`table` needs a database as `out`")
    if setup.serving.keep is not None and not is_database(setup.out):
        raise CelltideError("`keep` needs a database as `out`")
    try:
        check_place(setup.state_file, inputs)
    except CelltideError as error:
        raise CelltideError(f"{error}. `state` names the folder for the last results") from None


def _listener(serving: Serving) -> socket.socket:
    family = socket.AF_INET6 if ":" in serving.host else socket.AF_INET
    try:
        listener = socket.create_server((serving.host, serving.port), family=family)
    except OSError as error:
        place = f"{serving.host} port {serving.port}"
        raise CelltideError(f"cannot listen on {place}: {error.strerror}") from None
    # Connections inherit this. Without it, a body waits 40 ms for the headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
