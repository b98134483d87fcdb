"""The loop over rounds, the same whatever carries the bytes."""

from collections.abc import Callable, Collection, Iterator, Mapping
from math import ceil

from celltide.core.errors import CelltideError
from celltide.core.threads import one_blas_thread
from celltide.federation.ledger import Entry
from celltide.federation.methods import Method
from celltide.federation.state import State
from celltide.federation.steps import coordinator_step, requests
from celltide.settings import Settings

Exchange = Callable[[dict[str, bytes]], Mapping[str, bytes]]

TRIES = 3  # rounds in a row without a quorum, after which a run stops
TRIES_AT_A_SUM = 30


class NoQuorumError(CelltideError):
    """Too few sites answered, round after round."""


def rounds(
    method: Method,
    state: State,
    exchange: Exchange,
    absent: Callable[[], Collection[str]] = tuple,
) -> Iterator[State]:
    """Yield the state after each round, up to the one that sends every site the final model.

    `exchange` delivers requests and returns the uploads that came back in time; a round with masks
    calls it up to four times. `absent` is called before each round, and names the sites that cannot
    be asked.
    """
    missed: list[Entry] = []
    while not state.finished:
        with one_blas_thread():
            state = _one_round(method, state, exchange, absent())
        yield state
        missed = [] if state.ledger[-1].quorum else [*missed, state.ledger[-1]]
        _check_progress(method.settings, state, missed)


def _one_round(method: Method, state: State, exchange: Exchange, absent: Collection[str]) -> State:
    while True:
        asked = requests(method, state, absent)
        state = coordinator_step(method, state, asked, exchange(asked) if asked else {})
        if not state.pending:
            return state


def sites_needed(settings: Settings, sites: int) -> int:
    """How many of a federation's `sites` must be there for a round to count."""
    for_a_sum = min(settings.smallest_group, sites) if settings.summed else 1
    return max(ceil(round(settings.quorum * sites, 9)), for_a_sum)


def _attending(entry: Entry) -> int:
    """A sum is rejected as a whole, although most of its sites did their part."""
    return entry.answered if entry.groups is None else entry.asked - len(entry.missing)


def _check_progress(settings: Settings, state: State, missed: list[Entry]) -> None:
    """Stop a run whose last rounds have all `missed` their quorum.

    In a small federation one dropout can spoil a sum although most sites answer, so such rounds
    get more tries.
    """
    last_few = [(_attending(entry), entry.asked) for entry in missed[-TRIES:]]
    deserted = all(answered < max(settings.quorum * asked, 1) for answered, asked in last_few)
    if len(missed) < (TRIES if deserted else TRIES_AT_A_SUM):
        return
    answered, asked = last_few[-1]
    wanted = f"`quorum` asks for {settings.quorum:.0%}"
    if settings.summed:
        wanted += f" and a sum for {min(settings.smallest_group, len(state.sites))} sites"
    raise NoQuorumError(
        f"no quorum in {len(missed)} rounds in a row: in the last, {answered} of "
        f"{asked or len(state.sites)} sites answered, and {wanted}; "
        f"{state.trained} of {state.rounds} training rounds are done"
    )
