"""Set up a soak test and run its rounds."""

from __future__ import annotations

import itertools
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from lineament.library.library import Library
from lineament_tools import simulation
from lineament_tools.bench.daemon_rig import eventually
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.soak.faults import CONFIG, QUEUED_CAMERA, UNQUEUED_CAMERA, Faults
from lineament_tools.soak.rig import PART_PX, Feed, Rig
from lineament_tools.soak.summary import SoakSummary

FRAME_SIZE = (128, 96)  # Frames are small, because leaks grow with the number of frames and not with their size.
_TAUGHT_PARTS = 8  # This many parts are in the library.
_UNKNOWN_PARTS = 2  # This many more parts appear in the frames.
_SCENES = 200  # Each camera repeats this many scenes.
_FRAMES_PER_ROUND = 50_000  # Every fault happens once in this many frames.
_WARM_UP_FRAMES = 100  # This many frames are sent at a time until the worker processes have started.
_MIN_ROUNDS = 2  # Growth in memory can only be measured between rounds.
_FRAMES_IN_FLIGHT = {UNQUEUED_CAMERA: 1, QUEUED_CAMERA: 8}  # With this many unanswered frames, none is dropped.


def soak(frames: int, seed: int, flood_share: float) -> SoakSummary:
    """Send at least `frames` frames through a new daemon, `flood_share` of them in floods, and return the counts."""
    rounds = max(frames // _FRAMES_PER_ROUND, _MIN_ROUNDS)
    parts = simulation.parts(_TAUGHT_PARTS + _UNKNOWN_PARTS, seed, PART_PX)
    moving = list(itertools.islice(simulation.belt(parts, FRAME_SIZE, seed=seed, step_px=6), _SCENES))
    single = list(itertools.islice(_single_part_scenes(parts, seed), _SCENES))
    with tempfile.TemporaryDirectory(prefix="lineament-") as name:
        folder = Path(name)
        library = folder / "library"
        config = folder / "config.toml"
        second_endpoint = f"ipc://{folder}/second"
        config.write_text(CONFIG)
        with Library(library, create=True) as store:
            for part in parts[:_TAUGHT_PARTS]:
                store.teach(part.name, simulation.teach_picture(part))
            taught = frozenset(store.names())
        with LaunchedDaemon(library, folder, "--config", config, "--frames", second_endpoint) as daemon:
            feeds = [Feed(UNQUEUED_CAMERA, daemon.frames, moving), Feed(QUEUED_CAMERA, second_endpoint, single)]
            with (
                closing(Rig(daemon, feeds, taught)) as rig,
                closing(Faults(rig, library, config, round(flood_share * frames / rounds))) as faults,
            ):
                _run_rounds(rig, faults, frames, rounds, 1 - flood_share)
            rig.summary.exit_code = daemon.stop()
    return rig.summary


def _single_part_scenes(parts: list[simulation.Part], seed: int) -> Iterator[simulation.Scene]:
    """Yield scenes in which each part in turn is put down, lies still and is taken away."""
    for visit, part in enumerate(itertools.cycle(parts), seed * _SCENES):
        placed = simulation.separate([part], FRAME_SIZE, seed=visit).truth
        for exposure, shown in enumerate((placed, placed, placed, (), ())):
            yield simulation.scene_of(shown, FRAME_SIZE, seed=visit, exposure=exposure)


def _start_workers(rig: Rig) -> list[int]:
    """Stream frames until both cameras are searched in worker processes, and return their ids.

    A worker that started later would look like a leak.
    """

    def busy_workers() -> list[int]:
        rig.stream(_WARM_UP_FRAMES, _FRAMES_IN_FLIGHT)
        workers = [each["pid"] for each in rig.daemon.request("status")["worker_processes"] if each["frames"]]
        return workers if len(workers) == len(_FRAMES_IN_FLIGHT) else []

    return eventually(busy_workers) if rig.daemon.request("status")["workers"] > 1 else []


def _run_rounds(rig: Rig, faults: Faults, frames: int, rounds: int, paced_share: float) -> None:
    """Alternate faults with paced frames, and record the processes' memory and file handles after each round."""
    between_faults = int(paced_share * frames / rounds / len(faults.all)) + 1
    summary = rig.summary
    start = time.monotonic()
    processes = [Path(f"/proc/{pid}") for pid in (rig.daemon.process.pid, *_start_workers(rig))]
    with tqdm(total=frames, unit="frame", disable=None) as progress:
        for _ in range(rounds):
            for fault in faults.all:
                fault()
                rig.settle()
                summary.faults += 1
                rig.stream(max(between_faults, sum(_FRAMES_IN_FLIGHT.values())), _FRAMES_IN_FLIGHT)
                progress.update(summary.sent - progress.n)
            resident_pages = sum(int((process / "statm").read_text().split()[1]) for process in processes)
            summary.memory_mb.append(round(resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1))
            summary.handles.append(sum(len(list((process / "fd").iterdir())) for process in processes))
    summary.seconds = round(time.monotonic() - start, 1)
