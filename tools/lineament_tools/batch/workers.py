"""Applying a function to many items in order: in this process, in one process for each core, or on a cluster."""

from __future__ import annotations

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from lineament.errors import LineamentError
from lineament.runtime.parallel import AVAILABLE_CORES, map_in_threads, use_one_core
from lineament.runtime.processes import process_pool
from lineament_tools.batch.workspace import Workspace

Item = TypeVar("Item")
Value = TypeVar("Value")

PROCESSES_WORTH_S = 8.0  # Work that takes less than this in one process is done before further ones would pay off.
MIN_TIMED_S = 0.5  # The time that the rest will take is estimated after this much work.
MAX_TASK_ITEMS = 8  # A task holds at most this many items.
TASK_BYTES = 4 << 20  # A task gets no further item once it is this large.
TASKS_PER_WORKER = 3  # This many tasks for each worker are under way, so that none waits for the next.
MAX_PENDING_BYTES = 2 << 30  # The tasks that are under way take no more memory than this.


class Pool(Protocol):
    """Other processes, which run tasks with `run_task`."""

    def size(self) -> int:
        """Return how many tasks can run at once."""

    def submit(self, task: bytes) -> Callable[[], bytes]:
        """Start a task, and return a function that waits for its outcome."""


class Workers:
    """A context manager that shares out a command's work. The values do not depend on who computes them."""

    def __init__(
        self, files: Sequence[Path], count: int | None = None, cluster: str | None = None, *, single_item: bool = False
    ) -> None:
        """The work reads `files` through its `Workspace`. `count` limits the processes on this machine.

        A `single_item` never leaves this process, so it need not wait for the index that other machines would build.
        """
        if count and cluster:
            raise LineamentError("--workers is for this machine, and a cluster has its own")
        self.workspace = Workspace(processes=True, exact_index=not single_item)
        self._files, self._count, self._address = files, count or AVAILABLE_CORES, cluster
        self._pool: Pool | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if self._address:
            from lineament_tools.batch.cluster import cluster_pool

            self._pool = self._stack.enter_context(cluster_pool(self._address, self._files))
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    def map(
        self, function: Callable[[Workspace, Item], Value], items: Iterable[Item], total: int | None
    ) -> Iterator[Value]:
        """Yield the function's value for each of about `total` items. The function and the items must be picklable."""
        rest, here = iter(items), partial(function, self.workspace)
        # The first item is done here. Mistakes then show early, and the others find the models learnt and compiled.
        yield from map(here, islice(rest, 1 if self._count > 1 or self._pool else None))
        done = 1
        if self._pool is None:
            for value in map_in_threads(here, _while_quick(rest, total), ahead=self._count):
                done += 1
                yield value
        for first in rest:
            if self._pool is None:
                self._pool = _LocalPool(self._stack.enter_context(process_pool(self._count)), self._count)
            per_task = ((total or 0) - done) // (TASKS_PER_WORKER * self._pool.size())
            tasks = _tasks(function, chain([first], rest), min(max(per_task, 1), MAX_TASK_ITEMS))
            yield from _values_in_order(self._pool, tasks)


def _while_quick(items: Iterator[Item], total: int | None) -> Iterator[Item]:
    """Yield items until the time that they take shows that processes would pay off for the rest."""
    start = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        spent_s = time.monotonic() - start
        remaining_s = spent_s if total is None else spent_s / done * (total - 1 - done)
        if spent_s >= MIN_TIMED_S and remaining_s >= PROCESSES_WORTH_S:
            return


def _tasks(function: object, items: Iterator[object], max_items: int) -> Iterator[bytes]:
    """Pack a function with a few items at a time."""
    while True:
        packed: list[bytes] = []
        for item in islice(items, max_items):
            packed.append(pickle.dumps(item))
            if sum(map(len, packed)) >= TASK_BYTES:
                break
        if not packed:
            return
        yield pickle.dumps((function, packed))


def run_task(workspace: Workspace, task: bytes) -> bytes:
    """Run a task in a worker, and return its values and the error that ended it, if any."""
    function, packed = pickle.loads(task)
    values = []
    try:
        for item in packed:
            values.append(function(workspace, pickle.loads(item)))
    except LineamentError as error:
        return pickle.dumps((values, error))
    return pickle.dumps((values, None))


def _values_in_order(pool: Pool, tasks: Iterable[bytes]) -> Iterator[Any]:
    """Yield the values of all tasks, with only a few tasks for each worker under way."""
    pending: deque[tuple[Callable[[], bytes], int]] = deque()

    def next_values() -> Iterator[Any]:
        values, error = pickle.loads(pending.popleft()[0]())
        yield from values
        if error:
            raise error

    for task in tasks:
        pending.append((pool.submit(task), len(task)))
        while len(pending) >= TASKS_PER_WORKER * pool.size() or sum(size for _, size in pending) > MAX_PENDING_BYTES:
            yield from next_values()
    while pending:
        yield from next_values()


class _LocalPool:
    """Worker processes on this machine. They read the command's own files."""

    def __init__(self, executor: Executor, count: int) -> None:
        self._executor, self._count = executor, count

    def size(self) -> int:
        return self._count

    def submit(self, task: bytes) -> Callable[[], bytes]:
        future: Future[bytes] = self._executor.submit(_run_in_process, task)
        return future.result


@cache
def _process_workspace() -> Workspace:
    return Workspace()


def _run_in_process(task: bytes) -> bytes:
    use_one_core()
    return run_task(_process_workspace(), task)
