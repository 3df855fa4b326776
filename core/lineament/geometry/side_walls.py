"""The side walls of a part whose height and camera are known, so that each edge can be measured where it shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineament.runtime.arrays import Flags, Floats, Places

RASTER_PX = 0.75  # to within which a model's body is known
BAY_PX = 4.0  # by which a wall may seem wider than it is
HALVINGS = 4
SLICES = 6  # through a part's height


class Sides(NamedTuple):
    foot: complex  # straight below the camera, in the plane
    magnification: float  # of the part's top, about the foot

    def widths(self, places: Places, normals: Places) -> Floats:
        """Of the wall at each of the top's edge points, in px. Negative where it faces away from the camera."""
        return np.asarray(((self.foot - places) * (1 - 1 / self.magnification) * normals.conj()).real)

    def shown_widths(self, is_top: Callable[[Places], Flags], places: Places, normals: Places) -> Floats:
        """Round a bend or near a corner, a normal leaves the wall sooner than at a straight edge; in a bay, later."""
        widths = self.widths(places, normals).clip(0)
        sooner = (widths > RASTER_PX) & ~self.covers(is_top, places + normals * (widths - RASTER_PX))
        later = self.covers(is_top, places + normals * (widths + RASTER_PX)) & ~sooner
        at = np.flatnonzero(sooner | later)
        shown = np.where(sooner, widths / 2, widths + BAY_PX / 2)[at]
        step = np.where(sooner, widths, BAY_PX)[at] / 4
        for _ in range(HALVINGS):
            shown += np.where(self.covers(is_top, places[at] + normals[at] * shown), step, -step)
            step /= 2
        widths[at] = shown
        return widths

    def covers(self, is_top: Callable[[Places], Flags], places: Places) -> Flags:
        """Whether the top or a wall is seen at each place."""
        return np.asarray(
            is_top(self.foot + (places - self.foot) * np.linspace(1, self.magnification, SLICES)[:, None]).any(axis=0)
        )
