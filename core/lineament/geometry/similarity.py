"""TODO"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.records import Pose
from lineament.runtime.arrays import Places


class Placing(NamedTuple):
    """A pose in complex numbers."""

    shift: complex
    turn: complex
    flipped: bool

    @classmethod
    def of(cls, pose: Pose) -> Placing:
        radians = math.radians(pose.angle)
        return cls(complex(pose.x, pose.y), pose.scale * complex(math.cos(radians), -math.sin(radians)), pose.flipped)

    def turned(self, directions: Places) -> Places:
        return directions.conj() * -self.turn if self.flipped else directions * self.turn

    def placed(self, points: Places) -> Places:
        return self.turned(points) + self.shift

    def after(self, about: complex, turn: complex, shift: complex) -> Placing:
        """Of a model that is first turned and scaled about one of its points, and shifted."""
        moved = self.placed(np.array([about * (1 - turn) + shift]))[0]
        return Placing(complex(moved), self.turn * (turn.conjugate() if self.flipped else turn), self.flipped)

    def taken_back(self, places: Places) -> Places:
        points = (places - self.shift) * (1 / self.turn)
        return -points.conj() if self.flipped else points
