"""Converts poses from the rectified plane to the raw frame and to millimetres, for reporting. Points are x + iy."""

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

_DIFFERENCE_SHARE = 1e-3  # A step is mapped by a finite difference over this share of its length.
# Detections are rebuilt from their fields, because `replace` would take as long as all the rest of reporting.
_FIELDS = [field.name for field in fields(Detection)]
_AFTER_POSE = attrgetter(*_FIELDS[_FIELDS.index("scale") : _FIELDS.index("velocity")])
_AFTER_WORLD = attrgetter(*_FIELDS[_FIELDS.index("world") + 1 :])


def angle_to_direction(angle: float) -> complex:
    """Return the unit vector, in a picture, of an anticlockwise angle in degrees."""
    return cmath.rect(1, -math.radians(angle))


def direction_to_angle(direction: complex) -> float:
    """Return the anticlockwise angle in degrees of a vector in a picture."""
    return wrap_degrees(-math.degrees(cmath.phase(direction)))


@kernel
def map_to_frame(plane: Plane, position: complex, step: complex) -> tuple[complex, complex]:
    """Map a position in the plane, and a small step from it, to the raw frame."""
    raw = plane_to_frame(plane, position)[0]
    return raw, scaled(
        plane_to_frame(plane, position + scaled(step, _DIFFERENCE_SHARE))[0] - raw, 1 / _DIFFERENCE_SHARE
    )


def world_pose_of(rectifier: Rectifier, position: complex, direction: complex, magnification: float) -> WorldPose:
    """Return the pose in millimetres of a position and direction in the plane."""
    world, ahead = rectifier.to_world(position, magnification), rectifier.world_step(direction)
    return WorldPose(world.real, world.imag, wrap_degrees(math.degrees(cmath.phase(ahead))))


def plane_pose(rectifier: Rectifier, part: Detection) -> Pose:
    """Return the pose in the plane of a detection that is reported in the raw frame."""
    position, ahead = rectifier.from_frame(
        complex(part.x, part.y) + np.array([0, angle_to_direction(part.angle) * 0.1])
    ).tolist()
    return Pose(position.real, position.imag, direction_to_angle(ahead - position), part.scale, part.flipped)


def canonical_pose(plane: Plane, part: Detection, centre: complex) -> Detection:
    """Return the equivalent pose of a symmetric part, rotated about `centre`, whose raw-frame angle is nearest 0."""
    position, direction = complex(part.x, part.y), angle_to_direction(part.angle)
    if part.symmetry:
        rotations = (cmath.rect(1, math.tau * k / part.symmetry) for k in range(part.symmetry))
        rotation = min(
            rotations,
            key=lambda one: abs(
                cmath.phase(map_to_frame(plane, centre + (position - centre) * one, direction * one)[1])
            ),
        )
    else:
        rotation = 1 + 0j
        for _ in range(1 if abs(position - centre) < 1 else 3):  # An off-centre origin moves as the part rotates.
            right, down = (
                map_to_frame(plane, centre + (position - centre) * rotation, step)[1] for step in (1 + 0j, 1j)
            )
            rotation = cmath.rect(1, math.atan2(-right.imag, down.imag)) / direction
    position = centre + (position - centre) * rotation
    return replace(part, x=position.real, y=position.imag, angle=direction_to_angle(direction * rotation))


def detection_in_frame(rectifier: Rectifier, part: Detection, magnification: float) -> Detection:
    """Convert a detection from the plane to the raw frame, and add its `world` pose."""
    position, direction, velocity = complex(part.x, part.y), angle_to_direction(part.angle), part.velocity
    raw, ahead = map_to_frame(rectifier.plane, position, direction)
    if velocity:
        moved = map_to_frame(rectifier.plane, position, complex(*velocity))[1]
        velocity = moved.real, moved.imag
    angle = direction_to_angle(ahead) if part.symmetry else 0.0
    world = world_pose_of(rectifier, position, direction, magnification)
    values: Any = part.model, raw.real, raw.imag, angle, *_AFTER_POSE(part), velocity, world, *_AFTER_WORLD(part)
    return Detection(*values)
