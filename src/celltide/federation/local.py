"""The whole federation in one process: the same two steps, with sites on a pool of threads."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from celltide.codecs import Distortion, distortion
from celltide.core.arrays import Ints
from celltide.core.panel import Panel
from celltide.core.threads import parallel_map
from celltide.data.locations import check_locations
from celltide.federation.ledger import Entry
from celltide.federation.messages import Phase, Request, Stage, unpack_request
from celltide.federation.methods import Method, Topology
from celltide.federation.privacy.guard import Guard
from celltide.federation.rounds import rounds
from celltide.federation.site import Coverage, Site, SiteState, site_rng
from celltide.federation.state import State, begin, go_on
from celltide.federation.steps import site_step
from celltide.models.catalog import history_of
from celltide.radio import Scenario
from celltide.settings import Faults

POOL = "all cells"  # the one site of the method `pooled`
FEWEST_CELLS_FOR_THREADS = 3  # at a site that only adapts fixed weights


def site_cells(method: Method, panel: Panel) -> dict[str, Ints]:
    """The rows of `panel` that each site holds."""
    if method.topology is Topology.POOLED:
        return {POOL: np.arange(len(panel.ids))}
    rows: dict[str, list[int]] = {}
    for cell, name in enumerate(panel.sites.to_list()):
        rows.setdefault(name, []).append(cell)
    return {name: np.array(cells) for name, cells in rows.items()}


def local_sites(
    method: Method, panel: Panel, locations: Mapping[str, tuple[float, float]] | None = None
) -> dict[str, Site]:
    """Each site with its own cells, as it would read them from its own files."""
    if method.aggregation.shares_data:
        check_locations(panel, locations)
    history = history_of(method.settings, panel)
    counters = tuple(panel.names)
    first_rows = len(panel.ids) * np.arange(len(counters))  # of each counter
    sites = {}
    for name, cells in site_cells(method, panel).items():
        rows = (first_rows[:, None] + cells).ravel()
        adjoining = rows[-1] - rows[0] + 1 == len(rows)  # then a view will do
        own = history.take(slice(rows[0], rows[-1] + 1) if adjoining else rows)
        sites[name] = Site.of(name, own, (locations or {}).get(name), counters)
    return _with_guards(sites) if method.settings.secure else sites


def _with_guards(sites: dict[str, Site]) -> dict[str, Site]:
    """Give each site an identity and the default floor, as a real one has."""
    from celltide.federation.privacy.identity import issue

    identities = issue(sites)
    return {
        name: replace(site, guard=Guard(identities[name], sites=len(sites)))
        for name, site in sites.items()
    }


@dataclass
class LocalRunner:
    """Holds every site and its state. `radio` adds airtime and latency to the ledger."""

    method: Method
    sites: dict[str, Site]
    faults: Faults = field(default_factory=Faults)
    radio: Scenario | None = None
    states: dict[str, SiteState] = field(default_factory=dict)

    @property
    def _masked(self) -> bool:
        """Masks cancel exactly, so one process spares itself the cryptography unless asked."""
        return self.method.settings.secure is True

    @property
    def coverage(self) -> Coverage:
        return Coverage.joined([site.coverage for site in self.sites.values()])

    def begin(self) -> State:
        """The coordinator's state before a first training of these sites."""
        return begin(self.method, self.sites, self.coverage, self._masked)

    def go_on(self, ended: State, rounds: int | None = None) -> State:
        """The coordinator's state before these sites update the run that `ended`."""
        return go_on(self.method, ended, self.sites, self.coverage, rounds, self._masked)

    def run(self, state: State) -> Iterator[State]:
        """Yield the coordinator's state after each round."""
        if state.masked:  # identities last only as long as the process, so old keys are void
            self.states = {n: replace(s, keys=None, turn=None) for n, s in self.states.items()}
            state = replace(state, adverts={})
        ledger = state.ledger
        for after in rounds(self.method, state, self.exchange):
            ledger = (*ledger, self._with_simulated_facts(after))
            self._free_memory(after)
            yield replace(after, ledger=ledger)

    def exchange(self, asked: dict[str, bytes]) -> dict[str, bytes]:
        """Let each site answer its request, and return the uploads that `faults` let through."""
        names = list(asked)
        request = unpack_request(asked[names[0]])
        if request.stage is Stage.DONE:  # the fitted model does this for all sites at once
            return {}
        blank = SiteState()

        def answer(name: str) -> tuple[bytes, SiteState]:
            state = self.states.get(name, blank)
            return site_step(self.method, self.sites[name], asked[name], state)

        answers = map(answer, names) if self._is_brief(request) else parallel_map(answer, names)
        uploads = {}
        for name, (upload, state) in zip(names, answers, strict=True):
            if state is not blank:
                self.states[name] = state
            if self._arrives(name, request):
                uploads[name] = upload
        return uploads

    def _is_brief(self, request: Request) -> bool:
        """Threads only slow down steps so short that they never leave the interpreter."""
        if request.stage is Stage.PILOT:
            return self.method.aggregation.describe is not None
        if request.stage is Stage.CURVES or request.phase is not Phase.NUMBERS:
            return True
        return bool(self.method.base) and self._cells_at_a_site < FEWEST_CELLS_FOR_THREADS

    @cached_property
    def _cells_at_a_site(self) -> float:
        return fmean(len(site.history.values) for site in self.sites.values())

    def _arrives(self, name: str, request: Request) -> bool:
        if not (self.faults.drop or self.faults.delay):
            return True
        [rng] = site_rng(request.settings.seed, request.run, request.round, name).spawn(1)
        lost = rng.random() < self.faults.drop
        delay = rng.exponential(self.faults.delay)
        return not lost and delay <= self.faults.deadline

    def _with_simulated_facts(self, state: State) -> Entry:
        """The last entry of the ledger, with what only a simulation can know."""
        entry = state.ledger[-1]
        if entry.stage is Stage.DONE:
            entry = entry.with_(missing=[])
        if entry.stage is Stage.TRAIN:
            entry = entry.with_(distortion=self._distortion(entry))
        if self.radio:
            from celltide.radio import round_time

            devices = [i for i, name in enumerate(state.sites) if name in entry.uploads]
            bits = 8 * np.array(list(entry.uploads.values()))
            time = round_time(self.radio, devices, bits, self.method.settings.seed, entry.round)
            entry = entry.with_(**asdict(time))
        return entry

    def _distortion(self, entry: Entry) -> Distortion | None:
        states = [self.states[name] for name in entry.uploads if name in self.states]
        errors = [s.error / s.share for s in states if s.error is not None and s.share]
        if not errors:
            return None
        stacked = np.stack(errors)
        return distortion(np.zeros_like(stacked), stacked)

    def _free_memory(self, state: State) -> None:
        """Drop the coding errors that no later round can ask for."""
        entry = state.ledger[-1]
        if entry.stage is not Stage.TRAIN or self.method.settings.summed:
            return
        for site in np.flatnonzero(state.accepted == entry.round):
            name = state.sites[site]
            error = self.states[name].error if self.method.settings.feedback else None
            self.states[name] = replace(self.states[name], error=error, carried=None)
