"""What the whole network shares, as one alert in place of one for each cell."""

import numpy as np
import polars as pl

from celltide.alerts.findings import DOWN_KINDS, NETWORK, findings

_FEWEST_CELLS = 6
_SHARE_DOWN, _SHARE_CHANGED = 0.5, 0.2  # of the cells at once, from which it is the network's doing


def folded(found: pl.DataFrame, cell_count: int, period_count: int) -> pl.DataFrame:
    """Replace the alerts of a kind that many cells have at the same time by one for the network.

    A cell keeps an alert that lies mostly outside that time.
    """
    parts = [found.filter(pl.col("row") == NETWORK)]
    for (kind,), of_kind in found.filter(pl.col("row") != NETWORK).group_by("kind"):
        first, end = of_kind["first"].to_numpy(), of_kind["end"].to_numpy()
        begun = np.bincount(first, minlength=period_count + 1)
        ended = np.bincount(end, minlength=period_count + 1)
        at_once = np.cumsum(begun - ended)
        many = max(
            (_SHARE_DOWN if kind in DOWN_KINDS else _SHARE_CHANGED) * cell_count, _FEWEST_CELLS
        )
        stays = np.ones(len(of_kind), bool)
        # A shared time runs for as long as half as many cells are affected.
        edges = np.flatnonzero(np.diff(at_once >= many / 2, prepend=False, append=False))
        for shared_first, shared_end in edges.reshape(-1, 2):
            if at_once[shared_first:shared_end].max() < many:
                continue
            overlap = np.minimum(end, shared_end) - np.maximum(first, shared_first)
            is_shared = 2 * overlap >= end - first
            stays &= ~is_shared
            severity = np.median(of_kind["severity"].to_numpy()[overlap > 0])
            parts.append(findings(NETWORK, shared_first, shared_end, kind, severity))
        parts.append(of_kind.filter(stays))
    return pl.concat(parts)
