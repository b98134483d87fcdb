"""The loop that keeps the results, the output and the model current."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.data.reading import read, read_in, with_meaning
from celltide.forecasting.folder import CURRENT
from celltide.forecasting.forecaster import Forecaster
from celltide.io.options import ReadOptions
from celltide.io.results import write_results
from celltide.io.sql.address import is_database
from celltide.io.writing import Place
from celltide.service import results as stored_results
from celltide.service.arrival import Arrival
from celltide.service.feed import Feed, Stamp
from celltide.service.jobs import SCHEDULE_TABLE, Refresh
from celltide.service.results import Results
from celltide.service.setup import Current, Setup

log = logging.getLogger("celltide.serve")

IDLE_SHARE = 0.95  # of the time between refreshes, however long a look at the source takes
LONGEST_IDLE_SECONDS = 60


class Keeper(Current):
    """Whatever fails in a step, it goes on with what it has."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.forecaster: Forecaster | None = None
        self._model_stamp: Stamp | None = None
        self._feed: Feed | None = None
        self._meaning: dict[str, Any] = {}  # the model's reading options, by which the feed reads
        self._arrival = Arrival(setup.serving.wait_span)
        self._traffic: Panel | None = None  # as the feed gave it
        self._read_with: tuple[str | None, list[Stamp]] | None = None  # country and side files
        self._panel: Panel | None = None  # in the country's time zone, and with its events
        self._refreshed: tuple[Forecaster, Panel] | None = None
        self._written: Results | None = None
        self._update_tried: datetime | None = None

    def run(self) -> Iterator[None]:
        """Work for ever, and yield whenever there may be something new to show."""
        if self.setup.state_file.exists():  # an earlier process left its results
            with self._attempt("state"):
                self.results = self._written = stored_results.load(self.setup.state_file)
        if "forecast" in self.results:
            yield
        while True:
            began = time.monotonic()
            looked_for = 0 if self.step() else time.monotonic() - began
            yield
            if not self.update_model():
                idle = min(looked_for * IDLE_SHARE / (1 - IDLE_SHARE), LONGEST_IDLE_SECONDS)
                time.sleep(max(self.setup.serving.poll_span.total_seconds(), idle))

    def step(self) -> bool:
        """Look for a new model and new data, and say whether that led to new results."""
        with self._attempt("model"):
            self._load_model()
        with self._attempt("source"):
            self._read_source()
        if self.forecaster is None or self._panel is None:
            return False
        is_new = self._refreshed != (self.forecaster, self._panel)
        if is_new:
            self._refresh(self.forecaster, self._panel)
        if self.setup.out is not None and self._written is not self.results:
            with self._attempt("out"):
                self._write_out(self.setup.out, self._panel)
        return is_new

    def update_model(self) -> bool:
        """Train on, if the data have grown by `update_every`. Says whether the model was saved."""
        span, panel = self.setup.serving.update_span, self._panel
        if span is None or panel is None or self.forecaster is None:
            return False
        last = panel.grid.times([panel.periods - 1])[0].replace(tzinfo=None)
        trained = datetime.fromisoformat(self.forecaster.model.until).replace(tzinfo=None)
        if last < max(trained, self._update_tried or trained) + span:
            return False
        self._update_tried = last
        with self._attempt("update"):
            # A copy from the folder, whose `save` refuses to undo another process's change.
            forecaster = Forecaster.load(self.setup.model)
            outcome = forecaster.update(panel)["outcome"]
            forecaster.save(self.setup.model, overwrite=True)
            log.info("Updated the model with data up to %s: %s", last, outcome)
            return True
        return False

    @contextmanager
    def _attempt(self, step: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            expected = isinstance(error, CelltideError | OSError)
            problem = str(error) if expected else f"internal error: {type(error).__name__}"
            if problem != self.problems.get(step):
                log.error("The step '%s' failed: %s", step, problem, exc_info=not expected)
            self.problems = self.problems | {step: problem}
        else:
            if step in self.problems:
                log.info("The step '%s' works again", step)
                self.problems = {name: why for name, why in self.problems.items() if name != step}

    def _load_model(self) -> None:
        current = self.setup.model / CURRENT
        stamp = Stamp.of(current) if current.exists() else None
        if stamp is None or stamp != self._model_stamp:
            self.forecaster, self._model_stamp = Forecaster.load(self.setup.model), stamp
            self.trained_until = self.forecaster.model.until

    def _read_source(self) -> None:
        if self.forecaster is None:
            return
        meaning = self.forecaster.model.reading
        if self._feed is None or meaning != self._meaning:
            given = replace(self.setup.reading, events=None).given()
            self._feed, self._meaning = with_meaning(meaning, given, self._new_feed), meaning
            self._arrival = Arrival(self.setup.serving.wait_span)
        traffic = self._arrival.taken(self._feed.latest())
        country = self.forecaster.settings.country
        read_with = country, [Stamp.of(path) for path in self.setup.side_files]
        if traffic is not self._traffic or read_with != self._read_with:
            panel = read_in(country, read, traffic, {"events": self.setup.reading.events})
            # A new object even without events, so that a new table of cells leads to a refresh.
            self._panel = replace(panel)
            self._traffic, self._read_with = traffic, read_with

    def _new_feed(self, options: dict[str, Any]) -> Feed:
        feed = Feed(self.setup.data, ReadOptions.of(**options))
        feed.latest()  # which fails if the source lacks a column that the options name
        return feed

    def _refresh(self, forecaster: Forecaster, panel: Panel) -> None:
        began = time.monotonic()
        for name, job in Refresh(self.setup.jobs, forecaster, panel).in_order().items():
            with self._attempt(name):
                self.results = self.results | {name: job()}
        self._refreshed = forecaster, panel
        if self.results:
            with self._attempt("state"):
                stored_results.save(self.results, self.setup.state_file)
        end = panel.grid.times([panel.periods])[0]
        log.info("Refreshed from data up to %s in %.1f s", end, time.monotonic() - began)

    def _write_out(self, out: Place, panel: Panel) -> None:
        current = [result for job, result in self.results.items() if job not in self.problems]
        tables = {name: rows.table for each in current for name, rows in each.tables.items()}
        files = {name: content for each in current for name, content in each.files.items()}
        if not is_database(out):
            tables.pop(SCHEDULE_TABLE, None)
        write_results(tables, files, out, self.setup.table, panel, self.setup.serving.keep_span)
        self._written = self.results
