"""Streams of work that are mapped in threads and in worker processes."""

import operator
import os
import select
import subprocess
import sys
import time

import pytest

from lineament import LineamentError
from lineament.runtime import processes
from lineament.runtime.parallel import map_in_threads
from lineament.runtime.processes import map_in_processes


@pytest.fixture(autouse=True)
def two_workers(monkeypatch):
    monkeypatch.setattr(processes, "CORES", 2)


def test_answers_keep_their_order_when_early_items_are_slow():
    assert list(map_in_threads(lambda k: time.sleep(0.01 * (k % 2 == 0)) or k, range(9))) == list(range(9))


@pytest.mark.parametrize("mapper", [map_in_threads, map_in_processes])
def test_it_reads_only_a_little_ahead(mapper):
    items = iter(range(10**9))
    answers = mapper(operator.neg, items)
    assert [next(answers) for _ in range(50)] == list(range(0, -50, -1))
    answers.close()
    assert next(items) < 200


@pytest.mark.parametrize("mapper", [map_in_threads, map_in_processes])
def test_a_failure_reaches_the_caller(mapper):
    with pytest.raises(ValueError, match="x"):
        list(mapper(int, ["1", "2", "x"]))


class Fatal:
    def __reduce__(self):
        return os._exit, (1,)


def test_a_worker_that_dies_is_a_clear_error():
    with pytest.raises(LineamentError, match="worker process"):
        list(map_in_processes(id, [0, Fatal()]))


def test_workers_end_when_their_parent_is_killed():
    script = """if True:
        import itertools
        from lineament.runtime import processes
        processes.CORES = 2
        for answer in processes.map_in_processes(abs, itertools.count()):
            if answer == 100:
                print(flush=True)
    """
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"\n"
        parent.kill()
        # The workers share the pipe, so it closes only when the last has ended.
        assert select.select([parent.stdout], [], [], 30)[0]
        assert parent.stdout.read() == b""
