"""A fitted model: all that a forecast needs, and nothing of the federation that trained it."""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, NotRequired, TypedDict

import numpy as np
import polars as pl

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import Calendar
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.core.spans import format_span
from celltide.forecasting.inputs import history_for
from celltide.forecasting.matching import KnownCounter, counter_places
from celltide.forecasting.prediction import Predictor, in_batches
from celltide.forecasting.series import rows_of
from celltide.models.architecture import Architecture, Params
from celltide.models.catalog import architecture_name, base_of, for_period
from celltide.models.curves import Curves
from celltide.models.named import parameter_count
from celltide.settings import Settings

CALIBRATION_BATCH = 128  # series in one call of the architecture


class TrainingSummary(TypedDict):
    """The last training or update in figures, ready for JSON."""

    method: str
    architecture: str
    parameters: int
    trained_parameters: int
    rounds: int
    clusters: int
    uplink_bytes: int
    downlink_bytes: int
    rejected_uploads: int
    missing_uploads: int
    validation_loss: float | None  # over that of the starting weights
    trust: float
    secure: bool
    epsilon: float | None
    trained_until: str
    airtime_s: NotRequired[float]  # these two with a radio scenario
    latency_s: NotRequired[float]


@dataclass(frozen=True, eq=False)
class Model:
    """Build one from weights, and let `calibrated` add what it keeps of each cell."""

    settings: Settings
    architecture: Architecture
    members: list[Params]  # sets of weights. The first is the shared one, which serves new cells
    period: timedelta
    calendar: Calendar
    trust: float = 1.0  # how far validation favoured the trained weights over the initial ones
    curves: dict[str, Curves] = field(default_factory=dict)  # the network's, by counter
    clusters: dict[str, int] = field(default_factory=dict)  # of each site, or -1

    # What it was trained on. A model of format 1 knows no counter, and accepts any one.
    counters: tuple[KnownCounter, ...] = ()
    cells: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    sites: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))  # of the cells
    member: Ints = field(default_factory=lambda: np.zeros(0, int))  # each cell's place in `members`
    kept: dict[str, Floats] = field(default_factory=dict)  # a row for each series, or NaN
    reading: dict[str, Any] = field(default_factory=dict)  # the options that gave the data meaning
    until: str = ""  # when the data's last period began
    fingerprint: str = ""  # of the data

    # How the last training or update went. The ledger is as `Forecaster.ledger` gives it.
    rounds: int = 0
    secure: bool = False  # whether masks hid single uploads, in the training and every update
    epsilon: float | None = None  # of all of those together, under differential privacy
    ledger: list[dict[str, Any]] = field(default_factory=list, repr=False)
    custom: tuple[str, ...] = ()  # the parts that the user brought, such as "aggregator"

    def __post_init__(self) -> None:
        architecture = for_period(self.architecture, self.settings, self.period)
        object.__setattr__(self, "architecture", architecture)

    def calibrated(
        self, panel: Panel, member: Ints | None = None, progress: Progress = silent
    ) -> "Model":
        """The model of the cells of `panel`, which use the weights `member` or the shared ones."""
        member = np.zeros(len(panel.ids), int) if member is None else member
        history = history_for(self, panel)
        rows = np.flatnonzero(~np.isnan(history.values).all(axis=1))
        parts: list[tuple[Ints, dict[str, Floats]]] = []

        def calibrate(group: int, batch: Ints) -> None:
            own = history.take(rows[batch])
            found = self.architecture.calibrate(self.members[group], own, self.trust)
            parts.append((rows[batch], found))

        in_batches(
            "Calibrating", member[rows % len(member)], CALIBRATION_BATCH, calibrate, progress
        )
        kept: dict[str, Floats] = {}
        for batch, found in parts:
            for name, values in found.items():
                if name not in kept:
                    shape = (len(history.values), *values.shape[1:])
                    kept[name] = np.full(shape, np.nan, values.dtype)
                kept[name][batch] = values
        return replace(
            self,
            counters=tuple(KnownCounter(each.name, each.kind) for each in panel.counters),
            cells=panel.ids.cast(pl.String),
            sites=panel.sites,
            member=member,
            kept=kept,
            reading=panel.notes.meaning,
            until=last_period(panel),
        )

    def without_cells(self) -> "Model":
        """The model for series that are none of its cells, even if they have a cell's name."""
        return replace(
            self,
            cells=self.cells.clear(),
            sites=self.sites.clear(),
            member=self.member[:0],
            kept={},
        )

    def check(self, panel: Panel) -> list[int]:
        """Refuse another period or counter. Returns each counter's place in `counters`."""
        if panel.grid.period != self.period:
            trained, given = format_span(self.period), format_span(panel.grid.period)
            raise CelltideError(
                f"the model was trained on periods of {trained} and the data has periods of "
                f"{given}; use `freq={trained}` or train again"
            )
        return counter_places(self.counters, self.reading, panel)

    def conformed(self, panel: Panel) -> Panel:
        """`panel`, if it passes `check`, with the model's own names and kinds for its counters."""
        places = self.check(panel)
        if not self.counters:
            return panel
        known = [self.counters[place] for place in places]
        counters = tuple(
            replace(counter, name=own.name, kind=own.kind or counter.kind)
            for counter, own in zip(panel.counters, known, strict=True)
        )
        return replace(panel, counters=counters)

    def ready_for(self, panel: Panel, end: int) -> "Model":
        """A model that knows no cell, such as a coordinator's, calibrates on data before `end`."""
        panel = self.conformed(panel)
        return self if len(self.cells) else self.calibrated(panel.until(end))

    def state_of(self, panel: Panel) -> tuple[Ints, dict[str, Floats]]:
        """`member` and `kept` for each series of `panel`. A new one has the shared weights."""
        place_of = {name: place for place, name in enumerate(self.cells.to_list())}
        names = panel.ids.cast(pl.String).to_list()
        cells = np.array([place_of.get(name, -1) for name in names], int)
        counters = np.array(self.check(panel))
        rows = (counters[:, None] * len(self.cells) + cells).ravel()
        cells = np.tile(cells, len(counters))
        kept = {name: values[rows] for name, values in self.kept.items()}
        for values in kept.values():
            values[cells < 0] = np.nan
        return np.append(self.member, 0)[cells], kept

    def forecast(
        self, panel: Panel, ends: Ints, horizon: int, quantiles: Floats, progress: Progress = silent
    ) -> tuple[Ints, Ints, Floats]:
        """Forecast `horizon` periods from each of the positions `ends`.

        Returns a row for each series and each end that it has a value before: the series (with one
        counter, the cell), the end, and the ascending `quantiles` of each lead.
        """
        predictor = Predictor.of(self, panel, ends, horizon)
        counters = [rows_of(panel, counter) for counter in range(len(panel.counters))]
        values = np.concatenate([predictor.quantiles(r, quantiles, progress) for r in counters])
        series, windows = np.nonzero(~np.isnan(values[:, :, 0, 0]))
        return series, ends[windows], values[series, windows]

    def summary(self) -> TrainingSummary:
        ledger = self.ledger
        trained = max(parameter_count(member) for member in self.members)
        losses = [entry.get("loss") for entry in ledger if entry["stage"] == "validate"]
        summary = TrainingSummary(
            method=self.settings.method,
            architecture=architecture_name(self.settings),
            parameters=parameter_count(base_of(self.architecture)) or trained,
            trained_parameters=trained,
            rounds=self.rounds,
            clusters=len({cluster for cluster in self.clusters.values() if cluster >= 0}),
            uplink_bytes=sum(entry["uplink_bytes"] for entry in ledger),
            downlink_bytes=sum(entry["downlink_bytes"] for entry in ledger),
            rejected_uploads=sum(len(entry["rejected"]) for entry in ledger),
            missing_uploads=sum(len(entry["missing"]) for entry in ledger),
            validation_loss=losses[-1] if losses else None,
            trust=self.trust,
            secure=self.secure,
            epsilon=self.epsilon,
            trained_until=self.until,
        )
        if any("airtime_s" in entry for entry in ledger):
            summary["airtime_s"] = sum(entry.get("airtime_s", 0) for entry in ledger)
            summary["latency_s"] = sum(entry.get("latency_s", 0) for entry in ledger)
        return summary


def last_period(panel: Panel) -> str:
    """When the last period of `panel` began, as text."""
    return panel.grid.times([panel.periods - 1])[0].isoformat(" ")
