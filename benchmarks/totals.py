"""Totals of real traffic beside forecasting the summed series, and beside summing the cells'.

python benchmarks/totals.py
"""

import polars as pl
from tasks import folder, row

from celltide import Forecaster

# The cells in each group, which are neighbours by name, and the hours left off the end.
SETS = {"lte_year": (9, 2400), "jinan_4g_up": (16, 0), "milan": (8, 0), "more/china_lte": (12, 0)}
WINDOWS = {"windows": 12, "step": 19, "level": 80, "mean": True}
KEYS = ["unique_id", "cutoff", "ds"]
Y, MEDIAN, MEAN = pl.col("y"), pl.col("celltide"), pl.col("celltide-mean")
BAND = pl.col("celltide-lo-80"), pl.col("celltide-hi-80")


def backtest(traffic: pl.DataFrame, **options: object) -> pl.DataFrame:
    return Forecaster(rounds=0).cross_validation(traffic, **(WINDOWS | options)).drop_nulls()


def held(table: pl.DataFrame) -> str:
    return f"{table.select(Y.is_between(*BAND).mean()).item():.0%}"


def bias(table: pl.DataFrame, forecast: pl.Expr) -> str:
    return f"{table.select(forecast.sum() / Y.sum() - 1).item():+.1%}"


def error(table: pl.DataFrame) -> float:
    return table.select((MEDIAN - Y).abs().sum()).item()


def main() -> None:
    row("Set", "Summed medians", "Mean", "Error", "Summed bands", "Group's band", "Day's band")
    for name, (size, left_off) in SETS.items():
        traffic = pl.read_parquet(folder() / f"{name}.parquet").select("unique_id", "ds", "y")
        traffic = traffic.filter(pl.col("ds") <= pl.col("ds").max() - pl.duration(hours=left_off))
        ids = traffic.select(pl.col("unique_id").unique().sort())
        cells = ids.with_columns(group=(pl.int_range(pl.len()) // size).cast(pl.String))

        def summed(table: pl.DataFrame, *keys: str, cells: pl.DataFrame = cells) -> pl.DataFrame:
            named = table.join(cells, on="unique_id").drop("unique_id")
            return named.rename({"group": "unique_id"}).group_by("unique_id", *keys).sum()

        groups = backtest(traffic, group_by="group", cells=cells)
        direct = backtest(summed(traffic, "ds")).join(groups, on=KEYS, how="semi")
        parts = summed(backtest(traffic), "cutoff", "ds")
        days = backtest(traffic, per="1d", windows=8, step=1)
        figures = [bias(parts, MEDIAN), bias(groups, MEAN), error(groups) / error(direct)]
        row(name, *figures, held(parts), held(groups), held(days))


if __name__ == "__main__":
    main()
