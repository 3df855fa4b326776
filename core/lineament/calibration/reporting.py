"""Poses in the plane, as they are reported: in the raw frame and in millimetres. Points are x + iy."""

from __future__ import annotations

import cmath
import math
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any

import numpy as np

from lineament.calibration.rectifier import Rectifier
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import scaled
from lineament.records import Detection, Pose, WorldPose, wrap_degrees
from lineament.runtime.jit import kernel

_NUDGE = 1e-3  # of a step
# `replace` would take as long as all the rest of reporting.
_FIELDS = [field.name for field in fields(Detection)]
_AFTER_POSE = attrgetter(*_FIELDS[_FIELDS.index("scale") : _FIELDS.index("velocity")])
_AFTER_WORLD = attrgetter(*_FIELDS[_FIELDS.index("world") + 1 :])


def heading_of(angle: float) -> complex:
    return cmath.rect(1, -math.radians(angle))


def angle_of(heading: complex) -> float:
    return wrap_degrees(-math.degrees(cmath.phase(heading)))


@kernel
def in_frame(plane: Plane, place: complex, step: complex) -> tuple[complex, complex]:
    """The raw place, and what a small step from it becomes."""
    raw = plane_to_frame(plane, place)[0]
    return raw, scaled(plane_to_frame(plane, place + scaled(step, _NUDGE))[0] - raw, 1 / _NUDGE)


def in_world(rectifier: Rectifier, place: complex, heading: complex, magnification: float) -> WorldPose:
    world, ahead = rectifier.to_world(place, magnification), rectifier.world_step(heading)
    return WorldPose(world.real, world.imag, wrap_degrees(math.degrees(cmath.phase(ahead))))


def plane_pose(rectifier: Rectifier, part: Detection) -> Pose:
    """The pose in the plane of a detection that is reported in the raw frame."""
    place, ahead = rectifier.from_frame(complex(part.x, part.y) + np.array([0, heading_of(part.angle) * 0.1])).tolist()
    return Pose(place.real, place.imag, angle_of(ahead - place), part.scale, part.flipped)


def upright(plane: Plane, part: Detection, centre: complex) -> Detection:
    """The equal pose of a symmetric part, turned about `centre`, whose angle in the raw frame is nearest to 0."""
    place, heading = complex(part.x, part.y), heading_of(part.angle)
    if part.symmetry:
        turns = (cmath.rect(1, math.tau * k / part.symmetry) for k in range(part.symmetry))
        turn = min(
            turns, key=lambda one: abs(cmath.phase(in_frame(plane, centre + (place - centre) * one, heading * one)[1]))
        )
    else:
        turn = 1 + 0j
        for _ in range(1 if abs(place - centre) < 1 else 3):  # an origin off the centre moves as the part turns
            right, down = (in_frame(plane, centre + (place - centre) * turn, step)[1] for step in (1 + 0j, 1j))
            turn = cmath.rect(1, math.atan2(-right.imag, down.imag)) / heading
    place = centre + (place - centre) * turn
    return replace(part, x=place.real, y=place.imag, angle=angle_of(heading * turn))


def reported(rectifier: Rectifier, part: Detection, magnification: float) -> Detection:
    """A detection of the plane, in the raw frame and with `world`."""
    place, heading, velocity = complex(part.x, part.y), heading_of(part.angle), part.velocity
    raw, ahead = in_frame(rectifier.plane, place, heading)
    if velocity:
        moved = in_frame(rectifier.plane, place, complex(*velocity))[1]
        velocity = moved.real, moved.imag
    angle, world = angle_of(ahead) if part.symmetry else 0.0, in_world(rectifier, place, heading, magnification)
    values: Any = part.model, raw.real, raw.imag, angle, *_AFTER_POSE(part), velocity, world, *_AFTER_WORLD(part)
    return Detection(*values)
