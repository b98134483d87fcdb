"""What every command shares: option groups, `--json`, progress bars and how mistakes end."""

import dataclasses
import functools
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from celltide.cli.help import SECTION_OF_GROUP, SECTION_OF_OPTION
from celltide.core.errors import CelltideError
from celltide.io.options import ReadOptions
from celltide.io.sql.address import is_url


def place(text: str) -> Path | str:
    """A database's URL stays text, since a Path would drop one of its slashes."""
    return text if is_url(text) else Path(text)


# Typer takes no union as a type, so what `place` gives is Any.
Files = Annotated[
    list[Any],
    typer.Argument(
        metavar="FILE", parser=place, help="Exports: files, archives, folders or a SQL URL."
    ),
]
TableName = Annotated[str | None, typer.Option(help="The table to write, if --out is a SQL URL.")]
OutFolder = Annotated[
    Any,
    typer.Option(metavar="PATH", parser=place, help="The folder for the results, or a SQL URL."),
]
TablePrefix = Annotated[
    str | None,
    typer.Option(help="How the tables' names begin, if --out is a SQL URL.  [default: celltide]"),
]

MISTAKE = 2  # the exit status after an error that the user can mend


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a command has to say: `facts` under `--json`, and `lines` otherwise."""

    facts: dict[str, Any]
    lines: list[str]


Body = Callable[..., Outcome | Iterator[Outcome]]


def inputs_of(files: list[Any], reading: ReadOptions, *others: Path | None) -> list[Any]:
    """All that a command reads, and so must not write over."""
    from celltide.io.events import event_files

    events = [Path(file).expanduser() for file in event_files(reading.events)]
    return [*files, *events, *filter(None, others)]


def with_flags(text: str) -> str:
    """Spell options as flags: the library's `value_col` is --value-col, and `freq=1h` --freq 1h."""

    def as_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        flag = "--" + name.replace("_", "-")
        return flag if value in (None, "True") else f"{flag} {value}"

    return re.sub(r"`([a-z][a-z_]*)(?:=([^`]+))?`", as_flag, text)


def command(body: Body) -> Callable[..., None]:
    """Make `body` a command. A parameter typed as a dataclass becomes one option for each field.

    A body that works again and again returns an iterator, and each outcome is shown as it comes.
    """
    given = inspect.signature(body).parameters.values()
    groups = {each.name: each.annotation for each in given if _is_group(each)}
    options = {name: _options_of(group) for name, group in groups.items()}

    @functools.wraps(body)
    def run(*, as_json: bool, **values: Any) -> None:
        # A table on stdout leaves no room there for anything else.
        console = sys.stderr if str(values.get("out")) == "-" else sys.stdout
        try:
            _refuse_urls_as_paths(values)
            for name, group in groups.items():
                chosen = {option.name: values.pop(option.name) for option in options[name]}
                values[name] = _build(group, chosen)
            result = body(**values)
        except (CelltideError, OSError) as error:
            print(f"celltide: {with_flags(str(error))}", file=sys.stderr)
            raise typer.Exit(MISTAKE) from None
        for outcome in [result] if isinstance(result, Outcome) else result:
            if as_json:
                print(json.dumps(outcome.facts, default=str), file=console, flush=True)
            else:
                print(with_flags("\n".join(outcome.lines)), file=console, flush=True)

    json_option = typer.Option("--json", help="Print one JSON object.")
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in given if not _is_group(each)]
    for group_options in options.values():
        parameters += group_options
    parameters.append(_keyword("as_json", Annotated[bool, json_option], False))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _refuse_urls_as_paths(values: dict[str, Any]) -> None:
    """Or else a password could end up in a message, or as the name of a folder."""
    for name, value in values.items():
        in_events = name == "events" and any(map(is_url, value or ()))
        if in_events or (isinstance(value, Path) and is_url(value)):
            raise CelltideError(f"`{name}` takes a path here, not a database")


def _is_group(parameter: inspect.Parameter) -> bool:
    return dataclasses.is_dataclass(parameter.annotation)


def _build(group: Any, chosen: dict[str, Any]) -> Any:
    """An instance of `group` from the options that were given."""
    keywords = {name: value for name, value in chosen.items() if value is not None}
    for field in dataclasses.fields(group):
        if field.type in (str, str | None) and isinstance(keywords.get(field.name), list):
            keywords[field.name] = ",".join(keywords[field.name])  # it was repeated
    return getattr(group, "of", group)(**keywords)


def _options_of(group: Any) -> list[inspect.Parameter]:
    fields = [field for field in dataclasses.fields(group) if "help" in field.metadata]
    return [_option(field, _section(group, field)) for field in fields]


def _section(group: type, field: dataclasses.Field[Any]) -> str | None:
    declaring = next(each for each in group.__mro__ if field.name in inspect.get_annotations(each))
    own = SECTION_OF_OPTION.get(field.name) or field.metadata.get("section")
    return own or SECTION_OF_GROUP.get(declaring.__name__)


def _option(field: dataclasses.Field[Any], section: str | None) -> inspect.Parameter:
    """Its default is None, so that a preset can tell what the user left open."""
    kind: Any = next(iter(get_args(field.type)), field.type)  # `str` of `str | None`
    text = field.metadata["help"]
    if kind is bool and field.default is not None:
        text += f"  [default: {'on' if field.default else 'off'}]"
    elif field.default is not None:
        text += f"  [default: {field.default}]"
    if field.metadata.get("several"):
        kind = list[str]
    option = typer.Option(help=text, rich_help_panel=section)
    return _keyword(field.name, Annotated[kind | None, option], None)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)


@contextmanager
def forgiving_console() -> Iterator[None]:
    """End without a traceback on a console that lacks a character, is full, or was closed."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except OSError as error:
        with suppress(OSError):
            print(f"celltide: cannot write to standard output: {error.strerror}", file=sys.stderr)
        # Python flushes once more on exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(MISTAKE)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield `show(label, done, total)`, which draws one bar for each label on a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda label, done, total: None
        return

    from rich.console import Console
    from rich.progress import Progress, TaskID

    tasks: dict[str, TaskID] = {}
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def show(label: str, done: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=done, total=total)

        yield show
