"""The cells of all batches, without totals, and their sites."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl

from celltide.core.arrays import Ints
from celltide.core.errors import CelltideError
from celltide.core.wording import listed
from celltide.io import limits
from celltide.io.assemble.parts import Export, Findings
from celltide.io.assemble.times import Times
from celltide.io.coding import Coded, merge
from celltide.io.parse.batches import Batch
from celltide.io.parse.spellings import MONTHS
from celltide.io.parse.table import Layout

_TOTAL = "(grand |sub ?)?total(e|es|s)?|gesamt(ergebnis|summe)?|summe|итого|всего|[合总小]计|汇总"
_WHOLE = "sum(mary)?|all( cells| sites)?|overall|average|avg|mean|(whole|entire) network"
_SUMMARY = (
    rf"(?i)^\W*({_TOTAL}|{_WHOLE})\W*$|(^|[ /])({_TOTAL})(/|$)"
    r"|^total( ?[(:]| (of|for|all|traffic|volume|load|cells|network|g[ée]n[ée]ral)\b)"
)
_NAME_OF_A_PART = rf"(?i)(sheet|tabelle|feuil|foglio|hoja|part|page|week|day|{'|'.join(MONTHS)})"


def number_cells(
    batches: list[Batch], where: str, findings: Findings
) -> tuple[pl.Series, list[Ints]]:
    """The sorted ids, and where each batch's cells are among them, or -1 for what is no cell."""
    for batch in batches:
        if batch.cell.distinct.null_count():
            is_nameless = batch.cell.distinct.is_null().to_numpy()[batch.cell.codes]
            rows = np.flatnonzero(is_nameless & batch.has_value())
            if len(rows):
                raise CelltideError(f"{batch.place(rows[0])}: the value has no cell id")
    ids, numbers = merge([batch.cell.distinct for batch in batches])
    is_cell = ids.is_not_null()
    if not ids.dtype.is_numeric():
        is_total = ids.cast(pl.String).str.contains(_SUMMARY).fill_null(False)
        if is_total.any() and (is_cell & ~is_total).any():
            findings.remarks.append(f"Left out as totals: {listed(ids.filter(is_total).to_list())}")
            is_cell &= ~is_total
    if not is_cell.all():
        renumbered = np.where(is_cell, np.cumsum(is_cell.to_numpy()) - 1, -1)
        ids, numbers = ids.filter(is_cell), [renumbered[own] for own in numbers]
    limits.check(len(ids), limits.CELLS, "cells", where)
    return ids.alias("unique_id"), numbers


def with_sheets_joined(batches: list[Batch], times: Times) -> list[Batch]:
    """Sheets without an id column are one cell each, unless each goes on where another ends."""
    workbooks = defaultdict(list)
    for index, batch in enumerate(batches):
        roles = batch.origin.roles
        if batch.origin.workbook and not roles.ids and roles.layout is Layout.LONG:
            workbooks[batch.origin.workbook].append(index)
    joined = list(batches)
    for workbook, indices in workbooks.items():
        spans = [
            times.distinct.gather(times.numbers[index]).drop_nulls().sort() for index in indices
        ]
        names = [batches[index].cell.distinct[0] for index in indices]
        if _follow_each_other(spans, all(re.match(_NAME_OF_A_PART, name) for name in names)):
            for index in indices:
                cell = Coded(pl.Series([workbook]), batches[index].cell.codes)
                joined[index] = replace(batches[index], cell=cell)
    return joined


def _follow_each_other(spans: list[pl.Series], named_as_parts: bool) -> bool:
    spans = sorted((span for span in spans if len(span)), key=lambda span: span[0])
    pauses = [later[0] - earlier[-1] for earlier, later in pairwise(spans)]
    longest_pause = timedelta.max if named_as_parts else timedelta(days=1)
    has_one_time = all(len(span) == 1 for span in spans)
    return not has_one_time and all(timedelta(0) <= pause <= longest_pause for pause in pauses)


def find_sites(export: Export) -> pl.Series:
    """Each cell's site. Without a column of sites, each cell is its own."""
    ids = export.ids
    sited = [(part, part.batch.site) for part in export.parts if part.batch.site]
    if not sited:
        return ids.cast(pl.String).alias("site")
    names, numbers = merge([site.distinct for _, site in sited])
    site_of_cell = np.full(len(ids), -1, np.int64)
    for (part, site), own in zip(sited, numbers, strict=True):
        cells, sites = part.cell_of_rows(), own[site.codes]
        rows = np.flatnonzero((sites >= names.null_count()) & (cells >= 0))  # null sorts first
        cells, sites = cells[rows], sites[rows]
        is_new = site_of_cell[cells] < 0
        site_of_cell[cells[is_new][::-1]] = sites[is_new][::-1]  # so that the first row wins
        elsewhere = np.flatnonzero(site_of_cell[cells] != sites)
        if len(elsewhere):
            cell, other = int(cells[elsewhere[0]]), int(sites[elsewhere[0]])
            raise CelltideError(
                f"{part.batch.place(rows[elsewhere[0]])}: cell {ids[cell]!r} is at site "
                f"{names[other]!r} and at {names[int(site_of_cell[cell])]!r}; if sites number "
                "their own cells, give `id_col=SITE,CELL`"
            )
    if (site_of_cell < 0).any():
        nowhere = listed(ids.filter(site_of_cell < 0).to_list())
        raise CelltideError(f"`site_col` gives no site for {nowhere}")
    return names.gather(site_of_cell).alias("site")
