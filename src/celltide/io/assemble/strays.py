"""A few rows whose times lie far from all others, because a clock or a typist was wrong."""

import numpy as np

from celltide.io.assemble.cadence import DAY, Stamps

# A few early times only make the grid longer, but a few late ones make every cell look stale.
_FAR_BEFORE = 180 * DAY
_FAR_AFTER = 27 * DAY
_RECENT = 48  # times from which the usual number of rows is taken


def main_span(stamps: Stamps, counts: Stamps) -> tuple[int, int]:
    """The first and last of sorted `stamps`, which have `counts` rows, that are not stray."""
    first, last = _without_far_ones(stamps, counts)
    last = first + _last_in_company(stamps[first : last + 1], counts[first : last + 1])
    return int(stamps[first]), int(stamps[last])


def _without_far_ones(stamps: Stamps, counts: Stamps) -> tuple[int, int]:
    gaps = np.diff(stamps)
    whole = 0, len(stamps) - 1
    if len(gaps) and np.median(gaps) > _FAR_AFTER / 2:
        return whole
    rows_so_far = np.cumsum(counts)
    rows = int(rows_so_far[-1])

    def are_stray(times: int, their_rows: int, gap: int) -> bool:
        are_few = times <= max(3, len(stamps) // 100) and their_rows <= rows / 4
        return are_few or (gap > 365 * DAY and their_rows <= rows / 20)

    first, last = whole
    for index in np.flatnonzero(gaps > _FAR_AFTER).tolist():
        gap, before = int(gaps[index]), int(rows_so_far[index])
        if gap > _FAR_BEFORE and are_stray(index + 1, before, gap):
            first = index + 1
        elif index < last and are_stray(len(gaps) - index, rows - before, gap):
            last = index
    return (first, last) if first <= last else whole


def _last_in_company(stamps: Stamps, counts: Stamps) -> int:
    """The last time before a few rows that come after a silence, and that most cells lack.

    When a feed comes back after an outage, it does so for most cells at once.
    """
    if len(stamps) < 4:
        return len(stamps) - 1
    gaps = np.diff(stamps)
    step = np.median(gaps)
    rows_after = counts.sum() - np.cumsum(counts)
    for index in np.flatnonzero(gaps > 2.5 * step).tolist():
        if rows_after[index] > counts.sum() / 20:
            continue
        usual_rows = np.median(counts[max(index + 1 - _RECENT, 0) : index + 1])
        are_few = rows_after[index] <= max(3, usual_rows)
        are_alone = 2 * counts[index + 1 :].max() <= usual_rows
        # A single cell has no others to compare with, so only a long silence speaks against it.
        is_lone_row = rows_after[index] == 1 and index + 1 >= _RECENT and gaps[index] > 24 * step
        if (are_few and are_alone) or is_lone_row:
            return int(index)
    return len(stamps) - 1
