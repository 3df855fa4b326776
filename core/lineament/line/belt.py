"""Learns how far, and in which direction, one encoder count moves the belt, from the parts that pass."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lineament.geometry.neighbours import pairs_within
from lineament.line.field_of_view import FieldOfView
from lineament.line.work_plane import LocatedPart, rotation_between
from lineament.runtime.arrays import ComplexArray

MIN_SHIFT_PX = 8.0  # A smaller movement says too little about the belt.
KEYFRAMES = 6  # A hypothesis is tested on this many frames, between which the parts have moved.
MAX_SEED_PARTS = 3  # This many parts of the newest frame propose hypotheses.
MAX_HYPOTHESES = 48  # Of these, the slowest are tested.
MIN_MATCHES = 2  # A hypothesis must explain this many movements of a part.
MIN_MATCH_SHARE = 0.5  # A hypothesis with fewer than this share of the most matches is dropped.
SAME_HEADING_RAD = 0.1  # A part keeps its angle on the belt within this.
SAME_PLACE_PX = 2.0  # A part lies within this distance of its prediction, plus the share below.
SAME_PLACE_SHARE = 0.04  # This is a share of the distance travelled.
SCATTER_FACTOR = 3.0  # A hypothesis is dropped if its parts scatter this many times as much as another's,
MIN_SCATTER_PX = 0.3  # and by this much more.
DISTORTION_SHARE = 0.005  # Without a calibration, the lens may add this share of the distance travelled.
FORGETTING_FACTOR = 0.999  # Each new measurement multiplies the earlier ones' weight by this.


class _Keyframe(NamedTuple):
    counts: int
    parts: Sequence[LocatedPart]


class _Support(NamedTuple):
    """How well one hypothesis explains the keyframes."""

    px_per_count: complex
    movements: list[tuple[int, complex]]  # Each matched part has its counts and its shift.
    misses: int  # This many parts would have appeared from nowhere, or vanished, in the middle of the view.
    scatter_px: float  # This is the standard deviation of the parts' shifts within one frame.
    longest_shift_px: float


def tolerance_px(shift: complex) -> float:
    """Return how far from its prediction a part may lie after this shift."""
    return SAME_PLACE_PX + SAME_PLACE_SHARE * abs(shift)


class Belt:
    """The belt's movement for one count. An earlier value is kept as a guess until parts confirm or replace it."""

    def __init__(self, guess: complex | None = None) -> None:
        self.px_per_count = guess
        self.learnt = False
        self.ambiguous = False  # Several hypotheses have explained all the keyframes.
        self._weight = 0.0  # This is the sum of the squared counts behind the least-squares estimate.
        self._keyframes: deque[_Keyframe] = deque(maxlen=KEYFRAMES)

    def restart_learning(self) -> None:
        """Learn the belt again, with the present value as a guess."""
        self.learnt = False
        self._keyframes.clear()

    def refine(self, counts: float, shift: complex) -> None:
        """Improve the estimate with one part's movement, unless that part has slipped."""
        if self.px_per_count is None or abs(shift) < MIN_SHIFT_PX:
            return
        residual = shift - self.px_per_count * counts
        if counts and abs(residual) <= tolerance_px(shift):
            self._weight = FORGETTING_FACTOR * self._weight + counts**2
            self.px_per_count += residual * counts / self._weight

    def learn(self, count: int, parts: Sequence[LocatedPart], view: FieldOfView) -> None:
        """Take in a frame, and set `learnt` once one hypothesis explains the frames best.

        Identical parts at a regular pitch fit several hypotheses. A part that enters, an uneven step or small errors
        in the pitch tell them apart. Otherwise the earlier value wins, and without one the belt is `ambiguous`.
        """
        if self._keyframes and not self._has_moved(count, parts):
            return
        self._keyframes.append(_Keyframe(count, parts))
        supports = [self._support(hypothesis, view) for hypothesis in self._hypotheses(view)]
        candidates = _best_supported(supports, self.px_per_count or 0j, view)
        if len(candidates) == 1:
            if not _agree(candidates[0].px_per_count, self.px_per_count or 0j):
                self.px_per_count, self._weight = candidates[0].px_per_count, 0.0
            for counts, shift in candidates[0].movements:
                self.refine(counts, shift)
            self.learnt, self.ambiguous = True, False
            self._keyframes.clear()
        elif candidates and len(self._keyframes) == KEYFRAMES:
            self.ambiguous = True

    def _has_moved(self, count: int, parts: Sequence[LocatedPart]) -> bool:
        """Return whether a frame differs enough from the last keyframe to be one itself."""
        last = self._keyframes[-1]
        if count == last.counts or not (parts or last.parts):
            return False
        if self.px_per_count and abs(self.px_per_count * (count - last.counts)) >= MIN_SHIFT_PX:
            return True
        still = pairs_within(_centres(parts), MIN_SHIFT_PX, _centres(last.parts))[0]
        return not parts or len(set(still.tolist())) < len(parts)

    def _hypotheses(self, view: FieldOfView) -> list[complex]:
        """Return the distinct movements for a count that take a part of the last frame but one onto a like part."""
        if len(self._keyframes) < 2:
            return []
        before, now = self._keyframes[-2], self._keyframes[-1]
        hypotheses: list[complex] = []
        seeds = [part for part in now.parts if any(_look_alike(earlier, part) for earlier in before.parts)]
        seeds = sorted(seeds, key=lambda part: abs(part.centre - view.centre))[:MAX_SEED_PARTS]
        shifts = [
            part.centre - earlier.centre for part in seeds for earlier in before.parts if _look_alike(earlier, part)
        ]
        for shift in sorted((shift for shift in shifts if abs(shift) >= MIN_SHIFT_PX), key=abs):
            hypothesis = shift / (now.counts - before.counts)
            if all(abs(other * (now.counts - before.counts) - shift) > tolerance_px(shift) for other in hypotheses):
                hypotheses.append(hypothesis)
            if len(hypotheses) == MAX_HYPOTHESES:
                break
        return hypotheses

    def _support(self, px_per_count: complex, view: FieldOfView) -> _Support:
        movements, misses, squared_scatter, longest_shift_px = [], 0, 0.0, 0.0
        for before, now in pairwise(self._keyframes):
            counts = now.counts - before.counts
            shift = px_per_count * counts
            near = pairs_within(_centres(before.parts) + shift, tolerance_px(shift), _centres(now.parts)).T.tolist()
            pairs = {old: new for old, new in near if _look_alike(before.parts[old], now.parts[new])}
            if shifts := [now.parts[new].centre - before.parts[old].centre for old, new in pairs.items()]:
                movements += [(counts, each) for each in shifts]
                squared_scatter += len(shifts) * float(np.var(shifts))
                longest_shift_px = max(longest_shift_px, abs(shift))
            for parts, matched, step in ((before.parts, pairs.keys(), shift), (now.parts, set(pairs.values()), -shift)):
                unmatched = (part for index, part in enumerate(parts) if index not in matched)
                misses += sum(view.should_report(part.centre + step, part.radius) for part in unmatched)
        scatter_px = math.sqrt(squared_scatter / max(len(movements), 1))
        return _Support(px_per_count, movements, misses, scatter_px, longest_shift_px)


