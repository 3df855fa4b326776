"""A pick point on a model, and the equal places that symmetry gives it on a part. Points are x + iy."""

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

FOOTPRINT_STEP_PX = 2.0  # between the places at which room is tested,
MAX_STEPS = 48  # unless a side would need more than these
ROUND_TURNS = 24  # tried on a round part


class Grip(NamedTuple):
    """A pick point in pixels, measured from its model's origin."""

    name: str
    position: complex
    heading: complex
    footprint: ComplexArray  # places all over it, measured from the pick point along its heading
    reversible: bool

    @classmethod
    def of(cls, pick: PickPoint, locate: Callable[[Point], complex], px_per_mm: float | None) -> Grip:
        sizes = np.multiply(pick.sizes, px_per_unit(pick.unit, px_per_mm, "a gripper")).tolist()
        heading = cmath.rect(1, -math.radians(pick.angle))
        return cls(pick.name, locate(pick.at) if pick.at else 0j, heading, _footprint(pick, sizes), pick.reversible)

    def choices(
        self, pose: Similarity, centre: complex, symmetry: int, wrist: complex
    ) -> list[tuple[complex, complex]]:
        """Its equal places and headings on a part that turns about `centre`, the nearest to `wrist` first."""
        position, heading = pose.map_directions(np.array([self.position, self.heading])).tolist()
        heading, count = heading / abs(heading), symmetry or ROUND_TURNS
        turns = [cmath.rect(1, math.tau * k / count) * (1 if symmetry else wrist / heading) for k in range(count)]
        ways = (heading, -heading) if self.reversible else (heading,)
        choices = [(centre + (position + pose.shift - centre) * turn, way * turn) for way in ways for turn in turns]
        return sorted(choices, key=lambda choice: round(abs(choice[1] - wrist), 9))


class PartGeometry(NamedTuple):
    """What inspection and picking need of a model, under one camera's optics."""

    reference: Reference
    grips: tuple[Grip, ...]
    magnification: float  # of its top, which is nearer to the camera than the work plane


def _footprint(pick: PickPoint, sizes: list[float]) -> ComplexArray:
    match pick.gripper:
        case "cup":
            square = _box(sizes[0], sizes[0])
            return np.asarray(square / np.maximum(np.abs(square) * 2 / sizes[0], 1))
        case "box":
            return _box(*sizes)
        case "jaws":
            jaw = _box(*sizes[1:]) + (sizes[0] + sizes[1]) / 2
            return np.append(jaw, -jaw)
    return np.zeros(1, complex)


def _box(length: float, width: float) -> ComplexArray:
    x, y = (
        np.linspace(-side / 2, side / 2, min(math.ceil(side / FOOTPRINT_STEP_PX), MAX_STEPS) + 1)
        for side in (length, width)
    )
    return np.asarray((x + 1j * y[:, None]).ravel())
