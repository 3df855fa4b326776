"""Time a daemon's start with a large library, and the adding of one model to it.

    python -m lineament_tools.studies.large_library FILE [MODELS]

It fills FILE if that does not exist. To save time, it learns 1,000 built-in parts and stores each under many names.
"""

from __future__ import annotations

import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lineament import Lesson, Library, PictureSource
from lineament.library.derivation import Rows, derive
from lineament.library.store import Store
from lineament.runtime.arrays import Grey
from lineament_daemon.client import Camera, Subscription, subscribe
from lineament_tools import simulation
from lineament_tools.bench.memory import memory_mb
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.terminal import console

DISTINCT_PARTS = 1000
RUNS = 5
SETTLING_S = 3.0  # After a start, the daemon has read its whole index within this time.
RESULT_WAIT_S = 0.02  # A frame is sent again when it has no result after this time.
NEW_NAME = "new part"


def fill(path: Path, count: int) -> None:
    """Write the library and its index file."""

    def learnt(number: int) -> Rows:
        picture = simulation.teach_picture(simulation.part(number))
        source = Lesson("part", PictureSource.framed(picture)).packed()
        return source, derive(source)

    distinct = [learnt(number) for number in range(min(count, DISTINCT_PARTS))]
    copies = zip(range(count), itertools.cycle(distinct))
    rows = ((source._replace(name=f"part-{number}"), derived) for number, (source, derived) in copies)
    Store(path, create=True).add(rows, replace=False)
    Library(path).store_index()


def _wait_for_result(camera: Camera, results: Subscription, image: Grey, model: str | None = None) -> None:
    """Send a frame until a result comes, or one that names the model."""
    while True:
        camera.publish_frame(image)
        result = results.poll(RESULT_WAIT_S)
        if result and (model is None or any(part["model"] == model for part in result["detections"])):
            return


def measure(path: Path, folder: Path) -> dict[str, float]:
    """Start a daemon, and add a part to its library in each of two ways."""
    part, library = simulation.part(DISTINCT_PARTS + 1), Library(path)
    picture, scene = simulation.teach_picture(part), simulation.separate([part], seed=1).image
    daemon = LaunchedDaemon(path, folder)
    ways: dict[str, Callable[[], object]] = {
        "the control socket": partial(daemon.request, "teach", name=NEW_NAME, camera="left", timeout_s=60),
        "another program": partial(library.teach, NEW_NAME, picture),
    }
    with subscribe(daemon.results) as results, Camera("left", daemon.frames) as camera:
        start = time.monotonic()
        with daemon:
            _wait_for_result(camera, results, scene)
            figures = {"launch to first result, s": time.monotonic() - start}
            time.sleep(SETTLING_S)
            pid = daemon.process.pid
            figures["own memory, MB"] = memory_mb("RssAnon", pid)
            figures["shared memory, MB"] = memory_mb("RssFile", pid)
            for way, teach in ways.items():
                while results.poll(RESULT_WAIT_S):
                    pass
                _wait_for_result(camera, results, picture)
                Path(f"/proc/{pid}/clear_refs").write_text("5")  # This resets the peak.
                before_mb, start = memory_mb("VmRSS", pid), time.monotonic()
                teach()
                _wait_for_result(camera, results, scene, NEW_NAME)
                figures[f"teaching through {way}, until found, s"] = time.monotonic() - start
                figures[f"teaching through {way}, further MB at the peak"] = memory_mb("VmHWM", pid) - before_mb
                daemon.request("remove", models=[NEW_NAME], timeout_s=60)
    return figures


def main(path: Path, count: int) -> None:
    if not path.exists():
        fill(path, count)
    with tempfile.TemporaryDirectory(prefix="lineament-") as folder:
        runs = [measure(path, Path(folder)) for _ in range(RUNS)]
    values = {name: [run[name] for run in runs] for name in runs[0]}
    rows = [(name, f"{statistics.median(own):.2f}", f"{max(own):.2f}") for name, own in values.items()]
    console.print_table((f"{len(Library(path).names()):,} models", "median", "maximum"), rows, "<>>")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 100_000)
