"""A calibrated camera over a conveyor with an encoder. The belt changes speed, stops and reverses, and frames drop."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from lineament.calibration.camera import Calibration
from lineament.calibration.points import fit_points
from lineament.records import Pose, wrap_degrees
from lineament.runtime.arrays import Grey
from lineament_tools.simulation.camera import Placed, photograph
from lineament_tools.simulation.shapes import Part, disc, part

FRAME_SIZE = (512, 256)
PART_SIZE_PX = 72
PX_PER_MM = 2.0
PX_PER_COUNT = cmath.rect(0.1, math.radians(3))  # The belt runs to the right, and slightly down.
ENCODER_MODULUS = 1 << 16
FRAME_CENTRE = complex(FRAME_SIZE[0] - 1, FRAME_SIZE[1] - 1) / 2

_WORLD_ORIGIN_MM = 400 + 150j  # The frame's centre lies here.
_WORLD_ROTATION = cmath.rect(1, math.radians(20))
_LANES_PX = (-52.0, 52.0)  # Parts lie this far beside the belt's middle.
_PITCH_PX = 100.0  # Parts of a regular batch follow each other at exactly this distance.
_BATCH_ROWS = (4, 16)  # A batch of regular or random parts has this many rows.
_SPEEDS_PX = (30, 60, 100, 2 * PART_SIZE_PX)  # The belt moves this far in a frame. One speed equals the pitch.
_STEADY_FRAMES = (5, 25)  # The belt keeps a speed for this many frames.
_STOP_FRAMES = (2, 6)  # A stop or a reversal lasts this many frames.
_STOP_CHANCE = 0.15
_REVERSAL_CHANCE = 0.1
_DROP_CHANCE = 0.1
_MAX_GAP_PX = 300.0  # No frame is dropped if the belt would then move farther between two frames.


def to_world(pixel: complex) -> complex:
    """Return the millimetres of a point of the frame."""
    return _WORLD_ORIGIN_MM + (pixel - FRAME_CENTRE).conjugate() * _WORLD_ROTATION / PX_PER_MM


MM_PER_COUNT = to_world(PX_PER_COUNT) - to_world(0j)


def calibration(size: tuple[int, int] = FRAME_SIZE) -> Calibration:
    """Return the camera's calibration."""
    pixels = [complex(size[0] * x, size[1] * y) for x in (0.1, 0.5, 0.9) for y in (0.1, 0.5, 0.9)]
    return fit_points(np.array(pixels), np.array([*map(to_world, pixels)]), size).calibration


def belt_parts() -> list[Part]:
    """Return two irregular parts, and a symmetric one whose origin is not its centre of rotation."""
    corners = [cmath.rect(PART_SIZE_PX / 2, math.tau * k / 3) for k in range(3)]
    triangle = shapely.Polygon([(corner.real, corner.imag) for corner in corners]) - disc(PART_SIZE_PX / 5).shape
    return [part(0, size=PART_SIZE_PX), part(5, size=PART_SIZE_PX), Part.centred("triangle", triangle, 3)]


class BeltFrame(NamedTuple):
    image: Grey
    counts: int  # The belt has moved by this many counts. The encoder shows them modulo ENCODER_MODULUS.


@dataclass(frozen=True, slots=True)
class PartOnBelt:
    part: Part
    start: complex  # This is where the part lies in the frame at count 0.
    angle: float

    def position(self, counts: int) -> complex:
        return self.start + PX_PER_COUNT * counts

    def origins(self, counts: int) -> list[complex]:
        """Return where the origin lies in each of the part's equivalent poses."""
        centroid, symmetry = self.part.shape.centroid, self.part.symmetry
        to_centre = complex(centroid.x, centroid.y) * cmath.rect(1, -math.radians(self.angle))
        turns = (cmath.rect(1, math.tau * k / symmetry) for k in range(symmetry))
        return [self.position(counts) + to_centre * (1 - turn) for turn in turns]


