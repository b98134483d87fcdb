"""The dual LSTM against PyTorch's, with the same weights."""

import jax
import numpy as np
import pytest
import torch

from celltide.models.lstm.gradient import gradient
from celltide.models.lstm.network import BATCH, DualLSTM
from celltide.models.lstm.training import keep_factors

torch.set_num_threads(1)


class Reference(torch.nn.Module):
    def __init__(self, params, split):
        super().__init__()
        self.adjacent, self.periodic = (torch.nn.LSTM(1, 64, 2, batch_first=True) for _ in "ap")
        self.head, self.split = torch.nn.Linear(64, 1), split
        self.load_state_dict({name: torch.tensor(array) for name, array in params.items()})

    def forward(self, x):
        x = torch.tensor(x)[..., None]
        near, far = self.adjacent(x[:, : self.split])[0], self.periodic(x[:, self.split :])[0]
        return self.head(near[:, -1] + far[:, -1])[:, 0]

    def loss(self, x, y):
        return torch.nn.functional.mse_loss(self(x), torch.tensor(y))


def data(rows, lags=6):
    x = np.random.default_rng(0).normal(size=(rows, lags)).astype(np.float32)
    return x, x[:, 0] + x[:, -1] / 2


def slopes(params, x, y, keep, adjacent):
    weights = {name: array.T for name, array in params.items()}
    found = jax.jit(gradient, static_argnums=5)(weights, x.T, y, 1 / len(y), keep, adjacent)
    return {name: np.asarray(array).T for name, array in found.items()}


@pytest.mark.parametrize(("adjacent", "periodic"), [(3, 3), (1, 7)])
def test_outputs_and_gradients_match(adjacent, periodic):
    model = DualLSTM(adjacent)
    params = {name: 3 * array for name, array in model.initial(1).items()}  # so that gates bend
    x, y = data(300, adjacent + periodic)
    reference = Reference(params, adjacent)
    np.testing.assert_allclose(model.predict(params, x), reference(x).detach(), atol=2e-6)
    reference.loss(x, y).backward()
    found = slopes(params, x, y, np.ones((x.shape[1], 1, 1), np.float32), adjacent)
    for name, tensor in reference.named_parameters():
        np.testing.assert_allclose(found[name], tensor.grad, atol=2e-6, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize(("rows", "proximal"), [(1104, 0), (1507, 0), (90, 0.5)])
def test_a_whole_local_training_matches(rows, proximal):
    """1,104 examples are a site of the paper's. 1,507 take more than one compiled call."""
    model = DualLSTM(dropout=0, proximal=proximal)
    params, (x, y) = model.initial(0), data(rows)
    reference = Reference(params, 3)
    optimiser = torch.optim.SGD(reference.parameters(), 0.01, momentum=0.9)
    for first in 2 * list(range(0, rows, BATCH)):
        optimiser.zero_grad()
        away = sum(
            ((w - torch.tensor(params[n])) ** 2).sum() for n, w in reference.named_parameters()
        )
        loss = reference.loss(x[first : first + BATCH], y[first : first + BATCH])
        (loss + proximal / 2 * away).backward()
        optimiser.step()
    trained = model.fit(params, x, y, np.random.default_rng(0))
    assert max(np.abs(trained[name] - params[name]).max() for name in params) > 0.01
    for name, tensor in reference.state_dict().items():
        np.testing.assert_allclose(trained[name], tensor, atol=1e-5, err_msg=name)


def test_dropout_acts_between_the_layers():
    params, (x, y) = DualLSTM().initial(0), data(BATCH)
    keep = np.array(keep_factors(np.uint32(5), 6, 0.2))
    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in params.items()}
    fused = 0
    for channel, lags in (("adjacent", slice(3)), ("periodic", slice(3, 6))):
        hidden = torch.tensor(x.T[lags, :, None])
        for number, factor in enumerate((torch.tensor(keep[lags]), 1)):
            layer = torch.nn.LSTM(hidden.shape[-1], 64)
            own = {n: tensors[f"{channel}.{n[:-1]}{number}"] for n in layer.state_dict()}
            hidden = torch.func.functional_call(layer, own, hidden)[0] * factor
        fused = fused + hidden[-1]
    output = fused @ tensors["head.weight"][0] + tensors["head.bias"]
    ((output - torch.tensor(y)) ** 2).mean().backward()
    for name, found in slopes(params, x, y, keep, 3).items():
        np.testing.assert_allclose(found, tensors[name].grad, atol=1e-6, err_msg=name)


def test_dropout_is_fair_and_independent():
    seeds = np.random.default_rng(0).integers(2**32, size=20, dtype=np.uint32)
    keep = np.stack([np.ravel(keep_factors(seed, 6, 0.2)) for seed in seeds])
    assert set(np.unique(keep)) == {0, 1.25}
    assert keep.mean() == pytest.approx(1, abs=0.005)
    assert np.abs(np.corrcoef(keep) - np.eye(len(keep))).max() < 0.05
    for apart in (1, 2, 64, 1280):
        assert abs(np.corrcoef(keep[:, apart:].ravel(), keep[:, :-apart].ravel())[0, 1]) < 0.01


def test_the_weights_start_as_pytorchs():
    weights = np.concatenate([array.ravel() for array in DualLSTM().initial(0).values()])
    assert len(weights) == 100_929
    assert np.abs(weights).max() <= 1 / 8
    assert weights.std() == pytest.approx(1 / 8 / 3**0.5, rel=0.01)
