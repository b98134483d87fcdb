"""Choosing columns by the names that a user gave, or refusing with those that there are."""

from collections.abc import Sequence

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.options import Names, names_in
from celltide.io.parse.measures import traffic_first
from celltide.io.parse.names import UnknownNameError, matching, split_names, suggestion
from celltide.io.parse.table import Column


def called(columns: Sequence[Column], name: str) -> list[Column]:
    """The columns that `name` may mean."""
    found = matching(name, [(column.name, *column.aliases) for column in columns])
    return [columns[index] for index in found]


def chosen(
    columns: Sequence[Column], given: Names | None, option: str, need_all: bool = True
) -> dict[str, Column]:
    """The column for each name in `given`. Without `need_all`, one that is found is enough."""
    names = split_names(names_in(given), lambda name: bool(called(columns, name)))
    found = {name: called(columns, name) for name in names}
    lacking = [name for name in names if not found[name]]
    if lacking and (need_all or len(lacking) == len(names)):
        raise unknown_name(option, lacking[0], [column.name for column in columns])
    return {
        name: only(same, f"column {name!r}", f"`{option}`, or rename one")
        for name, same in found.items()
        if same
    }


def unknown_name(option: str, name: str, names: list[str]) -> UnknownNameError:
    shown = quoted(traffic_first(names) if option == "value_col" else names, 40)
    message = f"`{option}` {name!r} is not among the columns{suggestion(name, names)}: {shown}"
    return UnknownNameError(option, message)


def only(found: Sequence[Column], what: str, advice: str) -> Column:
    """The one column that fits. Where several do, none is guessed."""
    if len(found) > 1:
        names = traffic_first([" / ".join((column.name, *column.aliases)) for column in found])
        raise CelltideError(f"the {what} could be {quoted(names)}; choose with {advice}")
    return found[0]
