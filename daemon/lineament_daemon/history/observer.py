"""Makes a record of each trigger and each counted part. It runs on the daemon's busy threads, and so does little."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lineament import Traits
from lineament.records import Detection, Result
from lineament_daemon.config.history import RecordKind
from lineament_daemon.history.pictures import FailurePicture
from lineament_daemon.history.records import GaugeDefinition, Reading, Record, RecordVerdict, part_reasons
from lineament_daemon.history.writer import HistoryWriter
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.answers import Answer, AnsweredTrigger, CountedPart
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.protocol import is_camera_name

if TYPE_CHECKING:
    from lineament import Station


class HistoryObserver:
    """The callbacks through which the pipeline feeds the history."""

    def __init__(self, setup: ActiveSetup, cameras: Cameras, writer: HistoryWriter) -> None:
        self._setup = setup
        self._cameras = cameras
        self._writer = writer

    def observe_answer(self, answer: Answer) -> None:
        """Record a frame that a pulse has triggered, whether or not a request waits for it."""
        if answer.frame.trigger == "hardware":
            self._add_trigger(answer)

    def observe_trigger(self, trigger: AnsweredTrigger) -> None:
        """Record a trigger request, also one that has timed out."""
        if not is_camera_name(trigger.camera):
            return
        if (answer := trigger.answer) is None:
            self._add_error(trigger, trigger.error or "")
        elif trigger.controller and self._is_frozen(trigger.camera):  # The gateway has refused this old picture.
            self._add_error(trigger, f"camera {trigger.camera} repeats the same frame")
        else:
            self._add_trigger(answer, trigger.serial, replaces_unrequested=answer.frame.trigger == "hardware")

    def observe_part(self, counted: CountedPart) -> None:
        """Record a physical part. A failed one gets a picture of its surroundings."""
        answer, part = counted.answer, counted.part
        record = _new_record(answer, "part")
        station = self._setup.library.snapshot.loaded_station(record.camera)
        record.model, record.readings = part.model, tuple(_readings([part], station))
        record.verdict = None if counted.verdict == "unseen" else counted.verdict
        if record.verdict != "pass":
            record.reasons = part_reasons(part)
        picture = None
        if record.verdict == "fail" and answer.image is not None:
            picture = FailurePicture(answer.image, station, (part,), crop=True)
        self._writer.add(record, picture)

    def _add_trigger(self, answer: Answer, serial: str | None = None, *, replaces_unrequested: bool = False) -> None:
        record = _new_record(answer, "trigger")
        record.serial, record.replaces_unrequested = serial, replaces_unrequested
        station, result = self._setup.library.snapshot.loaded_station(record.camera), answer.result or Result()
        if answer.result is None:
            record.verdict, record.reasons = "error", (answer.message["error"],)
        else:
            record.verdict, record.reasons = _frame_verdict(result)
        models = {part.model for part in result.detections}
        record.model = models.pop() if len(models) == 1 else None
        record.readings = tuple(_readings(result.detections, station))
        picture = None
        if record.verdict in ("fail", "error") and answer.image is not None:
            picture = FailurePicture(answer.image, station, result.detections, result.unknown, result.slots or ())
        self._writer.add(record, picture)

    def _add_error(self, trigger: AnsweredTrigger, reason: str) -> None:
        record = Record(time.time_ns() // 10**6, "trigger", trigger.camera, None, trigger.recipe, trigger.serial)
        record.verdict, record.reasons = "error", (reason,)
        self._writer.add(record)

    def _is_frozen(self, name: str) -> bool:
        return any(camera.name == name and camera.state == "frozen" for camera in self._cameras.all())


def _new_record(answer: Answer, kind: RecordKind) -> Record:
    """Return a record that says only which frame it is about. Its time is ours, as a camera's clock may be wrong."""
    frame = answer.frame
    time_ms = int((time.time() - (time.monotonic() - frame.arrived)) * 1000)
    return Record(time_ms, kind, frame.camera or "", frame.seq, answer.message.get("recipe"))


def _frame_verdict(result: Result) -> tuple[RecordVerdict | None, tuple[str, ...]]:
    """Return a result's verdict and its reasons. If nothing is expected, its inspected parts decide."""
    if result.verdict:
        return "pass" if result.verdict.passed else "fail", result.verdict.reasons
    inspections = [(part, part.inspection.passed) for part in result.detections if part.inspection]
    if not inspections:
        return None, ()
    failed = [part for part, passed in inspections if not passed]
    return "fail" if failed else "pass", tuple(reason for part in failed for reason in part_reasons(part))


def _readings(parts: Sequence[Detection], station: Station | None) -> Iterator[Reading]:
    """Yield what the parts' gauges measured, with the limits that the station's models have."""
    for index, part in enumerate(parts):
        if not (part.inspection and part.inspection.gauges):
            continue
        gauges = Traits.from_json(station.traits.get(part.model, "{}")).gauges if station else ()
        limits = {gauge.name: (gauge.low, gauge.high) for gauge in gauges}
        for reading in part.inspection.gauges:
            gauge = GaugeDefinition(part.model, reading.name, reading.unit, *limits.get(reading.name, (None, None)))
            yield Reading(index, gauge, reading.value, reading.passed)
