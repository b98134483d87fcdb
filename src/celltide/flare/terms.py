"""What all parties to a run must have in common, and how they report to their operators."""

import sys
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any

from celltide.core.calendar import check_country
from celltide.core.errors import CelltideError
from celltide.core.stored import digest
from celltide.federation.methods import Method, method_of
from celltide.settings import Settings

Note = dict[str, Any]  # a message between parties: plain values and bytes


class RefusedError(CelltideError):
    """A run that a party will not join. The text is safe to send: it holds nothing from data."""


def say(text: str) -> None:
    sys.stderr.write(f"{text}\n")
    sys.stderr.flush()


def shown(text: Any) -> str:
    """Another party's text, fit for a terminal or a log."""
    return "".join(c if c.isprintable() else "?" for c in str(text)[:300])


@cache
def own_version() -> str:
    return version("celltide")


@lru_cache(maxsize=2)
def federated(settings: Settings) -> Method:
    """The method that `settings` name, if its sites have anything to exchange."""
    method = method_of(settings)
    if not method.topology.federated:
        raise RefusedError(
            f"--method {settings.method} is not federated; run it with `celltide train`"
        )
    check_country(settings.country)
    method.codec  # noqa: B018  (refuses an unknown codec)
    return method


def terms_of(method: Method) -> Note:
    """Messages carry changes to the initial weights and default settings, so all need the same."""
    shipped = digest(Settings().as_dict(), method.base)
    return {"version": own_version(), "initial": digest(shipped, method.initial)[:16]}


def check_version(terms: Mapping[str, Any], party: str) -> None:
    """Comes before settings are read, since another version may have other settings."""
    if terms["version"] != own_version():
        raise RefusedError(
            f"{party} has celltide {own_version()}, but the run is for {shown(terms['version'])}"
        )


def check_initial(terms: Mapping[str, Any], method: Method, party: str) -> None:
    if terms["initial"] != terms_of(method)["initial"]:
        raise RefusedError(
            f"{party} has other initial weights or default settings than the run; "
            "install the same build of celltide everywhere"
        )
