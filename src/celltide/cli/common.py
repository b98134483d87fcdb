"""What every command shares: option groups, `--json`, progress bars and how mistakes end."""

import dataclasses
import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from celltide.core.errors import CelltideError

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Exports: files, archives or folders.")
]


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a command has to say: `facts` under `--json`, and `lines` otherwise."""

    facts: dict[str, Any]
    lines: list[str]


def with_flags(text: str) -> str:
    """Spell options as flags: the library's `value_col` is --value-col, and `freq=1h` --freq 1h."""

    def as_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        flag = "--" + name.replace("_", "-")
        return flag if value in (None, "True") else f"{flag} {value}"

    return re.sub(r"`([a-z][a-z_]*)(?:=([^`]+))?`", as_flag, text)


def _keyword(name: str, kind: Any, default: Any, *flags: str, text: str) -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(*flags, help=text)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _option(field: dataclasses.Field[Any]) -> inspect.Parameter:
    """Its default is None, so that a preset can tell what the user left open."""
    kind: Any = next(iter(get_args(field.type)), field.type)
    default = ("on" if field.default else "off") if kind is bool else field.default
    shown = "" if field.default is None else f"  [default: {default}]"
    kind = list[str] if field.metadata["several"] else kind
    return _keyword(field.name, kind | None, None, text=field.metadata["help"] + shown)


def _options(group: Any) -> list[inspect.Parameter]:
    return [_option(f) for f in dataclasses.fields(group) if "help" in f.metadata]


def command(body: Callable[..., Outcome]) -> Callable[..., None]:
    """Make `body` a command. A parameter typed as a dataclass becomes one option for each field."""
    given = inspect.signature(body).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in given if dataclasses.is_dataclass(p.annotation)
    }
    options = {name: _options(group) for name, group in groups.items()}

    @functools.wraps(body)
    def run(*, as_json: bool, **values: Any) -> None:
        try:
            for name, group in groups.items():
                chosen = {p.name: values.pop(p.name) for p in options[name]}
                chosen |= {k: ",".join(v) for k, v in chosen.items() if isinstance(v, list)}
                build = getattr(group, "of", group)
                values[name] = build(**{k: v for k, v in chosen.items() if v is not None})
            outcome = body(**values)
        except (CelltideError, OSError) as error:
            print(f"celltide: {with_flags(str(error))}", file=sys.stderr)
            raise typer.Exit(2) from None
        lines = with_flags("\n".join(outcome.lines))
        print(json.dumps(outcome.facts, default=str) if as_json else lines)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in given if p.name not in groups]
    parameters += [p for group in options.values() for p in group]
    parameters.append(_keyword("as_json", bool, False, "--json", text="Print one JSON object."))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield `show(label, done, total)`, which draws one bar for each label on stderr."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    console = Console(stderr=True)
    tasks: dict[str, TaskID] = {}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:

        def show(label: str, done: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=done, total=total)

        yield show
