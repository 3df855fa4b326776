"""Measure the time from a trigger to its pose with a fired camera, against that camera's own exposure and transfer.

    python -m lineament_tools.studies.fired_camera [TRIGGERS]

It needs the extra `genicam` and Aravis, and runs Aravis's simulated camera in a network namespace.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import msgpack
import numpy as np
import zmq

from lineament import Lesson, Library, PictureSource
from lineament.errors import LineamentError
from lineament.files.pictures import write_picture
from lineament_daemon.transport.sockets import connect, open_socket
from lineament_tools import simulation
from lineament_tools.bench.daemon_rig import eventually
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.simulation.gige_camera import (
    ADDRESS,
    NOMINAL_EXPOSURE_US,
    NetworkNamespace,
    network_namespace,
    simulated_camera,
)
from lineament_tools.terminal import console

SIZE = (1280, 1024)
MODELS = 100
PARTS = 6  # Each frame shows this many.
SCENES = 4  # The camera shows these in turn, so that no search can reuse the one before it.
_WARM_UP_TRIGGERS = 5
_PAUSE_S = 0.03  # This time passes between triggers.
# The camera's unit has no raw sockets either. With them, Aravis collects packets for a few milliseconds longer.
_WITHOUT_RAW_SOCKETS = ["setpriv", "--bounding-set=-net_raw", "--inh-caps=-net_raw"]
_BARE_CAMERA = "bare"  # With this argument, the module times the camera alone. It does so inside the namespace.


def _time_bare_camera() -> None:
    """For each line on standard input, fire the camera, and print the seconds until its frame is in memory."""
    from lineament_tools.sources.genicam_device import GenicamSettings, open_device

    settings = GenicamSettings(NOMINAL_EXPOSURE_US, region=(0, 0, *SIZE), trigger_source="Software")
    with open_device(ADDRESS, settings) as device:
        for _ in sys.stdin:
            start = time.perf_counter()
            device.fire()
            grab = device.grab(1.0)
            print(json.dumps(time.perf_counter() - start if grab and grab.pixels else None), flush=True)


def _series(trigger: Callable[[], float | None], change_scene: Callable[[int], None], count: int) -> list[float | None]:
    """Return the seconds that each trigger took, or None where it failed."""
    seconds = []
    for number in range(_WARM_UP_TRIGGERS + count):
        change_scene(number)
        time.sleep(_PAUSE_S)
        seconds.append(trigger())
    return seconds[_WARM_UP_TRIGGERS:]


def _bare_series(namespace: NetworkNamespace, change_scene: Callable[[int], None], count: int) -> list[float | None]:
    command = [sys.executable, "-m", "lineament_tools.studies.fired_camera", _BARE_CAMERA]
    with namespace.running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        requests, replies = process.stdin, process.stdout

        def trigger() -> float | None:
            print(file=requests, flush=True)
            seconds: float | None = json.loads(replies.readline())
            return seconds

        series = _series(trigger, change_scene, count)
        requests.close()
        process.wait()
    return series


def _daemon_series(
    namespace: NetworkNamespace, daemon: LaunchedDaemon, change_scene: Callable[[int], None], count: int
) -> list[float | None]:
    command = [sys.executable, "-m", "lineament_tools", "camera", f"genicam:{ADDRESS}", "--frames", daemon.frames]
    command += ["--trigger=software", f"--exposure-us={NOMINAL_EXPOSURE_US}", "--region=0,0,{},{}".format(*SIZE)]
    with namespace.running(command), open_socket(zmq.Context.instance(), zmq.REQ) as control:
        eventually(lambda: daemon.request("status")["cameras"])
        connect(control, daemon.control)

        def trigger() -> float | None:
            start = time.perf_counter()
            control.send(msgpack.packb({"op": "trigger", "timeout_ms": 5000}))
            reply = msgpack.unpackb(control.recv())
            seconds = time.perf_counter() - start
            return seconds if reply["ok"] and len(reply["result"]["detections"]) == PARTS else None

        return _series(trigger, change_scene, count)


def _summary(label: str, series: list[float | None]) -> tuple[list[str], float]:
    """Return a row of the table, and the median in milliseconds."""
    if not (milliseconds := [1000 * seconds for seconds in series if seconds is not None]):
        raise LineamentError(f"{label}: every trigger failed; is net.core.rmem_max as large as a frame?")
    median, slow = np.percentile(milliseconds, [50, 95])
    return [label, f"{median:.1f}", f"{slow:.1f}", str(len(series) - len(milliseconds))], median


def main(count: int) -> None:
    parts = simulation.parts(MODELS)
    with tempfile.TemporaryDirectory(prefix="lineament-") as name, network_namespace() as namespace:
        namespace.prefix += _WITHOUT_RAW_SOCKETS
        folder = Path(name)
        with Library(folder / "parts.db", create=True) as library:
            library.teach_all(Lesson(part.name, PictureSource.framed(simulation.teach_picture(part))) for part in parts)
        scenes = [folder / f"{seed}.png" for seed in range(SCENES)]
        for seed, path in enumerate(scenes):
            write_picture(path, simulation.separate(parts[seed * PARTS :][:PARTS], SIZE, seed=seed).image)
        with simulated_camera(namespace, scenes[0]) as camera, LaunchedDaemon(library.path, folder) as daemon:

            def change_scene(number: int) -> None:
                camera.show(scenes[number % SCENES])

            bare, bare_ms = _summary("exposure and transfer", _bare_series(namespace, change_scene, count))
            whole, whole_ms = _summary("trigger to pose", _daemon_series(namespace, daemon, change_scene, count))
    console.print_table(["", "median ms", "95% ms", "failed"], [bare, whole], "<>>>")
    print(f"Lineament adds {whole_ms - bare_ms:.1f} ms at the median.")


if __name__ == "__main__":
    if sys.argv[1:] == [_BARE_CAMERA]:
        _time_bare_camera()
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 200)
