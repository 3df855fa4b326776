"""Measures the processor time that a recipe adds to a frame: `python -m lineament_tools.line_trial.overhead`.

The search itself is done once and left out, so that its own variation does not hide the difference. Each figure
includes turning the result into its message.
"""

from __future__ import annotations

import itertools
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import cv2

from lineament import EmptyScene, Job, Library, Result, Station
from lineament.layout import Anchor, Zone
from lineament.line.part_follower import Sample
from lineament.line.part_queue import PartQueue
from lineament.line.teaching import teach_marks, teach_slots
from lineament.runtime.arrays import Grey
from lineament.track.tracker import Tracker
from lineament_tools import simulation
from lineament_tools.line_trial import station as files
from lineament_tools.simulation import conveyor, kits

ROUNDS = 15  # The fastest of this many rounds counts.
CALLS = 50  # A round takes the mean of this many frames.
BELT_FRAMES = 200


class _FinishedSearch:
    """Stands in for a tracker, and returns the same search each time."""

    def __init__(self, result: Result) -> None:
        self._result = result

    def find(self, *_: object) -> Result:
        return self._result


def _fastest_ms(work: Callable[[], object], calls: int = CALLS) -> float:
    def one_round() -> float:
        start = time.thread_time()
        for _ in range(calls):
            work()
        return 1000 * (time.thread_time() - start) / calls

    return min(one_round() for _ in range(ROUNDS))


def _added_ms(station: Station, image: Grey, job: Job, empty_scene: EmptyScene | None = None) -> float:
    """Return how much longer a frame takes with a job than with none."""
    search = cast(Tracker, _FinishedSearch(station.recogniser.find(image)))
    find = partial(station.find, image, tracker=search)
    return _fastest_ms(lambda: find(job=job, empty_scene=empty_scene).as_map()) - _fastest_ms(lambda: find().as_map())


def _queue_ms(station: Station, *, with_encoder: bool) -> tuple[float, float]:
    """Return the queue's time for a frame of the conveyor, and the mean number of parts in one."""
    frames = itertools.islice(conveyor.SimulatedConveyor(conveyor.belt_parts(), 1000).frames(), BELT_FRAMES)
    tracker = Tracker()
    samples = [
        Sample(station.find(image, tracker=tracker), None, counts if with_encoder else None) for image, counts in frames
    ]

    def run() -> None:
        queue = PartQueue()
        for sample in samples:
            queue.update(sample, station.field_of_view(conveyor.FRAME_SIZE, None, Job()))

    return _fastest_ms(run, 1) / len(samples), sum(len(each.result.detections) for each in samples) / len(samples)


def _canny_ms() -> float:
    """Return the time of one Gaussian blur and one Canny pass over a frame of 1280×1024, on one thread."""
    cv2.setNumThreads(1)
    image = simulation.separate(simulation.parts(6), (1280, 1024)).image
    return _fastest_ms(lambda: cv2.Canny(cv2.GaussianBlur(image, (5, 5), 1.0), 40, 80, L2gradient=True), 5)


def main() -> None:
    print(f"one canny: {_canny_ms():.3f} ms")
    with tempfile.TemporaryDirectory(prefix="lineament-") as name:
        files.write_files(folder := Path(name))
        library = Library(folder / "parts.db")
        tray, belt = (library.station(folder / f"{camera}.json") for camera in (files.TRAY, files.BELT))
        tray = replace(tray, traits={})  # Inspection takes the same time with and without a recipe.

        good, empty = kits.kit("gearbox", as_taught=True).image, EmptyScene(kits.kit(None).image)
        kit = Job(anchor=Anchor(tuple(teach_marks(tray.work_plane, tray.find(good), [kits.FIDUCIAL.name] * 2))))
        kit = replace(kit, slots=tuple(teach_slots(tray.work_plane, kit, tray.find(good, job=kit, empty_scene=empty))))
        kit_ms = _added_ms(tray, kits.kit("gearbox", seed=1).image, kit, empty)
        print(f"kit of 4 slots, with 2 fiducials and an empty scene of 5 objects: {kit_ms:.3f} ms")

        image = conveyor.SimulatedConveyor(conveyor.belt_parts(), 100).picture(12_000)
        zones = tuple(Zone(str(left), (left, 0, 256, 256)) for left in (0, 256))
        feeder_ms = _added_ms(belt, image, Job(face="up", clearance="10mm", zones=zones))
        print(
            f"feeder with {len(belt.find(image).detections)} parts, 2 zones, a face and a clearance: {feeder_ms:.3f} ms"
        )
        for with_encoder in (True, False):
            queue_ms, parts = _queue_ms(belt, with_encoder=with_encoder)
            print(
                f"queue with {parts:.0f} parts in view, {'with' if with_encoder else 'no'} encoder: {queue_ms:.3f} ms"
            )


if __name__ == "__main__":
    main()
