"""Work spread over all cores, with results that do not depend on how many there are."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from threading import current_thread
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_WORKER = "celltide-worker"  # how the names of the pool's threads begin


@cache
def _libraries() -> ThreadpoolController:
    # Once glibc has freed a block of this size, it keeps freed memory instead of returning it to
    # the system after each piece of work, which cost a third of the time in page faults.
    np.empty(30 << 20, np.uint8)
    return ThreadpoolController()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS sums differently on several threads, and our matrices are too small to gain."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """Threads are kept, since glibc gives new ones new heaps, and memory then creeps up.

    A forked `process` has none of its parent's threads, and so gets a pool of its own.
    """
    return ThreadPoolExecutor(workers, _WORKER)


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, in order."""
    with one_blas_thread():
        # A worker that waited for other workers might wait for ever.
        if len(items) < 2 or current_thread().name.startswith(_WORKER):
            return [work(item) for item in items]
        pool = _pool(cores(), os.getpid())
        futures = [pool.submit(work, item) for item in items]
        try:
            return [future.result() for future in futures]
        finally:
            wait([future for future in futures if not future.cancel()])


def made_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Each of `items`, none of which is None, while another thread makes the next one."""
    source = iter(items)
    # The limit is the process's, so it must not be lifted while either thread is at work.
    with one_blas_thread(), ThreadPoolExecutor(1) as maker:
        item = next(source, None)
        while item is not None:
            following = maker.submit(next, source, None)
            yield item
            item = following.result()
