"""A model's pick points, and the equivalent poses that symmetry gives them on a part. Points are x + iy."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineament.geometry.similarity import Similarity
from lineament.inspection.reference import Reference
from lineament.model.criteria import px_per_unit
from lineament.model.pick_points import PickPoint
from lineament.records import Point
from lineament.runtime.arrays import ComplexArray

FOOTPRINT_STEP_PX = 2.0  # A gripper's footprint is tested for obstacles at points with this spacing.
MAX_FOOTPRINT_STEPS = 48  # The spacing grows so that no side of a footprint has more steps than this.
ROUND_PART_ROTATIONS = 24  # A pick point on a round part is tried at this many rotations.


class Grip(NamedTuple):
    """A pick point in pixels, measured from its model's origin."""

    name: str
    position: complex
    heading: complex  # This unit vector is the direction of the gripper.
    footprint: ComplexArray  # These points fill the gripper's area. They are relative to the position and heading.
    reversible: bool  # This is true when the gripper may also be rotated by half a turn.

    @classmethod
    def of(cls, pick: PickPoint, locate: Callable[[Point], complex], px_per_mm: float | None) -> Grip:
        """Convert a pick point to pixels. `locate` maps its position to pixels from the model's origin."""
        sizes = np.multiply(pick.sizes, px_per_unit(pick.unit, px_per_mm, "a gripper")).tolist()
        heading = cmath.rect(1, -math.radians(pick.angle))
        return cls(pick.name, locate(pick.at) if pick.at else 0j, heading, _footprint(pick, sizes), pick.reversible)

    def equivalent_poses(
        self, pose: Similarity, centre: complex, symmetry: int, wrist: complex
    ) -> list[tuple[complex, complex]]:
        """Return the positions and headings that a part's symmetry about `centre` allows, nearest to `wrist` first."""
        position, heading = pose.map_directions(np.array([self.position, self.heading])).tolist()
        heading /= abs(heading)
        offset = position + pose.shift - centre
        count = symmetry or ROUND_PART_ROTATIONS
        first_rotation = 1 if symmetry else wrist / heading  # A round part can be gripped at the wrist's own angle.
        rotations = [cmath.rect(1, math.tau * k / count) * first_rotation for k in range(count)]
        headings = (heading, -heading) if self.reversible else (heading,)
        poses = [(centre + offset * rotation, each * rotation) for each in headings for rotation in rotations]
        return sorted(poses, key=lambda candidate: round(abs(candidate[1] - wrist), 9))


class PartGeometry(NamedTuple):
    """What inspection and picking need of one view of a model, under one camera's optics."""

    reference: Reference
    grips: tuple[Grip, ...]
    magnification: float  # The top face looks this many times larger than it would on the work plane.
    first_pick_number: int  # Pick points are numbered through all views, so the number also tells a robot the side.
    needs_pick: bool  # A robot may take the part only at a pick point, even if this view has none.


def _footprint(pick: PickPoint, sizes: list[float]) -> ComplexArray:
    """Return points that fill a gripper's area, given its sizes in pixels. Without a gripper there is one point."""
    match pick.gripper:
        case "cup":
            square = _rectangle_points(sizes[0], sizes[0])
            return np.asarray(square / np.maximum(np.abs(square) * 2 / sizes[0], 1))
        case "box":
            return _rectangle_points(*sizes)
        case "jaws":
            jaw = _rectangle_points(*sizes[1:]) + (sizes[0] + sizes[1]) / 2
            return np.append(jaw, -jaw)
    return np.zeros(1, complex)


def _rectangle_points(length: float, width: float) -> ComplexArray:
    """Return a grid of points that fills a rectangle around the origin."""
    x, y = (
        np.linspace(-side / 2, side / 2, min(math.ceil(side / FOOTPRINT_STEP_PX), MAX_FOOTPRINT_STEPS) + 1)
        for side in (length, width)
    )
    return np.asarray((x + 1j * y[:, None]).ravel())
