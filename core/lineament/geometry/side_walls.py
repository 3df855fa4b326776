"""The side walls of a part whose height and camera are known, so that each edge can be measured where it shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineament.runtime.arrays import ComplexArray, Flags, Floats

RASTER_PX = 0.75  # to within which a model's body is known
BAY_PX = 4.0  # by which a wall may seem wider than it is
HALVINGS = 4
SLICES = 6  # through a part's height


class SideWalls(NamedTuple):
    foot: complex  # straight below the camera, in the plane
    magnification: float  # of the part's top, about the foot

    def widths(self, positions: ComplexArray, normals: ComplexArray) -> Floats:
        """Of the wall at each of the top's edge points, in px. Negative where it faces away from the camera."""
        return np.asarray(((self.foot - positions) * (1 - 1 / self.magnification) * normals.conj()).real)

    def shown_widths(
        self, is_top: Callable[[ComplexArray], Flags], positions: ComplexArray, normals: ComplexArray
    ) -> Floats:
        """Round a bend or near a corner, a normal leaves the wall sooner than at a straight edge; in a bay, later."""
        widths = self.widths(positions, normals).clip(0)
        sooner = (widths > RASTER_PX) & ~self.covers(is_top, positions + normals * (widths - RASTER_PX))
        later = self.covers(is_top, positions + normals * (widths + RASTER_PX)) & ~sooner
        position = np.flatnonzero(sooner | later)
        shown = np.where(sooner, widths / 2, widths + BAY_PX / 2)[position]
        step = np.where(sooner, widths, BAY_PX)[position] / 4
        for _ in range(HALVINGS):
            shown += np.where(self.covers(is_top, positions[position] + normals[position] * shown), step, -step)
            step /= 2
        widths[position] = shown
        return widths

    def covers(self, is_top: Callable[[ComplexArray], Flags], positions: ComplexArray) -> Flags:
        """Whether the top or a wall is seen at each place."""
        return np.asarray(
            is_top(self.foot + (positions - self.foot) * np.linspace(1, self.magnification, SLICES)[:, None]).any(
                axis=0
            )
        )
