"""Work on all cores."""

import threading
import time

import pytest

from celltide.core.threads import cores, made_ahead, parallel_map


def test_results_keep_their_order_also_when_work_spreads_work():
    found = parallel_map(lambda a: parallel_map(lambda b: 10 * a + b, range(3)), range(8))
    assert found == [[10 * a + b for b in range(3)] for a in range(8)]


def test_the_same_threads_serve_every_call():
    threads = set()
    for _ in range(20):
        threads.update(parallel_map(lambda _: threading.current_thread(), range(8)))
    assert len(threads) <= cores()


def test_after_a_failure_no_work_is_running_and_the_rest_is_dropped():
    begun, ended = [], []

    def work(number):
        if number == 0:
            raise ValueError("the first")
        begun.append(number)
        time.sleep(0.02)
        ended.append(number)

    with pytest.raises(ValueError, match="the first"):
        parallel_map(work, range(1000))
    assert sorted(begun) == sorted(ended) and len(ended) < 999


def test_only_one_item_is_made_ahead_and_its_failure_comes_in_its_turn():
    made = []

    def items():
        for number in range(5):
            made.append(number)
            yield number
        raise ValueError("the sixth")

    taken = []
    with pytest.raises(ValueError, match="the sixth"):
        for item in made_ahead(items()):
            assert len(made) <= item + 2
            taken.append(item)
    assert taken == [0, 1, 2, 3, 4]
