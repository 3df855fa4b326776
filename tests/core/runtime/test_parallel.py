"""Work that is offered to other cores."""

import threading
import weakref

import numpy as np
import pytest

from lineament.runtime.parallel import parallel_map, start_task


def test_work_is_done_once_whoever_asks():
    calls = []
    answer = start_task(lambda: calls.append(1) or len(calls))
    assert parallel_map(lambda _: answer(), range(8)) == [1] * 8


def test_an_error_reaches_whoever_wants_the_answer():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda number: 1 / number, [2, 1, 0])


def test_work_that_waits_for_a_busy_core_holds_no_memory_once_it_is_unwanted():
    gate, frame = threading.Event(), np.zeros(9)
    busy, alive = [start_task(gate.wait) for _ in range(8)], weakref.ref(frame)
    start_task(frame.sum)
    del frame
    freed = alive() is None
    gate.set()
    assert freed
    assert all(answer() for answer in busy)


def test_work_that_fails_on_another_core_runs_once_and_raises_for_everyone_who_asks():
    calls = []
    task = start_task(lambda: calls.append(1) or 1 / 0)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            task()
    assert calls == [1]
