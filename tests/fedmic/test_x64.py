"""A program that has JAX in 64-bit mode, as JAX_ENABLE_X64=1 sets it, trains the same weights."""

import jax
import numpy as np
import pytest

from celltide import Forecaster
from celltide.data.generator import generate


@pytest.mark.parametrize("architecture", ["tide", "dual-lstm"])
def test_training_is_the_same_in_64_bit_mode(architecture):
    traffic = generate(cells=2, days=15)

    def forecast():
        forecaster = Forecaster(architecture=architecture, method="fedavg", rounds=1)
        return forecaster.fit(traffic).predict(horizon=3)["celltide"].to_numpy()

    usual = forecast()
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)  # for all threads, unlike `jax.enable_x64`
    try:
        np.testing.assert_array_equal(forecast(), usual)
    finally:
        jax.config.update("jax_enable_x64", before)
