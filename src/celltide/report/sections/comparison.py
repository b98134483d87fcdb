"""Whether federating pays on the user's data."""

from celltide.forecasting.comparison import WAYS, verdict_sentence
from celltide.forecasting.evaluation import Evaluation
from celltide.report.cards import Column, Section, Strong, Table
from celltide.report.wording import percent, size_in_bytes


def sections(evaluation: Evaluation) -> list[Section]:
    """One, if the backtest compared the federation with working alone and with pooling."""
    if not evaluation.comparison:
        return []
    ways = evaluation.comparison["ways"]
    names = [Strong(WAYS[name], "good" if name == "federation" else "ink") for name in ways]
    rows = ways.values()
    columns = [
        Column("", names),
        Column("Quantile loss", [f"{way['sql']:.3f}" for way in rows], numeric=True),
        Column("MASE", [f"{way['mase']:.3f}" for way in rows], numeric=True),
        Column("80% band held", [percent(way["coverage80"]) for way in rows], numeric=True),
        Column("Uploaded", [size_in_bytes(way["uplink_bytes"]) for way in rows], numeric=True),
    ]
    footnote = "Lower is better. Pooling uploads the data itself."
    table = Table("ways", "The same backtest in four ways", columns, footnote)
    verdict = verdict_sentence(evaluation.comparison)
    return [Section("comparison", "Comparison", "Does federating pay?", [[table]], lead=verdict)]
