"""Text that a spreadsheet would run as a formula, and how it is kept text."""

import polars as pl

# A spreadsheet runs text that starts like this, unless an apostrophe comes first. Text that has
# apostrophes there already gets one more, so that taking one off always gives the text back.
_FORMULA = r"('*\s*[=+\-@]|'*[\t\r])"


def guarded(text: pl.Series) -> pl.Series:
    """`text` in a form that no spreadsheet takes for a formula."""
    return text.str.replace(f"^{_FORMULA}", "'${1}")


def unguarded(text: pl.Series) -> pl.Series:
    """The inverse of `guarded`."""
    return text.str.replace(f"^'{_FORMULA}", "${1}")
