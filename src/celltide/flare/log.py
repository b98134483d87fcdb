"""How a party reports to its operator."""

import sys
from collections.abc import Callable

LONGEST_QUOTE = 300  # characters

_spell: Callable[[str], str] = str


def spell_options_with(spell: Callable[[str], str]) -> None:
    """Pass every line through `spell` from now on. The command line makes flags of options."""
    global _spell
    _spell = spell


def say(text: str) -> None:
    """Write one line to stderr at once."""
    sys.stderr.write(f"{_spell(text)}\n")
    sys.stderr.flush()


def printable(text: object) -> str:
    """Another party's text, cut short and without control characters, for a terminal or a log."""
    return "".join(c if c.isprintable() else "?" for c in str(text)[:LONGEST_QUOTE])
