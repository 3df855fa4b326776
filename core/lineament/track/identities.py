"""Which detection of this frame is which part of the last: track ids and velocities."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

LOST_FRAMES = 30  # a part that is not seen for longer gets a new id
# In radii: how far a part may lie from where it was expected, if it was just seen or has not moved yet; and if not.
FIRST_GATE, GATE = 1.5, 0.5
RENAMING_GATE = 0.25  # likewise when its name changed, as that of a half-hidden look-alike may
STOPPED_GATE = 0.2  # of the gate is used up by having stopped, so that a part where one is expected comes first
MISSED_STEPS = 3  # frames that the camera may have skipped without saying so
LEAP = 20.0  # an interval so many times longer or shorter than the last ones is a step of the clock
SHARED_SPEED = 0.2  # the share by which velocities may differ and be one belt's
SMOOTHING = 0.5  # the weight of the newest step in a velocity


class Observation(NamedTuple):
    model: str
    position: complex  # of the part's centre
    radius: float
    doubtful: bool  # ambiguous or partly hidden


@dataclass(slots=True)
class Track:
    number: int
    last: Observation
    moment: float
    lost: int = 0
    velocity: complex | None = None  # pixels for each unit of the moments


class TrackAssigner:
    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._numbers = count(1)
        self._moment = 0.0
        self._timed = self._started = self._measured = False
        self._gap: float | None = None  # between the last two moments
        self.interval = 1.0  # since the last frame: seconds if the frames carry times, and frames if not

    def advance(self, time_ns: int | None) -> bool:
        """Begin a frame. True when velocities are in real seconds."""
        moment = self._moment + 1 if time_ns is None else time_ns / 1e9
        residual, last_gap, self._gap = moment - self._moment, self._gap, moment - self._moment
        steady = residual > 0 and (
            last_gap is None or any(1 / LEAP < residual / max(one, 1e-9) < LEAP for one in (last_gap, self.interval))
        )
        if self._timed != (time_ns is not None) or not self._started:
            steady, self._gap, self._started = False, None, True
        if steady:
            self.interval = residual
        else:  # another clock, or one that stepped: take it for one more frame like the last
            for track in self._tracks:
                track.moment += moment - self._moment - self.interval
                track.velocity = track.velocity if self._timed == (time_ns is not None) else None
        self._measured = steady or (self._measured and self._timed == (time_ns is not None))
        self._moment, self._timed = moment, time_ns is not None
        return self._timed and self._measured

    def assign(self, sightings: Sequence[Observation]) -> list[Track]:
        """The track of each sighting, old or new."""
        taken: dict[int, Track] = {}
        for track in self._tracks:
            track.lost += 1
        for place, track in self._pairs(sightings):
            if place not in taken and track.lost:
                step = (sightings[place].position - track.last.position) / (self._moment - track.moment)
                track.velocity = (
                    step if track.velocity is None else track.velocity + SMOOTHING * (step - track.velocity)
                )
                track.last, track.moment, track.lost, taken[place] = sightings[place], self._moment, 0, track
        self._tracks = [track for track in self._tracks if track.lost <= LOST_FRAMES]
        for place, sighting in enumerate(sightings):
            if place not in taken:
                taken[place] = Track(next(self._numbers), sighting, self._moment)
                self._tracks.append(taken[place])
        return [taken[place] for place in range(len(sightings))]

    def drift(self) -> complex | None:
        """The velocity that most parts share, if there is one: the best guess for a part that has just come."""
        seen = [track.velocity for track in self._tracks if track.lost <= 1]
        known = sorted((velocity for velocity in seen if velocity is not None), key=abs)
        median = known[len(known) // 2] if known else 0j
        alike = sum(abs(velocity - median) <= SHARED_SPEED * abs(median) for velocity in known)
        return median if known and 2 * alike >= len(seen) else None

    def _pairs(self, sightings: Sequence[Observation]) -> list[tuple[int, Track]]:
        """The sightings and tracks that may belong together, the nearest first."""
        names, any_doubtful = {one.model for one in sightings}, any(one.doubtful for one in sightings)
        tracks = [track for track in self._tracks if any_doubtful or track.last.doubtful or track.last.model in names]
        if not sightings or not tracks:
            return []
        drift = self.drift()
        velocities = [drift or 0j if track.velocity is None else track.velocity for track in tracks]
        expected = [t.last.position + v * (self._moment - t.moment) for t, v in zip(tracks, velocities, strict=True)]
        slack = [MISSED_STEPS * abs(v) * self.interval * (not self._timed) for v in velocities]
        gates = [
            (FIRST_GATE if t.velocity is None or t.lost == 1 else GATE) * t.last.radius + s
            for t, s in zip(tracks, slack, strict=True)
        ]
        seen = np.array([sighting.position for sighting in sightings])[:, None]
        stopped = abs(seen - np.array([track.last.position for track in tracks])) + STOPPED_GATE * np.array(gates)
        residuals = np.minimum(abs(seen - np.array(expected)), stopped)
        positions, numbers = np.nonzero(residuals < gates)
        pairs = []
        for residual, place, number in zip(
            residuals[positions, numbers].tolist(), positions.tolist(), numbers.tolist(), strict=True
        ):
            now, before = sightings[place], tracks[number].last
            renamed = now.model != before.model
            if not renamed or ((now.doubtful or before.doubtful) and residual < RENAMING_GATE * now.radius):
                pairs.append((renamed, residual, place, number))
        return [(place, tracks[number]) for *_, place, number in sorted(pairs)]
