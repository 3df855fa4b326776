"""Track ids and velocities, by greedy nearest-neighbour association with a constant-velocity prediction.

The shift that the parts share is a second prediction, which holds from the first frame and at any speed of the belt.
"""

from __future__ import annotations

import marshal
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineament.geometry.neighbours import pairs_within
from lineament.track.common_motion import SAME_SHIFT_RADII, Observation, View, common_shift

MAX_LOST_FRAMES = 30  # A part that is not seen for longer gets a new id.
WIDE_GATE_RADII = 1.5  # A part that was just seen, or has no velocity yet, may lie this far from its prediction.
GATE_RADII = 0.5  # Any other part may lie this far from its prediction.
RENAMING_GATE_RADII = 0.25  # A doubtful part, such as a half-hidden look-alike, may change its name within this.
STOPPED_GATE_SHARE = 0.2  # A stop adds this share of the gate to the distance, so that a predicted position wins.
ROTATION_COST_RADII = 0.5  # A radian of rotation counts as this distance when a part could belong to several tracks.
MAX_SKIPPED_FRAMES = 3  # A camera whose frames carry no times may have skipped this many.
CLOCK_STEP_FACTOR = 20.0  # An interval this many times longer or shorter than the last ones is a step of the clock.
SHARED_VELOCITY_TOLERANCE = 0.2  # The velocities of parts on one belt differ by at most this share.
VELOCITY_SMOOTHING = 0.5  # The newest measurement has this weight in a track's velocity.


@dataclass(slots=True)
class Track:
    """A track follows one part through the frames."""

    number: int
    last: Observation
    time: float  # The part was last seen at this time, in seconds or, if the frames carry no times, in frames.
    lost_frames: int = 0
    velocity: complex | None = None  # This is in pixels per unit of `time`.


