"""One round's secure sum of the same updates, by celltide and by Flower's SecAgg+, in one process.

Needs `pip install flwr`. The updates are 32 generated vectors of the default model's size, and no
site trains. Time is the CPU's, for all sites and the coordinator together.
"""

import logging
import time
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
from flwr.common.serde import recorddict_to_proto
from flwr.compat.common.recorddict_compat import fitres_to_recorddict, parameters_to_arrayrecord
from flwr.server import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.supercore.task_identity import TaskIdentity
from tasks import row

from celltide.federation.local import LocalRunner
from celltide.federation.methods import method_of
from celltide.federation.privacy.guard import Guard
from celltide.federation.privacy.identity import issue
from celltide.federation.site import Site
from celltide.models.architecture import Params
from celltide.models.history import History
from celltide.settings import Settings

SITES = 32
UPDATES = np.random.default_rng(0).normal(0, 0.01, (SITES, 4875)).astype(np.float32)


@dataclass(frozen=True)
class Cost:
    up: float  # bytes for each site
    down: float
    seconds: float


class Given:
    """An architecture whose training at site i, whose one value is i, adds `UPDATES[i]`."""

    def initial(self, seed: int) -> Params:
        return {"weights": np.zeros_like(UPDATES[0])}

    def train(self, params: Params, history: History, rng: np.random.Generator) -> Params:
        return {"weights": params["weights"] + UPDATES[int(history.values[0, 0])]}

    def validate(self, candidates: list[Params], history: History) -> np.ndarray:
        return np.ones(len(candidates))


def ours(groups: int, rate: float) -> Cost:
    """The first round, in which keys are made too."""
    architecture: Any = Given()
    method = method_of(Settings(method="fedatt", secure=True, rate=rate), architecture)
    sites = {}
    for i, (name, identity) in enumerate(issue(map(str, range(SITES))).items()):
        history = History(np.array([[float(i)]]), datetime(2026, 1, 1), timedelta(hours=1))
        sites[name] = Site(name, history, guard=Guard(identity))
    runner = LocalRunner(method, sites)
    state = replace(runner.begin(), clusters=np.arange(SITES) % groups)
    began = time.process_time()
    [entry] = next(runner.run(state)).ledger
    seconds = time.process_time() - began
    assert sum(map(len, entry.groups or ())) == SITES
    return Cost(entry.uplink_bytes / SITES, entry.downlink_bytes / SITES, seconds)


class InProcessGrid:
    """Hands each message to Flower's client mod, and counts the bytes of the contents."""

    def __init__(self) -> None:
        self.contexts = {node: Context(1, node, {}, RecordDict(), {}) for node in range(SITES)}
        self.up = self.down = 0

    def send_and_receive(self, messages: list[Message], timeout: Any = None) -> list[Message]:
        replies = []
        for message in messages:
            self.down += _size(message)
            message.content = RecordDict({k: _copy(v) for k, v in message.content.items()})
            context = self.contexts[message.metadata.dst_node_id]
            replies.append(secaggplus_mod(message, context, _train))
            self.up += _size(replies[-1])
        return replies


def _copy(record: Any) -> Any:
    return ConfigRecord(dict(record)) if isinstance(record, ConfigRecord) else record


def _size(message: Message) -> int:
    return recorddict_to_proto(message.content).ByteSize()


def _train(message: Message, context: Context) -> Message:
    result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters([UPDATES[context.node_id]]), 1, {})
    return Message(fitres_to_recorddict(result, keep_input=True), reply_to=message)


def flower(shares: int) -> Cost:
    grid: Any = InProcessGrid()
    context = LegacyContext(Context(1, 0, {}, RecordDict(), {}), strategy=FedAvg())
    context.state[MAIN_CONFIGS_RECORD] = ConfigRecord({Key.CURRENT_ROUND: 1})
    start = ndarrays_to_parameters([np.zeros_like(UPDATES[0])])
    context.state[MAIN_PARAMS_RECORD] = parameters_to_arrayrecord(start, keep_input=True)
    for node in range(SITES):
        context.client_manager.register(GridClientProxy(node, grid, 1))
    began = time.process_time()
    SecAggPlusWorkflow(shares, reconstruction_threshold=0.6, max_weight=1)(grid, context)
    seconds = time.process_time() - began
    result = context.state[MAIN_PARAMS_RECORD]
    assert isinstance(result, ArrayRecord)
    np.testing.assert_allclose(result.to_numpy_ndarrays()[0], UPDATES.mean(axis=0), atol=1e-4)
    return Cost(grid.up / SITES, grid.down / SITES, seconds)


def main() -> None:
    logging.getLogger("flwr").setLevel(logging.ERROR)
    TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1
    ours(3, 0.5)  # loads the libraries
    costs = {
        "celltide, three clusters": ours(3, 0.5),
        "celltide, one cluster": ours(1, 0.5),
        "celltide, three clusters, every coordinate": ours(3, 7),
        "SecAgg+, 3 shares": flower(3),
        "SecAgg+, 11 shares": flower(11),
        "SecAgg+, 32 shares": flower(32),
    }
    row("Protocol", "Up for each site", "Down for each site", "CPU time")
    for name, cost in costs.items():
        row(name, f"{cost.up:,.0f} B", f"{cost.down:,.0f} B", f"{cost.seconds:.2f} s")


if __name__ == "__main__":
    main()
