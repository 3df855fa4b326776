"""One JSON object a line on standard error, or plain text for a terminal. Logging never holds up a frame."""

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

REPEAT_WINDOW_S = 10.0
REPEATS_IN_WINDOW = 5
_MAX_SUBJECTS = 1000
_MAX_WAITING_LINES = 1000
_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}  # syslog's

_lines: queue.Queue[str] = queue.Queue(_MAX_WAITING_LINES)


@dataclass
class _Window:
    opened: float
    events: int = 0


class RepeatLimiter:
    """Passes the first few of an event about one subject in each window. The next to pass counts the rest."""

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


class _Enqueue(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The journal takes the prefix as the line's priority, and strips it.
        prefix = f"<{_PRIORITIES.get(record.levelname.lower(), 6)}>" if "JOURNAL_STREAM" in os.environ else ""
        with suppress(queue.Full):
            _lines.put_nowait(f"{prefix}{self.format(record)}\n")


def _write_lines() -> None:
    while True:
        line = _lines.get()
        with suppress(OSError):  # a full disk or a closed pipe costs the log, not the station
            os.write(sys.stderr.fileno(), line.encode(errors="replace"))
        _lines.task_done()


def start_logging() -> None:
    """Route this package's events, and those of the libraries under it, to standard error."""
    stdlib, processors = structlog.stdlib, structlog.processors
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else processors.JSONRenderer()
    handler = _Enqueue()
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
    deadline = time.monotonic() + wait_s
    while _lines.unfinished_tasks and time.monotonic() < deadline:
        time.sleep(0.005)
