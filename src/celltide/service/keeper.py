"""The loop that keeps the results, the output and the model current."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.data.reading import read, with_meaning
from celltide.forecasting.folder import CURRENT
from celltide.forecasting.forecaster import Forecaster
from celltide.io.events import event_files
from celltide.io.options import ReadOptions
from celltide.io.results import write_results
from celltide.io.sql.address import shown
from celltide.io.writing import Place
from celltide.service import results as stored_results
from celltide.service.feed import Feed, Stamp
from celltide.service.jobs import Jobs, Refresh
from celltide.service.options import Serving
from celltide.service.results import Results

log = logging.getLogger("celltide.serve")

STEPS = ("model", "source", "forecast", "advice", "alerts", "report", "state", "out", "update")
IDLE_SHARE = 0.95  # of the time between refreshes, however long a look at the source takes


@dataclass(frozen=True)
class Setup:
    """What the user asked `celltide.serve` for."""

    data: Sequence[Place]
    model: Path
    reading: ReadOptions
    jobs: Jobs
    serving: Serving
    out: Place | None = None
    table: str | None = None

    @property
    def side_files(self) -> list[Path]:
        """The tables of cells and events, whose change calls for new results too."""
        cells = self.jobs.advice.get("cells")
        own = [cells] if isinstance(cells, str | Path) else []
        return [Path(path).expanduser() for path in (*own, *event_files(self.reading.events))]

    @property
    def state_file(self) -> Path:
        """Named after all that the results depend on, so that other options never get them."""
        model = self.model.absolute()
        folder = self.serving.state or model.with_name(f"{model.name}-served")
        asked = repr(([shown(place) for place in self.data], self.reading, self.jobs))
        name = sha256(asked.encode(errors="replace")).hexdigest()[:16]
        return Path(folder) / f"results-{name}.safetensors"


class Keeper:
    """`results` and `problems` are replaced and never changed, so any thread may read them.

    `problems` says, for each of the `STEPS` that failed when it last ran, why it did.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.results: Results = {}
        self.problems: dict[str, str] = {}
        self.forecaster: Forecaster | None = None
        self._model_stamp: Stamp | None = None
        self._feed: Feed | None = None
        self._meaning: dict[str, Any] = {}  # the model's reading options, by which the feed reads
        self._traffic: Panel | None = None  # as the feed gave it
        self._side_stamps: list[Stamp] = []
        self._panel: Panel | None = None  # with its events
        self._refreshed: tuple[Forecaster, Panel] | None = None
        self._written: Results | None = None
        self._update_tried: datetime | None = None

    def restore(self) -> None:
        """Take up the results that an earlier process left, if there are any."""
        if self.setup.state_file.exists():
            with self._attempt("state"):
                self.results = self._written = stored_results.load(self.setup.state_file)

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            began = time.monotonic()
            refreshed = self.step()
            if self.update_model():
                continue
            looked_for = 0 if refreshed else time.monotonic() - began
            idle = looked_for * IDLE_SHARE / (1 - IDLE_SHARE)
            stop.wait(max(self.setup.serving.poll_span.total_seconds(), min(idle, 60)))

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
        """Whatever goes wrong in a step, the service goes on with what it has."""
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

    def _read_source(self) -> None:
        if self.forecaster is None:
            return
        meaning = self.forecaster.model.reading
        if self._feed is None or meaning != self._meaning:
            given = replace(self.setup.reading, events=None).given()
            self._feed, self._meaning = with_meaning(meaning, given, self._new_feed), meaning
        traffic = self._feed.latest()
        side_stamps = [Stamp.of(path) for path in self.setup.side_files]
        if traffic is not self._traffic or side_stamps != self._side_stamps:
            # A new object even without events, so that a new table of cells leads to a refresh.
            self._panel = replace(read(traffic, events=self.setup.reading.events))
            self._traffic, self._side_stamps = traffic, side_stamps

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
        write_results(tables, files, out, self.setup.table, panel, self.setup.serving.keep_span)
        self._written = self.results