class TrackAssigner:
    """Assigns the observations of each frame of one camera to tracks."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._last_number = 0
        self._time = 0.0
        self._started = False
        self._timed = False  # The last frame carried a time.
        self._interval_measured = False  # `interval` was measured with the present clock.
        self._last_elapsed: float | None = None  # This is the difference of the last two times, plausible or not.
        self.interval = 1.0  # This is the time since the last frame, in the unit of the tracks' times.

    def to_bytes(self) -> bytes:
        """Return the state, for another process of the same program. `pickle` would take several times as long."""
        tracks = [(each.number, tuple(each.last), each.time, each.lost_frames, each.velocity) for each in self._tracks]
        return marshal.dumps(vars(self) | {"_tracks": tracks})

    @classmethod
    def from_bytes(cls, data: bytes) -> TrackAssigner:
        """Return an assigner that continues from the state which `to_bytes` gave."""
        assigner, state = cls(), marshal.loads(data)
        tracks = [Track(number, Observation(*last), *rest) for number, last, *rest in state["_tracks"]]
        vars(assigner).update(state, _tracks=tracks)
        return assigner

    def advance(self, time_ns: int | None) -> bool:
        """Begin a frame, and return whether velocities are in pixels per real second."""
        timed = time_ns is not None
        time = self._time + 1 if time_ns is None else time_ns / 1e9
        elapsed = time - self._time
        same_clock = timed == self._timed
        comparable = same_clock and self._started
        steady = comparable and self._is_plausible(elapsed)
        if steady:
            self.interval = elapsed
        else:  # The clock was changed or has stepped, so assume that the interval is as long as the last one.
            for track in self._tracks:
                track.time += elapsed - self.interval
                if not same_clock:
                    track.velocity = None
        self._interval_measured = steady or (self._interval_measured and same_clock)
        self._last_elapsed = elapsed if comparable else None
        self._time = time
        self._timed = timed
        self._started = True
        return timed and self._interval_measured

    def _is_plausible(self, elapsed: float) -> bool:
        """Return whether a time between two frames is positive and resembles the earlier ones."""
        if elapsed <= 0:
            return False
        if self._last_elapsed is None:
            return True
        ratios = (elapsed / max(earlier, 1e-9) for earlier in (self._last_elapsed, self.interval))
        return any(1 / CLOCK_STEP_FACTOR < ratio < CLOCK_STEP_FACTOR for ratio in ratios)

    def assign(self, observations: Sequence[Observation], view: View) -> list[Track]:
        """Return the track of each observation, which is a new one if no earlier track matches."""
        assigned: dict[int, Track] = {}
        for track in self._tracks:
            track.lost_frames += 1
        for index, track in self._candidate_pairs(observations, view):
            if index not in assigned and track.lost_frames:
                self._extend(track, observations[index])
                assigned[index] = track
        self._tracks = [track for track in self._tracks if track.lost_frames <= MAX_LOST_FRAMES]
        for index, observation in enumerate(observations):
            if index not in assigned:
                self._last_number += 1
                assigned[index] = Track(self._last_number, observation, self._time)
                self._tracks.append(assigned[index])
        return [assigned[index] for index in range(len(observations))]

    def _extend(self, track: Track, observation: Observation) -> None:
        """Add this frame's observation to a track, and update the track's velocity."""
        measured = (observation.position - track.last.position) / (self._time - track.time)
        if track.velocity is None:
            track.velocity = measured
        else:
            track.velocity += VELOCITY_SMOOTHING * (measured - track.velocity)
        track.last = observation
        track.time = self._time
        track.lost_frames = 0

    def shared_velocity(self) -> complex | None:
        """Return the velocity that most parts share, if there is one. It is the best guess for a new part."""
        seen = [track.velocity for track in self._tracks if track.lost_frames <= 1]
        known = sorted((velocity for velocity in seen if velocity is not None), key=abs)
        median = known[len(known) // 2] if known else 0j
        alike = sum(abs(velocity - median) <= SHARED_VELOCITY_TOLERANCE * abs(median) for velocity in known)
        return median if known and 2 * alike >= len(seen) else None

    def _gate_px(self, track: Track, velocity: complex) -> float:
        """Return how far from its predicted position a track's part may lie."""
        radii = WIDE_GATE_RADII if track.velocity is None or track.lost_frames == 1 else GATE_RADII
        skipped_px = 0.0 if self._timed else MAX_SKIPPED_FRAMES * abs(velocity) * self.interval
        return radii * track.last.radius + skipped_px

    def _candidate_pairs(self, observations: Sequence[Observation], view: View) -> list[tuple[int, Track]]:
        """Return each observation's index with each track that it may extend: same names first, then nearest first."""
        names = {each.model for each in observations}
        any_doubtful = any(each.doubtful for each in observations)
        tracks = [track for track in self._tracks if any_doubtful or track.last.doubtful or track.last.model in names]
        if not observations or not tracks:
            return []
        shared_velocity = self.shared_velocity() or 0j
        seen = np.array([each.position for each in observations])
        last_seen = np.array([track.last.position for track in tracks])
        velocities = [shared_velocity if track.velocity is None else track.velocity for track in tracks]
        predicted = last_seen + np.array(velocities) * [self._time - track.time for track in tracks]
        gates = np.array(list(map(self._gate_px, tracks, velocities)))
        just_seen = np.array([track.lost_frames == 1 for track in tracks])
        tolerances = [SAME_SHIFT_RADII * track.last.radius for track in tracks if track.lost_frames == 1]
        as_predicted = len(set(pairs_within(predicted[just_seen], np.array(tolerances), seen)[0].tolist()))
        expected_shift = shared_velocity * self.interval
        shift = None if as_predicted == len(tolerances) else self._belt_shift(observations, expected_shift, view)

        # A part lies at its own prediction, has moved with the belt, or has stopped.
        centres = np.concatenate([predicted, last_seen + (shift or 0j), last_seen])
        radii = np.concatenate([gates, gates * (just_seen & (shift is not None)), (1 - STOPPED_GATE_SHARE) * gates])
        circles, indices = pairs_within(centres, radii, seen)
        track_indices = circles % len(tracks)
        distances = abs(seen[indices] - centres[circles]) + gates[track_indices] - radii[circles]
        pairs = []
        for distance, index, track_index in zip(
            distances.tolist(), indices.tolist(), track_indices.tolist(), strict=True
        ):
            now, before = observations[index], tracks[track_index].last
            if now.model == before.model:
                rotation_px = ROTATION_COST_RADII * now.radius * abs(now.heading - before.heading)
                pairs.append((False, distance + rotation_px, index, track_index))
            elif (now.doubtful or before.doubtful) and distance < RENAMING_GATE_RADII * now.radius:
                pairs.append((True, distance, index, track_index))
        return [(index, tracks[track_index]) for *_, index, track_index in sorted(pairs)]

    def _belt_shift(self, observations: Sequence[Observation], expected: complex, view: View) -> complex | None:
        """Return the shift since the last frame that most parts share, leaving out those that keep standing still."""
        tracks = [track for track in self._tracks if track.lost_frames == 1]
        tolerances = np.array([SAME_SHIFT_RADII * track.last.radius for track in tracks])
        steps = np.array([np.inf if track.velocity is None else abs(track.velocity) for track in tracks])
        still_tracks, still_parts = pairs_within(
            np.array([track.last.position for track in tracks]),
            tolerances * (steps * self.interval < tolerances),
            np.array([each.position for each in observations]),
        ).tolist()
        tracks = [tracks[index] for index in sorted(set(range(len(tracks))).difference(still_tracks))]
        moved = [observations[index] for index in sorted(set(range(len(observations))).difference(still_parts))]
        any_velocity = any(track.velocity is not None for track in tracks)
        return common_shift([track.last for track in tracks], moved, expected, any_velocity, view)
