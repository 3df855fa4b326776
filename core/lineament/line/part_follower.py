"""Follows each physical part from frame to frame, by the belt's encoder where there is one and otherwise by track."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lineament.line.association import Matches, match_by_place, match_by_track
from lineament.line.belt import SAME_PLACE_PX, Belt, tolerance_px
from lineament.line.encoder import Encoder
from lineament.line.encoder_check import Evidence, evidence_of, has_jumped
from lineament.line.field_of_view import FieldOfView
from lineament.line.followed_part import FollowedPart, QueuedPart
from lineament.line.odometer import Odometer
from lineament.line.work_plane import LocatedPart
from lineament.records import Result

MAX_HELD_FRAMES = 32  # While the belt is being learnt, at most this many frames wait.
MAX_FRAMES_WITHOUT_ENCODER = 30  # Frames that lack the encoder's count are skipped, until this many came in a row.
MIN_ABSENCES = 2  # A part that is absent from this many frames was removed. One frame may just have missed it.
MAX_SLIP_RADII = 1.5  # A part that keeps its track may have slipped or rolled this far on the belt.


class Sample(NamedTuple):
    """What the queue needs of one frame."""

    result: Result
    time_ns: int | None = None
    encoder: int | None = None
    arrived: float = 0.0
    skipped: int = 0  # This many frames were dropped since the last one.
    source: Any = None  # The caller gets this back with each part that the frame counts.


class LocatedFrame(NamedTuple):
    """A frame with its parts located, and its encoder count unwrapped."""

    sample: Sample
    parts: Sequence[LocatedPart]
    counts: int
    encoder_jumped: bool = False  # The count is then only a guess.


class PartFollower:
    """Holds the parts that are in or near the picture."""

    def __init__(self, belt: Belt, encoder: Encoder) -> None:
        self.odometer = Odometer(belt)
        self.encoder = encoder
        self.near: list[FollowedPart] = []
        self.count = 0  # This is the newest frame's count, which is ahead of the odometer while frames are held.
        self._held: deque[LocatedFrame] = deque()
        self._may_hold = True
        self._last_step = 0
        self._frames_without_encoder = 0

    def place(self, part: FollowedPart) -> complex:
        """Return where a part's centre is now."""
        return part.seen.centre + self.odometer.shift_since(part.belt_position)

    def accept(self, sample: Sample, view: FieldOfView) -> Iterator[LocatedFrame]:
        """Take in a frame, and yield the frames that can be followed now. Call `follow` on each before the next.

        While the belt is being learnt, frames are held back, because a wrong guess would count a part twice.
        """
        parts = [view.plane.locate_reported(each) for each in sample.result.detections if each.withheld != "anchor"]
        belt, odometer = self.odometer.belt, self.odometer
        if sample.encoder is None:
            self._frames_without_encoder += 1
            if not odometer.has_encoder or self._frames_without_encoder > MAX_FRAMES_WITHOUT_ENCODER:
                yield from self.release()
                odometer.has_encoder = belt.ambiguous = False
                yield LocatedFrame(sample, parts, self.count)
            return
        self._frames_without_encoder = 0
        odometer.has_encoder = True
        if view.px_per_count:
            belt.px_per_count, belt.learnt, belt.ambiguous = view.px_per_count, True, False
        frame = self._unwrap_count(sample, sample.encoder, parts, view)
        if frame.encoder_jumped:  # This cannot wait, or a robot could get a part with a count from before the jump.
            yield from self.release()
            yield frame
            belt.restart_learning()  # The encoder or the camera may have been changed.
            return
        if not belt.learnt:
            belt.learn(frame.counts, parts, view)
        self._held.append(frame)
        if belt.ambiguous:
            if len(self._held) > MAX_HELD_FRAMES:
                self._held.popleft()
            return
        self._may_hold = belt.learnt or (self._may_hold and len(self._held) <= MAX_HELD_FRAMES)
        has_moved = len(self._held) > 1 or frame.counts != odometer.position.counts
        if belt.learnt or not (self._may_hold and self.near and has_moved):
            yield from self.release()

    def release(self) -> list[LocatedFrame]:
        """Return the held frames, and hold them no longer. Those of an ambiguous belt cannot be followed."""
        held = [] if self.odometer.belt.ambiguous else list(self._held)
        self._held.clear()
        return held

    def _unwrap_count(self, sample: Sample, raw: int, parts: Sequence[LocatedPart], view: FieldOfView) -> LocatedFrame:
        """Return a frame with its unwrapped count. Across a jump, the belt is assumed to keep its speed."""
        counts = self.encoder.step_to(raw, view.encoder_modulus)
        evidence = Evidence.NONE
        if self.odometer.belt.learnt:
            shift = (self.odometer.px_per_count or 0j) * counts
            evidence = evidence_of(self.near, shift, parts, view)
        jumped = has_jumped(self.encoder, counts, self.odometer, evidence, view)
        if jumped:
            counts = self._last_step
        elif evidence is Evidence.UNEXPLAINED and not view.px_per_count:
            self.odometer.belt.restart_learning()
        self.encoder.record_step(counts)
        self._last_step = counts
        self.count += counts
        return LocatedFrame(sample, parts, self.count, jumped)

    def advance(self, frame: LocatedFrame) -> None:
        """Move the belt on to a frame."""
        shifts = []
        if self.odometer.px_per_count is None:
            before = {each.seen.detection.track: each.seen.centre for each in self.near if not each.unseen_frames}
            before.pop(None, None)
            shifts = [part.centre - before[track] for part in frame.parts if (track := part.detection.track) in before]
        self.odometer.advance(frame.counts, shifts, 1 + frame.sample.skipped)

    def follow(self, frame: LocatedFrame, view: FieldOfView) -> list[FollowedPart]:
        """Update the parts with the frame that the belt was advanced to, and return the part of each detection."""
        predicted = {each: self.place(each) for each in self.near}
        matches = self._match(frame, predicted, view)
        for index, part in enumerate(frame.parts):
            if index not in matches:
                matches[index] = FollowedPart(part, self.odometer.position)
                self.near.append(matches[index])
            self._record_sighting(matches[index], part, predicted.pop(matches[index], part.centre), frame, view)
        result = frame.sample.result
        for unseen, place in predicted.items():
            unseen.unseen_frames += 1
            if view.should_report(place, unseen.seen.radius):
                unseen.obscured = True
                unseen.absences += result.complete and not view.is_hidden(place, result.unknown)
            elif unseen.absences < MIN_ABSENCES:
                unseen.obscured = False
        return [matches[index] for index in range(len(frame.parts))]

    def _match(self, frame: LocatedFrame, predicted: dict[FollowedPart, complex], view: FieldOfView) -> Matches:
        matches: Matches = {}
        parts, near = frame.parts, self.near
        if self.odometer.px_per_count is None or frame.encoder_jumped:
            match_by_track(matches, parts, near)
            match_by_place(matches, parts, predicted, may_rename=False)
            return matches
        # Tracks can confuse identical parts at a regular pitch, so the belt's prediction comes first.
        match_by_track(matches, parts, near, lambda part, each: abs(part.centre - predicted[each]) < SAME_PLACE_PX)
        if len(matches) < len(parts):
            match_by_place(matches, parts, predicted, may_rename=True)

            def has_slipped(part: LocatedPart, earlier: FollowedPart) -> bool:
                is_close = abs(part.centre - predicted[earlier]) < MAX_SLIP_RADII * part.radius
                return is_close and not earlier.unseen_frames

            match_by_track(matches, parts, near, has_slipped)
        return matches

    def _record_sighting(
        self, followed: FollowedPart, part: LocatedPart, predicted: complex, frame: LocatedFrame, view: FieldOfView
    ) -> None:
        whole = view.holds_whole(part.centre, part.radius)
        on_encoded_belt = self.odometer.px_per_count is not None
        slipped = abs(part.centre - predicted) > tolerance_px(predicted - followed.seen.centre)
        if slipped and (whole or not on_encoded_belt):
            followed.best = followed.first_whole = None  # Earlier poses no longer say where the part is.
        if whole and on_encoded_belt:
            centre, count = followed.first_whole = followed.first_whole or (part.centre, frame.counts)
            if not view.px_per_count:
                self.odometer.belt.refine(frame.counts - count, part.centre - centre)
        followed.seen, followed.belt_position = part, self.odometer.position
        followed.sightings += 1
        followed.unseen_frames = followed.absences = 0
        followed.obscured = False
        if followed.outcome is None:
            sample = frame.sample
            sighting = QueuedPart(part.detection, sample.time_ns, sample.encoder, sample.arrived)
            followed.keep_if_best(sighting, whole=whole, on_encoded_belt=on_encoded_belt)
