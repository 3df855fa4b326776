"""Sets up the daemon's process, including all that must be set before NumPy and OpenCV are imported."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from lineament.errors import LineamentError
from lineament_daemon import allocator
from lineament_daemon.config.settings import Config

# The daemon spreads cameras over the cores itself, so these libraries' thread pools would only waste time.
_THREAD_COUNT_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
_GIL_SWITCH_INTERVAL_S = 0.0005  # Control or HTTP work keeps a search waiting for the GIL at most this long.


def run_daemon(load_config: Callable[[], Config]) -> NoReturn:
    """Serve until SIGTERM or SIGINT, and then end the process with exit code 0. A failure to start is raised."""
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: os._exit(0))  # Until the event loop takes over, there is nothing to close.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for variable in _THREAD_COUNT_VARIABLES:
        os.environ.setdefault(variable, "1")
    allocator.use_single_arena()
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    load_config()  # This reports a mistake in the configuration before the slow imports.

    import asyncio

    import structlog

    from lineament_daemon.monitoring.logs import flush_log, start_logging
    from lineament_daemon.service.service import serve

    start_logging()
    exit_code = 0
    try:
        asyncio.new_event_loop().run_until_complete(serve(load_config))
    except (LineamentError, OSError):
        raise
    except Exception:
        structlog.get_logger().exception("crashed")
        exit_code = 1
    finally:
        flush_log()
    os._exit(exit_code)  # A normal exit would wait for any thread that is compiling, teaching or hung.
