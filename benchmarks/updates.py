"""Replay the last 13 weeks of `lte_year`: a frozen model, weekly updates, weekly retraining."""

import argparse

import numpy as np
from tasks import real, row

from celltide import Forecaster
from celltide.core.progress import silent
from celltide.forecasting.evaluation import evaluate_model

WEEK, WEEKS = 168, 13


def replay(policy: str, seed: int) -> tuple[float, int, int]:
    """The mean quantile loss of day-ahead forecasts, bytes up, and updates adopted."""
    panel = real("lte_year")
    starts = panel.periods - WEEK * np.arange(WEEKS, 0, -1)
    forecaster = Forecaster(seed=seed).fit(panel.until(starts[0]))
    losses, uplink, adopted = [], 0, 0
    for start in starts:
        if start > starts[0] and policy == "Weekly update":
            facts = forecaster.update(panel.until(start))
            uplink, adopted = (
                uplink + facts["uplink_bytes"],
                adopted + (facts["outcome"] == "adopted"),
            )
        elif start > starts[0] and policy == "Weekly retraining":
            uplink += forecaster.fit(panel.until(start)).summary["uplink_bytes"]
        ends = start + np.arange(0, WEEK - 23, 7)
        losses.append(
            evaluate_model(forecaster.model, panel, ends, 24, {}, silent).scores.sql.mean()
        )
    return float(np.mean(losses)), uplink, adopted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    row("Policy", "Quantile loss", "Bytes up after the first training", "Updates adopted")
    for policy in ("Frozen", "Weekly update", "Weekly retraining"):
        loss, uplink, adopted = np.mean([replay(policy, seed) for seed in seeds], axis=0)
        row(policy, f"{loss:.4f}", f"{uplink:,.0f}", f"{adopted:.1f}")


if __name__ == "__main__":
    main()
