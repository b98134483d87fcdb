"""Which of a cell's values training learns from, and which are held out to judge it.

Counting back from the cell's last value, one block in four is held out, four times over. A block
is a day, or less in a short history. So training still sees recent days, which tell most about the
next ones, and one odd day does not decide the verdict. An update is judged only on held-out values
that came after the earlier training's data.
"""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.models.architecture import Query
from celltide.models.history import History, scattered
from celltide.models.tide.examples import Examples, draw_leads, examples
from celltide.models.tide.features import InputNames

BLOCKS, EVERY = 4, 4
HELD_OUT_LEADS = 24
LONGEST_SHARE = 0.125  # of the history, for one block
RECENCY = 0.3  # origins are drawn as a uniform number to this power, so late ones are likelier


class _Extent(NamedTuple):
    """For each example: where its cell's values begin and end, and the length of its blocks."""

    begin: Ints
    end: Ints
    block: Floats

    @classmethod
    def of(cls, history: History, cells: Ints) -> "_Extent":
        distinct, place = np.unique(cells, return_inverse=True)
        missing = np.isnan(history.values[distinct])
        begin = missing.argmin(axis=1)
        end = missing.shape[1] - missing[:, ::-1].argmin(axis=1)
        block = np.clip((end - begin) * LONGEST_SHARE, 1, max(history.per_day, 7))
        return cls(begin[place], end[place], block[place])

    def is_held_out(self, query: Query) -> Flags:
        """For each (row, lead) of `query`."""
        periods_back = (self.end - 1 - query.ends)[:, None] - query.leads
        blocks_back = periods_back // self.block[:, None]
        return (blocks_back % EVERY == 0) & (blocks_back < BLOCKS * EVERY)


class Draw(NamedTuple):
    """Forecasts to make, and which of their (row, lead) count towards the loss."""

    query: Query
    counts: Flags

    def examples(self, history: History, names: InputNames) -> Examples:
        found = examples(history, self.query, names)
        return found._replace(weight=found.weight * self.counts)


def for_training(history: History, rng: np.random.Generator, rows: int, leads: int) -> Draw:
    """Forecasts from `rows` random origins, whose held-out targets do not count."""
    cells = rng.integers(len(history.values), size=rows)
    extent = _Extent.of(history, cells)
    room = np.maximum(extent.end - extent.block - extent.begin - 1, 0)
    ends = extent.begin + 1 + (room * rng.random(rows) ** RECENCY).astype(int)
    query = Query(cells, ends, draw_leads(rng, history, rows, leads))
    return Draw(query, ~extent.is_held_out(query))


def held_out(history: History, cells: Ints, origins: int) -> Draw:
    """Forecasts into the held-out blocks, from `origins` points of each cell."""
    turn = np.tile(np.arange(origins), len(cells))
    cells = np.repeat(cells, origins)
    extent = _Extent.of(history, cells)
    begin, end, block = extent
    blocks = np.clip((end - begin) // (block * EVERY), 1, BLOCKS)
    if history.first_unseen:
        blocks = np.clip(np.ceil((end - history.first_unseen) / (block * EVERY)), 1, blocks)

    # The origins take the blocks in turn, from 0.4 to 1.4 blocks before a block's end.
    to_block_end = block * (0.4 + scattered(turn))
    back = np.ceil(turn % blocks * EVERY * block + to_block_end).astype(int)
    ends = np.maximum(end - back, begin + 1)
    first_lead = np.maximum(to_block_end - block, 0)[:, None]
    inside_block = np.minimum(to_block_end, block)[:, None]
    leads = first_lead + inside_block * (np.arange(HELD_OUT_LEADS) + 0.5) / HELD_OUT_LEADS
    query = Query(cells, ends, leads.astype(int))

    unseen = query.ends[:, None] + query.leads >= history.first_unseen
    return Draw(query, extent.is_held_out(query) & unseen)
