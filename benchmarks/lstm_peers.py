"""FedAvg on the paper's model in plain PyTorch, pfl-research or Flower. `lstm.py` runs this.

It needs `pip install torch pfl "flwr[simulation]"`, and not celltide. It prints the seconds from
the start to the end of each round, and the MSE of the result on the first sites.
"""

import copy
import json
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

PARTICIPANTS, BATCH, PASSES = 10, 20, 2
CORES = len(os.sched_getaffinity(0))


class DualLSTM(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.adjacent = torch.nn.LSTM(1, 64, 2, dropout=0.2, batch_first=True)
        self.periodic = torch.nn.LSTM(1, 64, 2, dropout=0.2, batch_first=True)
        self.head = torch.nn.Linear(64, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        near, far = self.adjacent(x[:, :3, None])[0], self.periodic(x[:, 3:, None])[0]
        return self.head(near[:, -1] + far[:, -1])[:, 0]

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self(x), y)

    def metrics(self, x: torch.Tensor, y: torch.Tensor) -> dict[str, Any]:
        return {}


def sgd(parameters: Any, lr: float = 0.01) -> torch.optim.SGD:
    return torch.optim.SGD(parameters, lr, momentum=0.9)


def site(folder: str, number: int) -> list[torch.Tensor]:
    return [torch.tensor(np.load(f"{folder}/{n}.npy", mmap_mode="r")[number]) for n in "xy"]


def train(model: DualLSTM, x: torch.Tensor, y: torch.Tensor) -> dict[str, torch.Tensor]:
    optimiser = sgd(model.parameters())
    for _ in range(PASSES):
        for batch in zip(x.split(BATCH), y.split(BATCH), strict=True):
            optimiser.zero_grad()
            model.loss(*batch).backward()
            optimiser.step()
    return model.state_dict()


def plain(model: DualLSTM, folder: str, sites: int, rounds: int, tick: Callable[[], None]) -> None:
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        chosen = rng.choice(sites, PARTICIPANTS, replace=False)
        found = [train(copy.deepcopy(model), *site(folder, number)) for number in chosen]
        model.load_state_dict({k: torch.stack([w[k] for w in found]).mean(0) for k in found[0]})
        tick()


def pfl(model: DualLSTM, folder: str, sites: int, rounds: int, tick: Callable[[], None]) -> None:
    """One of as many workers as there are cores, which share each round's sites."""
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data import FederatedDataset
    from pfl.data.sampling import get_user_sampler
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.metrics import Metrics
    from pfl.model.pytorch import PyTorchModel

    class Tick(TrainingProcessCallback):
        def after_central_iteration(self, *_: Any, **__: Any) -> tuple[bool, Metrics]:
            tick()
            return False, Metrics()

    wrapped = PyTorchModel(model, sgd, torch.optim.SGD(model.parameters(), 1.0))
    data = {number: site(folder, number) for number in range(sites)}
    federation = FederatedDataset.from_slices(data, get_user_sampler("random", list(data)))
    FederatedAveraging().run(
        NNAlgorithmParams(rounds, rounds + 1, PARTICIPANTS, None),
        SimulatedBackend(federation, None),
        wrapped,
        NNTrainHyperParams(
            local_num_epochs=PASSES, local_learning_rate=0.01, local_batch_size=BATCH
        ),
        NNEvalHyperParams(local_batch_size=None),
        callbacks=[Tick()],
        send_metrics_to_platform=False,
    )


def flower(model: DualLSTM, folder: str, sites: int, rounds: int, tick: Callable[[], None]) -> None:
    """One Ray actor for each core."""
    from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
    from flwr.clientapp import ClientApp
    from flwr.serverapp import Grid, ServerApp
    from flwr.serverapp.strategy import FedAvg
    from flwr.simulation import run_simulation

    client, server = ClientApp(), ServerApp()

    @client.train()
    def answer(message: Message, context: Context) -> Message:
        torch.set_num_threads(1)
        local = DualLSTM()
        local.load_state_dict(message.content["arrays"].to_torch_state_dict())
        weights = train(local, *site(folder, context.node_config["partition-id"]))
        reply = {"arrays": ArrayRecord(weights), "metrics": MetricRecord({"num-examples": 1})}
        return Message(RecordDict(reply), reply_to=message)

    @server.main()
    def lead(grid: Grid, context: Context) -> None:
        strategy = FedAvg(PARTICIPANTS / sites, 0, PARTICIPANTS, min_available_nodes=sites)
        start = ArrayRecord(model.state_dict())
        result = strategy.start(grid, start, rounds, evaluate_fn=lambda n, _: tick() if n else None)
        model.load_state_dict(result.arrays.to_torch_state_dict())

    backend = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"num_cpus": CORES, "include_dashboard": False},
    }
    run_simulation(server, client, sites, backend_config=backend)


def main() -> None:
    name, folder, rounds, threads = sys.argv[1:]
    if name != "plain" and [interface for _, interface in socket.if_nameindex()] != ["lo"]:
        sys.exit("This peer opens ports. Run it through lstm.py, which isolates its network.")
    torch.set_num_threads(int(threads))
    torch.manual_seed(0)
    model, ends, began = DualLSTM(), [], time.perf_counter()
    sites = len(np.load(f"{folder}/y.npy"))
    peer = {"plain": plain, "pfl": pfl, "flower": flower}[name]
    peer(model, folder, sites, int(rounds), lambda: ends.append(time.perf_counter() - began))
    with torch.no_grad():
        mse = np.mean([model.eval().loss(*site(folder, number)) for number in range(10)])
    print(f"\nRESULT {json.dumps({'ends': ends, 'mse': float(mse)})}", flush=True)


if __name__ == "__main__":
    main()
