"""A site's files, which other programs write while the site runs."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import quoted
from celltide.data.reading import read, read_in
from celltide.flare.log import say
from celltide.io.options import ReadOptions, names_in
from celltide.io.sql.address import is_database
from celltide.io.summary import describe, summarise

SETTLE = 1.0  # seconds for which no file may have changed, or a copy is taken to be under way
RETRY = 60.0  # seconds before files that could not be read, and have not changed, are read again


class UnreadableError(CelltideError):
    """The files cannot be read now. The text can hold data, so it stays on the site."""


class _Stamp(NamedTuple):
    path: Path
    size: int
    changed: float  # ctime, which a copy cannot set back as it can the time of modification


class Exports:
    """Reads `sources`, and again when a file has changed. A database is read each time.

    All cells belong to `site`. With `reading.site_col`, those of other sites are left out.
    """

    def __init__(self, site: str, sources: Sequence[Path | str], reading: ReadOptions) -> None:
        self.sources = list(sources)
        self._site = site
        self._has_database = any(map(is_database, sources))
        files = [source for source in sources if not is_database(source)]
        self._watched = [Path(file) for file in (*files, *names_in(reading.events))]
        self._reading = reading
        self._stamps: list[_Stamp] = []  # of the files when they were last read, or failed to be
        self._panel: Panel | None = None
        self._country: str | None = None  # for which they were read
        self._fault = ""
        self._retry_at = 0.0

    def latest(self, country: str | None = None) -> Panel:
        """The traffic in the files as they are now. Raises `UnreadableError`.

        Times that only have an offset get the time zone of `country`.
        """
        try:
            stamps = self._look()
            failed = self._panel is None
            due = time.monotonic() >= self._retry_at if failed else self._has_database
            if due or stamps != self._stamps or self._zone_may_differ_in(country):
                self._country = country
                self._stamps = stamps
                self._panel = None
                self._retry_at = time.monotonic() + RETRY
                self._panel = self._read_settled(stamps)
                self._fault = ""
                say("\n".join(describe(summarise(self._panel))))
        except (CelltideError, OSError) as error:
            self._panel = None
            if str(error) != self._fault:
                say(f"Site {self._site} is away until it can read its files: {error}")
            self._fault = str(error)
        if self._panel is None:
            raise UnreadableError(self._fault)
        return self._panel

    def _zone_may_differ_in(self, country: str | None) -> bool:
        if self._panel is None or country == self._country:
            return False
        return self._country is not None or self._panel.notes.zone_is_guessed

    def _look(self) -> list[_Stamp]:
        paths = [path for top in self._watched for path in (top, *sorted(top.rglob("*")))]
        statuses = {path: path.stat() for path in paths if path.is_file()}
        return [_Stamp(path, each.st_size, each.st_ctime) for path, each in statuses.items()]

    def _read_settled(self, stamps: list[_Stamp]) -> Panel:
        """Half of a text file is often a valid file, so only a pause shows that a copy is done."""
        last_change = max((stamp.changed for stamp in stamps), default=0.0)
        began = time.monotonic()
        pause = min(SETTLE, last_change + SETTLE - time.time())
        panel = read_in(self._country, read, self.sources, self._reading.given())
        time.sleep(max(0.0, began + pause - time.monotonic()))
        if self._look() != stamps:
            raise CelltideError("they are still being written")
        if self._reading.site_col:
            return self._own_cells(panel)
        return replace(panel, sites=pl.Series(panel.sites.name, [self._site] * len(panel.ids)))

    def _own_cells(self, panel: Panel) -> Panel:
        own = np.flatnonzero((panel.sites == self._site).to_numpy())
        if not len(own):
            raise CelltideError(
                f"this kit is for site {self._site!r}, and `site_col` names only "
                f"{quoted(panel.sites.unique().sort().to_list())}"
            )
        return panel.take(own)
