"""The loop over rounds, the same whatever carries the bytes."""

from collections.abc import Callable, Collection, Iterator, Mapping

from celltide.core.errors import CelltideError
from celltide.core.threads import one_blas_thread
from celltide.federation.coordinator import coordinator_step, requests
from celltide.federation.messages import Stage
from celltide.federation.methods import Method
from celltide.federation.state import State

Exchange = Callable[[dict[str, bytes]], Mapping[str, bytes]]

TRIES = 3


class NoQuorumError(CelltideError):
    """Too few sites answered, round after round."""


def finished(state: State) -> bool:
    """Whether the final model has gone out."""
    return bool(state.ledger) and state.ledger[-1]["stage"] == Stage.DONE


def rounds(
    method: Method,
    state: State,
    exchange: Exchange,
    absent: Callable[[], Collection[str]] = tuple,
) -> Iterator[State]:
    """Yield the state after each round, up to the one that sends every site the final model.

    `exchange` delivers the requests and returns the uploads that came back in time.
    """
    misses = 0
    while not finished(state):
        with one_blas_thread():
            asked = requests(method, state, absent())
            state = coordinator_step(method, state, asked, exchange(asked))
        yield state
        last = state.ledger[-1]
        misses = 0 if last["quorum"] else misses + 1
        if misses == TRIES:
            answered = len(last["uploads"]) - len(last["rejected"])
            raise NoQuorumError(
                f"no quorum in {TRIES} rounds in a row: in the last, "
                f"{answered} of {len(asked)} sites answered and "
                f"--quorum asks for {method.settings.quorum:.0%}; "
                f"{state.trained} of {state.rounds} training rounds are done"
            )
