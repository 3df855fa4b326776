"""Runs the real daemon as a child process, on private endpoints."""

from __future__ import annotations

import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from lineament.errors import LineamentError
from lineament_daemon.client import NoAnswer, request
from lineament_daemon.protocol import Map

START_TIMEOUT_S = 300  # The daemon must answer within this time. Its first start compiles the kernels.
_STOP_TIMEOUT_S = 5  # A daemon that has not exited this long after SIGTERM is killed.


def free_port() -> int:
    """Return a TCP port on the loopback interface that is free at the moment."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class LaunchedDaemon:
    """A context manager that runs `lineament serve` with further `arguments`. Its sockets and log lie in `folder`."""

    def __init__(self, library: Path, folder: Path, *arguments: str | Path, env: Mapping[str, str] | None = None):
        self.frames = f"ipc://{folder}/frames"
        self.results = f"ipc://{folder}/results"
        self.control = f"ipc://{folder}/control"
        self.log = folder / "log"
        endpoints = ["--frames", self.frames, "--results", self.results, "--control", self.control]
        self.command = [sys.executable, "-m", "lineament_tools", "serve", "--library", str(library), *endpoints]
        self.command += map(str, arguments)
        self._env = env

    def __enter__(self) -> Self:
        self.start()
        try:
            self.wait_until_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *failure: object) -> None:
        self.stop()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=self._env)

    def wait_until_ready(self) -> None:
        """Wait until the daemon answers. If it exits or times out, raise an error with its last log line."""
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(NoAnswer):
                self.request("status", timeout_s=0.25)
                return
        last_line = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise LineamentError(f"the daemon did not start: {last_line.removeprefix('lineament: ')}")

    def request(self, op: str, **fields: Any) -> Map:
        """Send a request to the control socket, and return the reply."""
        return request(op, self.control, **fields)

    def stop(self) -> int:
        """Stop the daemon, and return its exit code."""
        self.process.terminate()
        try:
            return self.process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()
