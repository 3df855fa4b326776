"""Measure the frames a second that real daemons answer, against the numbers of cameras and of cores."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgpack
import tomli_w
import zmq

from lineament import LineamentError
from lineament.runtime.arrays import Grey
from lineament_daemon.client import Camera
from lineament_daemon.protocol import RESULT_PREFIX, Map
from lineament_daemon.transport.sockets import open_socket
from lineament_tools.bench.memory import memory_mb
from lineament_tools.bench.workload import Workload
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.output.study_report import ReportTable, TableCell
from lineament_tools.terminal import console

RESULT_TIMEOUT_S = 120  # A daemon that sends nothing for this long has failed.
WARM_UP_LIMIT_S = 60  # The measurement starts after this time even if a worker process has not joined in.
_WARM_UP_ROUND_S = 0.25
_HEADER = ("cores", "daemons", "cameras", "frames/s", "MB", "CPU ms", "own CPU ms")


def cameras_table(workload: Workload, defaults: Map, folder: Path, max_cameras: int, min_seconds: float) -> ReportTable:
    """Tabulate the frame rate of one daemon, and in the last row that of a daemon for each camera.

    `defaults` is the `[defaults]` table of the daemons' configuration.
    """
    images = [workload.read(file) for file in workload.sequence]
    config = folder / "bench.toml"
    config.write_text(tomli_w.dumps({"defaults": defaults, "limits": {"cameras": max_cameras, "message_mb": 1024}}))
    core_counts = _doublings(len(os.sched_getaffinity(0)))
    runs = [(cores, 1, _doublings(max_cameras)) for cores in core_counts]
    if max_cameras > 1:
        runs.append((core_counts[-1], max_cameras, [max_cameras]))
    rows: list[list[TableCell]] = []
    for cores, daemons, camera_counts in console.progress(runs, len(runs), "Cameras and cores", "runs"):
        with ExitStack() as stack:
            test = _LoadTest(stack, workload.library, config, images, (cores, daemons, max_cameras))
            rows += ([cores, daemons, count, *test.measure(count, min_seconds)] for count in camera_counts)
    return ReportTable("cameras", "Through the daemon, each camera waiting for its result", _HEADER, rows)


def _doublings(last: int) -> list[int]:
    """Return 1, 2, 4 and so on, ending with `last`."""
    return [*(2**power for power in range((last - 1).bit_length())), last]


class _LoadTest:
    """Daemons that are confined to some cores, with cameras that each send a frame when the last one is answered."""

    def __init__(
        self, stack: ExitStack, library: Path, config: Path, images: Sequence[Grey], counts: tuple[int, int, int]
    ) -> None:
        """Start the given numbers of cores, daemons and cameras. `stack` stops them again."""
        self._cores, daemons, cameras = counts
        endpoints = [f"ipc://{config.parent}/camera-{number}" for number in range(cameras)]
        self._cameras = [stack.enter_context(Camera(str(number), each)) for number, each in enumerate(endpoints)]
        self._frames = [itertools.cycle(_message_parts(images, first)) for first in range(cameras)]
        self._daemons = []
        for number in range(daemons):
            (folder := config.parent / f"daemon-{number}").mkdir(exist_ok=True)
            frames = (f"--frames={endpoint}" for endpoint in endpoints[number::daemons])
            with _confined_to(self._cores):
                self._daemons.append(stack.enter_context(LaunchedDaemon(library, folder, "--config", config, *frames)))
        self._results = zmq.Poller()
        for daemon in self._daemons:
            socket = stack.enter_context(open_socket(zmq.Context.instance(), zmq.SUB))
            socket.subscribe(b"")
            socket.connect(daemon.results)
            self._results.register(socket, zmq.POLLIN)
        for socket, _ in self._results.sockets:
            socket.poll(1000 * RESULT_TIMEOUT_S)  # After the first heartbeat, no result can be missed.
        for camera in self._cameras:
            camera.wait_for_daemon(RESULT_TIMEOUT_S)

    def measure(self, cameras: int, min_seconds: float) -> list[TableCell]:
        """Return the frames a second, the memory, and the CPU time of a frame in all and in the daemons themselves."""
        self._warm_up(cameras)
        own = [daemon.process.pid for daemon in self._daemons]
        groups = own + [worker["pid"] for worker in self._workers()], own
        before, start = [_cpu_s(group) for group in groups], time.perf_counter()
        frames = self._stream(cameras, min_seconds)
        rate = frames / (time.perf_counter() - start)
        cpu_ms = (1000 * (_cpu_s(group) - earlier) / frames for group, earlier in zip(groups, before, strict=True))
        return [rate, sum(memory_mb("Pss", pid) for pid in groups[0]), *cpu_ms]

    def _workers(self) -> list[Map]:
        return [worker for daemon in self._daemons for worker in daemon.request("status")["worker_processes"]]

    def _warm_up(self, cameras: int) -> None:
        """Send frames until each worker process that these cameras can keep busy has searched some."""
        at_once = min(cameras // len(self._daemons), self._cores)
        deadline = time.monotonic() + WARM_UP_LIMIT_S
        while time.monotonic() < deadline:
            self._stream(cameras, _WARM_UP_ROUND_S)
            if at_once == 1 or sum(worker["frames"] > 0 for worker in self._workers()) >= at_once:
                return

    def _stream(self, cameras: int, seconds: float) -> int:
        """Keep a frame of each camera under way for this time, and return how many frames were answered."""
        end = time.perf_counter() + seconds
        for number in range(cameras):
            self._send(number)
        for answered, result in enumerate(self._receive(), 1):
            if result["status"] != "ok":
                raise LineamentError(f"the daemon could not search a frame: {result['error']}")
            if time.perf_counter() < end:
                self._send(int(result["camera"]))
            elif not (cameras := cameras - 1):
                return answered
        raise LineamentError(f"the daemon sent nothing for {RESULT_TIMEOUT_S} s")

    def _receive(self) -> Iterator[Map]:
        """Yield the results of all daemons, until they all fall silent."""
        while ready := self._results.poll(1000 * RESULT_TIMEOUT_S):
            for socket, _ in ready:
                topic, data = socket.recv_multipart()
                if topic.startswith(RESULT_PREFIX):
                    yield msgpack.unpackb(data)

    def _send(self, number: int) -> None:
        self._cameras[number].publish_parts([str(number).encode(), *next(self._frames[number])])


def _message_parts(images: Sequence[Grey], first: int) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the header and the pixels of each image, starting with the one at index `first`."""
    for index in range(first, first + len(images)):
        image = images[index % len(images)]
        encoding = "bgr8" if image.ndim == 3 else "mono8"
        yield msgpack.packb({"encoding": encoding, "height": image.shape[0], "width": image.shape[1]}), image.data


@contextmanager
def _confined_to(cores: int) -> Iterator[None]:
    """Confine this thread, and so each process that it starts, to the first few cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _cpu_s(pids: Sequence[int]) -> float:
    """Return the user and system time that these processes have used."""
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")
