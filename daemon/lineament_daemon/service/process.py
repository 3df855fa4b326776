"""Makes this process the daemon. What must be settled before NumPy and OpenCV are imported is settled here."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from lineament.errors import LineamentError
from lineament_daemon.config.settings import Config
from lineament_daemon.service import allocator

# The daemon spreads cameras over the cores itself. These libraries' own pools would spin beside it.
_THREAD_POOLS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
_GIL_TURN_S = 0.0005  # the longest that control or HTTP work keeps a search waiting for the interpreter


def run_daemon(load_config: Callable[[], Config]) -> NoReturn:
    """Serve until told to stop, then end the process with 0. A failure to start is raised."""
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: os._exit(0))  # until the event loop takes over, there is nothing to close
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for pool in _THREAD_POOLS:
        os.environ.setdefault(pool, "1")
    allocator.share_between_threads()
    sys.setswitchinterval(_GIL_TURN_S)
    load_config()  # a mistake is reported before the slow imports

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
    os._exit(exit_code)  # an orderly exit would wait for a thread that is compiling, teaching or hung
