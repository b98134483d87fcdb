"""The ledger's distortion in real runs, against the errors of the uploads themselves."""

import numpy as np
import pytest

from celltide import Forecaster
from celltide.codecs import CODECS
from celltide.data.generator import generate
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.messages import unpack_upload
from celltide.models.windowed import Windowed

PANEL = generate(5, 8)
UPDATE = np.random.default_rng(0).standard_normal((64, 32), np.float32)


class Steady:
    """Every site finds the same update, so the test knows what each one meant to send."""

    def initial(self, seed):
        return {"w": np.zeros_like(UPDATE)}

    def fit(self, params, x, y, rng):
        return {"w": params["w"] + UPDATE}

    def predict(self, params, x):
        return x[:, 0]


@pytest.mark.parametrize("codec", CODECS[1:])
def test_both_parts_are_those_of_the_real_error(codec):
    uploads = {}

    class Listening(LocalRunner):
        def exchange(self, asked):
            uploads.update(super().exchange(asked))
            return uploads

    method = Forecaster(
        architecture=Windowed(Steady()), method="fedavg", codec=codec, rate=0.3, bounded=False
    ).method
    runner = Listening(method, local_sites(method, PANEL))
    (record,) = next(runner.run(runner.begin())).ledger
    payloads = [unpack_upload(upload, 0, 10**6).payload for upload in uploads.values()]
    errors = np.array([method.codec.decode(p, UPDATE.size) - UPDATE.ravel() for p in payloads])
    products = errors @ errors.T / UPDATE.size
    own, shared = products.diagonal().mean(), products[np.triu_indices(5, 1)].mean()
    expected = {
        "per_device": own,
        "total": products.mean(),
        "independent": own - shared,
        "shared": shared,
    }
    assert record.as_dict()["distortion"] == pytest.approx(expected, abs=1e-4 * float(own))
    # Unbiased noise averages out; what a biased codec drops, it drops at every site.
    assert shared < 0.1 * own if codec in ("rounding", "qsgd") else shared > 0.5 * own
