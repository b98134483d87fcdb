"""`celltide serve`."""

import logging
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from celltide.advice.rules import Rules
from celltide.cli.common import Files, Outcome, TablePrefix, place, with_flags
from celltide.cli.forecasting import Horizon, Level
from celltide.io.options import ReadOptions
from celltide.service.options import Serving


class _WithFlags(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_flags(super().format(record))


def serve(
    files: Files,
    model: Annotated[Path, typer.Option(help="A saved model's folder, which is kept up to date.")],
    serving: Serving,
    rules: Rules,
    reading: ReadOptions,
    horizon: Horizon = None,
    level: Level = None,
    cells: Annotated[Path | None, typer.Option(help="The table of cells, as for advise.")] = None,
    start: Annotated[
        str | None,
        typer.Option(help="When the advice begins: 22:00 or now.  [default: where the data end]"),
    ] = None,
    out: Annotated[
        Any,
        typer.Option(metavar="PATH", parser=place, help="A folder or SQL URL to keep current too."),
    ] = None,
    table: TablePrefix = None,
) -> Outcome:
    """Keep forecasts, advice and alerts current as data arrive, and serve them over HTTP."""
    from celltide.service import server

    to_stderr = logging.StreamHandler()
    to_stderr.setFormatter(_WithFlags("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    server.log.addHandler(to_stderr)
    server.log.setLevel(logging.INFO)
    options = asdict(serving) | asdict(rules) | reading.given()
    try:
        with suppress(KeyboardInterrupt):
            server.serve(
                files,
                model,
                horizon=horizon,
                level=level,
                cells=cells,
                start=start,
                out=out,
                table=table,
                **options,
            )
    finally:
        server.log.removeHandler(to_stderr)
    return Outcome({"stopped": True}, ["Stopped"])
