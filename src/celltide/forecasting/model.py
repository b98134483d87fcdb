"""What training leaves behind, and forecasts from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import Calendar
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.core.spans import format_span
from celltide.federation.broadcast import final_weights
from celltide.federation.methods import Method, Topology
from celltide.federation.site import SiteState
from celltide.federation.state import State
from celltide.forecasting.inputs import history_for
from celltide.forecasting.prediction import Predictor, in_batches
from celltide.models.architecture import Architecture, Params
from celltide.models.catalog import architecture_name
from celltide.settings import Settings

CALIBRATION_CELLS = 64  # in one piece of work


def _places(wanted: pl.Series, known: pl.Series) -> Ints:
    """Where each wanted name is among `known`, or -1."""
    place = {name: i for i, name in enumerate(known.to_list())}
    return np.array([place.get(name, -1) for name in wanted.cast(pl.String).to_list()], int)


@dataclass(frozen=True, eq=False)
class Model:
    """`members` are sets of weights. The first is the global one, which also serves new cells.

    `cells` name the cells that were there in training; `member` and `kept` have a row for each.
    `data` is the fingerprint of the data that it last trained on, which ended at `until`, and
    `reading` has the options that gave that data its meaning.
    """

    method: Method
    state: State
    members: list[Params]
    cells: pl.Series
    member: Ints
    kept: dict[str, Floats]
    data: str = ""
    until: str = ""
    reading: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def adopt(
        cls,
        method: Method,
        state: State,
        panel: Panel,
        sites: Mapping[str, SiteState],
        progress: Progress = silent,
        members: list[Params] | None = None,
    ) -> "Model":
        """What the sites that hold `panel` make of the final broadcast. `sites` are states.

        A real site, which never sees the exact `state.changes`, passes the `members` it received.
        """
        members = list(members or final_weights(method, state))
        by_site = np.append(state.model_rows, 0)
        for place, name in enumerate(() if method.topology.federated else state.sites):
            if name in sites and (own := sites[name].own) is not None:
                if method.topology is Topology.POOLED:
                    members.clear()
                by_site[place] = len(members)
                members.append(own)
        member = by_site[_places(panel.sites, pl.Series(state.sites, dtype=pl.String))]
        history, kept = history_for(state.calendar, panel), dict[str, Floats]()

        def calibrate(group: int, cells: Ints) -> None:
            found = method.architecture.calibrate(members[group], history.take(cells), state.trust)
            for name, rows in found.items():
                if name not in kept:
                    kept.setdefault(name, np.zeros((len(member), *rows.shape[1:]), rows.dtype))
                kept[name][cells] = rows

        in_batches("Calibrating", member, CALIBRATION_CELLS, calibrate, progress)
        cells, until = panel.ids.cast(pl.String), last_period(panel)
        return cls(method, state, members, cells, member, kept, "", until, panel.notes.meaning)

    def check_period(self, panel: Panel) -> None:
        if panel.grid.period != self.state.period:
            trained, given = map(format_span, (self.state.period, panel.grid.period))
            raise CelltideError(
                f"the model was trained on periods of {trained} and the data has periods of "
                f"{given}; use --freq {trained} or train again"
            )

    def forecast(
        self, panel: Panel, ends: Ints, horizon: int, quantiles: Floats, progress: Progress = silent
    ) -> tuple[Ints, Ints, Floats]:
        """For each cell and each of `ends` that it has a value before: the cell, the end, and the
        ascending `quantiles` of the `horizon` positions from that end on."""
        predictor = Predictor.of(self, panel, ends, horizon)
        values = predictor.quantiles(np.arange(len(panel.ids)), quantiles, progress)
        rows, windows = np.nonzero(~np.isnan(values[:, :, 0, 0]))
        return rows, ends[windows], values[rows, windows]

    @property
    def settings(self) -> Settings:
        return self.method.settings

    @property
    def architecture(self) -> Architecture:
        return self.method.architecture

    @property
    def calendar(self) -> Calendar:
        return self.state.calendar

    @property
    def trust(self) -> float:
        return self.state.trust

    def ready_for(self, panel: Panel, end: int) -> "Model":
        """Check that the model fits `panel`. One that knows no cell calibrates before `end`."""
        self.check_period(panel)
        if len(self.cells):
            return self
        return self.adopt(self.method, self.state, panel.until(end), {})

    def state_of(self, panel: Panel) -> tuple[Ints, dict[str, Floats]]:
        """`member` and `kept` for each series of `panel`. A new one has the global weights."""
        known = _places(panel.ids, self.cells)
        kept = {name: rows[known] for name, rows in self.kept.items()}
        for rows in kept.values():
            rows[known < 0] = np.nan
        return np.where(known < 0, 0, self.member[known]), kept

    def summary(self) -> dict[str, Any]:
        """The last run in figures, ready for JSON."""
        state, ledger = self.state, [entry.as_dict() for entry in self.state.ledger]
        totals = ["uplink_bytes", "downlink_bytes"]
        totals += [key for key in ("airtime_s", "latency_s") if ledger and key in ledger[0]]
        trained = max(sum(array.size for array in member.values()) for member in self.members)
        validated: dict[str, Any] = next(
            (r for r in reversed(ledger) if r["stage"] == "validate"), {}
        )
        return {
            "method": self.method.settings.method,
            "architecture": architecture_name(self.method.settings),
            "parameters": sum(array.size for array in self.method.base.values()) or trained,
            "trained_parameters": trained,
            "rounds": state.trained,
            "clusters": len(np.unique(state.clusters[state.clusters >= 0])),
            **{key: sum(record.get(key, 0) for record in ledger) for key in totals},
            "rejected_uploads": sum(len(record["rejected"]) for record in ledger),
            "missing_uploads": sum(len(record["missing"]) for record in ledger),
            "validation_loss": validated.get("loss"),
            "trust": state.trust,
            "trained_until": self.until,
        }


def last_period(panel: Panel) -> str:
    return panel.grid.times([panel.periods - 1])[0].isoformat(" ")
