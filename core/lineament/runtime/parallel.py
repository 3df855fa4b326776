"""Running work on the idle cores, with one pool of threads for the whole process.

A caller never waits for a free thread: it runs any task that no thread has started yet. Tasks may therefore start
further tasks, and a busy pool only costs the speed-up.
"""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice, pairwise
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

MAX_CORES = 8  # With more cores than this, the thread that hands out the work is the bottleneck.
AVAILABLE_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CORES = min(AVAILABLE_CORES, MAX_CORES)

_one_core = threading.Event()


def use_one_core(enabled: bool = True) -> None:
    """Keep all further work on the thread that starts it, because other processes use the other cores."""
    if enabled:
        _one_core.set()
    else:
        _one_core.clear()


class Task(Generic[Value]):
    """Work that runs once, on whichever thread comes to it first. It is lighter than an executor's future."""

    def __init__(self, work: Callable[[], Value]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._error: Exception | None = None
        self.done = False

    def run(self, wait: bool = False) -> None:
        """Do the work, unless another thread has started it. With `wait`, return only when it is done."""
        if not self._lock.acquire(blocking=wait):
            return
        try:
            if not self.done:
                try:
                    self._value = self._work()
                except Exception as error:
                    self._error = error
                self.done = True
        finally:
            self._lock.release()

    def __call__(self) -> Value:
        """Return the work's value, or raise its exception. Any thread may ask, and as often as it likes."""
        self.run(wait=True)
        if self._error is not None:
            raise self._error
        return self._value


@cache
def _task_queue(process_id: int) -> SimpleQueue[weakref.ref[Task[Any]] | None]:
    """Start the pool and return its queue. Each process needs its own, because a fork inherits no threads.

    The queue holds weak references, so that a task that nobody wants any more is dropped with its memory.
    """
    queue: SimpleQueue[weakref.ref[Task[Any]] | None] = SimpleQueue()

    def serve() -> None:
        while reference := queue.get():
            if task := reference():
                task.run()
            del task
        queue.put(None)

    def stop() -> None:
        queue.put(None)
        for thread in threads:
            thread.join()

    threads = [threading.Thread(target=serve, name="lineament-search", daemon=True) for _ in range(CORES - 1)]
    for thread in threads:
        thread.start()
    atexit.register(stop)  # No thread may be inside a kernel while the interpreter shuts down.
    return queue


def start_task(work: Callable[[], Value], in_parallel: bool = True) -> Task[Value]:
    """Offer work to another core. Without `in_parallel`, it runs only when its value is asked for."""
    task = Task(work)
    if CORES > 1 and in_parallel and not _one_core.is_set():
        _task_queue(os.getpid()).put(weakref.ref(task))
    return task


def parallel_map(function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """Apply a function to a few items. The caller works from the first item, and the other cores from the last."""
    tasks = [start_task(partial(function, item)) for item in reversed(items[1:])]
    return [*map(function, items[:1]), *(task() for task in reversed(tasks))]


def map_in_threads(function: Callable[[Item], Value], items: Iterable[Item], ahead: int = 2 * CORES) -> Iterator[Value]:
    """Apply a function to a stream of items, in order. At most `ahead` items are under way, which bounds the memory."""
    tasks = (start_task(partial(function, item)) for item in items)
    pending = deque(islice(tasks, ahead))
    while pending:
        for task in pending:  # While another core runs the first task, the caller runs later ones.
            if pending[0].done:
                break
            task.run()
        yield pending.popleft()()
        pending.extend(islice(tasks, 1))


def split_range(length: int, count: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into `count` nearly equal (start, end) pairs, or into one if `count` is 0."""
    return list(pairwise(length * k // max(count, 1) for k in range(max(count, 1) + 1)))
