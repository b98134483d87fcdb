"""How much celltide reads. docs/inputs.md states the same figures."""

from celltide.core.errors import CelltideError

ROWS = 500_000_000
CELLS = 1_000_000
GRID = 500_000_000  # cells times periods
UNPACKED_BYTES = 64 << 30  # one file, or all of one archive
IN_MEMORY_BYTES = 2 << 30  # a workbook, or a zip or Parquet file inside an archive
LINE_BYTES = 32 << 20
EXPANSION = 250  # unpacked size over packed size, once past EXPANSION_FROM
EXPANSION_FROM = 256 << 20
NESTING = 4


def check(count: int, limit: int, what: str, where: str, advice: str = "read it in parts") -> None:
    if count > limit:
        raise CelltideError(f"{where}: {count:,} {what} is past the limit of {limit:,}; {advice}")
