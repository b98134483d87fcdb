"""What the parties to a run must have in common."""

from functools import lru_cache

from celltide.core.calendar import check_country
from celltide.core.errors import RefusedError
from celltide.core.spans import format_span
from celltide.core.stored import digest
from celltide.core.wording import quoted
from celltide.federation.methods import Method, method_of
from celltide.federation.site import Coverage
from celltide.settings import Settings


@lru_cache(maxsize=2)
def federated_method(settings: Settings) -> Method:
    """The method that `settings` name, if its sites have anything to exchange."""
    if not settings.federated:
        raise RefusedError(
            f"`method={settings.method}` is not federated; run it with `celltide train`"
        )
    return method_of(settings)


def check_settings(settings: Settings) -> None:
    """Refuse, before any site is asked, what would stop a run later.

    Sites do not call it: the calendar reaches them as dates, whichever countries they know.
    """
    federated_method(settings).codec  # noqa: B018  (refuses an unknown codec)
    check_country(settings.country)


@lru_cache(maxsize=2)
def weights_digest(settings: Settings) -> str:
    """Of the weights that a run with these settings changes, and of those that it holds fixed."""
    method = federated_method(settings)
    return digest(digest(None, method.base), method.initial)[:16]


@lru_cache(maxsize=2)
def initial_digest(settings: Settings) -> str:
    """Requests carry only what differs from the initial weights and from the default settings."""
    return digest([Settings().as_dict(), weights_digest(settings)], {})[:16]


def agreed_method(settings: Settings, initial: str, party: str) -> Method:
    """The method of a run, if `party` would start it from what the digest `initial` stands for."""
    if initial != initial_digest(settings):
        raise RefusedError(
            f"{party} has other initial weights or default settings than the run; "
            "install the same build of celltide everywhere"
        )
    return federated_method(settings)


def data_kind(coverage: Coverage) -> str:
    """In words, what must be the same in all sites' data. A lone counter may have any name."""
    counters = f" of {quoted(coverage.counters, 100)}" if len(coverage.counters) > 1 else ""
    return f"periods of {format_span(coverage.period)}{counters}"