class SimulatedConveyor:
    """A belt that starts empty, carries `count` parts past the camera, and then runs on for `run_out_px`."""

    def __init__(self, parts: Sequence[Part], count: int, seed: int = 0, run_out_px: float = 0.0) -> None:
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self.parts = list(self._lay_out(parts, count))
        self._upstream_px = np.array([-((each.start - FRAME_CENTRE) / _direction()).real for each in self.parts])
        self._end_px = self._upstream_px.max() + FRAME_SIZE[0] + run_out_px

    def _lay_out(self, parts: Sequence[Part], count: int) -> Iterator[PartOnBelt]:
        """Yield batches in which either all parts are alike and regular, or each has its own model, place and angle."""
        rng, along = self._rng, -float(FRAME_SIZE[0])
        while count > 0:
            regular, model, angle = rng.random() < 0.5, parts[int(rng.integers(len(parts)))], rng.uniform(0, 360)
            for _ in range(rng.integers(*_BATCH_ROWS)):
                for lane in _LANES_PX[:count]:
                    place = complex(along, lane) + (0 if regular else complex(*rng.uniform(-8, 8, 2)))
                    if not regular:
                        model, angle = parts[int(rng.integers(len(parts)))], rng.uniform(0, 360)
                    yield PartOnBelt(model, FRAME_CENTRE + place * _direction(), wrap_degrees(angle))
                    count -= 1
                along -= _PITCH_PX

    def nearest(self, model: str, world: complex, counts: int) -> tuple[int, float]:
        """Return the index of the part whose origin lies nearest to a point at a count, and its distance in mm.

        A symmetric part has its origin at several places. A part of another model is infinitely far away.
        """
        downstream_px = ((world - _WORLD_ORIGIN_MM) / MM_PER_COUNT).real * abs(PX_PER_COUNT)
        distances = [
            (abs(to_world(origin) - world), index)
            for index in self._near(counts * abs(PX_PER_COUNT) - downstream_px, _PITCH_PX)
            if self.parts[index].part.name == model
            for origin in self.parts[index].origins(counts)
        ]
        distance, index = min(distances, default=(math.inf, -1))
        return index, distance

    def frames(self) -> Iterator[BeltFrame]:
        """Yield the frames that reach the daemon."""
        counts = last_sent = 0
        for exposure, step in enumerate(self._steps()):
            counts += step
            if counts * abs(PX_PER_COUNT) > self._end_px:
                return
            may_drop = (abs(counts - last_sent) + max(_SPEEDS_PX) / abs(PX_PER_COUNT)) * abs(PX_PER_COUNT) < _MAX_GAP_PX
            if not (may_drop and self._rng.random() < _DROP_CHANCE):
                last_sent = counts
                yield BeltFrame(self.picture(counts, exposure), counts)

    def picture(self, counts: int, exposure: int = 0) -> Grey:
        placed = []
        for index in self._near(counts * abs(PX_PER_COUNT), FRAME_SIZE[0] / 2 + PART_SIZE_PX):
            each, at = self.parts[index], self.parts[index].position(counts)
            placed.append(Placed(each.part, Pose(at.real, at.imag, each.angle), track=index))
        return photograph(placed, FRAME_SIZE, seed=self._seed, exposure=exposure)

    def _near(self, upstream_px: float, reach_px: float) -> list[int]:
        """Return the indices of the parts that started within a reach of this distance upstream."""
        indices: list[int] = np.flatnonzero(abs(self._upstream_px - upstream_px) < reach_px).tolist()
        return indices

    def _steps(self) -> Iterator[int]:
        """Yield the counts by which the belt moves in each frame, without end."""
        rng = self._rng
        while True:
            step = round(rng.choice(_SPEEDS_PX) / abs(PX_PER_COUNT))
            yield from [step] * rng.integers(*_STEADY_FRAMES)
            if (chance := rng.random()) < _STOP_CHANCE + _REVERSAL_CHANCE:
                yield from [0 if chance < _STOP_CHANCE else -step] * rng.integers(*_STOP_FRAMES)


def _direction() -> complex:
    return PX_PER_COUNT / abs(PX_PER_COUNT)
