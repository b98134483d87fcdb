"""The network's curves, as sums over a sample of sites: one round for each counter."""

from dataclasses import replace
from typing import Any

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import DamagedMessageError
from celltide.core.grid import DAY
from celltide.federation.ledger import Entry
from celltide.federation.messages import Group, PackedCurves, Request, Window
from celltide.federation.site import Site
from celltide.federation.stages.summed import Summed
from celltide.federation.state import NO_CLUSTER, Pending, State, next_stage
from celltide.federation.sums import Field, Form, Sum, levels_within, mean_over
from celltide.models.curves import LONGEST_WINDOW, contribution, window_length
from celltide.models.history import History

SAMPLED_SITES = 64
SUM_BITS, SUM_BITS_IF_DAILY = 10, 14  # daily loads move by little, so they need finer steps
LEAST_SEEN = 1 / 3  # of a curve's sites, the share that must have a value in a period


class SummedCurves(Summed):
    """A site fills its gaps with its own values of other days, and says where it did.

    Otherwise the sum for an hour that only one site has reported would be that site's value.
    """

    def _subject(self, site: Site, request: Request) -> str | None:
        if not request.window:
            return None
        return f"curve of {_own_name(site, request.window.counter)}"

    def choose(self, state: State, present: Ints) -> Ints:
        return self._sample(state, present, max(SAMPLED_SITES, self._fewest(state)))

    def _window(self, state: State) -> Window:
        coverage = state.coverage
        assert coverage
        length = window_length(state.period, (coverage.end - coverage.start) // state.period)
        return Window(coverage.counters[state.counters_done], coverage.end, length)

    def questions(self, state: State, clusters: Ints) -> list[dict[str, Any]]:
        return [{"window": self._window(state)}] * len(clusters)

    def fields(self, request: Request, group: Group) -> dict[str, Field]:
        if not (request.window and request.window.length <= LONGEST_WINDOW):
            raise DamagedMessageError("the request has no window of a curve's length")
        length = request.window.length
        bits = SUM_BITS_IF_DAILY if request.period >= DAY else SUM_BITS
        return {
            "shares": Field(length, 0, 1, levels_within(bits, min(group.size, 32))),
            "seen": Field(length, 0, 1, 1),
        }

    def contribute(self, site: Site, request: Request, form: Form) -> dict[str, Ints] | None:
        window = request.window
        assert window
        history = _of_counter(site, _own_name(site, window.counter))
        if history is None:
            return None
        end = (window.end - history.start) // history.period
        shares = contribution(history, end, window.length)
        seen = ~np.isnan(shares)
        if not seen.any():
            return None
        season = 7 if history.per_day <= 1 else round(history.per_day)
        rounded = form.fields["shares"].rounded(_filled(shares, season), self._rng(site, request))
        return {"shares": rounded, "seen": seen.astype(np.int64)}

    def _has_quorum(self, state: State, pending: Pending, sums: list[Sum]) -> bool:
        """A model can do without fresh curves, so a second failure does not stop the run."""
        failed_before = bool(state.ledger) and not state.ledger[-1].quorum
        return failed_before or super()._has_quorum(state, pending, sums)

    def close(self, state: State, sums: list[Sum], entry: Entry) -> tuple[State, Entry]:
        assert state.coverage
        counters = len(state.coverage.counters)
        if sums:
            fresh = self._curves(state, sums)
            others = [each for each in state.packed_curves if each.counter != fresh.counter]
            state = replace(state, packed_curves=(*others, fresh))
        state = replace(state, counters_done=state.counters_done + 1)
        more = state.counters_done < counters
        return state if more else next_stage(self.method, state), entry

    def _curves(self, state: State, sums: list[Sum]) -> PackedCurves:
        """The network's curve, then that of each cluster that had a group of its own."""
        clusters = sorted({each.cluster for each in sums} - {NO_CLUSTER})
        parts = [[each for each in sums if each.cluster == cluster] for cluster in clusters]
        rows = [sums, *(part for part in parts if len(part) < len(sums))]
        sites = [sum(len(each.sites) for each in row) for row in rows]
        shares = []
        for row, count in zip(rows, sites, strict=True):
            reporting = np.rint(mean_over(row, "seen") * count)
            enough = reporting >= max(self._fewest(state), LEAST_SEEN * count)
            shares.append(np.where(enough, mean_over(row, "shares"), np.nan))
        window = self._window(state)
        start = window.end - window.length * state.period
        return PackedCurves.of(window.counter, start, np.stack(shares), sites)


def _own_name(site: Site, counter: str) -> str:
    """A lone counter answers to any name, since each site's export may call it otherwise."""
    return site.counters[0] if len(site.counters) == 1 else counter


def _of_counter(site: Site, counter: str) -> History | None:
    """The site's series of one counter, if it has any."""
    history = site.history
    if counter not in site.counters:
        return None
    if history.counter is None:
        return history
    rows = np.flatnonzero(history.counter == site.counters.index(counter))
    return history.take(rows) if len(rows) else None


def _filled(shares: Floats, season: int) -> Floats:
    """A gap takes the latest value of whole seasons before, else the next one, else the mean."""
    if not np.isnan(shares).any():
        return shares
    padded = np.pad(shares, (0, -len(shares) % season), constant_values=np.nan)
    seasons = padded.reshape(-1, season)
    for _ in ("forwards", "backwards"):
        latest = np.where(np.isnan(seasons), 0, np.arange(len(seasons))[:, None])
        seasons = np.take_along_axis(seasons, np.maximum.accumulate(latest), axis=0)[::-1]
    return np.nan_to_num(seasons.ravel()[: len(shares)], nan=float(np.nanmean(shares)))
