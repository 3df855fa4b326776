"""Measures how far the belt has moved: by its encoder, or without one by the shift that the tracked parts share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lineament.line.belt import Belt, tolerance_px

MIN_MOVING_PX = 0.5  # The belt is moving when it shifts this far between two frames.
MIN_SAME_DIRECTION = 0.95  # Two shifts have the same direction from this cosine of their angle.
DIRECTION_MEMORY_PX = 20_000.0  # A belt that runs backward for this distance has changed its direction for good.


class BeltPosition(NamedTuple):
    """The belt's position at one frame, by both measures."""

    counts: int = 0  # This is the encoder's count without its wraps.
    seen_travel: complex = 0j  # This is the sum of the shifts that the parts showed.


class Odometer:
    """Follows the belt under one camera. A table is a belt that never moves."""

    def __init__(self, belt: Belt) -> None:
        self.belt = belt
        self.position = BeltPosition()
        self.has_encoder = False
        self.moving = self.reversing = False
        self._net_travel = 0j  # Downstream is where the belt has mostly moved, so a reversal does not change it.
        self._shift_per_frame = 0j  # This is the last shift that the parts shared, if it was a belt's.
        self._last_shift = 0j  # This is the same shift, whether or not it was a belt's.

    @property
    def px_per_count(self) -> complex | None:
        """The belt's movement for one count, if the encoder can be used."""
        return self.belt.px_per_count if self.has_encoder else None

    def along_belt(self, offset: complex) -> float:
        """Return how far downstream an offset points, or 0 while the belt has not moved."""
        travel_px = abs(self._net_travel)
        return (offset * self._net_travel.conjugate()).real / travel_px if travel_px >= MIN_MOVING_PX else 0.0

    def shift_since(self, earlier: BeltPosition) -> complex:
        """Return how far the belt has moved since an earlier position."""
        if (px_per_count := self.px_per_count) is not None:
            return px_per_count * (self.position.counts - earlier.counts)
        return self.position.seen_travel - earlier.seen_travel

    def advance(self, count: int, shifts: Sequence[complex], frames: int) -> None:
        """Move on to a frame. `shifts` are those of the tracks since the last frame."""
        before = self.position
        seen_shift = self._shared_shift(shifts, frames) if self.px_per_count is None else 0j
        self.position = BeltPosition(count, before.seen_travel + seen_shift)
        shift = self.shift_since(before)
        self.moving = abs(shift) >= MIN_MOVING_PX
        self.reversing = self.along_belt(shift) < 0
        self._net_travel += shift
        if (excess := abs(self._net_travel) / DIRECTION_MEMORY_PX) > 1:
            self._net_travel /= excess

    def _shared_shift(self, shifts: Sequence[complex], frames: int) -> complex:
        """Return the shift that most parts share. Parts that a feeder shakes about share none."""
        if not shifts:
            return self._shift_per_frame * frames
        median = sorted(shifts, key=abs)[len(shifts) // 2]
        agreeing = sum(abs(shift - median) <= tolerance_px(median) for shift in shifts)
        steady = (median * self._last_shift.conjugate()).real > MIN_SAME_DIRECTION * abs(median * self._last_shift)
        is_belt = abs(median) >= MIN_MOVING_PX and 2 * agreeing > len(shifts) and (steady or agreeing > 1)
        self._last_shift = median
        self._shift_per_frame = median / frames if is_belt else 0j
        return median if is_belt else 0j
