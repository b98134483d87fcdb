"""Result tables to CSV or Parquet."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.io.coding import encode

# A spreadsheet runs text that starts like this, unless an apostrophe comes first. Text that has
# apostrophes there already gets one more, so that taking one off always gives the text back.
_FORMULA = r"('*\s*[=+\-@]|'*[\t\r])"


def guarded(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^{_FORMULA}", "'${1}")


def unguarded(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^'{_FORMULA}", "${1}")


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that `write_table` cannot write, or whose writing would lose an input."""
    if path.is_dir():
        raise CelltideError(f"{path} is a folder; name a .csv or .parquet file to write")
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise CelltideError(f"cannot write {path}: the name must end in .csv or .parquet")
    check_place(path, inputs)


def check_place(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path, of any kind of file, that lies under a file or among the inputs."""
    if not (parent := next(p for p in path.absolute().parents if p.exists())).is_dir():
        raise CelltideError(f"cannot write {path}: {parent} is a file, not a folder")
    for given in map(Path, inputs):
        if given.is_dir() and path.resolve().is_relative_to(given.resolve()):
            raise CelltideError(
                f"{path} is inside the input folder {given}, all of which is read as traffic; "
                "write somewhere else"
            )
        if path.exists() and given.exists() and path.samefile(given):
            raise CelltideError(f"{path} is an input and would be lost; write somewhere else")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Write all of `frame` or nothing, in the format that the suffix names."""
    path = Path(path)
    check_output(path)
    with replacing(path) as scratch:
        try:
            if path.suffix.lower() == ".parquet":
                frame.write_parquet(scratch)
            else:
                _as_text(frame).write_csv(scratch)
        except (OSError, pl.exceptions.ComputeError) as error:
            raise CelltideError(f"cannot write {path}: {error}") from error


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Spell text and times. Both repeat down a table, so each distinct one is spelled once."""
    columns = []
    for column, name in zip(frame, guarded(pl.Series(frame.columns, dtype=pl.String)), strict=True):
        kind = column.dtype
        if isinstance(kind, pl.Datetime):
            times = encode(column)
            spelled = times.distinct.dt.to_string("%F %T%.f" + ("%:z" if kind.time_zone else ""))
            column = spelled.gather(times.codes)
        elif kind in (pl.String, pl.Categorical, pl.Enum):
            names = encode(column)
            column = guarded(names.distinct.cast(pl.String)).gather(names.codes)
        columns.append(column.alias(name))
    return pl.DataFrame(columns)
