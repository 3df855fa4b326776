"""The kit and the conveyor of `lineament demo`. Each yields one line of text for each frame that it has shown."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator

from lineament.runtime.arrays import Grey
from lineament_daemon.client import Camera, Report, Subscription, switch_recipe, take
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.line_trial import station
from lineament_tools.simulation import conveyor, kits

_KIT = "gearbox"
_BELT_PARTS = 1000  # After this many parts, the belt starts again with others.


class LineDemo:
    """Shows simulated frames to a daemon with the files of `station.write_files`."""

    def __init__(self, daemon: LaunchedDaemon, camera: Camera, results: Subscription) -> None:
        self._daemon = daemon
        self._camera = camera
        self._results = results

    def kits(self) -> Iterator[str]:
        """Teach a kit, and then check good kits and kits with each kind of fault in turn."""
        self._camera.name = station.TRAY
        station.teach_kits(self._daemon, self._show)
        switch_recipe(_KIT, station.TRAY, self._daemon.control)
        faults = itertools.cycle(fault for each in kits.FAULTS[1:] for fault in (kits.FAULTS[0], each))
        for number, fault in enumerate(faults, 1):
            report = self._show(kits.kit(_KIT, fault, number).image)
            slots = " ".join(f"{slot.name}:{slot.fault or 'ok'}" for slot in report.slots or ())
            others = (
                [reason for reason in report.verdict.reasons if not reason.startswith("slot")] if report.verdict else []
            )
            verdict = "PASS" if report.verdict and report.verdict.passed else "FAIL"
            yield f"kit #{number}  {verdict}  slots {slots}  {'; '.join(others)}".rstrip()

    def conveyor(self) -> Iterator[str]:
        """Run a belt past two robots, each of which takes one part after each frame."""
        self._camera.name = station.BELT
        first_count = 0
        for seed in itertools.count():
            for frame in conveyor.SimulatedConveyor(conveyor.belt_parts(), _BELT_PARTS, seed).frames():
                encoder = (first_count + frame.counts) % conveyor.ENCODER_MODULUS
                report = self._show(frame.image, encoder)
                picks = "; ".join(filter(None, map(self._pick, station.REACHES_MM)))
                yield f"belt #{report.seq}  count {encoder}  {len(report.detections)} in view  {picks}".rstrip()
            first_count = encoder

    def _pick(self, robot: str) -> str | None:
        part = take(station.BELT, self._daemon.control, robot=robot)
        if not (part and part.world):
            return None
        return f"robot {robot} takes {part.model} ({part.world.x:.2f}, {part.world.y:.2f}) mm at count {part.encoder}"

    def _show(self, image: Grey, encoder: int | None = None) -> Report:
        self._camera.publish_frame(image, time_ns=time.time_ns(), encoder=encoder)
        return self._results.receive()
