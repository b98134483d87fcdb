"""A file of further holidays."""

from pathlib import Path

from celltide.core.errors import CelltideError
from celltide.io.parse.times import look_like_times
from celltide.io.side_tables import read_side_table


def read_holidays(path: Path) -> tuple[str, ...]:
    """The dates in a table's only column of dates, or in the one called date."""
    table = read_side_table(path, ("date", "ds"))
    named = table.find("date", "ds")
    dated = [named] if named else [text.name for text in table.text if look_like_times(text).any()]
    if len(dated) != 1 or table.text.is_empty():
        raise CelltideError(
            f"{path} must list dates, in its only column of dates or in one called date"
        )
    return tuple(table.times(dated[0]).drop_nulls().dt.date().cast(str))
