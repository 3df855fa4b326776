"""Running work in worker processes, with results in order and in bounded memory."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TypeVar

from lineament.errors import LineamentError
from lineament.runtime.parallel import CORES

Item = TypeVar("Item")
Value = TypeVar("Value")

_ITEMS_PER_BATCH = 16  # This many items are sent to a process at once.


def map_in_processes(function: Callable[[Item], Value], items: Iterable[Item]) -> Generator[Value]:
    """Apply a function to a stream of items in worker processes, and yield the values in order.

    Use it for work that holds the GIL. The processes take a second to start.
    """
    rest = iter(items)
    # The first item is done here, so that any kernels are compiled once and the processes find them cached.
    yield from map(function, islice(rest, 1 if CORES > 1 else None))
    batches = iter(lambda: list(islice(rest, _ITEMS_PER_BATCH)), [])
    with process_pool(CORES) as pool:
        for values in _map_in_order(pool, partial(_map_batch, function), batches):
            yield from values


def run_in_fresh_process(function: Callable[[], Value]) -> Value:
    """Run a function in a new process, so that its memory can be measured. Ctrl-C interrupts it there too."""
    earlier = set(multiprocessing.active_children())
    with process_pool(1) as pool:
        try:
            return pool.submit(_run_until_terminated, function).result()
        except KeyboardInterrupt:
            for child in set(multiprocessing.active_children()) - earlier:
                child.terminate()
            raise


def _run_until_terminated(function: Callable[[], Value]) -> Value:
    """Run a function, and let SIGTERM interrupt it like Ctrl-C, so that it stops any processes that it has started."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return function()


@contextmanager
def process_pool(count: int) -> Iterator[Executor]:
    """Provide a pool of new processes, and turn the death of one into a `LineamentError`."""
    try:
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _set_up_worker) as pool:
            try:
                yield pool
            finally:
                pool.shutdown(cancel_futures=True)
    except BrokenExecutor as error:
        raise LineamentError("a worker process was killed, perhaps because memory ran out") from error


def _map_in_order(pool: Executor, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
    """Yield the function's values in order, with only a few items under way at a time."""
    pending: deque[Future[Value]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > 2 * CORES:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _map_batch(function: Callable[[Item], Value], items: list[Item]) -> list[Value]:
    return [function(item) for item in items]


def _set_up_worker() -> None:
    """Keep a worker to one core, leave Ctrl-C to its parent, and make it exit even when the parent is killed."""
    os.environ.update(OPENCV_FOR_THREADS_NUM="1", OPENBLAS_NUM_THREADS="1")
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
