"""TODO"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.records import Pose
from lineament.runtime.arrays import ComplexArray


class Similarity(NamedTuple):
    """A pose in complex numbers."""

    shift: complex
    rotation: complex
    flipped: bool

    @classmethod
    def of(cls, pose: Pose) -> Similarity:
        radians = math.radians(pose.angle)
        return cls(complex(pose.x, pose.y), pose.scale * complex(math.cos(radians), -math.sin(radians)), pose.flipped)

    def map_directions(self, directions: ComplexArray) -> ComplexArray:
        return directions.conj() * -self.rotation if self.flipped else directions * self.rotation

    def map_points(self, points: ComplexArray) -> ComplexArray:
        return self.map_directions(points) + self.shift

    def composed(self, about: complex, turn: complex, shift: complex) -> Similarity:
        """Of a model that is first turned and scaled about one of its points, and shifted."""
        moved = self.map_points(np.array([about * (1 - turn) + shift]))[0]
        return Similarity(complex(moved), self.rotation * (turn.conjugate() if self.flipped else turn), self.flipped)

    def unmap_points(self, positions: ComplexArray) -> ComplexArray:
        points = (positions - self.shift) * (1 / self.rotation)
        return -points.conj() if self.flipped else points
