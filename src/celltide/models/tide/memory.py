"""Results that rounds and batches need again and again, kept within a fixed amount of memory."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from operator import attrgetter
from threading import Lock
from typing import Any, Protocol, TypeVar

import numpy as np
from cachetools import TTLCache

from celltide.models.architecture import Params
from celltide.models.history import History

KEPT_BYTES = 128 << 20  # enough for the examples of 200 sites of one cell
KEPT_SECONDS = 60  # so that a process that runs for months does not fill it with what is outdated


class Measurable(Protocol):
    @property
    def nbytes(self) -> int: ...


Result = TypeVar("Result", bound=Measurable)


@dataclass
class _Memory:
    """What was worked out with one set of `weights`. It is forgotten when others come."""

    weights: Params | None = None
    results: TTLCache[Hashable, Any] = field(
        default_factory=lambda: TTLCache(KEPT_BYTES, KEPT_SECONDS, getsizeof=attrgetter("nbytes"))
    )


_memory = _Memory()
_lock = Lock()


def remembered(
    work: Callable[[], Result], weights: Params, history: History, *arrays: np.ndarray
) -> Result:
    """What `work` returns, from memory if it lately ran on the same inputs.

    It must depend on nothing but the fixed `weights`, the values and times of `history`, and
    `arrays`. Its result must not be changed.
    """
    digest = hashlib.sha256()
    for array in (history.values, *arrays):
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    key = (work.__qualname__, history.start, history.period, history.calendar, digest.digest())
    global _memory
    with _lock:
        if _memory.weights is not weights:
            _memory = _Memory(weights)
        results = _memory.results
        result = results.get(key)
    if result is None:
        result = work()
        if result.nbytes <= KEPT_BYTES:
            with _lock:
                results[key] = result
    return result
