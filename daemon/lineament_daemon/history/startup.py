"""Starts the history in the daemon, and adds its control operations."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from functools import partial

from lineament.errors import LineamentError
from lineament_daemon.config.history import HistoryConfig
from lineament_daemon.control.operations import Operations
from lineament_daemon.control.requests import Request
from lineament_daemon.history.observer import HistoryObserver
from lineament_daemon.history.queries import QUERIES, run_query
from lineament_daemon.history.writer import HistoryWriter
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.protocol import Map

_STOP_WAIT_S = 0.5  # When the daemon stops, it waits this long for the last records to be written.


async def _refuse(request: Request) -> Map:
    raise LineamentError("no history is kept: set history.file in the configuration")


@asynccontextmanager
async def keeping_history(
    config: HistoryConfig | None,
    setup: ActiveSetup,
    cameras: Cameras,
    operations: Operations,
    observers: AnswerObservers,
    faults: dict[str, str],
) -> AsyncIterator[None]:
    """Record triggers and parts, and answer queries, while the context is open. Without `config`, refuse queries."""
    if config is None:
        for op in QUERIES:
            operations.register(op, _refuse)
        yield
        return
    writer = await asyncio.to_thread(HistoryWriter, config, faults)
    observer = HistoryObserver(setup, cameras, writer)
    query_thread = ThreadPoolExecutor(1, "history queries")  # More threads could take every core from the searches.
    stopping = threading.Event()

    async def answer(op: str, request: Request) -> Map:
        reply = await asyncio.wrap_future(query_thread.submit(run_query, config.file, op, request, stopping))
        return reply | {"file": str(config.file), "lost": writer.lost} if op == "history_info" else reply

    for op in QUERIES:
        operations.register(op, partial(answer, op))
    writer.start()
    with ExitStack() as stack:
        stack.callback(writer.stop, _STOP_WAIT_S)
        stack.callback(query_thread.shutdown, wait=False, cancel_futures=True)
        stack.callback(stopping.set)
        if "trigger" in config.kinds:
            stack.enter_context(observers.registered(observer.observe_answer))
            stack.enter_context(observers.triggers.registered(observer.observe_trigger))
        if "part" in config.kinds:
            stack.enter_context(observers.parts.registered(observer.observe_part))
        yield
