"""Similarity transforms in complex numbers: an optional mirror, a rotation with a scale, and a shift."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.records import Pose
from lineament.runtime.arrays import ComplexArray


class Similarity(NamedTuple):
    """A similarity maps model points into the frame. The length of `rotation` is the scale."""

    shift: complex
    rotation: complex
    flipped: bool

    @classmethod
    def of(cls, pose: Pose) -> Similarity:
        """Return the transform of a pose."""
        radians = math.radians(pose.angle)
        return cls(complex(pose.x, pose.y), pose.scale * complex(math.cos(radians), -math.sin(radians)), pose.flipped)

    def map_directions(self, directions: ComplexArray) -> ComplexArray:
        """Mirror, rotate and scale directions of the model, without shifting them."""
        return directions.conj() * -self.rotation if self.flipped else directions * self.rotation

    def map_points(self, points: ComplexArray) -> ComplexArray:
        """Return where points of the model lie in the frame."""
        return self.map_directions(points) + self.shift

    def composed(self, pivot: complex, rotation: complex, shift: complex) -> Similarity:
        """Return the transform that first rotates and scales the model about `pivot`, shifts it, then applies this."""
        moved = self.map_points(np.array([pivot * (1 - rotation) + shift]))[0]
        return Similarity(
            complex(moved), self.rotation * (rotation.conjugate() if self.flipped else rotation), self.flipped
        )

    def unmap_points(self, positions: ComplexArray) -> ComplexArray:
        """Return the points of the model that lie at these positions of the frame."""
        points = (positions - self.shift) * (1 / self.rotation)
        return -points.conj() if self.flipped else points
