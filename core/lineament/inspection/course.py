"""An outline as it is read: a row of the strip for each cell along it, and a reading for every other row."""

from __future__ import annotations

import cmath
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineament.arrays import Flags, Floats, Ints, Places
from lineament.inspection.kernels import motions
from lineament.inspection.outline import Outline

DEEPEST = 64  # cells: how far a stray edge is followed
READ_STRIDE = 2  # rows
CORNER_CELLS = 6  # the widest gap at a corner across which readings are still neighbours


class Course(NamedTuple):
    """From `rows` on, arrays run along the readings."""

    cell: int  # px
    centre: complex
    radius: float  # cells
    axis: complex  # along which the part is longest
    extent: tuple[float, float]  # along that and across it, in radii
    places: Places  # of the strip's rows
    normals: Places
    rows: Ints
    read: Outline
    rooms: Floats  # cells of material behind the point, and of gap before it
    motions: (
        Floats  # rows for `fit`: those of `motions`, a scaling and a stretch along the axis, all in cells at the rim
    )

    @classmethod
    def of(cls, outline: Outline, cell: int, solid: Callable[[Places], Flags]) -> Course:
        strip, read = (outline.thinned(cell * stride, CORNER_CELLS * cell) for stride in (1, READ_STRIDE))
        depths, rooms = np.arange(1, DEEPEST + 1), np.empty((len(read.places), 2))
        for column, side in enumerate((-1, 1)):
            ended = solid(read.places[:, None] + read.normals[:, None] * (side * cell * (depths + 0.5))) == (side > 0)
            rooms[:, column] = np.where(ended.any(axis=1), depths[ended.argmax(axis=1)], DEEPEST)
        rows = np.concatenate([members[::READ_STRIDE] for members in strip.members])
        centre = complex(read.places.mean())
        arms = read.places - centre
        radius, axis = float(np.abs(arms).max()), cmath.exp(0.5j * cmath.phase(arms @ arms))
        arms, normals = arms / (radius * axis), read.normals / axis
        moves = np.column_stack([motions(arms * axis, read.normals), (arms / normals).real, arms.real * normals.real])
        extent = float(np.ptp(arms.real)), float(np.ptp(arms.imag))
        return cls(cell, centre, radius / cell, axis, extent, strip.places, strip.normals, rows, read, rooms, moves)
