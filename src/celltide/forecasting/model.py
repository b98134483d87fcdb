"""What training leaves behind, and forecasts from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.spans import format_span
from celltide.core.threads import parallel_map
from celltide.federation.coordinator import broadcast, model_rows
from celltide.federation.methods import Method
from celltide.federation.site import SiteState, received
from celltide.federation.state import State
from celltide.models.architecture import Params, Query
from celltide.models.history import History, windows_on_clock

Progress = Callable[[str, int, int], None]

CALIBRATION_CELLS = 64  # in one piece of work
FORECAST_ROWS = 3072  # of (cell, origin, lead) in one piece of work, which then fits the cache


def silent(label: str, done: int, total: int) -> None:
    """Show no progress."""


def _in_pieces(
    label: str, groups: Ints, size: int, work: Callable[[int, Ints], None], progress: Progress
) -> None:
    """Call `work(group, rows)` on all cores, with at most `size` rows of one group at a time."""
    order = np.argsort(groups, kind="stable")
    whole = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    pieces = [rows[i : i + size] for rows in whole for i in range(0, len(rows), size)]

    def step(index: int) -> None:
        work(int(groups[pieces[index][0]]), pieces[index])
        progress(label, index + 1, len(pieces))

    parallel_map(step, range(len(pieces)))


def _places(wanted: pl.Series, known: pl.Series) -> Ints:
    """Where each wanted name is among `known`, or -1."""
    place = {name: i for i, name in enumerate(known.to_list())}
    return np.array([place.get(name, -1) for name in wanted.cast(pl.String).to_list()], int)


def final_weights(method: Method, state: State) -> list[Params]:
    """Each of the coordinator's models as the last broadcast delivers it."""
    return [received(method, broadcast(method, change)) for change in state.changes]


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
        by_site = np.append(model_rows(state), 0)
        for place, name in enumerate(state.sites if not method.aggregator else ()):
            if name in sites and (own := sites[name].own) is not None:
                if method.pooled:
                    members.clear()
                by_site[place] = len(members)
                members.append(own)
        member = by_site[_places(panel.sites, pl.Series(state.sites, dtype=pl.String))]
        history, kept = history_for(method, panel), dict[str, Floats]()

        def calibrate(group: int, cells: Ints) -> None:
            found = method.architecture.calibrate(members[group], history.take(cells), state.trust)
            for name, rows in found.items():
                if name not in kept:
                    kept.setdefault(name, np.zeros((len(member), *rows.shape[1:]), rows.dtype))
                kept[name][cells] = rows

        _in_pieces("Calibrating", member, CALIBRATION_CELLS, calibrate, progress)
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
        self.check_period(panel)
        if not len(self.cells):  # fetched from a coordinator: calibrate here, as a site would have
            own = self.adopt(self.method, self.state, panel.until(int(ends.min())), {}, progress)
            return own.forecast(panel, ends, horizon, quantiles, progress)
        history = history_for(self.method, panel)
        known = _places(panel.ids, self.cells)
        member = np.where(known < 0, 0, self.member[known])
        kept = {name: rows[known] for name, rows in self.kept.items()}
        for rows in kept.values():
            rows[known < 0] = np.nan

        clock_ends, targets = windows_on_clock(panel.grid, ends, horizon)
        leads = np.maximum(targets - clock_ends[:, None], 0)
        begins, negative = _first(panel.values == panel.values), _first(panel.values < 0)
        cells, window = np.nonzero(begins[:, None] < ends)
        out = np.empty((len(cells), horizon, len(quantiles)), panel.values.dtype)

        def work(group: int, rows: Ints) -> None:
            query = Query(cells[rows], clock_ends[window[rows]], leads[window[rows]])
            forecast = self.method.architecture.forecast(
                self.members[group], history, kept, self.state.trust, query, quantiles
            )
            floor = np.where(negative[query.cells] < ends[window[rows]], -np.inf, 0)
            forecast = np.maximum(forecast, floor[:, None, None])
            out[rows] = np.maximum.accumulate(forecast, axis=2)

        size = max(FORECAST_ROWS // max(horizon, round(history.per_day)), 1)
        _in_pieces("Forecasting", member[cells], min(size, 128), work, progress)
        return cells, ends[window], out

    def summary(self) -> dict[str, Any]:
        """The last run in figures, ready for JSON."""
        state, ledger = self.state, self.state.ledger
        totals = ["uplink_bytes", "downlink_bytes"]
        totals += [key for key in ("airtime_s", "latency_s") if ledger and key in ledger[0]]
        trained = max(sum(array.size for array in member.values()) for member in self.members)
        validated = next((r for r in reversed(ledger) if r["stage"] == "validate"), {})
        return {
            "method": self.method.settings.method,
            "architecture": self.method.model_name,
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


def history_for(method: Method, panel: Panel) -> History:
    return History.of(panel).with_holidays(method.settings.country, method.settings.holidays)


def _first(flags: np.ndarray) -> Ints:
    """The first true column of each row, or the number of columns."""
    first = flags.argmax(axis=1)
    return np.where(flags[np.arange(len(flags)), first], first, flags.shape[1])
