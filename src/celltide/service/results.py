"""What the service hands out, and the file that keeps it for a restart."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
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


class Rows:
    """A table, and the JSON of each of its rows, so that a request only joins bytes."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table
        text = BytesIO()
        for_json(table).write_ndjson(text)
        self._lines = text.getvalue()
        line_ends = np.flatnonzero(np.frombuffer(self._lines, np.uint8) == ord("\n")) + 1
        self._line_starts = np.concatenate([[0], line_ends])

        names = table.select(pl.col("unique_id").cast(pl.String)).with_row_index().drop_nulls()
        cells = names.group_by("unique_id").agg("index")
        self._cell_numbers = {name: number for number, name in enumerate(cells["unique_id"])}
        self._rows_by_cell = cells["index"].explode().to_numpy()
        self._cell_starts = np.cumsum([0, *cells["index"].list.len()])

    def has(self, cell: str) -> bool:
        return cell in self._cell_numbers

    def of(self, cells: list[str]) -> pl.DataFrame:
        return self.table[self._rows_of(cells)]

    def as_json(self, cells: list[str] | None) -> bytes:
        """A JSON list of the rows of `cells`, or of all rows."""
        lines, starts = self._lines, self._line_starts
        if cells is not None:
            lines = b"".join(lines[starts[row] : starts[row + 1]] for row in self._rows_of(cells))
        return b"[" + lines.rstrip().replace(b"\n", b",") + b"]"

    def _rows_of(self, cells: list[str]) -> list[int]:
        rows = []
        for cell in filter(self.has, cells):
            number = self._cell_numbers[cell]
            first, end = self._cell_starts[number : number + 2]
            rows += self._rows_by_cell[first:end].tolist()
        return rows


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
            {name: Rows(pl.read_ipc(each.tobytes())) for name, each in tables.items()},
            {name: each.tobytes() for name, each in files.items()},
            about["figures"],
        )
    return results
