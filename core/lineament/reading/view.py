"""A frame as inspection reads it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.arrays import Floats, Grey, Places, Table
from lineament.extract.plane import FLAT, Plane
from lineament.extract.sampling import raw_place
from lineament.reading import kernels
from lineament.reading.strip import unroll
from lineament.reading.trail import Trail
from lineament.records import Pose


def median(values: Floats) -> float:
    """Of the values that are numbers, or 0. A tenth of `np.nanmedian`'s time on short arrays."""
    values = values[values == values]
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0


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


class View:
    def __init__(self, frame: Grey, plane: Plane | None = None) -> None:
        self.frame = np.ascontiguousarray(frame).view()
        self.frame.flags.writeable = False  # as received frames are, so that kernels need one signature
        self.plane = FLAT if plane is None else plane

    def tones(self, places: Places, margin: float = 0.0, width: float = 0.0) -> Floats:
        """The grey at places of the plane, in their shape; NaN outside the frame."""
        return kernels.tones(self.frame, self.plane, places.ravel(), float(margin), float(width)).reshape(places.shape)

    def edges(self, places: Places, normals: Places, search: kernels.Search) -> Table:
        edges = np.empty(len(places), kernels.EDGE)
        kernels.find_edges(self.frame, self.plane, places.ravel(), normals.ravel(), search, edges)
        return edges

    def strip(self, trail: Trail, placing: Placing) -> Floats:
        places, strides = placing.placed(trail.places), placing.turned(trail.strides)
        return unroll(self.frame, self.plane, places, strides, placing.flipped)

    def raw(self, place: complex) -> complex:
        return raw_place(self.plane, complex(place))
