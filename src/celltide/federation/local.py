"""The whole federation in one process: the same two steps, with sites on a pool of threads."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from celltide.codecs import distortion
from celltide.core.arrays import Ints
from celltide.core.panel import Panel
from celltide.core.threads import parallel_map
from celltide.data.locations import check_locations
from celltide.federation.messages import Stage, unpack_request
from celltide.federation.methods import Method, Site
from celltide.federation.rounds import rounds
from celltide.federation.site import SiteState, site_rng, site_step
from celltide.federation.state import Record, State
from celltide.models.history import History
from celltide.radio import Scenario
from celltide.settings import Faults

POOL = "all cells"


def site_cells(method: Method, panel: Panel) -> dict[str, Ints]:
    """The rows of `panel` that each site holds."""
    if method.pooled:
        return {POOL: np.arange(len(panel.ids))}
    rows: dict[str, list[int]] = {}
    for cell, name in enumerate(panel.sites.to_list()):
        rows.setdefault(name, []).append(cell)
    return {name: np.array(cells) for name, cells in rows.items()}


def local_sites(
    method: Method, panel: Panel, locations: Mapping[str, tuple[float, float]] | None = None
) -> dict[str, Site]:
    if method.shares_data:
        check_locations(panel, locations)
    history, sites = History.of(panel), {}
    for name, cells in site_cells(method, panel).items():
        adjoining = cells[-1] - cells[0] + 1 == len(cells)  # then a view will do
        own = history.take(slice(cells[0], cells[-1] + 1) if adjoining else cells)
        sites[name] = Site(name, own.trimmed(), (locations or {}).get(name))
    return sites


@dataclass
class LocalRunner:
    """Holds every site and its state. `radio` adds airtime and latency to the ledger."""

    method: Method
    sites: dict[str, Site]
    faults: Faults = field(default_factory=Faults)
    radio: Scenario | None = None
    states: dict[str, SiteState] = field(default_factory=dict)

    def _arrives(self, name: str, message: bytes) -> bool:
        if not (self.faults.drop or self.faults.delay):
            return True
        request = unpack_request(message)[0]
        rng = site_rng(request.settings.seed, request.run, request.round, name).spawn(1)[0]
        lost, delay = rng.random() < self.faults.drop, rng.exponential(self.faults.delay)
        return not lost and delay <= self.faults.deadline

    def exchange(self, asked: dict[str, bytes]) -> dict[str, bytes]:
        def answer(name: str) -> tuple[bytes, SiteState]:
            state = self.states.get(name) or SiteState()
            return site_step(self.method, self.sites[name], asked[name], state)

        names, uploads = list(asked), {}
        stage = unpack_request(asked[names[0]])[0].stage
        if stage is Stage.DONE:  # nothing comes back, and `Model.adopt` serves all sites at once
            return {}
        # Threads only slow down steps so short that they never leave the interpreter.
        brief = stage is Stage.PILOT and self.method.pilot
        answers = map(answer, names) if brief else parallel_map(answer, names)
        for name, (upload, state) in zip(names, answers, strict=True):
            if stage is Stage.TRAIN:
                self.states[name] = state
            if self._arrives(name, asked[name]):
                uploads[name] = upload
        return uploads

    def _measured(self, state: State) -> Record:
        """What only a simulation can add to the last record: it sees each site's coding error."""
        record = dict(state.ledger[-1])
        if record["stage"] == Stage.DONE:
            record["missing"] = []
        if record["stage"] == Stage.TRAIN:
            sites = [self.states[name] for name in record["uploads"]]
            errors = [s.error / s.share for s in sites if s.error is not None and s.share]
            if errors:
                stacked = np.stack(errors)
                record["distortion"] = asdict(distortion(np.zeros_like(stacked), stacked))
        if self.radio:
            from celltide.radio import round_time

            devices = [i for i, name in enumerate(state.sites) if name in record["uploads"]]
            bits = 8 * np.array(list(record["uploads"].values()))
            seed = self.method.settings.seed
            record |= asdict(round_time(self.radio, devices, bits, seed, record["round"]))
        return record

    def _forget(self, state: State) -> None:
        """Drop what no later round can ask for."""
        last = state.ledger[-1]
        for name in (
            last["uploads"] if last["stage"] == Stage.TRAIN and self.method.aggregator else ()
        ):
            if not self.method.settings.feedback:
                del self.states[name]
            elif name in last.get("attention", ()):
                self.states[name] = replace(self.states[name], carried=None)

    def run(self, state: State) -> Iterator[State]:
        """Yield the coordinator's state after each round."""
        ledger = state.ledger
        for after in rounds(self.method, state, self.exchange):
            ledger = (*ledger, self._measured(after))
            self._forget(after)
            yield replace(after, ledger=ledger)
