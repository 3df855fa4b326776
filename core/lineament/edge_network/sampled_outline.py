"""A model's outline, prepared for measurement at one cell size."""

from __future__ import annotations

import cmath
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineament.edge_network.sample_points import MAX_DEPTH_CELLS, SamplePoints
from lineament.geometry.least_squares import motion_jacobian
from lineament.geometry.outline import Outline
from lineament.runtime.arrays import ComplexArray, Flags, Floats

MAX_INTENSITY_POINTS = 60  # The material's and the background's intensities are each sampled at up to this many points.
MATERIAL_DEPTH_CELLS = 8.0  # The material's intensity is sampled up to this far inside the outline.
BACKGROUND_DEPTH_CELLS = 16.0  # The background's intensity is sampled up to this far outside the outline.
MAX_CLEARANCE_SHARE = 0.6  # Neither depth exceeds this share of the distance to the next edge.


class SampledOutline(NamedTuple):
    """An outline's sample points. From `outline` on, each array has one entry for each of them."""

    cell: float  # This is the side of a cell, in pixels.
    centre: complex
    radius: float  # This is the distance from the centre to the farthest point, in cells.
    axis: complex  # This is the unit vector along which the part is longest.
    extent: tuple[float, float]  # These are the part's length along that axis and its width across it, in radii.
    intensity_points: ComplexArray  # The first row of points lies on the material, and the second on the background.
    outline: Outline
    samples: SamplePoints
    in_holes: Flags  # This is true for the points on the edge of a hole.
    # The columns are a shift in x and in y, a rotation, a thickening, a scaling, and a stretch along the axis. Each
    # parameter is in cells, at one radius from the centre.
    jacobian: Floats

    @classmethod
    def of(cls, outline: Outline, cell: float, is_material: Callable[[ComplexArray], Flags]) -> SampledOutline:
        """Make a sample point of each point of `outline`. Those must lie about one sample pitch apart."""
        positions, normals = outline.positions, outline.normals
        count = len(positions)
        clearances = _clearances(outline, cell, is_material)
        samples = SamplePoints(positions, normals * cell, outline.previous, outline.next, clearances, np.zeros(count))
        in_holes = np.zeros(count, bool)
        for ring in outline.ring_indices:
            in_holes[ring] = np.vdot(normals[ring], positions[ring] - positions[ring].mean()).real < 0
        depths = np.minimum(clearances * MAX_CLEARANCE_SHARE, (MATERIAL_DEPTH_CELLS, BACKGROUND_DEPTH_CELLS)) * (-1, 1)
        intensity_points = (positions + samples.steps * depths.T)[:, :: 1 + count // MAX_INTENSITY_POINTS].copy()

        centre = complex(positions.mean())
        offsets = positions - centre
        radius = float(np.abs(offsets).max())
        axis = cmath.exp(0.5j * cmath.phase(offsets @ offsets))
        axial_offsets = offsets / (radius * axis)
        axial_normals = normals / axis
        scaling = (axial_offsets / axial_normals).real
        stretch = axial_offsets.real * axial_normals.real
        jacobian = np.column_stack([motion_jacobian(axial_offsets * axis, normals), scaling, stretch])
        extent = float(np.ptp(axial_offsets.real)), float(np.ptp(axial_offsets.imag))
        return cls(cell, centre, radius / cell, axis, extent, intensity_points, outline, samples, in_holes, jacobian)


def _clearances(outline: Outline, cell: float, is_material: Callable[[ComplexArray], Flags]) -> Floats:
    """Return two columns: how many cells each normal runs inwards through material, and outwards through background."""
    depths = np.arange(1, MAX_DEPTH_CELLS + 1)
    clearances = np.empty((len(outline.positions), 2))
    for column, side in enumerate((-1, 1)):
        points = outline.positions[:, None] + outline.normals[:, None] * (side * cell * (depths + 0.5))
        ended = is_material(points) == (side > 0)
        clearances[:, column] = np.where(ended.any(axis=1), depths[ended.argmax(axis=1)], MAX_DEPTH_CELLS)
    return clearances
