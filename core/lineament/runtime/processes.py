"""Work on every core, in order and in bounded memory."""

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
Answer = TypeVar("Answer")

_ITEMS_PER_PARCEL = 16  # sent to a process at once


def map_in_processes(function: Callable[[Item], Answer], items: Iterable[Item]) -> Generator[Answer]:
    """Like `mapped`, for work that holds the interpreter's lock. The processes take a second to start."""
    rest = iter(items)
    # The first is done here, so that any kernels are compiled once and the processes find them cached.
    yield from map(function, islice(rest, 1 if CORES > 1 else None))
    parcels = iter(lambda: list(islice(rest, _ITEMS_PER_PARCEL)), [])
    with _processes(CORES) as pool:
        for answers in _in_order(pool, partial(_each, function), parcels):
            yield from answers


def run_in_fresh_process(function: Callable[[], Answer]) -> Answer:
    """For work whose memory is to be measured. An interrupt does not wait for it."""
    earlier = set(multiprocessing.active_children())
    with _processes(1) as pool:
        try:
            return pool.submit(function).result()
        except KeyboardInterrupt:
            for child in set(multiprocessing.active_children()) - earlier:
                child.terminate()
            raise


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    try:
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _serve_parent) as pool:
            yield pool
    except BrokenExecutor as error:
        raise LineamentError("a worker process was killed, perhaps for want of memory") from error


def _in_order(pool: Executor, function: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    pending: deque[Future[Answer]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * CORES:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _each(function: Callable[[Item], Answer], items: list[Item]) -> list[Answer]:
    return [function(item) for item in items]


def _serve_parent() -> None:
    """Keep to one core, leave Ctrl-C to the parent, and end with it even when it is killed."""
    os.environ.update(OPENCV_FOR_THREADS_NUM="1", OPENBLAS_NUM_THREADS="1")
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
