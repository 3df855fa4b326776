"""Logs to standard error: one JSON object per line, or plain text on a terminal.

A separate thread writes the lines, so that logging never delays a frame.
"""

from __future__ import annotations

import logging
import os
import queue
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import structlog
from structlog.typing import EventDict

MAX_LOGGED_MODELS = 20  # An event lists at most this many model names.
REPEAT_WINDOW_S = 10.0  # Repeats of an event are counted in windows of this length.
REPEATS_IN_WINDOW = 5  # Further repeats in the same window are suppressed.
_MAX_SUBJECTS = 1000  # The limiter starts afresh when it holds this many windows.
_MAX_WAITING_LINES = 1000  # Further lines are dropped while this many wait to be written.
_FLUSH_POLL_S = 0.005  # A flush checks this often whether all lines are written.
_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}  # These are syslog's priorities.

_lines: queue.Queue[str] = queue.Queue(_MAX_WAITING_LINES)


@dataclass
class _Window:
    """The start of a time window, and the number of repeats of one event in it."""

    opened: float
    events: int = 0


class RepeatLimiter:
    """A structlog processor that limits repeats of the same event about the same camera, endpoint or problem.

    The first event of the next window reports how many were suppressed.
    """

    def __init__(self) -> None:
        self._windows: dict[tuple[object, ...], _Window] = {}

    def __call__(self, logger: object, level: str, event: EventDict) -> EventDict:
        subject = tuple(event.get(key) for key in ("event", "camera", "endpoint", "problem"))
        now = time.monotonic()
        window = self._windows.get(subject)
        if window is None or now - window.opened > REPEAT_WINDOW_S:
            if window and window.events > REPEATS_IN_WINDOW:
                event["suppressed"] = window.events - REPEATS_IN_WINDOW
            if len(self._windows) >= _MAX_SUBJECTS:
                self._windows.clear()
            window = self._windows[subject] = _Window(now)
        window.events += 1
        if window.events > REPEATS_IN_WINDOW:
            raise structlog.DropEvent
        return event


def _stderr_is_journal() -> bool:
    """Return whether standard error is systemd's journal. The variable alone is inherited even after a redirection."""
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


class _QueueHandler(logging.Handler):
    """Puts formatted lines into the writing thread's queue, and drops them when the queue is full."""

    def __init__(self) -> None:
        super().__init__()
        self._to_journal = _stderr_is_journal()

    def emit(self, record: logging.LogRecord) -> None:
        # The journal takes the prefix as the line's priority, and strips it.
        priority = _PRIORITIES.get(record.levelname.lower(), _PRIORITIES["info"])
        prefix = f"<{priority}>" if self._to_journal else ""
        with suppress(queue.Full):
            _lines.put_nowait(f"{prefix}{self.format(record)}\n")


def _write_lines() -> None:
    """Write the queued lines to standard error, for ever."""
    while True:
        line = _lines.get()
        with suppress(OSError):  # A full disk or a closed pipe must not stop the daemon.
            os.write(sys.stderr.fileno(), line.encode(errors="replace"))
        _lines.task_done()


def start_logging() -> None:
    """Route this package's events, and those of the libraries under it, to standard error."""
    stdlib = structlog.stdlib
    processors = structlog.processors
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else processors.JSONRenderer()
    handler = _QueueHandler()
    handler.setFormatter(
        stdlib.ProcessorFormatter(
            processors=[
                processors.add_log_level,
                processors.TimeStamper("iso"),
                processors.format_exc_info,
                stdlib.ProcessorFormatter.remove_processors_meta,
                renderer,
            ]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    structlog.configure(
        processors=[stdlib.filter_by_level, RepeatLimiter(), stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=stdlib.LoggerFactory(),
        wrapper_class=stdlib.BoundLogger,
        cache_logger_on_first_use=True,
    )
    threading.excepthook = lambda failure: structlog.get_logger().error("thread died", exc_info=failure.exc_value)
    threading.Thread(target=_write_lines, daemon=True).start()


def set_log_level(level: str) -> None:
    logging.getLogger("lineament_daemon").setLevel(level.upper())


def flush_log(wait_s: float = 0.3) -> None:
    """Wait at most `wait_s` for the queued lines to be written."""
    deadline = time.monotonic() + wait_s
    while _lines.unfinished_tasks and time.monotonic() < deadline:
        time.sleep(_FLUSH_POLL_S)
