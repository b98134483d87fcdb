"""Which of a cell's values training learns from, and which are held out to judge it.

Counting back from the cell's last value, one block in four is held out, four times over. A block
is a day, or less in a short history. So training still sees recent days, which tell most about the
next ones, and one odd day does not decide the verdict. An update is judged only on held-out values
that came after the earlier training's data.
"""

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.architecture import Query
from celltide.models.history import History, scattered
from celltide.models.tide.examples import Examples, draw_leads, examples
from celltide.models.tide.features import InputNames

BLOCKS, EVERY = 4, 4
LONGEST_SHARE = 0.125  # of the history, for one block
RECENCY = 0.3  # origins are drawn as a uniform number to this power, so late ones are likelier


def _spans(history: History, cells: Ints) -> tuple[Ints, Ints, Floats]:
    """Where each cell's values begin and end, and the length of its blocks."""
    distinct, each = np.unique(cells, return_inverse=True)
    missing = np.isnan(history.values[distinct])
    begin, end = missing.argmin(axis=1), missing.shape[1] - missing[:, ::-1].argmin(axis=1)
    block = np.clip((end - begin) * LONGEST_SHARE, 1, max(history.per_day, 7))
    return begin[each], end[each], block[each]


def _part(
    history: History, query: Query, names: InputNames, end: Ints, block: Floats, held: bool
) -> Examples:
    blocks_back = ((end - 1 - query.ends)[:, None] - query.leads) // block[:, None]
    is_held = (blocks_back % EVERY == 0) & (blocks_back < BLOCKS * EVERY)
    wanted = is_held == held
    if held:
        wanted &= query.ends[:, None] + query.leads >= history.first_unseen
    found = examples(history, query, names)
    return found._replace(weight=found.weight * wanted)


def for_training(
    history: History, names: InputNames, rng: np.random.Generator, rows: int, leads: int
) -> Examples:
    cells = rng.integers(len(history.values), size=rows)
    begin, end, block = _spans(history, cells)
    room = np.maximum(end - block - begin - 1, 0)
    ends = begin + 1 + (room * rng.random(rows) ** RECENCY).astype(int)
    query = Query(cells, ends, draw_leads(rng, history, rows, leads))
    return _part(history, query, names, end, block, held=False)


def held_out(history: History, names: InputNames, cells: Ints, origins: int) -> Examples:
    """Forecasts into the held-out blocks, from `origins` points of each cell."""
    turn, cells = np.tile(np.arange(origins), len(cells)), np.repeat(cells, origins)
    begin, end, block = _spans(history, cells)
    there = np.clip((end - begin) // (block * EVERY), 1, BLOCKS)
    if history.first_unseen:
        there = np.clip(np.ceil((end - history.first_unseen) / (block * EVERY)), 1, there)
    ahead = block * (0.4 + scattered(turn))
    ends = np.maximum(end - np.ceil(turn % there * EVERY * block + ahead).astype(int), begin + 1)
    skipped = np.maximum(ahead - block, 0)[:, None]
    leads = skipped + (np.minimum(ahead, block)[:, None] * (np.arange(24) + 0.5) / 24)
    return _part(history, Query(cells, ends, leads.astype(int)), names, end, block, held=True)
