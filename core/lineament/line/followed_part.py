"""One physical part over all the frames that show it, and the sighting that a robot should get."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from lineament.line.belt import MIN_SHIFT_PX
from lineament.line.odometer import BeltPosition
from lineament.line.work_plane import LocatedPart
from lineament.picking.order import is_certain_and_whole, pickable
from lineament.records import Detection

PartVerdict = Literal["pass", "fail", "unseen"]
Outcome = Literal["taken", "missed", "rejected", "lost", "withdrawn"]


class QueuedPart(NamedTuple):
    """A part as a robot gets it: its best sighting, with the time and the encoder count of that frame."""

    detection: Detection
    time_ns: int | None
    encoder: int | None
    arrived: float = 0.0  # This is when that frame arrived, by the caller's clock.


@dataclass(slots=True, eq=False)
class FollowedPart:
    """The queue's record of one part."""

    seen: LocatedPart  # This is the last sighting.
    belt_position: BeltPosition  # The belt stood here at the last sighting.
    sightings: int = 0
    unseen_frames: int = 0  # This many frames have passed since the last sighting.
    absences: int = 0  # So many of those should have shown the part, and showed nothing in its place.
    obscured: bool = False  # The last frame should have shown the part, and did not.
    first_whole: tuple[complex, int] | None = None  # These are the centre and the count of its first whole sighting.
    best: QueuedPart | None = None
    best_is_whole: bool = False
    was_pickable: bool = False
    rejected: bool = False  # A fault was seen that a later frame may no longer show, so the part is never offered.
    withdrawn: bool = False
    counted: bool = False
    outcome: Outcome | None = None

    @property
    def has_moved_with_belt(self) -> bool:
        """Whether the part has moved as the encoder said since it was first whole."""
        return self.first_whole is not None and abs(self.seen.centre - self.first_whole[0]) >= MIN_SHIFT_PX

    def keep_if_best(self, sighting: QueuedPart, *, whole: bool, on_encoded_belt: bool) -> None:
        """Keep a sighting if it is the best. `whole` says that the frame's border cuts nothing off.

        Parts cannot move on a belt, so there the best of all sightings counts. Elsewhere only the newest does.
        """
        part, best = sighting.detection, self.best and self.best.detection
        self.withdrawn = False
        if on_encoded_belt and is_certain_and_whole(part):
            failed = part.inspection is not None and not part.inspection.passed
            renamed = best is not None and whole and self.best_is_whole and best.model != part.model
            self.rejected |= failed or renamed or part.withheld in ("clearance", "face")
        if self.rejected or not pickable(part):
            if self.rejected or (whole and not on_encoded_belt):
                self.best = None
            return
        better = best is None or (whole, part.score) >= (self.best_is_whole, best.score)
        if better or (whole and not on_encoded_belt):
            self.best, self.best_is_whole, self.was_pickable = sighting, whole, True

    def unpicked_outcome(self) -> Outcome:
        """Return what has become of a part that can no longer be offered."""
        if self.withdrawn:
            return "withdrawn"
        return "lost" if self.was_pickable and not self.rejected else "rejected"


def part_verdict(part: Detection) -> PartVerdict | None:
    """Return the verdict on one part, or None if this sighting is too poor for one."""
    if not (is_certain_and_whole(part) or pickable(part)):
        return None
    return "fail" if part.inspection and not part.inspection.passed else "pass"
