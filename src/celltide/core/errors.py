"""The errors that celltide raises on purpose."""


class CelltideError(ValueError):
    """Something that the user can mend. The command line prints it and exits with 2.

    A message names an option by its Python name in backticks, as `value_col` or `freq=1h`.
    """


class DamagedMessageError(ValueError):
    """Bytes from another party that are truncated, oversized or otherwise not a valid message."""


class RefusedError(CelltideError):
    """What one party to a federation will not do. The text is safe to send: it holds no data."""
