"""A pool of workers on an existing Dask cluster. The workers need no shared file system."""

from __future__ import annotations

import logging
import shutil
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lineament.errors import LineamentError
from lineament.library.database import read_whole_file
from lineament.runtime.parallel import use_one_core
from lineament_tools.batch.workers import run_task
from lineament_tools.batch.workspace import Workspace
from lineament_tools.terminal import console

try:
    import distributed
except ImportError as error:
    raise LineamentError("--cluster needs Dask: install Lineament with its extra, '.[cluster]'") from error

CONNECT_TIMEOUT_S = 10  # The scheduler must answer within this time.
NO_WORKERS_TIMEOUT_S = 120.0  # A run fails when the cluster has had no worker for this long.
POLL_S = 2.0  # The workers are counted again after this time.


class _BatchFiles(distributed.WorkerPlugin):  # type: ignore[misc]
    """Carries a batch's files to each worker once, also to one that joins or restarts later."""

    def __init__(self, contents: dict[Path, bytes]) -> None:
        self._contents = contents
        self.release = version("lineament")

    def setup(self, worker: Any) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="lineament-", dir=worker.local_directory))
        copies = {path: self._folder / f"{number}-{path.name}" for number, path in enumerate(self._contents)}
        for path, copy in copies.items():
            copy.write_bytes(self._contents.pop(path))
        self.workspace = Workspace(copies)

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


class _CleanUp(distributed.SchedulerPlugin):  # type: ignore[misc]
    """Takes a batch's files off the cluster when its client has gone, even if that was killed."""

    def __init__(self, name: str, client_id: str) -> None:
        self.name, self._client_id = name, client_id

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client_id:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)
            scheduler.remove_plugin(self.name)


def _run_on_worker(name: str, task: bytes) -> bytes:
    """Run a task with the files of the named batch."""
    worker = distributed.get_worker()
    files = worker.plugins[name]
    if (release := version("lineament")) != files.release:
        raise LineamentError(f"the worker {worker.address} has Lineament {release}, and this is {files.release}")
    use_one_core()  # Dask already gives each of the worker's cores a task.
    return run_task(files.workspace, task)


class _ClusterPool:
    """The workers of a cluster. Dask runs a task again if its worker dies."""

    def __init__(self, client: Any, files: Sequence[Path]) -> None:
        self._client, self._files = client, files
        self._name: str | None = None
        self._threads = 0
        self._counted_at = -POLL_S

    def size(self) -> int:
        if time.monotonic() - self._counted_at >= POLL_S:
            with self._naming_failures():
                self._threads, self._counted_at = sum(self._client.nthreads().values()), time.monotonic()
        return max(self._threads, 1)

    def submit(self, task: bytes) -> Callable[[], bytes]:
        with self._naming_failures():
            if self._name is None:  # The files are read as late as this, so that they hold the models as relearnt.
                self._name = f"lineament-{uuid.uuid4().hex}"
                self._client.register_plugin(_CleanUp(self._name, self._client.id), name=self._name)
                contents = {path: read_whole_file(path) for path in self._files}
                self._client.register_plugin(_BatchFiles(contents), name=self._name)
            return partial(self._wait_for, self._client.submit(_run_on_worker, self._name, task, pure=False))

    def _wait_for(self, future: Any) -> bytes:
        """Return a task's outcome. Give up only when the cluster stays without workers."""
        without_workers_s = 0.0
        with self._naming_failures():
            while True:
                try:
                    return bytes(future.result(POLL_S))
                except TimeoutError:
                    without_workers_s = 0.0 if self._client.nthreads() else without_workers_s + POLL_S
                if without_workers_s >= NO_WORKERS_TIMEOUT_S:
                    raise LineamentError(f"the cluster has had no worker for {NO_WORKERS_TIMEOUT_S:g} s")
                if without_workers_s == POLL_S:
                    console.warn("the cluster has no worker: waiting for one")

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        """Turn the failures of a cluster into errors that name their cause."""
        try:
            yield
        except LineamentError:
            raise
        except distributed.KilledWorker as error:
            raise LineamentError("several workers died on the same pictures, perhaps as memory ran out") from error
        except ImportError as error:
            raise LineamentError(f"the scheduler and every worker need Lineament installed: {error}") from error
        except Exception as error:  # Dask reports a lost scheduler with several unrelated types.
            raise LineamentError(f"the cluster failed: {str(error) or repr(error)}") from error


@contextmanager
def cluster_pool(address: str, files: Sequence[Path]) -> Iterator[_ClusterPool]:
    """Connect to a Dask scheduler, and provide its workers."""
    for logger in ("distributed", "distributed.client"):  # A failure is reported once, as the command's error.
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")  # The pictures have to travel with their tasks.
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise LineamentError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    try:
        yield _ClusterPool(client, files)
    finally:
        client.close()
