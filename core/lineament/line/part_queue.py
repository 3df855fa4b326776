"""The queue that counts each physical part once, and hands it to at most one robot."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, get_args

from lineament.line.belt import Belt
from lineament.line.encoder import Encoder
from lineament.line.field_of_view import FieldOfView
from lineament.line.followed_part import FollowedPart, Outcome, PartVerdict, QueuedPart, part_verdict
from lineament.line.odometer import BeltPosition
from lineament.line.part_follower import LocatedFrame, PartFollower, Sample
from lineament.line.work_plane import LocatedPart
from lineament.records import Detection

MAX_WAITING = 4096  # When more parts wait beyond the picture, the oldest are missed.
MAX_REMEMBERED = 1024  # A belt may run backward past this many parts without any being counted again.
MAX_SAVED = 32  # This many of those parts are still known after a restart.
MAX_UPSTREAM_VIEW_RADII = 100.0  # A part that a reversal has taken farther upstream is forgotten.
MAX_UNSEEN_FRAMES = 30  # Without an encoder, a part that is out of sight for longer is no longer followed.
MAX_ABSENCES = 3  # Without an encoder, a part that is absent from this many frames leaves its place to a new one.
MIN_SIGHTINGS = 2  # A part that was never seen well is counted only if this many frames showed it.


class Counted(NamedTuple):
    """A part that has just been counted."""

    source: Any  # This comes from the frame that counted the part.
    part: Detection
    verdict: PartVerdict


class PartQueue:
    """One camera's parts. Each counted part is `waiting`, is `in_view` and not on offer, or has one outcome."""

    def __init__(self) -> None:
        self.verdicts: Counter[tuple[str, PartVerdict]] = Counter()  # The key holds the model's name.
        self.outcomes: Counter[Outcome] = Counter()
        self._follower = PartFollower(Belt(), Encoder())
        self._view: FieldOfView | None = None
        self._waiting: dict[FollowedPart, None] = {}  # These have left the picture, in this order, and are on offer.
        self._downstream: deque[FollowedPart] = deque(maxlen=MAX_REMEMBERED)  # A reversal may bring these back.

    @property
    def belt_is_ambiguous(self) -> bool:
        """Whether several movements of the belt fit the frames. No part is then counted or offered."""
        return self._follower.odometer.belt.ambiguous

    def belt_report(self) -> dict[str, Any] | None:
        """Return what is known of the belt, or None if the frames carry no encoder count."""
        odometer = self._follower.odometer
        if not (odometer.has_encoder and self._view):
            return None
        in_px, rectifier = odometer.belt.px_per_count, self._view.plane.optics.rectifier
        in_mm = rectifier.world_step(in_px) if in_px and rectifier else None
        state = "learnt" if odometer.belt.learnt else "ambiguous" if odometer.belt.ambiguous else "learning"
        return {"state": state, "px_per_count": _as_pair(in_px), "mm_per_count": _as_pair(in_mm)}

    def update(self, sample: Sample, view: FieldOfView) -> list[Counted]:
        """Take in a frame, and return the parts that were counted."""
        self._view = view
        return [counted for frame in self._follower.accept(sample, view) for counted in self._process(frame, view)]

    def take(self, robot: str | None = None, models: Collection[str] | None = None) -> QueuedPart | None:
        """Hand out the part that is farthest downstream within the robot's reach, or else the best."""
        if not (view := self._view):
            return None
        reach_px = view.robot_reaches_px.get(robot or "", view.default_reach_px)
        offers = [
            (distance, best.detection.score, index, part)
            for index, (part, best, distance) in enumerate(self._offers(view))
            if distance <= reach_px and (models is None or best.detection.model in models)
        ]
        if not offers:
            return None
        part = max(offers)[-1]
        taken = part.best
        self._set_outcome(part, "taken")
        return taken

    def withdraw(self) -> list[Counted]:
        """Offer nothing that was found so far. A part that is still in view is offered again when it is found again."""
        view = self._view
        counted = [each for frame in self._follower.release() for each in self._process(frame, view)] if view else []
        for part in list(self._waiting):
            self._set_outcome(part, "withdrawn")
        for part in self._follower.near:
            part.withdrawn = part.withdrawn or part.best is not None
            part.best, part.rejected = None, False
        return counted

    def totals(self) -> dict[str, int]:
        """Return how many of the counted parts are in each state."""
        waiting = sum(1 for _ in self._offers(self._view)) if self._view else 0
        undecided = sum(part.counted and not part.outcome for part in self._follower.near) + len(self._waiting)
        outcomes = {outcome: self.outcomes[outcome] for outcome in get_args(Outcome)}
        return {"waiting": waiting, "in_view": undecided - waiting, **outcomes}

    def _process(self, frame: LocatedFrame, view: FieldOfView) -> Iterator[Counted]:
        follower = self._follower
        follower.advance(frame)
        taken_models = self._forget_poses() if frame.encoder_jumped else set()
        if follower.odometer.reversing:
            self._bring_back(view)
        for part in follower.follow(frame, view):
            if not part.counted and (verdict := part_verdict(part.seen.detection)):
                yield self._count(part, verdict, frame)
            if part.seen.detection.model in taken_models:  # Across a jump, this may be the part that a robot has got.
                self._set_outcome(part, "lost")
                part.rejected = True
        if leaving := {part: None for part in follower.near if part.unseen_frames and self._has_left(part, view)}:
            follower.near = [part for part in follower.near if part not in leaving]
            for part in sorted(leaving, key=lambda each: -self._distance(each, view)):
                if not part.counted and part.sightings >= MIN_SIGHTINGS:
                    yield self._count(part, "unseen", frame)
                self._send_downstream(part)
        while self._waiting:
            oldest = next(iter(self._waiting))
            if len(self._waiting) <= MAX_WAITING and self._distance(oldest, view) <= view.reach_px:
                break
            self._set_outcome(oldest, "missed")

    def _forget_poses(self) -> set[str]:
        """Drop all poses, whose counts a jump of the encoder has made wrong. Return the taken parts' models in view."""
        for part in list(self._waiting):
            self._set_outcome(part, "lost")
        for part in self._follower.near:
            part.best = part.first_whole = None
        self._downstream.clear()
        return {part.seen.detection.model for part in self._follower.near if part.outcome == "taken"}

    def _distance(self, part: FollowedPart, view: FieldOfView) -> float:
        """Return how far downstream of the picture's centre a part is now."""
        return self._follower.odometer.along_belt(self._follower.place(part) - view.centre)

    def _offers(self, view: FieldOfView) -> Iterator[tuple[FollowedPart, QueuedPart, float]]:
        """Yield each part that is on offer, with its best sighting and its distance downstream."""
        odometer = self._follower.odometer
        if self.belt_is_ambiguous:
            return
        may_get_neighbours = view.needs_clearance and odometer.px_per_count is not None
        for part in (*self._waiting, *self._follower.near):
            if part.best and not part.outcome and not part.obscured:
                distance = self._distance(part, view)
                # Until it is halfway through the picture, a part may yet be seen better, or get a neighbour.
                early = distance < 0 and (may_get_neighbours or (odometer.moving and not part.best_is_whole))
                if distance > -view.radius and not early:
                    yield part, part.best, distance

    def _has_left(self, part: FollowedPart, view: FieldOfView) -> bool:
        """Return whether a part that the last frame lacks need no longer be expected in the picture."""
        if self._follower.odometer.px_per_count is None:
            return part.unseen_frames > MAX_UNSEEN_FRAMES or part.absences >= MAX_ABSENCES
        distance = self._distance(part, view)
        return not -MAX_UPSTREAM_VIEW_RADII * view.radius < distance < view.radius + part.seen.radius

    def _send_downstream(self, part: FollowedPart) -> None:
        odometer = self._follower.odometer
        was_carried_off = abs(odometer.shift_since(part.belt_position)) > part.seen.radius
        if part.best and not part.outcome and not part.obscured and was_carried_off:
            self._waiting[part] = None
        elif part.counted:
            self._set_outcome(part, "lost" if part.best else part.unpicked_outcome())
        if odometer.px_per_count is not None:
            self._downstream.append(part)

    def _bring_back(self, view: FieldOfView) -> None:
        """Expect the parts again that a belt which runs backward is returning to the picture."""
        returning = [part for part in self._downstream if self._distance(part, view) < view.radius + part.seen.radius]
        for part in returning:
            self._downstream.remove(part)
            self._waiting.pop(part, None)
        self._follower.near += returning

    def _count(self, part: FollowedPart, verdict: PartVerdict, frame: LocatedFrame) -> Counted:
        part.counted = True
        self.verdicts[part.seen.detection.model, verdict] += 1
        return Counted(frame.sample.source, part.seen.detection, verdict)

    def _set_outcome(self, part: FollowedPart, outcome: Outcome) -> None:
        """Give a counted part its outcome, unless it has one."""
        if part.counted and part.outcome is None:
            part.outcome = outcome
            self.outcomes[outcome] += 1
        part.best = None
        self._waiting.pop(part, None)

    def saved(self) -> dict[str, Any]:
        """Return, as JSON values, what a restart needs so that no part is counted or handed out again.

        Poses are not kept, so the parts that wait beyond the picture are saved as lost.
        """
        follower, odometer = self._follower, self._follower.odometer
        ahead = (odometer.px_per_count or 0j) * (follower.count - odometer.position.counts)
        known = [part for part in (*list(self._downstream)[-MAX_SAVED:], *follower.near) if part.counted]
        places = [follower.place(part) + ahead for part in known]
        return {
            "verdicts": [[*key, count] for key, count in self.verdicts.items()],
            "outcomes": dict(self.outcomes + Counter(lost=len(self._waiting))),
            "px_per_count": _as_pair(odometer.belt.px_per_count),
            "encoder": follower.encoder.last_raw,
            "parts": [
                [
                    part.seen.detection.model,
                    at.real,
                    at.imag,
                    part.seen.radius,
                    "lost" if part in self._waiting else part.outcome,
                ]
                for part, at in zip(known, places, strict=True)
            ],
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> PartQueue:
        """Return a queue that continues from what `saved` gave."""
        queue = cls()
        queue.verdicts.update({(str(model), verdict): int(count) for model, verdict, count in saved["verdicts"]})
        queue.outcomes.update({outcome: int(count) for outcome, count in saved["outcomes"].items()})
        guess = complex(*saved["px_per_count"]) if saved["px_per_count"] else None
        queue._follower = PartFollower(
            Belt(guess), Encoder(None if saved["encoder"] is None else int(saved["encoder"]))
        )
        for model, x, y, radius, outcome in saved["parts"]:
            detection = Detection(model, x, y, 0.0, 1.0, False, 0.0, 0, 0.0)
            seen = LocatedPart(detection, complex(x, y), complex(x, y), 1 + 0j, float(radius))
            part = FollowedPart(seen, BeltPosition(), unseen_frames=1, counted=True, outcome=outcome, withdrawn=True)
            queue._follower.near.append(part)
        return queue


def _as_pair(vector: complex | None) -> list[float] | None:
    return None if vector is None else [vector.real, vector.imag]
