"""Dataclass fields that are at once Python keywords and command-line options."""

from collections.abc import Sequence
from dataclasses import Field, field
from typing import Annotated, Any, Literal

from celltide.core.errors import CelltideError

_KINDS = {bool: "True or False", int: "a whole number", float: "a number"}


def option(
    default: Any,
    text: str,
    several: bool = False,
    *,
    within: tuple[float, float] | None = None,
    choices: Sequence[str | None] | None = None,
) -> Any:
    """A field with its default and its line of help.

    With `several` it is a list with commas, to which a repeated option adds. `checked` holds a
    value to the range `within`, which includes its ends, or to `choices`.
    """
    metadata = {"help": text, "several": several, "within": within, "choices": choices}
    return field(default=default, metadata=metadata)


def checked(declared: Field[Any], value: Any) -> Any:
    """`value` as the type of the field `declared`, or an error that says what it must be."""
    import msgspec  # not before it is needed, since `--help` loads this module

    within, choices = declared.metadata.get("within"), declared.metadata.get("choices")
    kind: Any = declared.type
    wanted = _KINDS.get(bool if kind == bool | None else kind, "text")
    if choices:
        kind = Literal[tuple(choices)]
        wanted = "one of " + ", ".join(choice for choice in choices if choice)
    elif within:
        if value is None and declared.default is None:
            return None
        number = int if kind in (int, int | None) else float
        kind = Annotated[number, msgspec.Meta(ge=within[0], le=within[1])]
        wanted = f"{_KINDS[number]} from {within[0]} to {within[1]}"
    plain = value.item() if getattr(value, "shape", None) == () else value  # NumPy's scalars
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError:
        raise CelltideError(f"`{declared.name}` must be {wanted}, not {value!r}") from None


def flag(name: str) -> str:
    """How the command line spells the field `name`."""
    return f"--{name.replace('_', '-')}"
