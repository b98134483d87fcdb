"""What the service hands out, and the file that keeps it for a restart."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from io import BytesIO
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from celltide.core import stored
from celltide.io.writing import for_json

FORMAT = 1


class Issue(msgspec.Struct, frozen=True):
    """When a result was worked out, and where its data ended. Both have an offset."""

    issued: datetime
    data_end: datetime

    def age_seconds(self) -> float:
        return (datetime.now(UTC) - self.issued).total_seconds()

    def data_age_seconds(self) -> float:
        return (datetime.now(UTC) - self.data_end).total_seconds()


@dataclass(frozen=True, eq=False)
class Rows:
    """A table in which a cell's rows are found at once."""

    table: pl.DataFrame

    @cached_property
    def _as_text(self) -> pl.DataFrame:
        return for_json(self.table)

    @cached_property
    def _rows_of_cells(self) -> dict[str, np.ndarray]:
        names = self.table.select(pl.col("unique_id").cast(pl.String)).with_row_index()
        cells = names.drop_nulls().group_by("unique_id").agg("index")
        ends = np.cumsum(cells["index"].list.len().to_numpy())
        rows = np.split(cells["index"].explode().to_numpy(), ends[:-1])
        return dict(zip(cells["unique_id"], rows, strict=False))

    def prepared(self) -> "Rows":
        """Do now what would otherwise hold up the first request."""
        _ = self._as_text, self._rows_of_cells
        return self

    def has(self, cell: str) -> bool:
        return cell in self._rows_of_cells

    def of(self, cells: list[str] | None) -> pl.DataFrame:
        """The rows of `cells`, or all rows, with their times as text."""
        if cells is None:
            return self._as_text
        rows = [self._rows_of_cells[cell] for cell in cells if self.has(cell)]
        return self._as_text[np.concatenate(rows)] if rows else self._as_text.clear()


@dataclass(frozen=True, eq=False)
class Result:
    """What one job gave: tables, files such as schedule.json, and numbers for the metrics."""

    issue: Issue
    tables: dict[str, Rows] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)


Results = dict[str, Result]  # by job


def save(results: Results, path: Path) -> None:
    """In one step, so that a kill leaves either these results or the last."""
    facts, contents = {}, {}
    for job, result in results.items():
        facts[job] = {"issue": msgspec.to_builtins(result.issue), "figures": result.figures}
        for name, rows in result.tables.items():
            buffer = BytesIO()
            rows.table.write_ipc(buffer, compression="lz4")
            contents[f"{job} tables/{name}"] = buffer.getvalue()
        contents |= {f"{job} files/{name}": content for name, content in result.files.items()}
    arrays = {name: np.frombuffer(content, np.uint8) for name, content in contents.items()}
    stored.write_stored(path, FORMAT, facts, arrays, private=True)


def load(path: Path) -> Results:
    _, facts, arrays = stored.read_stored(path, FORMAT)
    groups, results = stored.grouped(arrays), {}
    for job, about in facts.items():
        tables, files = (groups.get(f"{job} {kind}", {}) for kind in ("tables", "files"))
        results[job] = Result(
            msgspec.convert(about["issue"], Issue),
            {name: Rows(pl.read_ipc(each.tobytes())).prepared() for name, each in tables.items()},
            {name: each.tobytes() for name, each in files.items()},
            about["figures"],
        )
    return results
