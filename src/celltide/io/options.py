"""How to read an export. Imports nothing heavy, since `--help` loads it."""

from dataclasses import dataclass

from celltide.core.errors import CelltideError
from celltide.core.options import option

CHOICES = {
    "aggregate": ("sum", "mean", "max"),
    "conflicts": ("error", "first", "last", "sum", "mean", "max"),
    "decimal": (".", ","),
}


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a keyword of `celltide.read` and an option of every command that reads."""

    id_col: str | None = option(None, "Column that names the cell; several as A,B.", several=True)
    time_col: str | None = option(
        None, "Column with the start of each period, or DATE,TIME.", several=True
    )
    value_col: str | None = option(None, "Column or counter to forecast.", several=True)
    site_col: str | None = option(None, "Column that groups cells into sites.")
    wide: bool = option(False, "The table has one column for each cell.")
    timezone: str | None = option(None, "The network's time zone, such as Europe/Rome.")
    time_format: str | None = option(None, "How times are written, such as '%d/%m/%Y %H:%M'.")
    freq: str | None = option(None, "Period to work in, such as 15min, 1h or 1d.")
    aggregate: str = option("sum", "How --freq joins shorter periods: sum, mean or max.")
    conflicts: str = option(
        "error", "Rows that differ for one cell and time: error, first, last, sum, mean or max."
    )
    decimal: str | None = option(None, "The decimal mark, . or , where numbers leave it open.")
    encoding: str | None = option(None, "Encoding of text that is not UTF-8, UTF-16 or cp1252.")
    sheet: str | None = option(None, "The worksheet to read, where several hold traffic.")

    def meaning(self) -> dict[str, str]:
        """The options given that change what the numbers mean, which a model must remember."""
        names = ("timezone", "freq", "aggregate", "site_col")
        return {n: given for n in names if (given := getattr(self, n)) != getattr(ReadOptions, n)}

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if (given := getattr(self, name)) is not None and given not in allowed:
                choices = ", ".join(map(repr, allowed))
                raise CelltideError(f"--{name} must be one of {choices}, not {given!r}")
