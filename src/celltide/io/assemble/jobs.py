"""Files that state several periods, since measurement jobs differ or a node restarted.

The rows of each job become a Panel of their own, and those are joined.
"""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.spans import format_span
from celltide.core.wording import counted, listed
from celltide.io.assemble.cadence import MICROSECOND, USUAL_PERIODS, stamps_of
from celltide.io.assemble.coarsening import coarsen
from celltide.io.assemble.parts import Export, Findings
from celltide.io.options import ReadOptions


class Job(NamedTuple):
    period: timedelta | None  # None where the format does not state it
    ends: bool


def by_job(export: Export, findings: Findings) -> dict[Job, Export]:
    """The rows of each job, without the periods that were cut short."""
    parts = defaultdict(list)
    for part in export.parts:
        origin = part.batch.origin
        parts[Job(_rounded(origin.period), origin.roles.ends)].append(part)
    jobs = {job: replace(export, parts=own) for job, own in parts.items()}
    if len(jobs) == 1:
        return jobs
    counts = {job: own.rows_per_time() for job, own in jobs.items()}
    jobs = {job: own for job, own in jobs.items() if counts[job].any()}
    longest = max((job.period for job in jobs if job.period), default=None)
    for job in list(jobs):
        if job.period and job.period != longest and not _repeats(job.period, export, counts[job]):
            findings.remarks.append(
                f"Left out {counted(int(counts[job].sum()), 'value')} of periods that lasted only "
                f"{format_span(job.period)}, as after a restart"
            )
            del jobs[job]
    return jobs


def _rounded(period: timedelta | None) -> timedelta | None:
    """Some nodes state the 899 or 901 seconds that they really measured."""
    for usual in USUAL_PERIODS:
        if period and abs(period // MICROSECOND - usual) <= usual / 50:
            return usual * MICROSECOND
    return period


def _repeats(period: timedelta, export: Export, counts: np.ndarray) -> bool:
    """Whether two periods of this length follow each other, as those of a job do."""
    stamps = np.unique(stamps_of(export.times)[counts > 0])
    length = period // MICROSECOND
    return length in USUAL_PERIODS and bool((np.abs(np.diff(stamps) - length) < length / 4).any())


def join_jobs(panels: list[Panel], options: ReadOptions, findings: Findings) -> Panel:
    """One Panel in the period `freq`, or else in the shortest. Where jobs overlap, the longest
    period that fits is taken, since it needs no joining."""
    panels = sorted(panels, key=lambda panel: panel.grid.period)
    period = options.period or panels[0].grid.period
    fitting = [panel for panel in panels if not period % panel.grid.period] or panels[:1]
    for earlier, later in pairwise(fitting):
        if earlier.grid.period == later.grid.period:
            _check_agreement(earlier, later)
    joined = reduce(
        Panel.append, (coarsen(p, period, options.aggregate, findings) for p in fitting)
    )
    for panel in panels:
        if any(panel is each for each in fitting):
            continue
        if not options.period and not _covers(joined, panel):
            periods = list(dict.fromkeys(format_span(each.grid.period) for each in panels))
            raise CelltideError(
                f"the values come in periods of {listed(periods)}; give `freq={periods[-1]}` to "
                f"join them all, or `freq={periods[0]}` to leave out the longer ones"
            )
        findings.remarks.append(
            f"Left out the values for periods of {format_span(panel.grid.period)}"
        )
    return joined


def _check_agreement(one: Panel, other: Panel) -> None:
    for mine, theirs in zip(one.append(other).counters, other.append(one).counters, strict=True):
        if not np.array_equal(mine.values, theirs.values, equal_nan=True):
            raise CelltideError(
                f"files of different kinds give different values of {mine.name!r} for the same "
                "cells and times; give only one kind"
            )


def _covers(fine: Panel, coarse: Panel) -> bool:
    """Whether `fine` has a value inside every period for which `coarse` has one."""
    inside = np.floor(coarse.grid.positions(fine.grid.times(np.arange(fine.periods))))
    edges = np.searchsorted(inside, np.arange(coarse.periods + 1))
    for own, other in zip(fine.counters, coarse.counters, strict=True):
        so_far = np.pad(np.cumsum(~np.isnan(own.values), axis=1, dtype=np.int32), ((0, 0), (1, 0)))
        if ((np.diff(so_far[:, edges], axis=1) == 0) & ~np.isnan(other.values)).any():
            return False
    return True
