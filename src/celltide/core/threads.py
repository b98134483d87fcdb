"""Work spread over all cores, with results that do not depend on how many there are."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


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


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, in order."""
    with one_blas_thread():
        if len(items) < 2:
            return [work(item) for item in items]
        pool = ThreadPoolExecutor(cores())
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(cancel_futures=True)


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
