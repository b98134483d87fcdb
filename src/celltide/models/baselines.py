"""The regressors of Table 1 that need no federation: the naive forecasts, and SVR."""

from dataclasses import dataclass

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.architecture import Params

SVR_EXAMPLES = 2000  # its cost grows with the square of this


class Repeat:
    """Repeats the first lag of its window. It has no weights."""

    def initial(self, seed: int) -> Params:
        return {}

    def fit(self, params: Params, x: Floats, y: Floats, rng: np.random.Generator) -> Params:
        return params

    def predict(self, params: Params, x: Floats) -> Floats:
        return x[:, 0]


@dataclass(frozen=True)
class SVR:
    """scikit-learn's default SVR, kept as plain arrays. Untrained, it repeats the last value."""

    def initial(self, seed: int) -> Params:
        return {}

    def fit(self, params: Params, x: Floats, y: Floats, rng: np.random.Generator) -> Params:
        from sklearn import svm

        variance = float(x.astype(np.float64).var()) or 1
        gamma = 1 / (x.shape[1] * variance)  # scikit-learn's "scale", which it does not expose
        fitted = svm.SVR(gamma=gamma).fit(x, y)
        arrays = {
            "support": fitted.support_vectors_,
            "dual": fitted.dual_coef_[0],
            "intercept": fitted.intercept_,
            "gamma": [gamma],
        }
        return {name: np.array(array, np.float32) for name, array in arrays.items()}

    def predict(self, params: Params, x: Floats) -> Floats:
        if not params:
            return x[:, 0]
        support = params["support"].astype(np.float64)
        squared_distances = (x**2).sum(axis=1)[:, None] - 2 * x @ support.T
        squared_distances += (support**2).sum(axis=1)
        kernel = np.exp(-params["gamma"] * np.maximum(squared_distances, 0))
        return kernel @ params["dual"] + params["intercept"]
