"""Whether data measures what a model was trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from celltide.core.counters import Counter, Kind
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import quoted
from celltide.io.parse.measures import same_measure

UNNAMED = "y"  # the counter of a cleaned or a wide table


class KnownCounter(msgspec.Struct, frozen=True):
    """A counter that a model was trained on. A coordinator is not told its kind."""

    name: str
    kind: Kind | None = None


def counter_places(
    known: Sequence[KnownCounter], reading: Mapping[str, Any], panel: Panel
) -> list[int]:
    """Which of the `known` counters each of the panel's is. Any other counter is refused.

    `reading` has the options with which the known ones were read.
    """
    sheets = reading.get("sheet"), panel.notes.meaning.get("sheet")
    if all(sheets) and str(sheets[0]).casefold() != str(sheets[1]).casefold():
        raise CelltideError(
            f"the model was trained on the sheet {sheets[0]!r}, not on {sheets[1]!r}; "
            "train a model for each"
        )
    if not known:  # format 1 did not record them
        if len(panel.counters) > 1:
            raise CelltideError(
                f"the model was trained on one counter, and the data has {quoted(panel.names)}; "
                "choose one with `value_col`, or train a model on all of them"
            )
        return [0]
    places = [_place_of(counter, known, panel) for counter in panel.counters]
    if len(set(places)) < len(places):
        raise CelltideError(f"{quoted(panel.names)} hold one of the model's counters twice")
    return places


def _place_of(counter: Counter, known: Sequence[KnownCounter], panel: Panel) -> int:
    names = [each.name for each in known]
    found = [place for place, name in enumerate(names) if name == counter.name]
    found = found or [place for place, name in enumerate(names) if same_measure(name, counter.name)]
    # A lone counter without a name can be any lone counter, unless it was picked among others.
    if not found and len(known) == len(panel.counters) == 1:
        alike = counter.name == UNNAMED or (names == [UNNAMED] and known[0].kind == counter.kind)
        found = [0] if alike and "value_col" not in panel.notes.meaning else []
    if len(found) != 1:
        raise CelltideError(
            f"the model was trained on {quoted(names)}, and the data has {counter.name!r}; "
            "choose the model's counter with `value_col`, or train a model for this one"
        )
    kind = known[found[0]].kind
    if kind not in (None, counter.kind) and "kind" in panel.notes.meaning:
        raise CelltideError(
            f"the model knows {counter.name!r} as `kind={kind}`, not as {counter.kind}; "
            "train it again to change that"
        )
    return found[0]
