"""The loop over rounds, the same whatever carries the bytes."""

from collections.abc import Callable, Collection, Iterator, Mapping

from celltide.core.errors import CelltideError
from celltide.core.threads import one_blas_thread
from celltide.federation.methods import Method
from celltide.federation.state import State
from celltide.federation.steps import coordinator_step, requests

Exchange = Callable[[dict[str, bytes]], Mapping[str, bytes]]

TRIES = 3  # rounds in a row without a quorum, after which a run stops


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
    misses = 0
    while not state.finished:
        with one_blas_thread():
            state = _one_round(method, state, exchange, absent())
        yield state
        misses = 0 if state.ledger[-1].quorum else misses + 1
        if misses == TRIES:
            raise _no_quorum(method, state)


def _one_round(method: Method, state: State, exchange: Exchange, absent: Collection[str]) -> State:
    while True:
        asked = requests(method, state, absent)
        state = coordinator_step(method, state, asked, exchange(asked) if asked else {})
        if not state.pending:
            return state


def _no_quorum(method: Method, state: State) -> NoQuorumError:
    last = state.ledger[-1]
    asked = len({*last.uploads, *last.missing})
    answered = asked - len({*last.missing, *last.rejected})
    sums = "" if last.groups is None else f", in sums of {method.settings.smallest_group} or more"
    return NoQuorumError(
        f"no quorum in {TRIES} rounds in a row: in the last, {answered} of {asked} sites answered "
        f"and `quorum` asks for {method.settings.quorum:.0%}{sums}; "
        f"{state.trained} of {state.rounds} training rounds are done"
    )