def _best_supported(supports: list[_Support], guess: complex, view: FieldOfView) -> list[_Support]:
    """Return the hypotheses that the keyframes cannot tell apart. Among those, one that is like the guess wins."""
    needed = max(MIN_MATCHES, MIN_MATCH_SHARE * max((len(each.movements) for each in supports), default=0))
    if not (best := [each for each in supports if len(each.movements) >= max(needed, each.misses)]):
        return []
    fewest_misses = min(each.misses for each in best)
    best = [each for each in best if each.misses == fewest_misses]
    max_scatter_px = SCATTER_FACTOR * min(each.scatter_px for each in best) + MIN_SCATTER_PX
    distortion = 0.0 if view.plane.optics.rectifier else DISTORTION_SHARE
    best = [each for each in best if each.scatter_px <= max_scatter_px + distortion * each.longest_shift_px]
    # Swapped encoder wires or a rotated camera change the direction, and leave the speed as it was.
    best = [each for each in best if _agree(abs(each.px_per_count), abs(guess))] or best
    return [each for each in best if _agree(each.px_per_count, guess)][:1] or best


def _centres(parts: Sequence[LocatedPart]) -> ComplexArray:
    return np.array([part.centre for part in parts], complex)


def _look_alike(earlier: LocatedPart, part: LocatedPart) -> bool:
    return earlier.detection.model == part.detection.model and abs(rotation_between(earlier, part)) < SAME_HEADING_RAD


def _agree(one: complex, other: complex) -> bool:
    return abs(one - other) <= SAME_PLACE_SHARE * abs(other)
