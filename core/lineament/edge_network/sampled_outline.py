"""An outline as it is read at one size of cell."""

from __future__ import annotations

import cmath
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineament.edge_network.sample_points import MAX_DEPTH_CELLS, SamplePoints
from lineament.geometry.least_squares import motion_jacobian
from lineament.geometry.outline import Outline
from lineament.runtime.arrays import ComplexArray, Flags, Floats

TONE_POINTS = 60
TONE_CELLS, TONE_SHARE = (8.0, 16.0), 0.6  # where face and ground are read: so far in and out, or that much of the room


class SampledOutline(NamedTuple):
    """From `read` on, arrays run along the readings."""

    cell: float  # px
    centre: complex
    radius: float  # cells
    axis: complex  # along which the part is longest
    extent: tuple[float, float]  # along that and across it, in radii
    intensity_points: ComplexArray  # two rows of points, at which the face and the ground show
    outline: Outline
    samples: SamplePoints
    in_holes: Flags
    jacobian: Floats  # for `fit`: those of `motions`, a scaling and a stretch along the axis, all in cells at the rim

    @classmethod
    def of(cls, read: Outline, cell: float, solid: Callable[[ComplexArray], Flags]) -> SampledOutline:
        """The points of `read` lie about PITCH cells apart."""
        depths, rooms = np.arange(1, MAX_DEPTH_CELLS + 1), np.empty((len(read.positions), 2))
        for column, side in enumerate((-1, 1)):
            ended = solid(read.positions[:, None] + read.normals[:, None] * (side * cell * (depths + 0.5))) == (
                side > 0
            )
            rooms[:, column] = np.where(ended.any(axis=1), depths[ended.argmax(axis=1)], MAX_DEPTH_CELLS)
        samples = SamplePoints(
            read.positions, read.normals * cell, read.previous, read.next, rooms, np.zeros(len(rooms))
        )
        in_holes = np.zeros(len(rooms), bool)
        for ring in read.ring_indices:
            in_holes[ring] = np.vdot(read.normals[ring], read.positions[ring] - read.positions[ring].mean()).real < 0
        reaches = np.minimum(rooms * TONE_SHARE, TONE_CELLS) * (-1, 1)
        beside = (samples.positions + samples.steps * reaches.T)[:, :: 1 + len(rooms) // TONE_POINTS].copy()
        centre = complex(read.positions.mean())
        arms = read.positions - centre
        radius, axis = float(np.abs(arms).max()), cmath.exp(0.5j * cmath.phase(arms @ arms))
        arms, normals = arms / (radius * axis), read.normals / axis
        moves = np.column_stack(
            [motion_jacobian(arms * axis, read.normals), (arms / normals).real, arms.real * normals.real]
        )
        extent = float(np.ptp(arms.real)), float(np.ptp(arms.imag))
        return cls(cell, centre, radius / cell, axis, extent, beside, read, samples, in_holes, moves)
