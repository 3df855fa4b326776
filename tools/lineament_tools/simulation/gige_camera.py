"""Aravis's simulated GigE Vision camera, made to show a picture, in a network namespace of its own.

Discovery broadcasts on every interface, so the camera and its clients run where there is only a loopback interface.
"""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lineament.errors import LineamentError
from lineament.files.pictures import read_picture

ADDRESS = "127.0.0.1"
NOMINAL_EXPOSURE_US = 2000  # The picture has its own brightness at this exposure.
_TRIGGER_POLL_HZ = 500.0  # The simulator looks for a trigger this often. At higher rates it never sleeps.
_TRANSFER_S = 0.1  # The simulator exposes and sends a frame within this time.
_STOP_TIMEOUT_S = 15

# These are registers of the simulator, and their values.
_TRIGGER_SOURCE, _TRIGGER_COMMAND = 0x304, 0x30C
_SOFTWARE_SOURCE = 1

_DECLARATIONS = """
    void *arv_gv_fake_camera_new(const char *interface, const char *serial_number);
    void *arv_gv_fake_camera_get_fake_camera(void *server);
    void arv_fake_camera_set_fill_pattern(void *, void (*)(void *, void *, uint32_t, uint32_t, uint32_t), void *);
    void arv_fake_camera_set_trigger_frequency(void *camera, double hertz);
    int arv_fake_camera_write_register(void *camera, uint32_t address, uint32_t value);
    int arv_fake_camera_read_register(void *camera, uint32_t address, uint32_t *value);
    void *arv_buffer_get_data(void *buffer, size_t *size);
    void arv_buffer_set_timestamp(void *buffer, uint64_t nanoseconds);
"""


class NetworkNamespace:
    """Runs programs that can reach only each other, and sockets in the file system."""

    def __init__(self, holder_pid: int) -> None:
        self.prefix = ["nsenter", f"--target={holder_pid}", "--user", "--net", "--preserve-credentials"]

    @contextmanager
    def running(self, command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[str]]:
        """Yield a process in the namespace, and stop it afterwards. `options` are those of Popen."""
        with subprocess.Popen([*self.prefix, *map(str, command)], text=True, **options) as process:
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(_STOP_TIMEOUT_S)
                finally:
                    process.kill()


@contextmanager
def network_namespace() -> Iterator[NetworkNamespace]:
    """Yield a new namespace with only a loopback interface. It needs user namespaces, but no privileges."""
    script = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && echo ready && exec cat"
    command = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c", script]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as holder:
        if (line := holder.stdout.readline().strip() if holder.stdout else "") != "ready":
            raise LineamentError(f"cannot make a network namespace: {line}")
        yield NetworkNamespace(holder.pid)


class SimulatedCamera:
    """The handle of a running simulator."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def show(self, picture: Path) -> None:
        """Show this picture at the top left of the sensor from now on."""
        self._tell(f"show {picture}")

    def pulse(self) -> None:
        """Send a pulse to the trigger input, and wait until its frame has been sent."""
        self._tell("pulse")

    def lose_packets(self, share: float) -> None:
        """Drop this share of the frames' packets. The simulator never sends one again."""
        self._tell(f"lose {share}")

    def _tell(self, line: str) -> None:
        """Send a command, and wait until it has taken effect."""
        print(line, file=self._process.stdin, flush=True)
        if not (self._process.stdout and self._process.stdout.readline()):
            raise LineamentError("the simulated camera has stopped")


@contextmanager
def simulated_camera(namespace: NetworkNamespace, picture: Path) -> Iterator[SimulatedCamera]:
    """Yield a Mono8 camera at ADDRESS in the namespace."""
    command = [sys.executable, "-m", __name__]
    with namespace.running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        camera = SimulatedCamera(process)
        camera.show(picture)
        yield camera


def _wait_for_frame(camera: Any) -> None:
    """Wait until the simulator has taken its trigger and sent the frame. It would merge a pulse that came sooner."""
    from lineament_tools.sources.aravis import ffi, library

    pending = ffi.new("uint32_t *", 1)
    while pending[0]:
        time.sleep(1 / _TRIGGER_POLL_HZ)
        library().arv_fake_camera_read_register(camera, _TRIGGER_COMMAND, pending)
    time.sleep(_TRANSFER_S)


def _serve() -> None:
    """Run the simulator, and obey the commands on standard input until that closes."""
    from lineament_tools.sources.aravis import ffi, library

    ffi.cdef(_DECLARATIONS)
    aravis = library()
    picture = np.zeros((1, 1), np.uint8)
    started_ns = time.monotonic_ns()
    random = np.random.default_rng(0)

    def expose(buffer: Any, _: Any, exposure_us: int, gain: int, pixel_format: int) -> None:
        start_ns = time.monotonic_ns()
        aravis.arv_buffer_set_timestamp(buffer, start_ns - started_ns)  # A real camera counts from its power-up.
        region = ffi.new("int[4]")
        aravis.arv_buffer_get_image_region(buffer, region, region + 1, region + 2, region + 3)
        x, y, width, height = region
        memory = ffi.buffer(aravis.arv_buffer_get_data(buffer, ffi.NULL), width * height)
        frame = np.frombuffer(memory, np.uint8).reshape(height, width)  # type: ignore[call-overload]
        seen = picture[y : y + height, x : x + width]
        if seen.size:
            frame[: seen.shape[0], : seen.shape[1]] = cv2.convertScaleAbs(seen, alpha=exposure_us / NOMINAL_EXPOSURE_US)
        frame[0] ^= random.integers(0, 2, width, np.uint8)  # Without any noise, the camera would count as frozen.
        time.sleep(max(exposure_us / 1e6 - (time.monotonic_ns() - start_ns) / 1e9, 0))

    callback = ffi.callback("void(void *, void *, uint32_t, uint32_t, uint32_t)", expose)
    server = aravis.arv_gv_fake_camera_new(ADDRESS.encode(), b"SIM1")
    camera = aravis.arv_gv_fake_camera_get_fake_camera(server)
    aravis.arv_fake_camera_set_fill_pattern(camera, callback, ffi.NULL)
    aravis.arv_fake_camera_set_trigger_frequency(camera, _TRIGGER_POLL_HZ)
    for line in sys.stdin:
        command, _, argument = line.strip().partition(" ")
        if command == "show":
            picture = read_picture(argument)
        elif command == "lose":
            aravis.g_object_set(server, b"gvsp-lost-ratio", ffi.cast("double", float(argument)), ffi.NULL)
        elif command == "pulse":  # The simulator has no input, so its software trigger stands in for one.
            aravis.arv_fake_camera_write_register(camera, _TRIGGER_SOURCE, _SOFTWARE_SOURCE)
            aravis.arv_fake_camera_write_register(camera, _TRIGGER_COMMAND, 1)
            _wait_for_frame(camera)
        print("done", flush=True)
    aravis.g_object_unref(server)


if __name__ == "__main__":
    _serve()
