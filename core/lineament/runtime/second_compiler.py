"""Compiling on two cores. Numba compiles one function at a time, so a second process fills the cache too."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from lineament.runtime import kernel_cache
from lineament.runtime.parallel import CORES

_COMMAND = (sys.executable, "-P", "-c", "import lineament.warm_up; lineament.warm_up.compile_later_stages()")


@contextmanager
def compiling_on_two_cores() -> Iterator[None]:
    """Start a second compiling process when Numba first compiles inside the block, and stop it when the block ends.

    If that process fails, this one compiles the rest itself.
    """
    processes: list[subprocess.Popen[bytes]] = []

    class Starter(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:  # Numba holds its compiler's lock here.
            if not processes and CORES > 1 and kernel_cache.writable():
                processes.append(subprocess.Popen(_COMMAND, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

        def on_end(self, _: object) -> None:
            pass

    try:
        with event.install_listener("numba:compile", Starter()):
            yield
    finally:
        for process in processes:
            process.kill()
            process.wait()
