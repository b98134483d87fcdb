"""CSV and its relatives as tables, read block by block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io import limits
from celltide.io.formats.fields import count_fields, count_lines, read_fields, sample_of
from celltide.io.formats.sources import Source, stem_of
from celltide.io.options import ReadOptions
from celltide.io.parse.header import Rows, dated_rows, find_header, row_of_times
from celltide.io.parse.numerals import decimal_mark, is_number
from celltide.io.parse.table import Chunk, Column, Table, places


@dataclass(frozen=True, eq=False)
class Heading:
    """How a file starts: `title_lines` of anything, then the `header` lines, then the rows."""

    separator: str
    columns: list[Column]
    title_lines: int
    header: list[bytes]
    decimal: str | None  # the mark that the first rows prove, in any column

    @classmethod
    def of(cls, block: bytes, name: str, options: ReadOptions) -> "Heading":
        def count_data(rows: Rows) -> int:
            return len(rows) if row_of_times(rows) is not None else len(dated_rows(rows, options))

        separator, rows, line_ends = sample_of(block, count_data)
        columns, top, end = find_header(rows, options, name)
        first_line, end_line = ([0, *line_ends][row] for row in (top, end))
        header = block.split(b"\n", end_line)[first_line:end_line]
        numbers = [e for row in rows[end:] for e in row[:40] if "," in e and is_number(e)]
        decimal = decimal_mark(pl.Series(numbers)) if numbers else None
        return cls(separator, columns, first_line, header, decimal)

    @property
    def lines(self) -> int:
        return self.title_lines + len(self.header)

    def body_of(self, block: bytes) -> bytes | None:
        """What follows the heading, or None if `block` does not start with it."""
        *lines, body = block.split(b"\n", self.lines)
        return body if lines[self.title_lines :] == self.header else None

    def read(self, body: bytes, place: Callable[[int], str], used: list[Column]) -> pl.DataFrame:
        """The `used` columns as text. Refuses rows that are wider than the header."""
        width = len(self.columns)
        indices = sorted({*(column.index for column in used), width})
        frame = read_fields(body, self.separator, indices, place)
        extra = frame.drop_in_place(str(width))
        if extra.null_count() == len(extra):
            return frame
        # A footer may run on, but in a row of data the values would have moved over.
        has_number = frame.select(pl.any_horizontal(pl.all().str.contains(r"^\s*-?[\d.]+\s*$")))
        too_wide = (has_number.to_series() & (extra.str.strip_chars() != "")).arg_true()
        if len(too_wide):
            raise CelltideError(
                f"{place(too_wide[0])} has more fields than the header's {width}, from "
                f"{quoted([extra[too_wide[0]]])} on; "
                f"a {self.separator!r} inside a field needs quotes"
            )
        return frame

    def finished(self, body: bytes) -> tuple[bytes, int | None]:
        """`body` with a line break at its end. If that was lacking and the last row may be cut
        short, the index of that row's last field comes second."""
        if not body or body.endswith(b"\n"):
            return body, None
        last_line = body[body.rfind(b"\n") + 1 :]
        if last_line.count(b'"') % 2:  # cut inside quotes, so the field is as good as absent
            return body + b'"\n', count_fields(last_line, self.separator) - 2
        last_field = count_fields(last_line, self.separator) - 1
        is_closed = last_line.endswith((b'"', b"\r")) and last_field + 1 >= len(self.columns)
        return body + b"\n", None if is_closed or last_field < 1 else last_field


def delimited_table(
    name: str,
    first: bytes,
    options: ReadOptions,
    rest: Iterator[bytes] | None = None,
    source: Source | None = None,
) -> Table:
    """The table whose text is the block `first` and then the `rest` of `source`."""
    heading = Heading.of(first, name, options)
    body = heading.body_of(first) or b""

    def chunks(used: list[Column]) -> Iterator[Chunk]:
        line = heading.lines + 1
        for block in chain([body], rest or ()):
            block, last_field = heading.finished(block)
            place = places(name, "line", line)
            unfinished = {} if last_field is None else {-1: last_field}
            yield Chunk(partial(heading.read, block, place, used), place, unfinished=unfinished)
            line += count_lines(block)
            if source and line > 100_000 and source.projected(line) > 1.2 * limits.ROWS:
                limits.check(source.projected(line), limits.ROWS, "rows (about)", name)

    preview = partial(
        heading.read, heading.finished(body)[0], places(name, "line", heading.lines + 1)
    )
    return Table(
        name,
        stem_of(name),
        heading.columns,
        chunks,
        preview,
        separator=heading.separator,
        decimal=heading.decimal,
    )
