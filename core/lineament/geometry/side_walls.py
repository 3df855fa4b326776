"""Where the side walls of a thick part appear under a camera in perspective. Points are x + iy, in the plane.

The camera's *foot* is the point of the work plane straight below it. A part's top face is nearer to the camera than the
work plane, so it looks magnified about the foot, and its side walls show on the side towards the foot. The *relative
height* of a part is its height divided by the camera's. The three functions serve numbers, arrays and SIMD vectors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lineament.runtime.arrays import ComplexArray, Flags, Floats

RASTER_PX = 0.75  # A model's body is known to within this distance.
BAY_PX = 4.0  # In a concave corner, a wall may look wider than at a straight edge by up to this.
BISECTION_STEPS = 4  # The visible width of a wall is bisected this many times.
HEIGHT_SLICES = 6  # A part's volume is tested at this many heights.


def wall_offset(foot: complex, top: Any, relative_height: float) -> Any:
    """Return the step from a point of the top face to where the point below it on the work plane appears."""
    return (foot - top) * relative_height


def wall_width(offset: Any, normal: Any) -> Any:
    """Return how wide a wall looks, from its offset and its outward normal. It is negative for a hidden wall."""
    return offset.real * normal.real + offset.imag * normal.imag


def max_wall_width(foot: complex, centre: complex, radius: float, relative_height: float) -> float:
    """Return an upper bound on the width of the walls of a part whose top face lies within a circle."""
    return relative_height * (abs(foot - centre) + radius)


class SideWalls(NamedTuple):
    """The side walls of parts of one height under one camera."""

    foot: complex
    magnification: float  # The top face looks this many times larger than it would on the work plane.

    @property
    def relative_height(self) -> float:
        """The part's height as a share of the camera's."""
        return 1 - 1 / self.magnification

    def offsets(self, top: ComplexArray) -> ComplexArray:
        """Return the step from each point of the top face to the point below it on the work plane."""
        return np.asarray(wall_offset(self.foot, top, self.relative_height))

    def max_width(self, centre: complex, radius: float) -> float:
        """Return an upper bound on the width of the walls of a part whose top face lies within a circle."""
        return max_wall_width(self.foot, centre, radius, self.relative_height)

    def zoomed(self, positions: ComplexArray, factor: float | Floats) -> ComplexArray:
        """Return the positions magnified about the foot, which is how they would move if they were lifted."""
        return np.asarray(self.foot + (positions - self.foot) * factor)

    def above(self, positions: ComplexArray, slices: int = HEIGHT_SLICES) -> ComplexArray:
        """Return the points of the top face that would lie over each position, with one row for each height."""
        return self.zoomed(positions, np.linspace(1, self.magnification, slices)[:, None])

    def covers(self, is_top: Callable[[ComplexArray], Flags], positions: ComplexArray) -> Flags:
        """Return whether the top face or a wall is seen at each position."""
        if self.magnification == 1:
            return is_top(positions)
        return np.asarray(is_top(self.above(positions)).any(axis=0))

    def visible_widths(
        self, is_top: Callable[[ComplexArray], Flags], positions: ComplexArray, normals: ComplexArray
    ) -> Floats:
        """Return how far each normal of the top face's outline runs over a wall, in pixels.

        At a convex corner a normal leaves the wall sooner than at a straight edge, and at a concave one later.
        """
        widths: Floats = wall_width(self.offsets(positions), normals).clip(0)
        sooner = (widths > RASTER_PX) & ~self.covers(is_top, positions + normals * (widths - RASTER_PX))
        later = self.covers(is_top, positions + normals * (widths + RASTER_PX)) & ~sooner
        rows = np.flatnonzero(sooner | later)
        visible = np.where(sooner, widths / 2, widths + BAY_PX / 2)[rows]
        step = np.where(sooner, widths, BAY_PX)[rows] / 4
        for _ in range(BISECTION_STEPS):
            visible += np.where(self.covers(is_top, positions[rows] + normals[rows] * visible), step, -step)
            step /= 2
        widths[rows] = visible
        return widths
