"""Chronos-2, LightGBM and MSTL, each run as a user would. Does not need celltide.

    pip install torch chronos-forecasting mlforecast lightgbm statsforecast pyarrow
    python benchmarks/peers.py chronos2|lightgbm|mstl IN.parquet OUT.parquet HORIZON PERIODS_A_DAY

Prints the seconds spent before the first cell: imports, and loading weights.
"""

import sys
import time
from collections.abc import Callable

BEGAN = time.perf_counter()

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

Peer = Callable[[pd.DataFrame, int, int], pd.DataFrame]
DECILES = [i / 10 for i in range(1, 10)]


def chronos2() -> Peer:
    """Zero-shot, each cell alone, with a context of up to 2,048 periods. Gaps are rows of NaN."""
    import torch
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2")

    def forecast(table: pd.DataFrame, horizon: int, day: int) -> pd.DataFrame:
        cells = table.groupby("unique_id", sort=False)["y"]
        contexts = [torch.tensor(y.to_numpy(np.float32)[-2048:]) for _, y in cells]
        quantiles, _ = pipeline.predict_quantiles(
            contexts, prediction_length=horizon, quantile_levels=DECILES, batch_size=32
        )
        return pd.DataFrame(torch.cat(quantiles).flatten(0, 1).numpy(), columns=map(str, DECILES))

    return forecast


def lightgbm() -> Peer:
    """All cells pooled: L1 loss, 400 trees, recent and daily lags, rolling means, the calendar."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean

    def forecast(table: pd.DataFrame, horizon: int, day: int) -> pd.DataFrame:
        model = MLForecast(
            LGBMRegressor(objective="l1", n_estimators=400, verbosity=-1),
            freq=f"{1440 // day}min",
            lags=[1, 2, 3, day, 2 * day, 3 * day, 7 * day],
            lag_transforms={1: [RollingMean(day), RollingMean(7 * day)]},
            date_features=["hour", "dayofweek"],
            num_threads=2,
        )
        return model.fit(table).predict(horizon)

    return forecast


def mstl() -> Peer:
    from statsforecast import StatsForecast
    from statsforecast.models import MSTL

    def forecast(table: pd.DataFrame, horizon: int, day: int) -> pd.DataFrame:
        model = StatsForecast([MSTL([day, 7 * day])], freq=f"{1440 // day}min", n_jobs=-1)
        return model.forecast(df=table, h=horizon, level=[80])

    return forecast


if __name__ == "__main__":
    name, source, out, horizon, day = sys.argv[1:]
    peer = {"chronos2": chronos2, "lightgbm": lightgbm, "mstl": mstl}[name]()
    print(time.perf_counter() - BEGAN)
    peer(pd.read_parquet(source), int(horizon), int(day)).to_parquet(out)
