"""Keywords of the public calls: Nixtla's names are accepted, and unknown ones are refused."""

import dataclasses
import difflib
import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from celltide.core.errors import CelltideError
from celltide.io.options import ReadOptions

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

NIXTLA_NAMES = {
    "df": "data",
    "h": "horizon",
    "n_windows": "windows",
    "step_size": "step",
    "target_col": "value_col",
}


def checked_keywords(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For a function whose further keywords are reading options."""
    parameters = inspect.signature(function).parameters.values()
    known = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
    known += [field.name for field in dataclasses.fields(ReadOptions)]

    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        for name in list(keywords):
            if name in known:
                continue
            ours = NIXTLA_NAMES.get(name)
            if ours is None or ours not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = f"; did you mean `{close[0]}`?" if close else ""
                raise CelltideError(f"{function.__name__} has no option {name!r}{hint}")
            if ours in keywords:
                raise CelltideError(f"`{name}` is another name for `{ours}`; give only one")
            keywords[ours] = keywords.pop(name)
        return function(*arguments, **keywords)

    return checked
