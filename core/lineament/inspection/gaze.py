"""Reading the edges of one part in one frame, and finding the pose that most of them agree on."""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from lineament.arrays import Floats, Ints, Places
from lineament.inspection.course import READ_STRIDE, Course
from lineament.inspection.kernels import fit
from lineament.inspection.odds import best_shift, near
from lineament.inspection.reader import read
from lineament.inspection.strip import CONTEXT
from lineament.inspection.view import Placing, View, median

TONE_POINTS, POSE_POINTS = 60, 140
TONE_CELLS, TONE_SHARE = (
    (8.0, 16.0),
    0.6,
)  # where face and ground are read: so far in and out, or that share of the room
STRAY_CHANCE = 0.01  # that any reading is simply wrong
NARROWING_CELLS = 2.0, 1.4, 1.0  # within which an edge counts for the pose, round by round


class Gaze(NamedTuple):
    view: View
    ground: float  # grey
    face: float

    @classmethod
    def at(cls, view: View, course: Course, placing: Placing) -> Gaze:
        some = slice(None, None, 1 + len(course.rows) // TONE_POINTS)
        depths = np.minimum(course.rooms[some] * TONE_SHARE, TONE_CELLS) * (-course.cell, course.cell)
        face, ground = view.tones(placing.placed(course.read.places[some] + course.read.normals[some] * depths.T))
        return cls(view, median(ground), median(face))

    def odds(self, strip: Floats, rows: Ints, rooms: Floats | tuple[float, float], *, placed: bool) -> Floats:
        context = np.empty((len(rows), CONTEXT), np.float32)
        context[:, :2], context[:, 2:] = (self.ground, self.face), rooms
        return read(strip, rows, context, placed=placed)

    def odds_at(self, places: Places, strides: Places, rooms: Floats | tuple[float, float]) -> Floats:
        """For points that run along an edge as a course's readings do, wherever that edge may lie."""
        places = (places[:, None] + 1j * strides[:, None] * np.arange(READ_STRIDE)).ravel()
        strip = self.view.strip(places, strides.repeat(READ_STRIDE))
        return self.odds(strip, np.arange(0, len(places), READ_STRIDE), rooms, placed=False)

    def posed(self, course: Course, placing: Placing) -> tuple[Placing, float]:
        """The pose and scale of the face itself, and the px by which it is thicker all round.

        The search may have laid the outline on a shadow's edge instead.
        """
        some = np.arange(0, len(course.rows), 1 + len(course.rows) // POSE_POINTS)
        some = some[np.isfinite(self.view.tones(placing.placed(course.read.places[some]), course.cell))]
        if not len(some):
            return placing, 0.0
        strip = self.view.strip(placing.placed(course.places), placing.turned(course.normals * course.cell))
        odds, rows = self.odds(strip, course.rows[some], course.rooms[some], placed=False), course.motions[some, :5]
        shift = best_shift(np.log(odds + np.float32(STRAY_CHANCE)), course.read.normals[some])
        motion = np.array([shift.real, shift.imag, 0, 0, 0])
        for width in NARROWING_CELLS:
            offsets, weights = near(odds, rows @ motion, width)
            motion += fit(np.ascontiguousarray(rows), offsets, weights, 1.5, 1.5)
        right, down, turn, growth, zoom = motion.tolist()
        turn = cmath.rect(1 + zoom / course.radius, turn / course.radius)
        return placing.after(course.centre, turn, complex(right, down) * course.cell), growth * course.cell
