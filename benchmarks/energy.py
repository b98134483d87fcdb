"""How well a station's draw is fitted from its load, on the ITU 5G energy consumption data.

CELLTIDE_DATA names the folder with more/itu_energy.parquet. The fit is the one that advice uses.
It sees the first five days, and is scored on the last two, beside each station's mean.
"""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl

import celltide
from celltide.advice.energy import fit_draw
from celltide.core.gaps import mean_of

FITTED_HOURS = 5 * 24
ASLEEP = 0.95  # of an hour, in the first of the data's saving modes
LEAST_SPREAD = 0.05  # of a station's load, for its slope to mean something


def main() -> None:
    folder = os.environ.get("CELLTIDE_DATA") or sys.exit("set CELLTIDE_DATA to the data's folder")
    rows = pl.read_parquet(Path(folder) / "more/itu_energy.parquet")
    rows = rows.with_columns(load=pl.sum_horizontal("y", pl.col("^load_cell.*$")))
    panel = celltide.read(rows, value_col=["load", "energy", "esmode1"], kind="level")
    load, energy, saving_mode = (counter.values for counter in panel.counters)
    stations = np.arange(len(panel.ids))
    past, held_out = np.s_[:, :FITTED_HOURS], np.s_[:, FITTED_HOURS:]

    off = saving_mode > ASLEEP
    fit = fit_draw(energy[past], load[past], off[past], stations)
    blind = fit_draw(energy[past], load[past], np.zeros_like(off[past]), stations)
    asleep = np.where(np.isnan(fit.saved), 0, fit.saved)[:, None] * off
    estimates = {
        "the station's mean": np.broadcast_to(mean_of(energy[past], 1)[:, None], load.shape),
        "fitted to load": blind.idle[:, None] + blind.slope[:, None] * load,
        "fitted to load and off time": fit.idle[:, None] + fit.slope[:, None] * load - asleep,
    }
    scored = np.isfinite(energy + sum(estimates.values()))[held_out]
    print(f"{scored.any(axis=1).sum():,} stations, {scored.sum():,} held-out hours")
    for name, estimate in estimates.items():
        error = np.abs(estimate - energy)[held_out][scored].sum() / energy[held_out][scored].sum()
        print(f"{name:30}absolute error {error:6.1%} of the energy")

    spread = np.sqrt(mean_of((load - mean_of(load, 1)[:, None]) ** 2, 1))
    varied = (spread > LEAST_SPREAD) & (fit.idle > 0)
    idle = fit.idle[varied]
    print(
        f"Median shares of the draw without load: a full load adds "
        f"{np.nanmedian(fit.slope[varied] / idle):.2f}, and asleep it is "
        f"{np.nanmedian(1 - fit.saved[varied] / idle):.2f}"
    )


if __name__ == "__main__":
    main()
